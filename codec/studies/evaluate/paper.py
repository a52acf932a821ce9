"""The results of reproducing a paper's experiments."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from codec.studies.presentation import Column, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def make_numeric_table(title: str, columns: list[str], rows: dict[str, list[float]]) -> Table:
    """Make a table of `rows`, keyed by row heading. NaN marks a value that was not measured."""
    cells = {name: [None if math.isnan(v) else v for v in row] for name, row in rows.items()}
    return Table(
        title,
        [Column("", ""), *(Column(name, name, ".1f") for name in columns)],
        [{"": name, **dict(zip(columns, row, strict=True))} for name, row in cells.items()],
    )


def get_table_values(table: Table) -> dict[str, list[Any]]:
    """Return the values of a table from `make_numeric_table`, keyed by row heading."""
    return {row[""]: [row[column.key] for column in table.all_columns[1:]] for row in table.rows}


@dataclass
class PaperResults:
    tables: list[Table] = field(default_factory=list)
    figures: dict[str, Figure] = field(default_factory=dict)  # by file stem
    notes: list[str] = field(default_factory=list)
