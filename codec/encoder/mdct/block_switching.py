"""Block switching: the split of a packet that takes the fewest bits at equally audible noise."""

from codec.core.mdct.block import (
    compute_step_shape,
    compute_step_sizes,
    get_mdct_offset_samples,
    get_min_block_size,
    get_size_class,
)
from codec.core.mdct.transform import dst4, fold_boundary
from codec.core.state import BUFFER_SAMPLES, HISTORY_SAMPLES
from codec.encoder.mdct.temporal_envelope import compute_log_step
from smd.dsp.jit import Floats, Ints, Record, kernel
from smd.dsp.lanes import LANES, log2, reduce_sum, splat
from smd.dsp.memory import alloc_floats, alloc_raw_floats, copy_array, load
from smd.inputs import FRAME_SAMPLES, SEGMENT_SAMPLES


@kernel
def _estimate_block_bits(
    tuning: Record, spectrum: Floats, inverse_steps: Floats, gain: float
) -> float:
    sums, size = splat(0), len(spectrum)
    for k in range(0, size, LANES):
        steps = load(spectrum, k) * load(inverse_steps, k)
        weight = 1 + tuning.size_treble_weight * ((k + LANES / 2) / size - 0.3)
        sums += weight * log2(1 + gain * steps * steps)
    return 0.5 * float(reduce_sum(sums) * tuning.size_penalties[get_size_class(size)])


@kernel
def choose_block_sizes(
    sizes: Ints,
    tables: Record,
    state: Record,
    core: Record,
    exposures: Floats,
    log2_nmr: float,
    lambda_scale: float,
) -> None:
    """Set `sizes[n]` to the size of the block that holds samples 64 n to 64 n + 63."""
    length, mdct_offset = state.frame_count * FRAME_SAMPLES, get_mdct_offset_samples(state)
    tuning, signal, block = core.config.tuning, core.input.signal, core.workspace.blocks[0]
    folded, spectrum = alloc_raw_floats(BUFFER_SAMPLES), alloc_raw_floats(SEGMENT_SAMPLES)
    inverse_steps, bits = alloc_raw_floats(SEGMENT_SAMPLES), alloc_floats(16)
    block.start, block.size, block.gain = HISTORY_SAMPLES + mdct_offset, length, 0
    compute_step_shape(block, tables, state)
    size, min_first_size = length, 0 if state.packet.is_reset else state.mdct.overlap
    sizes[:] = 2 * length
    while size >= get_min_block_size(state):
        overlap, block.size, span = min(size, 2 * mdct_offset), size, min(2 * size, length)
        compute_step_sizes(inverse_steps, block, -1.0)
        for offset in range(0, length, span):
            cell, first = offset // 64, HISTORY_SAMPLES + mdct_offset + offset
            if sizes[cell] != 2 * size or (cell == 0 and size < min_first_size):
                continue
            margin = overlap // 2
            copy_array(folded[first - margin :], signal[first - margin : first + span + margin])
            for boundary in range(first, first + span + 1, size):
                fold_boundary(folded, boundary, overlap, 1)
            unsplit_bits, split_bits = bits[cell], 0.0
            for start in range(first, first + span, size):
                dst4(spectrum, folded[start : start + size])
                log_gain = log2_nmr + compute_log_step(tuning, exposures, start, size, margin)
                gain = tuning.size_rate_scale * 2**-log_gain
                block_bits = _estimate_block_bits(tuning, spectrum[:size], inverse_steps, gain)
                bits[cell + (start - first) // 64] = block_bits + tuning.block_bits * lambda_scale
                split_bits += block_bits + tuning.block_bits * lambda_scale
            if size == length or split_bits < unsplit_bits:
                sizes[cell : cell + span // 64] = size
        size //= 2
