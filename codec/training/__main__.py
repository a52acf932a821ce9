"""Trains the core's tables, starting from the default ones. New tables are a new stream format."""

from collections.abc import Callable
from pathlib import Path

from joblib import Parallel, delayed

from codec.core.stored_tables import FORMAT_2_TABLES
from codec.training import core
from codec.training.command import TrainedTables, run_training_command, scale_count
from codec.training.dataset import WidebandDataset
from codec.training.design import build_design_tables

# Each entry is (trainer, example count[, gradient steps]); a round's entries run in parallel. The
# encoder's decisions and the symbol probabilities depend on each other, hence the repetition.
_ROUNDS = (
    ((core.train_entropy_model, 700, 14_000), (core.train_lsf_predictors, 150_000)),
    ((core.train_probabilities, 150),),
    ((core.train_probabilities, 400),),
    ((core.train_noise_fill, 600, 6_500), (core.train_postfilter, 800, 10_000)),
    ((core.train_probabilities, 1_500),),
)


def _train_component(
    train: Callable[..., TrainedTables], corpus: Path, seed: int, *arguments: object
) -> TrainedTables:
    return train(WidebandDataset(corpus, seed), *arguments)


def train_tables(corpus: Path, seed: int = 0, effort: float = 1.0) -> TrainedTables:
    """Return the arrays by stored name. `effort` scales all example and step counts."""
    trained = build_design_tables()
    for round_index, components in enumerate(_ROUNDS):
        initial_tables, round_seed = FORMAT_2_TABLES | trained, seed * len(_ROUNDS) + round_index
        for component_tables in Parallel(len(components))(
            delayed(_train_component)(
                train, corpus, round_seed, initial_tables, *(scale_count(n, effort) for n in sizes)
            )
            for train, *sizes in components
        ):
            trained |= component_tables
    return trained


if __name__ == "__main__":
    run_training_command(train_tables, "codec.training", __doc__, "core_2.npz")
