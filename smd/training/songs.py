"""Synthesises rap and half-spoken song from speech, matched to the beat and key of any music.

The same processing is applied to speech without a beat, so that only timing and pitch predict the
class.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import fft, signal

from smd.dsp.jit import Floats, Records
from smd.inputs import RATE_HZ
from smd.training.augment import (
    compress_dynamic_range,
    compute_frame_powers,
    convolve,
    db_to_gain,
    draw_log_uniform,
    draw_room_response,
    scale_to_active_level,
)
from smd.training.synthetic_vocals import (
    MAJOR_SCALE,
    STEP_SAMPLES,
    Curve,
    compute_pitch_periods,
    generate_melody,
    resynthesise_psola,
    smooth_curve,
)

_TICKS_HZ = 4.3, 8.6  # a tick (tatum) is the shortest common note, about one fast syllable
_BAR_TICKS = 16
_CONSONANT_STEPS = 6  # steps kept before a vowel's onset
_DRUM_TIMES_S = np.arange(RATE_HZ // 2, dtype=np.float32) / RATE_HZ


class BeatLoop(NamedTuple):
    samples: Floats  # they begin on a tick
    tick_samples: int


def _estimate_tick(music: Floats) -> tuple[int, int]:
    """Return the period and the first position, in samples, of the strongest onset periodicity."""
    levels = (
        compute_frame_powers(np.diff(music, prepend=0)) ** 0.3
        + 0.3 * compute_frame_powers(music) ** 0.3
    )
    onsets = np.maximum(np.diff(levels, prepend=levels[0]), 0)
    frame, size = len(music) // len(levels), 1 << 15
    spectrum = fft.rfft(onsets - onsets.mean(), size)
    bins = np.arange(*(int(hz * size * frame / RATE_HZ) for hz in _TICKS_HZ))
    best_bin = bins[np.argmax(sum(abs(spectrum[bins * k // 4]) for k in (1, 2, 4, 8)))]
    period = size * frame / best_bin
    strongest_multiple = max((2, 4), key=lambda k: abs(spectrum[best_bin * k // 4]))
    first = (
        -np.angle(spectrum[best_bin * strongest_multiple // 4])
        / (2 * np.pi)
        * 4
        / strongest_multiple
        % 1
    )
    return round(period), round(first * period)


def loop_bars(music: Floats, rng: Generator, length: int) -> BeatLoop:
    """Loop a whole number of bars of `music` (at least 10 s) to `length` samples."""
    tick, first = _estimate_tick(music)
    bars = rng.integers((len(music) - first) // (tick * _BAR_TICKS)) + 1
    return BeatLoop(np.resize(music[first : first + bars * _BAR_TICKS * tick], length), tick)


def _synthesise_drum(
    rng: Generator, hz: float, decay_s: float, noise_fraction: float, difference_order: int
) -> Floats:
    """A falling tone plus a noise burst, high-passed by `difference_order` differences."""
    times_s = _DRUM_TIMES_S[: int(6 * decay_s * RATE_HZ)]
    cycles = hz * (times_s - rng.uniform(0, 0.06) * np.exp(-times_s / 0.02))
    burst = (
        np.diff(rng.standard_normal(len(times_s) + difference_order), difference_order)
        / 1.6**difference_order
    )
    sound = (1 - noise_fraction) * np.sin(2 * np.pi * cycles) + noise_fraction * burst
    return np.asarray(
        np.tanh(draw_log_uniform(rng, 0.5, 3) * sound * np.exp(-times_s / decay_s)), "f"
    )


def synthesise_drum_pattern(rng: Generator, tick: int, length: int) -> Floats:
    """Loop two bars of a kick, a snare or a clap, and usually a hi-hat. `tick` is in samples."""
    ticks = np.arange(2 * _BAR_TICKS)
    kicks = (ticks % 16 == 0) | (rng.random(len(ticks)) < rng.random() / np.where(ticks % 2, 6, 2))
    snares = ticks % 8 == 4 if rng.random() < 0.75 else ticks % 16 == 8
    hats = (ticks % rng.choice([1, 2, 2, 4]) == 0) & (rng.random() < 0.8)
    parts = (
        (
            kicks,
            _synthesise_drum(rng, rng.uniform(40, 80), draw_log_uniform(rng, 0.03, 0.2), 0.01, 0),
            0,
        ),
        (
            snares,
            _synthesise_drum(
                rng, rng.uniform(150, 400), draw_log_uniform(rng, 0.015, 0.09), 0.6, 0
            ),
            4,
        ),
        (hats, _synthesise_drum(rng, 5000, draw_log_uniform(rng, 0.006, 0.04), 1, 3), 16),
    )
    bars = np.zeros(len(ticks) * tick + len(_DRUM_TIMES_S), np.float32)
    for pattern, sound, attenuation_db in parts:
        sound = sound * db_to_gain(rng.normal(-attenuation_db, 4))
        for start in tick * ticks[pattern]:
            bars[start : start + len(sound)] += sound
    bars[: len(_DRUM_TIMES_S)] += bars[len(ticks) * tick :]
    return np.resize(bars[: len(ticks) * tick], length)


def estimate_tonic_octaves(music: Floats) -> float:
    """Return the tonic of the major scale with the most energy, as the fraction of log2(Hz)."""
    size = RATE_HZ // 2
    blocks = music[: min(len(music) // size, 12) * size].reshape(-1, size)
    magnitudes = abs(fft.rfft(blocks * np.hanning(size).astype("f"))).sum(axis=0)[50:800]
    chroma_bins = np.round(120 * np.log2(2 * np.arange(50, 800))).astype(int) % 120
    chroma = smooth_curve(np.tile(np.bincount(chroma_bins, magnitudes**2, 120), 3), 2)[120:]
    return float(np.argmax(chroma[np.arange(120)[:, None] + 10 * MAJOR_SCALE].sum(axis=1)) / 120)


def _detect_syllables(speech: Floats, periods: Curve) -> tuple[np.ndarray, np.ndarray]:
    """Return each vowel's onset step, and the steps until the next onset or a pause."""
    steps = speech[: len(periods) * STEP_SAMPLES].reshape(-1, STEP_SAMPLES)
    loudness = smooth_curve(np.cbrt(np.vecdot(steps, steps)), 3)
    rises = np.gradient(loudness) * (
        np.roll(smooth_curve((periods > 0).astype(float), 3), -3) > 0.3
    )
    onsets = signal.find_peaks(rises, height=0.12 * rises.max(), distance=14)[0]
    onsets = onsets[onsets > _CONSONANT_STEPS]
    return onsets[:-1], np.minimum(np.diff(onsets), 44)


def _quantise_onsets(
    lengths: np.ndarray, rng: Generator, tick_steps: float, stretch: float
) -> Curve:
    """Return each syllable's start in steps: on a tick, with a rest at the end of most lines."""
    ticks = np.maximum(
        np.round(stretch * lengths / tick_steps + rng.normal(0, 0.2, len(lengths))), 1
    )
    line_ticks, starts, position = _BAR_TICKS * rng.choice([1, 1, 2]), [], 0
    for count in ticks.astype(int):
        starts.append(position)
        position += count
        if position % line_ticks >= line_ticks - rng.integers(1, 6):
            position += -position % line_ticks
    return np.asarray(
        tick_steps * np.array(starts) + rng.normal(0, rng.uniform(1, 4.5), len(starts))
    )


def _splice_syllables(
    speech: Floats, onsets: np.ndarray, lengths: np.ndarray, starts: Curve
) -> Floats:
    out = np.zeros(int(starts[-1] + 64) * STEP_SAMPLES, np.float32)
    ramp = np.linspace(0, 1, STEP_SAMPLES, dtype=np.float32)
    for onset, steps, start in zip(onsets, lengths, starts, strict=True):
        piece = speech[(onset - _CONSONANT_STEPS) * STEP_SAMPLES :][: (steps + 1) * STEP_SAMPLES]
        piece = piece.copy()
        piece[: len(ramp)] *= ramp
        piece[-len(ramp) :] *= ramp[::-1]
        out[int(start * STEP_SAMPLES) :][: len(piece)] += piece
    return out


def _apply_intonation(
    spoken_periods: Curve,
    syllable: np.ndarray,
    rng: Generator,
    tonic: float | None,
    flatness: float,
) -> Curve:
    """Return periods in which the fraction `flatness` of the intonation is replaced by a melody on
    `tonic`, or by a constant pitch if that is None."""
    median_period = np.median(spoken_periods[spoken_periods > 0])
    octaves = np.log2(RATE_HZ / np.where(spoken_periods > 0, spoken_periods, median_period))
    centre = np.median(octaves)
    inflection = (1 - flatness) * (octaves - centre).clip(-0.6, 0.6)
    centre += rng.uniform(-0.1, 0.45)
    notes = np.zeros(syllable[-1] + 1)
    if tonic is not None:
        melody = generate_melody(rng, 1)
        notes = np.array([next(melody)[0] for _ in notes])[
            np.arange(len(notes)) // rng.integers(1, 4)
        ]
        notes = notes + rng.normal(0, rng.uniform(0, 0.3), len(notes))
        centre = tonic + np.round(centre - tonic)
    octaves = centre + inflection + smooth_curve(notes[syllable] / 12, int(rng.integers(2, 7)))
    return np.asarray(np.clip(RATE_HZ / 2**octaves, 24, 320) * (spoken_periods > 0))


def synthesise_rhythmic_vocals(
    speech: Floats,
    frames: Records,
    rng: Generator,
    tick_samples: int | None,
    tonic: float | None = None,
) -> Floats | None:
    """Retime `speech` to ticks of `tick_samples`: rap, or singing if `tonic` is given too.

    If `tick_samples` is None, the result is still speech. Returns None with under 8 syllables.
    """
    source_periods = compute_pitch_periods(frames)
    onsets, lengths = _detect_syllables(speech, source_periods)
    if len(onsets) < 8:
        return None
    stretch = rng.uniform(0.65, 1.1) if tonic is None else rng.uniform(0.8, 1.8)
    if tick_samples:
        starts = _quantise_onsets(lengths, rng, tick_samples / STEP_SAMPLES, stretch)
        starts += tick_samples / STEP_SAMPLES * 2 - _CONSONANT_STEPS
    else:
        starts = np.cumsum(np.diff(onsets, prepend=0) * rng.uniform(0.7, 1.25, len(onsets)))
    slots = np.maximum(np.diff(starts, append=starts[-1] + lengths[-1]), 2)
    if tonic is None and rng.random() < 0.5:
        return _splice_syllables(speech, onsets, np.minimum(lengths, slots.astype(int)), starts)
    position = np.arange(int(starts[-1] + slots[-1]))
    syllable = np.maximum(np.searchsorted(np.maximum.accumulate(starts), position, "right") - 1, 0)
    progress = (position - starts[syllable]) / np.minimum(slots, 1.6 * stretch * lengths)[syllable]
    source_steps = (onsets - _CONSONANT_STEPS)[syllable] + progress.clip(0, 1) * lengths[syllable]
    periods = source_periods[source_steps.astype(int)]
    if tick_samples and periods.any():
        flatness = rng.uniform(0, 0.7) if tonic is None else rng.uniform(0.45, 1)
        periods = _apply_intonation(periods, syllable, rng, tonic, flatness)
    gate = np.repeat(smooth_curve(1.0 * ((progress >= 0) & (progress <= 1)), 1), STEP_SAMPLES)
    voice = resynthesise_psola(speech, source_periods, source_steps, periods)
    return voice * gate.astype(np.float32)


def apply_vocal_effects(voice: Floats, rng: Generator, tick_samples: int) -> Floats:
    """Apply random compression, doubling, echo and reverberation to a lead vocal."""
    voice = compress_dynamic_range(voice, rng) if rng.random() < 0.7 else voice
    if rng.random() < 0.25:
        voice = voice + np.float32(rng.uniform(0.2, 0.8)) * np.roll(voice, rng.integers(150, 600))
    if rng.random() < 0.2:
        echo = np.roll(voice, tick_samples * rng.integers(1, 5))
        voice = voice + np.float32(rng.uniform(0.1, 0.35)) * echo
    if rng.random() < 0.35:
        voice = convolve(voice, draw_room_response(rng, rng.uniform(0.4, 2), rng.uniform(3, 16)))
    return scale_to_active_level(voice, 0)
