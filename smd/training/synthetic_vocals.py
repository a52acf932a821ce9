"""Synthesises singing, rap and new voices from speech; open corpora have few singers and no rap.

Pitch and timing are modified by pitch-synchronous overlap-add (PSOLA), which preserves the
formants. Speech is processed too, so that the artefacts do not predict the class.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import lfilter

from smd.dsp.jit import Floats, Ints, Records, kernel
from smd.inputs import FRAME_SAMPLES, RATE_HZ
from smd.training.augment import (
    compress_dynamic_range,
    compute_frame_powers,
    draw_log_uniform,
    scale_to_active_level,
)

STEP_SAMPLES = FRAME_SAMPLES // 2  # the hop of the pitch analysis
_STEPS_PER_SECOND = RATE_HZ / STEP_SAMPLES
_UNVOICED_PERIOD = 80
_MARGIN_SAMPLES = 400  # more than the longest period
MAJOR_SCALE = np.array([0, 2, 4, 5, 7, 9, 11])
_MIN_VOWEL_STEPS = 6

type Curve = NDArray[np.float64]  # a value per step


def generate_melody(rng: Generator, beat_s: float) -> Iterator[tuple[int, float]]:
    """Yield (semitones from the centre, seconds) indefinitely: a random walk on a major scale."""
    degree = 0
    while True:
        degree = int(np.clip(degree + round(rng.laplace(-0.2 * degree, 1.3)), -5, 6))
        length_s = beat_s * rng.choice([1, 1, 1, 2, 2, 3, 4, 6])
        yield int(12 * (degree // 7) + MAJOR_SCALE[degree % 7]), length_s


@kernel
def _place_pitch_marks(marks: Ints, samples: Floats, periods: Curve) -> int:
    """Write each period's peak position to `marks` and return the count. Period 0 is unvoiced."""
    count, position = 0, _MARGIN_SAMPLES
    while position < len(periods) * STEP_SAMPLES - 2 * _MARGIN_SAMPLES:
        marks[count] = position
        count += 1
        period = int(periods[position // STEP_SAMPLES])
        position += period if period else _UNVOICED_PERIOD
        for candidate in range(position - period // 8, position + period // 8):
            if samples[candidate] > samples[position]:
                position = candidate
    return count


@kernel
def _overlap_add(
    out: Floats, samples: Floats, marks: Ints, mark_indices: Ints, periods: Curve
) -> None:
    """In step s, repeat the pulse at marks[mark_indices[s]] with period periods[s], or with its own
    period if that is 0."""
    position = float(_MARGIN_SAMPLES)
    while position < len(out) - _MARGIN_SAMPLES:
        step, integer_position = int(position) // STEP_SAMPLES, int(position)
        pulse = mark_indices[step]
        mark, width = marks[pulse], marks[pulse + 1] - marks[pulse]
        period = periods[step] if periods[step] else float(width)
        if not periods[step]:  # repeating the same unvoiced grain would add periodicity
            mark += (integer_position * 7919) % _UNVOICED_PERIOD - _UNVOICED_PERIOD // 2
        width = min(width, int(2 * period), _MARGIN_SAMPLES - _UNVOICED_PERIOD)
        fraction = position - integer_position
        for n in range(1 - width, width):
            ramp = 1 - abs(n) / width
            value = (1 - fraction) * samples[mark + n] + fraction * samples[mark + n - 1]
            out[integer_position + n] += ramp * ramp * (3 - 2 * ramp) * value
        position += period


def compute_pitch_periods(frames: Records) -> Curve:
    """Return the period in samples for each step, or 0 where it is unvoiced or of low level."""
    loud = frames["level_db"] > frames["level_db"].max() - 28
    voiced = (frames["pitch_correlation"][:, 1:] > 0.65) & loud[:, None]
    return np.asarray(frames["pitch_lag"][:, 1:] * voiced, float).ravel()


def resynthesise_psola(
    samples: Floats, source_periods: Curve, source_steps: Curve, periods: Curve
) -> Floats:
    """Synthesise step s from `samples` at source_steps[s], with period periods[s]."""
    marks = np.empty(len(samples) // 16, np.int32)
    marks = marks[: _place_pitch_marks(marks, samples, source_periods)]
    mark_indices = np.searchsorted(marks[:-2], source_steps * STEP_SAMPLES).astype(np.int32)
    out = np.zeros(len(periods) * STEP_SAMPLES, np.float32)
    _overlap_add(out, samples, marks, mark_indices, periods)
    return out


def smooth_curve(curve: Curve, steps: int) -> Curve:
    window = np.hanning(2 * steps + 3)
    return np.convolve(np.pad(curve, steps + 1, "edge"), window / window.sum(), "valid")


def modify_prosody(speech: Floats, frames: Records, rng: Generator) -> Floats:
    """Change the mean pitch, the pitch range and the tempo of `speech` (at least 1 s)."""
    source_periods = compute_pitch_periods(frames)
    source_steps = np.arange(0, len(source_periods) - 1, draw_log_uniform(rng, 0.72, 1.3))
    periods = source_periods[source_steps.astype(int)]
    median_period = np.median(np.append(source_periods[source_periods > 0], 100))
    new_periods = (
        median_period
        * draw_log_uniform(rng, 0.75, 1.4)
        * (periods / median_period) ** rng.uniform(0.7, 1.4)
    )
    return resynthesise_psola(
        speech, source_periods, source_steps, np.clip(new_periods, 30, 320) * (periods > 0)
    )


def synthesise_singing(speech: Floats, frames: Records, rng: Generator) -> Floats | None:
    """Sustain each vowel on notes, with glides and vibrato. Returns None with under 3 vowels."""
    source_periods = compute_pitch_periods(frames)
    edges = np.flatnonzero(np.diff(source_periods > 0, prepend=False, append=False)).reshape(-1, 2)
    vowels = edges[np.diff(edges)[:, 0] >= _MIN_VOWEL_STEPS]
    if len(vowels) < 3:
        return None
    notes = generate_melody(rng, draw_log_uniform(rng, 0.12, 0.4))
    # A fixed stretch, as in a fast pop verse.
    stretch = rng.uniform(1.3, 2.6) if rng.random() < 0.5 else None
    jitter = draw_log_uniform(rng, 0.05, 0.7)  # in steps; avoids exactly repeated pulses
    pitches: list[int] = []
    source_spans, previous_end = [], vowels[0, 0]
    for start, end in vowels:
        source_spans.append(
            np.arange(max(previous_end, start - rng.choice([6, 10, 14, 40])), start)
        )
        for syllable in np.array_split(np.arange(start, end), 1 + (end - start) // 24):
            semitones, length_s = next(notes)
            steps = length_s * _STEPS_PER_SECOND
            if stretch and rng.random() < 0.85:
                steps = stretch * len(syllable) + 4
            progress = np.linspace(-1, 1, int(steps))
            # Slowest in the middle of the vowel.
            time_warp = 0.5 + 0.2 * progress + 0.3 * progress**5
            time_warp += rng.normal(0, jitter / len(syllable), len(progress))
            source_spans.append(syllable[0] + np.clip(time_warp, 0, 1) * (len(syllable) - 1))
            pitches += [semitones] * (sum(map(len, source_spans)) - len(pitches))
        previous_end = end
    source_steps, count = np.concatenate(source_spans), len(pitches)
    operatic = rng.random() < 0.35
    depth = rng.uniform(0.5, 1.5) if operatic else rng.uniform(0, 0.5)
    drifts = [smooth_curve(rng.normal(0, 1, count), steps) for steps in (10, 40, 40)]
    phase = 2 * np.pi * np.cumsum(rng.uniform(4.5, 7) + 2 * drifts[1]) / _STEPS_PER_SECOND
    contour = smooth_curve(np.array(pitches, float), int(rng.integers(2, 12)))
    contour += depth * (1 + 2 * drifts[2]) * np.sin(phase) + rng.uniform(0.1, 0.8) * drifts[0]
    spoken_periods = source_periods[source_steps.astype(int)]
    inflection = np.log2(
        smooth_curve(spoken_periods + (spoken_periods == 0) * 100, 12)
        / np.maximum(spoken_periods, 1)
    )
    contour += rng.uniform(0, 6) * smooth_curve(inflection.clip(-0.15, 0.15), 2)
    contour += rng.normal(0, rng.uniform(0, 0.1), count)
    centre = np.median(source_periods[source_periods > 0]) / draw_log_uniform(
        rng, 1, 3 if operatic else 2
    )
    periods = np.maximum(centre * 2 ** (-contour / 12), 15)
    return resynthesise_psola(speech, source_periods, source_steps, periods * (spoken_periods > 0))


def synthesise_formant_speech(rng: Generator, length: int) -> Floats:
    """Synthesise syllables from a pulse train with pitch glides and formant resonators."""
    syllables: list[Floats] = []
    mean_pitch_hz = draw_log_uniform(rng, 90, 250)
    syllable_s = rng.uniform(0.17, 0.33)
    variability = rng.random()
    mean_formants_hz = rng.uniform([300, 1000, 2300], [800, 2100, 3200])[: rng.integers(2, 4)]
    while sum(map(len, syllables)) < length:
        count = int(syllable_s * RATE_HZ * np.exp(rng.normal(0, 0.3 * variability)))
        glide = (
            rng.choice([-1, 1]) * draw_log_uniform(rng, 0.05, 0.35) * np.linspace(-0.5, 0.5, count)
        )
        cycles = np.cumsum(mean_pitch_hz * np.exp(rng.normal(0, 0.1) + glide)) / RATE_HZ
        sound = np.diff(np.floor(cycles), prepend=0)
        for formant_hz in mean_formants_hz * np.exp(rng.normal(0, 0.25 * variability, 1)):
            sound = lfilter([1], [1, -1.94 * np.cos(2 * np.pi * formant_hz / RATE_HZ), 0.94], sound)
        gate = np.hanning(count) - rng.uniform(0, 0.5)
        sound *= np.clip(gate * draw_log_uniform(rng, 1, 100), 0, 1) / sound.std()
        syllables.append(sound.astype(np.float32))
    return np.concatenate(syllables)[:length]


def synthesise_free_rap(speech: Floats, rng: Generator) -> Floats:
    """Remove the pauses of `speech`, compress it and sometimes double it. There is no beat."""
    powers = compute_frame_powers(speech)
    local_powers = np.convolve(powers, np.ones(5), "same")
    is_active = np.repeat(local_powers >= 3e-3 * local_powers.max(), FRAME_SAMPLES)
    voice = compress_dynamic_range(speech[: len(is_active)][is_active], rng)
    if rng.random() < 0.4:
        voice = voice + np.float32(rng.uniform(0.2, 0.7)) * np.roll(voice, rng.integers(200, 4000))
    return scale_to_active_level(voice, 0)
