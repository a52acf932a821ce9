"""A corpus as feature rows, computed by the discriminators' own extractors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np

from smd.dsp.jit import Bytes, Floats, Records
from smd.errors import InputError
from smd.evaluation.metrics import AccuracyCount, compute_scores, mark_correct
from smd.evaluation.trials import (
    Clips,
    Flags,
    GroundTruth,
    Trial,
    make_alternating_trial,
    make_mixture_trials,
    make_pure_trial,
)
from smd.inputs import RATE_HZ
from smd.training.augment import augment_audio
from smd.training.corpus import CLASSES, AnalysisFunction, AudioReader, Recording, split_recordings

# Receives the fraction of the work that was just completed.
type ProgressCallback = Callable[[float], None]

MIN_ROWS = 200  # per class: about 4 s of audio
_MAX_CLIP_SAMPLES = 30 * RATE_HZ  # longer recordings are split, which bounds the analysis memory
_MAX_NOISE_RECORDINGS = 100
_VALIDATION_ALTERNATIONS_S = (2.3, 4.0)  # both differ from the period of the SabM test signal


class FeatureExtractor(Protocol):
    def push(self, frames: Records) -> tuple[Floats, Bytes]: ...


class Example(NamedTuple):
    rows: Floats
    marks: Bytes
    truth: GroundTruth


def ignore_progress(_: float) -> None:
    pass


def scale_progress(advance: ProgressCallback, fraction: float) -> ProgressCallback:
    """Return the callback for a step that is this `fraction` of the work."""
    return lambda done: advance(fraction * done)


class FeatureDataset:
    """With `augment_seed`, each recording is included twice: unchanged and augmented."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        extractor: Callable[[], FeatureExtractor],
        analyse: AnalysisFunction,
        read: AudioReader,
        augment_seed: int | None = None,
        advance: ProgressCallback = ignore_progress,
    ) -> None:
        self._extractor, self._analyse, self._read = extractor, analyse, read
        self.recordings = [recording for recording in recordings if recording.kind in CLASSES]
        self.examples: dict[Recording, list[Example]] = {}
        self._lengths: dict[Recording, int] = {}
        noise_recordings = [r for r in recordings if r.kind == "noise" and augment_seed is not None]
        noises = [
            read(recording.path)[:_MAX_CLIP_SAMPLES].copy()
            for recording in noise_recordings[:_MAX_NOISE_RECORDINGS]
        ]
        noises = [noise for noise in noises if noise.any()]
        rng = np.random.default_rng(augment_seed)
        for index, recording in enumerate(self.recordings):
            samples = read(recording.path)
            clips = np.array_split(samples, len(samples) // _MAX_CLIP_SAMPLES + 1)
            augmented = (
                augment_audio(clip, rng, noises)
                for clip in clips
                if augment_seed is not None and clip.any()
            )
            trials = (
                make_pure_trial(clip, recording.kind, index) for clip in chain(clips, augmented)
            )
            self.examples[recording] = [self.extract_example(trial) for trial in trials]
            self._lengths[recording] = len(samples)
            advance(1 / len(self.recordings))

    def extract_example(self, trial: Trial) -> Example:
        samples, truth = trial
        return Example(*self._extractor().push(self._analyse(samples)), truth)

    def get_pure_examples(self, recordings: Iterable[Recording]) -> list[Example]:
        return [example for recording in recordings for example in self.examples[recording]]

    def get_features(self, recordings: Sequence[Recording]) -> tuple[Floats, Floats]:
        """Return the speech rows and the music rows of `recordings`, each (rows, features)."""
        class_features = []
        for kind in CLASSES:
            examples = self.get_pure_examples(r for r in recordings if r.kind == kind)
            if sum(len(example.rows) for example in examples) < MIN_ROWS:
                raise InputError(f"there is too little {kind} to train on: under 4 s of audio")
            class_features.append(np.concatenate([example.rows for example in examples]))
        return class_features[0], class_features[1]

    def get_clips(self, recordings: Sequence[Recording]) -> tuple[Clips, Clips]:
        """Return the speech clips and the music clips of `recordings`."""

        def get_class_clips(kind: str) -> Clips:
            class_recordings = [recording for recording in recordings if recording.kind == kind]
            return Clips(
                [self._lengths[r] for r in class_recordings],
                lambda i: [self._read(class_recordings[i].path)],
            )

        return get_class_clips("speech"), get_class_clips("music")

    def iterate_folds(self, seed: int) -> Iterator[tuple[tuple[Floats, Floats], list[Example]]]:
        """Yield up to three folds: training features, and validation examples from other groups."""
        remaining, first_fold = split_recordings(self.recordings, 1 / 3, seed)
        for fold in (first_fold, *split_recordings(remaining, 1 / 2, seed)):
            if {recording.kind for recording in fold} == set(CLASSES):
                held_out = set(fold)
                try:
                    rows = self.get_features([r for r in self.recordings if r not in held_out])
                except InputError:
                    continue
                yield rows, self.get_pure_examples(fold) + self._generate_mixed_examples(fold, seed)

    def _generate_mixed_examples(self, recordings: Sequence[Recording], seed: int) -> list[Example]:
        """Return alternating and speech-over-music examples, if the recordings are long enough."""
        speech, music = self.get_clips(recordings)
        count = min(len(recordings), 150)
        examples = []
        with suppress(InputError):
            for alternation_index, seconds in enumerate(_VALIDATION_ALTERNATIONS_S):
                examples.append(
                    self.extract_example(
                        make_alternating_trial(
                            speech, music, count, seed + 2 * alternation_index, seconds
                        )
                    )
                )
            examples += map(
                self.extract_example, make_mixture_trials(speech, music, count // 3 + 1, seed)
            )
        return examples


def score_decisions(decisions: Iterable[tuple[GroundTruth, Flags]]) -> dict[str, float]:
    """Return SvM, SabM and SoM for pairs of a ground truth and the decisions on its signal."""
    return compute_scores(
        AccuracyCount(
            truth.measure, 0, int(mark_correct(truth, is_speech).sum()), int(truth.is_scored.sum())
        )
        for truth, is_speech in decisions
    )
