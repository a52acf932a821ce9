"""A trial: one encoding of a packet's core in one mode, on a copy of the core state."""

import math

import numpy as np

from codec.bitstream.accounting import COST_PER_BIT, HEADER_CATEGORY
from codec.bitstream.framing import ACELP
from codec.bitstream.range_coder import set_bit_category, start_writing
from codec.core.acelp.subframe import SUBFRAME
from codec.core.envelope.interpolation import ENVELOPE_PARAMS, code_envelope
from codec.core.mdct.block import BLOCK, MAX_BLOCKS
from codec.core.packet import code_header
from codec.core.packet_types import INDEPENDENT, NO_DATA
from codec.core.plc import conceal_no_data
from codec.core.plc_recovery import recover_after_loss
from codec.core.state import BUFFER_SAMPLES, MAX_SUBFRAMES
from codec.encoder.acelp.packet import encode_acelp
from codec.encoder.acelp.search_state import SEARCH_STATE
from codec.encoder.envelope import quantise_envelope
from codec.encoder.mdct.packet import encode_mdct
from codec.encoder.psychoacoustics.masking import estimate_bits
from codec.encoder.rd_quantiser import is_within_budget
from smd.dsp.jit import Record, Records, kernel
from smd.dsp.memory import alloc_floats, copy_array
from smd.dsp.records import make_record_dtype
from smd.inputs import SEGMENT_FRAMES

# Indices into the encoder's arrays of states and coders. The coder in CURRENT_SLOT collects the
# whole packet, and each mode's best trial is in RESULT_SLOT + mode.
CURRENT_SLOT, SPARE_SLOT, FEC_SLOT, RESULT_SLOT = range(4)
SLOT_COUNT = 5
_MAX_LAMBDA_SCALE = 1e4  # above it, a trial sends NO_DATA

TRIAL_PARAMS = make_record_dtype(
    ("packet_type", np.int64),
    ("ltp_scale_index", np.int64),  # for ACELP in an independent packet
    ("target_log2_nmr", np.float32),  # where the rate loop starts
    ("max_bits", np.int64),  # for the whole packet, until the layers and FEC have taken theirs
    ("lambda_scale", np.float64),  # on the rate-distortion lambda, of the side information too
    ("enhancement_disabled", np.bool_),  # no noise filling, post-filter or sharp resonance
    # Only the rate loop sets these, at constant rate.
    ("steering", np.int64),  # see acelp/subframe_budget.py
    ("min_entropy_ratios", np.float64, 2),  # by mode: the part of `max_bits` that LSFs assume
    ("reserve_bits", np.float64),  # that ACELP's steering leaves unspent
    ("nmr_drift", np.float64),  # a result: the mean offset that the steering added to log2 NMR
)
WORKSPACE = make_record_dtype(  # each trial overwrites it
    ("envelope", ENVELOPE_PARAMS),
    ("subframes", SUBFRAME, MAX_SUBFRAMES),
    ("search", SEARCH_STATE),
    ("blocks", BLOCK, MAX_BLOCKS),
    ("values", np.int32, BUFFER_SAMPLES),
)


@kernel
def _encode_core(
    coder: Record,
    tables: Record,
    state: Record,
    core: Record,
    trial: Record,
    frames: Records,
    mode: int,
    log2_nmr: float,
) -> None:
    frame_count, envelope, trial.nmr_drift = state.frame_count, core.workspace.envelope, 0.0
    start_writing(coder)
    packet_type = NO_DATA if trial.lambda_scale > _MAX_LAMBDA_SCALE else trial.packet_type
    code_header(coder, tables, state, packet_type + mode, core.input.is_first)
    if packet_type == NO_DATA:
        conceal_no_data(state)
        return
    min_bits = trial.min_entropy_ratios[mode] * trial.max_bits / frame_count
    entropy_bits, psy_frames = alloc_floats(SEGMENT_FRAMES), core.input.psy_frames
    for k in range(frame_count):
        entropy_bits[k] = max(estimate_bits(psy_frames[k + 1].entropy_bits, log2_nmr), min_bits)
    first = 0 if mode == ACELP else frame_count // 4  # the MDCT's offset, in whole frames
    covered, tuning = frames[first : first + frame_count], core.config.tuning
    quantise_envelope(envelope, tuning, tables, state, covered, entropy_bits, trial.lambda_scale)
    code_envelope(coder, tables, state, envelope)
    if packet_type >= INDEPENDENT:
        recover_after_loss(state)
    log2_nmr += math.log2(trial.lambda_scale)
    if mode == ACELP:
        encode_acelp(coder, tables, state, core, trial, frames, log2_nmr)
    else:
        encode_mdct(coder, tables, state, core, trial, log2_nmr)


@kernel
def encode_trial(
    coders: Records,
    tables: Record,
    states: Records,
    core: Record,
    trial: Record,
    frames: Records,
    mode: int,
    log2_nmr: float,
    slot: int,
) -> bool:
    """Encode `core.input` into the coder and the state at `slot`, starting from CURRENT_SLOT's
    state. Return whether the result fits `trial.max_bits`; if not, its synthesis is incomplete."""
    copy_array(states[slot:], states[CURRENT_SLOT : CURRENT_SLOT + 1])
    _encode_core(coders[slot], tables, states[slot], core, trial, frames, mode, log2_nmr)
    set_bit_category(coders[slot], HEADER_CATEGORY)
    return is_within_budget(coders[slot], trial)


@kernel
def get_budget_ratio(coder: Record, trial: Record) -> float:
    """The bits in `coder` over `trial.max_bits`."""
    return float((coder.cost + 1) / COST_PER_BIT / trial.max_bits)
