"""Finds the path through the trellis with the least error plus bits."""

import numpy as np

from codec.bitstream.range_coder import MAX_NUMBER
from codec.core.mdct.trellis import NEXT_STATE
from smd.dsp.jit import Floats, Ints, kernel
from smd.dsp.lanes import (
    LANE_INDICES,
    LANES,
    Lanes,
    floor,
    make_permutation,
    make_shuffle,
    reduce_argmax,
    splat,
    to_bitmask,
    where,
)
from smd.dsp.memory import alloc_raw_floats, alloc_raw_ints, load, store
from smd.inputs import SEGMENT_SAMPLES

_PREVIOUS = np.argsort(NEXT_STATE.T, axis=1)  # by parity and state
# Permuting groups of four lanes first, and then only within groups, is fastest on AVX2.
_QUAD_ORDER = np.arange(LANES).reshape(4, 4)[[0, 2, 1, 3]].ravel()
_swap_quads = make_permutation(_QUAD_ORDER)
_permute_even, _permute_odd = (make_permutation(_QUAD_ORDER[order]) for order in _PREVIOUS)
_select_by_state = make_shuffle(
    np.arange(LANES) + LANES * (np.arange(LANES) % 2)
)  # for even, and odd ones
# For the traceback, which a table in memory would slow: four bits for each state, and what an odd
# parity changes.
_PACKED_PREVIOUS = np.uint64(sum(int(state) << 4 * n for n, state in enumerate(_PREVIOUS[0])))
_PARITY_CHANGE = int(_PREVIOUS[0, 0] ^ _PREVIOUS[1, 0])
_SUBSET_VALUE_COUNT = 4 * SEGMENT_SAMPLES
_PADDED_SAMPLES = SEGMENT_SAMPLES + 2 * LANES


@kernel
def _quantise_in_subset(
    x: Lanes, slope: Lanes, nonzero_cost: Lanes, odd_state: int, parity: int
) -> tuple[Lanes, Lanes]:
    """The best index of one parity for magnitudes `x`, and its squared error plus rate."""
    index = 2 * max(floor((x - 0.5 * slope + (odd_state - 2 * parity + 2)) * 0.25), 0) + parity
    if parity == 0:
        index = max(index, 2)
    index = min(index, MAX_NUMBER - 2 + (MAX_NUMBER + parity) % 2)
    value = 2 * index - odd_state
    cost = value * (value - 2 * x + slope) + nonzero_cost  # relative to the cost of zero
    if parity == 0:
        return where(cost < 0, index, 0), min(cost, 0)
    return index, cost


@kernel
def _run_viterbi(decisions: Ints, costs: Floats) -> int:
    """Store each state's best parity as a bit of `decisions`, and return the best final state."""
    paths = where(load(LANE_INDICES, 0) < 1, 0, 1e9)
    for k in range(0, len(decisions), LANES):
        block_costs, block_decisions = costs[4 * k :], decisions[k:]
        for n in range(LANES):
            swapped = _swap_quads(paths)
            even = _permute_even(
                swapped + _select_by_state(block_costs[n], block_costs[2 * LANES + n])
            )
            odd = _permute_odd(
                swapped + _select_by_state(block_costs[LANES + n], block_costs[3 * LANES + n])
            )
            block_decisions[n], paths = to_bitmask(odd < even), min(odd, even)
        if k & LANES:  # or the sums would lose their precision
            paths -= paths[0]
    return int(reduce_argmax(-paths))


@kernel
def compute_neighbour_scales(scales: Floats, x: Floats) -> None:
    """Set `scales` to the mean magnitude around each of `x`. The real probabilities depend on the
    path, so a Laplacian of this scale approximates them."""
    magnitudes, count = alloc_raw_floats(_PADDED_SAMPLES), len(x)
    for k in range(0, count, LANES):
        store(magnitudes, LANES + k, abs(load(x, k)))
    store(magnitudes, LANES + count, splat(0))
    store(magnitudes, 0, splat(magnitudes[LANES]))
    for index in range(LANES, LANES + count, LANES):
        scale = splat(0)
        for distance in range(1, 5):
            pair = load(magnitudes, index - distance) + load(magnitudes, index + distance)
            scale += (0.16 if distance < 3 else 0.09) * pair
        store(scales, index - LANES, scale)


@kernel
def compute_rate_costs(
    scale: Lanes, slope_terms: tuple[float, float], nonzero_terms: tuple[float, float]
) -> tuple[Lanes, Lanes]:
    """The cost of each further step, and of a nonzero value, under a Laplacian of `scale`."""
    slope = slope_terms[0] / (scale + slope_terms[1])
    return slope, nonzero_terms[0] / (scale * scale + nonzero_terms[1])


@kernel
def quantise_coefficients(indices: Ints, x: Floats, rd_lambda: float) -> None:
    """`search_trellis` with the layers' rate costs, for `rd_lambda` in squared steps per bit."""
    slopes, nonzero_costs = alloc_raw_floats(SEGMENT_SAMPLES), alloc_raw_floats(SEGMENT_SAMPLES)
    compute_neighbour_scales(slopes, x)
    slope_terms, nonzero_terms = (rd_lambda * 0.34, 0.57), (rd_lambda * 0.65, 0.5)
    for k in range(0, len(x), LANES):
        slope, nonzero_cost = compute_rate_costs(load(slopes, k), slope_terms, nonzero_terms)
        store(slopes, k, slope)
        store(nonzero_costs, k, nonzero_cost)
    search_trellis(indices, x, slopes, nonzero_costs)


@kernel
def search_trellis(indices: Ints, x: Floats, slopes: Floats, nonzero_costs: Floats) -> None:
    """Set the signed `indices` for `x`, in steps, by the Viterbi algorithm.

    len(x) is a multiple of 16. Each value has a rate cost for being nonzero in `nonzero_costs`,
    and one per further step in `slopes`.
    """
    count, costs = len(x), alloc_raw_floats(_SUBSET_VALUE_COUNT)
    choices, decisions = alloc_raw_ints(_SUBSET_VALUE_COUNT), alloc_raw_ints(SEGMENT_SAMPLES)
    for k in range(0, count, LANES):
        magnitudes, slope, nonzero_cost = abs(load(x, k)), load(slopes, k), load(nonzero_costs, k)
        for subset in range(4):
            index, cost = _quantise_in_subset(
                magnitudes, slope, nonzero_cost, subset >> 1, subset & 1
            )
            store(choices, 4 * k + subset * LANES, where(load(x, k) < 0, -index, index))
            store(costs, 4 * k + subset * LANES, cost)
    state = _run_viterbi(decisions[:count], costs)
    for k in range(count - 1, -1, -1):
        parity = decisions[np.uint64(k)] >> state & 1
        state = (np.int64(_PACKED_PREVIOUS >> np.uint64(4 * state)) & 15) ^ _PARITY_CHANGE * parity
        subset = 2 * (state & 1) + parity
        indices[np.uint64(k)] = choices[np.uint64(4 * (k & -LANES) + subset * LANES + k % LANES)]
