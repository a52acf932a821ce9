"""Reads FLAC and splits concatenated files, of which libsndfile would decode only the first."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from codec.io.audio.backends import sndfile
from codec.io.audio.channel_layouts import FLAC_MASK_COMMENT, parse_channel_mask
from codec.io.audio.parsing.span import Span
from codec.io.audio.parsing.tag_bounds import ID3V2_SIGNATURE, strip_tags
from codec.io.audio.parsing.trailing_data import check_trailing_data
from codec.io.audio.source import (
    Audio,
    Parts,
    make_corrupt_error,
    make_size_mismatch_error,
    make_truncated_error,
)
from smd.dsp.jit import Floats
lazy from codec.io.audio.backends import ffmpeg

_SIGNATURE = rb"fLaC[\x00\x80]\x00\x00\x22"
_VORBIS_COMMENT_BLOCK = 4
_LIBSNDFILE_SAMPLE_BITS = (8, 16, 24)
_CHANNEL_MASK_PATTERN = FLAC_MASK_COMMENT.encode()
_READ_AHEAD_BYTES = 2**14  # upper bound on what libFLAC reads beyond the last frame
_SEARCH_BYTES = 2**16  # large enough to contain a frame header, if frames follow


def _read_metadata(span: Span) -> tuple[int, int]:
    """Return the offset of the first audio frame, and the channel mask or 0."""
    offset, mask, is_last = 4, 0, False
    while not is_last:
        is_last, block_type = span.read_uint(offset, 1) >= 128, span.read_uint(offset, 1) & 127
        size = span.read_uint(offset + 1, 3)
        if block_type == _VORBIS_COMMENT_BLOCK and (
            comment := re.search(_CHANNEL_MASK_PATTERN, span.read(offset + 4, size))
        ):
            mask = int(comment[1], 16)
        if (offset := offset + 4 + size) > span.size:
            raise make_truncated_error(0)
    return offset, mask


def _has_matching_frames(header: bytes, span: Span) -> bool:
    """Whether `span` contains a frame header that matches the 4 bytes of `header`.

    The channel assignment, in the high nibble of the fourth byte, varies between frames.
    """
    fourth_bytes = bytes(
        assignment << 4 | header[3] & 15 for assignment in (header[3] >> 4, 1, 8, 9, 10)
    )
    pattern = re.escape(header[:3]) + b"[" + re.escape(fourth_bytes) + b"]"
    return bool(re.search(pattern, span.read(0, _SEARCH_BYTES)))


def _check_length(audio: Audio, frame_count: int) -> Iterator[Floats]:
    """Yield the blocks of `audio`, and raise if they have fewer than `frame_count` frames."""
    decoded_count = 0
    for block in audio.blocks:
        decoded_count += len(block)
        yield block
    if decoded_count < frame_count:
        raise make_truncated_error(decoded_count / audio.rate_hz)


def _decode_with_ffmpeg(recording: Span, audio_offset: int, frame_count: int) -> Parts:
    recording = strip_tags(recording.slice(0, recording.find(ID3V2_SIGNATURE, audio_offset)))
    for audio in ffmpeg.read_parts(recording, "flac"):
        yield replace(audio, blocks=_check_length(audio, frame_count))


def read_parts(span: Span) -> Parts:
    while span.size:
        audio_offset, mask = _read_metadata(span)
        end = span.find(_SIGNATURE, audio_offset)
        recording = span.slice(0, end)
        frame_count, sample_bits = (
            span.read_uint(21, 5) % 2**36,
            (span.read_uint(20, 2) >> 4 & 31) + 1,
        )
        if sample_bits not in _LIBSNDFILE_SAMPLE_BITS:
            for audio in _decode_with_ffmpeg(recording, audio_offset, frame_count):
                yield replace(audio, channel_layout=parse_channel_mask(mask, audio.channel_count))
            span = span.slice(end)
            continue
        if not frame_count:  # unknown length: a trailing tag would decode as corrupt data
            recording = strip_tags(span.slice(0, recording.find(ID3V2_SIGNATURE, audio_offset)))
        with sndfile.open_sound_file(recording) as sound:
            if sound is None:
                raise make_corrupt_error(0)
            yield replace(
                sndfile.read_audio(sound), channel_layout=parse_channel_mask(mask, sound.channels)
            )
            read_bytes = os.lseek(sound.name, 0, os.SEEK_CUR)
        if read_bytes < recording.size:
            check_trailing_data(recording.slice(max(read_bytes - _READ_AHEAD_BYTES, audio_offset)))
            if _has_matching_frames(span.read(audio_offset, 4), recording.slice(read_bytes)):
                raise make_size_mismatch_error()
        span = span.slice(end)
