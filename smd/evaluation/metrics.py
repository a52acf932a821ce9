"""Fuchs's three measures of a discriminator, in percent.

SvM   accuracy: the mean of the accuracies on pure speech and on pure music.
SabM  reactivity: accuracy on speech and music that alternate every 3 s.
SoM   stability: decisions on speech over music that equal the previous one (equation 9).
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from smd.dsp.jit import Floats
from smd.evaluation.trials import Clips, Flags, GroundTruth, make_all_trials
from smd.inputs import LOOKAHEAD_SAMPLES, SEGMENT_SAMPLES

MEASURES = ("speech", "music", "SvM", "SabM", "SoM")
_BOOTSTRAP_DRAWS = 2000


class AccuracyCount(NamedTuple):
    measure: str
    recording: int
    correct_count: int
    scored_count: int


def resample_to_segments(decisions: Flags, hop_samples: int, sample_count: int) -> Flags:
    """Return, for each complete segment, the last decision within its look-ahead.

    `decisions` has one entry per `hop_samples` of a signal of `sample_count` samples.
    """
    ends = np.arange(1, sample_count // SEGMENT_SAMPLES + 1) * SEGMENT_SAMPLES + LOOKAHEAD_SAMPLES
    return np.asarray(decisions[np.minimum(ends // hop_samples, len(decisions)) - 1])


def mark_correct(truth: GroundTruth, is_speech: Flags) -> Flags:
    """Return, for each segment, whether its decision in `is_speech` is scored and correct."""
    is_speech = np.asarray(is_speech, bool)[: len(truth.is_scored)]
    expected = np.roll(is_speech, 1) if truth.is_speech is None else truth.is_speech
    return np.asarray((is_speech == expected) & truth.is_scored)


def count_correct(truth: GroundTruth, is_speech: Flags) -> Iterator[AccuracyCount]:
    """Yield the counts of correct and of scored segments for each recording in `truth`."""
    is_correct = mark_correct(truth, is_speech)
    for recording in np.unique(truth.recording).tolist():
        is_in_recording = truth.recording == recording
        yield AccuracyCount(
            truth.measure,
            recording,
            int(is_correct[is_in_recording].sum()),
            int(truth.is_scored[is_in_recording].sum()),
        )


def _sum_by_recording(counts: Iterable[AccuracyCount]) -> dict[str, np.ndarray]:
    """Return (correct, scored) per recording, for each measure that has scored segments."""
    sums: dict[str, dict[int, Any]] = {}
    for measure, recording, correct_count, scored_count in counts:
        if scored_count:
            rows = sums.setdefault(measure, {})
            rows[recording] = rows.get(recording, 0) + np.array([correct_count, scored_count])
    return {name: np.array([rows[key] for key in sorted(rows)]) for name, rows in sums.items()}


def _add_svm(percent: dict[str, Any]) -> dict[str, Any]:
    if "speech" in percent and "music" in percent:
        percent["SvM"] = (percent["speech"] + percent["music"]) / 2
    return {measure: percent[measure] for measure in MEASURES if measure in percent}


def compute_scores(counts: Iterable[AccuracyCount]) -> dict[str, float]:
    """Return each available measure, in percent."""
    sums = _sum_by_recording(counts).items()
    return _add_svm({name: float(100 * c[:, 0].sum() / c[:, 1].sum()) for name, c in sums})


def compute_confidence_intervals(
    counts: Sequence[AccuracyCount],
) -> dict[str, tuple[float, float]]:
    """Return 95% bootstrap intervals. Recordings are resampled, as their frames are correlated."""
    rng, draws = np.random.default_rng(0), {}
    for measure, sums in sorted(_sum_by_recording(counts).items()):
        if len(sums) == 1:  # every draw would be the same, and the interval falsely narrow
            continue
        resamples = (rng.integers(len(sums), size=len(sums)) for _ in range(_BOOTSTRAP_DRAWS))
        correct_count, scored_count = np.transpose(
            [sums[indices].sum(axis=0) for indices in resamples]
        )
        draws[measure] = 100 * correct_count / scored_count
    return {
        measure: (float(np.percentile(percent, 2.5)), float(np.percentile(percent, 97.5)))
        for measure, percent in _add_svm(draws).items()
    }


def score_discriminator(
    decide: Callable[[Floats], Flags], speech: Sequence[Floats], music: Sequence[Floats]
) -> dict[str, float]:
    """Return all measures for `decide`, which maps samples to one decision per segment."""
    trials = make_all_trials(Clips.from_arrays(speech), Clips.from_arrays(music))
    return compute_scores(
        row for samples, truth in trials for row in count_correct(truth, decide(samples))
    )
