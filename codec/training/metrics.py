"""Quality metrics for time-aligned audio. All except PESQ take (frames, channels) at 48 kHz.

Zimtohrli scores each channel separately and is insensitive at high frequencies. The stereo image
error and the high-band error cover those two cases.
"""

import math

import numpy as np
from scipy.signal import resample_poly, stft
lazy import pesq
lazy import zimtohrli

from smd.dsp.jit import Floats
from smd.inputs import RATE_HZ

FULL_RATE_HZ = 48_000
_IMAGE_EDGES_HZ = np.geomspace(100, 16_000, 21)
_HIGH_EDGES_HZ = np.array([8_000, 10_000, 12_500, 16_000])


def _sum_bands(spectrogram: np.ndarray, edges_hz: np.ndarray) -> np.ndarray:
    """Sum the bins of `spectrogram` (..., bins, times) between consecutive `edges_hz`."""
    bins_hz = np.linspace(0, FULL_RATE_HZ / 2, spectrogram.shape[-2])
    is_inside = (edges_hz[:-1, None] <= bins_hz) & (bins_hz < edges_hz[1:, None])
    return np.asarray(is_inside.astype(np.float32) @ spectrogram)


def resample_to_full_band(samples: Floats, rate_hz: int = RATE_HZ) -> Floats:
    frames = resample_poly(samples, FULL_RATE_HZ, rate_hz).reshape(-1, samples[0].size)
    return np.asfortranarray(frames, np.float32)


def compute_pesq(reference: Floats, decoded: Floats) -> float:
    """Return PESQ-WB of mono signals at 16 kHz, or NaN if it is undefined."""
    try:
        return float(pesq.pesq(RATE_HZ, reference, decoded, "wb"))
    except pesq.PesqError, ValueError:  # no utterance was detected, or `decoded` is silent
        return math.nan


def compute_zimtohrli(reference: Floats, decoded: Floats) -> float:
    return float(np.mean([*map(zimtohrli.mos_from_signals, reference.T, decoded.T, strict=False)]))


def _compute_stokes_parameters(samples: Floats) -> np.ndarray:
    """Return (4, bands, 43 ms steps): the power, then the normalised level difference, in-phase and
    quadrature correlation."""
    left, right = stft(samples.T, nperseg=4096)[2]
    left_power = abs(left) ** 2
    right_power = abs(right) ** 2
    cross_spectrum = 2 * left * right.conj()
    parameters = np.array(
        [
            left_power + right_power,
            left_power - right_power,
            cross_spectrum.real,
            cross_spectrum.imag,
        ]
    )
    parameters = _sum_bands(parameters, _IMAGE_EDGES_HZ)
    parameters[1:] /= parameters[0] + 1e-14
    return parameters


def compute_stereo_image_error(reference: Floats, decoded: Floats) -> float:
    """Return the loudness-weighted Stokes distance: 0 if equal, about 0.7 for a mono downmix."""
    expected, actual = _compute_stokes_parameters(reference), _compute_stokes_parameters(decoded)
    distances = np.linalg.norm(expected[1:] - actual[1:], axis=0)
    return float(np.average(distances, weights=expected[0] ** 0.3))


def compute_high_band_error_db(reference: Floats, decoded: Floats) -> float:
    """Return the mean absolute level error in three bands from 8 to 16 kHz, every 11 ms.

    Levels have a floor 50 dB below the mean total power. Spectral holes, added noise and smeared
    attacks all increase the error.
    """
    expected, actual = (
        (abs(stft(x.T, nperseg=1024)[2]) ** 2).sum(axis=0) for x in (reference, decoded)
    )
    floor = 1e-5 * expected.sum(axis=0).mean()
    ratios = (_sum_bands(actual, _HIGH_EDGES_HZ) + floor) / (
        _sum_bands(expected, _HIGH_EDGES_HZ) + floor
    )
    return float(abs(10 * np.log10(ratios)).mean())
