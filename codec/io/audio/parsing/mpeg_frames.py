"""Scans the frame headers of MPEG audio, such as MP3, and of ADTS AAC."""

import re
from functools import lru_cache
from typing import NamedTuple

from codec.io.audio.parsing.span import Span
from codec.io.audio.parsing.tag_bounds import is_only_tags, skip_tags

_SYNC = rb"\xff(?=[\xe2-\xff])"
_MIN_SYNC_FRAME_COUNT = 4  # consecutive frames that rule out a false sync
MAX_FRAME_BYTES = 8_192
_LOW_BITRATES_KBPS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_BITRATES_KBPS = frozendict(
    {  # by (is MPEG-1, layer)
        (True, 1): tuple(range(0, 449, 32)),
        (True, 2): (0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
        (True, 3): (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
        (False, 1): (0, 32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
        (False, 2): _LOW_BITRATES_KBPS,
        (False, 3): _LOW_BITRATES_KBPS,
    }
)
_ADTS_RATES_HZ = (
    *(96_000, 88_200, 64_000, 48_000, 44_100, 32_000, 24_000, 22_050, 16_000),
    *(12_000, 11_025, 8_000, 7_350),
)


class FrameFormat(NamedTuple):
    """The parameters that all frames of one recording share."""

    demuxer: str
    frame_duration_s: float
    is_free_format: bool = False  # its headers give no bitrate, and FFmpeg cannot decode it


class FrameRun(NamedTuple):
    """Contiguous frames of one format. `end` is the offset after the last."""

    frame_format: FrameFormat
    end: int
    frame_count: int


@lru_cache(4096)
def _parse_mpeg_header(header: bytes) -> tuple[FrameFormat, int] | None:
    """Parse a header's first three bytes into the format and the frame's size in bytes.

    In free format the size is only that of the padding. Returns None for an invalid header.
    """
    version, layer = header[1] >> 3 & 3, 4 - (header[1] >> 1 & 3)
    kbps_index, rate_index, padding = header[2] >> 4, header[2] >> 2 & 3, header[2] >> 1 & 1
    if version == 1 or layer == 4 or kbps_index == 15 or rate_index == 3:
        return None
    if not kbps_index and layer != 3:  # unused in practice, and low-level PCM resembles them
        return None
    rate_hz = (44_100, 48_000, 32_000)[rate_index] // {3: 1, 2: 2, 0: 4}[version]
    sample_count = 384 if layer == 1 else 576 if layer == 3 and version != 3 else 1_152
    slot_bytes = 4 if layer == 1 else 1
    slot_count = (
        125
        * _BITRATES_KBPS[version == 3, layer][kbps_index]
        * sample_count
        // (rate_hz * slot_bytes)
    )
    return FrameFormat("mp3", sample_count / rate_hz, not kbps_index), (
        slot_count + padding
    ) * slot_bytes


def _read_frame_header(span: Span, offset: int) -> tuple[FrameFormat, int] | None:
    """Return the format and the size in bytes of the frame at `offset`, or None."""
    header = span.read(offset, 6)
    if len(header) < 6 or header[0] != 0xFF or header[1] < 0xE0:
        return None
    if header[1] & 0xF6 != 0xF0:
        return _parse_mpeg_header(header[:3])
    rate_index, size = header[2] >> 2 & 15, int.from_bytes(header[3:]) >> 5 & 0x1FFF
    is_valid = rate_index < len(_ADTS_RATES_HZ) and size > 7
    return (FrameFormat("aac", 1_024 / _ADTS_RATES_HZ[rate_index]), size) if is_valid else None


def read_declared_frame_count(span: Span, offset: int) -> int | None:
    """Return the count in a Xing, Info or VBRI header, which replaces a first frame.

    0 if that header has no count, and None if there is no such header at `offset`.
    """
    head = span.read(offset, 54)
    if xing := re.match(rb".{6}\x00{7,32}(?:Xing|Info)\x00\x00\x00(.)(.{4})", head, re.DOTALL):
        return int.from_bytes(xing[2]) if xing[1][0] & 1 else 0
    return int.from_bytes(head[50:]) if head[36:40] == b"VBRI" else None


def _scan_run(span: Span, start: int) -> FrameRun | None:
    """Scan from `start` up to the next Xing or VBRI header, omitting a truncated last frame."""
    if not (first_frame := _read_frame_header(span, start)):
        return None
    frame_format, unpadded_bytes = first_frame[0], 0
    if frame_format.is_free_format:
        header = span.read(start, 3)
        header_pattern = b"|".join(
            re.escape(header[:2] + bytes([header[2] & ~2 | padding])) for padding in (0, 2)
        )
        unpadded_bytes = (
            span.slice(start, start + MAX_FRAME_BYTES).find(header_pattern, 24) - first_frame[1]
        )
    offset, frame_count = start, 0
    while (frame := _read_frame_header(span, offset)) and frame[0] == frame_format:
        end = offset + unpadded_bytes + frame[1]
        if not offset < end <= span.size or (
            frame_count and read_declared_frame_count(span, offset) is not None
        ):
            break
        offset, frame_count = end, frame_count + 1
    return FrameRun(frame_format, offset, frame_count)


def find_next_run(span: Span, start: int, search_bytes: int) -> tuple[int, FrameRun] | None:
    """Return the offset and the run of the first frames within `search_bytes` after `start`."""
    start = skip_tags(span, start)
    for offset in span.slice(start, start + search_bytes).find_all(_SYNC):
        if not (run := _scan_run(span, start + offset)) or not run.frame_count:
            continue
        is_synchronised = run.frame_count >= _MIN_SYNC_FRAME_COUNT or read_declared_frame_count(
            span, start + offset
        )
        if is_synchronised or (not offset and is_only_tags(span.slice(run.end))):
            return start + offset, run
    return None
