"""Encodes packets: analysis, VAD, rate control, layers, mode decision, core, FEC and bytes."""

import numpy as np

from codec.bitstream.accounting import COST_PER_BIT, log_bits
from codec.bitstream.container.format import MAX_UNVERIFIED_PEAK_RATIO, MIN_VERIFIED_PEAK
from codec.bitstream.framing import ACELP, HIGH_RATE_FACTOR, MAX_PACKET_BYTES, MDCT
from codec.bitstream.range_coder import (
    append_symbols,
    append_uncounted_symbols,
    finish_writing,
    get_written_bytes,
)
from codec.core.noise import compute_packet_seed
from codec.core.packet import finish_packet
from codec.core.packet_types import INDEPENDENT_FEC
from codec.encoder.acelp.subframe_budget import PLANNED_STEERING
from codec.encoder.config import ENCODER_CONFIG
from codec.encoder.dtx.comfort_noise import CNG_STATE, encode_cng, schedule_sid
from codec.encoder.dtx.vad import VAD, run_vad
from codec.encoder.fec import (
    FEC_STATE,
    NO_FEC,
    encode_fec,
    estimate_fec_size_factor,
    select_packet_type,
)
from codec.encoder.layers.masking import Signals
from codec.encoder.layers.packet import (
    LAYER_ENCODER,
    compute_layers_masking,
    encode_layers,
    load_layer_input,
)
from codec.encoder.mode_decision.registry import OPEN_LOOP
from codec.encoder.mode_decision.selection import DECISION_STATE, select_mode_and_encode
from codec.encoder.packet_input import PACKET_INPUT, load_packet_input
from codec.encoder.rate_control.bit_reservoir import (
    BIT_RESERVOIR,
    plan_vbr_packet,
    update_bit_reservoir,
)
from codec.encoder.rate_control.rate_loop import plan_cbr_packet
from codec.encoder.snr import measure_snr_db
from codec.encoder.trial import CURRENT_SLOT, FEC_SLOT, RESULT_SLOT, TRIAL_PARAMS, WORKSPACE
from codec.layers.layer import HIGH_BAND_LAYER, LAYER, STEREO_LAYER
from smd.dsp.jit import Bytes, Floats, Record, Records, kernel
from smd.dsp.memory import copy_array
from smd.dsp.records import make_record_dtype
from smd.dsp.vectors import compute_peak
from smd.inputs import FRAME_SAMPLES

_CRC_PEAK_RATIO = 0.6 * MAX_UNVERIFIED_PEAK_RATIO  # with a margin, since coding moves a peak

CORE_ENCODER = make_record_dtype(  # all that belongs to one coded channel
    ("config", ENCODER_CONFIG),
    ("input", PACKET_INPUT),
    ("trial", TRIAL_PARAMS),
    ("workspace", WORKSPACE),
    ("decision", DECISION_STATE),
    ("vad", VAD),
    ("cng", CNG_STATE),
    ("fec", FEC_STATE),
)
ENCODER = make_record_dtype(
    ("core", CORE_ENCODER),
    ("layers", LAYER, 2),
    ("layer_encoder", LAYER_ENCODER),
    ("reservoir", BIT_RESERVOIR),
    ("verified_peak", np.float32),  # the highest that a CRC has covered
    ("stream_peak", np.float32),
    ("replays_log", np.bool_),  # each log record arrives with its packet's log2 NMR
    ("lookahead_frames", np.int64),
    ("key_interval", np.int64),  # in packets
    ("packet_count", np.int64),
)


@kernel
def _analyse_packet(
    encoder: Record, frames: Records, frame_count: int, source: Record, high: Signals, mode: int
) -> None:
    """Fill `encoder.core.input` and the layers' input: the signal, the VAD and the masks."""
    core, layers, layer_encoder = encoder.core, encoder.layers[:], encoder.layer_encoder
    core.input.is_first = encoder.packet_count == 0
    core.input.is_key = encoder.packet_count % encoder.key_interval == 0
    load_packet_input(core.input, core.config, frames, frame_count)
    if core.config.has_layers:
        load_layer_input(layer_encoder, layers, core.input, source, high, frames)
    side = source.low_band[1][layers[STEREO_LAYER].max_overlap :]
    end = HIGH_RATE_FACTOR * (layers[HIGH_BAND_LAYER].max_overlap + frame_count * FRAME_SAMPLES)
    run_vad(core, frames[:frame_count], side, (high[0][:end], high[1][:end]), mode)
    if core.config.has_layers:
        compute_layers_masking(layer_encoder, layers, core.input, source, high, mode)


@kernel
def _plan_packet(encoder: Record, frame_count: int, mode: int, log_record: Record) -> None:
    """Set the target NMR and the budget in `encoder.core.trial`."""
    core, trial, reservoir = encoder.core, encoder.core.trial, encoder.reservoir
    reservoir.fec_size_factor = estimate_fec_size_factor(core.fec, mode)
    if encoder.replays_log:
        trial.target_log2_nmr, trial.max_bits = log_record.coarseness, 8 * MAX_PACKET_BYTES
    elif reservoir.packet_bytes:
        plan_cbr_packet(trial, reservoir, core.input, frame_count, mode)
    else:
        plan_vbr_packet(trial, reservoir, core.config.tuning, core.input, frame_count, mode)


@kernel
def _needs_packet_crc(encoder: Record, peak: float) -> bool:
    """A live decoder withholds audio that is much louder than all that a CRC has covered."""
    if encoder.core.input.is_key:
        encoder.verified_peak = encoder.stream_peak
    encoder.stream_peak = max(encoder.stream_peak, peak)
    is_louder = peak > max(_CRC_PEAK_RATIO * encoder.verified_peak, 0.5 * MIN_VERIFIED_PEAK)
    encoder.verified_peak = peak if is_louder else encoder.verified_peak
    return bool(is_louder)


@kernel
def encode_packet(
    encoder: Record,
    coders: Records,
    tables: Record,
    states: Records,
    frames: Records,
    source: Record,
    high: Signals,
    scores: Record,
    log_record: Record,
    payload: Bytes,
    decoded: Floats,
) -> int:
    """Encode one packet into `payload`, and return its size in bytes.

    `frames` has its analysis and look-ahead, and `source` and `high` the layers' input. `scores`
    brings an open-loop decision, or receives an in-loop one. It also fills `log_record`, and
    `decoded` with what the core's decoder will output.
    """
    core, layer_encoder, reservoir = encoder.core, encoder.layer_encoder, encoder.reservoir
    state, coder = states[CURRENT_SLOT], coders[CURRENT_SLOT]
    frame_count, state.seed = state.frame_count, compute_packet_seed(encoder.packet_count, 0)
    likely_mode = state.packet.mode
    if core.decision.method == OPEN_LOOP:
        likely_mode = ACELP if scores.is_speech else MDCT

    _analyse_packet(encoder, frames, frame_count, source, high, likely_mode)
    schedule_sid(core, state)
    log_record.is_dtx_skipped = core.cng.is_held and core.config.has_dtx
    _plan_packet(encoder, frame_count, likely_mode, log_record)
    select_packet_type(core, coders[FEC_SLOT])

    # The layers are encoded first, and the core gets the bits that they leave.
    encode_layers(coder, tables, layer_encoder, encoder.layers[:], core, source)
    core.trial.max_bits -= -(-coder.cost // COST_PER_BIT)
    if core.input.vad.is_cng:
        log_record.mode, log_record.coarseness = likely_mode, core.trial.target_log2_nmr
        scores.is_speech, slot = likely_mode == ACELP, RESULT_SLOT + likely_mode
        copy_array(states[slot:], states[CURRENT_SLOT : CURRENT_SLOT + 1])
        encode_cng(coders[slot], tables, states[slot], core, frames, likely_mode)
    else:
        select_mode_and_encode(coders, tables, states, core, frames, scores, log_record)
    slot = RESULT_SLOT + log_record.mode
    append_symbols(coder, coders[slot])

    # Append the previous packet's FEC payload, and encode this packet's.
    has_fec = states[slot].packet.packet_type == INDEPENDENT_FEC
    if has_fec:
        append_uncounted_symbols(coder, coders[FEC_SLOT])
    encode_fec(coders, tables, states, core, frames, log_record)

    size = max(get_written_bytes(coder), int(reservoir.packet_bytes))
    size *= not log_record.is_dtx_skipped
    finish_writing(coder, payload[:size])

    # The selected trial's state becomes the current state.
    copy_array(states[CURRENT_SLOT:], states[slot : slot + 1])
    finish_packet(state, decoded)

    peak = layer_encoder.peak
    if not core.config.has_layers:
        peak = compute_peak(decoded[: frame_count * FRAME_SAMPLES])
    log_record.has_crc = layer_encoder.toc < 0 and _needs_packet_crc(encoder, peak)
    # A planned packet's first trial should fit, which takes a recent estimate of its size.
    is_planned = core.trial.steering == PLANNED_STEERING
    adapts_fast = is_planned and core.fec.nmr_offsets[log_record.mode] == NO_FEC
    bits = 8 * min(get_written_bytes(coder), size)
    update_bit_reservoir(reservoir, core.input, frame_count, log_record, bits, adapts_fast)
    if size:
        log_bits(log_record, coder, size, has_fec)
    log_record.switched = state.packet.switched
    log_record.snr_db = measure_snr_db(frames[:frame_count], decoded)
    encoder.packet_count += 1
    return size


@kernel
def encode_packets(
    encoders: Records,
    coders: Records,
    table_array: Records,
    states: Records,
    frames: Records,
    sources: Records,
    mid: Floats,
    side: Floats,
    scores: Records,
    payload: Bytes,
    log: Records,
    decoded: Floats,
) -> int:
    """Encode a packet for each record of `log` into `payload`, and return the total in bytes."""
    encoder, tables, size = encoders[0], table_array[0], 0
    frame_count = states[CURRENT_SLOT].frame_count
    for n in range(len(log)):
        visible = frames[n * frame_count : (n + 1) * frame_count + encoder.lookahead_frames]
        start = n * frame_count * FRAME_SAMPLES
        high_start = HIGH_RATE_FACTOR * start
        high = mid[high_start:], side[high_start * encoder.core.config.is_stereo :]
        source, data, output = sources[n % len(sources)], payload[size:], decoded[start:]
        size += encode_packet(
            encoder, coders, tables, states, visible, source, high, scores[n], log[n], data, output
        )
    return size
