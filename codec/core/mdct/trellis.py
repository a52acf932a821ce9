"""Trellis-coded quantisation with 16 states, about 1 dB better than rounding at the same rate.

Even states use the even multiples of the step; odd states use the odd multiples and zero. The
parity of each index selects the next state, by Ungerboeck's code with polynomials 23 and 04.
"""

import numpy as np

from smd.dsp.jit import kernel
from smd.dsp.lanes import LANES

NEXT_STATE = np.array(
    [
        [(state >> 1) ^ (9 * (state & 1)) ^ (2 * parity) for parity in (0, 1)]
        for state in range(LANES)
    ]
)


@kernel
def dequantise_index(index: int, state: int) -> int:
    """The magnitude, in steps, of quantiser `index` in trellis `state`."""
    return max(2 * index - (state & 1), 0)
