"""The finding of `compare`. It recommends a decider only if the 95% intervals support that."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Self

from codec.encoder.mode_decision.registry import FORCED_DECIDERS
from codec.studies.accumulators import Row, compute_percent
from codec.studies.compare.differences import (
    MEASURES,
    RECEIVED_SNR,
    WEIGHTED_SNR,
    Measure,
    find_lead,
)
from codec.studies.decider_set import REFERENCE
from codec.studies.encode_session import Setting
from codec.studies.perceptual import METRICS
from codec.studies.presentation import describe_difference, join_names

_SNRS = (RECEIVED_SNR, WEIGHTED_SNR)
_RATE_TOLERANCE = 0.02  # relative; a larger difference in rate may explain a lead


@dataclass(frozen=True)
class _Ranking:
    """Deciders in descending order of one measure."""

    measure: Measure
    rows: list[Row]
    differences: Sequence[Row]

    @classmethod
    def sort_rows(cls, measure: Measure, rows: Sequence[Row], differences: Sequence[Row]) -> Self:
        return cls(measure, sorted(rows, key=itemgetter(measure.key), reverse=True), differences)

    @property
    def names(self) -> list[str]:
        return [row["decider"] for row in self.rows]

    def is_significantly_ahead(self, name: str, other: str) -> bool:
        return self.measure.is_significant_lead(
            find_lead(self.differences, self.measure, name, other)
        )

    def list_contenders(self) -> list[str]:
        """Return the first decider, and all that are not significantly behind it."""
        first, *others = self.names
        return [first, *(name for name in others if not self.is_significantly_ahead(first, name))]

    def describe_lead(self, name: str, other: str) -> str:
        measure, row = self.measure, find_lead(self.differences, self.measure, name, other)
        lead = f"{row['lead']:+z.{measure.digits}f}{measure.unit} against {other}"
        return (
            lead if row["low"] is None else f"{lead} (95% interval {measure.format_interval(row)})"
        )

    def describe_highest(self) -> str:
        """Name the highest score. Scores that are equal as printed are a tie."""
        format_score = self.measure.column.format_cell
        score = format_score(self.rows[0])
        names = [row["decider"] for row in self.rows if format_score(row) == score]
        verb = "has" if len(names) == 1 else "tie for"
        title, unit = self.measure.title, self.measure.unit
        return f"{join_names(names)} {verb} the highest {title} in the table, {score}{unit}."


def _recommend_decider(ranking: _Ranking) -> Iterator[str]:
    """Yield sentences, of which the first continues "At <setting>, "."""
    title, contenders = ranking.measure.title, ranking.list_contenders()
    first, second, *_ = ranking.names
    if len(contenders) > 1:
        yield f"there is no clear difference in {title} between {join_names(contenders)}."
        if find_lead(ranking.differences, ranking.measure, first, second)["low"] is None:
            yield "An interval needs two or more different recordings with a score."
        elif behind := [name for name in ranking.names if name not in contenders]:
            yield f"{first} is clearly ahead of {join_names(behind)}."
        return
    lead, kbps = ranking.describe_lead(first, second), ranking.rows[0]["kbps"]
    min_rate_row = min(ranking.rows, key=itemgetter("kbps"))
    if kbps > (1 + _RATE_TOLERANCE) * min_rate_row["kbps"]:
        yield (
            f"{first} leads in {title}, at {lead}, but its rate may explain that: "
            f"{kbps:.2f} kbit/s, against {min_rate_row['kbps']:.2f} for {min_rate_row['decider']}."
        )
    else:
        yield f"use {first}: it is clearly ahead in {title}, at {lead}."


def _compare_with_reference(row: Row, reference: Row) -> Iterator[str]:
    cpu_percent = compute_percent(row["cpu_s"], reference["cpu_s"])
    yield (
        f"{row['decider']} is {describe_difference(row['gain_db'])} the closed loop in weighted SNR"
        + (f", for {cpu_percent:.0f}% of its CPU time." if cpu_percent else ".")
    )
    if abs(row["kbps"] / reference["kbps"] - 1) > _RATE_TOLERANCE:
        yield f"Their rates differ, though: {row['kbps']:.2f} and {reference['kbps']:.2f} kbit/s."
    yield (
        f"They agree on {row['agreement_percent']:.0f}% of the packets, and switch "
        f"{row['switches_per_min']:.1f} and {reference['switches_per_min']:.1f} times a minute."
    )


def _compare_forced_modes(modes: _Ranking) -> str:
    first, second = modes.names
    if modes.is_significantly_ahead(first, second):
        return f"The better single mode is {first}, at {modes.describe_lead(first, second)}."
    return "The two single modes show no clear difference."


def _report_failed_clips(totals: Sequence[Row]) -> Iterator[str]:
    for name, metric in METRICS.items():
        key = f"{name}_failed_clips"
        if counts := [f"{row[key]} for {row['decider']}" for row in totals if row.get(key)]:
            yield (
                f"Clips with a silent or unscorable decode count as {metric.min_score:g} in "
                f"{metric.title}: {', '.join(counts)}."
            )


def _compare_deciders(
    totals: Sequence[Row], differences: Sequence[Row], label_decider_names: Collection[str]
) -> Iterator[str]:
    rows = {row["decider"]: row for row in totals}
    automatic = [
        row for name, row in rows.items() if name not in (*FORCED_DECIDERS, *label_decider_names)
    ]
    candidates = automatic if len(automatic) > 1 else totals
    measure, *others = (m for m in MEASURES if rows[REFERENCE].get(m.key) is not None)
    ranking, whole_table = (
        _Ranking.sort_rows(measure, r, differences) for r in (candidates, totals)
    )
    leader = ranking.names[0]
    recommendation = _recommend_decider(ranking)
    yield "among the automatic deciders, " * (len(candidates) < len(totals)) + next(recommendation)
    yield from recommendation
    yield whole_table.describe_highest()
    for other in (candidate for candidate in others if candidate not in _SNRS):
        alternative = _Ranking.sort_rows(other, candidates, differences)
        if (name := alternative.names[0]) != leader and alternative.is_significantly_ahead(
            name, leader
        ):
            yield f"{other.title} prefers {name}, at {alternative.describe_lead(name, leader)}."
    if measure in _SNRS:
        yield "No perceptual score was taken, and SNR is a poor guide to what is heard."
    best_other = next(row for row in ranking.rows if row["decider"] != REFERENCE)
    yield from _compare_with_reference(best_other, rows[REFERENCE])
    if candidates is automatic and rows.keys() >= set(FORCED_DECIDERS):
        modes = _Ranking.sort_rows(measure, [rows[mode] for mode in FORCED_DECIDERS], differences)
        yield _compare_forced_modes(modes)
    if accuracies := [
        f"{row['accuracy_percent']:.1f}% for {row['decider']}"
        for row in candidates
        if row.get("accuracy_percent") is not None
    ]:
        yield f"Accuracy against the labels is {', '.join(accuracies)}."


def format_conclusion(
    setting: Setting,
    totals: Sequence[Row],
    differences: Sequence[Row],
    label_decider_names: Collection[str],
) -> str:
    """Return the finding. Forced modes and label deciders are ranked only if no other was run."""
    snr_db = next(row for row in totals if row["decider"] == REFERENCE)["weighted_snr_db"]
    if snr_db is None:
        sentences = ["there is only silence to compare."]
    elif len(totals) == 1:
        sentences = [f"the closed loop's weighted SNR is {snr_db:.2f} dB."]
    else:
        sentences = [*_compare_deciders(totals, differences, label_decider_names)]
    return " ".join([f"At {setting.title},", *sentences, *_report_failed_clips(totals)])
