"""A layer's spectra, and the masking threshold and perceptual entropy of each band.

As in the core, the noise follows the signal's level in part, times the NMR. A block's bands lie
across the SIMD lanes, so all that derives from their sums is computed for 16 at once.
"""

import numpy as np

from codec.encoder.layers.block_switching import (
    CELL_COUNT,
    add_cell_energies,
    apply_forward_masking,
    choose_blocks,
    get_window_samples,
    measure_dip,
)
from codec.encoder.layers.tuning import TUNING
from codec.encoder.psychoacoustics.masking import add_band_entropy
from codec.encoder.psychoacoustics.post_echo import LAYER_DROP_WEIGHT, get_level_drop
from codec.layers.layer import (
    BAND_COUNTS,
    MAX_BINS,
    MAX_BLOCKS,
    STEREO_LAYER,
    get_band_bins,
    get_band_mask,
    get_rate_factor,
    is_side,
)
from codec.layers.transform import apply_forward_mdct
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANE_INDICES, LANES, Lanes, log2, reduce_sum, splat
from smd.dsp.memory import alloc_floats, load, store
from smd.dsp.records import make_record_dtype
from smd.dsp.vectors import compute_peak

MAIN, SIDE = range(2)
_USUAL_LEVEL_OFFSET = 10.0  # log2 of the passage's level over a typical band's
_SIDE_BITS_PER_BAND = 1.5
_MIN_SIDE_RATIO = 1e-4  # to the main channel; a weaker side does not shorten a block

BAND_SLOTS = 2 * LANES  # for the bands of a block
_BANDS = make_record_dtype(
    ("bins", np.float32, BAND_SLOTS),
    ("energies", np.float32, (2, BAND_SLOTS)),  # mean squares of MAIN and SIDE
    ("weights", np.float32, (2, BAND_SLOTS)),  # to predict the side: in phase, and in quadrature
    ("log_steps", np.float32, (2, BAND_SLOTS)),  # by channel, squared, at relative NMR 0
    ("unpredicted", np.float32, BAND_SLOTS),
    ("residual", np.float32, BAND_SLOTS),  # after the quantised weights
)
Signals = tuple[Floats, Floats]  # the main channel, and the second
LAYER_INPUT = make_record_dtype(
    ("sines", np.float32, (2, MAX_BINS)),  # of MAIN and SIDE; in the high band, MAIN is the mid
    ("cosines", np.float32, (2, MAX_BINS)),  # 0 in the high band
    ("residual", np.float32, MAX_BINS),
    ("bands", _BANDS, 1 + MAX_BLOCKS),  # by block
    ("tuning", TUNING),
    ("band_count", np.int64),  # higher bands belong to the next layer, or are cut off
    ("log_loudness", np.float32),  # of the current passage
    ("floor", np.float32),  # the mean square under which a band is not worth a bit
    ("delay_samples", np.int64),  # of the first block's start, behind the core's packet
    ("relative_log2_nmr", np.float32),
    ("is_cng", np.bool_),  # comfort noise: no coefficients are coded
    ("peak", np.float32),  # of the layer's input
)


@kernel
def get_band_positions(layer: Record, first: int) -> Lanes:
    """For 16 bands from `first`: from -0.5 for the layer's lowest to 0.5 for its highest."""
    return (load(LANE_INDICES, 0) + first) / (BAND_COUNTS[layer.layer_id] - 1) - 0.5


@kernel
def _measure_bands(bands: Record, layer_input: Record, layer: Record, block: Record) -> None:
    """Fill the energies in `bands`, and its weights with the mean products of the channels. With
    cosines they are means over a complex spectrum, which fluctuate less."""
    is_stereo_layer, has_side = (
        layer.layer_id == STEREO_LAYER,
        is_side(layer, layer.channel_count - 1),
    )
    for band in range(BAND_COUNTS[layer.layer_id]):
        start, end = get_band_bins(layer, block, band)
        mains = sides = in_phase = quadrature = splat(0)
        for k in range(start, end, LANES):
            mask = get_band_mask(k, end)
            main, side = (
                mask * load(layer_input.sines[MAIN], k),
                mask * load(layer_input.sines[SIDE], k),
            )
            mains += main * main
            if has_side:
                sides, in_phase = sides + side * side, in_phase + side * main
            if is_stereo_layer:
                main_cos = mask * load(layer_input.cosines[MAIN], k)
                side_cos = mask * load(layer_input.cosines[SIDE], k)
                mains, sides = mains + main_cos * main_cos, sides + side_cos * side_cos
                in_phase += side_cos * main_cos
                quadrature += side * main_cos - side_cos * main
        scale = np.float32(1) / np.float32(max(end - start, 1) * (1 + is_stereo_layer))
        bands.bins[band] = end - start
        for index, energy, product in (0, mains, in_phase), (1, sides, quadrature):
            bands.energies[index, band] = scale * reduce_sum(energy)
            bands.weights[index, band] = scale * reduce_sum(product)


@kernel
def _compute_prediction_weights(bands: Record, first: int) -> None:
    main, side = load(bands.energies[MAIN], first), load(bands.energies[SIDE], first)
    divisor = main + 1e-3 * side + 1e-30
    in_phase = load(bands.weights[0], first) / divisor
    quadrature = load(bands.weights[1], first) / divisor
    store(bands.weights[0], first, in_phase)
    store(bands.weights[1], first, quadrature)
    predicted = (in_phase * in_phase + quadrature * quadrature) * main
    store(bands.unpredicted, first, max(side - predicted, 0))


@kernel
def _compute_band_steps(
    bands: Record, first: int, layer_input: Record, layer: Record, dip: float
) -> None:
    tuning, position = layer_input.tuning, get_band_positions(layer, first)
    main = load(bands.energies[MAIN], first)
    energy_sum, weight = (
        main + load(bands.energies[SIDE], first) + layer_input.floor,
        load(bands.weights, first),
    )
    relative_level = log2(energy_sum) - layer_input.log_loudness + _USUAL_LEVEL_OFFSET
    log_step = (
        layer_input.log_loudness + tuning.masker_power * relative_level + tuning.dip_weight * dip
    )
    log_step += tuning.step_offset + tuning.step_tilt * position
    log_step += tuning.step_curvature * (1 - 4 * position * position)
    # The mid's noise goes into the side too, by the weights.
    store(bands.log_steps[0], first, log_step - log2(1 + weight * weight))
    if is_side(layer, layer.channel_count - 1):
        # The side's noise reaches both ears alike, so the weaker channel counts more.
        weaker_fraction = max(1 - 2 * abs(weight) * main / energy_sum, 0.01)
        log_step += tuning.masker_power * tuning.weaker_channel_weight * log2(weaker_fraction)
        channel = layer.channel_count - 1
        store(bands.log_steps[channel], first, log_step + tuning.side_offset * channel)


@kernel
def _add_block_entropy(
    entropy_bits: Floats, bands: Record, layer_input: Record, layer: Record, nmr_offset: float
) -> None:
    log2_smrs, slope = alloc_floats(BAND_SLOTS), layer_input.tuning.step_slope
    for channel in range(layer.channel_count):
        energies = bands.unpredicted[:] if is_side(layer, channel) else bands.energies[MAIN]
        for first in range(0, layer_input.band_count, LANES):
            log_steps = load(bands.log_steps[channel], first) + slope * nmr_offset
            store(log2_smrs, first, log2(load(energies, first)) - log_steps)
        for band in range(layer_input.band_count):
            if energies[band] > layer_input.floor:
                bins = int(bands.bins[band])
                add_band_entropy(entropy_bits, log2_smrs[band], slope, bins, _SIDE_BITS_PER_BAND)


@kernel
def _switch_and_transform(
    layer_input: Record, layer: Record, signals: Signals, energies: Floats
) -> None:
    is_stereo_layer, signal_count = (
        layer.layer_id == STEREO_LAYER,
        1 + is_side(layer, layer.channel_count - 1),
    )
    floor, main = layer_input.floor, alloc_floats(CELL_COUNT)
    add_cell_energies(main if is_stereo_layer else energies, signals[MAIN], layer)
    if signal_count > 1:
        add_cell_energies(energies, signals[SIDE], layer)
    floor += _MIN_SIDE_RATIO * compute_peak(main)
    apply_forward_masking(energies, layer, floor, 2**layer_input.tuning.forward_masking)
    choose_blocks(layer, energies, layer_input.tuning, layer_input.relative_log2_nmr)
    for channel in range(signal_count):
        apply_forward_mdct(
            layer_input.sines[channel], signals[channel], layer, get_rate_factor(layer), False
        )
        if is_stereo_layer:
            apply_forward_mdct(layer_input.cosines[channel], signals[channel], layer, 1, True)


@kernel
def _reduce_post_echo(layer_input: Record, layer: Record, index: int, post_echo: Record) -> None:
    block, log_steps = layer.blocks[index], layer_input.bands[index].log_steps
    next_overlap = layer.blocks[index + 1].overlap if index + 1 < layer.block_end else layer.overlap
    start = block.offset - layer_input.delay_samples
    end = start + block.size + next_overlap // 2
    drop = get_level_drop(post_echo, start - block.overlap // 2, end)
    for first in range(0, layer.channel_count * BAND_SLOTS if drop else 0, LANES):
        store(log_steps, first, load(log_steps, first) - LAYER_DROP_WEIGHT * drop)


@kernel
def compute_layer_masking(
    entropy_bits: Floats,
    layer_input: Record,
    layer: Record,
    signals: Signals,
    nmr_offset: float,
    post_echo: Record,
) -> None:
    """Choose the blocks, by the previous packet's NMR, and add to the packet's `entropy_bits`.

    `nmr_offset` is the relative NMR minus log2 NMR.
    """
    energies, count = alloc_floats(CELL_COUNT), get_window_samples(layer)
    layer_input.peak = max(compute_peak(signals[MAIN][:count]), compute_peak(signals[SIDE][:count]))
    _switch_and_transform(layer_input, layer, signals, energies)
    for index in range(1, layer.block_end):
        bands, dip = layer_input.bands[index], measure_dip(energies, layer, index)
        _measure_bands(bands, layer_input, layer, layer.blocks[index])
        for first in range(0, BAND_COUNTS[layer.layer_id], LANES):
            _compute_prediction_weights(bands, first)
            _compute_band_steps(bands, first, layer_input, layer, dip)
        _add_block_entropy(entropy_bits, bands, layer_input, layer, nmr_offset)
        # After the entropy, or the rate control would take these bits from the rest of the packet.
        _reduce_post_echo(layer_input, layer, index, post_echo)
