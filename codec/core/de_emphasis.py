"""The de-emphasis filter. ACELP and the MDCT both code the pre-emphasised signal."""

import numpy as np

from smd.dsp.jit import Floats, kernel
from smd.dsp.lanes import LANES, make_permutation
from smd.dsp.memory import load, store
from smd.inputs import PRE_EMPHASIS

_LANE_INDICES = np.arange(LANES)
_rotate_by_1, _rotate_by_2, _rotate_by_4, _rotate_by_8 = (
    make_permutation((_LANE_INDICES - n) % LANES) for n in (1, 2, 4, 8)
)
# One row each for the weights of the lanes 1, 2, 4 and 8 earlier (0 where there is none), then one
# for the previous output.
_WEIGHTS = [PRE_EMPHASIS**n * (n <= _LANE_INDICES) for n in (1, 2, 4, 8)]
_WEIGHT_ROWS = np.array([*_WEIGHTS, PRE_EMPHASIS ** (_LANE_INDICES + 1)], np.float32)


@kernel
def de_emphasise(x: Floats, last_output: float) -> None:
    """x[n] += PRE_EMPHASIS * x[n - 1], in place, as a prefix scan of 16 samples at a time.
    `last_output` is the output sample before `x`."""
    last = np.float32(last_output)
    for n in range(0, len(x), LANES):
        y = load(x, n)
        y += load(_WEIGHT_ROWS, 0) * _rotate_by_1(y)
        y += load(_WEIGHT_ROWS, LANES) * _rotate_by_2(y)
        y += load(_WEIGHT_ROWS, 2 * LANES) * _rotate_by_4(y)
        y += load(_WEIGHT_ROWS, 3 * LANES) * _rotate_by_8(y)
        y += last * load(_WEIGHT_ROWS, 4 * LANES)
        store(x, n, y)
        last = y[LANES - 1]
