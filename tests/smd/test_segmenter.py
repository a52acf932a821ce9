"""The segmenter's stages: boundary search, beat and key features, streaming and training."""

from itertools import pairwise, product

import numpy as np
import pytest
from scipy.signal import lfilter
from signals import RATE, make_chord, make_time_axis, read_sample, write_corpus
from support import read_programme

import codec
from codec.analysis.frames import analyse_signal
from codec.io.audio import read_mono_16k
from smd.model_file import get_default_model_path, read_model
from smd.segmenter import stream
from smd.segmenter.beat import compute_beat_features
from smd.segmenter.boundary_search import find_intervals
from smd.segmenter.features import SegmentFeatureExtractor
from smd.segmenter.key import compute_key_features
from smd.segmenter.network import INPUT_COUNT, SegmenterNetwork, compute_network_inputs
from smd.training import segmenter_fit, songs
from smd.training.augment import scale_to_active_level
from smd.training.corpus import list_recordings
from smd.training.gru_fit import export_arrays
from smd.training.segmenter import compute_gru_digest, train_model
from smd.training.tonal_noise import synthesise_tonal_noise


def extract_steps(samples):
    return SegmentFeatureExtractor(stream.load_default_gru_weights()).push(
        analyse_signal(samples[: len(samples) // 2048 * 2048])
    )


def make_one_hot_runs(*labels_and_lengths):
    labels, lengths = np.reshape(labels_and_lengths, (-1, 2)).T
    return np.eye(4, dtype="f")[np.repeat(labels, lengths)]


@pytest.mark.parametrize("seed", range(10))
def test_find_intervals_matches_exhaustive_search(seed):
    probabilities = np.random.default_rng(seed).dirichlet([0.2] * 4, 6).astype("f")

    def compute_path_metric(labels):
        boundary_weight = sum(2 if {a, b} == {1, 2} else a != b for a, b in pairwise(labels))
        return probabilities[range(6), labels].sum() - 0.3 * boundary_weight

    intervals = find_intervals(probabilities, 0, boundary_cost=0.3)
    actual = [interval.index for interval in intervals for _ in range(interval.start, interval.end)]
    assert compute_path_metric(actual) == pytest.approx(
        max(map(compute_path_metric, product(range(4), repeat=6))), abs=1e-5
    )


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("min_rows", [5, 31.25, 200, 1e6])
def test_intervals_coverage_minimum_length_and_boundaries(seed, min_rows):
    rng = np.random.default_rng(seed)
    probabilities = make_one_hot_runs(
        *np.c_[rng.integers(4, size=60), rng.integers(1, 90, 60)].ravel()
    )
    intervals = find_intervals(probabilities, min_rows)
    assert [p.start for p in intervals] + [len(probabilities)] == [0] + [p.end for p in intervals]
    assert len(intervals) == 1 or min(p.end - p.start for p in intervals) >= min_rows
    for previous, current in pairwise(intervals):
        assert previous.label != current.label
        assert (probabilities[current.start] != probabilities[current.start - 1]).any()
    for interval in intervals:
        mean_probabilities = probabilities[interval.start : interval.end].mean(0)
        assert (
            interval.confidence
            == pytest.approx(mean_probabilities[interval.index])
            == mean_probabilities.max()
        )


def test_short_interval_is_merged_only_below_min_rows():
    probabilities = make_one_hot_runs(0, 100, 1, 12, 0, 100)
    assert [interval.label for interval in find_intervals(probabilities, 10)] == [
        "speech",
        "music",
        "speech",
    ]
    assert [interval.label for interval in find_intervals(probabilities, 13)] == ["speech"]


def test_beat_features_detect_synchronised_vocals():
    rng, speech = np.random.default_rng(0), read_sample("speech_female_en")
    drums = scale_to_active_level(songs.synthesise_drum_pattern(rng, 2400, 8 * RATE), -32)

    def measure_cymbal_similarity(tick):
        voice = songs.synthesise_rhythmic_vocals(speech, analyse_signal(speech), rng, tick)
        mix = scale_to_active_level(np.resize(voice, len(drums)), -26) + drums
        return compute_beat_features(extract_steps(mix)["envelopes"])[:, 27:29].mean()

    synchronised, unsynchronised = (
        np.mean([measure_cymbal_similarity(t) for _ in range(6)]) for t in (2400, None)
    )
    assert synchronised > unsynchronised + 0.3


def test_key_features_distinguish_scale_from_glide():
    def measure_pitch_concentration(semitones):
        phase = 2 * np.pi * np.cumsum(203 * 2 ** (semitones / 12)) / RATE
        voice = sum(np.sin(k * phase) / k for k in range(1, 8)) / 20
        return compute_key_features(extract_steps(voice)["pitches"])[31, 9:11]

    notes = np.array([0, 2, 4, 7, 9, 7, 4, 2])[(3 * make_time_axis(8)).astype(int) % 8]
    assert (
        measure_pitch_concentration(notes)
        > measure_pitch_concentration(1.5 * make_time_axis(8)) + 1.5
    ).all()


def test_tonic_and_tempo_estimates():
    scale = songs.estimate_tonic_octaves(make_chord(6)) + np.array([0, 2, 4, 5, 7, 9, 11]) / 12
    for hz in (220, 277, 330):
        assert abs((np.log2(hz) - scale + 0.5) % 1 - 0.5).min() < 0.02
    rng = np.random.default_rng(0)
    beat_loop = songs.loop_bars(songs.synthesise_drum_pattern(rng, 2600, 10 * RATE), rng, RATE)
    assert beat_loop.tick_samples == pytest.approx(2600, abs=10)


def test_tonal_noise_is_finite_and_normalised():
    rng = np.random.default_rng(0)
    for _ in range(12):
        sound = synthesise_tonal_noise(rng, [])
        np.testing.assert_allclose(
            scale_to_active_level(sound, -26), sound, rtol=1e-3, equal_nan=False
        )


def test_hum_and_rotor_are_inactive():
    hiss = np.random.default_rng(0).standard_normal(10 * RATE)
    hum = np.sin(2 * np.pi * 60 * make_time_axis(10)) + 0.01 * hiss
    rotor = lfilter([1], [1, -0.9], hiss) * (0.2 + np.exp(-(make_time_axis(10) % 0.09) / 0.02))
    for noise in (hum, rotor):
        assert [
            interval.label for interval in codec.segment(scale_to_active_level(noise, -28), RATE)
        ] == ["inactive"]


def test_batched_inference_matches_single_pass(monkeypatch):
    monkeypatch.setattr(stream, "_BATCH_STEPS", 64)
    samples = np.tile(read_programme(), 3)[: 700 * 2048]
    classifier = stream.OfflineClassifier(inactive_odds=1)
    rows = [
        *map(classifier.push, np.split(analyse_signal(samples), [0, 8, 800, 5000])),
        classifier.flush(),
    ]
    expected = stream.load_default_network().predict_probabilities(
        compute_network_inputs(extract_steps(samples))
    )
    np.testing.assert_allclose(np.concatenate(rows), expected, atol=1e-4)


def test_default_network_matches_default_gru_digest():
    assert (
        read_model(get_default_model_path("segmenter")).training["gru_sha256"]
        == compute_gru_digest()
    )


def test_training_network_matches_inference():
    rng = np.random.default_rng(0)
    layers = segmenter_fit.initialise_layers(rng)
    inputs = rng.normal(size=(1, 90, INPUT_COUNT)).astype("f")
    exponentials = np.exp(
        segmenter_fit.compute_logits(layers, inputs, np.arange(90)[None] < 70)[0, :140]
    )
    actual = SegmenterNetwork(export_arrays(layers)).predict_probabilities(inputs[0, :70])
    np.testing.assert_allclose(actual, exponentials / exponentials.sum(1, keepdims=True), atol=0.01)


def test_short_training_separates_speech_from_music(tmp_path):
    recordings = list_recordings(write_corpus(tmp_path))
    model = train_model(
        recordings, analyse_signal, read_mono_16k, seed=0, broadcast_count=8, steps=25
    )
    network = stream.read_network(model)
    for name, label in (("speech_male_it", 0), ("music_cello", 1)):
        probabilities = network.predict_probabilities(
            compute_network_inputs(extract_steps(read_sample(name)))
        )
        assert probabilities.mean(0)[:2].argmax() == label
