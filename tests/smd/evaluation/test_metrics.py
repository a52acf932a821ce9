"""Fuchs's three measures and their test signals, on cases with known results."""

from itertools import islice

import numpy as np
import pytest
from signals import RATE, make_time_axis, scale_to_level
from support import measure_level_db

from smd.errors import InputError
from smd.evaluation.metrics import (
    MEASURES,
    AccuracyCount,
    compute_confidence_intervals,
    compute_scores,
    count_correct,
    resample_to_segments,
    score_discriminator,
)
from smd.evaluation.trials import (
    Clips,
    GroundTruth,
    draw_excerpts,
    make_alternating_trial,
    make_mixture_trials,
    make_pure_trial,
    normalise_level,
)

LOW_TONE, HIGH_TONE = (
    scale_to_level(np.sin(2 * np.pi * hz * make_time_axis(9))) for hz in (250, 3000)
)


def is_low_tone(samples):
    """A perfect discriminator, where speech is the low tone and music the high one."""
    spectra = abs(np.fft.rfft(samples[: len(samples) // 1024 * 1024].reshape(-1, 1024)))
    return spectra[:, 16] > spectra[:, 192]


def test_stability_measure_equation_9():
    truth = GroundTruth("SoM", None, np.arange(6) > 0, np.zeros(6, int))
    assert compute_scores(count_correct(truth, np.array([1, 1, 0, 0, 0, 1]))) == {
        "SoM": 100 * (5 - 2) / 5
    }


def test_score_perfect_constant_and_delayed_discriminators():
    perfect = score_discriminator(is_low_tone, [LOW_TONE], [HIGH_TONE])
    assert perfect == pytest.approx(dict.fromkeys(MEASURES, 100), abs=2.5)
    constant = score_discriminator(
        lambda samples: np.ones(len(samples) // 1024), [LOW_TONE], [HIGH_TONE]
    )
    expected = {"speech": 100, "music": 0, "SvM": 50, "SabM": 50, "SoM": 100}
    assert constant == pytest.approx(expected, abs=0.2)
    delayed = score_discriminator(
        lambda samples: np.roll(is_low_tone(samples), 5), [LOW_TONE], [HIGH_TONE]
    )
    assert delayed["SabM"] == pytest.approx(100 * (1 - 5 * 0.064 / 3), abs=1)


def test_pure_trial_excludes_pauses_and_warm_up():
    gains = np.repeat([1, 10 ** (-34 / 20), 10 ** (-36 / 20), 0], 10 * 1024)
    is_scored = make_pure_trial(np.float32(LOW_TONE[: len(gains)] * gains), "speech", 0)[
        1
    ].is_scored
    assert np.flatnonzero(is_scored).tolist() == [*range(8, 20)]
    assert (
        compute_scores(count_correct(make_pure_trial(LOW_TONE[:100], "music", 0)[1], np.empty(0)))
        == {}
    )


def test_normalise_level_ignores_pauses_and_limits_peak():
    paused = np.r_[LOW_TONE[:20_480], np.zeros(20_480, np.float32)]
    assert measure_level_db(normalise_level(paused, -20)[:20_480]) == pytest.approx(-20, abs=0.01)
    assert abs(normalise_level(paused, 0)).max() == pytest.approx(0.98)


def test_mixture_trials_speech_to_music_ratios():
    mixes = make_mixture_trials(Clips.from_arrays([LOW_TONE]), Clips.from_arrays([HIGH_TONE]), 7)
    spectra = [abs(np.fft.rfft(samples)) for samples, _ in mixes]
    ratios_db = [20 * np.log10(spectrum[8 * 250] / spectrum[8 * 3000]) for spectrum in spectra]
    assert ratios_db == pytest.approx([-5, 0, 5, 10, 15, 20, -5], abs=0.01)


def test_draw_excerpts_uses_every_clip_for_any_block_size():
    arrays = [np.arange(size, dtype=np.float32) + 1 for size in (40_000, 100, 16_000, 90_000)]
    arrays.append(np.zeros(50_000, np.float32))
    in_blocks = Clips([*map(len, arrays)], lambda index: np.array_split(arrays[index], 17))
    unchunked, chunked = (
        list(islice(draw_excerpts(c, 1, 3), 150)) for c in (Clips.from_arrays(arrays), in_blocks)
    )
    for start in range(0, 150, 3):
        assert {index for index, _ in unchunked[start : start + 3]} == {0, 2, 3}
    for (_, expected), (_, actual) in zip(unchunked, chunked, strict=True):
        assert np.array_equal(expected, expected[0] + np.arange(RATE))
        assert np.array_equal(expected, actual)


@pytest.mark.parametrize("clip", [LOW_TONE[: 2 * RATE], np.zeros_like(LOW_TONE)])
def test_alternating_trial_rejects_short_or_silent_clips(clip):
    with pytest.raises(InputError, match="3 s of sound"):
        make_alternating_trial(Clips.from_arrays([LOW_TONE]), Clips.from_arrays([clip]))


def test_resample_to_segments_respects_lookahead():
    assert resample_to_segments(np.arange(13), 320, 4200).tolist() == [2, 5, 9, 12]
    assert resample_to_segments(np.arange(17), 256, 4200).tolist() == [3, 7, 11, 15]


def test_bootstrap_resamples_recordings():
    """Half of 100 recordings are correct and half incorrect: a standard error of 5 points."""
    counts = [AccuracyCount("speech", n, 1000 * (n % 2), 1000) for n in range(100)]
    counts += [AccuracyCount("music", n, 900, 1000) for n in range(100)]
    intervals = compute_confidence_intervals(counts)
    assert intervals["speech"] == pytest.approx((40.2, 59.8), abs=1.3)
    assert intervals["music"] == (90, 90)
    assert intervals["SvM"] == pytest.approx((65.1, 74.9), abs=0.7)
    assert [*compute_confidence_intervals(counts[99:])] == ["music"]
