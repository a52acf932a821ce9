"""ACELP's analysis by synthesis."""
