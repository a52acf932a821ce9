"""Labelled time intervals, and their conversion to and from mode decisions."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from codec.io.rows import get_score_columns
from smd.dsp.jit import Records


class Segment(NamedTuple):
    start_s: float
    end_s: float
    is_speech: bool

    @property
    def label(self) -> str:
        return "speech" if self.is_speech else "music"


class Chapter(NamedTuple):
    """An interval of a recording, as the offline segmenter labels it."""

    start_s: float
    end_s: float
    label: str  # one of `smd.segmenter.LABELS`
    confidence: float  # the label's mean probability


type SegmentOrChapter = Segment | Chapter


def iter_transitions(segments: Iterable[Segment]) -> Iterator[tuple[float, bool]]:
    """Yield (time_s, is_speech) in order. Of overlapping segments, the latest start wins."""
    open_segments: list[Segment] = []  # a stack of nested segments

    def close_until(time_s: float) -> Iterator[tuple[float, bool]]:
        while open_segments and open_segments[-1].end_s <= time_s:
            ended = open_segments.pop()
            if open_segments:
                yield ended.end_s, open_segments[-1].is_speech

    for segment in sorted(segments, key=lambda segment: (segment.start_s, -segment.end_s)):
        yield from close_until(segment.start_s)
        while open_segments and open_segments[-1].end_s <= segment.end_s:
            open_segments.pop()
        open_segments.append(segment)
        yield segment.start_s, segment.is_speech
    yield from close_until(float("inf"))


class SegmentBuilder:
    """Merges runs of equal decisions into segments incrementally, and sums the scores of each."""

    def __init__(self, decision_s: float) -> None:
        self._decision_s = decision_s
        self._decision_count = 0
        self._start_indices: list[int] = []
        self._is_speech: list[bool] = []
        self._score_sums: dict[str, list[float]] = {}

    def add(self, rows: Records) -> None:
        if not len(rows):
            return
        is_speech = rows["is_speech"]
        start_indices = np.flatnonzero(np.concatenate([[True], is_speech[1:] != is_speech[:-1]]))
        merge_count = int(self._is_speech[-1:] == [is_speech[0]])
        self._start_indices += (self._decision_count + start_indices[merge_count:]).tolist()
        self._is_speech += is_speech[start_indices[merge_count:]].tolist()
        for name, scores in get_score_columns(rows).items():
            sums = self._score_sums.setdefault(name, [])
            new_sums = np.add.reduceat(scores, start_indices, dtype=np.float64).tolist()
            if merge_count:
                new_sums[0] += sums.pop()
            sums += new_sums
        self._decision_count += len(rows)

    def get_segments(self, duration_s: float) -> list[Segment]:
        boundaries_s = [round(index * self._decision_s, 6) for index in self._start_indices] + [
            duration_s
        ]
        return list(map(Segment, boundaries_s, boundaries_s[1:], self._is_speech, strict=False))

    def get_mean_scores(self) -> dict[str, np.ndarray]:
        lengths = np.diff([*self._start_indices, self._decision_count])
        return {
            name: np.asarray(sums / lengths, np.float32) for name, sums in self._score_sums.items()
        }
