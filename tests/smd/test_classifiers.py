"""The papers' classifiers and decision rules, against libraries and worked examples."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.neighbors import KNeighborsRegressor

from codec.studies.evaluate.el_maleh_paper import (
    compute_bayes_bound,
    decide_by_block,
    measure_hold_out_error,
)
from smd.dsp.activity import INACTIVE_FRAME, SCORED_FRAME, UNSCORED_FRAME
from smd.el_maleh.discriminator import DecisionSmoother
from smd.el_maleh.features import COLUMN_COUNT, LSF
from smd.el_maleh.neighbours import KnnClassifier
from smd.fuchs.discriminator import HysteresisParams, ScoreCombiner, apply_hysteresis
from smd.gaussian import GmmClassifier
from smd.training.fitting import fit_mixtures, fit_prototypes


@pytest.mark.parametrize("components", [1, 5, 10, 64])
def test_gmm_log_likelihood_ratio_matches_scipy(components):
    rng = np.random.default_rng(components)
    weights, means = rng.dirichlet(np.ones(components), 2), rng.normal(size=(2, components, 7))
    roots = rng.normal(size=(2, components, 7, 14))
    covariances = roots @ roots.swapaxes(2, 3) / 14
    whiteners = np.linalg.inv(np.linalg.cholesky(covariances))
    rows = np.float32(rng.normal(size=(50, 10)) * np.geomspace(0.1, 30, 50)[:, None])
    speech, music = (
        logsumexp(
            [
                np.log(w) + multivariate_normal(m, c).logpdf(rows[:, 2:9])
                for w, m, c in zip(*class_params, strict=True)
            ],
            0,
        )
        for class_params in zip(weights, means, covariances, strict=True)
    )
    mixtures = GmmClassifier(slice(2, 9), *map(np.float32, (weights, means, whiteners)))
    assert mixtures.score(rows) == pytest.approx(speech - music, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("neighbour_count", [1, 3])
@pytest.mark.parametrize("vector_count", [2, 8, 500])
def test_knn_votes_match_sklearn(neighbour_count, vector_count):
    rng = np.random.default_rng(vector_count)
    speech, music, rows = (
        np.float32(rng.normal(size=(n, 6))) for n in (vector_count, vector_count + 1, 300)
    )
    scales = np.float32(rng.uniform(0.2, 3, 5))
    labels = np.repeat([1, -1], [vector_count, vector_count + 1])
    reference = KNeighborsRegressor(neighbour_count).fit(
        np.r_[speech, music][:, 1:] * scales, labels
    )
    votes = KnnClassifier(slice(1, 6), neighbour_count, speech[:, 1:], music[:, 1:], scales).score(
        rows
    )
    assert votes == pytest.approx(reference.predict(rows[:, 1:] * scales))


def sample_two_gaussians(count):
    """Two standard deviations apart in one LSF, so that the Bayes error is 15.9%."""
    rows = np.float32(np.random.default_rng(0).normal(size=(2, count, COLUMN_COUNT)))
    rows[0, :, LSF] += 2
    return 100 * rows[0], 100 * rows[1]


def test_fitting_recovers_known_densities():
    rows, column = sample_two_gaussians(20_000), slice(LSF, LSF + 1)
    probes = np.float32(np.outer([-100, 0, 200, 300], np.ones(COLUMN_COUNT)))
    assert fit_mixtures(rows, column, 1, 0).score(probes) == pytest.approx([-4, -2, 2, 4], abs=0.15)
    prototypes = fit_prototypes((rows[0][:500] + 1000, rows[1][:500]), column, 0)
    assert prototypes.score(np.r_[probes[1:2] + 1000, probes[1:2]]).tolist() == [1, -1]


def test_bayes_bound_matches_paper():
    bounds = [100 * compute_bayes_bound(error / 100) for error in (8.8, 11.2, 12.6, 13.5)]
    assert bounds == pytest.approx([4.6, 5.9, 6.7, 7.3], abs=0.07)
    assert (
        compute_bayes_bound(0),
        compute_bayes_bound(0.6),
        compute_bayes_bound(0.5, 3),
    ) == pytest.approx((0, 0.5, 1 / 3))


def test_hold_out_errors_bound_known_bayes_error():
    rows = sample_two_gaussians(4000)
    knn_error = measure_hold_out_error(rows, "lsf", "1-nn")
    assert measure_hold_out_error(rows, "lsf", "qgc") == pytest.approx(0.159, abs=0.02)
    assert compute_bayes_bound(knn_error) - 0.02 < 0.159 < knn_error


def test_hysteresis_follows_cues_of_equal_sign():
    for short, long, hold, ease, state in np.random.default_rng(0).random((200, 5)):
        assert apply_hysteresis(state > 0.5, short, long, 16 * hold, ease)
        assert not apply_hysteresis(state > 0.5, -short, -long, 16 * hold, ease)


@pytest.mark.parametrize(
    ("short", "long", "stays"),
    [(-0.5, 0.3, True), (-0.7, 0.3, False), (0.3, -0.4, True), (0.1, -0.4, False), (0, 0, True)],
)
def test_hysteresis_threshold_depends_on_long_term_cue(short, long, stays):
    assert apply_hysteresis(True, 1.0 * short, 1.0 * long, 2.0, 0.5) == stays
    assert apply_hysteresis(False, -1.0 * short, -1.0 * long, 2.0, 0.5) != stays


@pytest.mark.parametrize("variant", ["stc", "ltc", "stc/ltc"])
@pytest.mark.parametrize(("segments", "frames_per_decision"), [(1, 4), (3, 4), (3, 1), (40, 4)])
def test_score_combiner_matches_naive_reference(variant, segments, frames_per_decision):
    rng, params = np.random.default_rng(segments), HysteresisParams(0.5, 2, -0.25, 1, 2, 0.5)
    frame_types = np.uint8(
        rng.choice([INACTIVE_FRAME, UNSCORED_FRAME, SCORED_FRAME], 600, p=[0.4, 0.2, 0.4])
    )
    short, long = np.float32(rng.normal(0, 3, (2, np.count_nonzero(frame_types == SCORED_FRAME))))
    is_speech, scored_count, cues = True, 0, (0, 0)
    decisions = ScoreCombiner(params, variant, segments, frames_per_decision).push(
        short, long, frame_types
    )
    for decision, decision_frame_types in zip(
        decisions, frame_types.reshape(-1, frames_per_decision), strict=True
    ):
        if SCORED_FRAME in decision_frame_types:
            scored_count += np.count_nonzero(decision_frame_types == SCORED_FRAME)
            means = short[:scored_count][-4:].mean(), long[:scored_count][-4 * segments :].mean()
            cues = np.clip([(means[0] - 0.5) / 2, means[1] + 0.25], -1, 1).tolist()
            combined = apply_hysteresis(is_speech, *cues, 2.0, 0.5)
            is_speech = {"stc": cues[0] >= 0, "ltc": cues[1] >= 0, "stc/ltc": combined}[variant]
        assert decision.tolist() == pytest.approx(
            (is_speech, any(decision_frame_types != INACTIVE_FRAME), *cues), abs=1e-5
        )


def smooth_labels(frame_labels, smoothing):
    scores = np.float32([1 if label == "S" else -1 for label in frame_labels])
    decisions = DecisionSmoother(smoothing, 1).push(
        scores, np.full(len(scores), SCORED_FRAME, np.uint8)
    )
    return "".join("mS"[int(is_speech)] for is_speech in decisions["is_speech"])


@pytest.mark.parametrize(
    ("smoothing", "frame_labels", "expected"),
    [
        ("none", "SSmSmmSmm", "SSmSmmSmm"),
        ("with-delay", "SSmSSmmSmmSS", "SSSSSSmmmmmS"),
        ("without-delay", "SmmS" + "S" * 11 + "SSmm", "Smmm" + "m" * 11 + "SSSS"),
        ("vote", "S" * 60 + "m" * 30, "S" * 85 + "m" * 5),
    ],
)
def test_smoother_error_correction(smoothing, frame_labels, expected):
    assert smooth_labels(frame_labels, smoothing) == expected


def test_block_majority_vote():
    scores = np.repeat([-1, 1, 1, -1, 1, -1, 1], [24, 26, 24, 26, 25, 25, 49])
    assert decide_by_block(scores).tolist() == [True, False, True]
