"""A layer's spectral synthesis: dequantisation, noise filling, stereo prediction and
concealment."""

import math

import numpy as np

from codec.core.noise import RANDOM_SIGNS, draw_noise_offset
from codec.layers.layer import (
    BAND_COUNTS,
    LAYER_ABSENT,
    LAYER_KEY,
    LEVEL,
    MAX_BANDS,
    RESOLUTION,
    SILENT_LEVEL,
    WEIGHT_STEPS,
    dequantise_level,
    dequantise_weight,
    get_band_bins,
    get_band_mask,
    get_first_bin,
    get_step_size,
)
from smd.dsp.jit import Floats, Ints, Record, kernel
from smd.dsp.lanes import LANES, reduce_sum, splat, where
from smd.dsp.memory import copy_array, load, store
from smd.dsp.records import make_record_dtype

_SAMPLES_PER_LEVEL = 512  # a concealed layer fades by 1.5 dB in this time
# In squared steps; and the fraction that is filled.
_MAX_ZEROED_VARIANCE = 0.26
_FILL_FRACTION = 0.7
_UNIT_WEIGHT = WEIGHT_STEPS // 4

SYNTHESIS_STATE = make_record_dtype(
    # By channel.
    ("last_good_values", np.int32, (2, 4, MAX_BANDS)),
    ("concealed_samples", np.int64),
    ("is_synchronised", np.bool_),  # no packet was lost since the last key packet
    ("is_cng", np.bool_),
    ("seed", np.int64),
)


def initialise_synthesis_state(state: np.ndarray) -> None:
    state["last_good_values"][..., LEVEL, :], state["is_synchronised"] = SILENT_LEVEL, True


@kernel
def _conceal_parameters(values: Ints, last_good: Ints, attenuation: int) -> None:
    """Set `values` to noise at the `last_good` levels minus `attenuation`. Weights are limited to
    +-1, since they may be stale."""
    for band in range(MAX_BANDS):
        for part in range(2):
            values[part, band] = min(max(last_good[part, band], -_UNIT_WEIGHT), _UNIT_WEIGHT)
        values[LEVEL, band], values[RESOLUTION, band] = last_good[LEVEL, band] - attenuation, 0


@kernel
def update_layer_plc(state: Record, layer: Record) -> None:
    """Store the layer's band parameters if they are valid, or else conceal them.

    After a loss, the deltas refer to unknown values until a key packet. The last good values
    replace them, and fade except during CNG.
    """
    state.is_synchronised |= layer.coding_type == LAYER_KEY
    is_valid = state.is_synchronised and layer.coding_type != LAYER_ABSENT
    state.concealed_samples += layer.packet_samples * (not state.is_cng)
    state.concealed_samples *= not is_valid
    attenuation = min(state.concealed_samples // _SAMPLES_PER_LEVEL, -2 * SILENT_LEVEL)
    for channel in range(layer.channel_count):
        if is_valid:
            copy_array(
                state.last_good_values[channel],
                layer.blocks[layer.block_end - 1].bands[channel].values,
            )
        for block in layer.blocks[1 : 1 if is_valid else layer.block_end]:
            _conceal_parameters(
                block.bands[channel].values, state.last_good_values[channel], attenuation
            )


@kernel
def _render_band(
    out: Floats,
    bin_count: int,
    coded: Ints,
    shape: Floats,
    noise: Floats,
    mean_square: float,
    step: float,
) -> None:
    """Write `bin_count` bins of one band to `out`: the `coded` values times `step`, and `noise`
    times `shape` in the zeros.

    The noise gets the energy that the coded values leave of the band's `mean_square`. A `step` of 0
    means that nothing is coded.
    """
    coded_energy = shape_energy = zero_count = splat(0)
    for k in range(0, bin_count, LANES):
        mask = get_band_mask(k, bin_count)
        value = mask * step * load(coded, k)
        is_zero = where(value, 0, mask)
        coded_energy, zero_count = coded_energy + value * value, zero_count + is_zero
        shape_energy += is_zero * load(shape, k) * load(shape, k)
    noise_energy = max(mean_square * bin_count - reduce_sum(coded_energy), 0.0)
    if step:
        noise_energy = _FILL_FRACTION * min(
            noise_energy, _MAX_ZEROED_VARIANCE * step * step * reduce_sum(zero_count)
        )
    gain = math.sqrt(noise_energy / (reduce_sum(shape_energy) + 1e-30))
    for k in range(0, bin_count, LANES):
        value = step * load(coded, k)
        value = where(value, value, gain * load(shape, k) * load(noise, k))
        store(out, k, where(get_band_mask(k, bin_count), value, load(out, k)))


@kernel
def render_channel(
    spectra: Floats, noise_shapes: Floats, layer: Record, state: Record, channel: int
) -> None:
    """Write the bands of `channel` into `spectra`. `noise_shapes` gives the noise its fine
    structure."""
    for block in layer.blocks[1 : layer.block_end]:
        values = block.bands[channel].values
        coded = layer.coefficients[channel][get_first_bin(block) :]
        for band in range(BAND_COUNTS[layer.layer_id]):
            level, (start, end) = values[LEVEL, band], get_band_bins(layer, block, band)
            if level > SILENT_LEVEL:
                resolution = values[RESOLUTION, band]
                step = get_step_size(level, resolution) if resolution else 0.0
                mean_square = dequantise_level(level)
                noise = RANDOM_SIGNS[draw_noise_offset(state) :]
                bin_count = end - start
                _render_band(
                    spectra[start:],
                    bin_count,
                    coded,
                    noise_shapes[start:],
                    noise,
                    mean_square,
                    step,
                )
                coded = coded[bin_count if resolution else 0 :]


@kernel
def add_prediction(side: Floats, other: Floats, layer: Record, channel: int, part: int) -> None:
    """Add the weighted `other` channel to `side`. `part` is IN_PHASE or QUADRATURE, and `other`
    holds that part of its spectra."""
    for block in layer.blocks[1 : layer.block_end]:
        values = block.bands[channel].values
        for band in range(BAND_COUNTS[layer.layer_id]):
            weight = np.float32(dequantise_weight(values[part, band]))
            start, end = get_band_bins(layer, block, band)
            for k in range(start, end if weight else 0, LANES):
                store(side, k, load(side, k) + get_band_mask(k, end) * weight * load(other, k))
