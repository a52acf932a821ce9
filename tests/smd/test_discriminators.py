"""Requirements on every discriminator: causality, chunking invariance and difficult inputs."""

from functools import cache

import numpy as np
import pytest
from signals import (
    RATE,
    make_chord,
    make_time_axis,
    make_vowel,
    read_sample,
    run_discriminator,
    scale_to_level,
)
from support import read_programme

from codec.analysis.frames import analyse_signal
from smd.errors import InputError
from smd.registry import DISCRIMINATORS, load_discriminator

pytestmark = pytest.mark.filterwarnings("error")
every_smd = pytest.mark.parametrize("name", DISCRIMINATORS)
both_framings = pytest.mark.parametrize("hop_frames", [4, 1])
load_cached = cache(load_discriminator)


def classify_samples(name, samples, hop_frames=4):
    return run_discriminator(load_cached(name), samples, hop_frames)


def skip_seconds(seconds, rows, hop_frames):
    return rows[round(seconds * RATE / 256 / hop_frames) :]


def is_active(rows):
    return rows["active"] if "active" in rows.dtype.names else rows["p_inactive"] < 0.5


def count_switches(rows):
    return np.count_nonzero(np.diff(rows["is_speech"]))


@every_smd
@both_framings
def test_programme_accuracy(name, hop_frames):
    is_speech = classify_samples(name, read_programme(), hop_frames)["is_speech"]
    time_s = np.arange(len(is_speech)) * hop_frames * 256 / RATE
    assert np.mean((is_speech == (time_s // 5 % 2 == 0))[time_s % 5 > 1]) > 0.95


@every_smd
@both_framings
def test_decisions_are_causal_within_lookahead(name, hop_frames):
    rng, samples = np.random.default_rng(0), read_programme(4, 7)
    expected = classify_samples(name, samples, hop_frames)
    for count in rng.integers(1, len(expected) - 8, 12):
        changed, end = samples.copy(), count * hop_frames * 256 + 128
        changed[end:] = rng.normal(0, 0.3, len(samples) - end)
        actual = classify_samples(name, changed, hop_frames)
        assert actual[:count].tolist() == expected[:count].tolist()
        assert actual[count:].tolist() != expected[count:].tolist()


@every_smd
@both_framings
def test_decisions_are_independent_of_chunking_and_previous_streams(name, hop_frames):
    rng, discriminator = np.random.default_rng(1), load_cached(name)
    samples = read_programme(3, 12)
    expected = classify_samples(name, samples, hop_frames)
    frames = analyse_signal(samples)[: len(expected) * hop_frames]
    discriminator.reset(hop_frames)
    chunks = np.split(frames, hop_frames * np.sort(rng.integers(len(expected), size=100)))
    assert [
        row for chunk in chunks for row in discriminator.decide(chunk).tolist()
    ] == expected.tolist()


@every_smd
@both_framings
@pytest.mark.parametrize("period_s", [1.0, 1.13, 1.3, 1.47])
def test_gaps_in_chord_cause_no_switch(name, hop_frames, period_s):
    samples = make_chord(8) * (make_time_axis(8) % period_s < period_s - 0.3)
    assert (
        count_switches(skip_seconds(0.6, classify_samples(name, samples, hop_frames), hop_frames))
        == 0
    )


@every_smd
@pytest.mark.parametrize("vowel_db", [-10, 0, 10])
def test_mixture_switch_count(name, vowel_db):
    """At equal levels both of Fuchs's cues change sign, and his hysteresis must follow them."""
    max_switches = 14 if (name, vowel_db) == ("fuchs", 0) else 1
    assert (
        count_switches(
            skip_seconds(
                1,
                classify_samples(
                    name, make_chord(8) + scale_to_level(make_vowel(8), vowel_db - 26)
                ),
                4,
            )
        )
        <= max_switches
    )


@every_smd
@both_framings
@pytest.mark.parametrize("sample_name", ["speech_female_en", "music_cello"])
@pytest.mark.parametrize("tail_kind", ["dither", "hum"])
def test_near_silence_is_inactive_and_keeps_mode(name, hop_frames, sample_name, tail_kind):
    dither = np.random.default_rng(0).integers(-1, 2, 10 * RATE) / 2**15
    tail = (
        dither
        if tail_kind == "dither"
        else scale_to_level(np.sin(2 * np.pi * 50 * make_time_axis(10)), -70)
    )
    rows = classify_samples(name, np.r_[read_sample(sample_name)[: 4 * RATE], tail], hop_frames)
    assert set(skip_seconds(3.9, rows, hop_frames)["is_speech"]) == {
        sample_name.startswith("speech")
    }
    assert not is_active(skip_seconds(5, rows, hop_frames)).any()
    assert not is_active(
        skip_seconds(0.5, classify_samples(name, tail, hop_frames), hop_frames)
    ).any()


@every_smd
def test_decisions_are_level_invariant(name):
    phrase = read_sample("speech_male_it")[: 6 * RATE]
    labels = [
        classify_samples(name, scale_to_level(phrase, dbfs).clip(-1, 1))["is_speech"][8:]
        for dbfs in (-6, -26, -46)
    ]
    assert labels[1].tolist() == labels[2].tolist()
    assert np.mean(labels[0] == labels[1]) >= (0.9 if name == "fuchs" else 1)  # it is clipped
    assert labels[1].mean() > 0.95


@every_smd
@both_framings
def test_degenerate_input_gives_finite_scores_and_no_lasting_state(name, hop_frames):
    size = 30_720  # a multiple of the frames of 16 ms and of 20 ms
    gapped_vowel = np.r_[make_vowel(1), np.zeros(RATE // 2), make_vowel(1)][:size]
    speech = read_sample("speech_male_it")[: 6 * RATE]
    clean = classify_samples(name, speech, hop_frames)[-100 // hop_frames :]
    for start in (
        np.zeros(size),
        np.full(size, 0.5),
        gapped_vowel,
        np.sign(np.sin(np.arange(size))),
    ):
        rows = classify_samples(name, np.r_[start, speech], hop_frames)
        assert all(np.isfinite(rows[field]).all() for field in rows.dtype.names)
        assert rows["is_speech"][-len(clean) :].tolist() == clean["is_speech"].tolist()


def test_fuchs_variants_trade_reactivity_for_stability():
    mixture = (
        read_sample("speech_male_it")[: 10 * RATE] + read_sample("music_electronic")[: 10 * RATE]
    )
    options = (
        {"variant": "stc"},
        {"variant": "ltc", "segments": 1},
        {"variant": "ltc", "segments": 20},
    )
    counts = [
        count_switches(run_discriminator(load_discriminator("fuchs", **keywords), mixture))
        for keywords in options
    ]
    assert min(counts[:2]) > counts[2]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("fox", {}, "no discriminator is called 'fox'"),
        ("fuchs", {"variant": "both"}, "variant must be one of"),
        ("fuchs", {"segments": 0}, "from 1 to 10000"),
        ("fuchs", {"segments": 2.5}, "an integer"),
        ("el-maleh", {"smoothing": "median"}, "smoothing must be one of"),
    ],
)
def test_invalid_options_are_rejected(name, options, message):
    with pytest.raises(InputError, match=message):
        load_discriminator(name, **options)
