"""The unparsed entries of a label file, and the parsing of their labels and times."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from codec.io.labels.segments import Segment
from smd.errors import InputError

IS_SPEECH_BY_LABEL: frozendict[str, bool | None] = frozendict(  # None keeps the previous mode
    **dict.fromkeys(("speech", "acelp", "voice", "male", "female"), True),
    **dict.fromkeys(("speech_over_music", "speech over music"), True),  # the speech dominates
    **dict.fromkeys(("music", "mdct"), False),
    **dict.fromkeys(("", "silence", "pause", "noise", "inactive", "noenergy"), None),
)
SAMPLE_UNIT = "sample"
SECONDS_PER_UNIT = frozendict(
    {
        **dict.fromkeys(("s", "sec", "second"), 1.0),
        **dict.fromkeys(("ms", "msec", "milli", "millisec", "millisecond"), 1e-3),
        **dict.fromkeys(("us", "usec", "microsecond"), 1e-6),
        **dict.fromkeys(("min", "minute"), 60.0),
        **dict.fromkeys(("h", "hour"), 3600.0),
        SAMPLE_UNIT: 1.0,  # divided by the sample rate later
    }
)
_TIME = re.compile(
    r"(?:(?:(\d+):)?(\d+):)?((?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,2})?)\s?(s|sec|ms|)", re.I
)
_MAX_CELL_LENGTH = 40
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}( ?ms)?")


class TimeFormat(NamedTuple):
    """The time format that a header declares. Each unit is a key of `SECONDS_PER_UNIT`."""

    start_unit: str = "s"
    end_unit: str = "s"
    end_is_duration: bool = False


class Entry(NamedTuple):
    location: str
    start: str
    end: str  # empty if the label lasts until the next one
    label: str
    recording: str = ""
    time_format: TimeFormat = TimeFormat()


def is_time(text: str) -> bool:
    return len(text) < _MAX_CELL_LENGTH and bool(_TIME.fullmatch(text))


def is_label(text: str) -> bool:
    return bool(text) and text.lower() in IS_SPEECH_BY_LABEL


def parse_time_s(text: str, unit: str = "s") -> float:
    """Parse a time such as 83.5, 1:23.5 or 500ms. `unit` applies if `text` has none."""
    if len(text) >= _MAX_CELL_LENGTH or not (match := _TIME.fullmatch(text)):
        raise InputError(f"{text[:_MAX_CELL_LENGTH]!r} is not a time, such as 83.5 or 1:23.5")
    hours, minutes, number, suffix = match.groups("0")
    explicit_unit = "s" if ":" in text else suffix.lower()
    if explicit_unit and unit == SAMPLE_UNIT:
        raise InputError(f"{text!r} is not a count of samples")
    seconds = float(number.replace(",", ".")) * SECONDS_PER_UNIT[explicit_unit or unit]
    return 3600 * int(hours) + 60 * int(minutes) + seconds


def parse_segment(entry: Entry) -> Segment | None:
    """Return the segment of `entry`, or None if its label is neither speech nor music."""
    try:
        start_s = end_s = parse_time_s(entry.start, entry.time_format.start_unit)
        if entry.end:
            end_s = parse_time_s(entry.end, entry.time_format.end_unit)
            end_s += start_s * entry.time_format.end_is_duration
        if end_s < start_s:
            raise InputError(f"the end ({entry.end}) is before the start ({entry.start})")
        if (label := entry.label.strip().lower()) not in IS_SPEECH_BY_LABEL:
            display_label = entry.label[:_MAX_CELL_LENGTH]
            raise InputError(f"the label {display_label!r} is not speech, music or silence")
    except InputError as error:
        raise InputError(f"{entry.location}: {error}") from None
    is_speech = IS_SPEECH_BY_LABEL[label]
    return None if is_speech is None else Segment(start_s, end_s, is_speech)


def check_separators(entries: Sequence[Entry]) -> None:
    """Reject times in which a point or a comma could be a thousands separator.

    1,234 is ambiguous if 1.5 also occurs, or if the unit is smaller than a second.
    """
    first_entry_by_separator: dict[str, Entry] = {}
    may_all_be_thousands = True
    for entry in entries:
        for time, unit in zip(entry[1:3], entry.time_format[:2], strict=True):
            if separators := [
                separator for separator in ".," if separator in time and ":" not in time
            ]:
                first_entry_by_separator.setdefault(separators[0], entry)
                is_subsecond = (
                    unit == SAMPLE_UNIT or SECONDS_PER_UNIT[unit] < 1 or time.endswith("ms")
                )
                may_all_be_thousands &= is_subsecond and bool(_THOUSANDS.fullmatch(time))
        if len(first_entry_by_separator) > 1:
            raise InputError(
                f"{entry.location}: the times mix decimal points and commas; "
                "use one, and no thousands separator"
            )
    if first_entry_by_separator and may_all_be_thousands:
        ((separator, entry),) = first_entry_by_separator.items()
        raise InputError(
            f"{entry.location}: {separator!r} may be a thousands separator; give integers"
        )
