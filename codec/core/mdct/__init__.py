"""The music path: an adaptive MDCT with trellis-coded quantisation."""
