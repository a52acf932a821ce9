"""Synthesises 10 s clips of tonal or periodic noise, which is easily misclassified as music."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from smd.dsp.jit import Floats
from smd.inputs import RATE_HZ
from smd.training.ambient_noise import (
    CLIP_SAMPLES,
    TIMES_S,
    draw_modulation,
    integrate_phase,
    synthesise_impact,
)
from smd.training.augment import (
    apply_frequency_response,
    convolve,
    draw_background_noise,
    draw_equaliser,
    draw_log_uniform,
    draw_room_response,
    scale_to_active_level,
)

_WAVETABLE_SIZE = 2048
_MAINS_HZ = (50, 60, 100, 120)


def _synthesise_harmonics(rng: Generator, pitches_hz: np.ndarray) -> Floats:
    """Synthesise a random harmonic spectrum with the fundamental contour `pitches_hz`."""
    harmonics = np.arange(1, np.clip(RATE_HZ / 2 / pitches_hz.max(), 2, 200), dtype=np.float32)
    amplitudes = harmonics ** -rng.uniform(0.3, 2.5) * np.exp(rng.normal(0, 1, len(harmonics)))
    spectrum = np.append(0, amplitudes * np.exp(2j * np.pi * rng.random(len(harmonics))))
    wavetable = np.fft.irfft(spectrum, _WAVETABLE_SIZE)
    table_positions = integrate_phase(pitches_hz) * (_WAVETABLE_SIZE / 2 / np.pi)
    return np.asarray(np.interp(table_positions, np.arange(_WAVETABLE_SIZE), wavetable), np.float32)


def _synthesise_drone(rng: Generator) -> Floats:
    """Transformers, refrigerators, fans and turbines: a few nearly stationary tones."""
    speed = draw_modulation(rng, draw_log_uniform(rng, 0.1, 20), draw_log_uniform(rng, 1e-4, 0.02))
    pitch_hz = rng.choice(_MAINS_HZ) if rng.random() < 0.4 else draw_log_uniform(rng, 20, 400)
    drone = scale_to_active_level(_synthesise_harmonics(rng, pitch_hz * speed), 0)
    for _ in range(rng.integers(5)):
        partial = np.sin(integrate_phase(draw_log_uniform(rng, 100, 6000) * speed))
        drone += scale_to_active_level(
            partial * draw_modulation(rng, draw_log_uniform(rng, 1, 30), 0.3), -rng.uniform(0, 25)
        )
    modulation = rng.random() ** 2 * np.sin(integrate_phase(draw_log_uniform(rng, 0.5, 30) * speed))
    return np.asarray(drone * np.exp(modulation))


def _synthesise_mechanism(rng: Generator) -> Floats:
    """Rails, clocks, pumps and presses: the same impacts in each cycle, on no metrical grid."""
    speed = draw_modulation(rng, 0.3, draw_log_uniform(rng, 0.002, 0.1))
    cycles = np.cumsum(speed, dtype=float) / RATE_HZ / draw_log_uniform(rng, 0.1, 2.5)
    sound, amplitude_spread = np.zeros(CLIP_SAMPLES, np.float32), rng.uniform(0, 0.6)
    for _ in range(rng.integers(1, 5)):
        impulses = np.diff(np.floor(cycles + rng.random()), append=0).clip(0).astype(np.float32)
        impulses[impulses > 0] = np.exp(rng.normal(0, amplitude_spread, np.count_nonzero(impulses)))
        impact = synthesise_impact(rng, draw_log_uniform(rng, 2e-3, 0.1), rng.random() ** 2)
        sound += scale_to_active_level(
            apply_frequency_response(convolve(impulses, impact), draw_equaliser(rng, 8)),
            rng.normal(0, 4),
        )
    return sound


def _synthesise_traffic(rng: Generator) -> Floats:
    """An engine of varying speed, sometimes with a horn or a siren."""
    speed = draw_modulation(rng, draw_log_uniform(rng, 0.1, 1), rng.uniform(0.03, 0.35))
    engine = _synthesise_harmonics(rng, draw_log_uniform(rng, 25, 250) * speed) * draw_modulation(
        rng, 60, rng.random() / 2
    )
    sound = scale_to_active_level(engine * draw_modulation(rng, 0.4, 0.7), 0)
    if rng.random() < 0.5:
        siren_modulation = rng.uniform(0.1, 0.4) * np.sin(
            2 * np.pi * draw_log_uniform(rng, 0.1, 4) * TIMES_S
        )
        is_horn = rng.random() < 0.6
        signal = _synthesise_harmonics(
            rng, draw_log_uniform(rng, 300, 1100) * np.exp(siren_modulation * (not is_horn))
        )
        gate = np.clip(20 * (draw_modulation(rng, 2, 0.5) - 1.3), 0, 1) if is_horn else 1
        sound += scale_to_active_level(signal, rng.uniform(-12, 8)) * gate
    return sound


def _synthesise_animal_calls(rng: Generator) -> Floats:
    """Frogs, owls, dogs and songbirds: each source repeats one call, in bursts."""
    sound = np.zeros(CLIP_SAMPLES, np.float32)
    for _ in range(rng.integers(1, 4)):
        call_rates_hz = draw_log_uniform(rng, 0.4, 8) * draw_modulation(
            rng, 2, rng.uniform(0.05, 0.5)
        )
        cycles = integrate_phase(call_rates_hz) / 2 / np.pi
        progress = np.minimum(cycles / rng.uniform(0.15, 0.8), 1)
        pitch_contour = np.interp(
            progress, np.linspace(0, 1, 4), rng.normal(0, rng.uniform(0.03, 0.3), 4)
        )
        pitches_hz = (
            draw_log_uniform(rng, 250, 4500)
            * np.exp(pitch_contour)
            * draw_modulation(rng, 50, 0.02)
        )
        modulation = 1 + rng.integers(2) * np.sin(
            2 * np.pi * draw_log_uniform(rng, 15, 120) * TIMES_S
        )
        calls = (
            _synthesise_harmonics(rng, pitches_hz.clip(0, 7500))
            * np.sin(np.pi * progress)
            * modulation
        )
        sound += scale_to_active_level(calls * draw_modulation(rng, 0.7, 1), -rng.uniform(0, 12))
    return sound


def _loop_recording(rng: Generator, recordings: Sequence[Floats]) -> Floats:
    """Loop a short excerpt, as games and sound libraries do."""
    period = int(RATE_HZ * draw_log_uniform(rng, 0.4, 5))
    return np.resize(
        draw_background_noise(rng, period, recordings, recorded_probability=1), CLIP_SAMPLES
    )


def synthesise_tonal_noise(rng: Generator, recordings: Sequence[Floats]) -> Floats:
    """Mix one or two of the above sources with background noise, sometimes with reverberation."""
    sound = np.zeros(CLIP_SAMPLES, np.float32)
    for _ in range(1 + (rng.random() < 0.3)):
        if rng.random() < 0.2:
            layer = _loop_recording(rng, recordings)
        else:
            layer = (
                _synthesise_drone,
                _synthesise_mechanism,
                _synthesise_traffic,
                _synthesise_animal_calls,
            )[rng.integers(4)](rng)
        sound += scale_to_active_level(
            apply_frequency_response(layer, draw_equaliser(rng, 6)), -rng.uniform(0, 8)
        )
    if rng.random() < 0.5:
        sound = convolve(sound, draw_room_response(rng, rng.uniform(0.2, 1.5), rng.uniform(-8, 10)))
    background = scale_to_active_level(
        draw_background_noise(rng, CLIP_SAMPLES, recordings, 0.7), rng.triangular(-30, -6, 6)
    )
    return scale_to_active_level(scale_to_active_level(sound, 0) + background, -26)
