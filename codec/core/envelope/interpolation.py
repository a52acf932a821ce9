"""A packet's envelope syntax: which frames have LSF sets, and the interpolation of the others."""

import numpy as np

from codec.bitstream import core_cdfs
from codec.bitstream.accounting import ENVELOPE_CATEGORY
from codec.bitstream.framing import MDCT
from codec.bitstream.range_coder import code_symbol, set_bit_category
from codec.core.envelope.quantiser import LSF_SET, NYQUIST, RESOLUTION_COUNT, code_lsfs
from codec.core.stored_tables import FORMAT_1_TABLES
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lsf import lsf_to_lpc
from smd.dsp.memory import alloc_floats, copy_array, load, store
from smd.dsp.records import make_record_dtype
from smd.inputs import LP_ORDER, SEGMENT_FRAMES

SLOT_COUNT = 1 + SEGMENT_FRAMES  # slot 0 holds the previous packet's last set
SLOT_WEIGHT_SCALE = 12
# Bandwidth expansion, so that errors decay quickly. The second, stronger row is for `is_damped`.
_BANDWIDTH_EXPANSION = (np.array([[0.992], [0.92]]) ** np.arange(1, LP_ORDER + 1)).astype(
    np.float32
)


# SLOT_WEIGHTS[pattern, slot, source]. Bit k of a pattern means that frame k has a set. Frames
# between two sets are interpolated, and those after the last set repeat it.
SLOT_WEIGHTS = FORMAT_1_TABLES["lsf_shares"]

ENVELOPE_PARAMS = make_record_dtype(
    ("sets", LSF_SET, SLOT_COUNT),
    ("pattern", np.int64),
    ("resolution", np.int64),
)


@kernel
def code_envelope(coder: Record, tables: Record, state: Record, params: Record) -> None:
    """Write or read the packet's sets, and fill `state.lsfs` for every frame."""
    set_bit_category(coder, ENVELOPE_CATEGORY)
    context, lsfs, previous = 2 * (state.frame_count == 1) + state.packet.mode, state.lsfs, 0
    pattern = code_symbol(
        coder, tables, core_cdfs.LSF_PATTERN + 2 * context + state.packet.is_key, params.pattern
    )
    pattern &= (1 << state.frame_count) - 1
    if pattern:
        params.resolution = code_symbol(
            coder, tables, core_cdfs.LSF_RESOLUTION + context, params.resolution
        )
    for slot in range(1, state.frame_count + 1):
        if pattern >> (slot - 1) & 1:
            lsf_set = params.sets[slot]
            lsf_set.is_key = is_key = state.packet.is_key and previous == 0
            lsf_set.resolution = min(params.resolution, RESOLUTION_COUNT - 1)
            code_lsfs(coder, tables, lsfs[slot], lsfs[previous], state.packet.mode, lsf_set)
            # MDCT parsing depends on the envelope, so no earlier packet's LSFs may be interpolated.
            if is_key and state.packet.mode == MDCT:
                copy_array(lsfs[0], lsfs[slot])
            previous = slot
    for slot in range(1, state.frame_count + 1):
        for index in range(LP_ORDER):
            weighted_sum = 0
            for source in range(SLOT_COUNT):
                weighted_sum += SLOT_WEIGHTS[pattern, slot, source] * lsfs[source, index]
            lsfs[slot, index] = weighted_sum // SLOT_WEIGHT_SCALE


@kernel
def interpolate_lpc(lpc: Floats, state: Record, frame: int, weight: float) -> None:
    """Write the LP filter at `weight` between the previous frame's LSFs (0) and those of `frame`
    (1)."""
    previous, current = load(state.lsfs, frame * LP_ORDER), load(state.lsfs, (frame + 1) * LP_ORDER)
    radians = alloc_floats(LP_ORDER)
    store(radians, 0, (previous + weight * (current - previous)) * (np.pi / NYQUIST))
    lsf_to_lpc(lpc, radians)
    store(lpc, 1, load(lpc, 1) * load(_BANDWIDTH_EXPANSION, LP_ORDER * state.acelp.is_damped))
