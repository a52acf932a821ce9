"""Selects a packet's mode: from a discriminator, from an estimate, or by encoding both modes.

A margin is in dB, and is ACELP's advantage over the MDCT.
"""

import math
from functools import cache
from pathlib import Path

import numpy as np

from codec.bitstream.accounting import COST_PER_BIT
from codec.bitstream.framing import ACELP, MDCT
from codec.encoder.mode_decision.closed_loop import (
    CLOSED_LOOP_PARAMS,
    CLOSED_LOOP_STATE,
    compute_closed_loop_margin_db,
    measure_trial_distortion,
)
from codec.encoder.mode_decision.hysteresis import (
    HYSTERESIS_PARAMS,
    apply_hysteresis,
    update_trend_db,
)
from codec.encoder.mode_decision.registry import CLOSED_LOOP, SNR_ESTIMATE, SNR_LOOP, InLoopDecider
from codec.encoder.mode_decision.snr_estimate import (
    ESTIMATOR_PARAMS,
    KBPS_PER_FRAME_BIT,
    estimate_kbps,
    estimate_snrs_db,
)
from codec.encoder.psychoacoustics.masking import estimate_bits
from codec.encoder.rate_control.rate_loop import get_charged_bits, run_rate_loop
from codec.encoder.snr import measure_weighted_snr_db
from codec.encoder.trial import CURRENT_SLOT, RESULT_SLOT
from smd.dsp.jit import Record, Records, kernel
from smd.dsp.memory import alloc_floats, copy_array
from smd.dsp.records import make_record_dtype

# Written by `python -m codec.training.decision`, and loaded by the order of its fields.
PARAMS_FILE = Path(__file__).parents[1] / "decision.npy"
DECISION_PARAMS = np.dtype(
    [
        ("criterion", CLOSED_LOOP_PARAMS),
        ("hysteresis", HYSTERESIS_PARAMS),
        ("estimator", ESTIMATOR_PARAMS),
        ("estimate_hysteresis", HYSTERESIS_PARAMS),
    ]
)
DECISION_STATE = make_record_dtype(
    ("closed_loop", CLOSED_LOOP_STATE),
    ("params", DECISION_PARAMS),
    ("method", np.int64),
    ("switch_penalty_db", np.float64),
    ("equalises_bits", np.bool_),  # by adapting `mdct_nmr_offset`
    ("mdct_nmr_offset", np.float64),  # to log2 NMR, at which the MDCT costs as much as ACELP
    ("trend_db", np.float64),
)
# `acelp_lead_db` is the margin before the switch penalty. The SNRs are weighted ones.
DECISION_SCORES = np.dtype(
    [
        ("is_speech", np.bool_),
        *((name, np.float32) for name in ("acelp_lead_db", "acelp_snr_db", "mdct_snr_db")),
    ],
    align=True,
)
_MAX_NMR_OFFSET = 4.0
# A quarter of an MDCT packet's bits code the next packet's start, and are wasted only if that one
# is ACELP. Discounting half of them divides a round trip's cost between its two switches.
_MDCT_OFFSET_DISCOUNT = 0.125


@cache
def load_default_params() -> Records:
    """DECISION_PARAMS for 64 ms packets, then for 16 ms. No decoder reads them."""
    return np.asarray(np.load(PARAMS_FILE), DECISION_PARAMS)


def initialise_decision(
    decision: Record, decider: InLoopDecider, *, low_delay: bool, cbr: bool
) -> None:
    """Fill a zeroed DECISION_STATE, which otherwise follows an open-loop decision."""
    decision["method"], decision["switch_penalty_db"] = decider.method, decider.switch_penalty_db
    decision["params"] = load_default_params()[int(low_delay)]
    # The closed loop puts a price on the bits instead, and scores better that way.
    decision["equalises_bits"] = decider.method == SNR_LOOP and not cbr


@kernel
def _estimate_db_per_bit(core: Record) -> float:
    """The SNR that one more bit per frame buys, from the slope of the perceptual entropy."""
    finer_bits = estimate_bits(core.input.entropy_bits, core.trial.target_log2_nmr - 1)
    coarser_bits = estimate_bits(core.input.entropy_bits, core.trial.target_log2_nmr + 1)
    return 6.02 / max(finer_bits - coarser_bits, 60.0)


@kernel
def _normalise_snrs_to_rate(
    core: Record, coders: Records, scores: Record, frame_count: int
) -> None:
    """Correct the two SNRs in `scores` to equal bits, and adapt the next trials' NMR offset."""
    decision = core.decision
    acelp_bits = coders[RESULT_SLOT + ACELP].cost / COST_PER_BIT / frame_count
    mdct_bits = coders[RESULT_SLOT + MDCT].cost / COST_PER_BIT / frame_count
    mdct_bits *= 1 - _MDCT_OFFSET_DISCOUNT
    correction_db = 0.5 * (mdct_bits - acelp_bits) * _estimate_db_per_bit(core)
    scores.acelp_snr_db += correction_db
    scores.mdct_snr_db -= correction_db
    if decision.equalises_bits:
        step = 0.4 * frame_count * math.log2((mdct_bits + 50) / (acelp_bits + 50))
        offset = decision.mdct_nmr_offset + step
        decision.mdct_nmr_offset = min(max(offset, -_MAX_NMR_OFFSET), _MAX_NMR_OFFSET)


@kernel
def _smooth_margin_db(
    decision: Record, hysteresis: Record, margin_db: float, previous_mode: int, kbps: float
) -> float:
    decision.trend_db = update_trend_db(hysteresis, decision.trend_db, margin_db)
    return apply_hysteresis(hysteresis, decision.trend_db, margin_db, previous_mode, kbps)


@kernel
def _estimate_margin_db(core: Record, frames: Records, scores: Record, previous_mode: int) -> float:
    """It also sets the estimated SNRs in `scores`."""
    decision, hysteresis = core.decision, core.decision.params.estimate_hysteresis
    estimates_db = estimate_snrs_db(decision.params.estimator, core, frames)
    scores.acelp_snr_db, scores.mdct_snr_db, margin_db = estimates_db
    return _smooth_margin_db(decision, hysteresis, margin_db, previous_mode, estimate_kbps(core))


@kernel
def _measure_margin_db(core: Record, coders: Records, states: Records, previous_mode: int) -> float:
    """The closed loop's margin, from the two trials in the result slots."""
    loop, params = core.decision.closed_loop, core.decision.params
    frame_count, selected = states[CURRENT_SLOT].frame_count, max(previous_mode, 0)
    histories = loop.distortion_states
    copy_array(histories[1 - selected :], histories[selected : selected + 1])
    for mode in range(2):
        slot = RESULT_SLOT + mode
        measure_trial_distortion(loop, params.criterion, states[slot], core.input.signal, mode)
        bits = get_charged_bits(coders[slot], core.trial)
        loop.kbps[mode] = bits / frame_count * KBPS_PER_FRAME_BIT
    margin_db = compute_closed_loop_margin_db(loop, params.criterion, previous_mode, frame_count)
    kbps = loop.kbps[MDCT]
    return _smooth_margin_db(core.decision, params.hysteresis, margin_db, previous_mode, kbps)


@kernel
def _select_mode(decision: Record, scores: Record, previous_mode: int) -> int:
    margin_db = scores.acelp_lead_db
    if previous_mode >= 0:
        margin_db += decision.switch_penalty_db * (1 if previous_mode == ACELP else -1)
    return ACELP if margin_db > 0 else MDCT if margin_db < 0 else max(previous_mode, 0)


@kernel
def select_mode_and_encode(
    coders: Records,
    tables: Record,
    states: Records,
    core: Record,
    frames: Records,
    scores: Record,
    log_record: Record,
) -> None:
    """Encode the packet into RESULT_SLOT + `log_record.mode`, which this sets.

    `scores`, of DECISION_SCORES, brings an open-loop decision or receives an in-loop one.
    """
    decision, state = core.decision, states[CURRENT_SLOT]
    previous_mode = -1 if core.input.is_first else state.packet.mode
    mode, encodes_both = ACELP if scores.is_speech else MDCT, decision.method >= SNR_LOOP
    if decision.method == SNR_ESTIMATE:
        packet_frames = frames[: state.frame_count]
        scores.acelp_lead_db = _estimate_margin_db(core, packet_frames, scores, previous_mode)
        mode = _select_mode(decision, scores, previous_mode)
    log2_nmrs, snrs_db = alloc_floats(2), alloc_floats(2)
    for each in range(2):
        if each == mode or encodes_both:
            offset = (each - state.packet.mode) * decision.mdct_nmr_offset
            log2_nmrs[each] = run_rate_loop(coders, tables, states, core, frames, each, offset)
            snrs_db[each] = measure_weighted_snr_db(states[RESULT_SLOT + each], core.input, False)
    if encodes_both:
        scores.acelp_snr_db, scores.mdct_snr_db = snrs_db[ACELP], snrs_db[MDCT]
        _normalise_snrs_to_rate(core, coders, scores, state.frame_count)
        scores.acelp_lead_db = scores.acelp_snr_db - scores.mdct_snr_db
        if decision.method == CLOSED_LOOP:
            scores.acelp_lead_db = _measure_margin_db(core, coders, states, previous_mode)
        mode = _select_mode(decision, scores, previous_mode)
    scores.is_speech, log_record.mode = mode == ACELP, mode
    log_record.coarseness, log_record.weighted_snr_db = log2_nmrs[mode], snrs_db[mode]
