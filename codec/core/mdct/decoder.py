"""An MDCT packet's block layout and synthesis. The encoder calls the same functions."""

import math

from codec.bitstream import core_cdfs
from codec.bitstream.accounting import HEADER_CATEGORY
from codec.bitstream.range_coder import code_symbol, set_bit_category
from codec.core.mdct.block import (
    compute_step_shape,
    compute_step_sizes,
    expand_magnitudes,
    get_mdct_offset_samples,
    get_min_block_size,
    get_size_class,
)
from codec.core.mdct.coefficients import code_gain_and_level, code_spectrum
from codec.core.mdct.entropy_model import select_coefficient_cdfs
from codec.core.mdct.fill_network import apply_noise_fill
from codec.core.mdct.noise_fill import code_fill_levels
from codec.core.mdct.transform import dst4, fold_boundary
from codec.core.noise import draw_noise_offset
from codec.core.state import FILL_BAND_COUNT, HISTORY_SAMPLES
from codec.core.transitions import add_zir
from smd.dsp.jit import Floats, Ints, Record, Records, kernel
from smd.dsp.lanes import LANES
from smd.dsp.memory import alloc_ints, alloc_raw_floats, alloc_raw_ints, load, store
from smd.inputs import FRAME_SAMPLES, SEGMENT_SAMPLES


@kernel
def code_block_size(
    coder: Record,
    tables: Record,
    cdf_index: int,
    offset: int,
    length: int,
    min_size: int,
    target_size: int,
) -> int:
    """Write or read split flags, which halve the largest block that can start at `offset` in a
    packet of `length` samples. Returns the size, which is `target_size` when writing."""
    size = offset & -offset if offset else length
    while size > min_size and code_symbol(
        coder, tables, cdf_index + get_size_class(size), int(size > target_size)
    ):
        size //= 2
    return size


@kernel
def code_overlap(
    coder: Record, tables: Record, cdf_index: int, max_overlap: int, overlap: int
) -> int:
    """Write or read `overlap` as a number of halvings of `max_overlap`, and return it."""
    halvings = code_symbol(
        coder, tables, cdf_index, max(get_size_class(max_overlap) - get_size_class(overlap), 0)
    )
    return max(max_overlap >> halvings, 64)


@kernel
def code_block_layout(
    coder: Record, tables: Record, state: Record, blocks: Records, sizes: Ints, overlap: int
) -> int:
    """Write or read the positions of `blocks` and the `overlap` with the next packet. Returns the
    block count.

    When writing, a block's size is sizes[its offset / 64]. Adjacent blocks overlap by the smaller
    of their sizes.
    """
    set_bit_category(coder, HEADER_CATEGORY)
    if state.packet.is_key or state.packet.is_reset:
        state.mdct.block_size = 0
        for band in range(FILL_BAND_COUNT):
            state.mdct.fill_levels[band] = -1
    length, mdct_offset = state.frame_count * FRAME_SAMPLES, get_mdct_offset_samples(state)
    framing_context = 5 * (state.frame_count == 1)
    count, offset, previous_size = 0, 0, state.mdct.overlap
    if state.packet.is_reset:
        blocks[0].start, blocks[0].size, blocks[0].overlap = HISTORY_SAMPLES, mdct_offset, 0
        count, previous_size = 1, mdct_offset
    while offset < length:
        target_size, cdf_index = sizes[offset // 64], core_cdfs.BLOCK_SPLIT + framing_context
        size = code_block_size(
            coder, tables, cdf_index, offset, length, get_min_block_size(state), target_size
        )
        block = blocks[count]
        block.start = HISTORY_SAMPLES + mdct_offset + offset
        block.size = size
        block.overlap = min(size, previous_size)
        count, offset, previous_size = count + 1, offset + size, size
    cdf_index = core_cdfs.BLOCK_OVERLAP + framing_context + get_size_class(previous_size)
    max_overlap = min(previous_size, 2 * mdct_offset)
    state.mdct.overlap = code_overlap(coder, tables, cdf_index, max_overlap, overlap)
    for index in range(count):
        compute_step_shape(blocks[index], tables, state)
    return count


@kernel
def synthesise_block(
    tables: Record, state: Record, block: Record, values: Ints, noise: Floats
) -> None:
    """Inverse-transform the block's `values` into `state.synthesis`, and its `noise` into
    `state.enhancement`. Both are in quantiser steps; `noise` is overwritten."""
    steps, coded = alloc_raw_floats(SEGMENT_SAMPLES), alloc_raw_floats(SEGMENT_SAMPLES)
    state.plc.innovation_peak = math.inf  # the coefficients do not depend on a concealed history
    compute_step_sizes(steps, block, 1.0)
    for k in range(0, block.size, LANES):
        store(coded, k, expand_magnitudes(tables, load(values, k)) * load(steps, k))
        store(noise, k, load(noise, k) * load(steps, k))
    dst4(state.synthesis[block.start :], coded[: block.size])
    dst4(state.enhancement[block.start :], noise[: block.size])
    if block.start == HISTORY_SAMPLES:
        add_zir(state.synthesis, state, 1.0)
    fold_boundary(state.synthesis, block.start, block.overlap, -1)
    fold_boundary(state.enhancement, block.start, block.overlap, -1)


@kernel
def synthesise_blocks(tables: Record, state: Record, blocks: Records, values: Ints) -> None:
    """Noise-fill and synthesise `blocks`. `values` holds each one's coefficients, in quantiser
    steps, from index `block.start`."""
    noise = alloc_raw_floats(SEGMENT_SAMPLES)
    for index in range(len(blocks)):
        block = blocks[index]
        block.noise_offset = draw_noise_offset(state)
        apply_noise_fill(noise, tables, state, blocks[index:], values[block.start :])
        synthesise_block(tables, state, block, values[block.start :], noise)


@kernel
def decode_mdct(
    coder: Record, tables: Record, state: Record, blocks: Records, values: Ints
) -> None:
    """Read and synthesise an MDCT packet after its envelope. `blocks` and `values` are scratch."""
    count = code_block_layout(coder, tables, state, blocks, alloc_ints(16), 0)
    cdf_indices, priors = alloc_raw_ints(SEGMENT_SAMPLES), alloc_raw_floats(SEGMENT_SAMPLES)
    for block in blocks[:count]:
        code_gain_and_level(coder, tables, state, block)
        select_coefficient_cdfs(cdf_indices, priors, tables, state, block)
        code_spectrum(coder, tables, state, block, cdf_indices, values[block.start :])
    code_fill_levels(coder, tables, state, alloc_ints(16))
    synthesise_blocks(tables, state, blocks[:count], values)
