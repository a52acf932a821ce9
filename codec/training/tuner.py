"""Tunes the layers' constants by CMA-ES, against Zimtohrli, stereo image and high-band error.

Each generation uses new excerpts, which prevents overfitting. Losses are centred within each group
of candidates that share an excerpt, which removes the excerpt's difficulty.
"""

import argparse
import json
import math
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
lazy import cma

from codec.encoder.layers.tuning import TUNING, load_default_tuning
from codec.layers.layer import HIGH_BAND_LAYER
from codec.training.full_band import FullBandDataset, Item, round_trip_item
from codec.training.metrics import (
    FULL_RATE_HZ,
    compute_high_band_error_db,
    compute_stereo_image_error,
    compute_zimtohrli,
)
from smd.dsp.jit import Records

_CONSTANT_NAMES = TUNING.names or ()
_GROUP_COUNT, _GROUP_SIZE = 8, 6
_EXCERPT_S = 3.0
_IMAGE_WEIGHT, _HIGH_BAND_WEIGHT = 0.08, 0.3
_RATE_WEIGHT = 1.3  # the decrease of the loss per unit of ln(bitrate)
# The search's unit for each constant. The others are log2 values, with a unit of 0.7.
_STEP_SIZES = {
    **dict.fromkeys(
        ("step_slope", "masker_power", "level_weight_nmr_slope", "level_weight_energy_slope"), 0.06
    ),
    **dict.fromkeys(("block_cost_slope", "rd_lambda", "noise_bias", "noise_tonality_weight"), 0.1),
    **dict.fromkeys(("weaker_channel_weight", "dip_weight", "tonality_weight"), 0.2),
    "min_peak_energy": 0.4,
    "size_cost": 0.03,
}


def compute_loss(item: Item, tuning: Records) -> float:
    """Return the log loss, which weights all bitrates equally, plus a bitrate penalty."""
    reference, (decoded, log) = item.samples, round_trip_item(item, tuning=tuning)
    kbps = log["bits"].sum() / len(reference) * FULL_RATE_HZ / 1000
    loss = math.log(5.02 - compute_zimtohrli(reference, decoded))
    loss += _HIGH_BAND_WEIGHT * math.log(0.15 + compute_high_band_error_db(reference, decoded))
    if reference.shape[1] == 2:
        loss += _IMAGE_WEIGHT * math.log(0.03 + compute_stereo_image_error(reference, decoded))
    return loss + _RATE_WEIGHT * math.log(kbps / item.kbps)


def _perturb_constants(initial: Records, point: np.ndarray) -> Records:
    tuning = initial.copy()
    for name, offsets in zip(_CONSTANT_NAMES, np.reshape(point, (-1, 2)), strict=True):
        tuning[name] += _STEP_SIZES.get(name, 0.7) * offsets
    tuning["forward_masking"] = np.minimum(tuning["forward_masking"], -0.1)
    for name in (
        "tonality_weight",
        "noise_tonality_weight",
    ):  # test tones need this minimum; music may not
        tuning[name][HIGH_BAND_LAYER] = max(tuning[name][HIGH_BAND_LAYER], 0.6)
    return tuning


def _compute_relative_losses(items: list[Item], tunings: list[Records]) -> np.ndarray:
    losses = np.array([sum(compute_loss(item, tuning) for item in items) for tuning in tunings])
    return np.asarray(losses - losses.mean())


def tune_constants(directory: Path, output: Path, generations: int, seed: int, jobs: int) -> None:
    """Start from the default constants; write the smoothed mean to `output` in each generation."""
    dataset, initial = FullBandDataset(directory, seed), load_default_tuning()
    options = {
        "popsize": _GROUP_COUNT * _GROUP_SIZE,
        "CMA_diagonal": True,
        "seed": seed + 1,
        "verbose": -9,
    }
    search = cma.CMAEvolutionStrategy(
        np.zeros(2 * len(_CONSTANT_NAMES)), 0.7, options | {"minstd": 0.4}
    )
    centre = np.zeros(2 * len(_CONSTANT_NAMES))
    for generation in range(generations):
        points = search.ask()
        tunings = [_perturb_constants(initial, point) for point in points]
        tasks = []
        for group in range(_GROUP_COUNT):
            kinds = ["music" if group % 4 else "mixed"] + ["speech"] * (group % 2)
            items = [dataset.draw_item(kind, _EXCERPT_S) for kind in kinds]
            tasks.append(
                delayed(_compute_relative_losses)(
                    items, tunings[group * _GROUP_SIZE :][:_GROUP_SIZE]
                )
            )
        search.tell(points, np.concatenate(Parallel(jobs)(tasks)).tolist())
        centre += max(0.2, 1 / (generation + 1)) * (search.mean - centre)
        tuned = _perturb_constants(initial, centre)
        lines = [
            f' "{name}": {json.dumps(tuned[name].astype(float).round(3).tolist())}'
            for name in _CONSTANT_NAMES
        ]
        output.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
        print(f"generation {generation + 1} of {generations}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m codec.training.tuner", description=__doc__)
    parser.add_argument("corpus", type=Path, help="a directory with speech/ and music/ at 48 kHz")
    parser.add_argument(
        "output", type=Path, help="the encoder reads codec/encoder/layers/tuning.json"
    )
    parser.add_argument("--generations", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1, help="processes (default: one per core)")
    arguments = parser.parse_args()
    tune_constants(
        arguments.corpus, arguments.output, arguments.generations, arguments.seed, arguments.jobs
    )
