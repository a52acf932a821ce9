"""The MDCT decoder of format 1, which has neither the entropy model nor the fill network."""

from codec.core.format_1.contexts import select_format_1_cdfs
from codec.core.mdct.block import expand_bands
from codec.core.mdct.coefficients import code_coefficients, code_gain_and_level
from codec.core.mdct.decoder import code_block_layout, synthesise_block
from codec.core.mdct.noise_fill import code_fill_levels, compute_fill_amplitudes
from codec.core.noise import RANDOM_SIGNS, draw_noise_offset
from smd.dsp.jit import Floats, Ints, Record, Records, kernel
from smd.dsp.lanes import LANES, where
from smd.dsp.memory import alloc_ints, alloc_raw_floats, alloc_raw_ints, load, store
from smd.inputs import SEGMENT_SAMPLES


@kernel
def _fill_zeros(noise: Floats, state: Record, block: Record, values: Ints) -> None:
    """Write noise, in quantiser steps, where `values` is 0, and 0 elsewhere."""
    compute_fill_amplitudes(noise, state, block)
    expand_bands(noise, block.size)
    offset = draw_noise_offset(state)
    for k in range(0, block.size, LANES):
        store(noise, k, where(load(values, k), 0, load(noise, k) * load(RANDOM_SIGNS, offset + k)))


@kernel
def decode_format_1_mdct(
    coder: Record, tables: Record, state: Record, blocks: Records, values: Ints
) -> None:
    """Read and synthesise an MDCT packet after its envelope. `blocks` and `values` are scratch."""
    count = code_block_layout(coder, tables, state, blocks, alloc_ints(16), 0)
    cdf_indices, noise = alloc_raw_ints(SEGMENT_SAMPLES), alloc_raw_floats(SEGMENT_SAMPLES)
    for block in blocks[:count]:
        code_gain_and_level(coder, tables, state, block)
        select_format_1_cdfs(cdf_indices, state, block)
        code_coefficients(coder, tables, state, block, cdf_indices, values[block.start :])
    code_fill_levels(coder, tables, state, alloc_ints(16))
    for block in blocks[:count]:
        _fill_zeros(noise, state, block, values[block.start :])
        synthesise_block(tables, state, block, values[block.start :], noise)
