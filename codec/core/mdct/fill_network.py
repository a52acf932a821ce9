"""The MDCT's noise filling, which a small trained network controls in each band.

It weights five sources: the coded values; noise in place of the zeros; both of those modulated by
the temporal envelope of the coded values; and the noise with a temporal tilt. Multiplying a block
by a cosine in time shifts its coefficients, so each modulation is a short filter along the
spectrum.
"""

import numpy as np

from codec.core.envelope.spectrum import BAND_COUNT, LOG2_SCALE
from codec.core.mdct.block import expand_bands, get_size_class, predict_log_energies
from codec.core.mdct.entropy_model import PRIOR_COUNT
from codec.core.mdct.noise_fill import compute_fill_amplitudes
from codec.core.noise import RANDOM_SIGNS
from smd.dsp.jit import Floats, Ints, Record, Records, kernel
from smd.dsp.lanes import LANE_INDICES, LANES, log2, splat
from smd.dsp.memory import alloc_floats, alloc_raw_floats, copy_array, load, store
from smd.dsp.vectors import apply_fir, dot, fill_array, mix_rows, sum_pairs
from smd.inputs import SEGMENT_SAMPLES

SOURCE_COUNT = 5
SOURCE_STRIDE = SEGMENT_SAMPLES + 2 * LANES  # one source with its zero padding
SOURCE_VALUES = SOURCE_COUNT * SOURCE_STRIDE
_CODED, _MODULATED_CODED, _NOISE, _MODULATED_NOISE, _TILTED_NOISE = range(
    LANES, SOURCE_VALUES, SOURCE_STRIDE
)
NOISE_SOURCE = _NOISE // SOURCE_STRIDE
CODED_WEIGHT = 0.5  # maximum weight of the first two sources; the fill level scales the rest
_MAX_CODED_MAGNITUDE = 2.5  # in steps, so that no source can distort a tone
_MAX_SHIFT = 7
# Offsets of the inputs, one row each.
(
    _BIAS,
    _SIZE,
    _MODULATION_DEPTH,
    _FREQUENCY,
    _LOG_FREQUENCY,
    _EXPECTED,
    _PRIOR,
    _FILL,
    _ENERGY,
    _ADJACENT_ENERGY,
    _SURROUNDING_ENERGY,
    _LEVEL_DELTA,
    _NEXT_LEVEL_DELTA,
    _LEVEL,
    INPUT_VALUES,
) = range(0, 15 * BAND_COUNT, BAND_COUNT)
_HIDDEN_UNITS = 8
_HIDDEN_VALUES = (_HIDDEN_UNITS + 1) * BAND_COUNT
_OUTPUT_VALUES = SOURCE_COUNT * BAND_COUNT
_PADDED_BANDS = 96
FILL_NETWORK = (  # the first input is 1; the later layers' last column is their bias
    ("fill_first", np.float32, (_HIDDEN_UNITS, INPUT_VALUES // BAND_COUNT)),
    ("fill_second", np.float32, (_HIDDEN_UNITS, _HIDDEN_UNITS + 1)),
    ("fill_third", np.float32, (SOURCE_COUNT, _HIDDEN_UNITS + 1)),
)


@kernel
def gather_sources(sources: Floats, values: Ints, size: int, noise_offset: int) -> float:
    """Fill `sources` from the block's `size` coded `values`, and return the temporal modulation
    depth."""
    for row in range(_CODED, _NOISE + 1, _NOISE - _CODED):
        store(sources, row - LANES, splat(0))
        store(sources, row + size, splat(0))
    for k in range(0, size, LANES):
        value = load(values, k)
        store(sources, _CODED + k, max(min(value, _MAX_CODED_MAGNITUDE), -_MAX_CODED_MAGNITUDE))
        store(sources, _NOISE + k, (abs(value) < 0.5) * load(RANDOM_SIGNS, noise_offset + k))
    # The lowest eighth is excluded, since its tones would be mistaken for modulation.
    upper, taps = sources[_CODED + size // 8 // LANES * LANES : _CODED + size], alloc_floats(LANES)
    energy, max_shift = dot(upper, upper) + 8, min(_MAX_SHIFT, 2 + size // 128)
    for shift in range(1, max_shift + 1):
        shifted = sources[_CODED + size - len(upper) + shift :]
        taps[max_shift - shift] = taps[max_shift + shift] = dot(upper, shifted) / energy
    for row in range(_CODED, _NOISE + 1, _NOISE - _CODED):
        apply_fir(
            sources[row + SOURCE_STRIDE : row + SOURCE_STRIDE + size],
            taps[: 2 * max_shift + 1],
            sources,
            row - max_shift,
            1,
        )
    for k in range(0, size, LANES):
        adjacent = load(sources, _NOISE + k - 1) + load(sources, _NOISE + k + 1)
        store(sources, _TILTED_NOISE + k, 0.5 * adjacent)
    return dot(taps, taps)


@kernel
def compute_fill_features(
    inputs: Floats, amplitudes: Floats, sources: Floats, depth: float, blocks: Records
) -> None:
    """Write the network's `inputs` for blocks[0]. Only the level change of blocks[1] is read."""
    block = blocks[0]
    squares = alloc_raw_floats(SEGMENT_SAMPLES)
    energies = alloc_floats(_PADDED_BANDS)
    for k in range(0, block.size, LANES):
        store(
            squares,
            k,
            load(sources, _CODED + k) * load(sources, _CODED + k) * (BAND_COUNT / block.size),
        )
    sum_pairs(squares[: block.size], BAND_COUNT)
    copy_array(energies[LANES:], squares[:BAND_COUNT])
    fill_array(inputs[_BIAS:_SIZE], 1)
    fill_array(inputs[_SIZE:_MODULATION_DEPTH], 0.7 * (get_size_class(block.size) - 2.5))
    fill_array(inputs[_MODULATION_DEPTH:_FREQUENCY], 3 * depth**0.5 - 1)
    for band in range(0, BAND_COUNT, LANES):
        index, frequency = LANES + band, (load(LANE_INDICES, 0) + (band + 0.5)) / BAND_COUNT
        surrounding = splat(0)
        for distance in range(2, 6):
            surrounding += load(energies, index - distance) + load(energies, index + distance)
        adjacent = load(energies, index - 1) + load(energies, index + 1)
        log_energy = predict_log_energies(block, band) / LOG2_SCALE
        store(inputs, _FREQUENCY + band, 3 * frequency - 1.5)
        store(inputs, _LOG_FREQUENCY + band, 0.6 * log2(frequency) + 1)
        store(inputs, _EXPECTED + band, 0.4 * max(min(log_energy, 6), -8))
        store(inputs, _PRIOR + band, load(block.priors, band) * (4 / PRIOR_COUNT) - 2)
        store(inputs, _FILL + band, 4 * load(amplitudes, band) - 1)
        store(inputs, _ENERGY + band, 0.5 * log2(load(energies, index) + 0.1) + 0.5)
        store(inputs, _ADJACENT_ENERGY + band, 0.5 * log2(adjacent + 0.15))
        store(inputs, _SURROUNDING_ENERGY + band, 0.5 * log2(surrounding + 0.25) - 0.5)
        store(inputs, _LEVEL_DELTA + band, load(block.level_delta, band) * (0.7 / LOG2_SCALE))
        next_level_delta = load(blocks[1].level_delta, band) if len(blocks) > 1 else splat(0)
        store(inputs, _NEXT_LEVEL_DELTA + band, next_level_delta * (0.7 / LOG2_SCALE))
        store(inputs, _LEVEL + band, max(min(splat(0.1 * block.level), 3), -3))


@kernel
def _apply_dense_layer(outputs: Floats, weights: Floats, inputs: Floats) -> None:
    """outputs = softsign(weights @ inputs), flattened, with a column per band."""
    mix_rows(outputs, weights, inputs, BAND_COUNT)
    for n in range(0, len(weights) * BAND_COUNT, LANES):
        store(outputs, n, load(outputs, n) / (1 + abs(load(outputs, n))))


@kernel
def apply_noise_fill(
    out: Floats, tables: Record, state: Record, blocks: Records, values: Ints
) -> None:
    """Write the enhancement spectrum of blocks[0] to `out`, from its coded `values`. Both are in
    quantiser steps."""
    sources, inputs = alloc_raw_floats(SOURCE_VALUES), alloc_raw_floats(INPUT_VALUES)
    first, second = alloc_raw_floats(_HIDDEN_VALUES), alloc_raw_floats(_HIDDEN_VALUES)
    outputs = alloc_raw_floats(_OUTPUT_VALUES)
    amplitudes = alloc_floats(BAND_COUNT)
    size = blocks[0].size
    compute_fill_amplitudes(amplitudes, state, blocks[0])
    depth = gather_sources(sources, values, size, blocks[0].noise_offset)
    compute_fill_features(inputs, amplitudes, sources, depth, blocks)
    fill_array(first[_HIDDEN_UNITS * BAND_COUNT :], 1)
    fill_array(second[_HIDDEN_UNITS * BAND_COUNT :], 1)
    _apply_dense_layer(first, tables.fill_first, inputs)
    _apply_dense_layer(second, tables.fill_second, first)
    _apply_dense_layer(outputs, tables.fill_third, second)
    weights = alloc_raw_floats(SEGMENT_SAMPLES)
    fill_array(out[:size], 0)
    for source in range(SOURCE_COUNT):
        for band in range(0, BAND_COUNT, LANES):
            weight_scale = (
                splat(CODED_WEIGHT) if source < NOISE_SOURCE else 2 * load(amplitudes, band)
            )
            weight = load(outputs, source * BAND_COUNT + band) + 0.5 * (source == NOISE_SOURCE)
            store(weights, band, weight_scale * weight)
        expand_bands(weights, size)
        for k in range(0, size, LANES):
            store(
                out,
                k,
                load(out, k) + load(weights, k) * load(sources, LANES + source * SOURCE_STRIDE + k),
            )
