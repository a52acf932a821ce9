"""Reads label files: Audacity's, tables from spreadsheets, TextGrids, JSON, CUE and WebVTT."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import charset_normalizer

from codec.io.files import format_path, open_input
from codec.io.labels.columns import Columns, parse_header
from codec.io.labels.cue_sheets import is_cue_sheet, parse_cue_sheet
from codec.io.labels.entries import SAMPLE_UNIT, Entry, check_separators, parse_segment
from codec.io.labels.recordings import LabelFile
from codec.io.labels.segments import Segment
from codec.io.labels.tables import parse_table
from codec.io.labels.textgrids import BINARY_MAGIC, parse_binary_textgrid, parse_textgrid
from codec.io.labels.webvtt import is_webvtt, parse_webvtt
from smd.errors import InputError

MAX_LABEL_BYTES = 64 * 2**20

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def _parse_json(text: str) -> Iterator[Entry]:
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: not valid JSON ({error.msg})") from None
    except RecursionError, ValueError:
        raise InputError("the JSON is nested too deeply, or has too long a number") from None
    rows = content.get("segments") if isinstance(content, dict) else content
    if not isinstance(rows, list):
        raise InputError('expected a list of "segments"')
    columns_by_keys: dict[tuple[str, ...], Columns | None] = {}
    for number, row in enumerate(rows, 1):
        location, keys = f"segment {number}", tuple(row) if isinstance(row, dict) else ()
        columns = columns_by_keys[keys] = columns_by_keys.get(keys) or parse_header(keys, location)
        if not columns:
            raise InputError(f"{location}: expected start_s, end_s and label")
        cells = ["" if value is None else str(value).strip() for value in row.values()]
        yield columns.detect_recording_column(cells).make_entry(location, cells)


def _decode_text(data: bytes) -> str:
    candidates = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=10)
    # The library ranks rare Chinese characters below the same bytes read as Windows-1252.
    as_utf8 = [
        candidate for candidate in candidates if candidate.encoding == "utf_8" and 0 not in data
    ]
    return str(next(iter(as_utf8 or candidates), ""))


def _parse_entries(data: bytes) -> Iterable[Entry]:
    if data.startswith(BINARY_MAGIC):
        return parse_binary_textgrid(data)
    text = re.sub(r"\r+\n?", "\n", _decode_text(data).replace("\ufeff", ""))
    if re.search("ooTextFile|chronological TextGrid", text[:100]):
        return parse_textgrid(text)
    if is_webvtt(text):
        return parse_webvtt(text)
    if is_cue_sheet(text):
        return parse_cue_sheet(text)
    return _parse_json(text) if re.match(r"\s*(\{|\[\s*[][{])", text) else parse_table(text)


def parse_labels(data: bytes, name: str = "labels") -> LabelFile:
    """Parse the speech and music segments in `data`. `name` is for error messages."""
    entries = list(_parse_entries(data))
    check_separators(entries)
    segments_by_recording: dict[str, list[Segment]] = {
        e.recording: [] for e in entries if e.recording
    }
    default_recording = next(iter(segments_by_recording), "")
    for entry in entries:
        if not (segment := parse_segment(entry)):
            continue
        if not entry.recording and len(segments_by_recording) > 1:
            raise InputError(f"{entry.location}: the row names no recording, though other rows do")
        segments_by_recording.setdefault(entry.recording or default_recording, []).append(segment)
    if {entry.label for entry in entries} == {"inactive"}:  # as `segment` writes for pure noise
        segments_by_recording = {
            name: [Segment(0, 0, is_speech=False)] for name in segments_by_recording or [""]
        }
    if not any(segments_by_recording.values()):
        raise InputError("the file has no speech or music labels")
    sample_unit_flags = {entry.time_format.start_unit == SAMPLE_UNIT for entry in entries}
    if len(sample_unit_flags) > 1:
        raise InputError("give all times in samples, or none")
    return LabelFile(name, segments_by_recording, sample_unit_flags.pop())


def read_labels(path: Path) -> LabelFile:
    with open_input(path) as file:
        data = file.read(MAX_LABEL_BYTES + 1)
        if len(data) > MAX_LABEL_BYTES:
            raise InputError(f"a label file may have at most {MAX_LABEL_BYTES // 2**20} MB")
        return parse_labels(data, format_path(path))
