"""DC from the first sample on changes no decision, and a low tone is not mistaken for DC."""

import numpy as np
import pytest
import soxr
from scipy.signal import lfilter
from signals import RATE, make_time_axis, run_discriminator
from support import GOLDEN, measure_snr_db, read_programme, split_randomly

import codec
from codec.analysis.frames import Analyser, analyse_signal
from smd.el_maleh.features import FEATURE_SETS, ElMalehFeatures
from smd.gru.discriminator import PROBABILITY_FIELDS
from smd.registry import load_discriminator


def generate_clips():
    """Yield clips that start abruptly, with a fade-in, or after silence. All contain silence."""
    for index, start_s in enumerate(np.random.default_rng(0).uniform(0, 28, 45)):
        samples = read_programme(start_s, start_s + 2)
        samples[12_000:16_000] = 0
        if index % 3 == 1:
            samples[:80] *= np.linspace(0, 1, 80)
        elif index % 3 == 2:
            samples[:2000] = 0
        yield samples


def get_waveform(frames):
    return frames["samples"][:, :256].ravel()


@pytest.mark.parametrize("decider", ["gru", "fuchs"])
@pytest.mark.parametrize("offset", [0.004, -0.1, 0.3])
def test_dc_changes_no_decision(decider, offset):
    discriminator = load_discriminator(decider)
    for samples in generate_clips():
        expected, actual = (
            run_discriminator(discriminator, x) for x in (samples, samples + offset)
        )
        assert actual["is_speech"].tolist() == expected["is_speech"].tolist()


@pytest.mark.parametrize("hz", [30, 50, 100, 440])
@pytest.mark.parametrize("phase", np.linspace(0, 2 * np.pi, 8, endpoint=False))
def test_tone_onset_matches_first_order_high_pass(hz, phase):
    samples, step = 0.5 * np.sin(2 * np.pi * hz * make_time_axis(2) + phase), 2 * np.pi * 2 / RATE
    filtered = get_waveform(analyse_signal(samples))
    assert measure_snr_db(lfilter([1, -1], [1, step - 1], samples)[: len(filtered)], filtered) > 45


def test_square_wave_plateau_is_not_dc():
    samples = 0.01 * np.sign(np.sin(2 * np.pi * 90 * make_time_axis(1) + 0.1))
    filtered = get_waveform(analyse_signal(samples))
    assert measure_snr_db(samples[: len(filtered)], filtered) > 25


def test_constant_dc_causes_no_step():
    samples = np.pad(read_programme(1, 2), (500, 0))
    assert (
        abs(
            get_waveform(analyse_signal(samples + 0.2)) - get_waveform(analyse_signal(samples))
        ).max()
        < 1e-6
    )


def test_end_padding_includes_dc():
    analyser = Analyser()
    analyser.push(np.full(1000, 0.25, np.float32))
    assert analyser.push(analyser.ending(1000, 1000))["level_db"].max() == -120


@pytest.mark.parametrize("decider", ["gru", "fuchs"])
@pytest.mark.parametrize("rate", [RATE, 44_100])
@pytest.mark.parametrize("seconds", [0.01, 0.1, 1.03])
def test_last_scores_are_independent_of_dc(decider, rate, seconds):
    samples = soxr.resample(read_programme(1, 3), RATE, rate)[: round(seconds * rate)]
    expected, actual = (codec.classify(x, rate, decider).cues[-1] for x in (samples, samples + 0.2))
    assert actual.tolist() == pytest.approx(expected.tolist(), abs=0.05)


@pytest.mark.parametrize("rate", [RATE, 44_100])
def test_version_1_model_keeps_its_analysis(rate):
    """The expected scores are those of release 1.0.0, which the DC step affects."""
    expected = np.loadtxt(GOLDEN / f"model1-gru-offset-{rate}.csv", delimiter=",", skiprows=1)
    samples, model = read_programme(3, 3.5) + 0.1, GOLDEN / "model1-gru.npz"
    for rows in (
        codec.classify(samples, rate, model=model).cues,
        codec.classify(samples, rate, load_discriminator("gru", model)).cues,
        codec.encode(samples, rate, model=model).log[: len(expected)],
    ):
        np.testing.assert_allclose(rows[[*PROBABILITY_FIELDS]].tolist(), expected, atol=2e-3)


def test_el_maleh_features_exclude_dc_that_coder_keeps():
    samples = read_programme(6, 7) + 0.2 * np.sin(2 * np.pi * 50 * make_time_axis(1))
    frames = analyse_signal(samples), analyse_signal(samples + 0.1)
    assert abs(get_waveform(frames[1]) - get_waveform(frames[0])).max() > 0.09
    expected, actual = (
        ElMalehFeatures().push(records)[0][:, FEATURE_SETS["lsf"]] for records in frames
    )
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_dc_removal_is_independent_of_chunking():
    samples, analyser = read_programme(6, 8) + np.float32(0.05), Analyser()
    parts = [analyser.push(chunk) for chunk in split_randomly(samples, np.random.default_rng(1))]
    assert np.concatenate(parts).tobytes() == analyse_signal(samples)[:-1].tobytes()
