"""Synthetic signals and a small corpus, for the tests of the discriminators."""

import numpy as np
import soundfile
from scipy.signal import lfilter
from support import SAMPLES

from codec.analysis.frames import analyse_signal
from smd.discriminator import get_analysis_version

RATE = 16_000


def make_time_axis(seconds):
    return np.arange(round(seconds * RATE)) / RATE


def scale_to_level(samples, dbfs=-26):
    return np.float32(samples * 10 ** (dbfs / 20) / samples.std())


def make_vowel(seconds):
    """A pulse train that sweeps from 110 to 150 Hz, through two resonators, gated at 4 Hz."""
    t = make_time_axis(seconds)
    samples = np.diff(np.floor(np.cumsum(110 + 40 * (t % 1)) / RATE), prepend=0)
    for hz in (600, 1400):
        samples = lfilter([1], [1, -2 * 0.97 * np.cos(2 * np.pi * hz / RATE), 0.97**2], samples)
    return scale_to_level(samples * (4 * t % 1 < 0.6))


def make_chord(seconds):
    t = make_time_axis(seconds)
    return scale_to_level(
        sum(np.sin(2 * np.pi * hz * k * t) / k for hz in (220, 277, 330) for k in range(1, 7))
    )


def read_sample(name):
    return soundfile.read(SAMPLES / f"{name}.flac", dtype="float32")[0]


def run_discriminator(discriminator, samples, frames_per_decision=4):
    frames = analyse_signal(samples, get_analysis_version(discriminator))
    discriminator.reset(frames_per_decision)
    return discriminator.decide(frames[: len(frames) // frames_per_decision * frames_per_decision])


def write_corpus(directory, seconds=8.5):
    """Write two overlapping recordings per sample, in a subdirectory that makes them a group."""
    for path in sorted(SAMPLES.glob("*_*.flac")):
        kind, _, name = path.stem.partition("_")
        group_directory = directory / kind / name
        samples = read_sample(path.stem)
        sample_count = round(seconds * RATE)
        group_directory.mkdir(parents=True)
        soundfile.write(group_directory / "first.wav", samples[:sample_count], RATE)
        soundfile.write(group_directory / "last.wav", samples[-sample_count:], RATE)
    return directory
