"""Trains `fuchs`: the Gaussian mixtures on all recordings, and the rule by cross-validation."""

from collections.abc import Sequence
from typing import Any

from smd.fuchs.features import FEATURE_SETS, FEATURE_VERSION, FuchsFeatures
from smd.gaussian import GmmClassifier
from smd.model_file import Model
from smd.training.corpus import AnalysisFunction, AudioReader, Recording, describe_recordings
from smd.training.dataset import (
    Example,
    FeatureDataset,
    ProgressCallback,
    ignore_progress,
    scale_progress,
)
from smd.training.fitting import ClassFeatures, fit_mixtures
from smd.training.fuchs_rule import ScoredExample, evaluate_rule, tune_rule
from smd.variants import FUCHS_FEATURES, FUCHS_VARIANTS, check_options


def score_examples(
    examples: Sequence[Example], short: GmmClassifier, long: GmmClassifier
) -> list[ScoredExample]:
    return [
        ScoredExample(
            short.score(example.rows), long.score(example.rows), example.marks, example.truth
        )
        for example in examples
    ]


def fit_classifiers(
    rows: ClassFeatures, features: str, mixtures: int, seed: int
) -> tuple[GmmClassifier, GmmClassifier]:
    """Fit the short-term classifier, and a long-term classifier on the feature set `features`."""
    short, long = (
        fit_mixtures(rows, FEATURE_SETS[name], mixtures, seed) for name in ("short-term", features)
    )
    return short, long


def cross_validate(
    dataset: FeatureDataset,
    features: str,
    mixtures: int,
    seed: int,
    advance: ProgressCallback = ignore_progress,
) -> list[ScoredExample]:
    """Score the examples of all recordings, each with classifiers not trained on its group."""
    scored = []
    for rows, examples in dataset.iterate_folds(seed):
        scored += score_examples(examples, *fit_classifiers(rows, features, mixtures, seed))
        advance(1 / 3)
    return scored


def train_model(
    recordings: Sequence[Recording],
    analyse: AnalysisFunction,
    read: AudioReader,
    *,
    seed: int = 0,
    augment: bool = True,
    features: str = FUCHS_FEATURES[0],
    mixtures: int = 5,
    variant: str = FUCHS_VARIANTS[0],
    segments: int = 3,
    advance: ProgressCallback = ignore_progress,
) -> Model:
    """`features` are those of the long-term classifier; `segments` is its K."""
    settings: dict[str, Any] = {"features": features, "mixtures": mixtures}
    settings |= {"variant": variant, "segments": segments}
    check_options("fuchs", **settings)
    augment_seed = seed if augment else None
    dataset = FeatureDataset(
        recordings, FuchsFeatures, analyse, read, augment_seed, scale_progress(advance, 0.3)
    )
    short, long = fit_classifiers(
        dataset.get_features(dataset.recordings), features, mixtures, seed
    )
    advance(0.1)
    scored = cross_validate(dataset, features, mixtures, seed, scale_progress(advance, 0.4))
    rules = {name: tune_rule(scored, name, segments) for name in FUCHS_VARIANTS}
    advance(0.2)
    settings |= rules["stc/ltc"]._asdict()
    settings |= {"stc_offset": rules["stc"].short_offset, "ltc_offset": rules["ltc"].long_offset}
    validation = evaluate_rule(scored, rules[variant], variant, segments)
    training = describe_recordings(recordings) | {
        "seed": seed,
        "augmented": augment,
        "validation": validation,
    }
    arrays = short.to_arrays("short") | long.to_arrays("long")
    return Model("fuchs", FEATURE_VERSION, arrays, settings, training)
