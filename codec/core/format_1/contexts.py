"""The coefficient contexts of format 1, from the envelope and the previous block."""

import numpy as np

from codec.bitstream import core_cdfs
from codec.core.envelope.spectrum import BAND_COUNT, LOG2_SCALE
from codec.core.mdct.block import get_size_class, predict_log_energy
from codec.core.mdct.entropy_model import SIZE_CONTEXTS
from smd.dsp.jit import Ints, Record, kernel

# The context for a weighted sum of the previous block's magnitudes around the same frequency.
# Context 0 is for a block without a predecessor.
_HISTORY_CONTEXTS = 1 + np.digitize(np.arange(32), [1, 3, 6, 11, 20]).astype(np.uint8)
_HISTORY_STRIDE = 2 * core_cdfs.NEIGHBOUR_CONTEXTS
_ENVELOPE_STRIDE = _HISTORY_STRIDE * core_cdfs.HISTORY_CONTEXTS
_SIZE_STRIDE = _ENVELOPE_STRIDE * core_cdfs.ENVELOPE_CONTEXTS


@kernel
def select_format_1_cdfs(cdf_indices: Ints, state: Record, block: Record) -> None:
    """Write each coefficient's base CDF index to `cdf_indices`, for `code_trellis_path`."""
    first_cdf = core_cdfs.COEFFICIENT + SIZE_CONTEXTS[get_size_class(block.size)] * _SIZE_STRIDE
    width, previous = block.size // BAND_COUNT, state.mdct.magnitudes
    for band in range(BAND_COUNT):
        # Whole octaves of the expected squared magnitude, from an eighth of a step up.
        level = min(
            max(predict_log_energy(block, band) // LOG2_SCALE + 3, 0),
            core_cdfs.ENVELOPE_CONTEXTS - 1,
        )
        for k in range(band * width, (band + 1) * width):
            cdf_indices[np.uint64(k)] = first_cdf + level * _ENVELOPE_STRIDE
    if state.mdct.block_size:
        # Coefficient k's centre, k + 1/2, on the previous block's grid. The stride is in
        # sixteenths. `previous` starts with a zero, so the sum covers the nearest magnitude and its
        # two neighbours.
        stride = 16 * state.mdct.block_size // block.size
        for k in range(block.size):
            index = np.uint64((2 * k + 1) * stride >> 5)
            weighted_sum = (
                previous[index]
                + 2 * previous[index + np.uint64(1)]
                + previous[index + np.uint64(2)]
            )
            cdf_indices[k] += _HISTORY_STRIDE * _HISTORY_CONTEXTS[np.uint64(min(weighted_sum, 31))]
