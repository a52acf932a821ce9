"""The downmix to the main channel. SPEECH and MUSIC are at -30 dBFS."""

import numpy as np
import pytest
from signals import read_sample, scale_to_level
from support import make_audio_file, make_tone, read_programme, split_randomly

from codec.analysis.preprocessing import Preprocessor
from codec.io.audio import read_mono_16k

SPEECH = scale_to_level(read_sample("speech_male_it")[:96_000], -30)
MUSIC = scale_to_level(read_sample("music_sung")[:96_000], -30)
HUM = scale_to_level(make_tone(seconds=6, hz=50), -20)


def downmix_channels(*channels):
    preprocessor = Preprocessor(16_000)
    return np.r_[preprocessor.push(np.transpose(channels)), preprocessor.flush()]


def measure_gain_db(source, mix):
    return 20 * np.log10(abs(source @ mix / (source @ source)))


def test_downmix_of_ordinary_stereo_is_mean():
    a, b = read_programme(5, 10), read_programme(15, 20)
    left, right = a + 0.5 * b, 0.3 * a + b
    np.testing.assert_allclose(downmix_channels(left, right), (left + right) / 2, atol=1e-6)


@pytest.mark.parametrize(
    "antiphase", [0.1, HUM, 2 * MUSIC, 8 * MUSIC], ids=["dc", "hum", "6", "18"]
)
def test_antiphase_signal_preserves_centred_speech(antiphase):
    assert (
        abs(measure_gain_db(SPEECH, downmix_channels(SPEECH + antiphase, SPEECH - antiphase))) < 1
    )


@pytest.mark.parametrize("antiphase", [0.1, HUM, 4 * MUSIC], ids=["dc", "hum", "music"])
@pytest.mark.parametrize("side", [1, -1])
def test_antiphase_signal_does_not_cancel_panned_speech(antiphase, side):
    assert (
        measure_gain_db(
            SPEECH, downmix_channels(*[SPEECH + antiphase, 0 * SPEECH - antiphase][::side])
        )
        > -6.5
    )


@pytest.mark.parametrize("right_gain", [-1, -0.7])
def test_inverted_channel_is_preserved_from_first_sample(right_gain):
    samples = np.r_[np.zeros(1000, "f"), read_programme(5, 8)]
    np.testing.assert_allclose(downmix_channels(samples, right_gain * samples), samples, atol=1e-6)


def test_inverted_channel_is_preserved_in_noise():
    left, right = np.random.default_rng(0).normal(0, 0.003, (2, len(SPEECH)))
    assert abs(measure_gain_db(SPEECH, downmix_channels(SPEECH + left, right - SPEECH))) < 1


@pytest.mark.parametrize(
    "other", [0 * SPEECH, 3 * MUSIC, np.where(np.arange(len(SPEECH)) < 8000, MUSIC, 0)]
)
def test_panned_speech_gain_is_independent_of_other_channel(other):
    np.testing.assert_allclose(downmix_channels(SPEECH, other) - other / 2, SPEECH / 2, atol=1e-6)


def test_downmix_follows_polarity_change():
    samples = make_tone(seconds=6)
    mono = downmix_channels(samples, samples * np.repeat([1, -1, 1], 32_000))
    for start in 0, 36_000, 64_200:
        steady = slice(start, start + 27_000)
        np.testing.assert_allclose(mono[steady], samples[steady], atol=1e-6)


@pytest.mark.parametrize("music_gain", [0, 1, 3.16])
def test_surround_has_fixed_weights(music_gain):
    music = music_gain * MUSIC
    total = 1.5 + 2 * 0.5**0.5
    expected = (0.5**0.5 * SPEECH + (1 + 0.5**0.5) * music) / total
    np.testing.assert_allclose(
        downmix_channels(music, music, SPEECH, 0 * SPEECH, music, music), expected, atol=1e-6
    )


def test_file_is_downmixed_by_its_channel_layout(tmp_path):
    """Vorbis has the centre second, where WAV has the right channel."""
    (tmp_path / "a.ogg").write_bytes(
        make_audio_file(np.c_[0 * SPEECH, SPEECH, 0 * SPEECH], file_format="OGG")
    )
    expected_db = 20 * np.log10(0.5**0.5 / (1 + 0.5**0.5))
    assert measure_gain_db(SPEECH, read_mono_16k(tmp_path / "a.ogg")) == pytest.approx(
        expected_db, abs=0.5
    )


@pytest.mark.parametrize("rate", [8_000, 44_100])
def test_main_only_gives_identical_main_channel(rate):
    rng = np.random.default_rng(rate)
    left, other = rng.normal(0, 0.1, (2, 3 * rate))
    samples = np.c_[left, np.r_[other[:rate], -left[rate : 2 * rate], left[2 * rate :]]]
    full, main_only = Preprocessor(rate), Preprocessor(rate, main_only=True)
    actual = np.concatenate([*map(main_only.push, split_randomly(samples, rng)), main_only.flush()])
    np.testing.assert_array_equal(actual, np.r_[full.push(samples), full.flush()])
    assert actual[16_000:32_000].std() > 0.04
