"""Table 1 and figures 3 and 5 of Fuchs's paper, on any corpus."""

from collections.abc import Sequence
from math import nan

import numpy as np
from matplotlib.figure import Figure
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from codec.analysis.frames import analyse_signal
from codec.io.audio import read_mono_16k
from codec.runner.colours import CLASS_COLOURS
from codec.studies.evaluate.paper import PaperResults, get_table_values, make_numeric_table
from codec.studies.presentation import Table
from smd.evaluation.metrics import MEASURES
from smd.evaluation.trials import make_alternating_trial, make_mixture_trials
from smd.fuchs.discriminator import HysteresisParams
from smd.fuchs.features import FEATURE_SETS, MERIT, VARIANCE, VOICING, FuchsFeatures
from smd.training.corpus import CLASSES, Recording
from smd.training.dataset import (
    Example,
    FeatureDataset,
    ProgressCallback,
    ignore_progress,
    scale_progress,
)
from smd.training.fitting import ClassFeatures, fit_mixtures
from smd.training.fuchs import cross_validate, fit_classifiers, score_examples
from smd.training.fuchs_rule import evaluate_rule, tune_rule

FIGURES = ("fuchs-fig3", "fuchs-fig5")
_MIXTURE_COUNTS = (1, 5, 10)
_SEGMENT_COUNTS = (1, 2, 3, 4, 6, 8, 12)


def _make_accuracy_table(
    rows: ClassFeatures, examples: Sequence[Example], advance: ProgressCallback
) -> Table:
    """Classify each segment by maximum likelihood, with no tuned threshold."""
    results = {}
    for name, columns in zip(("ST", "LT", "ST+LT"), FEATURE_SETS.values(), strict=True):
        for mixture_count in _MIXTURE_COUNTS:
            classifier = fit_mixtures(rows, columns, mixture_count, seed=0)
            scored = score_examples(examples, classifier, classifier)
            results[f"{name} {mixture_count}"] = evaluate_rule(scored, HysteresisParams(), "stc", 1)
            advance(1 / len(FEATURE_SETS) / len(_MIXTURE_COUNTS))
    return make_numeric_table(
        "Table 1. Accuracy (%) by features and number of mixtures, with a decision every 64 ms",
        [*results],
        {
            heading: [result.get(measure, nan) for result in results.values()]
            for heading, measure in (("Speech", "speech"), ("Music", "music"), ("Average", "SvM"))
        },
    )


def _plot_histograms(rows: ClassFeatures) -> Figure:
    all_rows, is_speech = np.concatenate(rows), np.repeat([True, False], [*map(len, rows)])
    features = {
        "PLP cepstra, by LDA": LinearDiscriminantAnalysis()
        .fit(all_rows[:, :VOICING], is_speech)
        .decision_function(all_rows[:, :VOICING]),
        "Voicing strength": all_rows[:, VOICING],
        "Moving variance (logarithm)": all_rows[:, VARIANCE],
        "Averaged speech merit": all_rows[:, MERIT],
    }
    figure = Figure(figsize=(9, 6), layout="constrained")
    edges = np.linspace(-4, 4, 81)
    for axes, (title, values) in zip(figure.subplots(2, 2).flat, features.items(), strict=True):
        normalised = (values - values.mean()) / max(values.std(), 1e-9)
        fractions = [
            np.histogram(normalised[mask], edges)[0] / mask.sum()
            for mask in (is_speech, ~is_speech)
        ]
        for kind, fraction in zip(CLASSES, fractions, strict=True):
            axes.stairs(
                100 * fraction, edges, fill=True, alpha=0.55, color=CLASS_COLOURS[kind], label=kind
            )
        axes.set(title=f"{title}: {np.minimum(*fractions).sum():.0%} overlap", ylabel="% of frames")
    figure.axes[0].legend(frameon=False)
    figure.supxlabel("Standard deviations from the mean of both classes", fontsize="medium")
    return figure


def _make_trade_off_table(
    training: FeatureDataset, examples: Sequence[Example], advance: ProgressCallback
) -> Table:
    """Tune every system's rule in the same way, so that thresholds do not bias the comparison."""
    validation = cross_validate(training, "both", 5, 0, scale_progress(advance, 0.3))
    classifiers = fit_classifiers(training.get_features(training.recordings), "both", 5, seed=0)
    scored = score_examples(examples, *classifiers)
    systems = {"STC": ("stc", 1)}
    systems |= {f"{v.upper()}-{k}": (v, k) for v in ("ltc", "stc/ltc") for k in _SEGMENT_COUNTS}
    rows = {}
    for name, system in systems.items():
        result = evaluate_rule(scored, tune_rule(validation, *system), *system)
        rows[name] = [result.get(measure, nan) for measure in MEASURES]
        advance(0.7 / len(systems))
    return make_numeric_table("Figure 5. Accuracy, reactivity and stability (%)", [*MEASURES], rows)


def _plot_trade_offs(table: Table) -> Figure:
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    families = {"STC": ("s", "#777777"), "LTC": ("o", "#0072b2"), "STC/LTC": ("^", "#d55e00")}
    y_labels = {"SvM": "SvM: accuracy (%)", "SoM": "SoM: stability (%)"}
    for axes, (measure, title) in zip(figure.subplots(1, 2), y_labels.items(), strict=True):
        for family, (marker, colour) in families.items():
            points = {
                name.partition("-")[2]: (row[MEASURES.index("SabM")], row[MEASURES.index(measure)])
                for name, row in get_table_values(table).items()
                if name.partition("-")[0] == family
            }
            label = family if family == "STC" else f"{family}-K"
            axes.plot(*zip(*points.values(), strict=True), marker=marker, color=colour, label=label)
            offset = (-10, -10) if family == "LTC" else (5, 4)
            for k, point in points.items():
                axes.annotate(k, point, offset, textcoords="offset points", color=colour)
        axes.set(xlabel="SabM: reactivity (%)", ylabel=title)
        axes.margins(0.08)
        axes.grid(alpha=0.3)
    figure.axes[0].legend(frameon=False)
    figure.suptitle("Single and combined classifiers, marked with K. Up and right is better.")
    return figure


def reproduce_paper(
    train: Sequence[Recording],
    test: Sequence[Recording],
    advance: ProgressCallback = ignore_progress,
) -> PaperResults:
    """Train on `train` and evaluate on `test`, without augmentation, as in the paper."""
    training, testing = (
        FeatureDataset(
            recordings,
            FuchsFeatures,
            analyse_signal,
            read_mono_16k,
            advance=scale_progress(advance, 0.05),
        )
        for recordings in (train, test)
    )
    pure = testing.get_pure_examples(testing.recordings)
    speech, music = testing.get_clips(testing.recordings)
    mixed = [*map(testing.extract_example, make_mixture_trials(speech, music))]
    mixed.append(testing.extract_example(make_alternating_trial(speech, music)))
    rows = training.get_features(training.recordings)
    accuracy = _make_accuracy_table(rows, pure, scale_progress(advance, 0.3))
    trade_offs = _make_trade_off_table(training, pure + mixed, scale_progress(advance, 0.6))
    figures = _plot_histograms(rows), _plot_trade_offs(trade_offs)
    return PaperResults([accuracy, trade_offs], dict(zip(FIGURES, figures, strict=True)))
