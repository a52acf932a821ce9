"""The level of the noise that replaces coefficients that were quantised to zero.

The envelope and each block's level predict it, and the packet holds a correction for each of 8 fill
bands.
"""

import numpy as np

from codec.bitstream import core_cdfs
from codec.bitstream.accounting import NOISE_CATEGORY
from codec.bitstream.range_coder import code_symbol, set_bit_category
from codec.core.envelope.spectrum import BAND_COUNT, LOG2_SCALE
from codec.core.mdct.block import predict_log_energies
from codec.core.state import FILL_BAND_COUNT
from smd.dsp.jit import Floats, Ints, Record, kernel
from smd.dsp.lanes import LANES, Lanes, exp2, sqrt
from smd.dsp.memory import load, store

FILL_EDGES = np.array([0, 4, 9, 16, 24, 33, 43, 54, 64])
_FILL_AMPLITUDES = (2.0 ** ((np.arange(12) - 8) / 3)).astype(np.float32)  # amplitudes, 2 dB apart
_FILL_AMPLITUDES[0] = 0
FILL_LEVEL_COUNT = len(_FILL_AMPLITUDES)
_MAX_VARIANCE = 0.26


@kernel
def predict_zeroed_variance(block: Record, band: int) -> Lanes:
    """The variance of a zeroed coefficient in squared steps, for 16 bands from `band`: the
    predicted energy, soft-limited to _MAX_VARIANCE."""
    logs = predict_log_energies(block, band)
    return 1 / (exp2(logs * (-1 / LOG2_SCALE)) + 1 / _MAX_VARIANCE)


@kernel
def compute_fill_amplitudes(amplitudes: Floats, state: Record, block: Record) -> None:
    """Write the noise amplitude of each of the 64 bands, in quantiser steps."""
    for fill_band in range(FILL_BAND_COUNT):
        for band in range(FILL_EDGES[fill_band], FILL_EDGES[fill_band + 1]):
            amplitudes[band] = _FILL_AMPLITUDES[state.mdct.fill_levels[fill_band]]
    for band in range(0, BAND_COUNT, LANES):
        store(amplitudes, band, load(amplitudes, band) * sqrt(predict_zeroed_variance(block, band)))


@kernel
def get_fill_level_cdf(state: Record, fill_band: int) -> int:
    return int(
        core_cdfs.FILL_LEVEL + 17 * (state.frame_count == 1) + 1 + state.mdct.fill_levels[fill_band]
    )


@kernel
def code_fill_levels(coder: Record, tables: Record, state: Record, levels: Ints) -> None:
    """Write `levels`, one per fill band, or read them, and set `state.mdct.fill_levels`."""
    set_bit_category(coder, NOISE_CATEGORY)
    for fill_band in range(FILL_BAND_COUNT):
        level = code_symbol(coder, tables, get_fill_level_cdf(state, fill_band), levels[fill_band])
        state.mdct.fill_levels[fill_band] = min(level, FILL_LEVEL_COUNT - 1)
