"""The names that are needed before the simulator is loaded."""

GYM = "gym:"
"""What the name of a Gymnasium environment begins with."""
BENCH, WIPE = "bench", "wipe"
