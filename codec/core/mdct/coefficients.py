"""A block's syntax: gain, level, coded bandwidth, and the coefficients with their contexts."""

import numpy as np

from codec.bitstream import accounting, core_cdfs
from codec.bitstream.range_coder import (
    code_number,
    code_sign,
    code_signed,
    code_symbol,
    set_bit_category,
)
from codec.core.envelope.spectrum import BAND_COUNT, LOG2_SCALE
from codec.core.mdct.block import GAIN_RANGE, LEVEL_RANGE, get_size_class, predict_log_energy
from codec.core.mdct.entropy_model import update_magnitude_history
from codec.core.mdct.trellis import NEXT_STATE, dequantise_index
from codec.core.state import HISTORY_SAMPLES
from smd.dsp.jit import Ints, Record, kernel

_DEFAULT_GAIN = -30
# The context for a weighted sum of the magnitudes just below a coefficient.
_NEIGHBOUR_CONTEXTS = np.digitize(np.arange(128), [1, 4, 8, 13, 20, 30, 45, 70, 115]).astype(
    np.uint8
)
_MAX_CONTEXT_MAGNITUDE = 63
_INITIAL_NEIGHBOUR_SUM = 20  # as if magnitudes of about 1.5 lay below the first coefficient


@kernel
def get_gain_context(state: Record, block: Record) -> tuple[int, int]:
    """The CDF index and the predicted value of `block.gain`."""
    if state.mdct.block_size == 0:
        return core_cdfs.BLOCK_GAIN, _DEFAULT_GAIN
    return core_cdfs.BLOCK_GAIN + 1 + get_size_class(block.size), state.mdct.block_gain


@kernel
def get_level_context(state: Record, block: Record) -> tuple[int, int]:
    """The CDF index and the predicted value of `block.level`, which tends to rise with the gain."""
    if state.mdct.block_size == 0:
        return core_cdfs.BLOCK_LEVEL, 0
    # The level follows 3/4 of the gain's change, rounded to the nearest.
    predicted = state.mdct.block_level + (3 * (block.gain - state.mdct.block_gain) + 2) // 4
    return core_cdfs.BLOCK_LEVEL + 1 + get_size_class(block.size), predicted


@kernel
def _predict_bandwidth(block: Record) -> int:
    """The bandwidth in sixteenths, rounded up, within which the predicted energy reaches half a
    squared step."""
    band = BAND_COUNT
    while band > 0 and predict_log_energy(block, band - 1) < -LOG2_SCALE:
        band -= 1
    return (band + 3) // 4


@kernel
def code_trellis_path(
    coder: Record, tables: Record, cdf_indices: Ints, values: Ints, magnitudes: Ints
) -> None:
    """Write or read one path through the trellis.

    When writing, `values` holds the signed trellis indices. In both directions it ends up as signed
    multiples of the step, and `magnitudes` as their clamped magnitudes. A coefficient's CDF is its
    entry of `cdf_indices` plus contexts for its neighbours and the trellis state.
    """
    trellis_state = previous = average = 0
    neighbour_sum = _INITIAL_NEIGHBOUR_SUM
    for k in range(len(values)):
        cdf_index = (
            cdf_indices[k]
            + 2 * _NEIGHBOUR_CONTEXTS[np.uint64(min(neighbour_sum, 127))]
            + (trellis_state & 1)
        )
        index = code_number(coder, tables, cdf_index, abs(values[k]))
        magnitude = dequantise_index(index, trellis_state)
        values[k] = code_sign(coder, magnitude, values[k])
        trellis_state = NEXT_STATE[trellis_state & 15, index & 1]
        magnitudes[k] = magnitude = min(magnitude, _MAX_CONTEXT_MAGNITUDE)
        # The average decays by an eighth per coefficient, rounded up so that it can reach 0, and
        # converges to 128 times a constant magnitude. A sixteenth of it therefore has weight 8 in
        # the next context, beside 3 for this magnitude and 2 for the previous one.
        average += 16 * magnitude - (average + 7 >> 3)
        neighbour_sum, previous = 3 * magnitude + 2 * previous + (average + 8 >> 4), magnitude


@kernel
def code_gain_and_level(coder: Record, tables: Record, state: Record, block: Record) -> None:
    """Write or read `block.gain` and `block.level`."""
    is_transition = state.packet.switched and block.start == HISTORY_SAMPLES
    set_bit_category(
        coder, accounting.TRANSITION_CATEGORY if is_transition else accounting.GAIN_CATEGORY
    )
    cdf_index, predicted = get_gain_context(state, block)
    gain = predicted + code_signed(coder, tables, cdf_index, block.gain - predicted)
    block.gain = min(max(gain, GAIN_RANGE[0]), GAIN_RANGE[1])
    cdf_index, predicted = get_level_context(state, block)
    level = predicted + code_signed(coder, tables, cdf_index, block.level - predicted)
    block.level = min(max(level, LEVEL_RANGE[0]), LEVEL_RANGE[1])
    set_bit_category(
        coder, accounting.TRANSITION_CATEGORY if is_transition else accounting.SPECTRUM_CATEGORY
    )


@kernel
def code_coefficients(
    coder: Record, tables: Record, state: Record, block: Record, cdf_indices: Ints, values: Ints
) -> None:
    """Write or read the block's coded bandwidth and its `values`, as in `code_trellis_path`."""
    # The symbol 15 means a bandwidth of 16, so that one symbol is enough.
    cdf_index = core_cdfs.CODED_BANDWIDTH + _predict_bandwidth(block)
    bandwidth = code_symbol(coder, tables, cdf_index, min(block.coded_bandwidth, 15))
    block.coded_bandwidth = bandwidth + (bandwidth == 15)
    count, magnitudes = block.coded_bandwidth * block.size // 16, state.mdct.magnitudes[1:]
    code_trellis_path(coder, tables, cdf_indices, values[:count], magnitudes)
    for k in range(count, block.size):
        values[np.uint64(k)] = magnitudes[np.uint64(k)] = 0
    magnitudes[block.size] = 0
    state.mdct.block_size = block.size
    state.mdct.block_gain = block.gain
    state.mdct.block_level = block.level


@kernel
def code_spectrum(
    coder: Record, tables: Record, state: Record, block: Record, cdf_indices: Ints, values: Ints
) -> None:
    """Run `code_coefficients`, and add the block's magnitudes to the entropy model's history."""
    code_coefficients(coder, tables, state, block, cdf_indices, values)
    update_magnitude_history(state, block)
