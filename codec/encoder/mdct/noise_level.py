"""Measures the energy that quantisation removed, and chooses the noise fill levels for it."""

import math

from codec.core.envelope.spectrum import BAND_COUNT
from codec.core.mdct.noise_fill import (
    FILL_EDGES,
    FILL_LEVEL_COUNT,
    get_fill_level_cdf,
    predict_zeroed_variance,
)
from codec.core.state import FILL_BAND_COUNT
from codec.encoder.rd_quantiser import quantise_rd_symbol
from smd.dsp.jit import Floats, Ints, Record, kernel
from smd.dsp.lanes import LANES, where
from smd.dsp.memory import alloc_floats, alloc_raw_floats, load, store
from smd.dsp.vectors import sum_pairs

_MAX_DEFICIT_STEPS = 4.5  # the deficit of larger coefficients is random, and would dominate
_MAX_EXCESS_LEVELS = 3  # however cheap a higher level is to send


@kernel
def measure_zeroed_energy(
    energies: Floats, tuning: Record, block: Record, x: Floats, values: Ints
) -> None:
    """Add to `energies[band]` what `values` lack of `x`, and to `energies[8 + band]` the model's
    prediction of that. Both `x` and `values` are in steps."""
    variances = alloc_floats(BAND_COUNT)
    deficits, zeros = alloc_raw_floats(1024), alloc_raw_floats(1024)
    for band in range(0, BAND_COUNT, LANES):
        store(variances, band, predict_zeroed_variance(block, band))
    for k in range(0, block.size, LANES):
        target, coded = load(x, k), load(values, k)
        is_zero = abs(coded) < 0.5
        store(zeros, k, is_zero)
        deficit = min(max(target * target - coded * coded, -6), 6) * (
            abs(coded) < _MAX_DEFICIT_STEPS
        )
        store(deficits, k, where(is_zero, target * target, tuning.coded_deficit_weight * deficit))
    sum_pairs(deficits[: block.size], BAND_COUNT)
    sum_pairs(zeros[: block.size], BAND_COUNT)
    for fill_band in range(FILL_BAND_COUNT):
        for band in range(FILL_EDGES[fill_band], FILL_EDGES[fill_band + 1]):
            weight = 1 / math.sqrt(variances[band])
            energies[fill_band] += weight * deficits[band]
            energies[FILL_BAND_COUNT + fill_band] += weight * zeros[band] * variances[band]


@kernel
def choose_fill_levels(
    levels: Ints,
    tuning: Record,
    tables: Record,
    state: Record,
    energies: Floats,
    lambda_scale: float,
) -> None:
    for fill_band in range(FILL_BAND_COUNT):
        ratio = max(energies[fill_band], 0.0) / (energies[FILL_BAND_COUNT + fill_band] + 1e-20)
        target = 8 + 3 * math.log2(tuning.fill_gains[fill_band] * math.sqrt(ratio) + 1e-9)
        symbol_count = min(max(int(target) + _MAX_EXCESS_LEVELS, 0) + 1, FILL_LEVEL_COUNT)
        audibility = math.sqrt(min(energies[FILL_BAND_COUNT + fill_band] / state.frame_count, 1.0))
        error_bits = tuning.fill_error_bits * state.frame_count * audibility / lambda_scale
        cdf_index = get_fill_level_cdf(state, fill_band)
        levels[fill_band] = quantise_rd_symbol(
            tables, cdf_index, symbol_count, max(target, 0.0), error_bits
        )
