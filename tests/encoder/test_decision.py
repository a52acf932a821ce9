"""The in-loop deciders: perceptual distortion, hysteresis, and the SNR loop and estimate."""

import numpy as np
import pytest
from scipy.signal import lfilter
from signals import read_sample, scale_to_level
from support import read_programme, split_randomly

import codec
from codec.bitstream.framing import ACELP, MDCT
from codec.encoder.mode_decision.hysteresis import (
    HYSTERESIS_PARAMS,
    apply_hysteresis,
    update_trend_db,
)
from codec.encoder.mode_decision.perceptual_distortion import (
    DISTORTION_STATE,
    FEATURE_COUNT,
    measure_distortion,
)
from codec.encoder.mode_decision.registry import IN_LOOP_DECIDERS, InLoopDecider
from codec.encoder.mode_decision.selection import load_default_params
from codec.encoder.packet_encoder import PacketEncoder
from codec.studies.perceptual import compute_score
from smd.dsp.records import aligned_zeros
from smd.inputs import PRE_EMPHASIS

RATE = 16_000
CLIP = read_programme(3, 7)  # 2 s of speech, then 2 s of music
FRAMINGS = pytest.mark.parametrize("low_delay", [False, True])


def predict_distortions(reference, decoded):
    """Zimtohrli's and PESQ's, summed over the frames."""
    signals = (
        np.float32(lfilter([1, -PRE_EMPHASIS], 1, np.pad(x, (256, 0))))
        for x in (reference, decoded)
    )
    features = np.zeros(FEATURE_COUNT, np.float32)
    measure_distortion(features, aligned_zeros(1, DISTORTION_STATE)[0], *signals)
    return load_default_params()[0]["criterion"]["weights"] @ features


def make_noise(dbfs, seed=0):
    return scale_to_level(np.random.default_rng(seed).normal(size=len(CLIP)), dbfs)


def test_distortion_is_zero_for_identical_signals_and_rises_with_noise():
    assert predict_distortions(CLIP, CLIP) == pytest.approx([0, 0], abs=1e-4)
    distortions = [
        predict_distortions(CLIP, CLIP + make_noise(dbfs)) for dbfs in (-70, -60, -50, -40)
    ]
    assert (np.diff(distortions, axis=0) > 0).all()


def test_distortion_of_noise_substitution_is_lower_than_of_silence():
    filled, muted = (
        predict_distortions(make_noise(-30), x) for x in (make_noise(-30, seed=1), 0 * CLIP)
    )
    assert filled[0] < 0.5 * muted[0]


def test_distortion_is_independent_of_level():
    clip = make_noise(-20) * np.float32(1 + 0.8 * np.sin(np.arange(len(CLIP)) / 600))
    loud, quiet = (
        predict_distortions(gain * clip, gain * (clip + make_noise(-35, 1))) for gain in (2, 0.5)
    )
    assert quiet == pytest.approx(loud, rel=0.01)


@FRAMINGS
def test_closed_loop_measures_decoder_output(low_delay):
    encoder = PacketEncoder(InLoopDecider("closed-loop"), kbps=13.2, low_delay=low_delay)
    closed_loop, size = (
        encoder.encoders[0]["core"]["decision"]["closed_loop"],
        encoder.packet_samples,
    )
    reference, decoded, accumulated = [], [], 0
    for chunk in CLIP[: len(CLIP) // size * size].reshape(-1, size):
        packets = encoder.push(chunk)
        for mode in packets.log["mode"]:
            accumulated += closed_loop["distortions"][mode] * size / 256
            reference.append(encoder.encoders[0]["core"]["input"]["signal"][512:][:size].copy())
            decoded.append(packets.decoded)
    original = lfilter([1], [1, -PRE_EMPHASIS], np.concatenate(reference))
    assert accumulated == pytest.approx(
        predict_distortions(original, np.concatenate(decoded)), rel=1e-3
    )


def test_hysteresis_adds_switch_cost_and_bounds_trend():
    [params] = np.array([(0.5, 0.1, 3, 2, (0.02, 0.1))], HYSTERESIS_PARAMS)
    assert update_trend_db(params, 1.0, 50.0) == pytest.approx(1.2)
    margins_db = [
        apply_hysteresis(params, 1.0, -2.0, previous_mode, 10.0)
        for previous_mode in (-1, ACELP, MDCT)
    ]
    assert margins_db == pytest.approx([0.5, 0.7, -0.5])


@pytest.mark.parametrize(
    ("name", "metric"), [("speech_female_en", "pesq"), ("music_sung", "zimtohrli")]
)
def test_closed_loop_scores_as_well_as_gru(name, metric):
    pytest.importorskip(metric)
    samples = read_sample(name)[: 8 * RATE]
    closed_loop_score, gru_score = (
        compute_score(
            metric, samples, codec.decode(codec.encode(samples, RATE, 13.2, decider).data)[0]
        )
        for decider in ("closed-loop", "gru")
    )
    assert closed_loop_score > gru_score - 0.04


@FRAMINGS
def test_snr_loop_selects_higher_snr(low_delay):
    log = codec.encode(CLIP, RATE, decider="snr-loop", low_delay=low_delay).log
    assert set(log["mode"]) == {"acelp", "mdct"}
    assert np.array_equal(log["mode"] == "acelp", log["acelp_snr_db"] > log["mdct_snr_db"])


@pytest.mark.parametrize("decider", IN_LOOP_DECIDERS)
def test_switch_requires_margin_above_penalty(decider):
    unpenalised, penalised, locked = (
        codec.encode(read_programme(3, 13), RATE, decider=decider, switch_penalty_db=penalty_db).log
        for penalty_db in (0, 1.5, 1000)
    )
    assert (
        unpenalised["switched"].sum() >= penalised["switched"].sum() > locked["switched"].sum() == 0
    )
    selected_margin_db = penalised["acelp_lead_db"] * np.where(penalised["mode"] == "acelp", 1, -1)
    assert selected_margin_db[penalised["switched"]].min() > 1.5
    assert selected_margin_db.min() >= -1.5


@pytest.mark.parametrize("decider", IN_LOOP_DECIDERS)
def test_in_loop_deciders_are_chunk_invariant_and_hold_mode_in_silence(decider):
    samples = np.r_[CLIP[:RATE], np.zeros(2 * RATE, "f"), CLIP[-RATE:]]
    unchunked, encoder = (
        codec.encode(samples, RATE, decider=decider),
        codec.Encoder(RATE, None, decider),
    )
    chunks = split_randomly(samples, np.random.default_rng(0))
    assert b"".join([*map(encoder.push, chunks), encoder.flush()]) == unchunked.data
    assert np.isfinite(unchunked.log["acelp_lead_db"]).all()
    assert unchunked.log["switched"][20:44].sum() <= 1
