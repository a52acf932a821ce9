"""The adaptive codebook: the excitation history at a fractional lag, through one of three low-pass
interpolators."""

import numpy as np

from codec.bitstream import core_cdfs
from codec.bitstream.range_coder import (
    code_bits,
    code_number,
    code_symbol,
    decode_zigzag,
    encode_zigzag,
    get_number_bits,
    get_symbol_bits,
)
from smd.dsp.jit import Floats, Record, inlined_kernel, kernel
from smd.dsp.lanes import LANES, splat
from smd.dsp.memory import load, store

MIN_LAG, MAX_LAG = 32, 319
# Lags in quarter samples. Longer lags have a coarser resolution, since fractions gain less there.
QUARTER_LAGS = np.concatenate(
    [np.arange(128, 384), np.arange(384, 768, 2), np.arange(768, 1280, 4)]
)
LAG_COUNT = len(QUARTER_LAGS)
_RANGE_BITS = 6
_MAX_LAG_DELTA = 26
PITCH_FILTER_COUNT = 3
SHORT_FILTER = 1  # the most common one, which has only 8 taps


def _design_interpolator(cutoff: float, half_width: float, taper_power: int) -> np.ndarray:
    """Windowed-sinc taps of shape (4, 16): one row per quarter-sample phase."""
    offsets = np.arange(LANES) - LANES // 2 + np.arange(4)[:, None] / 4
    taper = np.cos(np.pi / 2 * np.clip(offsets / half_width, -1, 1)) ** taper_power
    taps = np.sinc(cutoff * offsets) * taper
    return np.asarray(taps / taps.sum(axis=1, keepdims=True), np.float32)


_INTERPOLATORS = np.array(
    [
        _design_interpolator(0.95, 8.5, 1),
        _design_interpolator(0.56, 3.9, 2),
        _design_interpolator(0.25, 5.2, 2),
    ]
)


@inlined_kernel
def _apply_interpolator(out: Floats, taps: Floats, x: Floats, first: int, zero_count: int) -> None:
    """Filter `x` from index `first`, skipping the `zero_count` zero taps at each end."""
    for n in range(0, len(out), LANES):
        even = odd = splat(0)
        for k in range(zero_count, LANES - zero_count, 2):
            even += taps[k] * load(x, first + n + k)
            odd += taps[k + 1] * load(x, first + n + k + 1)
        store(out, n, even + odd)


@kernel
def apply_fractional_delay(
    out: Floats, x: Floats, start: int, quarter_lag: int, pitch_filter: int
) -> None:
    """out[n] = x[start + n - quarter_lag / 4], through interpolator number `pitch_filter`.

    `out` may alias `x` at `start`, and a lag shorter than `out` then repeats periodically.
    """
    taps = _INTERPOLATORS[pitch_filter, quarter_lag & 3]
    first = start - (quarter_lag >> 2) - LANES // 2
    if pitch_filter == SHORT_FILTER:
        _apply_interpolator(out, taps, x, first, 4)
    else:
        _apply_interpolator(out, taps, x, first, 0)


@kernel
def _get_lag_delta_cdf(state: Record) -> int:
    return int(
        core_cdfs.LAG_STEP
        + (
            min(state.acelp.pitch_gain_index + 1, 8) // 2
            if state.acelp.pitch_gain_index >= 0
            else 2
        )
    )


@kernel
def _get_lag_code(state: Record, lag_index: int) -> int:
    """0 if `lag_index` is coded absolutely, or else 1 + its zigzag-coded delta from the previous
    one."""
    is_near = (
        state.acelp.lag_index >= 0 and abs(lag_index - state.acelp.lag_index) <= _MAX_LAG_DELTA
    )
    return 1 + encode_zigzag(lag_index - state.acelp.lag_index) if is_near else 0


@kernel
def get_lag_bits(tables: Record, state: Record, lag_index: int) -> float:
    code = _get_lag_code(state, lag_index)
    bits = get_number_bits(tables, _get_lag_delta_cdf(state), code)
    if code == 0:
        bits += get_symbol_bits(tables, core_cdfs.LAG_RANGE, lag_index >> _RANGE_BITS) + _RANGE_BITS
    return bits


@kernel
def code_lag(coder: Record, tables: Record, state: Record, lag_index: int) -> int:
    """Write or read `lag_index`, an index into QUARTER_LAGS, and return it."""
    code = code_number(coder, tables, _get_lag_delta_cdf(state), _get_lag_code(state, lag_index))
    if code:
        lag_index = state.acelp.lag_index + decode_zigzag(code - 1)
    else:
        coarse = code_symbol(coder, tables, core_cdfs.LAG_RANGE, lag_index >> _RANGE_BITS)
        lag_index = coarse << _RANGE_BITS | code_bits(
            coder, _RANGE_BITS, lag_index % (1 << _RANGE_BITS)
        )
    return min(max(lag_index, 0), LAG_COUNT - 1)
