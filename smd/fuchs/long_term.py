"""Fuchs's long-term features, over the last 400 ms (equations 2 to 5, and 8).

Each history is a ring buffer, in which frame k has the index k % HISTORY_FRAMES.
"""

import numpy as np

from smd.dsp.jit import Floats, kernel
from smd.dsp.lanes import LANES, reduce_sum, splat
from smd.dsp.memory import load

HISTORY_FRAMES = 25


def _make_ring_windows() -> Floats:
    """Row c weights a ring buffer whose newest frame is c; the last 25 rows repeat cyclically.

    This is the ramp of equation 4. At the start of a stream it is truncated and renormalised.
    """
    newest_frame = np.arange(2 * HISTORY_FRAMES)[:, None]
    ages = (newest_frame - np.arange(HISTORY_FRAMES)) % HISTORY_FRAMES
    ramps = (HISTORY_FRAMES - ages) * (ages <= newest_frame)
    return np.asarray(ramps / ramps.sum(axis=1, keepdims=True), np.float32)


_WINDOWS = _make_ring_windows()


@kernel
def _get_window_index(newest_frame: int) -> int:
    return min(newest_frame, HISTORY_FRAMES + newest_frame % HISTORY_FRAMES)


@kernel
def compute_moving_variance(cepstra: Floats, newest_frame: int) -> float:
    """Equations 2, 3 and 5, on a ring buffer of 16 `cepstra` per frame, up to `newest_frame`."""
    window = _WINDOWS[_get_window_index(newest_frame)]
    mean = variance = splat(0)
    for index in range(HISTORY_FRAMES):
        mean += window[index] * load(cepstra, index * LANES)
    for index in range(HISTORY_FRAMES):
        deviation = load(cepstra, index * LANES) - mean
        variance += window[index] * deviation * deviation
    return float(reduce_sum(variance)) / LANES


@kernel
def compute_moving_average(values: Floats, newest_frame: int) -> float:
    """Equation 8, on a ring buffer of speech merits, up to `newest_frame`."""
    window = _WINDOWS[_get_window_index(newest_frame)]
    average = 0.0
    for index in range(HISTORY_FRAMES):
        average += window[index] * values[index]
    return average
