"""The masking threshold, its weighting filter, and post-echo control."""
