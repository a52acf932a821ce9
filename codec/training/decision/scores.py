"""Fits the criterion's weights, so that the distortion features predict each metric's loss.

A variant is one encoding of an excerpt. Variants are compared only within their excerpt, as the
closed loop compares its trials.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter

from codec.analysis.frames import analyse_signal
from codec.bitstream.framing import ACELP
from codec.encoder.mode_decision.closed_loop import METRIC_NAMES
from codec.encoder.mode_decision.perceptual_distortion import (
    DISTORTION_STATE,
    FEATURE_COUNT,
    measure_distortion,
)
from codec.encoder.mode_decision.registry import Decider
from codec.training.decision.coding import Item, round_trip_item
from codec.training.metrics import compute_pesq, compute_zimtohrli, resample_to_full_band
from smd.dsp.jit import Floats, Record, Records
from smd.dsp.records import aligned_zeros
from smd.inputs import FRAME_SAMPLES, PRE_EMPHASIS, RATE_HZ

_BEST_ZIMTOHRLI, _BEST_PESQ = 5.0, 4.644
_SCORED_SAMPLES = 2 * RATE_HZ
_SPREAD_EXPONENT = 0.7  # the spread between variants grows with their mean loss
_OUTLIER_SCALE = 0.2  # both metrics sometimes misalign a segment in time or in level


class ScoredVariants(NamedTuple):
    """Arrays of shape (2 s segments, variants, values)."""

    losses: np.ndarray  # per metric; NaN where it is undefined
    features: np.ndarray  # distortion features, as means per frame
    mode_statistics: np.ndarray  # the fraction of ACELP frames, and the switches per frame


def _compute_mode_statistics(log: Records, frame_count: int) -> tuple[float, float]:
    return float(np.mean(log["mode"] == ACELP)), log["switched"].sum() / frame_count


def _compute_score_losses(
    reference: Floats, decoded: Floats, is_speech: bool
) -> tuple[float, float]:
    """Return each metric's distance from its maximum, in the order of METRIC_NAMES."""
    zimtohrli = compute_zimtohrli(resample_to_full_band(reference), resample_to_full_band(decoded))
    pesq = compute_pesq(reference, decoded) if is_speech and reference.any() else np.nan
    return _BEST_ZIMTOHRLI - zimtohrli, _BEST_PESQ - pesq


def _score_variant(item: Item, decoded: Floats, log: Records) -> ScoredVariants:
    reference = np.pad(
        analyse_signal(item.samples)["emphasised"][:, :FRAME_SAMPLES], ((1, 0), (0, 0))
    ).ravel()
    emphasised = lfilter([1, -PRE_EMPHASIS], 1, np.pad(decoded, (FRAME_SAMPLES, 0))).astype(
        np.float32
    )
    segment_count, frame_count = len(decoded) // _SCORED_SAMPLES, _SCORED_SAMPLES // FRAME_SAMPLES
    states = aligned_zeros(1, DISTORTION_STATE)
    features = np.zeros((segment_count, FEATURE_COUNT), np.float32)
    losses = np.empty((segment_count, len(METRIC_NAMES)))
    for segment in range(segment_count):
        start, end = segment * _SCORED_SAMPLES, (segment + 1) * _SCORED_SAMPLES
        span = slice(start, end + FRAME_SAMPLES)
        measure_distortion(features[segment], states[0], reference[span], emphasised[span])
        losses[segment] = _compute_score_losses(
            item.samples[start:end], decoded[start:end], item.is_speech
        )
    mode_statistics = [
        _compute_mode_statistics(part, frame_count) for part in np.array_split(log, segment_count)
    ]
    return ScoredVariants(
        *(np.asarray(array)[:, None] for array in (losses, features / frame_count, mode_statistics))
    )


def concatenate_scores(parts: Iterable[ScoredVariants], axis: int) -> ScoredVariants:
    return ScoredVariants(*(np.concatenate(arrays, axis) for arrays in zip(*parts, strict=True)))


def score_variants(item: Item, variants: Iterable[tuple[Decider, Record]]) -> ScoredVariants:
    """Encode and score `item` with each (decider, DECISION_PARAMS record) of `variants`."""
    return concatenate_scores(
        (_score_variant(item, *round_trip_item(item, *variant)) for variant in variants), 1
    )


def build_regression_data(
    scored: ScoredVariants, metric_index: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the inputs (features, mode statistics) and losses, a row per segment and variant."""
    losses, features, mode_statistics = (
        array[np.isfinite(scored.losses[..., metric_index]).all(axis=1)] for array in scored
    )
    mean_losses = np.maximum(losses[..., metric_index, None].mean(axis=1, keepdims=True), 0.05)
    table = np.concatenate(
        [features, mean_losses * mode_statistics, losses[..., metric_index, None]], axis=2
    )
    table = (table - table.mean(axis=1, keepdims=True)) / mean_losses**_SPREAD_EXPONENT
    return table[..., :-1].reshape(-1, FEATURE_COUNT + 2), table[..., -1].ravel()


def fit_score_weights(scored: ScoredVariants, metric_index: int) -> np.ndarray:
    """Return the weights of the features, followed by those of the two mode statistics.

    The feature weights are non-negative, since a search would exploit a negative one. The others
    are the relative loss that the features do not explain.
    """
    inputs, losses = build_regression_data(scored, metric_index)
    deviations = inputs.std(axis=0)
    is_used, weights = deviations > 0, np.zeros(len(deviations))
    inputs = inputs[:, is_used] / deviations[is_used]
    lower_bounds = np.where(np.arange(len(deviations)) < FEATURE_COUNT, 0, -np.inf)[is_used]
    result = least_squares(
        lambda x: inputs @ x - losses,
        np.full(len(lower_bounds), 0.01),
        lambda _: inputs.copy(),
        bounds=(lower_bounds, np.inf),
        loss="soft_l1",
        f_scale=_OUTLIER_SCALE,
    )
    weights[is_used] = result.x.round(6) / deviations[is_used]
    return weights
