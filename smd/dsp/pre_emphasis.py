"""The frequency response of the pre-emphasis filter, 1 - PRE_EMPHASIS z^-1."""

import numpy as np

from smd.inputs import PRE_EMPHASIS, RATE_HZ


def compute_pre_emphasis_power(frequencies_hz: np.ndarray) -> np.ndarray:
    """The squared magnitude response at `frequencies_hz`, as float64 of the same shape."""
    return np.asarray(abs(1 - PRE_EMPHASIS * np.exp(2j * np.pi * frequencies_hz / RATE_HZ)) ** 2)
