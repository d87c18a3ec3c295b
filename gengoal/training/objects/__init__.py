"""Training of the object-centric model, from episodes with actions and proprioception and with no labels."""
