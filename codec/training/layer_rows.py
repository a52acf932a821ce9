"""Trains the layers' symbol probabilities on 48 kHz audio. New ones are a new stream format."""

from pathlib import Path

import numpy as np
from rich.progress import track

from codec.analysis.preprocessing import Preprocessor
from codec.bitstream import core_cdfs, layer_cdfs, pulse_cdfs
from codec.core.stored_tables import FORMAT_2_TABLES
from codec.core.tables import build_tables
from codec.training.command import run_training_command
from codec.training.full_band import FullBandDataset, Item, create_encoder
from codec.training.metrics import FULL_RATE_HZ
from codec.training.probabilities import count_symbols, estimate_layer_probabilities

_ITEM_KINDS = ("music", "speech", "music", "mixed", "music")
_LOW_DELAY_PROBABILITY, _EDGE_CASE_PROBABILITY = 0.15, 0.15
_CHUNK_FRAMES = 1536  # only the last packet of each chunk is counted


def _draw_varied_item(dataset: FullBandDataset, index: int) -> Item:
    """Draw an item, sometimes with an extreme bitrate or one panned, inverted or delayed source."""
    item, rng = dataset.draw_item(_ITEM_KINDS[index % len(_ITEM_KINDS)], 5), dataset.rng
    if rng.random() < _EDGE_CASE_PROBABILITY:
        item = item._replace(kbps=item.kbps * rng.choice([0.62, 1.33]))
    if rng.random() < _EDGE_CASE_PROBABILITY:
        left = item.samples[:, 0]
        right = rng.choice([1, 1, 1, 0, -1, 0.5]) * np.roll(left, rng.choice([0, 0, 0, 20]))
        item = item._replace(samples=np.asarray(np.c_[left, right], np.float32))
    return item


def _build_tables_from_counts(counts: np.ndarray) -> dict[str, np.ndarray]:
    first_cdf = pulse_cdfs.CDF_COUNT
    return estimate_layer_probabilities(counts[first_cdf:], layer_cdfs.COEFFICIENT - first_cdf)


def train_layer_probabilities(
    directory: Path, seed: int = 0, effort: float = 1.0
) -> dict[str, np.ndarray]:
    dataset = FullBandDataset(directory, seed)
    counts = np.zeros((layer_cdfs.CDF_COUNT, core_cdfs.SYMBOL_COUNT), np.int64)
    trained = _build_tables_from_counts(counts)
    # The encoder's decisions and the probabilities depend on each other.
    for item_count in (25, 25, 300):
        for index in track(range(int(np.ceil(item_count * effort))), "probabilities"):
            item, preprocessor = _draw_varied_item(dataset, index), Preprocessor(FULL_RATE_HZ)
            low_delay = dataset.rng.random() < _LOW_DELAY_PROBABILITY
            encoder = create_encoder(
                item, low_delay=low_delay, tables=build_tables(FORMAT_2_TABLES, trained)
            )
            for start in range(0, len(item.samples), _CHUNK_FRAMES):
                core_input = preprocessor.push(item.samples[start : start + _CHUNK_FRAMES])
                count_symbols(
                    counts, encoder, encoder.push(core_input, preprocessor.downmix_signals)
                )
        trained = _build_tables_from_counts(counts)
        counts //= 8
    return trained


if __name__ == "__main__":
    run_training_command(
        train_layer_probabilities, "codec.training.layer_rows", __doc__, "layer_rows.npz"
    )
