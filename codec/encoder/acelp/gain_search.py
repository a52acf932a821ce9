"""Quantises the pitch gain and the pulse gain."""

import math

from codec.bitstream.range_coder import get_symbol_bits
from codec.core.acelp.gains import (
    MIN_LOG2_GAIN,
    PITCH_GAINS,
    PULSE_GAINS,
    STEPS_PER_OCTAVE,
    get_pitch_gain_cdf,
    get_pulse_gain_context,
)
from codec.encoder.rd_quantiser import quantise_rd_signed
from smd.dsp.jit import Record, kernel
from smd.dsp.vectors import dot

# Limits on the pitch loop's error gain: above the first, pitch gains stay under 1, and above the
# second they do so with the interpolation filter's ripple too.
_ERROR_GAIN_LIMITS, _SAFE_PITCH_GAINS = (200.0, 2000.0), (7, 6)


@kernel
def _compute_gain_index(gain: float) -> float:
    index = (math.log2(max(gain, 1e-9)) - MIN_LOG2_GAIN) * STEPS_PER_OCTAVE
    return min(max(index, 0.0), len(PULSE_GAINS) - 1.0)


@kernel
def quantise_pitch_gain(tuning: Record, search: Record, tables: Record, state: Record) -> int:
    """The index for `search.pitch_gain`, which is never 0."""
    error_bits = dot(search.pitch_response, search.pitch_response) / search.rd_lambda
    error_bits *= tuning.pitch_error_weight / (1 + error_bits / tuning.max_pitch_error_bits)
    max_index = len(PITCH_GAINS) - 1
    for level in range(2):
        max_index = (
            _SAFE_PITCH_GAINS[level]
            if state.acelp.pitch_error_gain > _ERROR_GAIN_LIMITS[level]
            else max_index
        )
    best, best_bits = 1, math.inf
    for index in range(1, max_index + 1):
        bits = error_bits * (PITCH_GAINS[index] - tuning.pitch_gain_boost * search.pitch_gain) ** 2
        bits += get_symbol_bits(tables, get_pitch_gain_cdf(state), index)
        if bits < best_bits:
            best, best_bits = index, bits
    return best


@kernel
def quantise_pulse_gain(
    tables: Record, state: Record, count: int, gain: float, error_bits: float
) -> int:
    """The index for `gain` with `count` pulses, if a squared step of error costs `error_bits`."""
    cdf_index, prediction = get_pulse_gain_context(state, count)
    index = prediction + quantise_rd_signed(
        tables, cdf_index, _compute_gain_index(gain) - prediction, error_bits
    )
    return min(max(index, int(count > 0)), len(PULSE_GAINS) - 1)
