"""Fits the closed-loop decision to perceptual metrics, and its estimator to the closed loop."""
