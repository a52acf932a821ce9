"""Parses label tables: Audacity's labels, a spreadsheet's CSV, or a log."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from codec.io.labels.columns import (
    Columns,
    apply_header_units,
    infer_columns,
    parse_header,
    parse_role,
)
from codec.io.labels.entries import Entry, is_label, is_time
from smd.errors import InputError

_DELIMITERS = "\t;|, "
_MAX_TITLE_LINES = 20
_MAX_HEADER_LINES = 100  # including the comment lines below it
_EMPTY_LINE = re.compile(r'[\s,;|"\x1a]*$|\s*\\(?!\\)')  # or Audacity's frequency range
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?]|#+[\t;,])")  # but not #N/A or #REF!
_NUMERIC = re.compile(r"\W?\d[\d.,:]*")


class _TableLayout(NamedTuple):
    delimiter: str
    columns: Columns
    first_data_index: int  # of a line


def _is_skipped(line: str) -> bool:
    return bool(_EMPTY_LINE.match(line) or _COMMENT.match(line))


def _parse_rows(
    lines: Sequence[str], delimiter: str, first_index: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Yield the index of each row's first line, and its cells. A quoted cell may span lines."""
    line_indices: list[int] = []

    def iter_lines() -> Iterator[str]:
        for index in range(first_index, len(lines)):
            if line_indices or not _is_skipped(lines[index]):
                line_indices.append(index)
                yield (" ".join(lines[index].split()) if delimiter == " " else lines[index]) + "\n"

    try:
        for row in csv.reader(iter_lines(), delimiter=delimiter, skipinitialspace=True):
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            yield line_indices[0], cells
            line_indices.clear()
    except csv.Error as error:
        raise InputError(f"line {line_indices[0] + 1}: not a valid table row ({error})") from None


def _split_cells(line: str, delimiter: str) -> list[str]:
    return next(_parse_rows([line], delimiter), (0, []))[1]


def _resembles_data_row(line: str, layout: _TableLayout) -> bool:
    """Whether `line` is a data row, even a malformed one, rather than a title or a note."""
    for delimiter in _DELIMITERS:
        entry = layout.columns.make_entry("", _split_cells(line, delimiter))
        match_count = sum(bool(_NUMERIC.fullmatch(time)) for time in entry[1:3]) + is_label(
            entry.label
        )
        min_match_count = (
            3 if delimiter != layout.delimiter else 1 if entry.label and delimiter != " " else 2
        )
        if match_count >= min_match_count:
            return True
    return False


def _is_prose(words: Sequence[str], row_below: Sequence[str]) -> bool:
    """Distinguish a title such as `Labels from 2024` from a header such as `time mode bits`."""
    known_count = sum(map(bool, map(parse_role, words)))
    if known_count == len(words):
        return False
    if infer_columns(row_below):
        return known_count < 3 or len(words) > len(row_below) + 1
    return not any(map(is_label, row_below)) or not any(map(is_time, row_below))


def _detect_header_layout(lines: Sequence[str], index: int) -> _TableLayout | None:
    """Return the layout if a header starts at line `index`. It may be a comment, as numpy's is."""
    is_comment = bool(_COMMENT.match(lines[index]))
    text = re.sub(r"^\s*#(?=[\t;|,]\s*[Nn]ame)", "number", lines[index])  # Reaper's first column
    header_lines = [
        re.sub(r"^\s*#+| (?=[(\[])", "", text),
        *lines[index + 1 : index + _MAX_HEADER_LINES],
    ]
    for delimiter in _DELIMITERS if not _is_skipped(header_lines[0]) else "":
        rows = _parse_rows(header_lines, delimiter)
        _, headings = next(rows)
        if not any(map(parse_role, headings)):
            continue
        data_offset, cells = next(rows, (len(header_lines), []))
        if (is_comment or delimiter == " ") and _is_prose(headings, cells):
            continue
        if not (columns := parse_header(headings, f"line {index + 1}")):
            continue
        if not is_comment:
            return _TableLayout(delimiter, columns, index + data_offset)
        # A comment need not share the rows' delimiter.
        for row_delimiter in _DELIMITERS if cells else "":
            entry = columns.make_entry("", _split_cells(header_lines[data_offset], row_delimiter))
            if is_time(entry.start) and (is_label(entry.label) or is_time(entry.end)):
                return _TableLayout(row_delimiter, columns, index + data_offset)
    return None


def _detect_data_layout(
    lines: Sequence[str], index: int, title_indices: Sequence[int]
) -> _TableLayout | None:
    """Return the layout if data starts at line `index`. The last title may still give a unit."""
    for delimiter in _DELIMITERS:
        if columns := infer_columns(cells := _split_cells(lines[index], delimiter)):
            if title_indices and len(
                title_cells := _split_cells(lines[title_indices[-1]], delimiter)
            ) == len(cells):
                columns = apply_header_units(title_cells, columns, f"line {title_indices[-1] + 1}")
            return _TableLayout(delimiter, columns, index)
    return None


def _detect_layout(lines: Sequence[str]) -> _TableLayout:
    """Find the header or the first data row. Titles are skipped; a malformed row is an error."""
    title_indices: list[int] = []
    for index, line in enumerate(lines):
        if layout := _detect_data_layout(lines, index, title_indices):
            malformed_indices = [
                title_index
                for title_index in title_indices
                if _resembles_data_row(lines[title_index], layout)
            ]
            if not malformed_indices:
                return layout
            title_indices = malformed_indices
            break
        if not _EMPTY_LINE.match(line) and (layout := _detect_header_layout(lines, index)):
            return layout
        title_indices += [] if _is_skipped(line) else [index]
        if len(title_indices) > _MAX_TITLE_LINES:
            break
    raise InputError(f"line {title_indices[0] + 1}: expected a start, an end and a label")


def parse_table(text: str) -> Iterator[Entry]:
    lines = text.split("\n")
    if all(map(_is_skipped, lines)):
        return
    delimiter, columns, first_index = layout = _detect_layout(lines)
    is_first = True
    for index, cells in _parse_rows(lines, delimiter, first_index):
        if is_first:
            columns, is_first = columns.detect_recording_column(cells), False
        entry = columns.make_entry(f"line {index + 1}", cells)
        quoted_lines = (line for cell in cells for line in cell.split("\n")[1:])
        if any(_resembles_data_row(line, layout) for line in quoted_lines):
            raise InputError(f"{entry.location}: a quotation mark is not closed")
        if not is_time(entry.start) and (new_columns := parse_header(cells, entry.location)):
            columns, is_first = new_columns, True  # the header of a concatenated table
        elif cells != [entry.recording]:  # DCASE lists a recording without events by its name alone
            yield entry
