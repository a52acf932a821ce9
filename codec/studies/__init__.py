"""Measurements of deciders: their accuracy, and the cost of their mode decisions."""
