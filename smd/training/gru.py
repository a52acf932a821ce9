"""Trains `gru`. A tenth of the speakers and artists is held out for validation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from smd.dsp.jit import Floats
from smd.errors import InputError
from smd.evaluation.metrics import score_discriminator
from smd.evaluation.trials import Flags
from smd.gru.discriminator import Recurrent
from smd.gru.features import FEATURE_VERSION
from smd.gru.hysteresis import CusumParams
from smd.inputs import RATE_HZ, SEGMENT_FRAMES
from smd.model_file import Model
from smd.training.corpus import (
    CLASSES,
    AnalysisFunction,
    AudioReader,
    Recording,
    describe_recordings,
    split_recordings,
)
from smd.training.dataset import ProgressCallback, ignore_progress
from smd.training.programmes import Clip, ProgrammeGenerator
from smd.training.replay_buffer import generate_batches

VALIDATION_FRACTION = 0.1
_STEPS_PER_HOUR = 5000  # of training audio
_MIN_STEPS, _MAX_STEPS = 2000, 48_000
_MAX_CLIP_SAMPLES = 60 * RATE_HZ  # longer recordings are split, which bounds the analysis memory
_MIN_CLIP_SAMPLES = RATE_HZ // 4


def read_clips(recordings: Sequence[Recording], read: AudioReader) -> list[Clip]:
    """Read the recordings as clips of at most 60 s, omitting silent and very short ones."""
    clips = []
    for recording in recordings:
        samples = read(recording.path)
        pieces = np.array_split(samples, len(samples) // _MAX_CLIP_SAMPLES + 1)
        clips += [(recording, p) for p in pieces if len(p) >= _MIN_CLIP_SAMPLES and p.any()]
    return clips


def validate_model(
    model: Model, clips: Sequence[Clip], analyse: AnalysisFunction
) -> dict[str, float]:
    """Return SvM, SabM and SoM, or nothing if `clips` are too few or too short for them."""
    discriminator = Recurrent(model)

    def decide(samples: Floats) -> Flags:
        discriminator.reset(SEGMENT_FRAMES)
        return discriminator.decide(analyse(samples))["is_speech"]

    speech, music = ([samples for r, samples in clips if r.kind == kind] for kind in CLASSES)
    try:
        return score_discriminator(decide, speech, music)
    except InputError:
        return {}


def train_model(
    recordings: Sequence[Recording],
    analyse: AnalysisFunction,
    read: AudioReader,
    *,
    seed: int = 0,
    steps: int | None = None,
    advance: ProgressCallback = ignore_progress,
) -> Model:
    """If `steps` is None, the step count is proportional to the duration of the training audio."""
    try:
        from smd.training.gru_fit import fit_network
    except ModuleNotFoundError as error:
        raise InputError(f"this needs {error.name}: pip install '.[train-gru]'") from None

    held_out = {
        r for r in split_recordings(recordings, VALIDATION_FRACTION, seed)[1] if r.kind in CLASSES
    }
    clips = read_clips(recordings, read)
    training_clips = [clip for clip in clips if clip[0] not in held_out]
    for kind in CLASSES:
        if not any(recording.kind == kind for recording, _ in training_clips):
            raise InputError(f"there is too little {kind} to train on: it is silent or very short")
    if steps is None:
        hours = sum(len(samples) for _, samples in training_clips) / RATE_HZ / 3600
        steps = int(np.clip(_STEPS_PER_HOUR * hours, _MIN_STEPS, _MAX_STEPS))
    rng = np.random.default_rng(seed)
    batches = generate_batches(
        ProgrammeGenerator(training_clips, analyse, rng), analyse, rng, steps
    )
    model = Model(
        "gru", FEATURE_VERSION, fit_network(batches, steps, rng, advance), CusumParams()._asdict()
    )
    validation = validate_model(model, [clip for clip in clips if clip[0] in held_out], analyse)
    metadata = {"seed": seed, "steps": steps, "validation": validation}
    return replace(model, training=describe_recordings(recordings) | metadata)
