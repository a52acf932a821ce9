"""Scores deciders on a corpus by Fuchs's three measures."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from codec.analysis.preprocessing import Preprocessor
from codec.api.arguments import validate_arguments
from codec.api.label_decider import bind_to_batch, get_warmup_decider
from codec.io.audio.reading import open_audio
from codec.io.files import format_path
from codec.limits import WIDEBAND_KBPS, check_kbps
from codec.runner.batch import run_batch
from codec.studies.decider_set import Deciders, Models
from codec.studies.evaluate.evaluated_deciders import (
    EvaluatedDecider,
    decide_segments,
    iter_aligned_blocks,
    make_evaluated_deciders,
)
from codec.studies.evaluate.results import Evaluation
from codec.studies.result_cache import ResultCache
from smd.dsp.jit import Floats
from smd.errors import InputError
from smd.evaluation.metrics import AccuracyCount, count_correct
from smd.evaluation.trials import (
    Clips,
    Trial,
    compute_segment_power,
    make_alternating_trial,
    make_mixture_trials,
    make_pure_ground_truth,
)
from smd.inputs import SEGMENT_SAMPLES
from smd.training.corpus import CLASSES, Recording, list_recordings


class SignalScores(NamedTuple):
    """One decider's accuracy counts on one signal."""

    sample_count: int
    counts: list[AccuracyCount]

    @classmethod
    def from_json(cls, sample_count: int, rows: list[list[Any]]) -> SignalScores:
        return cls(sample_count, [AccuracyCount(*row) for row in rows])


def _read_main_channel(path: Path) -> Iterator[Floats]:
    with open_audio(path) as audio:
        preprocessor = Preprocessor(audio.rate_hz)
        yield from map(preprocessor.push, audio.downmixed_blocks)
        yield preprocessor.flush()


def _score_with_cache(
    cache: ResultCache | None,
    hash_signal: Callable[[], str],
    deciders: Sequence[EvaluatedDecider],
    score_deciders: Callable[[Sequence[EvaluatedDecider]], list[SignalScores]],
) -> dict[EvaluatedDecider, SignalScores]:
    """Call `score_deciders` for the `deciders` that have no cached scores on this signal.

    A user's decider object is never cached, since a change in its code cannot be detected.
    """
    if not cache:
        return dict(zip(deciders, score_deciders(deciders), strict=True))
    signal_hash = hash_signal()
    keys = {
        decider: f"{signal_hash} {decider.fingerprint}"
        for decider in deciders
        if not decider.instance
    }
    scores = {
        decider: cached
        for decider in keys
        if (cached := cache.load_result(keys[decider], SignalScores.from_json))
    }
    if missing := [decider for decider in deciders if decider not in scores]:
        scores |= zip(missing, score_deciders(missing), strict=True)
        for decider in keys.keys() & missing:
            cache.store_result(keys[decider], scores[decider])
    return scores


def _score_recording(
    recording: Recording, deciders: Sequence[EvaluatedDecider], cache: ResultCache | None
) -> dict[EvaluatedDecider, SignalScores]:
    def hash_signal() -> str:
        with recording.path.open("rb") as file:
            return recording.kind + hashlib.file_digest(file, "sha256").hexdigest()

    def score_deciders(deciders: Sequence[EvaluatedDecider]) -> list[SignalScores]:
        powers, lengths = [], []

        def iter_measured_blocks() -> Iterator[Floats]:
            for block in iter_aligned_blocks(_read_main_channel(recording.path)):
                powers.append(compute_segment_power(block))
                lengths.append(len(block))
                yield block

        if any(decider.uses_labels for decider in deciders):
            with open_audio(recording.path) as audio:
                deciders = [
                    decider.bind_recording(recording.path, audio.rate_hz, audio.frame_count)
                    for decider in deciders
                ]
        decisions = decide_segments(deciders, iter_measured_blocks())
        ground_truth = make_pure_ground_truth(np.concatenate(powers), recording.kind, 0)
        return [
            SignalScores(sum(lengths), [*count_correct(ground_truth, is_speech)])
            for is_speech in decisions
        ]

    return _score_with_cache(cache, hash_signal, deciders, score_deciders)


def _score_trial(
    trial: Trial, deciders: Sequence[EvaluatedDecider], cache: ResultCache | None
) -> dict[EvaluatedDecider, SignalScores]:
    samples, ground_truth = trial

    def hash_signal() -> str:
        return "".join(
            hashlib.sha256(part.data).hexdigest() for part in (samples, ground_truth.recording)
        )

    def score_deciders(deciders: Sequence[EvaluatedDecider]) -> list[SignalScores]:
        return [
            SignalScores(len(samples), [*count_correct(ground_truth, is_speech)])
            for is_speech in decide_segments(deciders, [samples])
        ]

    return _score_with_cache(cache, hash_signal, deciders, score_deciders)


def _score_mixes(
    measure: str,
    speech: Clips,
    music: Clips,
    deciders: Sequence[EvaluatedDecider],
    cache: ResultCache | None,
) -> list[dict[EvaluatedDecider, SignalScores]] | str:
    """Return the scores on each test signal of `measure`, or why the clips cannot form one."""
    try:
        trials = (
            [make_alternating_trial(speech, music)]
            if measure == "SabM"
            else [*make_mixture_trials(speech, music)]
        )
    except InputError as error:
        return f"no {measure}: {error}"
    return [_score_trial(trial, deciders, cache) for trial in trials]


def _make_clips(
    scored: Iterable[tuple[Recording, dict[EvaluatedDecider, SignalScores]]], kind: str
) -> Clips:
    class_scores = [(r.path, next(iter(scores.values()))) for r, scores in scored if r.kind == kind]
    return Clips(
        [scores.sample_count for _, scores in class_scores],
        lambda index: _read_main_channel(class_scores[index][0]),
    )


@validate_arguments()
def evaluate(
    corpus: Path | str,
    deciders: Deciders | None = None,
    *,
    model: Models = None,
    low_delay: bool = False,
    kbps: float = WIDEBAND_KBPS,
    libopus: Path | str | None = None,
    resume: Path | str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    show_progress: bool = False,
) -> Evaluation:
    """Score accuracy, reactivity and stability on `corpus`, a directory with speech/ and music/.

    `deciders` is as for `compare`; the default is the three discriminators, and Opus if it is
    installed. A `model` replaces the default model of its kind. `kbps` applies to the deciders that
    run inside the encoder. `resume` is a directory that caches results.
    """
    check_kbps(kbps)
    recordings = [
        recording for recording in list_recordings(Path(corpus)) if recording.kind in CLASSES
    ]
    relative_paths = {
        recording.path: recording.path.relative_to(corpus) for recording in recordings
    }
    library = Path(libopus).absolute() if libopus else None
    evaluated_deciders = [
        replace(decider, instance=bind_to_batch(decider.instance, relative_paths))
        for decider in make_evaluated_deciders(deciders, model, library, bool(low_delay), kbps)
    ]
    warmup_deciders = [
        replace(decider, instance=get_warmup_decider(decider.instance))
        for decider in evaluated_deciders
    ]
    # Validate the deciders, and compile once instead of in every worker.
    decide_segments(warmup_deciders, [np.zeros(2 * SEGMENT_SAMPLES, np.float32)])
    options = {"workers": workers, "scheduler": scheduler, "show_progress": show_progress}
    cache = ResultCache.from_directory(resume) if resume else None
    return _score_corpus(recordings, evaluated_deciders, cache, **options)


def _score_corpus(
    recordings: Sequence[Recording],
    deciders: Sequence[EvaluatedDecider],
    cache: ResultCache | None,
    **batch_options: Any,
) -> Evaluation:
    score_file = partial(_score_recording, deciders=deciders, cache=cache)
    pure = run_batch(
        score_file,
        recordings,
        get_name=lambda recording: format_path(recording.path),
        title="Scoring recordings",
        **batch_options,
    )
    recording_counts = {kind: sum(r.kind == kind for r, _ in pure.completed) for kind in CLASSES}
    accuracy_counts: dict[EvaluatedDecider, list[AccuracyCount]] = {
        decider: [] for decider in deciders
    }
    for index, (_, scores) in enumerate(pure.completed):
        for decider, (_, rows) in scores.items():
            accuracy_counts[decider] += [row._replace(recording=index) for row in rows]

    audio_deciders = [decider for decider in deciders if not decider.uses_labels]
    notes = [
        f"no SabM or SoM for {decider.name}: their signals are mixed here, and have no labels"
        for decider in deciders
        if decider.uses_labels
    ]
    speech, music = (_make_clips(pure.completed, kind) for kind in CLASSES)
    score_measure = partial(
        _score_mixes, speech=speech, music=music, deciders=audio_deciders, cache=cache
    )
    mixed = run_batch(
        score_measure,
        ["SabM", "SoM"] * bool(audio_deciders),
        title="Scoring mixes",
        **batch_options,
    )
    for _, result in mixed.completed:
        if isinstance(result, str):
            notes.append(result)
            continue
        for scores in result:
            for decider, (_, rows) in scores.items():
                accuracy_counts[decider] += rows
    by_name = {decider.name: rows for decider, rows in accuracy_counts.items()}
    return Evaluation(by_name, recording_counts, pure.failures + mixed.failures, notes)
