"""Decodes the core's part of a packet to the main channel at 16 kHz."""

import numpy as np

from codec.bitstream.framing import ACELP
from codec.core.acelp.decoder import SUBFRAMES_PER_FRAME, decode_acelp
from codec.core.acelp.subframe import SUBFRAME
from codec.core.cng import code_cng_envelope, code_cng_levels, continue_cng
from codec.core.envelope.interpolation import ENVELOPE_PARAMS, code_envelope
from codec.core.format_1.mdct_decoder import decode_format_1_mdct
from codec.core.mdct.block import BLOCK, MAX_BLOCKS
from codec.core.mdct.decoder import decode_mdct
from codec.core.packet import code_header, finish_packet
from codec.core.packet_types import INDEPENDENT, NO_DATA, is_cng_type
from codec.core.plc import conceal_music, conceal_no_data, conceal_speech
from codec.core.plc_recovery import recover_after_loss
from codec.core.state import BUFFER_SAMPLES, MAX_SUBFRAMES
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.memory import alloc_ints
from smd.dsp.records import make_record_dtype
from smd.inputs import SEGMENT_FRAMES

WORKSPACE = make_record_dtype(
    ("envelope", ENVELOPE_PARAMS),
    ("subframes", SUBFRAME, MAX_SUBFRAMES),
    ("blocks", BLOCK, MAX_BLOCKS),
    ("values", np.int32, BUFFER_SAMPLES),
)


@kernel
def _decode_payload(work: Record, coder: Record, tables: Record, state: Record) -> bool:
    """Returns False if the packet cannot be parsed because an earlier one was lost."""
    code_header(coder, tables, state, 0, False)
    if is_cng_type(state.packet.packet_type):
        code_cng_envelope(coder, tables, state, work.envelope)
        code_cng_levels(coder, state, alloc_ints(SEGMENT_FRAMES))
    elif state.packet.packet_type == NO_DATA:
        conceal_no_data(state)
    elif state.packet.mode == ACELP or state.plc.is_synchronised:
        code_envelope(coder, tables, state, work.envelope)
        if state.packet.packet_type >= INDEPENDENT:
            recover_after_loss(state)
        if state.packet.mode == ACELP:
            decode_acelp(
                coder, tables, state, work.subframes[: state.frame_count * SUBFRAMES_PER_FRAME]
            )
        elif tables.is_format_1:
            decode_format_1_mdct(coder, tables, state, work.blocks, work.values)
        else:
            decode_mdct(coder, tables, state, work.blocks, work.values)
    else:
        return False
    return True


@kernel
def decode_core(
    work: Record, coder: Record, tables: Record, state: Record, is_lost: bool, out: Floats
) -> None:
    """Decode one packet from `coder` into `out`, or conceal it if `is_lost`. `work` is a WORKSPACE
    record."""
    was_cng, was_mdct = is_cng_type(state.packet.packet_type), state.packet.mode != ACELP
    if is_lost:
        state.packet.switched = state.plc.is_synchronised = False
    if is_lost or not _decode_payload(work, coder, tables, state):
        if was_cng:
            continue_cng(state)
        elif was_mdct:
            conceal_music(state)
        else:
            conceal_speech(state)
    finish_packet(state, out)
