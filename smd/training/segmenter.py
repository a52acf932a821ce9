"""Trains the segmenter's network on synthetic broadcasts, with the default `gru` as an input."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from smd.model_file import Model
from smd.segmenter.features import GRU_EMBEDDING_SIZE, STEP_SEGMENTS, SegmentFeatureExtractor
from smd.segmenter.network import FEATURE_VERSION, INPUT_COUNT, compute_network_inputs
from smd.segmenter.stream import MODEL_KIND, load_default_gru_weights
from smd.training.broadcasts import BroadcastGenerator
from smd.training.corpus import AnalysisFunction, AudioReader, Recording, describe_recordings
from smd.training.dataset import ProgressCallback, ignore_progress, scale_progress
from smd.training.gru import read_clips
from smd.training.segmenter_fit import Batch, fit_network

BROADCAST_STEPS = 512  # 66 s
_BATCH_SIZE = 8
_DROPOUT = 0.1
_EMBEDDING_DROPOUT = 0.15  # `gru` overfits the training audio, so the network must not rely on it
_TRUNCATION_PROBABILITY = 0.15

type Examples = tuple[np.ndarray, np.ndarray]  # each broadcast's inputs and labels


def compute_gru_digest() -> str:
    return hashlib.sha256(load_default_gru_weights().tobytes()).hexdigest()


def generate_examples(
    generator: BroadcastGenerator, analyse: AnalysisFunction, count: int, advance: ProgressCallback
) -> Examples:
    inputs = np.empty((count, BROADCAST_STEPS, INPUT_COUNT), np.float16)
    labels = np.empty((count, STEP_SEGMENTS * BROADCAST_STEPS), np.uint8)
    for n in range(count):
        samples, labels[n] = generator.draw_broadcast(labels.shape[1])
        inputs[n] = compute_network_inputs(
            SegmentFeatureExtractor(load_default_gru_weights()).push(analyse(samples))
        )
        advance(1 / count)
    return inputs, labels


def generate_batches(examples: Examples, rng: Generator, steps: int) -> Iterator[Batch]:
    """Dropout is constant over a broadcast, since adjacent steps would reveal a dropped input."""
    inputs, labels = examples
    for _ in range(steps):
        indices = rng.integers(len(inputs), size=_BATCH_SIZE)
        dropout_scales = (rng.random((_BATCH_SIZE, INPUT_COUNT)) >= _DROPOUT) / (1 - _DROPOUT)
        dropout_scales[rng.random(_BATCH_SIZE) < _EMBEDDING_DROPOUT, :GRU_EMBEDDING_SIZE] = 0
        ends = BROADCAST_STEPS ** rng.uniform(0.3, 1, _BATCH_SIZE)
        ends[rng.random(_BATCH_SIZE) >= _TRUNCATION_PROBABILITY] = BROADCAST_STEPS
        mask = np.arange(BROADCAST_STEPS) < ends[:, None]
        yield inputs[indices], dropout_scales.astype("f"), labels[indices], mask.astype("f")


def train_model(
    recordings: Sequence[Recording],
    analyse: AnalysisFunction,
    read: AudioReader,
    *,
    seed: int,
    broadcast_count: int,
    steps: int,
    crowd_probability: float = 0,
    tonal_noise_probability: float = 0,
    initial_model: Model | None = None,
    advance: ProgressCallback = ignore_progress,
) -> Model:
    data_rng, training_rng = np.random.default_rng(seed).spawn(2)
    generator = BroadcastGenerator(
        read_clips(recordings, read), analyse, data_rng, crowd_probability, tonal_noise_probability
    )
    examples = generate_examples(generator, analyse, broadcast_count, scale_progress(advance, 0.7))
    layers = fit_network(
        generate_batches(examples, training_rng, steps),
        steps,
        training_rng,
        scale_progress(advance, 0.3),
        initial_model,
    )
    metadata: dict[str, object] = {
        "seed": seed,
        "shows": broadcast_count,
        "steps": steps,
        "gru_sha256": compute_gru_digest(),
        "crowd_share": crowd_probability,
        "racket_share": tonal_noise_probability,
        "start": initial_model and initial_model.training,
    }
    return Model(
        MODEL_KIND, FEATURE_VERSION, layers, training=describe_recordings(recordings) | metadata
    )
