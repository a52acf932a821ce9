"""Signal activity detection: pauses and silence are classified as neither speech nor music."""

import numpy as np

from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANES, reduce_argmax, splat
from smd.dsp.memory import load

SILENCE_DB = -68.0
_INACTIVE_BELOW_PEAK_DB = 35.0  # relative to the decaying peak level
_PEAK_DECAY_DB = 0.1  # per frame: 6 dB/s
_WEAK_BELOW_PEAK_DB = 15.0
RECENT_FRAMES = 64

# The frame types that a feature extractor reports. UNSCORED_FRAME is active, but only
# SCORED_FRAME has a feature row.
INACTIVE_FRAME, UNSCORED_FRAME, SCORED_FRAME = range(3)

ACTIVITY_STATE = np.dtype([("peak_over_silence_db", np.float32)], align=True)


@kernel
def detect_activity(state: Record, level_db: float) -> bool:
    """Update the peak tracker in `state`, and return whether the frame is active.

    Call once per frame, with the `level_db` of its analysis record.
    """
    over_silence_db = level_db - SILENCE_DB
    peak_db = max(over_silence_db, state.peak_over_silence_db - _PEAK_DECAY_DB)
    state.peak_over_silence_db = peak_db
    return bool(over_silence_db > max(peak_db - _INACTIVE_BELOW_PEAK_DB, 0.0))


@kernel
def detect_strong_frame(recent_db: Floats, frame_index: int, level_db: float) -> bool:
    """Return whether `level_db` is within _WEAK_BELOW_PEAK_DB of the recent maximum.

    `recent_db` is a ring buffer of RECENT_FRAMES levels, updated at `frame_index`. The weak frames
    between syllables contain mostly reverberation and noise, which resemble music.
    """
    recent_db[frame_index % RECENT_FRAMES] = level_db - SILENCE_DB
    peaks = splat(0)
    for n in range(0, RECENT_FRAMES, LANES):
        peaks = max(peaks, load(recent_db, n))
    return bool(level_db - SILENCE_DB > peaks[reduce_argmax(peaks)] - _WEAK_BELOW_PEAK_DB)
