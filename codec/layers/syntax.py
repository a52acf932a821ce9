"""A layer's bitstream syntax. The encoder fills the LAYER record and calls the same functions."""

from codec.bitstream import accounting, core_cdfs, layer_cdfs
from codec.bitstream.range_coder import code_number, code_symbol, set_bit_category
from codec.core.mdct.block import get_size_class
from codec.core.mdct.coefficients import code_trellis_path
from codec.core.mdct.decoder import code_block_size, code_overlap
from codec.layers.bands import code_bands
from codec.layers.layer import (
    BAND_COUNTS,
    LAYER_ABSENT,
    MIN_BLOCK_SIZE,
    RESOLUTION,
    get_band_bins,
    get_first_bin,
    is_side,
)
from smd.dsp.jit import Ints, Record, kernel
from smd.dsp.lanes import LANES, splat
from smd.dsp.memory import alloc_raw_ints, copy_array, store
from smd.inputs import SEGMENT_SAMPLES

MAX_TRELLIS_LENGTH = SEGMENT_SAMPLES  # the trellis restarts after this many coefficients
MAX_LEVEL_STEP = 3
_BLOCK_BINS = 2 * MAX_TRELLIS_LENGTH
_SCRATCH_VALUES = _BLOCK_BINS + MAX_TRELLIS_LENGTH


@kernel
def append_block(layer: Record, size: int) -> None:
    """Append a block of `size` samples. Adjacent blocks overlap by the smaller of their sizes, up
    to `layer.max_overlap`."""
    block, previous = layer.blocks[layer.block_end], layer.blocks[layer.block_end - 1]
    block.offset, block.size = previous.offset + previous.size, size
    block.overlap = min(size, previous.size, layer.max_overlap)
    layer.block_end += 1


@kernel
def start_blocks(layer: Record) -> None:
    """Clear the block list. Slot 0 represents the overlap that the previous packet signalled."""
    previous = layer.blocks[0]
    previous.offset, previous.size, layer.block_end = -layer.overlap, layer.overlap, 1


@kernel
def finish_blocks(layer: Record) -> None:
    """Keep the last block's band parameters in slot 0 for prediction, unless the layer was
    absent."""
    if layer.coding_type != LAYER_ABSENT:
        copy_array(layer.blocks[0].bands, layer.blocks[layer.block_end - 1].bands)


@kernel
def set_default_blocks(layer: Record) -> None:
    """Set the single block that a lost packet or an absent layer uses."""
    layer.coding_type, layer.block_end = LAYER_ABSENT, 1
    append_block(layer, layer.packet_samples)
    layer.overlap = layer.max_overlap


@kernel
def _code_block_layout(coder: Record, tables: Record, layer: Record) -> None:
    cdf_index = layer_cdfs.SPLIT + layer_cdfs.SIZE_CLASS_COUNT * (
        2 * layer.layer_id + (layer.packet_samples < SEGMENT_SAMPLES)
    )
    offset = size = 0
    layer.block_end = 1
    while offset < layer.packet_samples:
        target_size = layer.blocks[layer.block_end].size
        size = code_block_size(
            coder, tables, cdf_index, offset, layer.packet_samples, MIN_BLOCK_SIZE, target_size
        )
        append_block(layer, size)
        offset += size
    cdf_index = (
        layer_cdfs.OVERLAP + layer_cdfs.SIZE_CLASS_COUNT * layer.layer_id + get_size_class(size)
    )
    max_overlap = min(size, layer.max_overlap)
    has_choice = max_overlap > MIN_BLOCK_SIZE
    layer.overlap = (
        code_overlap(coder, tables, cdf_index, max_overlap, layer.overlap)
        if has_choice
        else max_overlap
    )


@kernel
def _code_coefficients(
    coder: Record, tables: Record, layer: Record, block: Record, channel: int, scratch: Ints
) -> None:
    cdf_indices, unused_magnitudes, count = scratch, scratch[_BLOCK_BINS:], 0
    for band in range(layer.coded_band_counts[channel, 0]):
        resolution = block.bands[channel].values[RESOLUTION, band]
        if resolution:
            context = layer.layer_id * layer_cdfs.RESOLUTION_CONTEXTS
            context += min(resolution, layer_cdfs.RESOLUTION_CONTEXTS) - 1
            cdf_index = splat(layer_cdfs.COEFFICIENT + 2 * core_cdfs.NEIGHBOUR_CONTEXTS * context)
            start, end = get_band_bins(layer, block, band)
            for k in range(count, count + end - start, LANES):
                store(cdf_indices, k, cdf_index)
            count += end - start
    for first in range(0, count, MAX_TRELLIS_LENGTH):
        path = layer.coefficients[channel][get_first_bin(block) :][
            first : min(first + MAX_TRELLIS_LENGTH, count)
        ]
        code_trellis_path(coder, tables, cdf_indices[first:], path, unused_magnitudes)


@kernel
def _get_bit_category(layer: Record, channel: int) -> int:
    return accounting.STEREO_CATEGORY if is_side(layer, channel) else accounting.HIGH_BAND_CATEGORY


@kernel
def code_layer(coder: Record, tables: Record, layer: Record) -> None:
    """Write or read the layer, after `start_blocks`. Its coefficients change from signed trellis
    indices to signed multiples of the step."""
    set_bit_category(coder, _get_bit_category(layer, 0))
    cdf_index = (
        layer_cdfs.CODING_TYPE + 2 * layer.layer_id + (layer.packet_samples < SEGMENT_SAMPLES)
    )
    layer.coding_type = min(code_symbol(coder, tables, cdf_index, layer.coding_type), LAYER_ABSENT)
    if layer.coding_type == LAYER_ABSENT:
        set_default_blocks(layer)
        return
    _code_block_layout(coder, tables, layer)
    step_symbol = code_symbol(
        coder, tables, layer_cdfs.LEVEL_STEP + layer.layer_id, max(layer.level_step - 1, 0)
    )
    layer.level_step = min(step_symbol + 1, MAX_LEVEL_STEP)
    scratch = alloc_raw_ints(_SCRATCH_VALUES)
    for channel in range(layer.channel_count):
        set_bit_category(coder, _get_bit_category(layer, channel))
        for count_index in range(1 + is_side(layer, channel)):
            cdf_index = layer_cdfs.BAND_COUNT + 2 * (layer.layer_id + channel) + count_index
            max_count = BAND_COUNTS[layer.layer_id]
            # Coded as 0 for no bands, or else counted down from the top, since most packets have
            # all the bands or none.
            code = (max_count + 1 - layer.coded_band_counts[channel, count_index]) % (max_count + 1)
            code = min(code_number(coder, tables, cdf_index, code), max_count)
            layer.coded_band_counts[channel, count_index] = (max_count + 1 - code) % (max_count + 1)
        for index in range(1, layer.block_end):
            code_bands(coder, tables, layer, index, channel)
            _code_coefficients(coder, tables, layer, layer.blocks[index], channel, scratch)
