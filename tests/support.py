"""Test signals and helpers for the tests of files, streams and commands."""

import io
import signal
import sys
from pathlib import Path

import numpy as np
import soundfile

SAMPLES = Path(__file__).parents[1] / "samples"
GOLDEN = Path(__file__).parent / "golden"
PROGRAMME = SAMPLES / "programme.wav"
STEREO_PROGRAMME = SAMPLES / "stereo-programme.flac"
SMDC = [sys.executable, "-m", "codec.cli"]


def read_programme(start_s=0, end_s=30):
    """Alternating speech and music, 5 s each, at 16 kHz and 16-bit resolution."""
    start, stop = round(16_000 * start_s), round(16_000 * end_s)
    return soundfile.read(PROGRAMME, start=start, stop=stop, dtype="float32")[0]


def read_stereo_programme(start_s=0, end_s=16):
    """Alternating centred speech and stereo music, 4 s each, at 48 kHz."""
    start, stop = round(48_000 * start_s), round(48_000 * end_s)
    return soundfile.read(STEREO_PROGRAMME, start=start, stop=stop, dtype="float32")[0]


def make_tone(rate=16_000, seconds=1, hz=400, peak=0.5):
    return (peak * np.sin(2 * np.pi * hz * np.arange(round(rate * seconds)) / rate)).astype("f")


def measure_level_db(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=float)) + 1e-30)


def measure_snr_db(reference, samples):
    return measure_level_db(reference) - measure_level_db(reference - samples)


def make_audio_file(samples, rate=16_000, subtype=None, file_format="WAV", **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=file_format, **options)
    return file.getvalue()


def split_randomly(sequence, rng):
    """Yield chunks of 0 to about 10,000 items, with log-uniform sizes."""
    start = 0
    while start < len(sequence):
        size = int(10 ** rng.uniform(-0.2, 4))
        yield sequence[start : start + size]
        start += size


def restore_default_sigint():
    """For `preexec_fn`: a background job inherits SIGINT as ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
