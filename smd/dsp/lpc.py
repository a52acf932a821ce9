"""Linear prediction, with A(z) = 1 + sum of a[k] z^-k, up to order 16."""

from typing import Any

import numpy as np

from smd.dsp.jit import Floats, inlined_kernel, kernel
from smd.dsp.lanes import (
    LANE_INDICES,
    LANES,
    Lanes,
    make_permutation,
    reduce_sum,
    shift_lanes_down,
    shift_lanes_up,
    splat,
)
from smd.dsp.memory import alloc_floats, load, store

MAX_ORDER = LANES
_MAX_REFLECTION = 0.9995
_rotate_four_lanes = make_permutation((np.arange(LANES) + 4) % LANES)
_PADDED_WINDOW = 512 + 2 * MAX_ORDER


@kernel
def solve_levinson(lpc: Floats, autocorrelation: Floats) -> float:
    """Fill `lpc` with the predictor of order len(lpc) - 1, and return its error energy.

    `autocorrelation` starts at lag 0. This is the Schur form of the recursion, which needs no inner
    product.
    """
    order = len(lpc) - 1
    padded = alloc_floats(32)
    for lag in range(order + 1):
        padded[lag] = autocorrelation[lag]
    padded[0] = max(padded[0], 1e-30)
    forward, backward = load(padded, 1), load(padded, 0)
    taps, reversed_taps = splat(0), load(LANE_INDICES, 0) < 1
    for _ in range(order):
        reflection = max(min(splat(-forward[0] / backward[0]), _MAX_REFLECTION), -_MAX_REFLECTION)
        forward, backward = forward + reflection * backward, backward + reflection * forward
        forward = shift_lanes_down(forward, 0)
        taps, reversed_taps = taps + reflection * reversed_taps, reversed_taps + reflection * taps
        reversed_taps = shift_lanes_up(reflection, reversed_taps)
    lpc[0] = 1
    for k in range(order):
        lpc[k + 1] = taps[k]
    return max(float(backward[0]), 1e-30)


@kernel
def compute_lpc(lpc: Floats, windowed: Floats, lag_window: Floats) -> float:
    """Fill `lpc` by the autocorrelation method, and return the prediction error energy.

    `windowed` has up to 512 samples, a multiple of 16. `lag_window` has one weight per lag, from 0.
    """
    padded, autocorrelation = alloc_floats(_PADDED_WINDOW), alloc_floats(32)
    for n in range(0, len(windowed), LANES):
        store(padded, n, load(windowed, n))
    for lag in range(0, len(lpc), 3):  # three accumulators hide the multiply-add latency
        a = b = c = splat(0)
        for n in range(0, len(windowed), LANES):
            x, offset = load(windowed, n), n + lag
            a = a + x * load(padded, offset)
            b = b + x * load(padded, offset + 1)
            c = c + x * load(padded, offset + 2)
        autocorrelation[lag], autocorrelation[lag + 1] = reduce_sum(a), reduce_sum(b)
        autocorrelation[lag + 2] = reduce_sum(c)
    for lag in range(len(lpc)):
        autocorrelation[lag] *= lag_window[lag]
    return solve_levinson(lpc, autocorrelation)


@inlined_kernel
def _compute_zir(x: Floats, start: int, taps: Lanes) -> Lanes:
    """Return the filter state: the contribution of x[start - 16 : start] to the next 16 outputs."""
    history, state = x[start - MAX_ORDER : start], splat(0)
    for delay in range(MAX_ORDER):
        state -= history[MAX_ORDER - 1 - delay] * taps
        taps = shift_lanes_down(taps, 0)
    return state


@inlined_kernel
def _compute_block_responses(taps: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return, for each of four consecutive inputs, its weights in the state after all four."""
    third = shift_lanes_down(taps, 0) - taps[0] * taps
    second = shift_lanes_down(third, 0) - third[0] * taps
    return shift_lanes_down(second, 0) - second[0] * taps, second, third, taps


@inlined_kernel
def _filter_four_samples(x: Floats, n: int, state: Lanes, responses: Any) -> Lanes:
    """Filter x[4 n : 4 n + 4] in place, and return the next `state`.

    The outputs and the next state are linear in the four inputs, so computing them together
    shortens the recursion's dependency chain.
    """
    first, second, third, taps = responses
    h1, h2, h3 = -taps[0], -third[0], -second[0]
    a, b = x[4 * n] + state[0], x[4 * n + 1] + state[1]
    c, d = x[4 * n + 2] + state[2], x[4 * n + 3] + state[3]
    x[4 * n], x[4 * n + 1] = a, b + h1 * a
    x[4 * n + 2], x[4 * n + 3] = c + h1 * b + h2 * a, d + h1 * c + h2 * b + h3 * a
    shifted_state = _rotate_four_lanes(state) * (load(LANE_INDICES, 0) < LANES - 4)
    return (shifted_state - a * first - b * second) - (c * third + d * taps)


@kernel
def apply_synthesis_filter(x: Floats, start: int, count: int, lpc: Floats) -> None:
    """Filter x[start : start + count] by 1 / A(z) in place.

    `lpc` has order 16, `count` is a multiple of 4, and the 16 samples before `start` are the
    filter's previous output.
    """
    taps, block = load(lpc, 1), x[start : start + count]
    state, responses = _compute_zir(x, start, taps), _compute_block_responses(taps)
    for n in range(len(block) // 4):
        state = _filter_four_samples(block, n, state, responses)


@kernel
def apply_synthesis_filter_pair(x: Floats, y: Floats, start: int, count: int, lpc: Floats) -> None:
    """`apply_synthesis_filter` on both `x` and `y`, interleaved to hide each other's latency."""
    taps, x_block, y_block = load(lpc, 1), x[start : start + count], y[start : start + count]
    x_state, y_state = _compute_zir(x, start, taps), _compute_zir(y, start, taps)
    responses = _compute_block_responses(taps)
    for n in range(len(x_block) // 4):
        x_state = _filter_four_samples(x_block, n, x_state, responses)
        y_state = _filter_four_samples(y_block, n, y_state, responses)
