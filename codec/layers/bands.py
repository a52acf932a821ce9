"""Predictive coding of each band's parameters from the previous block and the lower bands.

Weights and levels are predicted from the previous packet, but resolutions and CDF choices are not.
A layer therefore parses after any loss, and so does the core that follows it.
"""

import numpy as np

from codec.bitstream import layer_cdfs
from codec.bitstream.range_coder import code_signed
from codec.core.mdct.block import get_size_class
from codec.layers.layer import (
    IN_PHASE,
    LAYER_KEY,
    LEVEL,
    MAX_BANDS,
    PARAMETER_RANGES,
    RESOLUTION,
    SILENT_LEVEL,
    STEREO_LAYER,
    get_band_bins,
    is_side,
)
from smd.dsp.jit import Record, inlined_kernel, kernel

_DEFAULT_LEVEL = -36
_SIZE_CONTEXTS = np.array([0, 0, 1, 2, 2])


@kernel
def _get_channel_context(layer: Record, channel: int) -> int:
    return int(layer.layer_id + channel)


@kernel
def _get_level_delta(layer: Record, index: int, channel: int, band: int) -> int:
    """The change of the band's level from block `index` - 1 to `index`, or 0 if it is unknown."""
    current = layer.blocks[index].bands[channel].values[LEVEL, max(band, 0)]
    previous = layer.blocks[index - 1].bands[channel].values[LEVEL, max(band, 0)]
    return int(current - previous) if band >= 0 and min(current, previous) > SILENT_LEVEL else 0


@kernel
def _predict_level(layer: Record, index: int, channel: int, band: int) -> int:
    """The previous block's level, plus 1/2 of the change in the band below and 1/4 of that in the
    next lower one.

    The high-band side instead adds the mid's change, and half of its own excess change in the band
    below.
    """
    previous = layer.blocks[index - 1].bands[channel].values[LEVEL, band]
    below = _get_level_delta(layer, index, channel, band - 1)
    if channel == 1:
        excess = below - _get_level_delta(layer, index, 0, band - 1)
        return int(previous + _get_level_delta(layer, index, 0, band) + (excess + 1 >> 1))
    second_below = _get_level_delta(layer, index, channel, band - 2) if band > 1 else below
    return int(previous + (2 * below + second_below + 2 >> 2))


@inlined_kernel
def get_band_context(
    layer: Record, index: int, channel: int, parameter: int, band: int
) -> tuple[int, int]:
    """The CDF index and the predicted value of `parameter` for `band` in block `index`."""
    block, channel_context = layer.blocks[index], _get_channel_context(layer, channel)
    current = block.bands[channel]
    previous = layer.blocks[index - 1].bands[channel].values[parameter, band]
    below = current.values[parameter, band - 1] if band else 0
    last_delta = current.deltas[parameter, band - 1] if band else 0
    is_reset, neighbour = index == 1 and layer.coding_type == LAYER_KEY, min(abs(last_delta), 2)
    if parameter == RESOLUTION:
        predicted = previous if index > 1 else below
        trend = 1 + min(max(last_delta, -1), 1) if index > 1 else 3
        return layer_cdfs.RESOLUTION + 4 * (
            4 * channel_context + min(predicted, 3)
        ) + trend, predicted
    if parameter == LEVEL:
        cdf_index = (
            layer_cdfs.LEVEL
            + (3 * channel_context + layer.level_step - 1) * layer_cdfs.LEVEL_CONTEXTS
        )
        cdf_index += min(band, 1) if is_reset else 2 + 3 * get_size_class(block.size) + neighbour
        if is_reset or previous == SILENT_LEVEL:
            return cdf_index, below - 1 if band else _DEFAULT_LEVEL
        return cdf_index, _predict_level(layer, index, channel, band)
    cdf_index = layer_cdfs.PREDICTION + 10 * (2 * layer.layer_id + parameter)
    if is_reset:
        return cdf_index, below
    return cdf_index + 1 + 3 * _SIZE_CONTEXTS[get_size_class(block.size)] + neighbour, previous


@kernel
def get_coded_band_count(layer: Record, channel: int, parameter: int) -> int:
    """The number of bands that code `parameter`. Only the low-band side has QUADRATURE weights,
    since only the core's output has a cosine transform."""
    if parameter >= LEVEL:
        return int(layer.coded_band_counts[channel, 0])
    is_coded = is_side(layer, channel) and (parameter == IN_PHASE or layer.layer_id == STEREO_LAYER)
    return int(layer.coded_band_counts[channel, 1]) if is_coded else 0


@kernel
def dequantise_parameter(
    layer: Record, bands: Record, parameter: int, band: int, predicted: int, delta: int
) -> None:
    """Store `delta`, and set the band's `parameter` from it and the `predicted` value."""
    value = predicted + delta * (layer.level_step if parameter == LEVEL else 1)
    bands.deltas[parameter, band] = delta
    bands.values[parameter, band] = min(
        max(value, PARAMETER_RANGES[parameter, 0]), PARAMETER_RANGES[parameter, 1]
    )


@kernel
def clear_uncoded_bands(bands: Record, parameter: int, band_count: int) -> None:
    for band in range(band_count, MAX_BANDS):
        bands.values[parameter, band] = SILENT_LEVEL if parameter == LEVEL else 0


@kernel
def code_bands(coder: Record, tables: Record, layer: Record, index: int, channel: int) -> None:
    """Write or read all parameter deltas of `channel` in block `index`. A band without bins takes
    its predicted values."""
    block = layer.blocks[index]
    bands = block.bands[channel]
    for parameter in range(4):
        band_count = get_coded_band_count(layer, channel, parameter)
        for band in range(band_count):
            cdf_index, predicted = get_band_context(layer, index, channel, parameter, band)
            start, end = get_band_bins(layer, block, band)
            delta = (
                code_signed(coder, tables, cdf_index, bands.deltas[parameter, band])
                if start < end
                else 0
            )
            dequantise_parameter(layer, bands, parameter, band, predicted, delta)
        clear_uncoded_bands(bands, parameter, band_count)
