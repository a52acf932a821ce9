"""Computes the four class probabilities for a stream of frames, in bounded memory."""

from functools import cache

import numpy as np

from smd.dsp.jit import Floats, Records
from smd.gru import features
from smd.gru.discriminator import read_weights
from smd.model_file import Model, load_model
from smd.segmenter import LABELS
from smd.segmenter.features import STEP, STEP_SEGMENTS, SegmentFeatureExtractor
from smd.segmenter.network import (
    CONTEXT_STEPS,
    FEATURE_VERSION,
    LAYER_SHAPES,
    SegmenterNetwork,
    compute_network_inputs,
)

MODEL_KIND = "segmenter"
INACTIVE_ODDS = 8.0  # the class is rare in training, and unseen noise is often classed as music
_BATCH_STEPS = 2048  # 4 minutes, so that recomputing the context is a small overhead


@cache
def load_default_gru_weights() -> Records:
    """The segmenter's network is trained on the hidden states of exactly these weights."""
    return read_weights(load_model(None, "gru", features.FEATURE_VERSION))


def read_network(model: Model) -> SegmenterNetwork:
    return SegmenterNetwork(
        {name: model.get_array(name, n + 1, width) for name, (n, width) in LAYER_SHAPES.items()}
    )


@cache
def load_default_network() -> SegmenterNetwork:
    return read_network(load_model(None, MODEL_KIND, FEATURE_VERSION))


def _view_as_bytes(records: Records) -> Records:
    """NumPy copies records field by field, which is slow."""
    return records.view(np.uint8)


class OfflineClassifier:
    """Returns probabilities per 64 ms, up to 5 minutes late and independently of chunking."""

    def __init__(
        self, network: SegmenterNetwork | None = None, inactive_odds: float = INACTIVE_ODDS
    ) -> None:
        self._odds = np.where(np.array(LABELS) == "inactive", inactive_odds, 1).astype(np.float32)
        self._network = network or load_default_network()
        self._extractor = SegmentFeatureExtractor(load_default_gru_weights())
        self._steps = np.empty(_BATCH_STEPS + 2 * CONTEXT_STEPS, STEP)
        # The used length of `_steps`, and the length of its prefix that is already classified.
        self._step_count = self._context_steps = 0

    def push(self, frames: Records) -> Floats:
        """Process `frames`, a multiple of STEP_FRAMES. Returns (rows, len(LABELS)), maybe empty."""
        steps = self._extractor.push(frames)
        rows = [np.empty((0, len(LABELS)), np.float32)]
        while len(steps):
            copy_count = min(len(steps), len(self._steps) - self._step_count)
            _view_as_bytes(self._steps[self._step_count :][:copy_count])[:] = _view_as_bytes(
                steps[:copy_count]
            )
            self._step_count, steps = self._step_count + copy_count, steps[copy_count:]
            if self._step_count == len(self._steps):
                rows.append(self._classify_steps(self._step_count - CONTEXT_STEPS))
                self._steps[: 2 * CONTEXT_STEPS] = self._steps[-2 * CONTEXT_STEPS :]
                self._step_count, self._context_steps = 2 * CONTEXT_STEPS, CONTEXT_STEPS
        return np.concatenate(rows)

    def flush(self) -> Floats:
        return (
            self._classify_steps(self._step_count)
            if self._step_count
            else np.empty((0, len(LABELS)), np.float32)
        )

    def _classify_steps(self, end: int) -> Floats:
        rows = self._network.predict_probabilities(
            compute_network_inputs(self._steps[: self._step_count])
        )
        rows = self._odds * rows[STEP_SEGMENTS * self._context_steps : STEP_SEGMENTS * end]
        return np.asarray(rows / rows.sum(axis=1, keepdims=True))
