"""Searches the adaptive codebook, near the open-loop lag and the previous one."""

import numpy as np

from codec.bitstream import core_cdfs
from codec.bitstream.framing import SUBFRAME_SAMPLES
from codec.bitstream.range_coder import get_symbol_bits
from codec.core.acelp.pitch import (
    LAG_COUNT,
    MAX_LAG,
    MIN_LAG,
    QUARTER_LAGS,
    SHORT_FILTER,
    apply_fractional_delay,
    get_lag_bits,
)
from codec.encoder.acelp.search_state import filter_excitation
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANES, shift_lanes_up, splat
from smd.dsp.memory import alloc_floats, copy_array, load, store
from smd.dsp.vectors import apply_fir, dot

_INDEX_OF_LAG = np.searchsorted(QUARTER_LAGS, 4 * np.arange(MAX_LAG + 1))
_SEARCH_WIDTH = 3
_MAX_GAIN = 1.25


@kernel
def _search_integer_lag(search: Record, history: Floats, start: int, centre: int) -> int:
    """The index of the best integer lag near `centre`. Each lag's response is the previous one's,
    delayed by a sample, plus that of one more sample of `history`."""
    low, high = max(centre - _SEARCH_WIDTH, MIN_LAG), min(centre + _SEARCH_WIDTH, MAX_LAG)
    impulse, y = search.impulse[SUBFRAME_SAMPLES:], alloc_floats(SUBFRAME_SAMPLES)
    filter_excitation(y, search, history[start - low :])
    best, best_score = low, -1.0
    for lag in range(low, high + 1):
        product = dot(y, search.target)
        score = product * abs(product) / (dot(y, y) + 1e-20)
        if score > best_score:
            best, best_score = lag, score
        new_sample, previous_block = history[start - lag - 1], splat(0)
        for n in range(0, SUBFRAME_SAMPLES, LANES):
            block = load(y, n)
            store(y, n, shift_lanes_up(previous_block, block) + new_sample * load(impulse, n))
            previous_block = block
    return int(_INDEX_OF_LAG[best])


@kernel
def _evaluate_lag(
    subframe: Record, search: Record, tables: Record, state: Record, lag: int, low_pass: int
) -> float:
    """Return the bits that the index `lag` with the filter `low_pass` saves, less those that it
    costs. The best so far is kept in `subframe` and `search`."""
    vector = state.acelp.excitation[search.start : search.start + SUBFRAME_SAMPLES]
    y, smoothed = alloc_floats(SUBFRAME_SAMPLES), alloc_floats(SUBFRAME_SAMPLES)
    apply_fractional_delay(
        vector, state.acelp.excitation, search.start, QUARTER_LAGS[lag], low_pass
    )
    filter_excitation(y, search, vector)
    apply_fir(smoothed, search.residual_taps, state.acelp.excitation, search.start, -1)
    product = dot(y, search.target) + search.residual_weight * dot(smoothed, search.residual_target)
    energy = dot(y, y) + search.residual_weight * dot(smoothed, smoothed) + 1e-20
    gain = min(max(product / energy, 0.0), _MAX_GAIN)
    bits = get_lag_bits(tables, state, lag) + get_symbol_bits(
        tables, core_cdfs.PITCH_FILTER + 2, low_pass
    )
    saved_error = gain * (2 * product - gain * energy) / (1 + search.residual_error_ratio)
    benefit_bits = saved_error / search.rd_lambda - search.lag_bit_weight * bits
    if benefit_bits > search.pitch_benefit_bits:
        search.pitch_benefit_bits, search.pitch_gain = benefit_bits, gain
        subframe.lag_index, subframe.pitch_filter = lag, low_pass
        copy_array(search.pitch_response, y)
    return float(benefit_bits)


@kernel
def _refine_lag(
    subframe: Record, search: Record, tables: Record, state: Record, origin: int
) -> None:
    """Hill climbing over fractional lags, from the index `origin`."""
    lag, benefit_bits = origin, _evaluate_lag(subframe, search, tables, state, origin, SHORT_FILTER)
    if benefit_bits < 0.5 * search.pitch_benefit_bits - 3:
        return
    for direction in (1, -1):
        while 0 <= lag + direction < LAG_COUNT:
            neighbour_bits = _evaluate_lag(
                subframe, search, tables, state, lag + direction, SHORT_FILTER
            )
            if neighbour_bits <= benefit_bits:
                break
            lag, benefit_bits = lag + direction, neighbour_bits
        if lag != origin:
            return


@kernel
def search_pitch(
    subframe: Record,
    search: Record,
    tuning: Record,
    tables: Record,
    state: Record,
    open_loop_lag: float,
) -> None:
    """Set the subframe's lag and pitch filter, near `open_loop_lag` or the previous lag."""
    search.lag_bit_weight = tuning.lag_bit_weights[int(state.frame_count == 1)]
    search.residual_error_ratio = tuning.residual_error_ratio
    search.residual_taps[0], search.residual_taps[1] = 1, tuning.residual_smoothing
    # At lags under a subframe, the residual replaces the excitation that is not yet known.
    copy_array(state.acelp.excitation[search.start :], search.residual)
    target, smoothed = search.target, search.residual_target
    apply_fir(smoothed, search.residual_taps, state.acelp.excitation, search.start, -1)
    search.residual_weight = (
        search.residual_error_ratio * dot(target, target) / (dot(smoothed, smoothed) + 1e-20)
    )
    integer_lag = _search_integer_lag(
        search, state.acelp.excitation, search.start, int(open_loop_lag + 0.5)
    )
    _refine_lag(subframe, search, tables, state, integer_lag)
    if state.acelp.lag_index >= 0 and abs(state.acelp.lag_index - subframe.lag_index) > 1:
        _refine_lag(subframe, search, tables, state, state.acelp.lag_index)
    for low_pass in (SHORT_FILTER - 1, SHORT_FILTER + 1):
        if subframe.pitch_filter == SHORT_FILTER:
            _evaluate_lag(subframe, search, tables, state, subframe.lag_index, low_pass)
