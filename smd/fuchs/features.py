"""Fuchs's features, as rows of 16 cepstra, voicing, log moving variance and speech merit."""

import math

import numpy as np

from smd.dsp.activity import (
    ACTIVITY_STATE,
    INACTIVE_FRAME,
    RECENT_FRAMES,
    SCORED_FRAME,
    UNSCORED_FRAME,
    detect_activity,
    detect_strong_frame,
)
from smd.dsp.jit import Bytes, Floats, Record, Records, kernel
from smd.dsp.memory import store
from smd.dsp.voicing import (
    compute_pitch_contour,
    compute_speech_merit,
    compute_voicing_parameters,
    compute_voicing_strength,
)
from smd.fuchs.long_term import HISTORY_FRAMES, compute_moving_average, compute_moving_variance
from smd.fuchs.plp import CEPSTRUM_ORDER, compute_plp_cepstra

FEATURE_VERSION = 1
VOICING, VARIANCE, MERIT, COLUMN_COUNT = range(CEPSTRUM_ORDER, CEPSTRUM_ORDER + 4)
FEATURE_SETS = frozendict(
    {
        "short-term": slice(0, VARIANCE),
        "long-term": slice(VARIANCE, COLUMN_COUNT),
        "both": slice(0, COLUMN_COUNT),
    }
)
_MIN_VARIANCE = 1e-4
_NEUTRAL_VARIANCE = 2.5e-3  # between that of speech and that of music
_START_FRAMES = 8
_GAP_FRAMES = 12  # longer than the pauses between syllables
_EDGE_FRAMES = 2  # an analysis window spans two frames

_STATE = np.dtype(
    [
        ("cepstra", np.float32, HISTORY_FRAMES * CEPSTRUM_ORDER),
        ("merits", np.float32, HISTORY_FRAMES),
        ("recent_db", np.float32, RECENT_FRAMES),
        ("previous_lag", np.float32),
        ("activity", ACTIVITY_STATE),
        ("frame_count", np.int64),
        ("active_frames", np.int64),
        ("inactive_run_frames", np.int64),
        ("edge_frames_left", np.int64),  # to be skipped after a gap
    ],
    align=True,
)


@kernel
def _compute_log_variance(cepstra: Floats, newest_frame: int) -> float:
    """Return the log of the moving variance, which is much closer to Gaussian than the variance.

    A decaying prior is added in the first _START_FRAMES, where the variance is underestimated and
    every stream would be classified as music.
    """
    prior_variance = _NEUTRAL_VARIANCE * max(1 - newest_frame / _START_FRAMES, 0.0)
    return math.log(compute_moving_variance(cepstra, newest_frame) + prior_variance + _MIN_VARIANCE)


@kernel
def _update_skip_state(state: Record, is_active: bool) -> bool:
    """Return whether to exclude the frame from the history: it is inactive, or adjoins a gap.

    An abrupt onset or offset has a click's spectrum, which would resemble the variance of speech.
    """
    state.inactive_run_frames = 0 if is_active else state.inactive_run_frames + 1
    if state.inactive_run_frames == _GAP_FRAMES:
        state.active_frames = max(state.active_frames - _EDGE_FRAMES, 0)
        state.edge_frames_left = _EDGE_FRAMES
    if is_active and state.edge_frames_left > 0:
        state.edge_frames_left -= 1
        return True
    return not is_active


@kernel
def _extract_features(states: Records, frames: Records, rows: Floats, frame_types: Bytes) -> int:
    state, row_count = states[0], 0
    for k in range(len(frames)):
        frame = frames[k]
        previous_lag, state.previous_lag = state.previous_lag, frame.pitch_lag[1]
        is_strong = detect_strong_frame(state.recent_db, state.frame_count, frame.level_db)
        state.frame_count += 1
        is_active = detect_activity(state.activity, frame.level_db)
        if _update_skip_state(state, is_active):
            frame_types[k] = UNSCORED_FRAME if is_active else INACTIVE_FRAME
            continue
        cepstra = compute_plp_cepstra(frame.power)
        correlation, stability, tilt, crossings = compute_voicing_parameters(frame)
        voicing = compute_voicing_strength(correlation, stability, tilt, crossings)
        contour = compute_pitch_contour(state.previous_lag, previous_lag)
        newest_frame, state.active_frames = state.active_frames, state.active_frames + 1
        store(state.cepstra, newest_frame % HISTORY_FRAMES * CEPSTRUM_ORDER, cepstra)
        state.merits[newest_frame % HISTORY_FRAMES] = compute_speech_merit(
            voicing, correlation, tilt, contour
        )
        frame_types[k] = SCORED_FRAME if is_strong else UNSCORED_FRAME
        if is_strong:
            store(rows, row_count * COLUMN_COUNT, cepstra)
            rows[row_count, VOICING] = voicing
            rows[row_count, VARIANCE] = _compute_log_variance(state.cepstra, newest_frame)
            rows[row_count, MERIT] = compute_moving_average(state.merits, newest_frame)
            row_count += 1
    return row_count


class FuchsFeatures:
    """The feature extractor for one stream.

    Inactive frames are skipped. Weak frames enter the history, but have no feature row.
    """

    def __init__(self) -> None:
        self._states = np.zeros(1, _STATE)

    def push(self, frames: Records) -> tuple[Floats, Bytes]:
        """Return the rows (n, COLUMN_COUNT), and each record's `smd.dsp.activity` frame type."""
        rows = np.empty((len(frames), COLUMN_COUNT), np.float32)
        frame_types = np.empty(len(frames), np.uint8)
        return rows[: _extract_features(self._states, frames, rows, frame_types)], frame_types
