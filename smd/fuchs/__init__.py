"""Fuchs's discriminator: two Gaussian mixtures and a hysteresis."""
