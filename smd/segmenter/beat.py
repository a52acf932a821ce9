"""Rhythm features: whether a signal has a beat, and whether its voice is synchronised with it.

Four onset envelopes cover the bass, the cymbals, the middle band and its voiced part. In rap and
song they are all periodic at the same lags. In speech over music, the voice is independent.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANE_INDICES, LANES, reduce_sum
from smd.dsp.memory import load
from smd.dsp.vectors import dot

ENVELOPE_COUNT = 4
HOP_STEPS = 8
CONTEXT_STEPS = 24  # on each side of a hop, for a window of 7.2 s

_LAG_EDGES = np.array([7, 22, 64, 200])  # in frames: syllables and tatums, beats, bars
_PAIRS = np.triu_indices(ENVELOPE_COUNT, 1)
BEAT_FEATURE_COUNT = 2 * ENVELOPE_COUNT * (len(_LAG_EDGES) - 1) + 2 * len(_PAIRS[0])

_BAND_DELTA_OFFSET = 2 * LANES  # of the 32 band level deltas in `gru`'s inputs
_VOICE_BAND = (np.arange(96) >= 10).astype(np.float32)  # 300 to 3,000 Hz
_EPSILON = np.float32(1e-9)


@kernel
def compute_envelopes(out: Floats, frame: Record, inputs: Floats) -> None:
    """Fill `out` (ENVELOPE_COUNT,) from `frame` and its `gru` features, `inputs`.

    The last two values are loudnesses, which `_compute_onset_curves` differentiates.
    """
    lanes = load(LANE_INDICES, 0)
    out[0] = reduce_sum(max(load(inputs, _BAND_DELTA_OFFSET), 0) * (lanes < 3))
    out[1] = reduce_sum(max(load(inputs, _BAND_DELTA_OFFSET + LANES), 0) * (lanes > 7))
    out[2] = dot(_VOICE_BAND, frame.power) ** np.float32(1 / 3)
    out[3] = out[2] * frame.pitch_correlation[2] ** 2


def _compute_onset_curves(envelopes: Floats) -> Floats:
    """Return onset strengths (envelope, frame), smoothed to tolerate a singer's timing jitter."""
    curves = envelopes.reshape(-1, ENVELOPE_COUNT).T.copy()
    curves[2:, 2:] = np.maximum(curves[2:, 2:] - curves[2:, :-2], 0)
    curves[2:, :2] = 0
    curves[:, 1:] += curves[:, :-1].copy()
    return curves


def _compute_cosine_similarities(curves: Floats) -> Floats:
    """Return (pair, window) similarities between envelopes, for `curves` (envelope, window, n)."""
    norms = np.sqrt(np.vecdot(curves, curves)) + _EPSILON
    first, second = _PAIRS
    return np.asarray(np.vecdot(curves[first], curves[second]) / (norms[first] * norms[second]))


def compute_beat_features(envelopes: Floats) -> Floats:
    """Return (steps, BEAT_FEATURE_COUNT) from `envelopes` (steps, frames, ENVELOPE_COUNT)."""
    hop, context = envelopes.shape[1] * HOP_STEPS, envelopes.shape[1] * CONTEXT_STEPS
    onsets = _compute_onset_curves(envelopes)
    padding = (0, 0), (context, context + -onsets.shape[1] % hop)
    windows = sliding_window_view(np.pad(onsets, padding), 2 * context + hop, axis=1)[:, ::hop]
    is_valid = np.pad(np.ones_like(onsets[:1]), padding)
    is_valid = sliding_window_view(is_valid, 2 * context + hop, axis=1)[:, ::hop]
    centred = is_valid * (
        windows - windows.sum(-1, keepdims=True) / is_valid.sum(-1, keepdims=True)
    )
    centred /= np.sqrt(np.vecdot(centred, centred))[..., None] + _EPSILON

    fft_size = 2 * context + hop + int(_LAG_EDGES[-1])
    spectra = fft.rfft(centred, fft_size)
    autocorrelations = fft.irfft(spectra.real**2 + spectra.imag**2, fft_size)[..., : _LAG_EDGES[-1]]
    peaks = np.maximum.reduceat(autocorrelations, _LAG_EDGES[:-1], axis=-1)
    rms_values = np.sqrt(
        np.add.reduceat(autocorrelations**2, _LAG_EDGES[:-1], axis=-1) / np.diff(_LAG_EDGES)
    )
    columns = (
        *(5 * peaks - 1).transpose(2, 0, 1),
        *(12 * rms_values - 1).transpose(2, 0, 1),
        3 * _compute_cosine_similarities(autocorrelations[..., _LAG_EDGES[0] :]) - 1,
        3 * _compute_cosine_similarities(centred) - 1,
    )
    return np.repeat(np.concatenate(columns, dtype=np.float32).T, HOP_STEPS, axis=0)[
        : len(envelopes)
    ]
