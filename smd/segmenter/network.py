"""The segmenter's network: dilated convolutions over the steps, with a context of +-16 s."""

import numpy as np

from smd.dsp.jit import Floats, Records
from smd.gru.network import WEIGHT_STEP, apply_affine
from smd.segmenter import LABELS, beat
from smd.segmenter.features import STEP_FEATURE_COUNT, STEP_SEGMENTS, get_feature_rows
from smd.segmenter.key import KEY_FEATURE_COUNT, compute_key_features

FEATURE_VERSION = 1
INPUT_COUNT = STEP_FEATURE_COUNT + beat.BEAT_FEATURE_COUNT + KEY_FEATURE_COUNT
WIDTH = 64
DILATIONS = frozendict({f"block_{n}": steps for n, steps in enumerate((1, 2, 4, 8, 16, 32, 64, 1))})
OUTPUT_COUNT = STEP_SEGMENTS * len(LABELS)
LAYER_SHAPES = frozendict(
    {  # inputs and outputs, as in `smd.gru.network`
        "embedding": (INPUT_COUNT, WIDTH),
        **dict.fromkeys(DILATIONS, (3 * WIDTH, WIDTH)),
        "output": (WIDTH, 32),  # only the first OUTPUT_COUNT columns are used
    }
)
CONTEXT_STEPS = sum(DILATIONS.values()) + beat.CONTEXT_STEPS + 2 * beat.HOP_STEPS  # in total


def compute_network_inputs(steps: Records) -> Floats:
    """Return (len(steps), INPUT_COUNT) features for the STEP records `steps`."""
    features = (
        get_feature_rows(steps),
        beat.compute_beat_features(steps["envelopes"]),
        compute_key_features(steps["pitches"]),
    )
    return np.concatenate(features, axis=1, out=np.empty((len(steps), INPUT_COUNT), np.float32))


class SegmenterNetwork:
    def __init__(self, layers: dict[str, Floats]) -> None:
        self._layers: dict[str, np.ndarray] = {
            name: np.round(layers[name] / WEIGHT_STEP).astype(np.int16) for name in LAYER_SHAPES
        }

    def _apply_layer(self, name: str, inputs: Floats) -> Floats:
        out = np.empty((len(inputs), LAYER_SHAPES[name][1]), np.float32)
        apply_affine(out, inputs, self._layers[name])
        return out

    def predict_probabilities(self, inputs: Floats) -> Floats:
        """Return the probabilities of LABELS per 64 ms, for `inputs` (steps, INPUT_COUNT)."""
        state = self._apply_layer("embedding", inputs)
        for name, dilation in DILATIONS.items():
            padded = np.zeros((len(state) + 2 * dilation, WIDTH), np.float32)
            padded[dilation:-dilation] = (
                state / np.sqrt(np.vecdot(state, state) / WIDTH + 1e-3)[:, None]
            )
            taps = np.hstack(
                [padded[offset : offset + len(state)] for offset in (0, dilation, 2 * dilation)]
            )
            state += np.maximum(self._apply_layer(name, taps), 0)
        logits = self._apply_layer("output", state)[:, :OUTPUT_COUNT].reshape(-1, len(LABELS))
        exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(exponentials / exponentials.sum(axis=1, keepdims=True))
