"""Fits the closed-loop mode decision and its estimator from scratch. Needs the `tune` extra."""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from rich.progress import track

from codec.deciders.fixed import Forced
from codec.encoder.mode_decision.closed_loop import METRIC_NAMES
from codec.encoder.mode_decision.perceptual_distortion import FEATURE_COUNT
from codec.encoder.mode_decision.registry import Decider, InLoopDecider
from codec.encoder.mode_decision.selection import DECISION_PARAMS
from codec.training.decision.coding import Item, draw_items, read_clips
from codec.training.decision.rules import record_trials, set_decision_rule, tune_rules
from codec.training.decision.scores import (
    ScoredVariants,
    build_regression_data,
    concatenate_scores,
    fit_score_weights,
    score_variants,
)
from smd.dsp.jit import Record, Records
from smd.inputs import SEGMENT_FRAMES
from smd.training.corpus import Recording, list_recordings, split_recordings

_FRAMES_PER_PACKET = (SEGMENT_FRAMES, 1)  # indexed by low_delay
type Variants = Iterable[tuple[Decider, Record]]


def _list_baseline_variants(item: Item, all_params: Records, rng: np.random.Generator) -> Variants:
    """Yield both forced modes, random switching and the SNR loop."""
    switches = rng.random(500) < rng.uniform(0.02, 0.08) * _FRAMES_PER_PACKET[item.low_delay]
    for decider in (
        Forced(True),
        Forced(False),
        Forced(switches.cumsum() % 2 == 0),
        InLoopDecider("snr-loop"),
    ):
        yield decider, all_params[0]


def _list_closed_loop_variants(
    item: Item, all_params: Records, rng: np.random.Generator
) -> Variants:
    """Yield the closed loop with random rules, which exposes what the first weights miss."""
    for _ in range(3):
        params = all_params.copy()[0]
        set_decision_rule(params, rng.normal(0, 1.3, 9), _FRAMES_PER_PACKET[item.low_delay])
        yield InLoopDecider("closed-loop"), params


def _describe_correlations(scored: ScoredVariants) -> Iterator[str]:
    """Yield, per metric, how well weights fitted on the even segments predict the odd ones."""
    halves = [ScoredVariants(*(array[start::2] for array in scored)) for start in range(2)]
    for index, name in enumerate(METRIC_NAMES):
        inputs, losses = build_regression_data(halves[1], index)
        predicted = inputs[:, :FEATURE_COUNT] @ fit_score_weights(halves[0], index)[:FEATURE_COUNT]
        yield f"{name}: correlation {np.corrcoef(predicted, losses)[0, 1]:.2f} between variants"


def fit_mode_decision(
    recordings: Sequence[Recording],
    seed: int = 0,
    effort: float = 1.0,
    report: Callable[[str], None] = print,
) -> Records:
    """Return two DECISION_PARAMS records, indexed by low_delay. `effort` scales the item counts."""
    rng = np.random.default_rng(seed)
    clips = read_clips(recordings)
    all_params = np.zeros(2, DECISION_PARAMS)
    items = draw_items(clips, round(180 * effort), 4, False, rng)
    items += draw_items(clips, round(60 * effort), 4, True, rng)
    rounds: list[ScoredVariants] = []
    for list_variants in _list_baseline_variants, _list_closed_loop_variants:
        item_scores = (
            score_variants(item, list_variants(item, all_params, rng))
            for item in track(items, "scores")
        )
        rounds.append(concatenate_scores(item_scores, axis=0))
        weights = np.array(
            [
                fit_score_weights(concatenate_scores(rounds, 1), index)
                for index in range(len(METRIC_NAMES))
            ]
        )
        all_params["criterion"]["weights"] = weights[:, :FEATURE_COUNT]
    for line in _describe_correlations(concatenate_scores(rounds, 1)):
        report(line)
    for params, frames_per_packet in zip(
        track(all_params, "rules"), _FRAMES_PER_PACKET, strict=True
    ):
        set_decision_rule(params, np.zeros(9), frames_per_packet)
        items = draw_items(clips, round(120 * effort), 8, frames_per_packet == 1, rng)
        generations = max(round(40 * effort), 1)
        tune_rules(
            record_trials(items, params), params, weights[:, FEATURE_COUNT:], generations, seed
        )
    return all_params


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m codec.training.decision", description=__doc__)
    parser.add_argument("corpus", type=Path, help="speech/ and music/; a fifth is held out")
    parser.add_argument("output", type=Path, help="the encoder reads codec/encoder/decision.npy")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--effort", type=float, default=1.0, help="scales the item and generation counts"
    )
    arguments = parser.parse_args()
    training_recordings, _ = split_recordings(list_recordings(arguments.corpus))
    np.save(
        arguments.output, fit_mode_decision(training_recordings, arguments.seed, arguments.effort)
    )
