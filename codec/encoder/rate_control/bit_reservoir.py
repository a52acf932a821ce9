"""One-pass variable rate (VBR): the log2 NMR at which the recent history would meet the target.

A steady NMR gives steady quality, and makes pauses cheap. The reservoir's level moves the target,
and a hard limit on the excess bits bounds the file's size.
"""

import math

import numpy as np

from codec.bitstream.container.format import PACKET_CRC_BYTES
from codec.bitstream.framing import MAX_PACKET_BYTES
from codec.encoder.psychoacoustics.masking import (
    MIN_LOG2_NMR,
    NMR_STEP_COUNT,
    estimate_bits,
    find_log2_nmr,
)
from smd.dsp.jit import Record, kernel
from smd.dsp.records import make_record_dtype
from smd.dsp.vectors import add_scaled, fill_array
from smd.inputs import FRAME_SAMPLES, RATE_HZ

SIDE_BITS = 12.0  # per frame, whatever its perceptual entropy
_FRAME_S = FRAME_SAMPLES / RATE_HZ
_MIN_BOUNDED_S = 8.0  # a file of at least this duration is at most 5% over its rate
_MAX_EXCESS = 0.035  # the rest of the 5% is for the header, the end and the last packet's padding
_STARTUP_ALLOWANCE = 0.12  # a further excess, while there is time to repay it
_MEMORY_S, _FAST_MEMORY_S = 6.0, 0.32
_REPAYMENT_S = 2.5
_MAX_RESERVOIR_S = 1.5
_PAUSE_DB = 40.0  # under the passage's level
_MIN_FOREGROUND_RATIO = 0.45  # of the rate, however soft the packet
_DTX_BACKGROUND_RATIO = 0.2  # of the rate, for a background that cannot be comfort noise
_FORGETTING_FALL_DB = 6.0  # a fall of the passage's level that halves the weight of the history
_MIN_BUDGET_BYTES = 12
_MIN_USEFUL_LOG2_NMR = -22.0
# The history starts as half a second at a usual level, so that a quiet start stays cheap.
_PRIOR_FRAMES = 0.5 / _FRAME_S
_PRIOR_SMRS = np.maximum(-6 - MIN_LOG2_NMR - np.arange(NMR_STEP_COUNT), 0)
_PRIOR_ENTROPY_BITS = (5 * _PRIOR_SMRS**2).astype(np.float32)

BIT_RESERVOIR = make_record_dtype(
    # Sums over the previous frames, with exponential forgetting.
    ("entropy_bits", np.float32, NMR_STEP_COUNT),
    ("frame_count", np.float64),
    ("spent_bits", np.float64, 2),  # by mode
    ("estimated_bits", np.float64, 2),
    ("frame_bits", np.float64),  # the nominal rate
    ("packet_bytes", np.int64),  # 0 at variable rate
    ("fec_size_factor", np.float64),
    ("reservoir_bits", np.float64),  # saved, up to _MAX_RESERVOIR_S
    ("excess_bits", np.float64),  # spent beyond the nominal rate since the start
    ("time_s", np.float64),
    ("active_log2_nmr", np.float64),  # the latest outside a pause; no pause is coded more finely
)


def get_initial_reservoir_bits(kbps: float, stereo: bool) -> float:
    """Lets the start be as good as the rest. Short files do not repay these bits, which shows more
    at high rates, where the container's overhead no longer hides them."""
    return 50 * kbps if stereo else 170 * min(kbps, 32.0)


def set_rate(reservoir: Record, frame_bits: float, packet_bytes: int) -> None:
    """Call at the start or between packets. A lower rate must apply at once, so savings lapse."""
    ratio = frame_bits / (reservoir["frame_bits"] or frame_bits)
    reservoir["excess_bits"] *= ratio
    max_bits = 0 if ratio < 1 else math.inf
    reservoir["reservoir_bits"] = min(ratio * reservoir["reservoir_bits"], max_bits)
    reservoir["frame_bits"], reservoir["packet_bytes"] = frame_bits, packet_bytes


@kernel
def estimate_entropy_per_bit(reservoir: Record, mode: int) -> float:
    """The perceptual entropy that one bit of a packet has recently bought in `mode`."""
    ratio = (reservoir.estimated_bits[mode] + 1000) / (reservoir.spent_bits[mode] + 1000)
    return float(ratio / reservoir.fec_size_factor)


@kernel
def _compute_passage_offset(vad: Record, tuning: Record) -> float:
    """The offset to log2 NMR that gives a soft passage the SNR that it would have at the peak's
    level, since the mask follows the level only in part. The history is stored without it."""
    log2_ratio = (vad.passage_db - vad.peak_db) / (10 * math.log10(2))
    return float((1 - tuning.spectrum_power) * log2_ratio)


@kernel
def _update_history(
    reservoir: Record, packet_input: Record, frame_count: int, nmr_offset: float
) -> float:
    """Add the packet's entropy to the history. Return its depth in a pause in dB, or 0."""
    vad, entropy_bits = packet_input.vad, packet_input.total_entropy_bits
    if packet_input.is_first:
        reservoir.frame_count, reservoir.active_log2_nmr = _PRIOR_FRAMES, -12.0
        add_scaled(reservoir.entropy_bits, _PRIOR_FRAMES, _PRIOR_ENTROPY_BITS)
    is_full = reservoir.reservoir_bits >= 0.9 * _MAX_RESERVOIR_S * (reservoir.frame_bits / _FRAME_S)
    pause_db = max(vad.passage_db - packet_input.level_db - _PAUSE_DB, 0.0)
    if vad.is_cng:
        fill_array(entropy_bits, 0)
        pause_db = max(pause_db, 1.0)
    if not (is_full and pause_db > 0):  # a long pause says nothing about the sound after it
        forgetting = 1 - frame_count * _FRAME_S / _MEMORY_S
        forgetting *= 0.5 ** (vad.passage_fall_db / _FORGETTING_FALL_DB)
        reservoir.frame_count = forgetting * reservoir.frame_count + frame_count
        history = reservoir.entropy_bits
        for step in range(NMR_STEP_COUNT):
            bits = estimate_bits(entropy_bits, MIN_LOG2_NMR + step + nmr_offset)
            history[step] = forgetting * history[step] + frame_count * bits
    return float(pause_db)


@kernel
def _compute_max_packet_bytes(reservoir: Record, frame_count: int) -> int:
    end_s = reservoir.time_s + frame_count * _FRAME_S
    startup_s = _STARTUP_ALLOWANCE * max(min(end_s, _MIN_BOUNDED_S - end_s), 0.0)
    allowance_s = _MAX_EXCESS * max(end_s, _MIN_BOUNDED_S) + startup_s
    bits = reservoir.frame_bits * (frame_count + allowance_s / _FRAME_S) - reservoir.excess_bits
    return min(max(int(bits / 8), _MIN_BUDGET_BYTES), MAX_PACKET_BYTES)


@kernel
def plan_vbr_packet(
    trial: Record,
    reservoir: Record,
    tuning: Record,
    packet_input: Record,
    frame_count: int,
    mode: int,
) -> None:
    """Set the trial's target NMR and its budget. `mode` is the packet's likely mode."""
    vad, entropy_bits = packet_input.vad, packet_input.total_entropy_bits
    entropy_per_bit = estimate_entropy_per_bit(reservoir, mode)
    passage_offset = _compute_passage_offset(vad, tuning)
    pause_db = _update_history(reservoir, packet_input, frame_count, passage_offset)
    target_bits = reservoir.frame_bits + reservoir.reservoir_bits * _FRAME_S / _REPAYMENT_S
    target_entropy = (target_bits - SIDE_BITS) * entropy_per_bit
    log2_nmr = find_log2_nmr(reservoir.entropy_bits, reservoir.frame_count * target_entropy)
    if pause_db == 0:
        reservoir.active_log2_nmr = log2_nmr
    log2_nmr = max(log2_nmr, reservoir.active_log2_nmr + min(pause_db / 15, 2.0)) + passage_offset
    if vad.is_foreground and not vad.is_cng:
        min_bits = _MIN_FOREGROUND_RATIO * reservoir.frame_bits
        log2_nmr = min(log2_nmr, find_log2_nmr(entropy_bits, min_bits * entropy_per_bit))
    max_bits = tuning.peak_ratios[mode] * target_bits
    if vad.is_dtx_background:
        ratio = _MIN_FOREGROUND_RATIO if vad.is_foreground else _DTX_BACKGROUND_RATIO
        max_bits = min(max_bits, ratio * reservoir.frame_bits)
    peak_log2_nmr = find_log2_nmr(entropy_bits, max_bits * entropy_per_bit)
    trial.target_log2_nmr = max(log2_nmr, peak_log2_nmr, _MIN_USEFUL_LOG2_NMR)
    trial.max_bits = 8 * _compute_max_packet_bytes(reservoir, frame_count)


@kernel
def update_bit_reservoir(
    reservoir: Record,
    packet_input: Record,
    frame_count: int,
    log_record: Record,
    bits: int,
    adapts_fast: bool,
) -> None:
    """Account for a packet of `bits`, whose mode and log2 NMR are in `log_record`.

    `adapts_fast` shortens the memory of the entropy per bit.
    """
    spent_bits = max(bits - frame_count * SIDE_BITS, 0) / reservoir.fec_size_factor
    entropy_bits = estimate_bits(packet_input.total_entropy_bits, log_record.coarseness)
    estimated_bits = frame_count * entropy_bits
    forgetting = 1 - frame_count * _FRAME_S / (_FAST_MEMORY_S if adapts_fast else _MEMORY_S)
    spent, estimated = reservoir.spent_bits, reservoir.estimated_bits
    for mode in range(0 if packet_input.vad.is_cng else 2):
        weight = 1.0 if mode == log_record.mode else 0.3
        spent[mode] = forgetting * spent[mode] + weight * spent_bits
        estimated[mode] = forgetting * estimated[mode] + weight * estimated_bits
    saved_bits = frame_count * reservoir.frame_bits - bits
    max_bits = _MAX_RESERVOIR_S * reservoir.frame_bits / _FRAME_S
    reservoir.excess_bits += log_record.has_crc * 8 * PACKET_CRC_BYTES - saved_bits
    reservoir.reservoir_bits = min(reservoir.reservoir_bits + saved_bits, max_bits)
    reservoir.time_s += frame_count * _FRAME_S
