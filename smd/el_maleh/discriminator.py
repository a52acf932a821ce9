"""K. El-Maleh, M. Klein, G. Petrucci and P. Kabal, "Speech/music discrimination for multimedia
applications", ICASSP 2000: classification of 20 ms narrowband frames, then smoothing."""

from pathlib import Path

import numpy as np

from smd.dsp.activity import INACTIVE_FRAME, SCORED_FRAME
from smd.dsp.jit import Bytes, Floats, Record, Records, kernel
from smd.el_maleh.features import FEATURE_SETS, FEATURE_VERSION, ElMalehFeatures
from smd.el_maleh.neighbours import KnnClassifier
from smd.gaussian import GmmClassifier
from smd.inputs import SEGMENT_FRAMES
from smd.model_file import Model, load_model
from smd.variants import EL_MALEH_CLASSIFIERS, EL_MALEH_SMOOTHING, check_options

DECISION = np.dtype(
    [
        ("is_speech", bool),
        ("active", bool),
        ("frame_score", np.float32),  # the last frame's: positive for speech
        ("speech_share", np.float32),  # the speech fraction of the last 50 frames
    ],
    align=True,
)
VOTE_FRAMES = 50
NEIGHBOUR_COUNTS = frozendict({"1-nn": 1, "3-nn": 3, "prototypes": 1})
_RESET_FRAMES = 15
_VOTE, _WITH_DELAY, _WITHOUT_DELAY = map(
    EL_MALEH_SMOOTHING.index, ("vote", "with-delay", "without-delay")
)

_STATE = np.dtype(
    [
        *(
            (name, np.int64)
            for name in ("smoothing", "frames_per_decision", "frame_count", "vote_sum")
        ),
        ("score", np.float32),
        ("frame_labels", np.int8, VOTE_FRAMES),  # ring buffer: 1 speech, -1 music, 0 unset
        ("outputs", np.int8, 2),  # the last two, the newer first
    ],
    align=True,
)


@kernel
def _push_frame_score(state: Record, score: float) -> None:
    """Add one frame's classifier `score`, and put the smoothed label in state.outputs[0]."""
    label, frame_index = (1 if score > 0 else -1), state.frame_count
    state.vote_sum += label - state.frame_labels[frame_index % VOTE_FRAMES]
    state.frame_labels[frame_index % VOTE_FRAMES] = majority = label
    if state.smoothing == _VOTE:
        majority = state.vote_sum
    elif state.smoothing == _WITH_DELAY:  # the previous frame and its two neighbours
        for age in (1, 2):
            majority += state.frame_labels[(frame_index - age) % VOTE_FRAMES]
    elif state.smoothing == _WITHOUT_DELAY and frame_index % _RESET_FRAMES >= 2:
        majority += state.outputs[0] + state.outputs[1]
    state.outputs[1] = state.outputs[0]
    if majority != 0:
        state.outputs[0] = np.sign(majority)
    state.score, state.frame_count = score, frame_index + 1


@kernel
def _smooth_decisions(states: Records, scores: Floats, frame_types: Bytes, out: Records) -> None:
    state, row = states[0], 0
    for n in range(len(out)):
        for k in range(n * state.frames_per_decision, (n + 1) * state.frames_per_decision):
            out[n].active |= frame_types[k] != INACTIVE_FRAME
            if frame_types[k] == SCORED_FRAME:
                _push_frame_score(state, scores[row])
                row += 1
        out[n].is_speech, out[n].frame_score = state.outputs[0] >= 0, state.score
        out[n].speech_share = 0.5 + 0.5 * state.vote_sum / min(
            max(state.frame_count, 1), VOTE_FRAMES
        )


class DecisionSmoother:
    """Converts the frame scores of one stream to decisions."""

    def __init__(self, smoothing: str, frames_per_decision: int) -> None:
        self._states = np.zeros(1, _STATE)
        self._states["smoothing"] = EL_MALEH_SMOOTHING.index(smoothing)
        self._states["frames_per_decision"] = self._frames_per_decision = frames_per_decision

    def push(self, scores: Floats, frame_types: Bytes) -> Records:
        """Return DECISION rows, given one score per SCORED_FRAME in `frame_types`."""
        decisions = np.zeros(len(frame_types) // self._frames_per_decision, DECISION)
        _smooth_decisions(self._states, scores, frame_types, decisions)
        return decisions


class ElMaleh:
    """The model fixes the features and the classifier, and has a default for `smoothing`:

    vote           the majority of the last 50 frames
    with-delay     the majority of a frame and its two neighbours, one frame late
    without-delay  the majority of a frame and the last two outputs, reset every 15 frames
    none           the last frame alone
    """

    def __init__(self, model: Path | Model | None = None, *, smoothing: str | None = None) -> None:
        if not isinstance(model, Model):
            model = load_model(model, "el-maleh", FEATURE_VERSION)
        self.analysis_version = model.analysis_version
        if smoothing is None:
            smoothing = model.get_choice("smoothing", EL_MALEH_SMOOTHING)
        check_options("el-maleh", smoothing=smoothing)
        self._smoothing = smoothing
        columns = FEATURE_SETS[model.get_choice("features", tuple(FEATURE_SETS))]
        classifier = model.get_choice("classifier", EL_MALEH_CLASSIFIERS)
        self._classifier = (
            KnnClassifier.from_model(model, "frame", columns, NEIGHBOUR_COUNTS[classifier])
            if classifier in NEIGHBOUR_COUNTS
            else GmmClassifier.from_model(model, "frame", columns)
        )
        self.reset(SEGMENT_FRAMES)

    def reset(self, frames_per_decision: int) -> None:
        self._features = ElMalehFeatures()
        self._smoother = DecisionSmoother(self._smoothing, frames_per_decision)

    def decide(self, frames: Records) -> Records:
        rows, frame_types = self._features.push(frames)
        return self._smoother.push(self._classifier.score(rows), frame_types)
