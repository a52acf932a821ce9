"""A shelving filter that lowers the DC filter's cut-off from 2 Hz to 0.3 Hz, for stereo.

At 2 Hz it shifts the phase of the deepest bass. That error does not fall with the rate, and would
be the largest one at the rates of stereo music. The discriminator's input is unchanged.
"""

import numpy as np

from smd.dsp.jit import Floats, kernel
from smd.dsp.lanes import LANE_INDICES, LANES, reduce_sum
from smd.dsp.memory import load, store
from smd.inputs import RATE_HZ

_ANALYSIS_CUTOFF, _CUTOFF = 2 * np.pi * np.array([2.0, 0.3]) / RATE_HZ
# (s + gain + cutoff) / (s + cutoff): for a signal after the analysis's DC filter, or a raw one.
RESTORING_GAIN, REMOVING_GAIN = float(_ANALYSIS_CUTOFF - _CUTOFF), float(-_CUTOFF)


@kernel
def _filter_in_place(x: Floats, state: float, gain: float) -> float:
    for n in range(0, len(x), LANES):  # the state is slow enough for linear segments
        samples = load(x, n)
        if reduce_sum(abs(samples)) < 0.3 * abs(
            state
        ):  # the input has ended, so the output must too
            state *= 0.5
        slope = gain * reduce_sum(samples) / LANES - _CUTOFF * state
        store(x, n, samples + state + slope * load(LANE_INDICES, 0))
        state += LANES * slope
    return state if abs(state) > 1e-12 else 0.0


@kernel
def apply_dc_shelf(x: Floats, length: int, state: float, gain: float) -> float:
    """Filter `x` in place, and return the state after `length` samples; the rest is look-ahead."""
    state = _filter_in_place(x[:length], state, gain)
    _filter_in_place(x[length:], state, gain)
    return state
