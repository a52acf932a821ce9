"""Tunes the hysteresis of `gru`, so that its decision flips at a given speech-to-music ratio.

    python bench/tune_rule.py VALIDATION [--crossing-db 5] [-o MODEL]

VALIDATION is a corpus that the network was not trained on. Among the rules that flip at that ratio,
a seeded random search minimises the worst error relative to the rule of version 1.0.0.
"""

import argparse
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from common import load_clips

from codec.analysis.frames import analyse_signal
from smd.dsp.activity import SILENCE_DB
from smd.dsp.jit import Floats, Records, kernel
from smd.dsp.memory import copy_array
from smd.dsp.records import aligned_zeros
from smd.evaluation.metrics import mark_correct
from smd.evaluation.trials import (
    MIX_SECONDS,
    Clips,
    Flags,
    GroundTruth,
    draw_excerpts,
    make_all_trials,
    make_alternating_trial,
    make_mixture_trials,
    normalise_level,
)
from smd.gru.features import compute_stream_features
from smd.gru.hysteresis import HYSTERESIS_STATE, CusumParams, init_hysteresis, update_hysteresis
from smd.gru.network import INACTIVE, NETWORK_STATE, OUTPUT_COUNT, run_network
from smd.inputs import NEWEST_ANALYSIS, SEGMENT_FRAMES, SEGMENT_SAMPLES
from smd.model_file import get_default_model_path, read_model, save_model
from smd.segmenter.stream import load_default_gru_weights

BASELINE_RULE = CusumParams(0.7, 1.2, 0.25, 0.45, 0.3)
ITERATION_COUNT = 1200
TOLERANCE_DB = 0.2
RATIOS_DB = (0, 2.5, 5, 7.5, 10, 12.5)
MIXTURE_COUNT = 100  # per ratio


@kernel
def _run_network_frames(out: Floats, weights: Records, states: Records, inputs: Floats) -> None:
    for n in range(len(inputs)):
        copy_array(states[0].inputs[0], inputs[n])
        run_network(weights[0], states[0], 1)
        copy_array(out[n], states[0].outputs[0][:OUTPUT_COUNT])


def compute_network_outputs(samples: Floats) -> Floats:
    """Return the class probabilities (frames, OUTPUT_COUNT) of the whole segments of `samples`."""
    frames = analyse_signal(samples[: len(samples) // SEGMENT_SAMPLES * SEGMENT_SAMPLES])
    rows = np.empty((len(frames), OUTPUT_COUNT), np.float32)
    _run_network_frames(
        rows,
        load_default_gru_weights(),
        aligned_zeros(1, NETWORK_STATE),
        compute_stream_features(frames),
    )
    rows[frames["level_db"] < SILENCE_DB] = np.eye(OUTPUT_COUNT)[INACTIVE]
    return rows


@kernel
def _apply_hysteresis(is_speech: Flags, states: Records, rows: Floats) -> None:
    for n in range(len(rows)):
        update_hysteresis(states[0], rows[n])
        is_speech[n // SEGMENT_FRAMES] = states[0].is_speech


def compute_decisions(rule: CusumParams, signals: list[Floats]) -> list[Flags]:
    states = np.zeros((len(signals), 1), HYSTERESIS_STATE)
    init_hysteresis(states, rule)
    results = [np.empty(len(rows) // SEGMENT_FRAMES, bool) for rows in signals]
    for is_speech, state, rows in zip(results, states, signals, strict=True):
        _apply_hysteresis(is_speech, state, rows)
    return results


def compute_error_percentages(
    rule: CusumParams, trials: list[tuple[Floats, GroundTruth]]
) -> np.ndarray:
    """Return 100 minus each of SvM, SabM and SoM."""
    counts = {measure: np.zeros(2) for measure in ("speech", "music", "SabM", "SoM")}
    for (_, truth), is_speech in zip(
        trials, compute_decisions(rule, [t[0] for t in trials]), strict=True
    ):
        counts[truth.measure] += (
            np.count_nonzero(mark_correct(truth, is_speech)),
            truth.is_scored.sum(),
        )
    speech, music, *others = (
        100 - 100 * correct_count / scored_count for correct_count, scored_count in counts.values()
    )
    return np.array([(speech + music) / 2, *others])


def compute_mixture_outputs(speech: Clips, music: Clips, ratio_db: float) -> list[Floats]:
    pairs = zip(
        draw_excerpts(speech, MIX_SECONDS, 20), draw_excerpts(music, MIX_SECONDS, 21), strict=True
    )
    return [
        compute_network_outputs(
            normalise_level(voice, -30) + normalise_level(background, -30 - ratio_db)
        )
        for (_, voice), (_, background) in islice(pairs, MIXTURE_COUNT)
    ]


def compute_crossing_db(rule: CusumParams, mixes: list[list[Floats]]) -> float:
    """Return the speech-to-music ratio at which half of the decisions are speech."""
    return float(
        np.interp(
            0.5, [np.mean(compute_decisions(rule, ratio_mixes)) for ratio_mixes in mixes], RATIOS_DB
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path, metavar="VALIDATION")
    parser.add_argument("--crossing-db", type=float, default=5)
    parser.add_argument("-o", "--output", type=Path, help="save the default network with the rule")
    arguments = parser.parse_args()
    clips = load_clips(arguments.corpus, "speech"), load_clips(arguments.corpus, "music")
    signals = (
        *make_all_trials(*clips),
        make_alternating_trial(*clips, 400, 10),
        *make_mixture_trials(*clips, 225, 12),
    )
    trials = [(compute_network_outputs(samples), truth) for samples, truth in signals]
    mixes = [compute_mixture_outputs(*clips, ratio_db) for ratio_db in RATIOS_DB]

    baseline_errors = compute_error_percentages(BASELINE_RULE, trials)

    def compute_cost(rule: CusumParams) -> float:
        miss_db = max(
            abs(compute_crossing_db(rule, mixes) - arguments.crossing_db) - TOLERANCE_DB, 0
        )
        return float(max(compute_error_percentages(rule, trials) / baseline_errors) + miss_db)

    rng, best, min_cost = np.random.default_rng(0), BASELINE_RULE, compute_cost(BASELINE_RULE)
    for spread in np.geomspace(0.35, 0.04, ITERATION_COUNT):
        rule = CusumParams(*(best * np.exp(rng.normal(0, spread, len(best)))).round(2).tolist())
        if (cost := compute_cost(rule)) < min_cost:
            best, min_cost = rule, cost
    for rule in (BASELINE_RULE, best):
        scores = ", ".join(
            f"{100 - error:.2f}" for error in compute_error_percentages(rule, trials)
        )
        crossing_db = compute_crossing_db(rule, mixes)
        print(f"{rule}\n    SvM, SabM, SoM: {scores}; turns at {crossing_db:.1f} dB")
    if arguments.output:
        model = replace(read_model(get_default_model_path("gru")), analysis_version=NEWEST_ANALYSIS)
        save_model(arguments.output, replace(model, settings=best._asdict()))


if __name__ == "__main__":
    main()
