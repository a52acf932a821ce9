"""El-Maleh's features: one row per 20 ms of the records' samples, decimated to 8 kHz."""

import math

import numpy as np

from smd.dsp.activity import (
    ACTIVITY_STATE,
    INACTIVE_FRAME,
    SCORED_FRAME,
    UNSCORED_FRAME,
    detect_activity,
)
from smd.dsp.dc_offset import copy_without_dc
from smd.dsp.jit import Bytes, Floats, Record, Records, kernel
from smd.dsp.lanes import LANES, take_even_lanes
from smd.dsp.lpc import compute_lpc
from smd.dsp.lsf import lpc_to_lsf
from smd.dsp.memory import alloc_floats, copy_array, load, store
from smd.dsp.vectors import apply_fir, dot
from smd.el_maleh.crossings import compute_lp_crossing_ratio, count_higher_order_crossings
from smd.inputs import LOOKAHEAD_SAMPLES, VISIBLE_SAMPLES

FEATURE_VERSION = 1
_ORDER = 10
_HOC_STAGES = 6
# The first column of each feature. In this order, every feature set is contiguous.
DLSF, HOC, LSF, ZCR, COLUMN_COUNT = np.cumsum([0, _ORDER - 1, _HOC_STAGES, _ORDER, 1]).tolist()
FEATURE_SETS = frozendict(
    {
        "lsf": slice(LSF, ZCR),
        "dlsf": slice(DLSF, HOC),
        "lsf-zcr": slice(LSF, COLUMN_COUNT),
        "lsf-hoc": slice(HOC, ZCR),
    }
)

_FRAME_SAMPLES = 160  # these sizes are at 8 kHz
_WINDOW_SAMPLES = 240  # ends with the frame, so that it needs no look-ahead
_BLOCK_SAMPLES = LOOKAHEAD_SAMPLES // 2
_BUFFER_SAMPLES = _WINDOW_SAMPLES + _BLOCK_SAMPLES
_BANDWIDTH_EXPANSION = 0.994
_HAMMING = np.hamming(_WINDOW_SAMPLES).astype(np.float32)
# White-noise correction, which keeps the float32 recursion well conditioned.
_LAG_WINDOW = np.array([1 + 1e-6] + [1] * _ORDER, np.float32)
_FILTER_MEMORY = 64
_CUTOFF = 3800 / 8000
_TAP_OFFSETS = np.arange(_FILTER_MEMORY + 1) - _FILTER_MEMORY / 2
LOW_PASS = (_CUTOFF * np.sinc(_CUTOFF * _TAP_OFFSETS) * np.kaiser(len(_TAP_OFFSETS), 5)).astype(
    np.float32
)

_STATE = np.dtype(
    [
        ("wideband", np.float32, _FILTER_MEMORY + LOOKAHEAD_SAMPLES),
        ("narrowband", np.float32, _BUFFER_SAMPLES),
        ("activity", ACTIVITY_STATE),
        ("pending_samples", np.int64),  # since the end of the last frame
        ("has_started", bool),
        ("is_active", bool),
    ],
    align=True,
)


@kernel
def _decimate_block(state: Record, frame: Record, start: int) -> None:
    """Append the 128 samples of `frame` from `start` to state.narrowband, decimated by 2."""
    filtered = alloc_floats(LOOKAHEAD_SAMPLES)
    copy_array(state.wideband, state.wideband[LOOKAHEAD_SAMPLES:])
    copy_without_dc(state.wideband[_FILTER_MEMORY:], frame, start, False)
    apply_fir(filtered, LOW_PASS, state.wideband, _FILTER_MEMORY, -1)
    copy_array(state.narrowband, state.narrowband[_BLOCK_SAMPLES:])
    for n in range(0, _BLOCK_SAMPLES, LANES):
        pair = load(filtered, 2 * n), load(filtered, 2 * n + LANES)
        store(state.narrowband, _WINDOW_SAMPLES + n, take_even_lanes(pair[0], pair[1]))
    state.pending_samples += _BLOCK_SAMPLES


@kernel
def _compute_feature_row(row: Floats, samples: Floats) -> None:
    """Fill `row` from the _WINDOW_SAMPLES `samples` that end with the frame."""
    windowed, lpc = alloc_floats(_WINDOW_SAMPLES), alloc_floats(16)[: _ORDER + 1]
    for n in range(0, _WINDOW_SAMPLES, LANES):
        store(windowed, n, load(samples, n) * load(_HAMMING, n))
    compute_lpc(lpc, windowed, _LAG_WINDOW)
    for k in range(_ORDER + 1):
        lpc[k] *= _BANDWIDTH_EXPANSION**k
    lpc_to_lsf(row[LSF:ZCR], lpc)
    for k in range(_ORDER - 1):
        row[DLSF + k] = row[LSF + k + 1] - row[LSF + k]
    signal = samples[_WINDOW_SAMPLES - _FRAME_SAMPLES - LANES :]
    count_higher_order_crossings(row[HOC:LSF], signal)
    row[ZCR] = compute_lp_crossing_ratio(signal, lpc)


@kernel
def _extract_features(states: Records, frames: Records, rows: Floats, frame_types: Bytes) -> int:
    state, row_count = states[0], 0
    for k in range(len(frames)):
        frame_types[k] = UNSCORED_FRAME if state.is_active else INACTIVE_FRAME
        # The samples before this one were the previous record's look-ahead.
        first_new_sample = LOOKAHEAD_SAMPLES if state.has_started else 0
        state.has_started = True
        for start in range(first_new_sample, VISIBLE_SAMPLES, LOOKAHEAD_SAMPLES):
            _decimate_block(state, frames[k], start)
            if state.pending_samples >= _FRAME_SAMPLES:  # at most once per record
                state.pending_samples -= _FRAME_SAMPLES
                samples = state.narrowband[
                    _BLOCK_SAMPLES - state.pending_samples : _BUFFER_SAMPLES - state.pending_samples
                ]
                frame = samples[_WINDOW_SAMPLES - _FRAME_SAMPLES :]
                level_db = 10 * math.log10(dot(frame, frame) / _FRAME_SAMPLES + 1e-12)
                state.is_active = detect_activity(state.activity, level_db)
                frame_types[k] = SCORED_FRAME if state.is_active else INACTIVE_FRAME
                if state.is_active:
                    _compute_feature_row(rows[row_count], samples)
                    row_count += 1
    return row_count


class ElMalehFeatures:
    """The feature extractor for one stream. Inactive frames have no feature row."""

    def __init__(self) -> None:
        self._states = np.zeros(1, _STATE)

    def push(self, frames: Records) -> tuple[Floats, Bytes]:
        """Return the rows (n, COLUMN_COUNT), and each record's `smd.dsp.activity` frame type."""
        rows = np.empty((len(frames), COLUMN_COUNT), np.float32)
        frame_types = np.empty(len(frames), np.uint8)
        return rows[: _extract_features(self._states, frames, rows, frame_types)], frame_types
