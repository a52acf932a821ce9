"""Items at 48 kHz that uniform clips leave out: level steps, independent channels, transients, and
speech in noise or reverberation."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.random import Generator
from scipy.signal import butter, fftconvolve, sosfilt

from codec.training.metrics import FULL_RATE_HZ

PART_FRAMES = 6 * FULL_RATE_HZ
_NOISE_FLOOR_DBFS = -80.0
_MAX_PEAK = 0.9


class Item(NamedTuple):
    """`samples` has the shape (frames, channels). Only its last PART_FRAMES are scored."""

    family: str
    name: str
    samples: np.ndarray


def compute_gain(samples: np.ndarray, level_dbfs: float) -> float:
    """The gain to an RMS level of `level_dbfs`, or a lower one if the peak would be too high."""
    gain = 10 ** (level_dbfs / 20) / np.sqrt(np.mean(samples**2))
    return min(gain, _MAX_PEAK / np.abs(samples).max())


def _scale_to_level(samples: np.ndarray, level_dbfs: float) -> np.ndarray:
    return samples * compute_gain(samples, level_dbfs)


def _cycle_clips(directory: Path, rng: Generator) -> Iterator[np.ndarray]:
    """Yield PART_FRAMES of each file, in random order and endlessly."""
    paths = sorted(path for path in directory.iterdir() if path.suffix in (".flac", ".ogg", ".wav"))
    while True:
        for index in rng.permutation(len(paths)):
            clip, _ = soundfile.read(paths[index], PART_FRAMES, always_2d=True)
            yield np.resize(clip, (PART_FRAMES, clip.shape[1]))


def _synthesise_bursts(rng: Generator, bursts_per_s: float, decay_s: float) -> np.ndarray:
    """Stereo noise bursts, each with a random time, band, angle and gain."""
    envelope = np.exp(-np.arange(int(8 * decay_s * FULL_RATE_HZ)) / (decay_s * FULL_RATE_HZ))
    output = np.zeros((PART_FRAMES + len(envelope), 2))
    for start in rng.integers(0, PART_FRAMES, int(bursts_per_s * PART_FRAMES / FULL_RATE_HZ)):
        edges_hz = rng.uniform(600, 2000), rng.uniform(6000, 16000)
        sections = butter(1, edges_hz, "bandpass", fs=FULL_RATE_HZ, output="sos")
        burst = sosfilt(sections, envelope * rng.standard_normal(len(envelope)))
        angle = rng.uniform(0.1, np.pi / 2 - 0.1)
        gains = rng.lognormal(0, 0.5) * np.array([np.cos(angle), np.sin(angle)])
        output[start : start + len(burst)] += burst[:, None] * gains
    return output[:PART_FRAMES]


def _synthesise_melody(rng: Generator, min_hz: float) -> np.ndarray:
    """Twelve sine notes in mono, from `min_hz` to a fifth above it."""
    times_s = np.arange(PART_FRAMES // 12) / FULL_RATE_HZ
    envelope = np.sqrt(np.abs(np.sin(np.pi * times_s / times_s[-1])))
    frequencies_hz = min_hz * 2 ** (rng.integers(0, 8, 12) / 12)
    return (envelope * np.sin(2 * np.pi * np.outer(frequencies_hz, times_s))).reshape(-1, 1)


def _add_reverberation(mono: np.ndarray, rng: Generator, rt60_s: float) -> np.ndarray:
    """Stereo, with a diffuse tail that has the energy of the direct sound."""
    times_s = np.arange(int(rt60_s * FULL_RATE_HZ))[:, None] / FULL_RATE_HZ
    response = rng.standard_normal((len(times_s), 2)) * 10 ** (-3 * times_s / rt60_s)
    response /= np.linalg.norm(response, axis=0)
    response[0] += 1
    return fftconvolve(mono, response, axes=0)[: len(mono)]


def generate_items(corpus: Path, seed: int = 0, draw_count: int = 2) -> Iterator[Item]:
    """Yield 14 items per draw, from mono speech/ and stereo music/ in `corpus`."""
    rng = np.random.default_rng(seed)
    speech_clips, music_clips = (_cycle_clips(corpus / kind, rng) for kind in ("speech", "music"))

    def draw_speech(level_dbfs: float) -> np.ndarray:
        return _scale_to_level(next(speech_clips)[:, :1], level_dbfs)

    def draw_music(level_dbfs: float) -> np.ndarray:
        return _scale_to_level(next(music_clips), level_dbfs)

    def build_item(family: str, name: str, *parts: np.ndarray) -> Item:
        samples = np.concatenate(np.broadcast_arrays(*parts))
        noise = rng.normal(0, 10 ** (_NOISE_FLOOR_DBFS / 20), samples.shape)
        return Item(family, name, np.float32(samples + noise))

    for _ in range(draw_count):
        family = "Level steps"
        yield build_item(family, "speech, then soft music", draw_speech(-18), draw_music(-50))
        yield build_item(family, "music, then soft music", draw_music(-16), draw_music(-50))
        yield build_item(family, "speech, then soft speech", draw_speech(-18), draw_speech(-50))
        for name, min_hz in ("bass", 41), ("treble", 8400):
            melody = _scale_to_level(_synthesise_melody(rng, min_hz), -42)
            yield build_item(family, f"speech, then {name}", draw_speech(-20), melody)

        family = "Independent channels"
        for name, level_dbfs in ("two speakers", -24), ("two speakers, 15 dB apart", -39):
            yield build_item(family, name, np.hstack([draw_speech(-24), draw_speech(level_dbfs)]))
        is_active = np.repeat(np.eye(2), PART_FRAMES // 2, axis=0)
        speakers = np.hstack([draw_speech(-24), draw_speech(-24)])
        yield build_item(family, "speakers in turn", speakers * is_active)
        split = np.hstack([draw_speech(-24), draw_music(-30)[:, 1:]])
        yield build_item(family, "speech left, music right", split)

        family, clicks = "Transients", _scale_to_level(_synthesise_bursts(rng, 7, 0.004), -30)
        yield build_item(family, "clicks", clicks)
        applause = _scale_to_level(_synthesise_bursts(rng, 120, 0.003), -26)
        yield build_item(family, "applause", applause)
        yield build_item(family, "clicks over music", clicks + draw_music(-36))

        family = "Noise and reverberation"
        babble = _scale_to_level(sum(draw_speech(-26) for _ in range(5)), -38)
        yield build_item(family, "babble", draw_speech(-26) + babble)
        reverberant = _add_reverberation(draw_speech(-26), rng, 0.7)
        yield build_item(family, "reverberation", _scale_to_level(reverberant, -26))
