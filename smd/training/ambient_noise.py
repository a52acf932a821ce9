"""Synthesises varied ambient noise from a few noise recordings, speech and random signals.

A network trained on only a few noises overfits them, and classifies any other as music.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from smd.dsp.jit import Floats
from smd.inputs import RATE_HZ
from smd.training.augment import (
    apply_frequency_response,
    convolve,
    draw_background_noise,
    draw_equaliser,
    draw_log_uniform,
    draw_room_response,
    scale_to_active_level,
)

_CLIP_SECONDS = 10
CLIP_SAMPLES = _CLIP_SECONDS * RATE_HZ
TIMES_S = np.arange(CLIP_SAMPLES, dtype=np.float32) / RATE_HZ

type SpeechSource = Callable[[Generator, int], Floats]  # returns that many samples of speech


def draw_modulation(rng: Generator, rate_hz: float, spread: float) -> Floats:
    """Draw a piecewise linear factor around 1, with `rate_hz` log-normal knots per second."""
    knots = np.exp(rng.normal(0, spread, int(rate_hz * _CLIP_SECONDS) + 2))
    return np.asarray(
        np.interp(TIMES_S, np.linspace(0, _CLIP_SECONDS, len(knots)), knots), np.float32
    )


def integrate_phase(frequencies_hz: Floats) -> Floats:
    """Return the phase in radians for these instantaneous frequencies."""
    cycles = np.cumsum(frequencies_hz, dtype=float) / RATE_HZ
    return np.asarray(2 * np.pi * (cycles - np.floor(cycles)), np.float32)


def _draw_impulses(rng: Generator, rate_hz: float) -> Floats:
    """Draw impulses of random amplitude at random times, `rate_hz` per second."""
    impulses, count = np.zeros(CLIP_SAMPLES, np.float32), int(rate_hz * _CLIP_SECONDS) + 1
    amplitudes = rng.normal(size=count) * rng.exponential(1, count)
    impulses[rng.integers(CLIP_SAMPLES, size=count)] = amplitudes
    return impulses


def synthesise_impact(rng: Generator, decay_s: float, mode_gain: float) -> Floats:
    """Synthesise a struck object: a noise burst and a few inharmonic modes."""
    times_s = TIMES_S[: int(5 * decay_s * RATE_HZ) + 8]
    modes_hz = [draw_log_uniform(rng, 150, 7500) for _ in range(rng.integers(1, 7))]
    modes = np.sin(2 * np.pi * np.outer(modes_hz, times_s)).sum(axis=0)
    burst = rng.standard_normal(len(times_s)) * np.exp(-2 * times_s / decay_s)
    return np.asarray(burst + mode_gain * modes * np.exp(-times_s / decay_s), np.float32)


def _synthesise_rain(rng: Generator) -> Floats:
    """Drops, or the crackle of a fire."""
    rate_hz = draw_log_uniform(rng, 4, 600)
    drops = [
        convolve(
            _draw_impulses(rng, rate_hz),
            synthesise_impact(rng, draw_log_uniform(rng, 3e-4, 6e-3), rng.random()),
        )
        for _ in range(3)
    ]
    return np.asarray(np.sum(drops, axis=0))


def _synthesise_clatter(rng: Generator) -> Floats:
    """Dishes, doors, tools and footsteps."""
    rate_hz = draw_log_uniform(rng, 0.1, 1.5)
    objects = [
        convolve(
            _draw_impulses(rng, rate_hz),
            synthesise_impact(rng, draw_log_uniform(rng, 4e-3, 0.08), rng.random()),
        )
        for _ in range(5)
    ]
    background = scale_to_active_level(draw_background_noise(rng, CLIP_SAMPLES), -15)
    return scale_to_active_level(np.sum(objects, axis=0), 0) + background


def _synthesise_wind(rng: Generator) -> Floats:
    """Noise bands whose centre frequency and level follow a common modulation."""
    gusts = draw_modulation(rng, draw_log_uniform(rng, 0.3, 3), 0.25)
    wind = np.zeros(CLIP_SAMPLES, np.float32)
    for _ in range(rng.integers(1, 4)):
        centre_hz = draw_log_uniform(rng, 80, 1800)
        window = np.hanning(int(RATE_HZ / centre_hz * draw_log_uniform(rng, 2, 40)))
        response = np.asarray(window / np.linalg.norm(window), np.float32)
        band = convolve(rng.standard_normal(CLIP_SAMPLES, np.float32), response)
        wind += band * np.sin(integrate_phase(centre_hz * gusts ** rng.random()))
    background = draw_background_noise(rng, CLIP_SAMPLES)
    return (wind + scale_to_active_level(background, -rng.uniform(0, 20))) * gusts**2


def _synthesise_machine(rng: Generator) -> Floats:
    """An engine, a fan or wheels on rails: a harmonic tone and amplitude-modulated noise."""
    speed = draw_modulation(rng, draw_log_uniform(rng, 0.1, 2), draw_log_uniform(rng, 0.002, 0.08))
    phase = integrate_phase(draw_log_uniform(rng, 15, 160) * speed)
    drone: Floats = np.sum([rng.random() ** 3 * np.sin(k * phase) for k in range(1, 16)], axis=0)
    modulation = np.exp(
        rng.uniform(0, 1.2) * np.sin(integrate_phase(draw_log_uniform(rng, 1, 40) * speed))
    )
    drone = scale_to_active_level(drone, rng.uniform(-18, 3))
    return drone + scale_to_active_level(draw_background_noise(rng, CLIP_SAMPLES) * modulation, 0)


def _synthesise_chirps(rng: Generator) -> Floats:
    """Birds and insects: bursts of high-frequency chirps."""
    pitch_hz = draw_log_uniform(rng, 1800, 5500) * draw_modulation(
        rng, draw_log_uniform(rng, 4, 40), rng.random() / 5
    )
    chirp_rates_hz = draw_log_uniform(rng, 2, 40) * draw_modulation(rng, 2, 0.2)
    chirps = np.maximum(np.sin(integrate_phase(chirp_rates_hz)), 0) ** 2
    calls = (
        np.sin(integrate_phase(pitch_hz))
        * chirps
        * draw_modulation(rng, draw_log_uniform(rng, 0.5, 4), 1.2)
    )
    background = draw_background_noise(rng, CLIP_SAMPLES)
    return scale_to_active_level(calls, 0) + scale_to_active_level(background, -rng.uniform(0, 20))


def synthesise_handling_noise(rng: Generator, length: int) -> Floats:
    """Low-frequency transients, from breath on a microphone or impacts on its stand."""
    impulses = _draw_impulses(rng, draw_log_uniform(rng, 0.3, 3))
    times_s = TIMES_S[: RATE_HZ // 4]
    resonance = np.sin(2 * np.pi * draw_log_uniform(rng, 25, 140) * times_s)
    return np.resize(
        convolve(impulses, resonance * np.exp(-times_s / draw_log_uniform(rng, 0.01, 0.05))), length
    )


def _synthesise_babble(rng: Generator, speech_source: SpeechSource) -> Floats:
    count = int(draw_log_uniform(rng, 6, 24))
    crowd = np.sum(
        [scale_to_active_level(speech_source(rng, CLIP_SAMPLES), 0) for _ in range(count)], axis=0
    )
    return convolve(crowd, draw_room_response(rng, rng.uniform(0.4, 1.2), rng.uniform(-10, 0)))


def synthesise_crowd(rng: Generator, speech_source: SpeechSource) -> Floats:
    """Synthesise 10 s of a crowded room. Some voices are prominent, but all are reverberant."""
    voices = [
        scale_to_active_level(speech_source(rng, CLIP_SAMPLES), -rng.uniform(0, 12))
        for _ in range(int(draw_log_uniform(rng, 3, 14)))
    ]
    room = draw_room_response(rng, rng.uniform(0.3, 1.2), rng.uniform(-10, 3))
    clatter = scale_to_active_level(_synthesise_clatter(rng), rng.uniform(-18, 2))
    sound = convolve(scale_to_active_level(np.sum(voices, axis=0), 0) + clatter, room)
    background = draw_background_noise(rng, CLIP_SAMPLES)
    background = scale_to_active_level(background, -26 - rng.uniform(-4, 12))
    return scale_to_active_level(sound, -26) + background


def _draw_noise_layer(
    rng: Generator, recordings: Sequence[Floats], speech_source: SpeechSource
) -> Floats:
    choice = rng.random()
    if choice < 0.45:
        noise = draw_background_noise(rng, CLIP_SAMPLES, recordings, recorded_probability=1)
        noise = noise[::-1] if rng.random() < 0.3 else noise
    elif choice < 0.57:
        noise = _synthesise_babble(rng, speech_source)
    else:
        noise = (
            _synthesise_rain,
            _synthesise_clatter,
            _synthesise_wind,
            _synthesise_machine,
            _synthesise_chirps,
        )[rng.integers(5)](rng)
    return apply_frequency_response(noise, draw_equaliser(rng, rng.uniform(1, 9)))


def synthesise_ambience(
    rng: Generator, recordings: Sequence[Floats], speech_source: SpeechSource
) -> Floats:
    """Synthesise 10 s of up to three simultaneous noises, sometimes with reverberation."""
    layers = [
        scale_to_active_level(
            _draw_noise_layer(rng, recordings, speech_source), -rng.uniform(0, 12)
        )
        for _ in range(rng.integers(1, 4))
    ]
    noise = np.sum(layers, axis=0)
    if rng.random() < 0.35:
        noise = convolve(noise, draw_room_response(rng, rng.uniform(0.2, 1.5), rng.uniform(-8, 6)))
    return scale_to_active_level(noise, -26)
