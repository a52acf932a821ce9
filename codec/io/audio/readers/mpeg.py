"""Reads MP3 and ADTS AAC, which are sequences of frames with no container.

FFmpeg silently skips bytes between frames, and trims the delay and padding of only the first of
several concatenated files.
"""

from collections.abc import Iterator

import av

from codec.io.audio.backends import ffmpeg, sndfile
from codec.io.audio.backends.timeline import MP3_DECODER_DELAY_FRAMES, Trim, parse_itunsmpb
from codec.io.audio.metadata.reading import read_itunsmpb
from codec.io.audio.parsing.mpeg_frames import (
    MAX_FRAME_BYTES,
    FrameRun,
    find_next_run,
    read_declared_frame_count,
)
from codec.io.audio.parsing.span import Span
from codec.io.audio.parsing.tag_bounds import is_only_tags, strip_tags
from codec.io.audio.parsing.trailing_data import check_trailing_data
from codec.io.audio.source import (
    Parts,
    make_corrupt_error,
    make_truncated_error,
    make_unknown_format_error,
)

_MAX_PARTIAL_FRAME_BYTES = 1_441  # at 320 kbit/s and 32 kHz


def _find_recordings(span: Span) -> Iterator[tuple[Span, FrameRun]]:
    """Yield the span and frame run of each concatenated file, validating the gaps between them."""
    # A capture may start within a frame, and some taggers pad beyond their tag's declared end.
    first_offset = span.find(rb"[^\x00]")
    match = find_next_run(span, first_offset, 8 * MAX_FRAME_BYTES)
    if read_declared_frame_count(span, first_offset) and not (match and match[0] == first_offset):
        raise make_corrupt_error(0) if match else make_truncated_error(0)
    if not match:
        raise make_unknown_format_error()
    check_trailing_data(span.slice(0, match[0]))
    position_s = 0.0
    while match:
        start, run = match
        match = find_next_run(span, run.end, span.size)
        gap = span.slice(run.end, match[0] if match else None)
        position_s += run.frame_count * run.frame_format.frame_duration_s
        declared_count = read_declared_frame_count(span, start) or 0
        # Encoders differ on whether the header's own frame counts.
        if run.frame_count < declared_count + (declared_count > 0 and starts_with_frame(gap)):
            raise make_corrupt_error(position_s) if match else make_truncated_error(position_s)
        is_complete = 0 < declared_count >= run.frame_count - 1
        junk_bytes = 0 if is_only_tags(gap) else strip_tags(gap).size
        check_trailing_data(gap)
        if match and is_complete:
            is_start_missing = read_declared_frame_count(span, match[0]) is None
            if is_start_missing and junk_bytes > _MAX_PARTIAL_FRAME_BYTES:
                raise make_corrupt_error(position_s)
        elif match:
            if junk_bytes or (gap.size and gap.is_all_zero()):
                raise make_corrupt_error(position_s)
        elif junk_bytes > MAX_FRAME_BYTES and not is_complete:
            raise make_corrupt_error(position_s)
        elif junk_bytes and run.frame_format.demuxer == "aac":
            raise make_truncated_error(position_s)
        yield span.slice(start, run.end), run


def starts_with_frame(span: Span) -> bool:
    return span.read_uint(0, 2) >= 0xFFE0


def _read_trim(preceding: Span, recording: Span, run: FrameRun) -> Trim | None:
    """Parse an iTunSMPB tag in the `preceding` bytes, unless a LAME header gives the delay."""
    if not (tag := read_itunsmpb(preceding)):
        return None
    with ffmpeg.open_container(recording, run.frame_format.demuxer) as container:
        rate_hz = ffmpeg.get_audio_track(container).cctx.rate
        skipped_frames = round((container.start_time or 0) / av.time_base * rate_hz)
    if skipped_frames > MP3_DECODER_DELAY_FRAMES:
        return None
    coded_s = (
        run.frame_count - (read_declared_frame_count(recording, 0) is not None)
    ) * run.frame_format.frame_duration_s
    return parse_itunsmpb(tag, rate_hz, coded_s, is_mp3=run.frame_format.demuxer == "mp3")


def read_parts(span: Span, tags_start: int | None = None) -> Parts:
    """Yield each recording. `tags_start` is the file offset of any tags that precede `span`."""
    previous_end = span.start if tags_start is None else tags_start
    for recording, run in list(_find_recordings(span)):
        preceding = Span(span.descriptor, previous_end, recording.start - previous_end)
        previous_end = recording.start + recording.size
        if run.frame_format.is_free_format:
            with sndfile.open_sound_file(recording) as sound:
                if sound is None:
                    raise make_unknown_format_error()
                yield sndfile.read_audio(sound)
        else:
            trim = _read_trim(preceding, recording, run)
            yield from ffmpeg.read_parts(recording, run.frame_format.demuxer, trim=trim)
