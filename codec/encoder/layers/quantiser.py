"""Chooses a layer's weights, levels and resolutions, and quantises its coefficients."""

import math

from codec.encoder.layers.masking import BAND_SLOTS, MAIN, SIDE, get_band_positions
from codec.encoder.mdct.trellis_search import quantise_coefficients
from codec.encoder.rd_quantiser import quantise_rd_signed
from codec.layers.bands import (
    clear_uncoded_bands,
    dequantise_parameter,
    get_band_context,
    get_coded_band_count,
)
from codec.layers.layer import (
    BAND_COUNTS,
    IN_PHASE,
    LEVEL,
    LEVELS_PER_OCTAVE,
    PARAMETER_RANGES,
    QUADRATURE,
    RESOLUTION,
    RESOLUTION_OFFSET,
    WEIGHT_STEPS,
    dequantise_weight,
    get_band_bins,
    get_band_mask,
    get_first_bin,
    get_rate_factor,
    get_step_size,
    is_side,
)
from codec.layers.syntax import MAX_LEVEL_STEP, MAX_TRELLIS_LENGTH
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import (
    LANE_INDICES,
    LANES,
    Lanes,
    exp2,
    log2,
    reduce_argmax,
    reduce_sum,
    splat,
    sqrt,
    where,
)
from smd.dsp.memory import alloc_floats, alloc_raw_floats, load, store
from smd.inputs import FRAME_SAMPLES

_MAX_CODED_BINS = 2 * MAX_TRELLIS_LENGTH
_ANGLE_STEP = math.pi / WEIGHT_STEPS
_MIN_PREDICTED_FRACTION = 0.002  # of a band's energy
_MAX_EXCESS_WEIGHT, _MAX_EXCESS_LEVEL = 0.3, 2  # however cheap more would be to send
# A band's root mean square, over the input's peak. Noise has higher peaks than what it replaces.
_MAX_NOISE_RATIO = 0.17
_INAUDIBLE_WEIGHT = 0.1
_NMR_PER_LEVEL_STEP = 4.0
_USUAL_LEVEL_OFFSET = 12.0  # only sets where `level_weight_energy_slope` has no effect
# For a field, by band: the target value, the cost in bits of a squared error of 1, and the
# bounds beyond which a value is unsafe, however cheap it is.
_TARGET, _ERROR_BITS, _MIN, _MAX, _TARGETS_SIZE = range(0, 5 * BAND_SLOTS, BAND_SLOTS)
_UNBOUNDED = 1000.0


@kernel
def _store_targets(
    targets: Floats, target: Lanes, error_bits: Lanes, minimum: Lanes, maximum: Lanes
) -> None:
    store(targets, _TARGET, target)
    store(targets, _ERROR_BITS, error_bits)
    store(targets, _MIN, minimum)
    store(targets, _MAX, maximum)


@kernel
def _clip_to_range(target: Lanes, field: int) -> Lanes:
    return min(max(target, PARAMETER_RANGES[field, 0]), PARAMETER_RANGES[field, 1])


@kernel
def _quantise_field(
    tables: Record, layer: Record, index: int, channel: int, field: int, targets: Floats
) -> None:
    """Set a field's values in block `index`, each after those that it is predicted from."""
    block, band_count = layer.blocks[index], get_coded_band_count(layer, channel, field)
    unit = layer.level_step if field == LEVEL else 1
    for band in range(band_count):
        (cdf_index, prediction), step = get_band_context(layer, index, channel, field, band), 0
        start, end = get_band_bins(layer, block, band)
        if start < end and targets[_MIN + band] == targets[_MAX + band]:
            step = int(targets[_TARGET + band]) - prediction
        elif start < end:
            steps = (targets[_TARGET + band] - prediction) * (1 / unit)
            step = quantise_rd_signed(
                tables, cdf_index, steps, targets[_ERROR_BITS + band] * unit * unit
            )
            if not targets[_MIN + band] <= prediction + unit * step <= targets[_MAX + band]:
                step = round(steps)
        dequantise_parameter(layer, block.bands[channel], field, band, prediction, step)
    clear_uncoded_bands(block.bands[channel], field, band_count)


@kernel
def _get_log_steps(layer_input: Record, bands: Record, channel: int, first: int) -> Lanes:
    return (
        load(bands.log_steps[channel], first)
        + layer_input.tuning.step_slope * layer_input.relative_log2_nmr
    )


@kernel
def _compute_importance(layer_input: Record, block: Record, energy: Lanes) -> Lanes:
    """The weight of a band's parameters: by its block's size, its `energy` and the NMR."""
    relative_level = (
        log2(energy + layer_input.floor) - layer_input.log_loudness + _USUAL_LEVEL_OFFSET
    )
    log_importance = (
        layer_input.tuning.level_weight_energy_slope * relative_level
        + layer_input.tuning.level_weight_nmr_slope * layer_input.relative_log2_nmr
    )
    return block.size / FRAME_SAMPLES * exp2(log_importance)


@kernel
def _compute_angle_steps(weight: Lanes) -> Lanes:
    """The arc tangent of `weight` in quantiser steps, by two angle halvings and a series."""
    for _ in range(2):
        weight = weight / (1 + sqrt(1 + weight * weight))
    square = weight * weight
    return 4 / _ANGLE_STEP * weight * (1 - square * (1 / 3 - square * (1 / 5 - square / 7)))


@kernel
def _compute_weight_error_bits(
    layer_input: Record, block: Record, bands: Record, channel: int, first: int
) -> Lanes:
    """For a squared error of 1 in a weight: the residual's bits, plus the image distortion."""
    main = load(bands.energies[MAIN], first)
    energy_sum = main + load(bands.energies[SIDE], first) + layer_input.floor
    residual = load(bands.unpredicted, first) + exp2(
        _get_log_steps(layer_input, bands, channel, first)
    )
    coding = (
        exp2(layer_input.tuning.prediction_distortion_weight) * load(bands.bins, first) / residual
    )
    image = (
        exp2(layer_input.tuning.image_distortion_weight)
        * _compute_importance(layer_input, block, energy_sum)
        / energy_sum
    )
    return where(main > layer_input.floor / 64, main * (coding + image), 0)


@kernel
def _choose_weights(
    layer_input: Record, tables: Record, layer: Record, index: int, channel: int
) -> None:
    bands, targets = layer_input.bands[index], alloc_raw_floats(_TARGETS_SIZE)
    for part in range(2):
        for first in range(0, get_coded_band_count(layer, channel, part), LANES):
            weight = load(bands.weights[part], first)
            per_step = (1 + weight * weight) * _ANGLE_STEP
            error_bits = _compute_weight_error_bits(
                layer_input, layer.blocks[index], bands, channel, first
            )
            max_angle = where(
                error_bits, _compute_angle_steps(_MAX_EXCESS_WEIGHT + 1.2 * abs(weight)), _UNBOUNDED
            )
            target = _clip_to_range(_compute_angle_steps(weight), part)
            _store_targets(
                targets[first:], target, error_bits * per_step * per_step, -max_angle, max_angle
            )
        _quantise_field(tables, layer, index, channel, part, targets)


@kernel
def _get_weights(block: Record, channel: int, band: int) -> tuple[float, float]:
    values = block.bands[channel].values
    return dequantise_weight(values[IN_PHASE, band]), dequantise_weight(values[QUADRATURE, band])


@kernel
def _predict_side(layer_input: Record, tables: Record, layer: Record, channel: int) -> None:
    """Choose the prediction weights, and store the prediction error in `layer_input.residual`."""
    band_count, end = 0, min(layer_input.band_count + 1, BAND_COUNTS[layer.layer_id])
    for bands in layer_input.bands[1 : layer.block_end]:
        for band in range(band_count, end):
            main, side = bands.energies[MAIN, band], bands.energies[SIDE, band]
            if (
                side - bands.unpredicted[band]
                > _MIN_PREDICTED_FRACTION * (main + side) + layer_input.floor
            ):
                band_count = band + 1
    layer.coded_band_counts[channel, 1] = band_count
    for index in range(1, layer.block_end):
        _choose_weights(layer_input, tables, layer, index, channel)
        for band in range(layer_input.band_count):
            start, end = get_band_bins(layer, layer.blocks[index], band)
            (in_phase, quadrature), sums = (
                _get_weights(layer.blocks[index], channel, band),
                splat(0),
            )
            for k in range(start, end, LANES):  # the next band overwrites what lies past the end
                residual = load(layer_input.sines[SIDE], k) - in_phase * load(
                    layer_input.sines[MAIN], k
                )
                residual -= quadrature * load(layer_input.cosines[MAIN], k)
                store(layer_input.residual, k, residual)
                sums += get_band_mask(k, end) * residual * residual
            layer_input.bands[index].residual[band] = reduce_sum(sums) / max(end - start, 1)


@kernel
def _get_floors(
    layer_input: Record, layer: Record, bands: Record, channel: int, first: int
) -> Lanes:
    """The mean square under which a band of `channel` is inaudible."""
    ratio = exp2(layer_input.tuning.side_floor) if is_side(layer, channel) else splat(0)
    return layer_input.floor + ratio * load(bands.energies[MAIN], first)


@kernel
def _get_energies(layer: Record, bands: Record, channel: int, first: int) -> Lanes:
    return load(bands.residual[:] if is_side(layer, channel) else bands.energies[MAIN], first)


@kernel
def _measure_tonality(
    tonalities: Floats, bands: Record, layer: Record, block: Record, channel: int, spectra: Floats
) -> None:
    """log2 of the mean square over what noise with the same mean magnitude has. Noise gives 0."""
    for band in range(layer.coded_band_counts[channel, 0]):
        (start, end), sums = get_band_bins(layer, block, band), splat(0)
        for k in range(start, end, LANES):
            sums += get_band_mask(k, end) * abs(load(spectra, k))
        tonalities[band] = reduce_sum(sums)
    for first in range(0, layer.coded_band_counts[channel, 0], LANES):
        magnitude = load(tonalities, first) / max(load(bands.bins, first), 1)
        noise_energy = math.pi / 2 * magnitude * magnitude + 1e-20
        energy = _get_energies(layer, bands, channel, first) + 1e-20
        store(tonalities, first, max(log2(energy / noise_energy), 0))


@kernel
def _select_coded_bands(
    coded: Floats,
    layer_input: Record,
    layer: Record,
    index: int,
    channel: int,
    spectra: Floats,
    log_steps: Floats,
) -> None:
    """Set `coded` to 1 for the bands whose peaks exceed the step enough to be worth their bits."""
    bands, band_count, tuning = (
        layer_input.bands[index],
        layer.coded_band_counts[channel, 0],
        layer_input.tuning,
    )
    for first in range(0, band_count, LANES):
        store(coded, first, exp2(-load(log_steps, first)))
    for band in range(band_count):
        (start, end), benefit = get_band_bins(layer, layer.blocks[index], band), splat(0)
        for k in range(start, end, LANES):
            values = get_band_mask(k, end) * load(spectra, k)
            benefit += max(values * values * coded[band] - tuning.min_peak_energy, 0)
        coded[band] = reduce_sum(benefit)
    for first in range(0, band_count, LANES):
        min_benefit = exp2(tuning.min_band_benefit) * (1 + load(bands.bins, first) / 32)
        is_audible = _get_energies(layer, bands, channel, first) > layer_input.floor
        store(
            coded, first, (load(coded, first) > min_benefit) * is_audible * (1 - layer_input.is_cng)
        )


@kernel
def _choose_levels(
    layer_input: Record,
    tables: Record,
    layer: Record,
    index: int,
    channel: int,
    tonalities: Floats,
    coded: Floats,
) -> None:
    tuning, block, bands = layer_input.tuning, layer.blocks[index], layer_input.bands[index]
    band_count = layer.coded_band_counts[channel, 0]
    max_noise_energy = (_MAX_NOISE_RATIO * layer_input.peak) ** 2 * get_rate_factor(
        layer
    ) * block.size + 1e-30
    targets, gains = alloc_raw_floats(_TARGETS_SIZE), alloc_floats(BAND_SLOTS)
    for band in range(band_count * is_side(layer, channel)):
        in_phase, quadrature = _get_weights(block, channel, band)
        gains[band] = in_phase * in_phase + quadrature * quadrature
    for first in range(0, band_count, LANES):
        energy, is_coded = _get_energies(layer, bands, channel, first), load(coded, first)
        if is_side(layer, channel):  # noise must not compensate for a weight that is too large
            predicted = load(gains, first) * load(bands.energies[MAIN], first)
            residual = load(bands.energies[SIDE], first) - predicted
            energy = where(is_coded, energy, max(residual, 0.5 * load(bands.unpredicted, first)))
        floor = 0.25 * _get_floors(layer_input, layer, bands, channel, first)
        # The level sets the noise fill, and noise cannot replace a tone.
        level = log2(energy + floor) - tuning.noise_tonality_weight * load(tonalities, first)
        max_level = log2(max_noise_energy / max(load(bands.bins, first), 1))
        level = where(is_coded, level, min(level + tuning.noise_bias, max_level))
        level = _clip_to_range(LEVELS_PER_OCTAVE * level, LEVEL)
        error_bits = exp2(
            tuning.level_distortion_weight
            + tuning.level_weight_tilt * get_band_positions(layer, first)
        )
        error_bits *= _INAUDIBLE_WEIGHT + (1 - _INAUDIBLE_WEIGHT) * energy / (energy + floor)
        error_bits *= _compute_importance(layer_input, block, energy)
        _store_targets(
            targets[first:], level, error_bits, splat(-_UNBOUNDED), level + _MAX_EXCESS_LEVEL
        )
    _quantise_field(tables, layer, index, channel, LEVEL, targets)


@kernel
def _choose_band_parameters(
    layer_input: Record, tables: Record, layer: Record, index: int, channel: int, spectra: Floats
) -> None:
    """Choose a block's levels and resolutions."""
    tuning, block, bands = layer_input.tuning, layer.blocks[index], layer_input.bands[index]
    band_count = layer.coded_band_counts[channel, 0]
    tonalities, coded = alloc_floats(BAND_SLOTS), alloc_floats(BAND_SLOTS)
    log_steps = alloc_raw_floats(BAND_SLOTS)
    _measure_tonality(tonalities, bands, layer, block, channel, spectra)
    for first in range(0, band_count, LANES):
        offsets = tuning.tonality_weight * load(tonalities, first)
        store(log_steps, first, _get_log_steps(layer_input, bands, channel, first) - offsets)
    if not layer_input.is_cng:
        _select_coded_bands(coded, layer_input, layer, index, channel, spectra, log_steps)
    _choose_levels(layer_input, tables, layer, index, channel, tonalities, coded)
    targets, levels = alloc_raw_floats(_TARGETS_SIZE), alloc_floats(BAND_SLOTS)
    for band in range(band_count):
        levels[band] = block.bands[channel].values[LEVEL, band]
    for first in range(0, band_count, LANES):
        target = (
            load(levels, first) / LEVELS_PER_OCTAVE + RESOLUTION_OFFSET - load(log_steps, first)
        )
        is_coded = load(coded, first)
        error_bits = exp2(tuning.resolution_distortion_weight) * sqrt(load(bands.bins, first))
        target = is_coded * _clip_to_range(max(target, 1), RESOLUTION)
        _store_targets(targets[first:], target, error_bits, is_coded, is_coded * _UNBOUNDED)
    _quantise_field(tables, layer, index, channel, RESOLUTION, targets)


@kernel
def _quantise_block(
    layer_input: Record, layer: Record, block: Record, channel: int, spectra: Floats
) -> None:
    in_steps, count, values = alloc_raw_floats(_MAX_CODED_BINS), 0, block.bands[channel].values
    for band in range(layer.coded_band_counts[channel, 0]):
        if values[RESOLUTION, band]:
            start, end = get_band_bins(layer, block, band)
            inverse = 1 / get_step_size(values[LEVEL, band], values[RESOLUTION, band])
            for k in range(0, end - start, LANES):
                store(in_steps, count + k, inverse * load(spectra, start + k))
            count += end - start
    store(in_steps, count, splat(0))
    for first in range(0, count, MAX_TRELLIS_LENGTH):
        last = min(first + MAX_TRELLIS_LENGTH, count + -count % LANES)
        quantise_coefficients(
            layer.coefficients[channel][get_first_bin(block) :][first:],
            in_steps[first:last],
            layer_input.tuning.rd_lambda,
        )


@kernel
def _count_audible_bands(layer_input: Record, layer: Record, channel: int) -> int:
    band_count = 0
    for bands in layer_input.bands[1 : layer.block_end]:
        for first in range(0, layer_input.band_count, LANES):
            floors = _get_floors(layer_input, layer, bands, channel, first)
            is_audible = _get_energies(layer, bands, channel, first) > floors
            is_audible *= get_band_mask(first, layer_input.band_count)
            ends = is_audible * (load(LANE_INDICES, 0) + (first + 1))
            band_count = max(band_count, int(ends[reduce_argmax(ends)]))
    return band_count


@kernel
def quantise_layer(layer_input: Record, tables: Record, layer: Record) -> None:
    """Set all that `code_layer` writes, at `layer_input.relative_log2_nmr`."""
    doublings = math.floor(
        (layer_input.relative_log2_nmr - layer_input.tuning.coarse_level_nmr) / _NMR_PER_LEVEL_STEP
    )
    layer.level_step = min(max(2 + doublings, 1), MAX_LEVEL_STEP)
    for channel in range(layer.channel_count):
        spectra = layer_input.residual[:] if is_side(layer, channel) else layer_input.sines[MAIN]
        if is_side(layer, channel):
            _predict_side(layer_input, tables, layer, channel)
        layer.coded_band_counts[channel, 0] = _count_audible_bands(layer_input, layer, channel)
        for index in range(1, layer.block_end):
            _choose_band_parameters(layer_input, tables, layer, index, channel, spectra)
            _quantise_block(layer_input, layer, layer.blocks[index], channel, spectra)
