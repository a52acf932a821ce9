"""The polyphase resampler, against tones and against a direct convolution."""

import numpy as np
import pytest
from support import measure_level_db, measure_snr_db, split_randomly

from codec.analysis.polyphase import PolyphaseFilter, compute_impulse_response, get_half_length_s
from codec.analysis.resampling import Resampler

SOURCES_HZ = (8_000, 11_025, 22_050, 32_000, 44_100, 192_000)
PAIRS = [(48_000, 16_000), (16_000, 48_000)] + [
    pair
    for rate in SOURCES_HZ
    for coded in (16_000, 48_000)
    for pair in ((rate, coded), (coded, rate))
]
RATE_PAIRS = pytest.mark.parametrize(("from_hz", "to_hz"), PAIRS)


def resample_signal(samples, from_hz, to_hz):
    resampler = Resampler(from_hz, to_hz)
    return np.concatenate([resampler.push(np.float32(samples)), resampler.flush()])


def make_cosine(hz, rate_hz):
    return np.cos(2 * np.pi * hz * np.arange(rate_hz // 5) / rate_hz)


@RATE_PAIRS
def test_polyphase_matches_direct_convolution_with_minimum_delay(from_hz, to_hz):
    rng = np.random.default_rng(from_hz + to_hz)
    samples = np.float32(rng.normal(0, 0.1, from_hz // 20))
    streaming_filter = PolyphaseFilter(from_hz, to_hz)
    expected = PolyphaseFilter(from_hz, to_hz).push(samples)
    assert (
        len(expected)
        == round((len(samples) / from_hz - get_half_length_s(from_hz, to_hz)) * to_hz, 6) // 1 + 1
    )
    actual = np.concatenate([streaming_filter.push(sample) for sample in samples[:, None]])
    np.testing.assert_array_equal(actual, expected)
    padded, times_s = np.pad(samples, (1000, 0)), np.arange(-1000, len(samples)) / from_hz
    for n in rng.integers(len(expected), size=20):
        taps = compute_impulse_response(n / to_hz - times_s, from_hz, to_hz)
        assert expected[n] == pytest.approx(taps @ padded / taps.sum(), abs=1e-6)


@RATE_PAIRS
def test_passband_tones_are_aligned_and_free_of_images(from_hz, to_hz):
    nyquist_hz = min(from_hz, to_hz) / 2
    for fraction, min_snr_db in (0, 110), (0.1, 75), (0.8, 70), (0.9, 25):
        actual = resample_signal(make_cosine(fraction * nyquist_hz, from_hz), from_hz, to_hz)
        inner = slice(to_hz // 100, -to_hz // 100)
        assert (
            measure_snr_db(make_cosine(fraction * nyquist_hz, to_hz)[inner], actual[inner])
            > min_snr_db
        )


@pytest.mark.parametrize("from_hz", [22_050, 44_100, 48_000])
def test_aliasing_into_core_band_is_attenuated(from_hz):
    for hz in np.linspace(8_500, from_hz / 2, 20):
        assert (
            measure_level_db(resample_signal(make_cosine(hz, from_hz), from_hz, 16_000)[200:-200])
            < -80
        )


@pytest.mark.parametrize("to_hz", [16_000, 44_100, 47_999])
def test_resampler_is_independent_of_chunking(to_hz):
    rng, resampler = np.random.default_rng(to_hz), Resampler(48_000, to_hz)
    samples = np.float32(rng.normal(0, 0.1, 30_001))
    chunked = np.concatenate(
        [*map(resampler.push, split_randomly(samples, rng)), resampler.flush()]
    )
    np.testing.assert_array_equal(chunked, resample_signal(samples, 48_000, to_hz))
    assert len(chunked) == np.ceil(len(samples) * to_hz / 48_000)
