"""Tunes the parameters of the decision rule of `fuchs`, given the classifiers' scores."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from smd.dsp.activity import SCORED_FRAME
from smd.dsp.jit import Bytes, Floats, kernel
from smd.evaluation.trials import Flags, GroundTruth
from smd.fuchs.discriminator import HysteresisParams, ScoreCombiner, apply_hysteresis
from smd.inputs import SEGMENT_FRAMES
from smd.training.dataset import score_decisions

_OFFSET_MAGNITUDES = (0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0, 32.0)
_OFFSETS = (0.0, *(sign * step for step in _OFFSET_MAGNITUDES for sign in (1, -1)))
_SPANS = tuple(2.0**power for power in range(-2, 7))
_FACTORS = (0.0, *(2.0**power for power in range(-4, 10)))
_CANDIDATES = {
    "long_offset": _OFFSETS,
    "short_offset": _OFFSETS,
    "ease": _FACTORS,
    "hold": _FACTORS,
    "long_span": _SPANS,
    "short_span": _SPANS,
}
_RESTART_COUNT = 7  # in addition to the neutral rule, since the objective has local maxima
_METRIC_WEIGHTS = {"SvM": 1.0, "SabM": 2.0, "SoM": 1.0}  # per percentage point of each metric
_UNCLIPPED_SPAN = 128.0  # no cue is clipped, so scaling the cues back gives the mean ratios


class ScoredExample(NamedTuple):
    """An example with its frames' log-likelihood ratios."""

    short: Floats
    long: Floats
    activity: Bytes
    truth: GroundTruth


def evaluate_rule(
    scored: Sequence[ScoredExample], rule: HysteresisParams, variant: str, segments: int
) -> dict[str, float]:
    return score_decisions(
        (
            truth,
            ScoreCombiner(rule, variant, segments, SEGMENT_FRAMES).push(short, long, activity)[
                "is_speech"
            ],
        )
        for short, long, activity, truth in scored
    )


@kernel
def _run_hysteresis(
    short: Floats,
    long: Floats,
    is_active: Flags,
    is_first: Flags,
    hold: float,
    ease: float,
    out: Flags,
) -> None:
    is_speech = True
    for n in range(len(out)):
        is_speech |= is_first[n]
        if is_active[n]:
            is_speech = apply_hysteresis(is_speech, short[n], long[n], hold, ease)
        out[n] = is_speech


class FastRuleEvaluator:
    """A faster `evaluate_rule` for STC/LTC, which precomputes the rule-independent values."""

    def __init__(self, scored: Sequence[ScoredExample], segments: int) -> None:
        unclipped_rule = HysteresisParams(short_span=_UNCLIPPED_SPAN, long_span=_UNCLIPPED_SPAN)
        parts: dict[str, list[list[np.ndarray]]] = {}
        for short, long, activity, truth in scored:
            cues = ScoreCombiner(unclipped_rule, "stc/ltc", segments, SEGMENT_FRAMES).push(
                short, long, activity
            )
            by_segment = activity[: len(cues) * SEGMENT_FRAMES].reshape(-1, SEGMENT_FRAMES)
            parts.setdefault(truth.measure, []).append(
                [
                    cues["short_term_cue"] * _UNCLIPPED_SPAN,
                    cues["long_term_cue"] * _UNCLIPPED_SPAN,
                    (by_segment == SCORED_FRAME).any(axis=1),
                    np.arange(len(cues)) == 0,
                    truth.is_scored,
                    truth.is_scored if truth.is_speech is None else truth.is_speech,
                ]
            )
        self._arrays_by_metric = {
            name: [*map(np.concatenate, zip(*metric_parts, strict=True))]
            for name, metric_parts in parts.items()
        }

    def _decide(self, name: str, rule: HysteresisParams) -> tuple[GroundTruth, Flags]:
        short, long, is_active, is_first, is_scored, expected = self._arrays_by_metric[name]
        short = ((short - rule.short_offset) / rule.short_span).clip(-1, 1)
        long = ((long - rule.long_offset) / rule.long_span).clip(-1, 1)
        is_speech = np.empty(len(is_active), bool)
        _run_hysteresis(short, long, is_active, is_first, rule.hold, rule.ease, is_speech)
        return GroundTruth(
            name, None if name == "SoM" else expected, is_scored, np.empty(0, int)
        ), is_speech

    def __call__(self, rule: HysteresisParams) -> dict[str, float]:
        return score_decisions(self._decide(name, rule) for name in self._arrays_by_metric)


def _compute_objective(metrics: dict[str, float]) -> float:
    return sum(weight * metrics.get(name, 0) for name, weight in _METRIC_WEIGHTS.items())


def _run_coordinate_ascent(
    rule: HysteresisParams, names: Sequence[str], objective: Callable[[HysteresisParams], float]
) -> HysteresisParams:
    """Optimise the parameters in `names` one at a time, until none improves `objective`."""
    previous = None
    while rule != previous:
        previous = rule
        for name in names:
            candidates = (rule._replace(**{name: value}) for value in _CANDIDATES[name])
            rule = max(rule, *candidates, key=objective)
    return rule


def tune_rule(scored: Sequence[ScoredExample], variant: str, segments: int) -> HysteresisParams:
    """Return the best rule for `variant`, or the neutral rule if `scored` is empty."""
    if variant != "stc/ltc":
        offset = "short_offset" if variant == "stc" else "long_offset"
        single_objective = cache(
            lambda rule: _compute_objective(evaluate_rule(scored, rule, variant, segments))
        )
        return _run_coordinate_ascent(HysteresisParams(), [offset], single_objective)
    evaluator, rng = FastRuleEvaluator(scored, segments), np.random.default_rng(0)
    objective = cache(lambda rule: _compute_objective(evaluator(rule)))
    starts = [
        HysteresisParams(
            **{name: float(rng.choice(values)) for name, values in _CANDIDATES.items()}
        )
        for _ in range(_RESTART_COUNT)
    ]
    return max(
        (
            _run_coordinate_ascent(start, [*_CANDIDATES], objective)
            for start in (HysteresisParams(), *starts)
        ),
        key=objective,
    )
