"""The command line shared by the table trainers."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

type TrainedTables = dict[str, np.ndarray]


def run_training_command(
    train: Callable[[Path, int, float], TrainedTables],
    module: str,
    description: str | None,
    default_file_name: str,
) -> None:
    parser = argparse.ArgumentParser(f"python -m {module}", description=description)
    parser.add_argument("corpus", type=Path, help="a directory with speech/ and music/")
    parser.add_argument("output", type=Path, help=f"the codec reads codec/core/{default_file_name}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--effort", type=float, default=1.0, help="scales the example and step counts"
    )
    arguments = parser.parse_args()
    arrays = train(arguments.corpus, arguments.seed, arguments.effort)
    np.savez_compressed(arguments.output, allow_pickle=False, **arrays)


def scale_count(count: int, effort: float) -> int:
    return max(round(count * effort), 2)
