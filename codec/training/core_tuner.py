"""Tunes the core's constants for one coding mode, against the losses of `perceptual_loss`.

The method is Spall's simultaneous perturbation stochastic approximation (SPSA): an excerpt is coded
with a random perturbation of all constants and with its negative, and the loss difference estimates
the gradient. Each pair uses a new excerpt, which prevents overfitting.

With --design, train the tables afterwards. The result is a new stream format.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from joblib import Parallel, delayed
from rich.progress import track

from codec.core.stored_tables import FORMAT_2_TABLES
from codec.core.tables import build_tables
from codec.deciders.fixed import Forced
from codec.encoder.packet_encoder import PacketEncoder
from codec.encoder.tuning import DEFAULT_TUNING, TUNING_FILE
from codec.training.dataset import WidebandDataset, apply_pre_emphasis
from codec.training.design import DESIGN, DESIGN_FILE, build_design_tables
from codec.training.perceptual_loss import (
    MUSIC_LOSS_WEIGHTS,
    SPEECH_LOSS_WEIGHTS,
    compute_perceptual_losses,
)
from smd.dsp.jit import Floats
from smd.inputs import RATE_HZ

_RATE_WEIGHT = 1.25  # the decrease of ln(loss) per unit of ln(bitrate)
_UNDERSHOOT_WEIGHT = 0.6  # a bitrate under the target earns only this fraction of that
_MAX_KBPS = 40
_MAX_LOSS_DIFFERENCE = 0.15
# Each constant's perturbation. For a name that ends in *, it is in log2 units.
_ACELP_STEP_SIZES: dict[str, Any] = {
    "spectrum_power": 0.02,
    "detail_powers": 0.08,
    "voiced_detail_powers": 0.1,
    "formant_weights": 0.09,
    "valley_weights": 0.1,
    "band_powers": 0.05,
    "level_change_weights": 0.07,
    "voiced_weights": 0.3,
    "mask_curve": 0.25,
    "smoothing_bins*": 0.25,
    "min_detail": 0.8,
    "spreading": 0.8,
    "peak_ratios*": (0.08, 0),
    "lsf_distortion_weights*": (0.35, 0),
    "low_delay_lsf_distortion_weights*": (0.4, 0),
    "resolutions": (0.25, 0),
    "resolution_slopes": (0.1, 0),
    "lsf_error_bits*": (0.35, 0),
    "prediction_lambda_weight": 0.06,
    "pitch_gain_lambda_weight": 0.18,
    "residual_lambda_weight": 0.05,
    "temporal_lambda_weights": (0.06, 0.06, 0.3, 0.3, 0.04),
    "surplus_lambda_weight*": 0.4,
    "voicing_bits": 1.5,
    "lag_bit_weights*": 0.35,
    "residual_error_ratio*": 0.45,
    "residual_smoothing": 0.15,
    "pitch_gain_boost": 0.025,
    "pitch_error_weight*": 0.4,
    "max_pitch_error_bits*": 0.5,
    "step_terms": (0.13, 0.06, 0.04, 0.08),
    "density_terms": (0.35, 0.1),
    "step_error_bits*": 0.5,
    "density_error_bits*": 0.5,
    "min_pulse_bits*": 0.5,
    "pulse_cost_terms": (0.06, 0.1, 0.025),
    "gain_boost": 0.04,
    "gain_error_weight*": 0.45,
    "noise_error_bits*": 0.5,
    "deficit_error_bits*": 0.5,
    "colour": 0.05,
    "colour_by_gain": 0.07,
    "colour_if_narrow": 0.07,
    "formant_lifts": 0.06,
    "formant_treble": 0.12,
    "repeats": 0.12,
    "dither*": (0.25, 0.2, 0.2),
}
_MDCT_STEP_SIZES: dict[str, Any] = {
    "peak_ratios*": (0, 0.08),
    "lsf_distortion_weights*": (0, 0.4),
    "low_delay_lsf_distortion_weights*": (0, 0.5),
    "resolutions": (0, 0.35),
    "resolution_slopes": (0, 0.1),
    "lsf_error_bits*": (0, 0.4),
    "size_penalties": (0.02, 0.015, 0, 0.015, 0.02),
    "size_rate_scale*": 0.4,
    "size_treble_weight": 0.3,
    "block_bits": 0,  # fixed at a value that also saves CPU time
    "forward_masking*": 0.25,
    "exposure_power*": 0.25,
    "level_power": 0.05,
    "attack_ratio*": 0.25,
    "size_step_slope": 0.08,
    "block_error_bits*": 0.5,
    "rd_lambda*": 0.15,
    "rd_lambda_tilts": (0.25, 0.7),
    "min_coded_magnitude*": 0.15,
    "prior_weights": (0.15, 0.25),
    "slope_terms*": 0.35,
    "nonzero_cost_terms*": 0.3,
    "fill_gains*": 0.2,
    "coded_deficit_weight": 0.12,
    "fill_error_bits*": 0.5,
    "envelope_power": (0.025, 0.015),
    "step_curve": 0.22,
    "step_tilt_by_size": 0.2,
    "step_growth*": 0.7,
}
_STEP_SIZES = _MDCT_STEP_SIZES, _ACELP_STEP_SIZES
_compute_losses_jit = jax.jit(compute_perceptual_losses)


def _perturb_constants(step_sizes: dict[str, Any], offsets: np.ndarray) -> dict[str, Any]:
    """Return the constants at `offsets`, a flat vector in units of `step_sizes`."""
    constants: dict[str, Any] = {}
    for key, step_size in step_sizes.items():
        name = key.rstrip("*")
        initial = np.array((DEFAULT_TUNING | DESIGN)[name], float)
        constant_steps, offsets = np.split(offsets, [initial.size])
        perturbation = np.multiply(step_size, constant_steps.reshape(initial.shape))
        constants[name] = np.round(
            initial + perturbation if name == key else initial * 2**perturbation, 4
        ).tolist()
    return constants


def _compute_loss(
    samples: Floats, is_acelp: bool, options: dict[str, Any], constants: dict[str, Any]
) -> float:
    """Return the log loss, which weights all bitrates equally, plus a bitrate penalty."""
    tables = build_tables(FORMAT_2_TABLES | build_design_tables(DESIGN | constants))
    encoder = PacketEncoder(
        Forced(is_acelp), tables=tables, constants=DEFAULT_TUNING | constants, **options
    )
    packets = encoder.push(samples)
    signals = (
        apply_pre_emphasis(x[: len(samples) - 2048])[None] for x in (samples, packets.decoded)
    )
    losses = np.log(np.asarray(_compute_losses_jit(*signals))[:, 0] + 0.05)
    loss_weights = SPEECH_LOSS_WEIGHTS if is_acelp else MUSIC_LOSS_WEIGHTS
    kbps = 8 * len(packets.payload) / len(packets.decoded) * RATE_HZ / 1000
    log_rate_ratio = np.log(kbps / options["kbps"])
    return float(
        loss_weights @ losses
        + _RATE_WEIGHT * max(log_rate_ratio, _UNDERSHOOT_WEIGHT * log_rate_ratio)
    )


def _save_constants(constants: dict[str, Any]) -> None:
    """Write only the changed values, since the other mode's tuner may have updated the files."""
    for path, initial in (TUNING_FILE, DEFAULT_TUNING), (DESIGN_FILE, DESIGN):
        stored = json.loads(path.read_text("utf-8"))
        for name in constants.keys() & stored.keys():
            has_changed = np.not_equal(constants[name], initial[name])
            stored[name] = np.where(has_changed, constants[name], stored[name]).tolist()
        lines = (f' "{name}": {json.dumps(value)}' for name, value in stored.items())
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def _run_spsa(
    corpus: Path,
    is_acelp: bool,
    step_sizes: dict[str, Any],
    pair_count: int,
    learning_rate: float,
    seed: int,
) -> np.ndarray:
    """Return the mean of the second half of the iterates, in units of `step_sizes`."""
    dataset = WidebandDataset(corpus, seed)
    point = np.zeros(sum(np.size((DEFAULT_TUNING | DESIGN)[key.rstrip("*")]) for key in step_sizes))
    iterates = []
    for pair in track(range(pair_count), "pairs"):
        samples, options = dataset.draw_excerpt_for_mode(is_acelp), dataset.draw_encoder_options()
        options["kbps"] = min(options["kbps"], _MAX_KBPS)
        perturbation = dataset.rng.choice((-1.0, 1.0), len(point))
        positive_loss, negative_loss = (
            _compute_loss(
                samples,
                is_acelp,
                options,
                _perturb_constants(step_sizes, point + sign * perturbation),
            )
            for sign in (1, -1)
        )
        difference = np.clip(
            positive_loss - negative_loss, -_MAX_LOSS_DIFFERENCE, _MAX_LOSS_DIFFERENCE
        )
        point = point - learning_rate * (1.2 - pair / pair_count) * difference * perturbation
        iterates.append(point)
    return np.asarray(np.mean(iterates[pair_count // 2 :], axis=0))


def tune_constants(
    corpus: Path,
    is_acelp: bool,
    pair_count: int,
    learning_rate: float,
    seeds: Sequence[int],
    design: bool = False,
) -> dict[str, Any]:
    """Run SPSA for each seed in parallel, and return the constants at the mean of the results."""
    step_sizes = {
        key: step_size
        for key, step_size in _STEP_SIZES[is_acelp].items()
        if design or key.rstrip("*") in DEFAULT_TUNING
    }
    final_points = Parallel(len(seeds))(
        delayed(_run_spsa)(corpus, is_acelp, step_sizes, pair_count, learning_rate, seed)
        for seed in seeds
    )
    return _perturb_constants(step_sizes, np.mean(final_points, axis=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m codec.training.core_tuner", description=__doc__)
    parser.add_argument("path", choices=("acelp", "mdct"))
    parser.add_argument("corpus", type=Path, help="a directory with speech/ and music/")
    parser.add_argument("--pairs", type=int, default=4000)
    parser.add_argument("--pace", type=float, default=0.3, help="the learning rate")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1], help="one for each process")
    parser.add_argument("--design", action="store_true", help="also tune design.json")
    arguments = parser.parse_args()
    spsa_options = arguments.pairs, arguments.pace, arguments.seeds
    _save_constants(
        tune_constants(arguments.corpus, arguments.path == "acelp", *spsa_options, arguments.design)
    )
