"""The entropy model: a small network that predicts each coefficient's magnitude before its block is
read.

Its output, the prior, selects the CDF together with the magnitudes just below. All values here are
integers or sixteenths, far below 2^24, so float32 holds them exactly on any CPU.
"""

import numpy as np

from codec.bitstream import core_cdfs
from codec.core.envelope.spectrum import BAND_COUNT
from codec.core.mdct.block import (
    GAIN_UNIT,
    expand_bands,
    get_size_class,
    predict_log_energies,
    repeat_values,
)
from smd.dsp.jit import Floats, Ints, Record, kernel
from smd.dsp.lanes import LANE_INDICES, LANES, floor, log2_q4, splat
from smd.dsp.memory import alloc_raw_floats, alloc_raw_ints, load, store
from smd.dsp.vectors import apply_fir, fill_array, mix_rows, sum_pairs
from smd.inputs import SEGMENT_SAMPLES

PRIOR_COUNT = core_cdfs.ENVELOPE_CONTEXTS * core_cdfs.HISTORY_CONTEXTS  # for each size context
PRIOR_STRIDE = 2 * core_cdfs.NEIGHBOUR_CONTEXTS
SIZE_CONTEXTS = np.array([0, 0, 1, 2, 2])
BATCH_SIZE = 64  # coefficients at a time
# Offsets of the inputs, one row each. Logarithms are in sixteenths of an octave.
(
    _BIAS,
    _SIZE,
    _SIZE_CHANGE,
    _HISTORY_BLOCKS,
    _LEVEL,
    _FREQUENCY,
    _EXPECTED,
    _LEVEL_DELTA,
    _PREVIOUS,
    _PREVIOUS_ADJACENT,
    _MEAN,
    _MEAN_ADJACENT,
    _MEAN_BELOW,
    _MEAN_ABOVE,
    INPUT_VALUES,
) = range(0, 15 * BATCH_SIZE, BATCH_SIZE)
BIAS_INPUT, HIDDEN_SCALE, OUTPUT_SCALE = 64, 2.0**-8, 2.0**-12
_HIDDEN_UNITS = 8
_HIDDEN_VALUES = (_HIDDEN_UNITS + 1) * BATCH_SIZE
MAX_WEIGHT = 2047
PRIOR_NETWORK = (
    ("prior_first", np.float32, (_HIDDEN_UNITS, INPUT_VALUES // BATCH_SIZE)),
    ("prior_second", np.float32, (_HIDDEN_UNITS + 1,)),
)
# Offsets in the context buffer, from which the inputs are computed. Each row is padded.
_ROW_STRIDE = SEGMENT_SAMPLES + 2 * LANES
_EXPECTED_ROW, _LEVEL_DELTA_ROW, _PREVIOUS_ROW, _MEAN_ROW = range(
    LANES, 4 * _ROW_STRIDE, _ROW_STRIDE
)
CONTEXT_VALUES = 4 * _ROW_STRIDE
_MAX_MAGNITUDE_Q3 = 1023
_MAX_HISTORY_BLOCKS = 3
_STEP_RATIOS = np.round(64 * 2 ** (np.arange(-64, 65) / 16)).astype(np.int32)  # in 1/64
_MEAN_WEIGHTS = np.array([2, 2, 3, 4, 6])  # a new block's weight in sixteenths, by size class
_STARTUP_WEIGHTS = np.array([16, 8, 5, 0])  # its minimum, by the number of earlier blocks


@kernel
def _rescale_history(row: Floats, magnitudes_q3: Ints, ratios: Floats, size: int) -> None:
    """Rescale `magnitudes_q3` in place by the step `ratios` per band, and resample them into `row`
    for a block of `size` coefficients."""
    for k in range(0, SEGMENT_SAMPLES, LANES):
        rescaled = min(floor(load(magnitudes_q3, k) * ratios[k // LANES] + 0.5), _MAX_MAGNITUDE_Q3)
        store(magnitudes_q3, k, rescaled)
        store(row, LANES + k, rescaled * (size / SEGMENT_SAMPLES))
    sum_pairs(row[LANES : LANES + SEGMENT_SAMPLES], size)
    store(row, 0, splat(row[LANES]))
    store(row, LANES + size, splat(0))


@kernel
def compute_block_inputs(inputs: Floats, context: Floats, state: Record, block: Record) -> None:
    """Set the `inputs` that are constant over `block`, and fill `context` for the others."""
    history = state.mdct
    ratios = alloc_raw_floats(BAND_COUNT)
    has_history = state.mdct.block_size > 0
    history.history_blocks = history.history_blocks * has_history
    ratio_indices = alloc_raw_ints(BAND_COUNT)
    for band in range(0, BAND_COUNT, LANES):
        log_step = load(block.step_shape, band) + GAIN_UNIT * block.gain
        log_energy = predict_log_energies(block, band)
        level_delta = min(max(log_step + log_energy - load(history.log_levels, band), -400), 400)
        step_delta = min(max(floor((load(history.log_steps, band) - log_step + 4) / 8), -64), 64)
        store(ratio_indices, band, 64 + step_delta)
        store(block.level_delta, band, level_delta * int(has_history))
        store(history.log_steps, band, log_step)
        store(history.log_levels, band, log_step + log_energy)
        store(context, _EXPECTED_ROW + band, min(max(floor(log_energy / 4), -160), 160))
        store(context, _LEVEL_DELTA_ROW + band, floor(load(block.level_delta, band) / 4))
    for band in range(BAND_COUNT):
        ratios[band] = _STEP_RATIOS[np.uint32(ratio_indices[band])] / 64 if has_history else 0
    expand_bands(context[_EXPECTED_ROW:], block.size)
    expand_bands(context[_LEVEL_DELTA_ROW:], block.size)
    _rescale_history(
        context[_PREVIOUS_ROW - LANES :], history.previous_magnitudes_q3, ratios, block.size
    )
    _rescale_history(context[_MEAN_ROW - LANES :], history.mean_magnitudes_q3, ratios, block.size)
    size_class = get_size_class(block.size)
    fill_array(inputs[_BIAS:_SIZE], BIAS_INPUT)
    fill_array(inputs[_SIZE:_SIZE_CHANGE], 16 * (size_class - 3))
    fill_array(
        inputs[_SIZE_CHANGE:_HISTORY_BLOCKS],
        16 * (get_size_class(history.block_size) - size_class) * has_history,
    )
    fill_array(
        inputs[_HISTORY_BLOCKS:_LEVEL],
        8 * (history.history_blocks - _MAX_HISTORY_BLOCKS) - 40 * (not has_history),
    )
    fill_array(inputs[_LEVEL:_FREQUENCY], 4 * block.level)


@kernel
def compute_batch_inputs(inputs: Floats, context: Floats, first: int, size: int) -> None:
    """Set the per-coefficient `inputs` for BATCH_SIZE coefficients from index `first`, in a block
    of `size`."""
    for n in range(0, BATCH_SIZE, LANES):
        k = first + n
        previous, mean = context[_PREVIOUS_ROW + k - LANES :], context[_MEAN_ROW + k - LANES :]
        frequency = (2 * (load(LANE_INDICES, 0) + k) + 1) * (1 / size)
        store(inputs, _FREQUENCY + n, log2_q4(frequency) + 16)
        store(inputs, _EXPECTED + n, load(context, _EXPECTED_ROW + k))
        store(inputs, _LEVEL_DELTA + n, load(context, _LEVEL_DELTA_ROW + k))
        store(inputs, _PREVIOUS + n, log2_q4(load(previous, LANES) + 4) - 48)
        adjacent = load(previous, LANES - 1) + load(previous, LANES + 1)
        store(inputs, _PREVIOUS_ADJACENT + n, log2_q4(adjacent + 4) - 48)
        store(inputs, _MEAN + n, log2_q4(load(mean, LANES) + 3) - 48)
        below, above = load(mean, LANES - 1), load(mean, LANES + 1)
        store(inputs, _MEAN_ADJACENT + n, log2_q4(below + above + 4) - 48)
        for distance in range(2, 6):
            below = below + load(mean, LANES - distance)
            above = above + load(mean, LANES + distance)
        store(inputs, _MEAN_BELOW + n, log2_q4(below + 6) - 64)
        store(inputs, _MEAN_ABOVE + n, log2_q4(above + 6) - 64)


@kernel
def select_coefficient_cdfs(
    cdf_indices: Ints, priors: Floats, tables: Record, state: Record, block: Record
) -> None:
    """Write each coefficient's prior to `priors`, and its base CDF index to `cdf_indices`."""
    inputs, context = alloc_raw_floats(INPUT_VALUES), alloc_raw_floats(CONTEXT_VALUES)
    hidden = alloc_raw_floats(_HIDDEN_VALUES)
    compute_block_inputs(inputs, context, state, block)
    fill_array(hidden[_HIDDEN_UNITS * BATCH_SIZE :], BIAS_INPUT)
    first_cdf = (
        core_cdfs.COEFFICIENT
        + SIZE_CONTEXTS[get_size_class(block.size)] * PRIOR_COUNT * PRIOR_STRIDE
    )
    for first in range(0, block.size, BATCH_SIZE):
        compute_batch_inputs(inputs, context, first, block.size)
        mix_rows(hidden, tables.prior_first, inputs, BATCH_SIZE)
        for n in range(0, _HIDDEN_UNITS * BATCH_SIZE, LANES):
            store(hidden, n, min(max(floor(load(hidden, n) * HIDDEN_SCALE), 0), 511))
        apply_fir(priors[first : first + BATCH_SIZE], tables.prior_second, hidden, 0, BATCH_SIZE)
        for k in range(first, first + BATCH_SIZE, LANES):
            prior = min(max(floor(load(priors, k) * OUTPUT_SCALE), 0), PRIOR_COUNT - 1)
            store(priors, k, prior)
            store(context, k, prior)  # reuses context that has been consumed
            store(cdf_indices, k, first_cdf + PRIOR_STRIDE * prior)
    sum_pairs(context[: block.size], BAND_COUNT)
    for band in range(0, BAND_COUNT, LANES):
        store(block.priors, band, load(context, band) * (BAND_COUNT / block.size))


@kernel
def update_magnitude_history(state: Record, block: Record) -> None:
    """Store the block's magnitudes, and update their running mean."""
    history, magnitudes_q3 = state.mdct, alloc_raw_floats(SEGMENT_SAMPLES)
    for k in range(0, block.size, LANES):
        store(magnitudes_q3, k, 8 * load(history.magnitudes, 1 + k))
    repeat_values(magnitudes_q3, block.size, SEGMENT_SAMPLES)
    weight = (
        max(_MEAN_WEIGHTS[get_size_class(block.size)], _STARTUP_WEIGHTS[history.history_blocks])
        / 16
    )
    for k in range(0, SEGMENT_SAMPLES, LANES):
        new, mean = load(magnitudes_q3, k), load(history.mean_magnitudes_q3, k)
        store(history.previous_magnitudes_q3, k, new)
        store(history.mean_magnitudes_q3, k, mean + weight * (new - mean) + 0.375)
    history.history_blocks = min(history.history_blocks + 1, _MAX_HISTORY_BLOCKS)
