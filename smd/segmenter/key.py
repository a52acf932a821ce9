"""Tonality features: whether a voice follows a scale, and the stationary partials the same one.

Each pitch is mapped to a phase on two circles: one has a period of a semitone, and the other is the
circle of fifths. Notes in tune cluster on the first and notes of one key on the second, for any
tuning and key. The pitches of speech are spread around both.
"""

import math

import numpy as np

from smd.dsp.jit import Floats, Records, kernel
from smd.dsp.lanes import LANES, reduce_argmax
from smd.dsp.memory import alloc_floats, load, store
from smd.inputs import BIN_HZ, RATE_HZ

PITCH_SUM_COUNT = 6  # as three complex numbers: the weight, and the sum on each circle
_WINDOW_STEPS = (15, 63)
KEY_FEATURE_COUNT = 9 * len(_WINDOW_STEPS)

_LOWEST_BIN, _END_BIN = 4, 64  # partials from 125 to 2,000 Hz
_PARTIAL_COUNT = 6  # the strongest


@kernel
def _add_pitch(sums: Floats, frequency_hz: float, weight: float) -> None:
    if weight > 0:
        octave_phase = np.float32(2 * np.pi * (math.log2(frequency_hz) % 1))
        sums[0] += weight
        for offset, angle in (
            (2, np.float32(12) * octave_phase),
            (4, np.float32(7) * octave_phase),
        ):
            sums[offset] += weight * math.cos(angle)
            sums[offset + 1] += weight * math.sin(angle)


@kernel
def _add_partials(sums: Floats, stationary: Floats) -> None:
    """Add the strongest peaks of the `stationary` spectrum, with parabolic interpolation."""
    peaks = alloc_floats(_END_BIN)
    for start in (_LOWEST_BIN, LANES, 2 * LANES, 3 * LANES):
        levels = load(stationary, start)
        is_peak = (levels > load(stationary, start - 1)) * (
            1 - (levels < load(stationary, start + 1))
        )
        store(peaks, start, max(levels, 0) * is_peak)
    for _ in range(_PARTIAL_COUNT):
        k = 0
        for start in range(0, _END_BIN, LANES):
            best = start + reduce_argmax(load(peaks, start))
            k = best if peaks[best] > peaks[k] else k
        if k:
            below, above = stationary[k - 1], stationary[k + 1]
            offset = (above - below) / max(2 * (2 * stationary[k] - below - above), 1e-6)
            _add_pitch(sums, BIN_HZ * (k + offset), peaks[k] ** 2 / _PARTIAL_COUNT)
            peaks[k] = 0


@kernel
def accumulate_pitches(out: Floats, frames: Records, stationary: Floats) -> None:
    """Add one step to `out` (2, PITCH_SUM_COUNT): the voice, then the `stationary` partials."""
    for n in range(len(frames)):
        confidence = 2.5 * frames[n].pitch_correlation[1] - 1.5
        _add_pitch(out[0], RATE_HZ / frames[n].pitch_lag[1], confidence / len(frames))
    _add_partials(out[1], stationary)


def compute_key_features(pitches: Floats) -> Floats:
    """Return (steps, KEY_FEATURE_COUNT) from `pitches` (steps, 2, PITCH_SUM_COUNT)."""
    sums = pitches.reshape(len(pitches), -1)
    columns = []
    for length in _WINDOW_STEPS:
        window = np.hanning(length + 2)[1:-1]
        smoothed = np.transpose([np.convolve(column, window / window.sum()) for column in sums.T])
        means = smoothed[length // 2 :][: len(sums)].copy().view(complex).T
        voice, partials = (3 * part[1:] / (part[0].real + 0.03) for part in (means[:3], means[3:]))
        agreement = voice * partials.conj() / np.sqrt(abs(voice * partials) + 0.01)
        columns += [*abs(voice) - 1, *abs(partials) - 1, *agreement.real, agreement[1].imag]
        columns += [3 * means[0].real - 1, 5 * means[3].real - 1]
    return np.array(columns, np.float32).T
