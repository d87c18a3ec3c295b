"""Learning a model from episodes."""
