"""Tables 1 to 6 of El-Maleh et al., and their error correction, on any corpus."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from math import nan, sqrt

import numpy as np

from codec.analysis.frames import analyse_signal
from codec.io.audio import read_mono_16k
from codec.studies.evaluate.paper import PaperResults, get_table_values, make_numeric_table
from codec.studies.presentation import Table
from smd.dsp.activity import SCORED_FRAME
from smd.dsp.jit import Floats
from smd.el_maleh.discriminator import VOTE_FRAMES, DecisionSmoother
from smd.el_maleh.features import FEATURE_SETS, ElMalehFeatures
from smd.evaluation.trials import Flags
from smd.training.corpus import CLASSES, Recording
from smd.training.dataset import FeatureDataset, ProgressCallback, ignore_progress, scale_progress
from smd.training.el_maleh import fit_classifier
from smd.training.fitting import DICTIONARY_ROWS, ClassFeatures

FIGURES = ()
_HOLD_OUT_ROUNDS = 3
_HOLD_OUT_CLASSIFIERS = ("1-nn", "3-nn", "qgc")

type FrameScores = dict[Recording, Floats]  # one classifier's score per frame
type RecordingGroups = dict[str, list[Recording]]  # by row heading


def compute_bayes_bound(nearest_neighbour_error: float, class_count: int = 2) -> float:
    """Equation 1: the lower bound on any classifier's error rate."""
    chance_error = (class_count - 1) / class_count
    return chance_error * (1 - sqrt(max(1 - nearest_neighbour_error / chance_error, 0)))


def measure_hold_out_error(
    rows: ClassFeatures, features: str, classifier: str, round_count: int = _HOLD_OUT_ROUNDS
) -> float:
    """Fit to a random half of the frames, and return the error rate on the other half.

    Adjacent frames fall in both halves, which biases the nearest-neighbour error low, as the paper
    notes.
    """
    rng, errors = np.random.default_rng(0), []
    half_count = min(DICTIONARY_ROWS, *map(len, rows)) // 2
    for _ in range(round_count):
        speech, music = (
            class_rows[rng.choice(len(class_rows), 2 * half_count, replace=False)]
            for class_rows in rows
        )
        fitted = fit_classifier(
            (speech[:half_count], music[:half_count]), features, classifier, seed=0
        )
        errors += [fitted.score(speech[half_count:]) <= 0, fitted.score(music[half_count:]) > 0]
    return float(np.mean(errors))


def decide_by_frame(scores: Floats) -> Flags:
    return scores > 0


def decide_by_block(scores: Floats) -> Flags:
    """Return the majority vote of each complete block of 50 frames.

    The first frame breaks a tie.
    """
    votes = scores[: len(scores) // VOTE_FRAMES * VOTE_FRAMES].reshape(-1, VOTE_FRAMES) > 0
    return np.asarray(2 * votes.sum(axis=1) + votes[:, 0] > VOTE_FRAMES)


def make_smoothed_rule(smoothing: str) -> Callable[[Floats], Flags]:
    """Return a rule with error correction. A recording has one class, so its delay is ignored."""

    def decide_smoothed(scores: Floats) -> Flags:
        activity = np.full(len(scores), SCORED_FRAME, np.uint8)
        return DecisionSmoother(smoothing, 1).push(scores, activity)["is_speech"]

    return decide_smoothed


def hold_out_in_group(train: Sequence[Recording]) -> list[Recording]:
    """Select one recording of each training speaker who has several."""
    speech = [recording for recording in train if recording.kind == "speech"]
    group_sizes = Counter(recording.group for recording in speech)
    return [*{r.group: r for r in speech if group_sizes[r.group] > 1}.values()]


def _compute_accuracy(
    scores: FrameScores, recordings: Iterable[Recording], rule: Callable[[Floats], Flags]
) -> float:
    is_correct = np.concatenate(
        [[], *(rule(scores[r]) == (r.kind == "speech") for r in recordings)]
    )
    return 100 * float(is_correct.mean()) if len(is_correct) else nan


def _make_accuracy_table(
    title: str,
    columns: dict[str, FrameScores],
    groups: RecordingGroups,
    rule: Callable[[Floats], Flags] = decide_by_frame,
) -> Table:
    rows = {
        name: [_compute_accuracy(scores, group, rule) for scores in columns.values()]
        for name, group in groups.items()
        if group
    }
    if len(rows) > 1:
        rows["Average"] = np.mean([*rows.values()], axis=0).tolist()
    return make_numeric_table(title, [*columns], rows)


def _make_error_table(rows: ClassFeatures, advance: ProgressCallback) -> Table:
    errors = {}
    for features in FEATURE_SETS:
        measured = [measure_hold_out_error(rows, features, name) for name in _HOLD_OUT_CLASSIFIERS]
        errors[features.upper()] = [
            100 * error for error in (compute_bayes_bound(measured[0]), *measured)
        ]
        advance(1 / len(FEATURE_SETS))
    columns = ["Bayes", *map(str.upper, _HOLD_OUT_CLASSIFIERS)]
    return make_numeric_table(
        "Table 1. Error (%) on held-out frames of the training data", columns, errors
    )


def _make_correction_table(columns: dict[str, FrameScores], classes: RecordingGroups) -> Table:
    rows = {
        smoothing: get_table_values(
            _make_accuracy_table("", columns, classes, make_smoothed_rule(smoothing))
        )["Average"]
        for smoothing in ("none", "with-delay", "without-delay")
    }
    return make_numeric_table(
        "Section 4.4. Average accuracy (%) with error correction", [*columns], rows
    )


def reproduce_paper(
    train: Sequence[Recording],
    test: Sequence[Recording],
    advance: ProgressCallback = ignore_progress,
) -> PaperResults:
    """Train on `train` and evaluate on `test`, without augmentation, as in the paper."""
    dataset = FeatureDataset(
        [*dict.fromkeys([*train, *test])],
        ElMalehFeatures,
        analyse_signal,
        read_mono_16k,
        advance=scale_progress(advance, 0.2),
    )
    in_group = hold_out_in_group(train)
    rows = dataset.get_features([recording for recording in train if recording not in in_group])
    classes = {kind.title(): [r for r in test if r.kind == kind] for kind in CLASSES}
    training_speakers = {recording.group for recording in train}
    speakers = {
        "InGroup": in_group + [r for r in classes["Speech"] if r.group in training_speakers],
        "OutGroup": [r for r in classes["Speech"] if r.group not in training_speakers],
    }
    genres: RecordingGroups = {}
    for recording in sorted(classes["Music"], key=lambda recording: recording.genre):
        genres.setdefault(recording.genre or "Music", []).append(recording)

    def score_frames(features: str, classifier: str) -> FrameScores:
        fitted = fit_classifier(rows, features, classifier, seed=0)
        advance(0.05)
        return {
            recording: np.concatenate([fitted.score(e.rows) for e in dataset.examples[recording]])
            for recording in (*in_group, *classes["Speech"], *classes["Music"])
        }

    qgc = {features.upper(): score_frames(features, "qgc") for features in FEATURE_SETS}
    lsf = {
        "QGC": qgc["LSF"],
        "3-NN": score_frames("lsf", "3-nn"),
        "Prototypes": score_frames("lsf", "prototypes"),
    }
    tables = [
        _make_error_table(rows, scale_progress(advance, 0.5)),
        _make_accuracy_table("Table 2. Accuracy (%) on music, by frame, QGC", qgc, genres),
        _make_accuracy_table("Table 3. Accuracy (%) on music, by frame, LSF", lsf, genres),
        _make_accuracy_table("Table 4. Accuracy (%) on speech, by frame, QGC", qgc, speakers),
        _make_accuracy_table("Table 5. Accuracy (%) on speech, by frame, LSF", lsf, speakers),
        _make_accuracy_table(
            "Table 6. Accuracy (%) over 50 frames, QGC", qgc, classes, decide_by_block
        ),
        _make_correction_table(qgc, classes),
    ]
    notes = []
    if [*genres] == ["Music"]:
        notes.append("no rows by genre: no manifest.csv gives the music's genre_or_language")
    if not speakers["InGroup"]:
        notes.append("no InGroup row: no training speaker has a second recording")
    return PaperResults(tables, notes=notes)
