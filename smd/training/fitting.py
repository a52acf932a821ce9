"""Fits the classifiers with scikit-learn. `rows` is a pair: speech features and music features."""

import warnings
from collections.abc import Sequence
from itertools import product

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from smd.dsp.jit import Floats
from smd.el_maleh.neighbours import KnnClassifier
from smd.gaussian import GmmClassifier

type ClassFeatures = tuple[Floats, Floats]

DICTIONARY_ROWS = 30_000  # of each class, as in El-Maleh's experiments
_RESTART_COUNT = 4
_TRIAL_ROWS = 20_000  # per class, for comparing the restarts
_TRIAL_TOLERANCE, _FINAL_TOLERANCE = 1e-2, 1e-3  # EM stops at this gain in log-likelihood per row
_PROTOTYPE_COUNT = 256  # of each class
_VARIANCE_FLOOR = 1e-3  # of each feature's overall variance


def _sample_rows(
    rows: ClassFeatures, columns: slice, max_rows: int | None, seed: int
) -> tuple[list[Floats], Floats]:
    """Return at most `max_rows` random rows per class, and the scales that give unit variance."""
    rng = np.random.default_rng(seed)
    sampled = [
        class_rows[rng.permutation(len(class_rows))[:max_rows], columns] for class_rows in rows
    ]
    return sampled, np.asarray(1 / np.maximum(np.concatenate(sampled).std(axis=0), 1e-3))


def _run_em(mixture: GaussianMixture, rows: np.ndarray, tolerance: float) -> GaussianMixture:
    """Run EM to `tolerance`, continuing from the parameters of any previous run."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return mixture.set_params(tol=tolerance, warm_start=True).fit(rows)


def _unscale_mixtures(
    pair: Sequence[GaussianMixture], columns: slice, scales: Floats
) -> GmmClassifier:
    weights = [mixture.weights_ for mixture in pair]
    means = [mixture.means_ / scales for mixture in pair]
    whiteners = [mixture.precisions_cholesky_.swapaxes(1, 2) * scales for mixture in pair]
    return GmmClassifier(
        columns, *(np.array(part, np.float32) for part in (weights, means, whiteners))
    )


def fit_mixtures(
    rows: ClassFeatures, columns: slice, components: int, seed: int, max_rows: int | None = None
) -> GmmClassifier:
    """Fit one Gaussian mixture per class.

    EM depends on its initialisation: some leave telephone speech without a component. Each class
    therefore gets several restarts on a sample, and the pair with the lowest error rate is refined
    on all rows.
    """
    sampled, scales = _sample_rows(rows, columns, max_rows, seed)
    scaled = [class_rows.astype(float) * scales for class_rows in sampled]
    seeds = np.random.SeedSequence(seed).generate_state(_RESTART_COUNT if components > 1 else 1)

    def fit_restart(class_rows: np.ndarray, restart_seed: int) -> GaussianMixture:
        mixture = GaussianMixture(components, reg_covar=_VARIANCE_FLOOR, random_state=restart_seed)
        return _run_em(mixture, class_rows[:_TRIAL_ROWS], _TRIAL_TOLERANCE)

    def compute_error_rate(pair: Sequence[GaussianMixture]) -> float:
        score = _unscale_mixtures(pair, columns, scales).score
        return float(np.mean(score(rows[0]) < 0) + np.mean(score(rows[1]) > 0))

    best = min(
        product(
            *(
                [fit_restart(class_rows, restart_seed) for restart_seed in seeds]
                for class_rows in scaled
            )
        ),
        key=compute_error_rate,
    )
    for mixture, class_rows in zip(best, scaled, strict=True):
        _run_em(mixture, class_rows, _FINAL_TOLERANCE)
    return _unscale_mixtures(best, columns, scales)


def fit_neighbours(rows: ClassFeatures, columns: slice, voters: int, seed: int) -> KnnClassifier:
    """Both classes get the same number of dictionary rows, to avoid a bias towards the larger."""
    (speech, music), scales = _sample_rows(
        rows, columns, min(DICTIONARY_ROWS, *map(len, rows)), seed
    )
    return KnnClassifier(columns, voters, speech, music, scales)


def fit_prototypes(rows: ClassFeatures, columns: slice, seed: int) -> KnnClassifier:
    sampled, scales = _sample_rows(rows, columns, DICTIONARY_ROWS, seed)
    k_means = KMeans(min(_PROTOTYPE_COUNT, *map(len, sampled)), max_iter=30, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        speech, music = (
            k_means.fit(class_rows * scales).cluster_centers_ / scales for class_rows in sampled
        )
    return KnnClassifier(columns, 1, speech, music, scales)
