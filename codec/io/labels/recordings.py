"""Selects the labels of a recording, and validates them against its duration."""

import math
import operator
import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from codec.io.files import PIPE, format_path
from codec.io.labels.segments import Segment
from smd.audio_suffixes import AUDIO_SUFFIXES, STREAM_SUFFIX
from smd.errors import InputError

# Centiseconds, milliseconds or samples misread as seconds overrun by a factor of 100 or more.
MAX_OVERRUN_RATIO = 50
MIN_END_LIMIT_S = 120


def check_segment_times(segments: Iterable[Segment], duration_s: float, origin: str = "") -> None:
    """Reject `segments` that end far beyond `duration_s`. `origin` is the label file's name."""
    end_s = max(
        (time for segment in segments for time in segment[:2] if math.isfinite(time)), default=0
    )
    if end_s > max(MAX_OVERRUN_RATIO * duration_s, MIN_END_LIMIT_S):
        raise InputError(
            f"{origin and origin + ': '}the labels run to {end_s:.0f} s, far past the audio's "
            f"{duration_s:.1f} s; give seconds, name the unit in a header (start_ms), "
            "or trim the labels to this excerpt"
        )


def _split_path(name: str) -> list[str]:
    """Return the components of a POSIX or Windows path, case-folded, from the stem to the root."""
    path = PureWindowsPath(unicodedata.normalize("NFC", name).casefold())
    stem = path.stem if path.suffix in {*AUDIO_SUFFIXES, STREAM_SUFFIX} else path.name
    return [stem, *reversed(path.parts[:-1])]


def _score_path_match(name: str, recording: Path) -> tuple[int, bool] | None:
    """Return the count of matching components, and whether the file names are identical.

    None if `name` does not refer to `recording`.
    """
    parts, label_path = _split_path(name), PureWindowsPath(name)
    match_count = sum(
        takewhile(bool, map(operator.eq, parts, _split_path(str(recording)), strict=False))
    )
    if not match_count:
        return None
    candidates = (directory / label_path.as_posix() for directory in recording.parents)
    if match_count < len(parts) and any(
        os.path.isfile(candidate) and not candidate.parent.samefile(recording.parent)
        for candidate in candidates
    ):
        return None  # `name` refers to a file in another directory
    return match_count, label_path.name == recording.name


@dataclass(frozen=True)
class LabelFile:
    name: str
    segments_by_recording: dict[str, list[Segment]]  # the key is "" if the file names no recording
    has_sample_units: bool  # rather than seconds

    def get_segments(self, recording: Path | None, rate_hz: int) -> list[Segment]:
        """Return the segments, in seconds, of the file `recording`, which is None for an array."""
        segments = self.segments_by_recording[
            self._match_recording(None if recording == PIPE else recording)
        ]
        if not segments:
            raise InputError(f"{self.name}: no speech or music labels for this recording")
        units_per_s = rate_hz if self.has_sample_units else 1
        return [
            Segment(start / units_per_s, end / units_per_s, label) for start, end, label in segments
        ]

    def _match_recording(self, recording: Path | None) -> str:
        names = list(self.segments_by_recording)
        if names == [""] or (recording is None and len(names) == 1):
            return names[0]
        name_list = ", ".join(repr(name[:80]) for name in names[:2]) + ", ..." * (len(names) > 2)
        if recording is None:
            raise InputError(
                f"{self.name}: the file covers several recordings ({name_list}), and this audio "
                "has no file name to choose by; keep only its rows"
            )
        path = Path(os.path.abspath(recording))
        scores = {name: score for name in names if (score := _score_path_match(name, path))}
        best_names = [name for name, score in scores.items() if score == max(scores.values())]
        display_path = format_path(recording)
        if not best_names:
            raise InputError(f"{self.name}: no rows for {display_path}, only for {name_list}")
        if len(best_names) > 1:
            raise InputError(
                f"{self.name}: both {best_names[0]!r} and {best_names[1]!r} could be {display_path}"
            )
        return best_names[0]
