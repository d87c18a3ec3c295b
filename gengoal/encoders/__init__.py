"""From pictures to object states and back."""
