"""CUE sheets, with a track for each segment and its label as the title."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from codec.io.files import PIPE, format_path
from codec.io.labels.entries import Entry
from codec.io.labels.segments import SegmentOrChapter
from smd.errors import InputError

MAX_TRACKS = 99
_FRAMES_PER_S = 75
_FILE_TYPES = frozendict({".mp3": "MP3", ".aif": "AIFF", ".aiff": "AIFF"})  # any other is WAVE
_TRACK = re.compile(r"^[ \t]*TRACK[ \t]+\d+[ \t]+AUDIO[ \t]*$", re.I | re.M)
_INDEX = re.compile(r"0?1\s+(\d{1,6}):([0-5]?\d):([0-6]?\d|7[0-4])")


def get_audio_reference(audio: Path, sheet: Path | None) -> str:
    """Return the path of `audio` relative to `sheet`. For a pipe, assume a WAV beside the sheet."""
    sheet_path = sheet if sheet and sheet != PIPE else Path("audio")
    if audio == PIPE:
        name = sheet_path.with_suffix(".wav").name
    else:
        name = os.path.relpath(audio.parent.resolve() / audio.name, sheet_path.parent.resolve())
    if re.search(r'["\x00-\x1f\ud800-\udfff]', name):
        raise InputError(
            f"{format_path(Path(name))}: a CUE sheet cannot name a file with a quotation mark "
            "or an unprintable character; rename it, or use WebVTT"
        )
    return name


def format_cue_sheet(segments: Sequence[SegmentOrChapter], audio_name: str) -> str:
    if not 0 < len(segments) <= MAX_TRACKS:
        raise InputError(
            f"{audio_name}: a CUE sheet holds 1 to {MAX_TRACKS} tracks, not {len(segments):,}"
            + "; use WebVTT, or smdc segment with a longer --min-duration" * bool(segments)
        )
    lines = [f'FILE "{audio_name}" {_FILE_TYPES.get(Path(audio_name).suffix.lower(), "WAVE")}']
    for number, segment in enumerate(segments, 1):
        seconds, frames = divmod(round(segment.start_s * _FRAMES_PER_S), _FRAMES_PER_S)
        lines += [
            f"  TRACK {number:02} AUDIO",
            f'    TITLE "{segment.label}"',
            f"    INDEX 01 {seconds // 60:02}:{seconds % 60:02}:{frames:02}",
        ]
    return "\n".join([*lines, ""])


def is_cue_sheet(text: str) -> bool:
    return bool(_TRACK.search(text))


def _parse_tracks(text: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each track's source location, and its title, start and file."""
    file, location, track = "", "", dict[str, str]()
    for number, line in enumerate(text.split("\n"), 1):
        command, argument, *_ = *line.strip().split(maxsplit=1), "", ""
        command = command.upper()
        if command == "FILE":
            file = argument.rpartition(" ")[0].strip('" ')
        elif command == "TRACK":
            if location:
                yield location, track
            location, track = f"line {number}", {}
        elif command == "TITLE":
            track["title"] = argument.strip('"')
        elif command == "INDEX" and (index := _INDEX.fullmatch(argument)):
            minutes, seconds, frames = map(int, index.groups())
            track |= {"start": f"{60 * minutes + seconds + frames / _FRAMES_PER_S:f}", "file": file}
    yield location, track


def parse_cue_sheet(text: str) -> Iterator[Entry]:
    """Yield an entry per track. With a single FILE, the entries apply to any recording."""
    tracks = list(_parse_tracks(text))
    has_several_files = len({track.get("file") for _, track in tracks}) > 1
    for location, track in tracks:
        if "start" not in track:
            raise InputError(f"{location}: the track needs a start, such as INDEX 01 02:30:00")
        yield Entry(
            location, track["start"], "", track.get("title", ""), track["file"] * has_several_files
        )
