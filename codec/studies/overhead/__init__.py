"""The cost of switching modes."""
