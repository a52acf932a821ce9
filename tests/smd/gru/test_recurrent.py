"""The stages of `gru`, against naive references. Causality and chunking are tested one level up."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.special import expit, softmax
from signals import RATE, make_chord, make_time_axis, read_sample, run_discriminator, scale_to_level
from support import GOLDEN, read_programme

from codec.analysis.frames import analyse_signal
from smd.dsp.activity import SILENCE_DB
from smd.errors import InputError
from smd.gru import network as gru
from smd.gru.discriminator import DECISION, PROBABILITY_FIELDS, Recurrent
from smd.gru.features import FEATURE_VERSION, compute_stream_features
from smd.gru.hysteresis import HYSTERESIS_STATE, CusumParams, init_hysteresis, update_hysteresis
from smd.gru.smoothing import SWITCH_COST, smooth_decisions
from smd.model_file import load_model

DEFAULT_MODEL = load_model(None, "gru", FEATURE_VERSION)
ONE_HOT = np.eye(16, dtype=np.float32)


def run_naive_network(layers, inputs):
    def apply_affine(name, x):
        return np.append(x, 1) @ layers[name]

    def step_gru(name, state, x):
        projection = apply_affine(f"{name}_input", x).reshape(3, -1)
        recurrent = apply_affine(f"{name}_state", state).reshape(3, -1)
        reset, update = expit(projection[:2] + recurrent[:2])
        return update * state + (1 - update) * np.tanh(projection[2] + reset * recurrent[2])

    fast, slow, context, embeddings = np.zeros(gru.FAST_SIZE), np.zeros(gru.SLOW_SIZE), 0, []
    for row in inputs:
        embeddings.append(apply_affine("embedding", row).clip(0))
        fast = step_gru("fast", fast, embeddings[-1])
        if len(embeddings) % 4 == 0:
            slow = step_gru("slow", slow, np.r_[np.mean(embeddings[-4:], axis=0), fast])
            context = apply_affine("hidden_slow", slow)
        yield softmax(
            apply_affine("output", (apply_affine("hidden_fast", fast) + context).clip(0))[:5]
        )


def get_probabilities(rows):
    return np.transpose([rows[name] for name in PROBABILITY_FIELDS])


def merge_mixture_outputs(probabilities):
    speech, music, speech_dominant, music_dominant, inactive = np.transpose(probabilities)
    return np.transpose([speech, music, speech_dominant + music_dominant, inactive])


def test_inference_matches_naive_network_and_silence_is_inactive():
    samples = np.r_[read_programme(3, 7), np.zeros(RATE // 2), read_programme(8, 11)]
    frames = analyse_signal(samples)
    expected = merge_mixture_outputs(
        list(run_naive_network(DEFAULT_MODEL.arrays, compute_stream_features(frames)))
    )
    expected[frames["level_db"] < SILENCE_DB] = [0, 0, 0, 1]
    np.testing.assert_allclose(
        get_probabilities(run_discriminator(Recurrent(), samples, 1)), expected, atol=2e-4
    )


def test_training_network_matches_naive_network():
    from smd.training import gru_fit

    layers = {name: (matrix[:-1], matrix[-1]) for name, matrix in DEFAULT_MODEL.arrays.items()}
    inputs = compute_stream_features(analyse_signal(read_programme(3, 7)))[:240]
    first, state = gru_fit.compute_logits(layers, gru_fit.initialise_state(1), inputs[:120, None])
    second, _ = gru_fit.compute_logits(layers, state, inputs[120:, None])
    trained = softmax(np.concatenate([first, second])[:, 0], axis=1)
    np.testing.assert_allclose(
        trained, list(run_naive_network(DEFAULT_MODEL.arrays, inputs)), atol=2e-4
    )


def test_decisions_match_in_both_framings():
    every_fourth = run_discriminator(Recurrent(), read_programme(0, 16), 1)[3::4]
    assert (
        run_discriminator(Recurrent(), read_programme(0, 16), 4).tolist() == every_fourth.tolist()
    )


def test_features_are_level_invariant_except_silence():
    samples = scale_to_level(read_sample("music_sung")[: 3 * RATE], -14)
    loud, quiet = (
        compute_stream_features(analyse_signal(samples * gain))[8:] for gain in (1, 2**-7)
    )
    assert np.flatnonzero(np.abs(loud - quiet).max(axis=0) > 0.05).tolist() == [9 * 16 + 11]


@pytest.mark.parametrize(("hz", "band"), [(200, 3), (1050, 12), (2350, 19), (5250, 27)])
def test_band_features_peak_at_tone(hz, band):
    frames = analyse_signal(np.sin(2 * np.pi * hz * make_time_axis(0.5)))
    assert compute_stream_features(frames)[20, :32].argmax() == band


@pytest.mark.parametrize("glide_rate", [-0.4, 0, 0.4])
def test_harmonic_features_glide_direction_and_correlation(glide_rate):
    phase = 2 * np.pi * np.cumsum(200 * (1 + glide_rate * make_time_axis(1))) / RATE
    inputs = compute_stream_features(
        analyse_signal(scale_to_level(sum(np.sin(k * phase) for k in range(1, 25))))
    )
    rows = inputs[20:50].mean(axis=0).reshape(10, 16)
    assert np.sign(rows[6, 10:14].mean().round(1)) == np.sign(glide_rate)
    assert (rows[5, 10:14].mean() > 1.5) == (glide_rate == 0)


@pytest.mark.parametrize("gain", [1e-30, 1e-6, 1, 100])
def test_features_are_bounded(gain):
    rng = np.random.default_rng(0)
    parts = [rng.normal(0, 1, 5000), np.zeros(5000), np.arange(5000) == 99, 20 * make_chord(0.3)]
    assert (
        np.abs(compute_stream_features(analyse_signal(gain * np.concatenate(parts * 2)))).max() < 40
    )


def run_hysteresis(params, *runs):
    """The mode after each frame, given (class, frames) pairs, as a string of S and M."""
    states = np.zeros(1, HYSTERESIS_STATE)
    init_hysteresis(states, params)
    letters = ""
    for output, count in runs:
        for _ in range(count):
            update_hysteresis(states[0], ONE_HOT[output])
            letters += "MS"[int(states["is_speech"][0])]
    return letters


def test_hysteresis_switches_when_loss_exceeds_cost():
    params = CusumParams(2.5, 4.5, 0, 0.5, 0.25)
    assert (
        run_hysteresis(params, (gru.MUSIC, 4), (gru.SPEECH, 4), (gru.MUSIC, 6)) == "MMMMMMSSSSSSMM"
    )
    assert (
        run_hysteresis(params, (gru.SPEECH, 4), *[(gru.MUSIC, 4), (gru.SPEECH, 4)] * 9) == "S" * 76
    )
    assert run_hysteresis(params, (gru.MUSIC, 4), (gru.SPEECH_DOMINANT, 7)) == "M" * 9 + "SS"
    assert run_hysteresis(params, (gru.SPEECH, 4), (gru.MUSIC_DOMINANT, 20)) == "S" * 22 + "MM"


@pytest.mark.parametrize(("initial_class", "letter"), [(gru.SPEECH, "S"), (gru.MUSIC, "M")])
def test_hysteresis_keeps_mode_during_pause(initial_class, letter):
    assert set(
        run_hysteresis(CusumParams().scale_costs(0), (initial_class, 4), (gru.INACTIVE, 500))
    ) == {letter}


def test_hysteresis_ignores_four_frames_after_silence():
    assert (
        run_hysteresis(CusumParams(0.5), (gru.MUSIC, 4), (gru.INACTIVE, 1), (gru.SPEECH, 5))
        == "M" * 9 + "S"
    )


def test_stability_reduces_switch_count():
    voice, music = (read_sample(name)[: 8 * RATE] for name in ("speech_male_it", "music_sung"))
    turns = np.random.default_rng(0).integers(2, size=64).repeat(RATE // 8)
    samples = np.where(turns, voice, music)
    rows = (run_discriminator(Recurrent(stability=s), samples) for s in (0, 0.5, 1))
    fast_count, default_count, stable_count = (
        np.count_nonzero(np.diff(decisions["is_speech"])) for decisions in rows
    )
    assert fast_count >= default_count > stable_count


@pytest.mark.parametrize("stability", [-0.1, 1.5, float("nan"), "high"])
def test_invalid_stability_is_rejected(stability):
    with pytest.raises(InputError, match="stability must be a number from 0 to 1"):
        Recurrent(stability=stability)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arrays": DEFAULT_MODEL.arrays | {"output": np.zeros((65, 5))}}, "'output' has shape"),
        (
            {"arrays": DEFAULT_MODEL.arrays | {"output": np.full((65, 16), 8.0)}},
            "magnitude exceeds",
        ),
        ({"settings": {}}, "to_speech_cost"),
    ],
)
def test_invalid_model_is_rejected(change, message):
    with pytest.raises(InputError, match=message):
        Recurrent(replace(DEFAULT_MODEL, **change))


def test_golden_model_probabilities():
    expected = np.loadtxt(GOLDEN / "model1-gru-cues.csv", delimiter=",", skiprows=1)
    actual = get_probabilities(
        run_discriminator(Recurrent(GOLDEN / "model1-gru.npz"), read_programme(3, 7))
    )
    assert np.abs(actual - expected).max() < 0.005


@pytest.mark.parametrize("seed", range(20))
def test_smoothing_matches_exhaustive_search(seed):
    rng, rows, step = np.random.default_rng(seed), np.zeros(10, DECISION), 16
    rows["p_speech"], rows["p_music"] = rng.dirichlet([0.3, 0.3, 0.3], len(rows)).T[:2]
    gains = step * (rows["p_speech"] - rows["p_music"])

    def compute_path_metric(is_speech):
        return gains @ is_speech - SWITCH_COST * np.count_nonzero(np.diff(is_speech))

    best = max(map(compute_path_metric, product([0.0, 1.0], repeat=len(rows))))
    assert compute_path_metric(smooth_decisions(rows, step)["is_speech"]) == pytest.approx(
        best, abs=1e-3
    )


@pytest.mark.parametrize("step", [4, 1])
def test_smoothing_finds_programme_boundaries_and_preserves_probabilities(step):
    rows = run_discriminator(Recurrent(), read_programme(), step)
    smoothed = smooth_decisions(rows, step)
    changes_s = (np.flatnonzero(np.diff(smoothed["is_speech"])) + 1) * step * 256 / RATE
    np.testing.assert_allclose(changes_s, [5, 10, 15, 20, 25], atol=0.4)
    assert get_probabilities(smoothed).tolist() == get_probabilities(rows).tolist()
    assert len(smooth_decisions(rows[:0], step)) == 0
