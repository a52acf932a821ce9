"""Assigns roles to the columns of a label table, from its header or else its first row."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from codec.io.labels.entries import (
    SAMPLE_UNIT,
    SECONDS_PER_UNIT,
    Entry,
    TimeFormat,
    is_label,
    is_time,
)
from smd.audio_suffixes import AUDIO_SUFFIXES, STREAM_SUFFIX
from smd.errors import InputError

# Of several columns with the same role, the heading listed first here takes precedence.
_START_HEADINGS = ("start", "begin", "onset", "from", "tmin", "time", "in", "timestamp", "position")
_END_HEADINGS = ("end", "stop", "offset", "to", "tmax", "out", "finish", "until")
_DURATION_HEADINGS = ("duration", "dur", "length", "len")
_LABEL_HEADINGS = (
    "label",
    "labels",
    "mode",
    "class",
    "text",
    "name",
    "category",
    "annotation",
    "type",
)
_RECORDING_HEADINGS = ("file", "fname", "recording", "audio", "wav", "path")
_ROLES = (*_START_HEADINGS, *_END_HEADINGS, *_DURATION_HEADINGS, *_LABEL_HEADINGS)
_QUALIFIERS = ("time", "t", "event", "segment", "seg", "region", "audio", "clip", "sample", "frame")
_UNKNOWN_UNITS = ("frame", "beat", "bar", "measure", "tick")
_WORD_BREAK = re.compile(
    r"(?<=[a-z])(?=[A-Z])|(?i:(?<=\w)(?=time|name|path)|(?<=start)|(?<=^end)(?=ms|s[ae]))"
)


class Columns(NamedTuple):
    """The index of each role's column, and the format of the times."""

    start: int
    end: int | None
    label: int
    recording: int | None = None
    time_format: TimeFormat = TimeFormat()

    def detect_recording_column(self, cells: Sequence[str]) -> Columns:
        """Unless a heading names the recording column, use the first cell with an audio suffix."""
        indices = (index for index, cell in enumerate(cells) if _is_audio_name(cell))
        return self._replace(recording=next(indices, None)) if self.recording is None else self

    def make_entry(self, location: str, cells: Sequence[str]) -> Entry:
        start, end, label, recording = (
            cells[index] if index is not None and index < len(cells) else "" for index in self[:4]
        )
        return Entry(location, start, end, label, recording, self.time_format)


def _is_audio_name(cell: str) -> bool:
    return cell[cell.rfind(".") :].lower() in {*AUDIO_SUFFIXES, STREAM_SUFFIX}


def _split_words(heading: str) -> list[str]:
    return re.findall("[a-z]+", _WORD_BREAK.sub(" ", heading.replace("µ", "u")).lower())


def parse_role(heading: str) -> str:
    """Return `start` for `Start (s)`, `startMs` or `segment_start`; "" if unknown."""
    words = _split_words(heading)
    if (
        words
        and words[0] in _RECORDING_HEADINGS
        and {*words} <= {*_RECORDING_HEADINGS, "name", "id"}
    ):
        return "file"
    significant_words = [word for word in words if word not in _QUALIFIERS]
    return next((word for word in (*significant_words[:1], *words[:1]) if word in _ROLES), "")


def _parse_unit(heading: str, location: str) -> str | None:
    words = [
        word if word in SECONDS_PER_UNIT else word.removesuffix("s")
        for word in _split_words(heading)
    ]
    units = [word for word in words if word in SECONDS_PER_UNIT or word in _UNKNOWN_UNITS]
    if re.search(r"\w:\w|h m s", heading):  # such as min:sec
        return "s"
    if len(units) > 1 or (units and units[0] in _UNKNOWN_UNITS):
        raise InputError(f"{location}: cannot determine the unit of {heading[:40]!r}; give seconds")
    return units[0] if units else None


def _parse_time_format(
    headings: Sequence[str], start: int, end: int | None, location: str
) -> TimeFormat:
    """Parse the units of columns `start` and `end`. One without a unit inherits the other's."""
    end_heading = "" if end is None else headings[end]
    start_unit, end_unit = (
        _parse_unit(headings[start], location),
        _parse_unit(end_heading, location),
    )
    units = start_unit or end_unit or "s", end_unit or start_unit or "s"
    if units.count(SAMPLE_UNIT) == 1:
        raise InputError(f"{location}: give both times in samples, or neither")
    return TimeFormat(*units, end_is_duration=parse_role(end_heading) in _DURATION_HEADINGS)


def apply_header_units(headings: Sequence[str], columns: Columns, location: str) -> Columns:
    """Take time units from `headings`, if they are a header with unknown words and not a title."""
    times = [headings[index] for index in columns[:2] if index is not None]
    if any(map(parse_role, times)) or all(_parse_unit(heading, location) for heading in times):
        return columns._replace(
            time_format=_parse_time_format(headings, columns.start, columns.end, location)
        )
    return columns


def parse_header(headings: Sequence[str], location: str) -> Columns | None:
    """Parse a header such as `Start (s), End (s), Label`. None without a start and a label."""
    roles = [parse_role(heading[:100]) for heading in headings]

    def find_column(*names: str) -> int | None:
        return next((roles.index(name) for name in names if name in roles), None)

    start, end, label = (
        find_column(*_START_HEADINGS),
        find_column(*_END_HEADINGS, *_DURATION_HEADINGS),
        find_column(*_LABEL_HEADINGS),
    )
    if start is None and find_column(*_DURATION_HEADINGS) is not None:
        start, end = find_column("offset"), find_column(*_DURATION_HEADINGS)
    if start is None or label is None:
        return None
    return Columns(
        start, end, label, find_column("file"), _parse_time_format(headings, start, end, location)
    )


def infer_columns(cells: Sequence[str]) -> Columns | None:
    """Infer from a data row: an optional recording, then times with a label before or after."""
    cell_types = "".join("t" if is_time(cell) else "l" if is_label(cell) else "w" for cell in cells)
    if re.match("tt([lw]|$)", cell_types):
        return Columns(0, 1, 2)
    if cell_types == "tl":
        return Columns(0, None, 1)
    if cell_types == "ltt":
        return Columns(1, 2, 0)
    if re.match("wtt[lw]", cell_types) and _is_audio_name(cells[0]):
        return Columns(1, 2, 3)
    return None
