"""Builds structured arrays, and writes them incrementally as CSV or JSON."""

import csv
import json
from collections.abc import Mapping
from typing import Any, TextIO

import numpy as np

from smd.dsp.jit import Records


def build_records(columns: Mapping[str, np.ndarray]) -> Records:
    row_count = len(next(iter(columns.values())))
    rows = np.empty(row_count, [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        rows[name] = column
    return rows


def concatenate_records(arrays: list[Records]) -> Records:
    """Equivalent to np.concatenate, which is slow for many small structured arrays."""
    return np.frombuffer(bytearray().join([array.tobytes() for array in arrays]), arrays[-1].dtype)


def get_score_columns(decisions: Records) -> dict[str, np.ndarray]:
    """Return every column of `decisions` except `is_speech`."""
    return {name: decisions[name] for name in decisions.dtype.names or () if name != "is_speech"}


def _convert_to_list(column: np.ndarray) -> list[Any]:
    """Return `column` as Python values. Floats are rounded, and None if not finite."""
    if column.dtype.kind != "f":
        return list(column.tolist())
    rounded = column.astype(np.float64).round(6 if column.itemsize > 4 else 4)
    return list(np.where(np.isfinite(rounded), rounded, np.array(None)).tolist())


class RowWriter:
    """Writes CSV with a header, or a JSON list with one object per line."""

    def __init__(self, file: TextIO, *, as_json: bool, json_prefix: str = "") -> None:
        """`json_prefix` is written before a JSON list."""
        self._file, self._as_json, self._json_prefix = file, as_json, json_prefix
        self._csv = csv.writer(file, lineterminator="\n")
        self._has_started = False

    def write(self, rows: Records) -> None:
        names = rows.dtype.names or ()
        values = zip(*(_convert_to_list(rows[name]) for name in names), strict=True)
        if not self._as_json:
            self._csv.writerows(values if self._has_started else [names, *values])
            self._has_started = True
        elif len(rows):
            objects = json.dumps([dict(zip(names, row, strict=True)) for row in values])[1:-1]
            self._file.write(",\n" if self._has_started else self._json_prefix + "[\n")
            self._file.write(objects.replace("}, {", "},\n{"))
            self._has_started = True

    def finish(self) -> None:
        if self._as_json:
            self._file.write("\n]" if self._has_started else self._json_prefix + "[]")
