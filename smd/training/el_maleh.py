"""Trains `el-maleh`, and validates it on held-out groups."""

from collections.abc import Iterable, Sequence
from itertools import islice

from smd.el_maleh.discriminator import NEIGHBOUR_COUNTS, DecisionSmoother
from smd.el_maleh.features import FEATURE_SETS, FEATURE_VERSION, ElMalehFeatures
from smd.el_maleh.neighbours import KnnClassifier
from smd.gaussian import GmmClassifier
from smd.inputs import SEGMENT_FRAMES
from smd.model_file import Model
from smd.training.corpus import AnalysisFunction, AudioReader, Recording, describe_recordings
from smd.training.dataset import (
    Example,
    FeatureDataset,
    ProgressCallback,
    ignore_progress,
    scale_progress,
    score_decisions,
)
from smd.training.fitting import ClassFeatures, fit_mixtures, fit_neighbours, fit_prototypes
from smd.variants import EL_MALEH_CLASSIFIERS, EL_MALEH_FEATURES, EL_MALEH_SMOOTHING, check_options

_QGC_ROWS = 20_000  # per class; sufficient for a single Gaussian


def fit_classifier(
    rows: ClassFeatures, features: str, classifier: str, seed: int
) -> GmmClassifier | KnnClassifier:
    columns = FEATURE_SETS[features]
    if classifier == "qgc":
        return fit_mixtures(rows, columns, 1, seed, _QGC_ROWS)
    if classifier == "prototypes":
        return fit_prototypes(rows, columns, seed)
    return fit_neighbours(rows, columns, NEIGHBOUR_COUNTS[classifier], seed)


def validate_classifier(
    examples: Iterable[Example], classifier: GmmClassifier | KnnClassifier, smoothing: str
) -> dict[str, float]:
    return score_decisions(
        (
            truth,
            DecisionSmoother(smoothing, SEGMENT_FRAMES).push(classifier.score(rows), activity)[
                "is_speech"
            ],
        )
        for rows, activity, truth in examples
    )


def train_model(
    recordings: Sequence[Recording],
    analyse: AnalysisFunction,
    read: AudioReader,
    *,
    seed: int = 0,
    augment: bool = True,
    features: str = EL_MALEH_FEATURES[0],
    classifier: str = EL_MALEH_CLASSIFIERS[0],
    smoothing: str = EL_MALEH_SMOOTHING[0],
    advance: ProgressCallback = ignore_progress,
) -> Model:
    settings = {"features": features, "classifier": classifier, "smoothing": smoothing}
    check_options("el-maleh", **settings)
    augment_seed = seed if augment else None
    dataset = FeatureDataset(
        recordings, ElMalehFeatures, analyse, read, augment_seed, scale_progress(advance, 0.6)
    )
    fitted = fit_classifier(dataset.get_features(dataset.recordings), features, classifier, seed)
    advance(0.1)
    validation = {}
    for rows, examples in islice(dataset.iterate_folds(seed), 1):
        validation = validate_classifier(
            examples, fit_classifier(rows, features, classifier, seed), smoothing
        )
    advance(0.3)
    training = describe_recordings(recordings) | {
        "seed": seed,
        "augmented": augment,
        "validation": validation,
    }
    return Model("el-maleh", FEATURE_VERSION, fitted.to_arrays("frame"), settings, training)
