"""Reads MP4 and QuickTime files, with their exact length and ambisonic layouts.

FFmpeg leaves those to its caller, treats truncation as the end of the file, and reads only the
first of several concatenated files.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import av

from codec.io.audio import channel_layouts
from codec.io.audio.backends import ffmpeg
from codec.io.audio.backends.timeline import MAX_GAP_S, Edit, Trim, parse_itunsmpb
from codec.io.audio.parsing.span import Span
from codec.io.audio.parsing.tag_bounds import is_only_tags
from codec.io.audio.parsing.trailing_data import check_trailing_data
from codec.io.audio.source import Audio, Parts, make_corrupt_error, make_truncated_error

_SIGNATURE = rb"\x00\x00..ftyp"
_MOVIE_TICK_S = Fraction(1, 600)  # QuickTime's; FFmpeg's is finer
_UNBOUNDED_DURATION_S = 1e9
_CHANNEL_LAYOUT_BOX = rb"\x00\x00..chan\x00{4}"


def _measure_file_bytes(span: Span) -> int:
    """Validate the top-level boxes of the first MP4 in `span`, and return their total size."""
    offset, box_types = 0, set()
    while (box_type := span.read(offset + 4, 4)).isalnum() and not (offset and box_type == b"ftyp"):
        size = span.read_uint(offset, 4) or span.size - offset
        size = span.read_uint(offset + 8, 8) if size == 1 else size
        if offset + size > span.size and is_only_tags(
            span.slice(offset, span.find(_SIGNATURE, offset))
        ):
            break
        if size < 8:
            raise make_corrupt_error()
        if (offset := offset + size) > span.size:
            raise make_truncated_error()
        box_types.add(box_type)
    if not {b"moov", b"mdat"} <= box_types:
        raise make_truncated_error()
    trailing_data = span.slice(offset, span.find(_SIGNATURE, offset))
    if b"moof" in box_types and not is_only_tags(trailing_data):
        raise make_corrupt_error()
    check_trailing_data(trailing_data)
    return offset


def _find_boxes(span: Span, name: bytes, *child_names: bytes) -> Iterator[Span]:
    """Yield the body of each box at the path `name`, *`child_names`."""
    offset = 0
    while offset < span.size:
        size, header_bytes = span.read_uint(offset, 4) or span.size - offset, 8
        if size == 1:
            size, header_bytes = span.read_uint(offset + 8, 8), 16
        if span.read(offset + 4, 4) == name:
            body = span.slice(offset + header_bytes, offset + size)
            yield from _find_boxes(body, *child_names) if child_names else [body]
        offset += max(size, 8)


def _find_box(span: Span, *path: bytes) -> Span:
    """Return the body of the first box at `path`, or an empty span."""
    return next(_find_boxes(span, *path), span.slice(0, 0))


def _find_audio_trak(span: Span) -> Span:
    traks = _find_boxes(span, b"moov", b"trak")
    audio_traks = (
        trak for trak in traks if _find_box(trak, b"mdia", b"hdlr").read(8, 4) == b"soun"
    )
    return next(audio_traks, span.slice(0, 0))


def _read_timescale_hz(header: Span) -> int:
    return header.read_uint(20 if header.read_uint(0, 1) else 12, 4) or 1


def _read_splices(span: Span, video_start_s: float | None) -> tuple[Edit, ...]:
    """Return the edits for an edit list of several segments in order, or else ().

    FFmpeg would join the segments on packet boundaries, and fill an empty edit with repeated audio.
    """
    trak = _find_audio_trak(span)
    movie_hz = _read_timescale_hz(_find_box(span, b"moov", b"mvhd"))
    media_hz = _read_timescale_hz(_find_box(trak, b"mdia", b"mdhd"))
    elst = _find_box(trak, b"edts", b"elst")
    entry = struct.Struct(">Qq4x" if elst.read_uint(0, 1) else ">Ii4x")
    table = elst.read(8, (elst.size - 8) // entry.size * entry.size)
    edits, position_s, gap_s = list[Edit](), 0.0, 0.0
    for duration, media_time in entry.iter_unpack(table):
        if media_time < 0:
            gap_s += duration / movie_hz
            continue
        if not edits:  # time 0 is the start of the earliest track
            gap_s = 0 if video_start_s is None else max(gap_s - video_start_s, 0)
        start_s = media_time / media_hz
        if start_s < position_s - _MOVIE_TICK_S or gap_s > MAX_GAP_S:
            return ()
        edits += [Edit(position_s, gap_s), Edit(position_s, min(position_s - start_s, 0))]
        position_s, gap_s = start_s + duration / movie_hz, 0
    return (*edits, Edit(position_s, -_UNBOUNDED_DURATION_S)) if len(edits) > 2 else ()


def _read_trim(span: Span) -> tuple[Trim, bool]:
    """Return the trim, and whether it replaces FFmpeg's handling of the edit list."""
    with ffmpeg.open_container(span, "mov") as container:
        track = ffmpeg.get_audio_track(container)
        edited_s, priming_s = ffmpeg.get_duration_s(container, track), Fraction(0)
        with suppress(av.FFmpegError):
            priming_s -= (next(container.demux(track)).pts or 0) * (track.time_base or 0)
        video_start_s = ffmpeg.get_video_start_s(container)
        if splices := _read_splices(span, video_start_s):
            return Trim(0, 0, splices), True
        tag = container.metadata.get("iTunSMPB", "") if video_start_s is None else ""
        if priming_s <= 0 and (trim := parse_itunsmpb(tag, track.cctx.rate, float(edited_s))):
            return trim, True
    with ffmpeg.open_container(span, "mov", ignore_editlist="1") as container:
        unedited_s = ffmpeg.get_duration_s(container, ffmpeg.get_audio_track(container)) - priming_s
    # The edit list is rounded to the movie's timescale, whereas the track counts samples.
    duration_s = unedited_s if abs(unedited_s - edited_s) <= _MOVIE_TICK_S else edited_s
    # FFmpeg would trim by the tag even if it is stale.
    return Trim(max(float(priming_s), 0) if tag else None, float(duration_s)), False


def _read_layout_box(span: Span) -> bytes:
    """Return QuickTime's AudioChannelLayout, or b"" if there is none."""
    trak = _find_audio_trak(span)
    offset = trak.find(_CHANNEL_LAYOUT_BOX)
    return trak.read(
        offset + 12, min(trak.read_uint(offset, 4) - 12, channel_layouts.MAX_HEADER_BYTES)
    )


def _read_channel_layout(span: Span, audio: Audio) -> channel_layouts.ChannelLayout | None:
    layout = audio.channel_layout
    if audio.channel_count > 2:
        declared_layout = ffmpeg.read_channel_layout(span, "mov") or ()
        if len(declared_layout) == audio.channel_count and declared_layout[0] == "AMBI0":
            layout = declared_layout  # from an SA3D box, which the decoder ignores
        elif layout:
            return layout
    return channel_layouts.parse_core_audio_layout(
        _read_layout_box(span), audio.channel_count, layout
    )


def read_parts(span: Span) -> Parts:
    while span.size:
        recording = span.slice(0, _measure_file_bytes(span))
        trim, replaces_edit_list = _read_trim(recording)
        ignore_editlist = str(int(replaces_edit_list))
        for audio in ffmpeg.read_parts(
            recording, "mov", trim=trim, ignore_editlist=ignore_editlist
        ):
            yield replace(audio, channel_layout=_read_channel_layout(recording, audio))
        span = span.slice(span.find(_SIGNATURE, recording.size))
