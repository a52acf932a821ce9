"""Trains the components of the core's tables: LSF predictors, probabilities and three networks.

Each trainer takes a dataset, the tables trained so far and its example and step counts, and returns
the arrays that it replaces.
"""

from collections.abc import Iterator

import numpy as np
from rich.progress import track

from codec.analysis.frames import analyse_signal
from codec.bitstream import core_cdfs, pulse_cdfs
from codec.bitstream.framing import get_packet_samples
from codec.core.tables import build_tables
from codec.deciders.fixed import Forced
from codec.encoder.packet_encoder import PacketEncoder
from codec.training import entropy_model, noise_fill, postfilter
from codec.training.command import TrainedTables
from codec.training.dataset import WidebandDataset
from codec.training.lsf import fit_predictors
from codec.training.probabilities import count_symbols, estimate_core_probabilities
from smd.dsp.jit import Floats
from smd.inputs import RATE_HZ

_PAUSE_PROBABILITY = 0.15
_MIN_LSF_SETS = 5000


def train_probabilities(
    dataset: WidebandDataset, trained: TrainedTables, count: int
) -> TrainedTables:
    """Count the symbols of `count` excerpts, each coded in its class's mode except for 1/3 s."""
    tables = build_tables(trained)
    counts = np.zeros((pulse_cdfs.CDF_COUNT, core_cdfs.SYMBOL_COUNT), np.int64)
    for index in track(range(count), "probabilities"):
        is_speech, options = index % 3 == 0, dataset.draw_encoder_options()
        samples = dataset.draw_excerpt("speech" if is_speech else "music")
        if index % 40 == 37:  # test tones use contexts that recordings leave untrained
            samples = dataset.draw_sweep()
        elif is_speech and dataset.rng.random() < _PAUSE_PROBABILITY:
            samples = dataset.insert_pause(samples)
        starts = np.arange(0, len(samples), get_packet_samples(options["low_delay"]))
        is_other_mode = (starts + dataset.rng.integers(len(samples))) % len(samples) < RATE_HZ // 3
        encoder = PacketEncoder(Forced(is_other_mode != is_speech), tables=tables, **options)
        samples = samples * np.float32(2 ** dataset.rng.normal(0, 1))
        for packet in np.split(samples, starts[1:]):
            count_symbols(counts, encoder, encoder.push(packet))
    return estimate_core_probabilities(counts)


def train_lsf_predictors(dataset: WidebandDataset, _: TrainedTables, count: int) -> TrainedTables:
    clips = dataset.clips["speech"] + dataset.clips["music"][::2]
    lsf_tracks = [analyse_signal(clip)["lsf"].copy() for clip in clips]
    return fit_predictors(lsf_tracks, dataset.rng, max(count, _MIN_LSF_SETS))


def _draw_encoder_inputs(
    dataset: WidebandDataset, trained: TrainedTables, count: int, title: str, *, is_acelp: bool
) -> Iterator[tuple[PacketEncoder, Floats]]:
    """Yield `count` pairs of a forced-mode encoder and an excerpt for it, with a progress bar."""
    tables = build_tables(trained)
    for _ in track(range(count), f"{title} examples"):
        yield dataset.draw_encoder(is_acelp, tables), dataset.draw_excerpt_for_mode(is_acelp)


def train_entropy_model(
    dataset: WidebandDataset, trained: TrainedTables, count: int, steps: int
) -> TrainedTables:
    inputs = _draw_encoder_inputs(dataset, trained, count, "entropy model", is_acelp=False)
    chunks = [
        chunk for pair in inputs for chunk in entropy_model.collect_chunks(*pair, dataset.rng)
    ]
    return entropy_model.fit_entropy_model(chunks, steps, dataset.rng)


def train_noise_fill(
    dataset: WidebandDataset, trained: TrainedTables, count: int, steps: int
) -> TrainedTables:
    inputs = _draw_encoder_inputs(dataset, trained, count, "noise filling", is_acelp=False)
    examples = [example for pair in inputs for example in noise_fill.collect_examples(*pair)[::2]]
    return noise_fill.fit_noise_fill(examples, steps, dataset.rng)


def train_postfilter(
    dataset: WidebandDataset, trained: TrainedTables, count: int, steps: int
) -> TrainedTables:
    inputs = _draw_encoder_inputs(dataset, trained, count, "post-filter", is_acelp=True)
    examples = [example for pair in inputs for example in postfilter.collect_examples(*pair)]
    return postfilter.fit_postfilter(examples, steps, dataset.rng)
