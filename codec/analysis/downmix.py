"""Downmixes two channels to the main channel: their mean, unless they are in antiphase.

With mid = (L + R) / 2 and side = (L - R) / 2, main = mid + weight * side. The downmix weight is
normally 0, which gives every source a fixed gain. Only where the mean would cancel nearly all of
the signal is it +1 or -1, so that the main channel is L or R. A centre source has a gain of 1 at
any weight. The second channel is the side at weight 0, and otherwise the other one of L and -R.

The weight is set per 8 ms block of the source, so it does not depend on chunking. It is applied
after resampling. The analysis waits for such blocks anyway, so this adds no delay.
"""

import math
from typing import NamedTuple

import numpy as np

from codec.layers.downmix_ramp import BLOCKS_PER_S, interpolate_weights
from codec.limits import MAX_RATE_HZ
from smd.dsp.jit import Floats, Ints, Record, Records, kernel
from smd.dsp.lanes import LANE_INDICES, LANES, reduce_sum, splat
from smd.dsp.memory import copy_array, load
from smd.dsp.records import aligned_zeros, make_record_dtype
from smd.inputs import RATE_HZ

BLOCK_SAMPLES = RATE_HZ // BLOCKS_PER_S
_BLOCK_CAPACITY = MAX_RATE_HZ // BLOCKS_PER_S + 2 * LANES
_NO_SAMPLES, _NO_WEIGHTS = np.empty(0, np.float32), np.empty(0, np.int32)
_MID_ENERGY, _SIDE_ENERGY, _CROSS_PRODUCT = range(3)
_SHORT_TERM_FORGETTING_FACTOR = 1 - 1 / (0.03 * BLOCKS_PER_S)
_LONG_TERM_FORGETTING_FACTOR = 1 - 1 / (1.5 * BLOCKS_PER_S)
# Ratios of side energy to mid energy. Wide stereo stays well below the entry ratio.
_ANTIPHASE_ENTRY_RATIO, _ANTIPHASE_EXIT_RATIO, _ANTIPHASE_ONSET_RATIO = 5.0, 2.5, 100.0
_MIN_SIGNIFICANT_CORRELATION = 0.06
_SILENCE_ENERGY = 1e-18

_STATE = make_record_dtype(
    # The last sample of the previous block, then the current block.
    ("mid", np.float32, _BLOCK_CAPACITY),
    ("side", np.float32, _BLOCK_CAPACITY),
    ("short_term", np.float64, 3),  # mid energy, side energy and cross product
    ("long_term", np.float64, 3),
    ("rate_hz", np.int64),
    ("block_count", np.int64),
    ("fill_count", np.int64),
    ("weight", np.int64),
)


@kernel
def _update_energies(state: Record, count: int) -> None:
    """Accumulate `count` samples. Their first differences are used, to reject DC and mains hum."""
    if state.block_count == 0:
        state.mid[0], state.side[0] = state.mid[1], state.side[1]
    mid_energy = side_energy = cross_product = splat(0)
    for n in range(0, count, LANES):
        lane_mask = load(LANE_INDICES, 0) < count - n
        mid = lane_mask * (load(state.mid, n + 1) - load(state.mid, n))
        side = lane_mask * (load(state.side, n + 1) - load(state.side, n))
        mid_energy = mid_energy + mid * mid
        side_energy = side_energy + side * side
        cross_product = cross_product + mid * side
    for index, product in enumerate(
        (reduce_sum(mid_energy), reduce_sum(side_energy), reduce_sum(cross_product))
    ):
        state.short_term[index] = (
            _SHORT_TERM_FORGETTING_FACTOR * state.short_term[index] + product + 1e-30
        )
        state.long_term[index] = (
            _LONG_TERM_FORGETTING_FACTOR * state.long_term[index] + product + 1e-30
        )


@kernel
def _select_weight(state: Record) -> int:
    short_term, long_term, weight = state.short_term, state.long_term, int(state.weight)
    if short_term[_MID_ENERGY] + short_term[_SIDE_ENERGY] < _SILENCE_ENERGY:
        return weight
    main_energy = short_term[_MID_ENERGY] + weight * (
        2 * short_term[_CROSS_PRODUCT] + weight * short_term[_SIDE_ENERGY]
    )
    is_antiphase_onset = (
        short_term[_SIDE_ENERGY]
        > (math.inf if weight else _ANTIPHASE_ONSET_RATIO) * short_term[_MID_ENERGY]
    )
    # The statistics are stale.
    if is_antiphase_onset or main_energy < 0.5 * short_term[_MID_ENERGY]:
        copy_array(long_term, short_term)
    if (
        long_term[_SIDE_ENERGY]
        < (_ANTIPHASE_EXIT_RATIO if weight else _ANTIPHASE_ENTRY_RATIO) * long_term[_MID_ENERGY]
    ):
        return 0
    # If the mid signal is panned to one side, the main channel must be that side.
    significance_threshold = _MIN_SIGNIFICANT_CORRELATION * math.sqrt(
        long_term[_MID_ENERGY] * long_term[_SIDE_ENERGY]
    )
    if abs(long_term[_CROSS_PRODUCT]) > max(
        0.6 * long_term[_MID_ENERGY], significance_threshold, 1e-4 * long_term[_SIDE_ENERGY]
    ):
        return 1 if long_term[_CROSS_PRODUCT] > 0 else -1
    return weight if weight else 1


@kernel
def _finish_block(state: Record, weights: Ints) -> None:
    was_silent = state.short_term[_MID_ENERGY] + state.short_term[_SIDE_ENERGY] < _SILENCE_ENERGY
    _update_energies(state, state.fill_count)
    weight = _select_weight(state)
    weights[0], weights[1] = weight if was_silent else state.weight, weight
    state.mid[0], state.side[0] = state.mid[state.fill_count], state.side[state.fill_count]
    state.weight, state.fill_count = weight, 0
    state.block_count += 1


@kernel
def _get_block_start(block: int, rate_hz: int) -> int:
    return -(-block * rate_hz // BLOCKS_PER_S)


@kernel
def _compute_mid_side(mid: Floats, side: Floats, interleaved: Floats) -> None:
    for n in range(len(mid)):
        left, right = interleaved[np.uint64(2 * n)], interleaved[np.uint64(2 * n + 1)]
        mid[n], side[n] = np.float32(0.5) * (left + right), np.float32(0.5) * (left - right)


@kernel
def _estimate_weights(
    states: Records, interleaved: Floats, mid: Floats, side: Floats, weights: Ints
) -> int:
    """Fill `mid`, `side` and two `weights` per completed block. Return the number of weights."""
    state, input_count, weight_count = states[0], 0, 0
    while input_count < len(mid):
        block_size = _get_block_start(state.block_count + 1, state.rate_hz)
        block_size -= _get_block_start(state.block_count, state.rate_hz)
        end = min(input_count + block_size - state.fill_count, len(mid))
        _compute_mid_side(
            mid[input_count:end], side[input_count:end], interleaved[2 * input_count :]
        )
        copy_array(state.mid[1 + state.fill_count :], mid[input_count:end])
        copy_array(state.side[1 + state.fill_count :], side[input_count:end])
        state.fill_count += end - input_count
        input_count = end
        if state.fill_count == block_size:
            _finish_block(state, weights[weight_count:])
            weight_count += 2
    return weight_count


class DownmixSignals(NamedTuple):
    """The signals that the layers need besides the main channel."""

    source: tuple[Floats, ...]  # at the source's sample rate: (mid, side) or (mono,)
    second: Floats = _NO_SAMPLES  # at 16 kHz
    downmix_weights: Ints = _NO_WEIGHTS  # at each block's start and end; linearly interpolated


class DownmixWeightEstimator:
    """Computes the downmix weights, at the source's sample rate."""

    def __init__(self, rate_hz: int) -> None:
        self._min_block_samples = rate_hz // BLOCKS_PER_S
        self._states = aligned_zeros(1, _STATE)
        self._states["rate_hz"] = rate_hz

    def push(self, interleaved: Floats) -> tuple[Floats, Floats, Ints]:
        """Return the mid and side of `interleaved`, and the weights of the completed blocks."""
        count = len(interleaved) // 2
        mid, side = np.empty(count, np.float32), np.empty(count, np.float32)
        weights = np.empty(2 * (count // self._min_block_samples + 1), np.int32)
        return (
            mid,
            side,
            weights[: _estimate_weights(self._states, interleaved, mid, side, weights)],
        )

    def flush(self, tail_block_count: int) -> Ints:
        """Return the zero-padded last block's weights, extended by `tail_block_count` blocks."""
        last_weights = self.push(np.zeros(2 * (self._min_block_samples + 1), np.float32))[2][:2]
        return np.pad(last_weights, (0, 2 * tail_block_count), "edge")


class Downmixer:
    """Applies the downmix weights at any sample rate. It buffers both inputs to align them."""

    def __init__(self, rate_hz: int) -> None:
        self._rate_hz, self._output_count = rate_hz, 0
        self._mid, self._side, self.pending_weights = _NO_SAMPLES, _NO_SAMPLES, _NO_WEIGHTS

    @property
    def pending_sample_count(self) -> int:
        return len(self._mid)

    def push(self, mid: Floats, side: Floats, weights: Ints) -> tuple[Floats, Floats]:
        """Return the main and second channels, for the samples whose `weights` are known."""
        mid, side = np.concatenate((self._mid, mid)), np.concatenate((self._side, side))
        weights, rate_hz = np.concatenate((self.pending_weights, weights)), self._rate_hz
        first, first_block = self._output_count, self._output_count * BLOCKS_PER_S // rate_hz
        end = -(-(first_block + len(weights) // 2) * rate_hz // BLOCKS_PER_S)
        count = min(len(mid), end - first)
        self._output_count += count
        finished_blocks = self._output_count * BLOCKS_PER_S // rate_hz - first_block
        self.pending_weights = weights[2 * finished_blocks :]
        mid, side, self._mid, self._side = mid[:count], side[:count], mid[count:], side[count:]
        if not np.count_nonzero(weights):
            return mid, side
        ramp = np.empty(count, np.float32)
        interpolate_weights(ramp, weights, first, rate_hz)
        main = mid + ramp * side
        return main, (1 + abs(ramp)) * side - ramp * main


class SourceRateDownmixer:
    """Computes the main channel at the source's sample rate."""

    def __init__(self, rate_hz: int) -> None:
        self._downmixer = Downmixer(rate_hz)

    def push(self, signals: DownmixSignals) -> Floats:
        if len(signals.source) == 1:
            return signals.source[0]
        return self._downmixer.push(signals.source[0], signals.source[1], signals.downmix_weights)[
            0
        ]
