"""The results of `evaluate`: data rows and formatted tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from codec.io.files import format_path
from codec.io.output import format_table
from codec.studies.accumulators import Row
from codec.studies.opus import OPUS_DECIDERS
from smd.evaluation.metrics import (
    MEASURES,
    AccuracyCount,
    compute_confidence_intervals,
    compute_scores,
)


def _compute_score_columns(counts: Sequence[AccuracyCount]) -> Row:
    return {"percent": compute_scores(counts), "interval": compute_confidence_intervals(counts)}


def _subtract_counts(
    counts: Iterable[AccuracyCount], other_counts: Iterable[AccuracyCount]
) -> Iterator[AccuracyCount]:
    """Subtract pairwise. Both cover the same segments in order, up to the shorter one's length."""
    for count, other_count in zip(counts, other_counts, strict=False):
        yield count._replace(correct_count=count.correct_count - other_count.correct_count)


def _format_cells(row: Row, sign: str, separator: str) -> Iterator[str]:
    for measure in MEASURES:
        cell = f"{row['percent'][measure]:{sign}z.2f}" if measure in row["percent"] else "-"
        if measure not in ("speech", "music") and measure in row["interval"]:
            cell += f" ({separator.join(f'{end:{sign}z.1f}' for end in row['interval'][measure])})"
        yield cell


class Evaluation:
    """`results` has a row for each decider, with each measure's `percent` and 95% `interval`.

    `differences` has the same for the lead of each decider over each that comes before it.
    """

    def __init__(
        self,
        counts: Mapping[str, Sequence[AccuracyCount]],
        recordings: dict[str, int],
        failures: list[str],
        notes: list[str],
    ) -> None:
        self.recordings = recordings  # the number of scored recordings, by class
        self.failures = failures  # one line for each file that could not be scored
        self.notes = notes  # why a measure is missing
        self.results = [
            {"decider": name} | _compute_score_columns(decider_counts)
            for name, decider_counts in counts.items()
        ]
        self.differences = [
            {"decider": name, "against": other}
            | _compute_score_columns([*_subtract_counts(counts[name], counts[other])])
            for other, name in combinations(counts, 2)
        ]

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("recordings", "results", "differences")}

    def __str__(self) -> str:
        def format_rows(heading: str, rows: Iterable[Row], sign: str, separator: str) -> str:
            lines = [
                [format_path(Path(r["decider"])), *_format_cells(r, sign, separator)] for r in rows
            ]
            return format_table([[heading, *MEASURES], *lines])

        first, text = self.results[0]["decider"], format_rows("decider", self.results, "", "-")
        if leads := [row for row in self.differences if row["against"] == first]:
            text += "\n" + format_rows(f"against {format_path(Path(first))}", leads, "+", " to ")
        has_opus = any(row["decider"].split(" ")[0] in OPUS_DECIDERS for row in self.results)
        return (
            f"{text}Percent, with 95% intervals, on {self.recordings['speech']} speech and "
            f"{self.recordings['music']} music recordings.\n"
            "SvM is accuracy, SabM reactivity and SoM stability."
            + "\nThe opus rows score Opus's speech/music decisions, not its audio."
            * has_opus
        )

    def __repr__(self) -> str:
        return f"<Evaluation of {', '.join(row['decider'] for row in self.results)}>"
