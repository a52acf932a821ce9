"""Fast, differentiable perceptual losses for batches of shape (items, samples) near -26 dBFS.

They follow the auditory models of PESQ (ITU-T P.862.2) and Zimtohrli, without time alignment, on
STFT spectrograms and with smooth curves in place of the tables. The signals are pre-emphasised.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from smd.dsp.pre_emphasis import compute_pre_emphasis_power
from smd.inputs import RATE_HZ

# The weights of the three terms of `compute_perceptual_losses`.
SPEECH_LOSS_WEIGHTS, MUSIC_LOSS_WEIGHTS = np.array([0.5, 0.42, 0.08]), np.array([0.08, 0.62, 0.3])


def _compute_bin_frequencies_hz(size: int) -> np.ndarray:
    return np.fft.rfftfreq(size, 1 / RATE_HZ)


def _compute_band_powers(x: Any, size: int, hop: int, bands: np.ndarray) -> Any:
    """Return de-emphasised powers (items, frames, bands) for the filterbank `bands` (bins, bands).

    White noise has its variance in each bin.
    """
    hops, parts = x[:, : x.shape[1] // hop * hop].reshape(len(x), -1, hop), size // hop
    frames = jnp.concatenate([hops[:, k : hops.shape[1] - parts + k + 1] for k in range(parts)], 2)
    window = np.hanning(size + 1)[:size]
    spectra = jnp.fft.rfft(frames * (window / np.linalg.norm(window)))
    return (spectra.real**2 + spectra.imag**2) @ (
        bands / compute_pre_emphasis_power(_compute_bin_frequencies_hz(size))[:, None]
    )


# PESQ's bands, with the hearing threshold and the loudness exponent of each.
_BARK_WIDTHS = np.geomspace(0.318, 0.585, 48)
_BARKS = 0.157 + np.cumsum(_BARK_WIDTHS) - _BARK_WIDTHS / 2
_EDGES_HZ = np.exp(
    np.interp(
        np.arange(49),
        (0, 1, 2, 4, 7, 13, 18, 24, 30, 36, 42, 48),
        np.log((16, 47, 78, 141, 245, 466, 700, 1080, 1670, 2610, 4400, 8100)),
    )
)
_HEARING_THRESHOLDS = 10 ** np.interp(
    _BARKS,
    (0.3, 0.65, 1, 2, 3, 4.5, 6, 8, 10, 14, 21),
    (6.4, 4.8, 3.7, 2, 1, 0.1, -0.35, -0.6, -0.6, -0.3, -0.35),
)
_ZWICKER_EXPONENTS = 0.23 * np.clip(6 / (_BARKS + 2), 1, 2) ** 0.15


def _build_bark_filterbank() -> np.ndarray:
    """Return the weights for power densities per Bark after a 100 Hz high-pass, and in the last
    column those for the power in 350-3250 Hz."""
    hz = _compute_bin_frequencies_hz(512)[:, None]
    inside = (_EDGES_HZ[:-1] <= hz) & (hz < _EDGES_HZ[1:])
    densities = inside / inside.sum(0) * np.diff(_EDGES_HZ) / _BARK_WIDTHS
    high_pass = 7.94 * hz**4 / (hz**4 + 100.0**4)
    return np.hstack([1.327e-3 * high_pass * densities, ((hz > 340) & (hz < 3260)) / 256])


def _zero_inaudible(densities: Any) -> Any:
    return densities * (densities > _HEARING_THRESHOLDS)


def _compute_loudness_sones(densities: Any) -> Any:
    above = (0.5 + 0.5 * jnp.maximum(densities / _HEARING_THRESHOLDS, 1)) ** _ZWICKER_EXPONENTS - 1
    return 0.1866 * (2 * _HEARING_THRESHOLDS) ** _ZWICKER_EXPONENTS * above


def _aggregate_over_time(per_frame: Any) -> Any:
    """Apply PESQ's L6 norm within 320 ms windows, and its L2 norm across them."""
    groups = (per_frame[:, : per_frame.shape[1] // 10 * 10] ** 6).reshape(len(per_frame), -1, 10)
    means = (groups[:, 1:] + groups[:, :-1]).mean(2) / 2
    return jnp.sqrt(((means + 1e-6) ** (1 / 3)).mean(1))


def compute_disturbance(reference: Any, decoded: Any, speech_band_powers: Any = None) -> Any:
    """Return PESQ's symmetric plus asymmetric disturbance per item, about 4.5 minus raw PESQ.

    `speech_band_powers` are the mean powers in 350-3250 Hz, for signals too short to measure them.
    """
    expected, actual = (
        _compute_band_powers(x, 512, 256, _build_bark_filterbank()) for x in (reference, decoded)
    )
    speech_band_powers = (
        expected[..., -1].mean(1) if speech_band_powers is None else speech_band_powers
    )
    expected, actual = (
        x[..., :-1] * (1e7 / speech_band_powers[:, None, None]) for x in (expected, actual)
    )
    total = _zero_inaudible(expected).sum(2, keepdims=True)
    gains = (total + 5e3) / (_zero_inaudible(actual).sum(2, keepdims=True) + 5e3)
    actual = actual * jnp.clip(0.8 * gains + 0.2 * jnp.roll(gains, 1, 1), 3e-4, 5)
    a, b = _compute_loudness_sones(expected), _compute_loudness_sones(actual)
    symmetric = jnp.maximum(abs(a - b) - 0.25 * jnp.minimum(a, b), 0) * _BARK_WIDTHS
    asymmetry = jnp.clip((actual + 50) / (expected + 50), 0, 8) ** 1.2
    asymmetry = asymmetry * jnp.clip(asymmetry - 2.5, 0, 1)
    weights = ((total[..., 0] + 1e5) / 1e7) ** -0.04
    symmetric_norm = jnp.sqrt((symmetric**2).sum(2) * _BARK_WIDTHS.sum() + 1e-3)
    return 0.1 * _aggregate_over_time(weights * symmetric_norm) + 0.0309 * _aggregate_over_time(
        weights * (symmetric * asymmetry).sum(2)
    )


def compute_speech_band_power(reference: Any) -> Any:
    return _compute_band_powers(reference, 512, 256, _build_bark_filterbank()[:, -1:]).mean((1, 2))


# Zimtohrli's filterbank channels below 8 kHz, with the weight and the noise floor of each.
_CHANNELS_HZ = 253 * np.exp(0.03437 * np.arange(102)) - 229
_CHANNEL_WIDTHS_HZ = 2.2 * np.gradient(_CHANNELS_HZ)
_LOW_CHANNEL_COUNT = 30  # their impulse responses are longer than the short window
_CHANNEL_WEIGHTS = 0.01 * np.interp(
    np.arange(102),
    (17, 21, 23, 27, 31, 36, 38, 42, 47, 54, 60, 68, 75, 81, 88, 92, 96, 100),
    (69, 88, 88, 56, 47, 98, 100, 92, 133, 93, 80, 99, 106, 103, 162, 176, 160, 122),
)
_NOISE_FLOOR_LOG_POWER = 13.5
_NOISE_FLOORS_DB = np.interp(
    np.arange(102),
    (0, 5, 15, 27, 38, 43, 48, 52, 59, 67, 72, 77, 83, 93, 101),
    (-44, -52, -59, -63, -65, -63.5, -57, -64, -59.5, -64, -59, -75, -84, -86.5, -81),
)


def _compute_channel_powers(x: Any) -> Any:
    """Return powers of shape (items, 12 ms frames, channels)."""
    parts = []
    for size, channel_range in (
        (576, slice(_LOW_CHANNEL_COUNT)),
        (384, slice(_LOW_CHANNEL_COUNT, None)),
    ):
        detuning = (
            _compute_bin_frequencies_hz(size)[:, None] - _CHANNELS_HZ[channel_range]
        ) / _CHANNEL_WIDTHS_HZ[channel_range]
        bands = (1 + detuning**2) ** -3.0
        parts.append(
            _compute_band_powers(x[:, (576 - size) // 2 :], size, 192, bands / bands.sum(0))
        )
    return jnp.concatenate([part[:, : parts[0].shape[1]] for part in parts], 2)


def _compute_local_means(x: Any, frames: int, channels: int, hop: int = 1) -> Any:
    """Average `x` over windows of `frames` by `channels`, at every `hop`th channel."""
    offsets = np.arange(x.shape[2])[:, None] - np.arange(0, x.shape[2], hop)
    is_near = abs(offsets) <= channels // 2
    x = x @ (is_near / is_near.sum(0))
    return sum(x[:, k : x.shape[1] - frames + k + 1] for k in range(frames)) / frames


def _compute_structure_errors(
    a: Any, b: Any, frames: int, channels: int, variance_floor: float
) -> tuple[Any, Any]:
    """Return, per item, the SSIM-like structure error and the squared error of the local means.

    Variations well below `variance_floor` are ignored.
    """
    mean_a = _compute_local_means(a, frames, channels)
    mean_b = _compute_local_means(b, frames, channels)
    a, b = a[:, frames - 1 :] - mean_a, b[:, frames - 1 :] - mean_b
    aa, bb, ab = (_compute_local_means(x, frames, channels) for x in (a * a, b * b, a * b))
    deviation_products = jnp.sqrt(aa * bb + 1e-6)
    return ((deviation_products - ab) / (deviation_products + variance_floor)).mean((1, 2)), (
        (mean_a - mean_b) ** 2
    ).mean((1, 2))


def compute_perceptual_losses(reference: Any, decoded: Any, speech_band_powers: Any = None) -> Any:
    """Return losses of shape (3, items), each about 1 at 12 kbit/s.

    They are the PESQ disturbance and the spectrogram's structure errors at 12 ms and at 72 ms. Both
    structure errors ignore a constant high-frequency attenuation, which is audible, so they include
    the level error.
    """
    powers = [
        _compute_channel_powers(x) + 10 ** (_NOISE_FLOORS_DB / 10) for x in (reference, decoded)
    ]
    a, b = (_CHANNEL_WEIGHTS * jnp.log(x) for x in powers)
    fast_error, level_error = _compute_structure_errors(a, b, 8, 5, 1.95)
    # Zimtohrli normalises each signal by its spectrogram's maximum, and misaligns the signals if
    # the maxima differ.
    log_powers = a + _CHANNEL_WEIGHTS * (
        _NOISE_FLOOR_LOG_POWER - _NOISE_FLOORS_DB / 10 * np.log(10)
    )
    peak_error = (jax.nn.softmax(log_powers / 1.5, (1, 2)) * (a - b) ** 2).sum((1, 2))
    slow_a, slow_b = (jnp.log(_compute_local_means(x, 6, 3, 4)[:, ::2]) for x in powers)
    slow_error = _compute_structure_errors(slow_a, slow_b, 3, 3, 0.03)[0]
    return jnp.stack(
        [
            compute_disturbance(reference, decoded, speech_band_powers) / 0.8,
            80 * fast_error + 0.2 * peak_error + 0.4 * level_error,
            45 * slow_error + 0.4 * level_error,
        ]
    )
