"""The bit reservoir, the rate loop and the overshoot check."""
