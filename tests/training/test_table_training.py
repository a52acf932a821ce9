import numpy as np
import pytest
from joblib import parallel_config
from signals import write_corpus
from support import measure_snr_db, read_programme

from codec.core.mdct.fill_network import FILL_NETWORK
from codec.core.stored_tables import FORMAT_1_TABLES, FORMAT_2_TABLES
from codec.core.tables import build_tables, load_default_tables
from codec.deciders.fixed import Forced
from codec.encoder.packet_encoder import PacketEncoder
from codec.encoder.tuning import DEFAULT_TUNING
from codec.training import noise_fill
from codec.training.__main__ import train_tables
from codec.training.core_tuner import tune_constants
from codec.training.dataset import apply_pre_emphasis
from codec.training.perceptual_loss import compute_perceptual_losses


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"))


def test_train_tables_on_tiny_corpus_gives_usable_tables(corpus):
    with parallel_config("sequential"):
        trained = train_tables(corpus, effort=0.004)
    expected_shapes = {
        name: array.shape
        for name, array in FORMAT_2_TABLES.items()
        if array is not FORMAT_1_TABLES.get(name)
    }
    assert {name: array.shape for name, array in trained.items()} == expected_shapes
    for is_speech in (True, False):
        encoder = PacketEncoder(
            Forced(is_speech), kbps=16.4, tables=build_tables(FORMAT_1_TABLES | trained)
        )
        assert encoder.push(read_programme(0, 8)).log["snr_db"].mean() > 10


def test_noise_fill_training_synthesis_matches_decoder():
    music, tables = read_programme(5, 7), load_default_tables()
    decoded = apply_pre_emphasis(PacketEncoder(Forced(False), kbps=12).push(music).decoded)
    example = noise_fill.collect_examples(PacketEncoder(Forced(False), kbps=12), music)[0]
    layers = {name: tables[name][0] for name, *_ in FILL_NETWORK}
    actual = np.array(
        noise_fill.synthesise_batch(layers, noise_fill.Example(*(np.array([x]) for x in example)))
    )[0]
    expected, interior = decoded[1280 : 1280 + len(actual)], slice(256, -256)
    assert (
        measure_snr_db(expected[interior], actual[interior])
        > 60
        > 30
        > measure_snr_db(expected, example.synthesis)
    )


def test_perceptual_losses_increase_with_noise_level():
    speech = apply_pre_emphasis(read_programme(0, 4))
    noise = np.random.default_rng(0).normal(size=len(speech))
    outputs = np.float32([speech + level * noise for level in (0, 3e-4, 1e-3, 3e-3)])
    losses = np.array(compute_perceptual_losses(np.tile(speech, (4, 1)), outputs))
    assert losses[:, 0].max() < 0.03
    assert (np.diff(losses) > 0).all()


def test_core_tuner_changes_only_constants_of_its_mode(corpus):
    constants = tune_constants(corpus, False, 4, 0.3, [0])
    assert constants["peak_ratios"][0] == DEFAULT_TUNING["peak_ratios"][0]
    assert constants["peak_ratios"][1] != DEFAULT_TUNING["peak_ratios"][1]
    assert "mask_curve" not in constants
