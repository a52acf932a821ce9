"""Trains the discriminators on a corpus of recordings. Needs the `train` extra."""
