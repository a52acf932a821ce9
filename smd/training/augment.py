"""Seeded data augmentation: reverberation, filtering, noise, compression and coding artefacts."""

from collections.abc import Sequence

import numpy as np
import soxr
from numpy.random import Generator
from scipy import fft

from smd.dsp.jit import Floats
from smd.inputs import FRAME_SAMPLES, RATE_HZ

_GRID_HZ = np.linspace(1, RATE_HZ / 2, 513)  # the design grid of the 64 ms FIR filters
_EPSILON = 1e-12


def db_to_gain(decibels: float) -> float:
    return float(10 ** (decibels / 20))


def draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def compute_frame_powers(samples: Floats) -> Floats:
    frames = samples[: len(samples) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    return np.asarray(np.vecdot(frames, frames) / FRAME_SAMPLES, np.float32)


def scale_to_active_level(samples: Floats, level_db: float) -> Floats:
    """Scale `samples` so that the frames within 30 dB of the loudest have mean power `level_db`."""
    powers = compute_frame_powers(samples)
    active = powers[powers >= 1e-3 * powers.max()]
    return samples * np.float32(db_to_gain(level_db) / np.sqrt(active.mean() + _EPSILON))


def draw_looped_excerpt(clip: Floats, rng: Generator, length: int) -> Floats:
    """Return `length` samples from a random offset, wrapping around if `clip` is shorter."""
    if len(clip) >= length:
        start = rng.integers(len(clip) - length + 1)
        return clip[start : start + length]
    return np.resize(np.roll(clip, rng.integers(len(clip))), length)


def convolve(samples: Floats, response: Floats, delay: int = 0) -> Floats:
    """Convolve with `response`, compensate `delay` samples and keep the input length."""
    size = fft.next_fast_len(len(samples) + len(response), real=True)
    spectrum = fft.rfft(samples, size) * fft.rfft(response.astype(np.float32), size)
    return np.asarray(fft.irfft(spectrum, size)[delay : delay + len(samples)])


def apply_frequency_response(samples: Floats, gains: Floats) -> Floats:
    """Apply a zero-phase filter with these `gains` at `_GRID_HZ`."""
    response = fft.fftshift(fft.irfft(gains))
    return convolve(samples, response * np.hanning(len(response)), len(response) // 2)


def draw_equaliser(rng: Generator, spread_db: float) -> Floats:
    """Draw smooth gains for `apply_frequency_response`, with a deviation of about `spread_db`."""
    knots = np.linspace(np.log(60), np.log(RATE_HZ / 2), rng.integers(3, 10))
    gains_db = rng.normal(0, spread_db, len(knots)) + rng.normal(0, spread_db / 3) * knots
    return np.asarray(10 ** (np.interp(np.log(_GRID_HZ), knots, gains_db - gains_db.mean()) / 20))


def _draw_band_pass(rng: Generator) -> Floats:
    """Draw the gains of a telephone band, or of a small loudspeaker or a low sample rate."""
    if rng.random() < 0.45:
        low_hz, high_hz = rng.uniform(180, 380), rng.uniform(3200, 3900)
    else:
        low_hz, high_hz = draw_log_uniform(rng, 20, 400), rng.uniform(2800, 8500)
    low_edge = 1 + (low_hz / _GRID_HZ) ** draw_log_uniform(rng, 4, 20)
    high_edge = 1 + (_GRID_HZ / high_hz) ** draw_log_uniform(rng, 8, 100)
    return np.asarray(1 / np.sqrt(low_edge * high_edge))


def draw_room_response(rng: Generator, decay_s: float, direct_db: float) -> Floats:
    """Draw an impulse plus a noise tail with RT60 `decay_s` and direct-to-reverberant ratio
    `direct_db`."""
    length = int(decay_s * RATE_HZ)
    decay = 10 ** (-3 * np.arange(length) / length)
    noise = rng.standard_normal(length)
    low_passed = np.convolve(noise, np.hanning(rng.integers(3, 12)), "same")
    # High frequencies decay faster.
    tail = decay * (decay**0.5 * noise + (1 - decay**0.5) * low_passed / low_passed.std())
    tail[: rng.integers(1, 400)] = 0
    tail *= db_to_gain(-direct_db) / np.linalg.norm(tail)
    tail[0] = 1
    return np.asarray(tail, np.float32)


def draw_background_noise(
    rng: Generator, length: int, noises: Sequence[Floats] = (), recorded_probability: float = 0.55
) -> Floats:
    """Draw an excerpt of one of `noises`, or coloured noise, sometimes with mains hum."""
    if len(noises) and rng.random() < recorded_probability:
        speed = draw_log_uniform(rng, 0.6, 1.6)
        recording = noises[int(rng.integers(len(noises)))]
        noise = draw_looped_excerpt(recording, rng, int(speed * length) + 4)
        return np.asarray(soxr.resample(noise, speed * RATE_HZ, RATE_HZ, "QQ")[:length])
    period = min(fft.next_fast_len(length, real=True), 4 * RATE_HZ)
    frequencies_hz = fft.rfftfreq(period, 1 / RATE_HZ)
    spectrum = rng.standard_normal(2 * len(frequencies_hz), np.float32).view(np.complex64)
    if rng.random() < 0.75:
        spectral_shape = draw_equaliser(rng, 3) * (_GRID_HZ + 50) ** -rng.uniform(0, 1.2)
        spectrum *= np.interp(frequencies_hz, _GRID_HZ, spectral_shape / spectral_shape.max())
    if rng.random() < 0.2:
        harmonics = np.arange(1, rng.integers(2, 12))
        bins = (harmonics * rng.choice([50, 60]) * period / RATE_HZ).astype(int)
        spectrum[bins] *= draw_log_uniform(rng, 20, 1e5) * rng.random(len(bins)) / harmonics
    noise = np.resize(fft.irfft(spectrum, period), length)
    if rng.random() < 0.3:  # slow amplitude modulation
        modulation = np.exp(
            rng.normal(0, 0.5, int(length / RATE_HZ * draw_log_uniform(rng, 0.5, 6)) + 2)
        )
        noise *= np.interp(np.arange(length), np.linspace(0, length, len(modulation)), modulation)
    return noise


def compress_dynamic_range(samples: Floats, rng: Generator) -> Floats:
    """Apply a broadcast compressor with a random threshold, ratio and release time."""
    powers = compute_frame_powers(samples)
    release = np.exp(-np.arange(40) / draw_log_uniform(rng, 1, 12))
    envelope = np.convolve(powers, release)[: len(powers)]
    threshold = envelope.max() * db_to_gain(-2 * rng.uniform(10, 35)) + _EPSILON
    gains = (1 + envelope / threshold) ** -rng.uniform(0.2, 0.45)
    centres = (np.arange(len(powers)) + 0.5) * FRAME_SAMPLES
    return samples * np.asarray(np.interp(np.arange(len(samples)), centres, gains), np.float32)


def _simulate_transform_codec(samples: Floats, rng: Generator) -> Floats:
    """Quantise each band of a block DCT coarsely, which adds spectral holes and noise."""
    block_size = int(rng.choice([320, 512, 1024]))
    bands = fft.dct(np.pad(samples, (0, -len(samples) % block_size)).reshape(-1, block_size))
    bands = bands.reshape(len(bands), -1, 32)
    band_rms = np.sqrt(np.vecdot(bands, bands) / 32)[..., None] + _EPSILON
    steps = rng.uniform(0.2, 1.0) * band_rms**0.8 * band_rms.max(axis=1, keepdims=True) ** 0.2
    coded = fft.idct((np.round(bands / steps) * steps).reshape(-1, block_size))
    return np.asarray(coded.ravel()[: len(samples)], np.float32)


def augment_audio(
    samples: Floats, rng: Generator, noises: Sequence[Floats] = (), min_snr_db: float = 4
) -> Floats:
    """Apply a random chain of degradations to 16 kHz `samples`, keeping length and alignment.

    `noises` are recordings to use as backgrounds, in addition to synthetic noise.
    """
    if len(samples) < FRAME_SAMPLES:
        return samples
    if rng.random() < 0.3:
        room = draw_room_response(rng, draw_log_uniform(rng, 0.15, 1.3), rng.uniform(-5, 14))
        samples = convolve(samples, room)
    gains = draw_equaliser(rng, rng.uniform(0, 6))
    band_pass = _draw_band_pass(rng) if rng.random() < 0.35 else np.ones_like(gains)
    adds_noise, noise_is_limited = rng.random() < 0.45, rng.random() < 0.5
    noise: Floats | int = 0
    if adds_noise:
        noise = draw_background_noise(rng, len(samples), noises)
        noise = scale_to_active_level(noise, -rng.uniform(min_snr_db, min_snr_db + 32))
    if noise_is_limited:
        samples, noise = scale_to_active_level(samples, 0) + noise, 0
    samples = scale_to_active_level(apply_frequency_response(samples, gains * band_pass), 0) + noise
    if rng.random() < 0.25:
        samples = compress_dynamic_range(samples, rng)
    if rng.random() < 0.08:
        samples = np.tanh(scale_to_active_level(samples, rng.uniform(-12, 0)))
    if rng.random() < 0.12:
        samples = _simulate_transform_codec(samples, rng)
    samples = np.clip(scale_to_active_level(samples, rng.uniform(-52, -10)), -1, 1)
    if rng.random() < 0.7:
        samples = np.asarray(np.round(samples * 2**15) / 2**15, np.float32)
    if rng.random() < 0.04:
        samples = samples + np.float32(rng.normal(0, 0.05))
    return samples
