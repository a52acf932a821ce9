"""Line spectral frequencies, in radians, for even orders up to 16."""

import numpy as np

from smd.dsp.jit import Floats, kernel
from smd.dsp.lanes import (
    LANE_INDICES,
    LANES,
    Lanes,
    reduce_argmax,
    reduce_sum,
    shift_lanes_up,
    splat,
    where,
)
from smd.dsp.memory import alloc_floats, load, store
from smd.dsp.vectors import apply_fir

_GRID_POINTS = (
    256  # 31 Hz apart at 16 kHz; roots of the same polynomial lie further apart than that
)
_PADDED_GRID_POINTS = _GRID_POINTS + LANES
_GRID_STEP = np.pi / _GRID_POINTS
_COSINES = np.cos(np.outer(np.arange(9), np.arange(_PADDED_GRID_POINTS) * _GRID_STEP)).astype(
    np.float32
)
_COSINE_SERIES = np.array([(-1) ** k / np.prod(np.arange(1.0, 2 * k + 1)) for k in range(9)][::-1])
_PAIR_ORDER = (0, 4, 6, 2, 7, 3, 5, 1)  # distant roots alternate, to limit the partial products


@kernel
def cosine(angles: Lanes) -> Lanes:
    """The cosine of `angles` from 0 to pi, by its Taylor series."""
    result = splat(0)
    for k in range(len(_COSINE_SERIES)):
        result = result * (angles * angles) + _COSINE_SERIES[k]
    return result


@kernel
def _find_roots(lsf: Floats, lpc: Floats, parity: int) -> bool:
    """Fill lsf[parity::2] with the roots of the sum (0) or the difference (1) polynomial.

    Returns whether the grid search found exactly len(lsf) / 2 roots.
    """
    half_order = len(lsf) // 2
    sign = 1 - 2 * parity
    series, values = alloc_floats(16), alloc_floats(_PADDED_GRID_POINTS)
    coefficient = 1.0  # of A(z) +- z^-(order+1) A(1/z), without its trivial root at -+1
    for k in range(1, half_order + 1):
        series[half_order - k + 1] = coefficient
        coefficient = lpc[k] + sign * (lpc[2 * half_order + 1 - k] - coefficient)
    series[0] = coefficient / 2
    apply_fir(values, series[: half_order + 1], _COSINES, 0, _PADDED_GRID_POINTS)
    root_count = 0
    for start in range(0, _GRID_POINTS, LANES):
        crossings = abs((load(values, start) < 0) - (load(values, start + 1) < 0))
        for _ in range(int(reduce_sum(crossings))):
            lane = reduce_argmax(crossings)
            crossings = where(load(LANE_INDICES, 0) > lane, crossings, 0)
            if root_count < half_order:
                left, right = values[start + lane], values[start + lane + 1]
                lsf[2 * root_count + parity] = (start + lane + left / (left - right)) * _GRID_STEP
            root_count += 1
    return root_count == half_order


@kernel
def lpc_to_lsf(lsf: Floats, lpc: Floats) -> None:
    """Convert `lpc` to LSFs, increasing the bandwidth expansion until all roots are resolved."""
    expanded_lpc = alloc_floats(32)
    for attempt in range(8):
        factor = 1.0
        for k in range(len(lpc)):
            expanded_lpc[k] = lpc[k] * factor
            factor *= 1 - (attempt / 7) ** 3
        if _find_roots(lsf, expanded_lpc, 0) and _find_roots(lsf, expanded_lpc, 1):
            return


@kernel
def lsf_to_lpc(lpc: Floats, lsf: Floats) -> None:
    """Convert 16 LSFs to `lpc` (17,). By symmetry, 16 coefficients of each polynomial suffice."""
    double_cosines = 2 * cosine(load(lsf, 0))
    p = q = load(LANE_INDICES, 0) < 1
    for pair in _PAIR_ORDER:
        p1, q1 = shift_lanes_up(0, p), shift_lanes_up(0, q)
        p = p - double_cosines[2 * pair] * p1 + shift_lanes_up(0, p1)
        q = q - double_cosines[2 * pair + 1] * q1 + shift_lanes_up(0, q1)
    p, q = p + shift_lanes_up(0, p), q - shift_lanes_up(0, q)
    store(lpc, 0, 0.5 * (p + q))
    lpc[16] = 0.5 * (p[1] - q[1])
