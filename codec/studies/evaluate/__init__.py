"""Discriminators on a corpus: Fuchs's three measures, and the papers' experiments."""
