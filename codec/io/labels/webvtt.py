"""WebVTT chapters, with the labels as their titles."""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from codec.io.labels.entries import Entry
from codec.io.labels.segments import SegmentOrChapter
from codec.io.timestamps import format_timestamp
from smd.errors import InputError

_NON_CUE_BLOCK = re.compile(r"\s*(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
_MARKUP = re.compile(r"<rt\b.*?(?:</rt>|(?=</ruby>))|<[^>]*>?")  # ruby text is an annotation


def format_webvtt(segments: Sequence[SegmentOrChapter]) -> str:
    blocks = ["WEBVTT\n"]
    for number, segment in enumerate(segments, 1):
        start_ms = round(1000 * segment.start_s)
        end_ms = max(round(1000 * segment.end_s), start_ms + 1)  # a cue's duration must be positive
        start, end = (format_timestamp(ms / 1000, always_hours=True) for ms in (start_ms, end_ms))
        blocks.append(f"{number}\n{start} --> {end}\n{segment.label}\n")
    return "\n".join(blocks)


def is_webvtt(text: str) -> bool:
    return text.lstrip().startswith("WEBVTT")


def _is_payload(line: str) -> bool:
    return "-->" not in line


def _strip_markup(line: str) -> str:
    """Return the text of `line`, without tags such as <v Anna> and with entities resolved."""
    text = html.unescape(_MARKUP.sub("", line))
    return " ".join(re.sub("[\u200e\u200f]", "", text).split())


def parse_webvtt(text: str) -> Iterator[Entry]:
    """Yield an entry per cue. Players skip a malformed cue, but that would lose a label."""
    line_number = 1
    for block in re.split(r"(?<=\n)[ \t]*\n", text):
        lines = block.split("\n")
        timings = [
            (index, line.partition("-->")) for index, line in enumerate(lines) if "-->" in line
        ]
        if not timings and block.strip() and not _NON_CUE_BLOCK.match(block):
            raise InputError(f"line {line_number}: expected a cue, such as 00:10.000 --> 00:25.000")
        for index, (start, _, end_and_settings) in timings:
            end, payload = (
                [*end_and_settings.split(), "?"][0],
                takewhile(_is_payload, lines[index + 1 :]),
            )
            label = next(filter(None, map(_strip_markup, payload)), "")
            yield Entry(f"line {line_number + index}", start.strip(), end, label)
        line_number += len(lines)
