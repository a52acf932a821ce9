"""Ways to choose between ACELP and MDCT, besides the discriminators of `smd`."""
