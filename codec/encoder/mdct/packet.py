"""Transforms and quantises an MDCT packet."""

import math

from codec.bitstream.range_coder import MAX_NUMBER
from codec.core.envelope.spectrum import BAND_COUNT, LOG2_SCALE
from codec.core.mdct.block import (
    GAIN_RANGE,
    GAIN_UNIT,
    LEVEL_RANGE,
    compute_step_sizes,
    expand_bands,
    get_mdct_offset_samples,
)
from codec.core.mdct.coefficients import (
    code_gain_and_level,
    code_spectrum,
    get_gain_context,
    get_level_context,
)
from codec.core.mdct.decoder import code_block_layout, synthesise_blocks
from codec.core.mdct.entropy_model import PRIOR_COUNT, select_coefficient_cdfs
from codec.core.mdct.noise_fill import code_fill_levels
from codec.core.mdct.transform import dst4, fold_boundary
from codec.core.state import BUFFER_SAMPLES, HISTORY_SAMPLES
from codec.core.transitions import add_zir
from codec.encoder.mdct.block_switching import choose_block_sizes
from codec.encoder.mdct.noise_level import choose_fill_levels, measure_zeroed_energy
from codec.encoder.mdct.temporal_envelope import (
    CELL_COUNT,
    choose_end_overlap,
    compute_log_step,
    measure_cells,
)
from codec.encoder.mdct.trellis_search import (
    compute_neighbour_scales,
    compute_rate_costs,
    search_trellis,
)
from codec.encoder.psychoacoustics.post_echo import MDCT_DROP_WEIGHT, get_level_drop
from codec.encoder.rd_quantiser import is_within_budget, quantise_rd_signed
from smd.dsp.jit import Floats, Ints, Record, Records, kernel
from smd.dsp.lanes import LANES, exp2, reduce_sum, splat, sqrt
from smd.dsp.memory import (
    alloc_floats,
    alloc_ints,
    alloc_raw_floats,
    alloc_raw_ints,
    copy_array,
    load,
    store,
)
from smd.dsp.vectors import compute_peak, scale_array
from smd.inputs import FRAME_SAMPLES, SEGMENT_SAMPLES

_UNITS_PER_OCTAVE = LOG2_SCALE / GAIN_UNIT
_FIRST_BLOCK_NMR_OFFSET = -5.0


@kernel
def _quantise_parameter(
    tables: Record,
    context: tuple[int, int],
    limits: tuple[int, int],
    target: float,
    error_bits: float,
) -> int:
    """The value near `target` within `limits`. `context` is its CDF index and its prediction."""
    (cdf_index, prediction), (low, high) = context, limits
    delta = min(max(target, low), high) - prediction
    return min(
        max(prediction + quantise_rd_signed(tables, cdf_index, delta, error_bits), low), high
    )


@kernel
def _normalise_to_steps(block: Record, x: Floats) -> float:
    """Divide the spectrum `x` by the block's step sizes, and return its unquantised level."""
    inverse_steps, whitening = alloc_raw_floats(SEGMENT_SAMPLES), alloc_raw_floats(SEGMENT_SAMPLES)
    compute_step_sizes(inverse_steps, block, -1.0)
    for band in range(0, BAND_COUNT, LANES):
        logs = load(block.step_shape, band) - load(block.envelope, band)
        store(whitening, band, exp2(logs * (0.5 / LOG2_SCALE)))
    expand_bands(whitening, block.size)
    sums = splat(0)
    for k in range(0, block.size, LANES):
        store(x, k, load(x, k) * load(inverse_steps, k))
        sums += abs(load(x, k)) * load(whitening, k)
    # From the mean magnitude, which is less sensitive to peaks than the mean square.
    deviation = 1.3 * reduce_sum(sums) / block.size
    return 2 * _UNITS_PER_OCTAVE * math.log2(deviation + 1e-9)


@kernel
def _prevent_index_overflow(block: Record, x: Floats) -> int:
    """Raise the block's gain until an index can hold the largest of `x`, and return the rise.

    A loud tone with digital silence in the same block would otherwise be clipped.
    """
    rise = math.ceil(2 * _UNITS_PER_OCTAVE * math.log2(max(compute_peak(x) / MAX_NUMBER, 1.0)))
    rise = min(rise, GAIN_RANGE[1] - block.gain)
    if rise:
        block.gain += rise
        scale_array(x, 2 ** (-rise / 2 / _UNITS_PER_OCTAVE))
    return int(rise)


@kernel
def _quantise_gain_and_level(
    block: Record,
    tuning: Record,
    tables: Record,
    state: Record,
    x: Floats,
    log_step: float,
    lambda_scale: float,
) -> float:
    """Set the block's gain from `log_step` and its level from `x`, which is left in steps.

    Returns a lambda that compensates for the gain's rounding, so that the rate varies smoothly.
    """
    weight, gain = block.size / FRAME_SAMPLES / lambda_scale**0.6, log_step * _UNITS_PER_OCTAVE
    context, error_bits = get_gain_context(state, block), weight * tuning.block_error_bits[0]
    block.gain = _quantise_parameter(tables, context, GAIN_RANGE, gain, error_bits)
    level = _normalise_to_steps(block, x)
    level -= _prevent_index_overflow(block, x)
    context, error_bits = get_level_context(state, block), weight * tuning.block_error_bits[1]
    block.level = _quantise_parameter(tables, context, LEVEL_RANGE, level, error_bits)
    return float(tuning.rd_lambda * 2 ** min((gain - block.gain) / _UNITS_PER_OCTAVE, 60.0))


@kernel
def _quantise_spectrum(
    indices: Ints, block: Record, tuning: Record, x: Floats, priors: Floats, rd_lambda: float
) -> None:
    """Set `indices` for `x`, which is in steps, and the block's coded bandwidth."""
    count, min_magnitude = block.size, tuning.min_coded_magnitude * math.sqrt(rd_lambda)
    while count and reduce_sum(abs(load(x, count - LANES)) > min_magnitude) == 0:
        count -= LANES
    slopes, nonzero_costs = alloc_raw_floats(SEGMENT_SAMPLES), alloc_raw_floats(SEGMENT_SAMPLES)
    compute_neighbour_scales(slopes, x[:count])
    tilts, slope_terms, nonzero_terms = (
        tuning.rd_lambda_tilts,
        (tuning.slope_terms[0], tuning.slope_terms[1]),
        (tuning.nonzero_cost_terms[0], tuning.nonzero_cost_terms[1]),
    )
    for k in range(0, count, LANES):
        # Both are centred on their usual values, so that the tuned constants are independent.
        position, prior = (k + LANES / 2) / block.size - 0.4, load(priors, k) * (2 / PRIOR_COUNT)
        tilt = 1 + tilts[0] * position + tilts[1] * (position**2 - 0.08)
        scale = load(slopes, k) + tuning.prior_weights[0] * (prior - 1)
        scale = max(scale * (1 + tuning.prior_weights[1] * (prior - 1)), 0)
        slope, nonzero_cost = compute_rate_costs(scale, slope_terms, nonzero_terms)
        store(slopes, k, max(tilt, 0.1) * rd_lambda * slope)
        store(nonzero_costs, k, max(tilt, 0.1) * rd_lambda * nonzero_cost)
    search_trellis(indices, x[:count], slopes, nonzero_costs)
    for k in range(count, block.size, LANES):
        store(indices, k, splat(0))
    while count and indices[count - 1] == 0:
        count -= 1
    block.coded_bandwidth = -(-16 * count // block.size)


@kernel
def _encode_spectrum(
    coder: Record,
    tuning: Record,
    tables: Record,
    state: Record,
    block: Record,
    x: Floats,
    values: Ints,
    rd_lambda: float,
) -> None:
    """Write the block, and set `values`. `x`, in steps, is left as the unquantised `values`."""
    cdf_indices, priors = alloc_raw_ints(SEGMENT_SAMPLES), alloc_raw_floats(SEGMENT_SAMPLES)
    code_gain_and_level(coder, tables, state, block)
    select_coefficient_cdfs(cdf_indices, priors, tables, state, block)
    for k in range(0, block.size, LANES):  # the inverse of `expand_magnitudes`
        store(x, k, load(x, k) / (0.5 + sqrt(0.25 + tables.step_growth * abs(load(x, k)))))
    _quantise_spectrum(values, block, tuning, x, priors, rd_lambda)
    code_spectrum(coder, tables, state, block, cdf_indices, values)


@kernel
def _fold_signal(folded: Floats, signal: Floats, state: Record, blocks: Records) -> None:
    """Window and fold `signal` at the boundaries of `blocks`, less ACELP's ZIR after a switch."""
    start, quarter = HISTORY_SAMPLES, get_mdct_offset_samples(state)
    copy_array(folded[start:], signal[start : start + 6 * quarter])
    fold_boundary(folded, start + 5 * quarter, state.mdct.overlap, 1)
    for block in blocks:
        fold_boundary(folded, block.start, block.overlap, 1)
    if state.packet.is_reset:
        add_zir(folded, state, -1.0)


@kernel
def encode_mdct(
    coder: Record, tables: Record, state: Record, core: Record, trial: Record, log2_nmr: float
) -> None:
    """Write the packet in `core.input` to `coder` after its envelope. If it fits
    `trial.max_bits`, synthesise it into `state`."""
    tuning, workspace, post_echo = core.config.tuning, core.workspace, core.input.post_echo
    lambda_scale = trial.lambda_scale
    energies, exposures, sizes = alloc_floats(CELL_COUNT), alloc_floats(CELL_COUNT), alloc_ints(16)
    measure_cells(energies, exposures, tuning, state, core.input.signal)
    choose_block_sizes(sizes, tables, state, core, exposures, log2_nmr, lambda_scale)
    overlap = choose_end_overlap(tuning, state, energies, post_echo)
    count = code_block_layout(coder, tables, state, workspace.blocks, sizes, overlap)
    blocks, fill_energies = workspace.blocks[:count], alloc_floats(16)
    folded, spectrum = alloc_raw_floats(BUFFER_SAMPLES), alloc_raw_floats(SEGMENT_SAMPLES)
    _fold_signal(folded, core.input.signal, state, blocks)
    for index, block in enumerate(blocks):
        x, values = spectrum[: block.size], workspace.values[block.start :]
        dst4(x, folded[block.start : block.start + block.size])
        # A stream's first block starts at full level, with no overlap. The layers' filters would
        # spread its error into a click, where a recording was cut from a longer one.
        is_edge = core.input.is_first and index == 0 and core.config.has_layers
        if not is_edge:
            x[core.config.coded_bin_count * block.size // SEGMENT_SAMPLES :] = 0
        next_overlap = blocks[index + 1].overlap if index + 1 < count else state.mdct.overlap
        margin, offset = (block.overlap + next_overlap) // 4, block.start - HISTORY_SAMPLES
        log_step = compute_log_step(tuning, exposures, block.start, block.size, margin)
        log_step -= MDCT_DROP_WEIGHT * get_level_drop(
            post_echo, offset - block.overlap // 2, offset + block.size + next_overlap // 2
        )
        log_step = log_step + log2_nmr + _FIRST_BLOCK_NMR_OFFSET * is_edge
        rd_lambda = _quantise_gain_and_level(
            block, tuning, tables, state, x, log_step, lambda_scale
        )
        _encode_spectrum(coder, tuning, tables, state, block, x, values, rd_lambda)
        if not trial.enhancement_disabled:
            measure_zeroed_energy(fill_energies, tuning, block, x, values)
    fill_levels = alloc_ints(16)
    choose_fill_levels(fill_levels, tuning, tables, state, fill_energies, lambda_scale)
    code_fill_levels(coder, tables, state, fill_levels)
    if is_within_budget(coder, trial):
        synthesise_blocks(tables, state, blocks, workspace.values)
