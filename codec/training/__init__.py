"""Generates the codec's trained tables: `python -m codec.training CORPUS OUTPUT`."""
