"""The pulse syntax of format 1: the pulse count, and then the magnitude at each position."""

import numpy as np

from codec.bitstream import core_cdfs
from codec.bitstream.framing import SUBFRAME_SAMPLES
from codec.bitstream.range_coder import code_number, code_sign, get_prefix_symbol
from codec.core.stored_tables import FORMAT_1_TABLES
from smd.dsp.jit import Record, kernel

MAX_PULSES = 150
_QUARTER_OCTAVES = FORMAT_1_TABLES["quarter_octaves"]  # 4 log2 n
_NEIGHBOUR_CONTEXTS = np.array([0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 3, 3])


@kernel
def read_counted_pulses(coder: Record, tables: Record, state: Record, subframe: Record) -> None:
    """Read `subframe.pulses`. A position's context is the density of the remaining pulses and the
    magnitudes just before it."""
    previous_prefix = (
        get_prefix_symbol(state.acelp.pulse_count) if state.acelp.pulse_count >= 0 else -1
    )
    cdf_index = core_cdfs.PULSE_COUNT + 2 * (previous_prefix + 1) + (subframe.pitch_gain_index > 0)
    subframe.pulse_count = remaining = min(code_number(coder, tables, cdf_index, 0), MAX_PULSES)
    recent = 0
    for n in range(SUBFRAME_SAMPLES):
        magnitude, positions = remaining, SUBFRAME_SAMPLES - n
        if remaining and positions > 1:
            density = (_QUARTER_OCTAVES[remaining] - _QUARTER_OCTAVES[positions] + 24) >> 1
            context = 4 * min(density, 19) + _NEIGHBOUR_CONTEXTS[min(recent >> 2, 15)]
            cdf_index = core_cdfs.PULSE + 2 * context + (remaining == 1)
            magnitude = min(code_number(coder, tables, cdf_index, 0), remaining)
        subframe.pulses[n] = code_sign(coder, magnitude, 0)
        remaining -= magnitude
        recent = (recent * 13 >> 4) + 24 * magnitude
