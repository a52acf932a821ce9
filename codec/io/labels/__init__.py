"""Speech and music segments, and the label files that store them."""
