"""The MDCT's choice of blocks, steps and noise."""
