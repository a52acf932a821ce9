"""The default discriminator: a small causal recurrent network, and a hysteresis on its output."""

from pathlib import Path

import numpy as np

from smd.dsp.activity import SILENCE_DB
from smd.dsp.jit import Records, kernel
from smd.dsp.lanes import LANES
from smd.dsp.memory import load, store
from smd.dsp.records import aligned_zeros, make_record_dtype
from smd.gru.features import FEATURE_STATE, FEATURE_VERSION, compute_frame_features
from smd.gru.hysteresis import (
    DEFAULT_STABILITY,
    HYSTERESIS_STATE,
    CusumParams,
    init_hysteresis,
    update_hysteresis,
)
from smd.gru.network import (
    BLOCK_FRAMES,
    INACTIVE,
    LAYER_SHAPES,
    MAX_WEIGHT,
    MUSIC,
    MUSIC_DOMINANT,
    NETWORK_STATE,
    SPEECH,
    SPEECH_DOMINANT,
    pack_weights,
    run_network,
)
from smd.inputs import SEGMENT_FRAMES
from smd.model_file import Model, load_model

PROBABILITY_FIELDS = ("p_speech", "p_music", "p_speech_over_music", "p_inactive")
DECISION = np.dtype(
    [("is_speech", bool), *((cue, np.float32) for cue in PROBABILITY_FIELDS)], align=True
)

_INACTIVE_ONE_HOT = np.eye(LANES, dtype=np.float32)[INACTIVE]
_STATE = make_record_dtype(
    ("features", FEATURE_STATE), ("network", NETWORK_STATE), ("hysteresis", HYSTERESIS_STATE)
)


@kernel
def _decide_frames(
    weights: Records, states: Records, frames: Records, frames_per_decision: int, out: Records
) -> None:
    state, network, end = states[0], states[0].network, len(out) * frames_per_decision
    for block_start in range(0, end, BLOCK_FRAMES):
        block = frames[block_start : min(block_start + BLOCK_FRAMES, end)]
        for n in range(len(block)):
            compute_frame_features(network.inputs[n], state.features, block[n])
        run_network(weights[0], network, len(block))
        for n in range(len(block)):
            probabilities = network.outputs[n]
            if block[n].level_db < SILENCE_DB:
                store(probabilities, 0, load(_INACTIVE_ONE_HOT, 0))
            update_hysteresis(state.hysteresis, probabilities)
            row = out[(block_start + n) // frames_per_decision]  # its last frame overwrites it
            row.is_speech = state.hysteresis.is_speech
            row.p_speech, row.p_music = probabilities[SPEECH], probabilities[MUSIC]
            row.p_speech_over_music = probabilities[SPEECH_DOMINANT] + probabilities[MUSIC_DOMINANT]
            row.p_inactive = probabilities[INACTIVE]


def read_weights(model: Model) -> Records:
    """Validate the layers of `model`, and return them as one WEIGHTS record."""
    layers = {
        name: model.get_array(name, rows + 1, width) for name, (rows, width) in LAYER_SHAPES.items()
    }
    if max(np.abs(layer).max() for layer in layers.values()) > MAX_WEIGHT:
        raise model.make_error(f"a weight's magnitude exceeds {MAX_WEIGHT:.4f}")
    return pack_weights(layers)


class Recurrent:
    """`stability` ranges from 0, the fastest to react, to 1, the slowest to switch.

    The decision scores are the four class probabilities at the decision's last frame.
    """

    def __init__(
        self, model: Path | Model | None = None, *, stability: float = DEFAULT_STABILITY
    ) -> None:
        if not isinstance(model, Model):
            model = load_model(model, "gru", FEATURE_VERSION)
        self.analysis_version = model.analysis_version
        self._weights = read_weights(model)
        params = CusumParams(*(model.get_number(name, 0, 1000) for name in CusumParams._fields))
        self._params = params.scale_costs(stability)
        self.reset(SEGMENT_FRAMES)

    def reset(self, frames_per_decision: int) -> None:
        self._frames_per_decision = frames_per_decision
        self._states = aligned_zeros(1, _STATE)
        init_hysteresis(self._states["hysteresis"], self._params)

    def decide(self, frames: Records) -> Records:
        decisions = np.zeros(len(frames) // self._frames_per_decision, DECISION)
        _decide_frames(self._weights, self._states, frames, self._frames_per_decision, decisions)
        return decisions
