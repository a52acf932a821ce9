"""G. Fuchs, "A robust speech/music discriminator for switched audio coding", EUSIPCO 2015.

A short-term classifier (STC) reacts immediately, and a long-term one (LTC-K) is more stable. A
hysteresis combines their cues, the paper's term for normalised scores. The paper gives neither the
cues' scale nor the thresholds, so those rules are this project's own, and training tunes their
parameters.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from smd.dsp.activity import INACTIVE_FRAME, SCORED_FRAME
from smd.dsp.jit import Bytes, Floats, Record, Records, kernel
from smd.fuchs.features import FEATURE_SETS, FEATURE_VERSION, FuchsFeatures
from smd.gaussian import GmmClassifier
from smd.inputs import SEGMENT_FRAMES
from smd.model_file import Model, load_model
from smd.variants import FUCHS_VARIANTS, MAX_SEGMENTS, check_options

DECISION = np.dtype(
    [
        ("is_speech", bool),
        ("active", bool),
        ("short_term_cue", np.float32),
        ("long_term_cue", np.float32),
    ],
    align=True,
)
_STC, _LTC = FUCHS_VARIANTS.index("stc"), FUCHS_VARIANTS.index("ltc")
_MAX_LOG_RATIO = 100.0  # per frame, so that an outlier cannot dominate the running sums


class HysteresisParams(NamedTuple):
    """A cue is (mean log-likelihood ratio - offset) / span, clamped to +-1.

    The field names are also the names of settings in model files.
    """

    short_offset: float = 0.0
    short_span: float = 4.0
    long_offset: float = 0.0
    long_span: float = 4.0
    hold: float = 4.0  # threshold gain for a long-term cue that agrees with the current class
    ease: float = 1.0  # threshold gain for one that disagrees


_STATE = np.dtype(
    [
        *((name, np.float64) for name in (*HysteresisParams._fields, "short_sum", "long_sum")),
        *((name, np.int64) for name in ("variant", "frames_per_decision", "frame_count")),
        ("short_ratios", np.float32, SEGMENT_FRAMES),
        ("is_music", bool),
    ],
    align=True,
)


@kernel
def apply_hysteresis(
    is_speech: bool, short_cue: float, long_cue: float, hold: float, ease: float
) -> bool:
    """Return the next `is_speech`.

    Cues of equal sign always decide. Otherwise `long_cue` sets the threshold for `short_cue`.
    """
    class_sign = 1 if is_speech else -1
    agreement = class_sign * long_cue
    threshold = agreement * (hold if agreement > 0 else ease)
    return is_speech != (-class_sign * short_cue > threshold)


@kernel
def _replace_oldest(ring: Floats, frame_index: int, log_ratio: float) -> float:
    """Store the clamped `log_ratio` in the ring buffer, and return the change in its sum."""
    index = frame_index % len(ring)
    oldest, ring[index] = ring[index], min(max(log_ratio, -_MAX_LOG_RATIO), _MAX_LOG_RATIO)
    return float(np.float64(ring[index]) - oldest)


@kernel
def _compute_cue(ratio_sum: float, frame_count: int, offset: float, span: float) -> float:
    return min(max((ratio_sum / frame_count - offset) / span, -1.0), 1.0) if frame_count else 0.0


@kernel
def _write_decision(
    state: Record, long_frames: int, has_scored_frame: bool, decision: Record
) -> None:
    short_frames = min(state.frame_count, SEGMENT_FRAMES)
    long_frames = min(state.frame_count, long_frames)
    short_cue = _compute_cue(state.short_sum, short_frames, state.short_offset, state.short_span)
    long_cue = _compute_cue(state.long_sum, long_frames, state.long_offset, state.long_span)
    if has_scored_frame:
        if state.variant == _STC:
            state.is_music = short_cue < 0
        elif state.variant == _LTC:
            state.is_music = long_cue < 0
        else:
            is_speech = apply_hysteresis(
                not state.is_music, short_cue, long_cue, state.hold, state.ease
            )
            state.is_music = not is_speech
    decision.is_speech = not state.is_music
    decision.short_term_cue, decision.long_term_cue = short_cue, long_cue


@kernel
def _combine_scores(
    states: Records,
    long_ratios: Floats,
    short_scores: Floats,
    long_scores: Floats,
    frame_types: Bytes,
    out: Records,
) -> None:
    state, row = states[0], 0
    for n in range(len(out)):
        first_row, out[n].active = row, False
        for k in range(n * state.frames_per_decision, (n + 1) * state.frames_per_decision):
            out[n].active |= frame_types[k] != INACTIVE_FRAME
            if frame_types[k] == SCORED_FRAME:
                state.short_sum += _replace_oldest(
                    state.short_ratios, state.frame_count, short_scores[row]
                )
                state.long_sum += _replace_oldest(long_ratios, state.frame_count, long_scores[row])
                state.frame_count += 1
                row += 1
        _write_decision(state, len(long_ratios), row > first_row, out[n])


class ScoreCombiner:
    """Converts the per-frame log-likelihood ratios of one stream to cues and decisions."""

    def __init__(
        self, params: HysteresisParams, variant: str, segments: int, frames_per_decision: int
    ) -> None:
        self._states = np.zeros(1, _STATE)
        self._states[[*HysteresisParams._fields]] = tuple(params)
        self._states["variant"] = FUCHS_VARIANTS.index(variant)
        self._states["frames_per_decision"] = self._frames_per_decision = frames_per_decision
        self._long_ratios = np.zeros(segments * SEGMENT_FRAMES, np.float32)

    def push(self, short_scores: Floats, long_scores: Floats, frame_types: Bytes) -> Records:
        """Return DECISION rows, given both ratios for each SCORED_FRAME in `frame_types`."""
        decisions = np.zeros(len(frame_types) // self._frames_per_decision, DECISION)
        _combine_scores(
            self._states, self._long_ratios, short_scores, long_scores, frame_types, decisions
        )
        return decisions


class Fuchs:
    """`variant` is "stc", "ltc" or "stc/ltc", and `segments` is K; the model has defaults.

    With one decision per frame, the cues' windows keep their duration and slide by one frame.
    """

    def __init__(
        self,
        model: Path | Model | None = None,
        *,
        variant: str | None = None,
        segments: int | None = None,
    ) -> None:
        if not isinstance(model, Model):
            model = load_model(model, "fuchs", FEATURE_VERSION)
        self.analysis_version = model.analysis_version
        variant = model.get_choice("variant", FUCHS_VARIANTS) if variant is None else variant
        segments = (
            int(model.get_number("segments", 1, MAX_SEGMENTS)) if segments is None else segments
        )
        check_options("fuchs", variant=variant, segments=segments)
        self._variant, self._segments = variant, segments
        self._params = _read_hysteresis_params(model, self._variant)
        long_columns = FEATURE_SETS[model.get_choice("features", tuple(FEATURE_SETS))]
        self._short_gmm = GmmClassifier.from_model(model, "short", FEATURE_SETS["short-term"])
        self._long_gmm = GmmClassifier.from_model(model, "long", long_columns)
        self.reset(SEGMENT_FRAMES)

    def reset(self, frames_per_decision: int) -> None:
        self._features = FuchsFeatures()
        self._combiner = ScoreCombiner(
            self._params, self._variant, self._segments, frames_per_decision
        )

    def decide(self, frames: Records) -> Records:
        rows, frame_types = self._features.push(frames)
        return self._combiner.push(
            self._short_gmm.score(rows), self._long_gmm.score(rows), frame_types
        )


def _read_hysteresis_params(model: Model, variant: str) -> HysteresisParams:
    """The variants "stc" and "ltc" use one classifier alone, with a separate offset."""
    short, long = ("short", "long") if variant == "stc/ltc" else ("stc", "ltc")
    return HysteresisParams(
        model.get_number(f"{short}_offset", -_MAX_LOG_RATIO, _MAX_LOG_RATIO),
        model.get_number("short_span", 0.01, _MAX_LOG_RATIO),
        model.get_number(f"{long}_offset", -_MAX_LOG_RATIO, _MAX_LOG_RATIO),
        model.get_number("long_span", 0.01, _MAX_LOG_RATIO),
        model.get_number("hold", 0, 1000),
        model.get_number("ease", 0, 1000),
    )
