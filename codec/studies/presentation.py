"""Descriptions of tables and charts, shared by the terminal output and the report."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from codec.io.output import format_table
from codec.studies.accumulators import Row


class Column(NamedTuple):
    key: str
    heading: str
    format_spec: str = ""  # as for `format`; empty for a text column

    def format_cell(self, row: Row) -> str:
        value = row.get(self.key)
        return "-" if value is None else format(value, self.format_spec)


@dataclass(frozen=True)
class Table:
    title: str
    all_columns: Sequence[Column]
    rows: Sequence[Row]
    note: str = ""
    is_sortable: bool = False

    @property
    def columns(self) -> list[Column]:
        """The columns that have a value in at least one row."""
        return [
            column
            for column in self.all_columns
            if any(row.get(column.key) is not None for row in self.rows)
        ]

    @staticmethod
    def wrap_text(text: str) -> str:
        return textwrap.fill(text, 96, break_on_hyphens=False)

    def __str__(self) -> str:
        columns = self.columns
        # Units go in a second header line, which keeps the table narrow.
        names, _, units = zip(*(column.heading.partition(" (") for column in columns), strict=True)
        lines = [names, *[[unit.removesuffix(")") for unit in units]] * any(units)]
        lines += [[column.format_cell(row) for column in columns] for row in self.rows]
        body = format_table(
            lines, [index for index, column in enumerate(columns) if not column.format_spec]
        )
        return f"{self.title}\n{body}{self.wrap_text(self.note)}".rstrip()


class Panel(NamedTuple):
    """One plot, with a line of `y` against `x` for each distinct value of the column `series`.

    Without `x`, each series is one point. A row's "mark" annotates its point.
    """

    rows: Sequence[Row]
    series: str
    x: Column | None
    y: Column
    error: str = ""  # the column that holds the half-width of the error bar
    log_x: bool = False
    has_zero_line: bool = False


class Chart(NamedTuple):
    name: str
    caption: str
    panels: list[Panel]

    def get_file_stem(self, command: str) -> str:
        return re.sub(r"[^\w.]+", "-", f"{command} {self.name.replace('/', '').lower()}")


def join_names(names: Sequence[str]) -> str:
    """Join as "a, b and c", with semicolons if a name has a comma, as in "gru, stability 1"."""
    separator = "; " if any("," in name for name in names) else ", "
    return " and ".join(filter(None, [separator.join(names[:-1]), names[-1]]))


def describe_difference(difference_db: float) -> str:
    if abs(difference_db) < 0.005:
        return "level with"
    return f"{abs(difference_db):.2f} dB {'above' if difference_db > 0 else 'below'}"
