"""Allocates the report's audio budget. An excerpt has every version, at every setting."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from codec.studies.accumulators import Row
from codec.studies.encode_session import filter_rows
from codec.studies.results import RecordingResult, Study

# For the whole page, in seconds over all versions. Each kind of audio comes to about 30 MB.
LOSSLESS_BUDGET_S, COMPRESSED_BUDGET_S = 1200, 5000  # of mono at 16 kHz
_VORBIS_SIZE_EXPONENT = 0.75  # the Vorbis size is proportional to sample_ratio to this power
MAX_RECORDINGS = 200
_MARGIN_S = 0.5  # on both sides of a passage
_MIN_EXCERPT_S = 3
_BLIND_TEST_EXCERPT_S = 8

type TimeInterval = tuple[float, float]  # start and end, in seconds
type ExcerptRequest = tuple[int, TimeInterval]  # a recording's index, and an interval in it


class Excerpt(NamedTuple):
    start_s: float
    end_s: float
    is_lossless: bool


class TimelineBudget(NamedTuple):
    fraction: float  # of the page's spectrogram tiles and curve columns
    excerpts: list[Excerpt]


def _widen_interval(interval: TimeInterval, length_s: float, duration_s: float) -> TimeInterval:
    """Widen `interval` about its centre to at least `length_s`, within 0 to `duration_s`."""
    length_s = min(max(length_s, interval[1] - interval[0]), duration_s)
    start_s = min(max((interval[0] + interval[1] - length_s) / 2, 0), duration_s - length_s)
    return start_s, start_s + length_s


def _merge_intervals(intervals: Iterable[TimeInterval]) -> list[TimeInterval]:
    merged: list[TimeInterval] = []
    for start_s, end_s in sorted(intervals):
        if merged and start_s <= merged[-1][1]:
            start_s, end_s = merged[-1][0], max(merged.pop()[1], end_s)
        merged.append((start_s, end_s))
    return merged


def _sum_durations_s(intervals: Iterable[TimeInterval]) -> float:
    return sum(end_s - start_s for start_s, end_s in intervals)


def _interleave_requests(lists: Iterable[Sequence[ExcerptRequest]]) -> list[ExcerptRequest]:
    """Return the first request of each list, then the second of each, and so on."""
    return [request for rank in zip_longest(*lists) for request in rank if request]


def _get_passage_interval(passage: Row) -> TimeInterval:
    return passage["start_s"] - _MARGIN_S, passage["end_s"] + _MARGIN_S


def _list_recording_requests(study: Study, index: int) -> list[ExcerptRequest]:
    """Request the passages of recording `index`, or its start if it has none."""
    passages = study.recordings[index].passages
    by_setting = (
        [(index, _get_passage_interval(p)) for p in filter_rows(s, passages)]
        for s in study.settings
    )
    return _interleave_requests(by_setting) or [(index, (0, 0))]


def _compute_cost_s(intervals: dict[int, list[TimeInterval]], weights: Sequence[float]) -> float:
    """Return the budget that `intervals` use. `weights` has each recording's cost per second."""
    return sum(_sum_durations_s(excerpts) * weights[index] for index, excerpts in intervals.items())


def _allocate_excerpts(
    requests: Iterable[ExcerptRequest],
    recordings: Sequence[RecordingResult],
    weights: Sequence[float],
    min_duration_s: float,
    budget_s: float,
) -> dict[int, list[TimeInterval]]:
    """Accept `requests` in order, and skip those that exceed the remaining `budget_s`."""
    allocated: dict[int, list[TimeInterval]] = {}
    for index, interval in requests:
        previous = allocated.get(index, [])
        merged = _merge_intervals(
            [*previous, _widen_interval(interval, min_duration_s, recordings[index].duration_s)]
        )
        cost_s = (_sum_durations_s(merged) - _sum_durations_s(previous)) * weights[index]
        if cost_s <= budget_s:
            allocated[index], budget_s = merged, budget_s - cost_s
    return allocated


def _extend_excerpts(
    allocated: dict[int, list[TimeInterval]],
    recordings: Sequence[RecordingResult],
    weights: Sequence[float],
    budget_s: float,
) -> None:
    """Lengthen all intervals in `allocated` equally, in place, to use the rest of `budget_s`."""
    total_weight = sum(len(intervals) * weights[index] for index, intervals in allocated.items())
    extra_s = (budget_s - _compute_cost_s(allocated, weights)) / max(total_weight, 1)
    for index, intervals in allocated.items():
        duration_s = recordings[index].duration_s
        allocated[index] = _merge_intervals(
            _widen_interval(s, s[1] - s[0] + extra_s, duration_s) for s in intervals
        )


def allocate_budgets(study: Study, decider_count: int) -> dict[int, TimelineBudget]:
    """Return a budget for each recording that gets a timeline, by index.

    The passages in the study's tables have priority.
    """
    recordings = study.recordings
    indices = {recording.name: index for index, recording in enumerate(recordings)}
    table_requests = _interleave_requests(
        [
            (indices[row["file"]], _get_passage_interval(row))
            for row in filter_rows(setting, study.passages)
        ]
        for setting in study.settings
    )
    candidates = dict.fromkeys([*(index for index, _ in table_requests), *range(len(recordings))])
    selected = sorted([*candidates][:MAX_RECORDINGS])
    version_count = 1 + decider_count * len(study.settings)
    lossless_s = LOSSLESS_BUDGET_S / version_count
    compressed_s = COMPRESSED_BUDGET_S / version_count
    full_length = {index: [(0.0, recordings[index].duration_s)] for index in selected}
    flac_weights = [recording.sample_ratio for recording in recordings]
    vorbis_weights = [ratio**_VORBIS_SIZE_EXPONENT for ratio in flac_weights]
    lossless, compressed = full_length, dict[int, list[TimeInterval]]()
    if _compute_cost_s(full_length, flac_weights) > lossless_s:
        requests = table_requests + _interleave_requests(
            _list_recording_requests(study, index) for index in selected
        )
        # With many stereo versions, the budget allows only a shorter blind test.
        blind_test_s = min(
            max(lossless_s / 2 // max(flac_weights), _MIN_EXCERPT_S), _BLIND_TEST_EXCERPT_S
        )
        lossless = _allocate_excerpts(
            requests, recordings, flac_weights, blind_test_s, lossless_s / 2
        )
        compressed = full_length
        if _compute_cost_s(full_length, vorbis_weights) > compressed_s:
            compressed = _allocate_excerpts(
                requests, recordings, vorbis_weights, _MIN_EXCERPT_S, compressed_s
            )
            _extend_excerpts(compressed, recordings, vorbis_weights, compressed_s)
    return {
        index: TimelineBudget(
            1 / len(selected),
            [
                Excerpt(*interval, intervals is lossless)
                for intervals in (lossless, compressed)
                for interval in intervals.get(index, ())
            ],
        )
        for index in selected
    }
