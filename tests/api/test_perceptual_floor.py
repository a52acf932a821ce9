"""Regression test of the samples' perceptual scores."""

import pytest
from support import SAMPLES

import codec
from codec.io.audio import read_mono_16k
from codec.studies.perceptual import compute_score

SETTINGS = [{"kbps": 9.6}, {"kbps": 24.4}, {"kbps": 16.4, "low_delay": True}]
# One floor per setting, about 0.1 below the measured PESQ and 0.05 below the Zimtohrli score.
FLOORS = [
    ("speech_female_en", "pesq", [3.75, 4.32, 4.11]),
    ("speech_male_it", "pesq", [3.61, 4.39, 4.15]),
    ("music_cello", "zimtohrli", [4.32, 4.81, 4.45]),
    ("music_electronic", "zimtohrli", [4.31, 4.61, 4.46]),
    ("music_sung", "zimtohrli", [4.25, 4.74, 4.50]),
]


@pytest.mark.parametrize(("name", "metric", "floors"), FLOORS)
def test_perceptual_score_exceeds_floor(name, metric, floors):
    pytest.importorskip(metric)
    samples = read_mono_16k(SAMPLES / f"{name}.flac")
    for options, floor in zip(SETTINGS, floors, strict=True):
        decoded, _ = codec.decode(codec.encode(samples, 16_000, **options).data)
        assert compute_score(metric, samples, decoded) > floor, options
