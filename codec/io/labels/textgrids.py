"""Parses Praat's TextGrids: long, short, chronological or binary."""

import io
import re
from typing import Any, NamedTuple

from pympi.Praat import TextGrid

from codec.io.labels.entries import IS_SPEECH_BY_LABEL, Entry, is_label
from smd.errors import InputError

BINARY_MAGIC = b"ooBinaryFile"
_CORRUPT_MESSAGE = "the TextGrid is truncated or corrupt, or its sizes do not match its content"
# Praat reads only free-standing strings and numbers. It skips comments, indices and other words.
_TOKEN = re.compile(
    r'"(?P<string>(?:[^"]|"")*+)"|(?P<number>[-+.]?\d[^\s!"]*)|(?P<unclosed>")'
    r'|!.*|\[[^][\n]*\]|[^\s=!"]+'
)
_NEGATIVE_LABEL = re.compile(r"0|-|n|no|none|false|no[nt]?[-_ ]?(speech|music|voice)", re.I)


class _Tier(NamedTuple):
    name: str
    entries: list[Entry]


def _read_binary(data: bytes) -> list[Any]:
    grid = TextGrid(xmax=0)
    try:
        grid.from_file(io.BytesIO(data), "utf-8")
    except Exception:  # pympi has no error class, and raises Exception itself
        raise InputError(_CORRUPT_MESSAGE) from None
    return list(grid.tiers)


def _format_time(time_s: float) -> str:
    """Praat allows times before the recording's start. They are clamped to 0."""
    return f"{max(time_s, 0):zf}"


def _convert_tier(tier: Any) -> _Tier:
    location = f"tier {tier.name!r}"
    entries = [
        Entry(
            location, _format_time(start), _format_time(*end) if end else "", (text or "").strip()
        )
        for start, *end, text in tier.intervals
    ]
    return _Tier(tier.name or "", entries)


class _TokenReader:
    """Reads the strings and numbers of a text TextGrid, regardless of line breaks."""

    def __init__(self, text: str) -> None:
        self._text, self._line_number, self._offset = text, 1, 0
        self._matches = (match for match in _TOKEN.finditer(text) if match.lastgroup)
        self._next = next(self._matches, None)

    @property
    def has_next(self) -> bool:
        return self._next is not None

    @property
    def location(self) -> str:
        """The source location of the last token read."""
        return f"line {self._line_number}"

    def read(self, token_type: str) -> str:
        if not (match := self._next):
            raise InputError(_CORRUPT_MESSAGE)
        self._line_number += self._text.count("\n", self._offset, match.start())
        self._offset, self._next = match.start(), next(self._matches, None)
        if match.lastgroup != token_type:
            raise InputError(f"{self.location}: {_CORRUPT_MESSAGE}")
        return match[token_type].replace('""', '"')

    def read_count(self) -> int:
        if not re.fullmatch(r"\d{1,9}", count := self.read("number")):
            raise InputError(f"{self.location}: {_CORRUPT_MESSAGE}")
        return int(count)

    def read_time(self) -> str:
        time = self.read("number")
        return "0" if time.startswith("-") else time.removeprefix("+")

    def read_tier_header(self) -> tuple[_Tier, bool]:
        """Return an empty tier, and whether it has intervals rather than points."""
        tier_class, name = self.read("string"), self.read("string")
        self.read_time(), self.read_time()
        return _Tier(name, []), tier_class == "IntervalTier"

    def read_entry(self, is_interval: bool) -> Entry:
        start, end = self.read_time(), self.read_time() if is_interval else ""
        label = self.read("string").strip()
        return Entry(self.location, start, end, label)


def _parse_text(text: str) -> list[_Tier]:
    """pympi lacks comments and the chronological form, and needs one value on each line."""
    tokens, headers = _TokenReader(text), []
    if not (is_chronological := "chronological" in tokens.read("string")):
        tokens.read("string")  # the object's class
    tokens.read_time(), tokens.read_time()
    for _ in range(tokens.read_count()):
        tier, is_interval = tokens.read_tier_header()
        headers.append((tier, is_interval))
        if not is_chronological:
            tier.entries.extend(tokens.read_entry(is_interval) for _ in range(tokens.read_count()))
    while tokens.has_next:  # each chronological entry follows its tier's number
        tier_number = tokens.read_count()
        if not (is_chronological and 1 <= tier_number <= len(headers)):
            raise InputError(f"{tokens.location}: {_CORRUPT_MESSAGE}")
        tier, is_interval = headers[tier_number - 1]
        tier.entries.append(tokens.read_entry(is_interval))
    return [tier for tier, _ in headers]


def _select_tier_labels(tier: _Tier) -> list[Entry]:
    """Return the speech and music entries of `tier`: none for a transcript or similar tier."""
    labelled_entries = [entry for entry in tier.entries if entry.label]
    known_labels = [entry.label.lower() for entry in labelled_entries if is_label(entry.label)]
    if 2 * len(known_labels) >= len(labelled_entries) and any(
        IS_SPEECH_BY_LABEL[label] is not None for label in known_labels
    ):
        return labelled_entries
    if is_label(name := tier.name.strip()):
        present = (
            entry for entry in labelled_entries if not _NEGATIVE_LABEL.fullmatch(entry.label)
        )
        return [entry if is_label(entry.label) else entry._replace(label=name) for entry in present]
    return []


def _collect_entries(tiers: list[_Tier]) -> list[Entry]:
    labels = [entry for tier in tiers for entry in _select_tier_labels(tier)]
    # for the error on an unknown label
    return labels or [entry for tier in tiers for entry in tier.entries]


def parse_textgrid(text: str) -> list[Entry]:
    return _collect_entries(_parse_text(text))


def parse_binary_textgrid(data: bytes) -> list[Entry]:
    return _collect_entries([_convert_tier(tier) for tier in _read_binary(data)])
