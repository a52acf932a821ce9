"""Removes DC, including DC that is present from the first sample.

At the start, DC is indistinguishable from a low-frequency tone. The coder must preserve such a
tone, so its filter removes only DC that is certain. A decision must not depend on DC at all, so the
measurements use a second filter, which always removes the DC estimate. The two converge within a
second. At the end, the DC is added to the zero padding of the last frames.

Analysis version 1 does none of this, and is kept for the models that were trained with it.
"""

import numpy as np

from smd.dsp.extrapolation import EXTRAPOLATION_S
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANE_INDICES, LANES, reduce_sum, splat
from smd.dsp.memory import copy_array, load, store
from smd.dsp.records import make_record_dtype
from smd.dsp.vectors import compute_peak
from smd.inputs import FRAME_SAMPLES, LOOKAHEAD_SAMPLES, PRE_EMPHASIS, RATE_HZ, VISIBLE_SAMPLES

HISTORY_SAMPLES = 2 * FRAME_SAMPLES
SETTLING_SAMPLES = 3 * RATE_HZ // 2
TAIL_SAMPLES = 0.3 * EXTRAPOLATION_S * RATE_HZ  # the fade-out of a resampler's tail, DC included

_CUTOFF_HZ = 2.0
_SMOOTHING_FACTOR = np.float32(2 * np.pi * _CUTOFF_HZ / RATE_HZ)
_MIN_DRIFT = 1e-12
_FLATNESS_TOLERANCE = 1e-3
_MAX_DRIFT = 0.06  # exceeds any drift due to bass; a flat run beyond it is a clipped wave
_MEAN_WEIGHTS = np.hanning(VISIBLE_SAMPLES) / np.hanning(VISIBLE_SAMPLES).sum()
_BASS_SAMPLES = 2 * LANES  # a mean over this many samples passes frequencies below 250 Hz

DC_FILTER_STATE = make_record_dtype(
    ("samples", np.float32, VISIBLE_SAMPLES),
    ("emphasised", np.float32, HISTORY_SAMPLES),
    ("dc_offset", np.float32),  # the input's value in silence
    ("drift", np.float32),  # the DC estimate minus `dc_offset`
    ("tracks_offset", bool),  # if false, `dc_offset` stays 0
)


@kernel
def _measure_excursion(samples: Floats, mean: float) -> float:
    """Return the peak deviation of `samples` from `mean`, in the direction of the first sample."""
    sign, excursion = np.sign(samples[0] - mean), 0.0
    for n in range(VISIBLE_SAMPLES):
        excursion = max(excursion, sign * (samples[n] - mean))
    return excursion


@kernel
def estimate_initial_dc(samples: Floats) -> tuple[float, float]:
    """From the first VISIBLE_SAMPLES, return (the DC if certain, else 0; the best estimate)."""
    first_sample, mean = samples[0], 0.0
    for n in range(VISIBLE_SAMPLES):
        mean += _MEAN_WEIGHTS[n] * (1.0 * samples[n] - first_sample)
    mean, energy, bass = first_sample + mean, splat(0), 0.0
    for n in range(0, VISIBLE_SAMPLES, _BASS_SAMPLES):
        a, b = load(samples, n) - mean, load(samples, n + LANES) - mean
        energy += a * a + b * b
        bass += reduce_sum(a + b) ** 2 / _BASS_SAMPLES
    rms, bass = np.sqrt(reduce_sum(energy) / VISIBLE_SAMPLES), np.sqrt(bass / VISIBLE_SAMPLES)
    initial_change = max(
        abs(samples[1] - first_sample),
        abs(samples[2] - first_sample),
        abs(samples[3] - first_sample),
    )
    # Silence or a fade-in starts slowly, but so does a low tone or a square wave at its peak.
    starts_in_silence = initial_change <= 0.3 * rms and abs(
        first_sample - mean
    ) <= 0.8 * _measure_excursion(samples, mean)
    estimated_dc = 1.0 * first_sample if starts_in_silence else mean
    return estimated_dc if min(abs(estimated_dc), abs(mean)) > 4 * bass else 0.0, estimated_dc


@kernel
def _is_flat(x: Floats, level: float, drift: float) -> bool:
    """Whether `x` equals `level` within a fraction of `drift` that allows only rounding errors."""
    differences = splat(0)
    for n in range(0, len(x), LANES):
        differences += abs(load(x, n) - level)
    return bool(reduce_sum(differences) <= _FLATNESS_TOLERANCE * len(x) * abs(drift))


@kernel
def _update_dc_from_silence(state: Record, block: Floats) -> None:
    """Take `dc_offset` from digital silence in `block`, but not from a square wave's plateau."""
    level = block[-1]
    drift = state.drift + (state.dc_offset - level)
    if abs(drift) >= _MAX_DRIFT or not _is_flat(block[-LOOKAHEAD_SAMPLES:], level, drift):
        return
    if abs(drift) < 0.1 * compute_peak(state.samples) or _is_flat(block, level, drift):
        state.dc_offset, state.drift = level, drift


@kernel
def add_dc_to_padding(
    block: Floats, offset: float, padding_count: int, tail_samples: float
) -> None:
    """Fade `offset` into `block`'s padding. It ends `padding_count` samples past the input."""
    for n in range(max(len(block) - padding_count, 0), len(block)):
        fade_fraction = min((padding_count - len(block) + n + 0.5) / max(tail_samples, 0.5), 1.0)
        block[n] += offset * np.sin(np.pi / 2 * fade_fraction) ** 2


@kernel
def filter_block(state: Record, block: Floats) -> None:
    """Append `block` to the history, with DC removal and pre-emphasis.

    `block` has FRAME_SAMPLES, or LOOKAHEAD_SAMPLES in the first call.
    """
    start = VISIBLE_SAMPLES - len(block)
    if state.tracks_offset:
        _update_dc_from_silence(state, block)
    # A sum of LANES magnitudes, relative to the drift.
    silence_threshold = _FLATNESS_TOLERANCE * LANES if state.tracks_offset else 0.3
    copy_array(state.samples, state.samples[FRAME_SAMPLES:])
    copy_array(state.emphasised, state.emphasised[FRAME_SAMPLES:])
    drift = state.drift
    for n in range(0, len(block), LANES):  # DC varies slowly, so it is piecewise linear
        if abs(state.dc_offset + drift) > _MAX_DRIFT and reduce_sum(abs(load(block, n))) == 0:
            state.dc_offset, drift = 0, drift + state.dc_offset  # the DC has ended
        x = load(block, n) - state.dc_offset
        if reduce_sum(abs(x)) <= silence_threshold * abs(drift):  # no filter tail in silence
            drift *= np.float32(0.5)
        slope = _SMOOTHING_FACTOR * (reduce_sum(x) * np.float32(1 / LANES) - drift)
        store(state.samples, start + n, x - drift - slope * load(LANE_INDICES, 0))
        drift += np.float32(LANES) * slope
    state.drift = drift if abs(drift) > _MIN_DRIFT else 0
    for n in range(0, FRAME_SAMPLES, LANES):
        position = LOOKAHEAD_SAMPLES + n
        emphasised = load(state.samples, position) - PRE_EMPHASIS * load(
            state.samples, position - 1
        )
        store(state.emphasised, FRAME_SAMPLES + n, emphasised)
