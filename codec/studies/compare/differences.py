"""Paired differences between deciders, with 95% confidence intervals."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from codec.studies.accumulators import Accumulators, Row
from codec.studies.decider_set import REFERENCE
from codec.studies.perceptual import METRICS
from codec.studies.presentation import Column


class Measure(NamedTuple):
    key: str
    title: str
    unit: str
    digits: int

    @property
    def column(self) -> Column:
        unit = self.unit and f" ({self.unit.strip()})"
        return Column(self.key, self.title[0].upper() + self.title[1:] + unit, f".{self.digits}f")

    @property
    def lead_column(self) -> Column:
        return self.column._replace(format_spec=f"+z.{self.digits}f")

    def format_interval(self, difference: Row) -> str:
        ends = (
            self.lead_column._replace(key=end).format_cell(difference) for end in ("low", "high")
        )
        return " to ".join(ends)

    def is_significant_lead(self, difference: Row) -> bool:
        """Whether the interval, rounded as it is printed, is entirely above 0."""
        return difference["low"] is not None and round(difference["low"], self.digits) > 0


WEIGHTED_SNR = Measure("weighted_snr_db", "weighted SNR", " dB", 2)
RECEIVED_SNR = Measure("received_snr_db", "received SNR", " dB", 2)
MEASURES = [  # the best predictor of perceived quality comes first
    Measure("zimtohrli", METRICS["zimtohrli"].title, "", 3),
    Measure("visqol", METRICS["visqol"].title, "", 3),
    Measure("pesq", METRICS["pesq"].title, "", 3),
    RECEIVED_SNR,
    WEIGHTED_SNR,
]


def compute_mean_interval(values: np.ndarray, weights: np.ndarray) -> Row:
    """Return the weighted mean of `values`, and Student's 95% interval if there are two or more."""
    count, mean = len(values), float(np.average(values, weights=weights))
    if count == 1:
        return {"lead": mean, "low": None, "high": None}
    fractions = weights / weights.sum()
    squares = fractions**2
    # A heavy weight pulls the mean towards its recording, which shrinks that residual. Without
    # these two corrections, a long and a short recording would give a far too narrow interval.
    residual_scales = (1 - fractions) ** 2 + (squares.sum() - squares)
    variance = np.sum(squares * (values - mean) ** 2 / residual_scales)
    degrees_of_freedom = max(squares.sum() ** 2 / (squares @ squares) - 1, 1)
    half_width = float(stdtrit(degrees_of_freedom, 0.975) * np.sqrt(variance))
    return {"lead": mean, "low": mean - half_width, "high": mean + half_width}


def _get_sum_and_weight(sums: Accumulators, key: str) -> Sequence[float]:
    if key == WEIGHTED_SNR.key:
        return sums[key], sums["active_packets"]
    return sums["scores"].get(key, (0, 0))  # type: ignore[no-any-return]


def compute_differences(recordings: Sequence[Accumulators]) -> Iterator[Row]:
    """Yield a row per measure and pair of deciders, paired by recording.

    The reference is second.
    """
    names = sorted(recordings[0], key=REFERENCE.__eq__)
    for key, *_ in MEASURES:
        terms = [[_get_sum_and_weight(sums[name], key) for name in names] for sums in recordings]
        # Copies of a recording are one observation, with their total weight.
        unique, copy_counts = np.unique(np.array(terms, float), axis=0, return_counts=True)
        totals, weights = unique[..., 0], unique[:, 0, 1]  # all deciders have the same weights
        if not (is_scored := weights > 0).any():
            continue
        means = dict(zip(names, totals[is_scored].T / weights[is_scored], strict=True))
        for name, other in combinations(names, 2):
            lead = compute_mean_interval(
                means[name] - means[other], (copy_counts * weights)[is_scored]
            )
            yield {"decider": name, "against": other, "measure": key} | lead


def find_lead(rows: Sequence[Row], measure: Measure, name: str, other: str) -> Row:
    """The lead of `name` over `other`, from `rows` that have each pair in one order only."""
    by_pair = {(r["decider"], r["against"]): r for r in rows if r["measure"] == measure.key}
    if (name, other) in by_pair:
        return by_pair[name, other]
    row = by_pair[other, name]
    sources = {"lead": "lead", "low": "high", "high": "low"}
    return {key: None if row[source] is None else -row[source] for key, source in sources.items()}
