"""Preprocessing, and the per-frame analysis record that the discriminator and both coders read."""
