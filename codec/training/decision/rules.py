"""Tunes the decision rules of the closed loop and its estimator by replaying recorded trials.

A switch affects only one packet. Two runs, one held in each mode, therefore record all four
(previous mode, mode) pairs of every packet, and any rule can be evaluated without re-encoding.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
lazy import cma

from codec.analysis.frames import analyse_signal
from codec.bitstream.framing import ACELP, MDCT
from codec.encoder.mode_decision.closed_loop import (
    CLOSED_LOOP_STATE,
    METRIC_NAMES,
    compute_closed_loop_margin_db,
)
from codec.encoder.mode_decision.hysteresis import apply_hysteresis, update_trend_db
from codec.encoder.mode_decision.registry import InLoopDecider
from codec.encoder.mode_decision.snr_estimate import compute_estimator_features, estimate_kbps
from codec.training.decision.coding import Item, create_encoder, round_trip_item
from smd.dsp.jit import Ints, Record, Records, kernel
from smd.dsp.lanes import LANES
from smd.dsp.memory import copy_array
from smd.dsp.records import aligned_zeros
from smd.inputs import FRAME_SAMPLES, SEGMENT_FRAMES

LOSS_PER_KBPS = 0.1  # relative loss reduction of either metric per kbit/s; see docs/quality.md
_MAX_FITTED_MARGIN_DB = 4.0

PACKET_TRIALS = np.dtype(
    [
        # The first two axes of these three are the previous mode and the mode.
        ("losses", np.float32, (2, 2, len(METRIC_NAMES))),
        ("kbps", np.float32, (2, 2)),
        ("snrs_db", np.float32, (2, 2)),
        ("features", np.float32, LANES),  # the estimator's inputs
        ("estimated_kbps", np.float32),
        ("margin_db", np.float32),  # ACELP minus MDCT, from the last replay or the estimator
    ]
)


class RecordedTrials(NamedTuple):
    packets: Records  # PACKET_TRIALS, of shape (items, packets)
    metric_indices: np.ndarray  # each item's index into METRIC_NAMES
    frames_per_packet: int


def _record_item(item: Item, params: Record) -> Records:
    log2_nmrs = round_trip_item(item, InLoopDecider("closed-loop"), params)[1]["coarseness"]
    frames = analyse_signal(item.samples)
    for previous_mode in ACELP, MDCT:
        encoder = create_encoder(item, InLoopDecider("closed-loop"), params, log2_nmrs=log2_nmrs)
        core = encoder.encoders[0]["core"]
        decision = core["decision"]
        decision["params"]["hysteresis"]["bias_db"] = 1e4 if previous_mode == ACELP else -1e4
        packet_samples = encoder.packet_samples
        frames_per_packet = encoder.packet_samples // FRAME_SAMPLES
        ends = range(encoder.delay_samples, len(item.samples), packet_samples)
        if previous_mode == ACELP:
            packets = np.zeros(len(ends), PACKET_TRIALS)
        for index, chunk in enumerate(np.split(item.samples, ends)[:-1]):
            # A CNG packet runs no trials, and leaves these at zero.
            decision["closed_loop"]["distortions"] = decision["closed_loop"]["kbps"] = 0
            [decision_scores], packet = encoder.push(chunk).cues, packets[index]
            packet["losses"][previous_mode] = decision["closed_loop"]["distortions"]
            packet["kbps"][previous_mode] = decision["closed_loop"]["kbps"]
            packet["snrs_db"][previous_mode] = (
                decision_scores["acelp_snr_db"],
                decision_scores["mdct_snr_db"],
            )
            if previous_mode == ACELP:
                packet_frames = frames[index * frames_per_packet :][:frames_per_packet]
                compute_estimator_features(packet["features"], core, packet_frames)
                packet["estimated_kbps"] = estimate_kbps(core)
    return packets


def record_trials(items: Sequence[Item], params: Record) -> RecordedTrials:
    """Record the trials of `items`, which must have the same length and packet size."""
    packets = np.array([_record_item(item, params) for item in items])
    metric_indices = [
        METRIC_NAMES.index("pesq" if item.is_speech else "zimtohrli") for item in items
    ]
    return RecordedTrials(
        packets, np.array(metric_indices), 1 if items[0].low_delay else SEGMENT_FRAMES
    )


@kernel
def _replay_item(
    modes: Ints,
    packets: Records,
    params: Record,
    closed_loop: Record,
    frames: int,
    use_estimator: bool,
) -> None:
    hysteresis = params.estimate_hysteresis if use_estimator else params.hysteresis
    previous_mode, trend_db = -1, 0.0
    for index in range(len(packets)):
        packet, history_mode = packets[index], max(previous_mode, 0)
        kbps, modes[index] = packet.estimated_kbps, history_mode
        if packet.kbps[history_mode, MDCT] == 0:
            continue
        if not use_estimator:
            for mode in range(2):
                copy_array(closed_loop.distortions[mode], packet.losses[history_mode, mode])
                closed_loop.kbps[mode] = packet.kbps[history_mode, mode]
            packet.margin_db = compute_closed_loop_margin_db(
                closed_loop, params.criterion, previous_mode, frames
            )
            kbps = closed_loop.kbps[MDCT]
        trend_db = update_trend_db(hysteresis, trend_db, packet.margin_db)
        margin_db = apply_hysteresis(hysteresis, trend_db, packet.margin_db, previous_mode, kbps)
        previous_mode = modes[index] = ACELP if margin_db > 0 else MDCT


def replay_decisions(recorded: RecordedTrials, params: Record, use_estimator: bool) -> Ints:
    """Return the modes, of shape (items, packets), of the closed loop or its estimator."""
    modes = np.zeros(recorded.packets.shape, np.int32)
    for item_modes, packets, closed_loop in zip(
        modes, recorded.packets, aligned_zeros(len(modes), CLOSED_LOOP_STATE), strict=True
    ):
        _replay_item(
            item_modes, packets, params, closed_loop, recorded.frames_per_packet, use_estimator
        )
    return modes


def compute_cost(recorded: RecordedTrials, modes: Ints, statistic_weights: np.ndarray) -> float:
    """Return the predicted metric loss relative to the better forced mode, plus a rate penalty."""
    items, packet_indices = np.ogrid[: len(modes), : modes.shape[1]]
    previous_modes, packets = np.c_[modes[:, :1], modes[:, :-1]], recorded.packets
    losses = packets["losses"][np.arange(len(modes)), ..., recorded.metric_indices]
    baseline_losses = losses[:, :, (ACELP, MDCT), (ACELP, MDCT)].mean(axis=1).min(axis=1)
    mode_statistics = np.c_[
        (modes == ACELP).mean(1), (modes != previous_modes).mean(1) / recorded.frames_per_packet
    ]
    return float(
        np.mean(
            losses[items, packet_indices, previous_modes, modes].mean(axis=1)
            / (baseline_losses + 1e-6)
        )
        + np.mean((mode_statistics * statistic_weights[recorded.metric_indices]).sum(axis=1))
        + LOSS_PER_KBPS * packets["kbps"][items, packet_indices, previous_modes, modes].mean()
    )


def set_hysteresis(hysteresis: Record, point: np.ndarray, frames_per_packet: int) -> None:
    """Set `hysteresis` from point[:6].

    The origin is the initial guess: a trend over 1 s, and a quarter of a packet per two switches.
    """
    hysteresis["bias_db"] = 0.4 * point[0]
    hysteresis["smoothing_factor"] = min(frames_per_packet / 60 * 2 ** point[1], 1)
    hysteresis["max_trend_db"] = 3 * 2 ** point[2]
    hysteresis["trend_packets"] = 2 ** point[3]
    hysteresis["switch_db_per_kbps"] = abs(0.05 + 0.04 * point[4:6])


def set_decision_rule(params: Record, point: np.ndarray, frames_per_packet: int) -> None:
    """Set all closed-loop parameters except the feature weights from point[:9]."""
    set_hysteresis(params["hysteresis"], point, frames_per_packet)
    criterion = params["criterion"]
    criterion["pesq_weight"] = 1 / (1 + 2 ** (1.5 - point[6]))
    criterion["db_per_kbps"] = 10 / np.log(10) * LOSS_PER_KBPS * 1.3 ** point[7]
    criterion["transition_fraction"] = 0.25 * 1.3 ** point[8]


def _run_cma_es(
    objective: Callable[[np.ndarray], float], dimension: int, generations: int, seed: int
) -> None:
    """Minimise `objective`; its last call is at the final mean.

    A weak L2 penalty fixes the coordinates that have little effect.
    """
    options = {"popsize": 24, "seed": seed + 1, "verbose": -9}
    search = cma.CMAEvolutionStrategy(np.zeros(dimension), 0.8, options)
    search.optimize(lambda point: objective(point) + 2e-4 * point @ point, iterations=generations)
    objective(search.mean)


def _fit_estimator(estimator: Record, packets: Records) -> None:
    """Fit by least squares to the SNRs without a transition and to the closed loop's margins."""
    packets = packets[packets["kbps"].all(axis=(2, 3))]
    margins_db = packets["margin_db"].clip(-_MAX_FITTED_MARGIN_DB, _MAX_FITTED_MARGIN_DB)
    targets = np.c_[packets["snrs_db"][:, (ACELP, MDCT), (ACELP, MDCT)], margins_db]
    weights = np.linalg.lstsq(packets["features"], targets)[0].T
    estimator["snrs_db"], estimator["margin_db"] = weights[:2], weights[2]


def tune_rules(
    recorded: RecordedTrials,
    params: Record,
    statistic_weights: np.ndarray,
    generations: int,
    seed: int,
) -> None:
    """Set all of `params` except the criterion's feature weights."""

    def evaluate_closed_loop(point: np.ndarray) -> float:
        set_decision_rule(params, point, recorded.frames_per_packet)
        return compute_cost(
            recorded, replay_decisions(recorded, params, use_estimator=False), statistic_weights
        )

    def evaluate_estimator(point: np.ndarray) -> float:
        set_hysteresis(params["estimate_hysteresis"], point, recorded.frames_per_packet)
        return compute_cost(
            recorded, replay_decisions(recorded, params, use_estimator=True), statistic_weights
        )

    _run_cma_es(evaluate_closed_loop, 9, generations, seed)
    _fit_estimator(params["estimator"], recorded.packets)
    recorded.packets["margin_db"] = recorded.packets["features"] @ params["estimator"]["margin_db"]
    _run_cma_es(evaluate_estimator, 6, generations, seed)
