"""Fits the LSF quantiser's switched predictors: a mixture of linear regressions."""

import numpy as np
from sklearn.cluster import KMeans

from codec.core.envelope.quantiser import (
    CLASS_COUNT,
    DEVIATION_STEPS_PER_OCTAVE,
    MIN_GAP,
    NYQUIST,
    PREDICTOR_INPUT_COUNT,
    PREDICTOR_SCALE,
    ROOT_SCALE,
    gather_predictor_inputs,
)
from smd.dsp.jit import Ints, kernel
from smd.inputs import LP_ORDER

_ITERATION_COUNT = 15
_QUANTISATION_NOISE = 18.0  # in LSF units; the decoder's predictor inputs are quantised
_INTRA_INPUT_COUNT = 3  # the bias and the two preceding LSFs


@kernel
def _gather_inputs(inputs: Ints, lsfs: Ints, previous: Ints) -> None:
    for n in range(len(lsfs)):
        for index in range(LP_ORDER):
            gather_predictor_inputs(inputs[index, n], lsfs[n], previous[n], index)


def _compand_gap(gap: np.ndarray) -> np.ndarray:
    return np.asarray(ROOT_SCALE * np.sqrt(np.maximum(gap, MIN_GAP)))


def _fit_predictor_bank(
    inputs: np.ndarray, lsfs: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Run hard-assignment EM from `classes`; return the weights and the log deviations.

    `inputs` has the shape (LP_ORDER, sets, inputs), and `lsfs` (sets, LP_ORDER).
    """
    weights = np.zeros((LP_ORDER, inputs.shape[2], CLASS_COUNT), np.float32)
    variances = np.zeros((LP_ORDER, CLASS_COUNT), np.float32)
    for _ in range(_ITERATION_COUNT):
        members = [np.flatnonzero(classes == c) for c in range(CLASS_COUNT)]
        costs = np.zeros((len(lsfs), CLASS_COUNT), np.float32)
        for index, x in enumerate(inputs):
            for c, rows in enumerate(members):
                weights[index, :, c] = np.linalg.lstsq(x[rows].astype(float), lsfs[rows, index])[0]
            lower_lsfs = x[:, 1:2]
            errors = (
                _compand_gap(x @ weights[index] - lower_lsfs)
                - _compand_gap(lsfs[:, index, None] - lower_lsfs)
            ) ** 2
            variances[index] = [errors[rows, c].mean() for c, rows in enumerate(members)]
            costs += np.log(variances[index]) + errors / variances[index]
        classes = costs.argmin(axis=1)
    return weights, 0.5 * DEVIATION_STEPS_PER_OCTAVE * np.log2(variances)


def fit_predictors(
    lsf_tracks: list[np.ndarray], rng: np.random.Generator, set_count: int
) -> dict[str, np.ndarray]:
    """Fit to `set_count` random frames of `lsf_tracks`, each (frames, LP_ORDER) in radians."""
    frames = np.concatenate(lsf_tracks) * (NYQUIST / np.pi)
    frame_indices = rng.integers(4, len(frames), set_count)
    lsfs = frames[frame_indices].astype(np.float32)
    previous = frames[frame_indices - rng.choice([1, 2, 2, 3, 4], set_count)]
    inputs = np.zeros((LP_ORDER, set_count, PREDICTOR_INPUT_COUNT), np.int32)
    _gather_inputs(
        inputs,
        *(
            (x + rng.normal(0, _QUANTISATION_NOISE, x.shape)).astype(np.int32)
            for x in (lsfs, previous)
        ),
    )
    predictors = np.zeros((2, LP_ORDER, PREDICTOR_INPUT_COUNT, CLASS_COUNT), np.int32)
    log_deviations = np.zeros((2, LP_ORDER, CLASS_COUNT), np.int32)
    banks = (
        (PREDICTOR_INPUT_COUNT, np.hstack([lsfs - previous, 0.3 * lsfs])),
        (_INTRA_INPUT_COUNT, lsfs),
    )
    for is_key, (input_count, features) in enumerate(banks):
        classes = KMeans(CLASS_COUNT, random_state=rng.integers(2**31)).fit_predict(features)
        weights, log_deviation = _fit_predictor_bank(
            inputs[:, :, :input_count].astype(np.float32), lsfs, classes
        )
        predictors[is_key, :, :input_count] = np.round(PREDICTOR_SCALE * weights)
        log_deviations[is_key] = np.round(log_deviation)
    return {"lsf_predictors": predictors, "lsf_spreads": log_deviations}
