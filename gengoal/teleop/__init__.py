"""Recording demonstrations that a person steers."""
