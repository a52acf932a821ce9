"""A study accumulates sums, which are additive over recordings, and divides only at the end."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

type Accumulators = dict[str, Any]  # numbers, lists of numbers, and nested Accumulators
type Row = dict[str, Any]  # text, numbers, and None where there was nothing to measure


def merge_accumulators(parts: Iterable[Mapping[str, Any]]) -> Accumulators:
    """Add up `parts` key by key, recursively. Lists are added element-wise."""
    terms: dict[str, list[Any]] = {}
    for part in parts:
        for name, value in part.items():
            terms.setdefault(name, []).append(value)
    return {
        name: merge_accumulators(values)
        if isinstance(values[0], dict)
        else np.sum(values, axis=0).tolist()
        for name, values in terms.items()
    }


def compute_ratio(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None


def compute_percent(numerator: float, denominator: float) -> float | None:
    return compute_ratio(100 * numerator, denominator)


def sum_where(values: np.ndarray, where: np.ndarray) -> float:
    return float(values.sum(where=where, dtype=np.float64))


def compute_standard_error(count: float, value_sum: float, square_sum: float) -> float | None:
    """Return the standard error of the mean of `count` values, or None for fewer than two."""
    if count < 2:
        return None
    return float(np.sqrt(max(square_sum - value_sum**2 / count, 0) / (count - 1) / count))
