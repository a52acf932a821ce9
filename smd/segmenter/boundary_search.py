"""Converts class probabilities to labelled intervals, maximising the expected correct duration."""

import heapq
from dataclasses import dataclass

import numpy as np

from smd.dsp.jit import Bytes, Floats, kernel
from smd.dsp.memory import alloc_floats
from smd.segmenter import LABELS

BOUNDARY_COST = 8.0  # in rows of 64 ms with the wrong label
_CLASS_COUNT = len(LABELS)
_HAS_MUSIC = np.array(["music" in label for label in LABELS])
# A voice that enters over continuing music is more often a singer than a presenter.
_RELATIVE_COSTS = ((1 + np.outer(_HAS_MUSIC, _HAS_MUSIC)) * (1 - np.eye(_CLASS_COUNT))).astype(
    np.float32
)


@kernel
def _run_viterbi(labels: Bytes, backpointers: Bytes, probabilities: Floats, costs: Floats) -> None:
    """Fill `labels` with the best path. Path metrics are relative to the best, for precision."""
    path_metrics, previous, best = alloc_floats(_CLASS_COUNT), alloc_floats(_CLASS_COUNT), 0
    for n in range(len(labels)):
        for k in range(_CLASS_COUNT):
            previous[k] = path_metrics[k] - path_metrics[best]
        for k in range(_CLASS_COUNT):
            predecessor = k
            for other in range(_CLASS_COUNT):
                if (
                    previous[other] - costs[other, k]
                    > previous[predecessor] - costs[predecessor, k]
                ):
                    predecessor = other
            backpointers[n, k] = predecessor
            path_metrics[k] = previous[predecessor] - costs[predecessor, k] + probabilities[n, k]
        for k in range(_CLASS_COUNT):
            best = k if path_metrics[k] > path_metrics[best] else best
    for n in range(len(labels) - 1, -1, -1):
        labels[n] = best
        best = backpointers[n, best]


@dataclass(eq=False)
class LabelledInterval:
    start: int  # a row index
    end: int
    index: int  # into LABELS
    probability_sums: np.ndarray  # per class

    @property
    def label(self) -> str:
        return LABELS[self.index]

    @property
    def confidence(self) -> float:
        return float(self.probability_sums[self.index] / (self.end - self.start))


def _merge_short_intervals(
    intervals: list[LabelledInterval], min_rows: float
) -> list[LabelledInterval]:
    """Merge each interval under `min_rows` into its most similar neighbour, the shortest first.

    Boundaries are removed but never moved.
    """
    by_start = {interval.start: interval for interval in intervals}
    by_end = {interval.end: interval for interval in intervals}

    def get_neighbours(interval: LabelledInterval) -> list[LabelledInterval]:
        return [
            other for other in (by_end.get(interval.start), by_start.get(interval.end)) if other
        ]

    def merge(first: LabelledInterval, second: LabelledInterval) -> LabelledInterval:
        row = max(first.start, second.start)
        sums = first.probability_sums + second.probability_sums
        index = first.index if first.index == second.index else int(sums.argmax())
        interval = LabelledInterval(by_end.pop(row).start, by_start.pop(row).end, index, sums)
        by_start[interval.start] = by_end[interval.end] = interval
        return interval

    queue = sorted((interval.end - interval.start, interval.start) for interval in intervals)
    while len(by_start) > 1 and queue[0][0] < min_rows:
        row_count, start = heapq.heappop(queue)
        interval = by_start.get(start)
        if interval and interval.end - start == row_count:  # not merged since it was queued
            gains = {
                o: (o.probability_sums + interval.probability_sums).max() - o.probability_sums.max()
                for o in get_neighbours(interval)
            }
            interval = merge(interval, max(gains, key=gains.__getitem__))
            for other in get_neighbours(interval):
                interval = merge(interval, other) if other.label == interval.label else interval
            heapq.heappush(queue, (interval.end - interval.start, interval.start))
    return [by_start[start] for start in sorted(by_start)]


def find_intervals(
    probabilities: Floats, min_rows: float, boundary_cost: float = BOUNDARY_COST
) -> list[LabelledInterval]:
    """Return intervals that cover all rows of `probabilities` (rows, classes).

    None is shorter than `min_rows`, unless it is the only one.
    """
    if not len(probabilities):
        return []
    # An interval of `min_rows` must be able to outweigh the cost of its two boundaries.
    costs = _RELATIVE_COSTS * np.float32(min(boundary_cost, max(min_rows / 3, 1)))
    labels = np.empty(len(probabilities), np.uint8)
    _run_viterbi(labels, np.empty(probabilities.shape, np.uint8), probabilities, costs)
    starts = [0, *(np.flatnonzero(np.diff(labels)) + 1).tolist()]
    intervals = [
        LabelledInterval(
            start, end, int(labels[start]), probabilities[start:end].sum(axis=0, dtype=float)
        )
        for start, end in zip(starts, [*starts[1:], len(labels)], strict=True)
    ]
    return _merge_short_intervals(intervals, min_rows)
