"""Reads AIFF, AU, CAF, W64 and similar formats, and validates the sizes in their headers.

libsndfile decodes them, but treats truncation as the end of the file and ignores what follows the
declared size.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

from codec.io.audio import channel_layouts
from codec.io.audio.backends import sndfile
from codec.io.audio.parsing.chunks import (
    CAF,
    IFF,
    RIFF,
    W64,
    ChunkFormat,
    is_placeholder_size,
    strip_metadata,
)
from codec.io.audio.parsing.span import Span
from codec.io.audio.parsing.trailing_data import (
    MAX_JUNK_BYTES,
    check_trailing_data,
    may_contain_samples,
)
from codec.io.audio.source import (
    Parts,
    make_size_mismatch_error,
    make_truncated_error,
    make_unknown_format_error,
)
lazy from codec.io.audio.backends import ffmpeg


def _find_au_samples(span: Span) -> tuple[int, int]:
    byte_order: Literal["big", "little"] = "big" if span.read(0, 1) == b"." else "little"
    return span.read_uint(4, 4, byte_order), span.read_uint(8, 4, byte_order)


def _find_nist_samples(span: Span) -> tuple[int, int]:
    header = span.read(0, 1024)
    fields = dict(re.findall(rb"(\w+) -(?:i|s\d) (\d+)", header))
    size = 0 if b"embedded" in header else 1  # compressed, and of undeclared size
    for name in b"sample_count", b"channel_count", b"sample_n_bytes":
        size *= int(fields.get(name, 0))
    return int(header.split()[1]), size


class _FileFormat(NamedTuple):
    signature: bytes  # a regular expression
    demuxer: str
    find_samples: Callable[[Span], tuple[int, int]]  # returns the offset and declared size
    chunk_format: ChunkFormat | None = None


_FILE_FORMATS = (
    _FileFormat(rb"RIFF....WAVE", "wav", RIFF.find_samples, RIFF),
    _FileFormat(rb"RIFX....WAVE", "wav", IFF.find_samples, IFF),
    _FileFormat(rb"FORM....(?:AIF[FC]|8SVX|16SV)", "aiff", IFF.find_samples, IFF),
    _FileFormat(rb"riff\x2e\x91\xcf\x11", "w64", W64.find_samples, W64),
    _FileFormat(rb"caff\x00\x01\x00\x00", "caf", CAF.find_samples, CAF),
    _FileFormat(rb"\.snd\x00\x00|dns\...\x00\x00", "au", _find_au_samples),
    _FileFormat(rb"NIST_1A\n +\d+\n", "nistsphere", _find_nist_samples),
    _FileFormat(rb"Creative Voice File", "voc", lambda span: (30, span.read_uint(27, 3, "little"))),
)


def detect_format(span: Span) -> _FileFormat | None:
    head = span.read(0, 32)
    matches = (entry for entry in _FILE_FORMATS if re.match(entry.signature, head, re.DOTALL))
    return next(matches, None)


def _decode_with_ffmpeg(span: Span, file_format: _FileFormat) -> Parts:
    return ffmpeg.read_parts(span, file_format.demuxer)


def _read_channel_layout(
    sound: sndfile.SequentialSoundFile, span: Span, file_format: _FileFormat
) -> channel_layouts.ChannelLayout | None:
    if not file_format.chunk_format or sound.channels == 1:
        return None
    if file_format.demuxer in ("wav", "w64"):
        return channel_layouts.parse_wav_layout(
            file_format.chunk_format.read(span, b"fmt "), sound.channels
        )
    if not (chunk := file_format.chunk_format.read(span, b"chan", b"CHAN")):
        return None
    if sound.subtype.startswith("ALAC"):
        layout = channel_layouts.get_alac_layout(sound.channels)
    else:
        layout = ffmpeg.read_channel_layout(span, file_format.demuxer)
    return channel_layouts.parse_core_audio_layout(chunk, sound.channels, layout)


def read_parts(span: Span) -> Parts:
    while span.size:
        if not (file_format := detect_format(span)):
            raise make_unknown_format_error()
        start, size = file_format.find_samples(span)
        is_size_unknown = is_placeholder_size(size) and not 0 < size <= span.size - start
        size = 0 if is_size_unknown else size
        if start + size > span.size:
            with sndfile.open_sound_file(span) as sound:
                raise make_truncated_error(
                    None if sound is None else sound.frames / sound.samplerate
                )
        # Writing to a pipe, SoX repeats a header at once.
        end = span.find(
            file_format.signature, start + (MAX_JUNK_BYTES if is_size_unknown else size)
        )
        trailing_data = span.slice(start + size, end)
        trailing_data = trailing_data.slice(
            file_format.chunk_format.skip_chunks(trailing_data) if file_format.chunk_format else 0
        )
        if (has_excess_data := may_contain_samples(trailing_data)) and not is_size_unknown:
            check_trailing_data(trailing_data)
        if has_excess_data or is_size_unknown:
            recording = strip_metadata(span.slice(0, end))
        elif file_format.chunk_format is W64:  # libsndfile would decode trailing chunks as samples
            recording = span.slice(0, start + size)
        else:  # include the padding, or the few bytes that SoX omits from a VOC's size
            recording = span.slice(0, end if trailing_data.size < 16 else end - trailing_data.size)
        with sndfile.open_sound_file(recording) as sound:
            if sound is not None:
                frame_bytes = sndfile.SAMPLE_BYTES.get(sound.subtype, 0) * sound.channels
                decodes_excess_data = sound.frames * frame_bytes > size or (
                    is_size_unknown and sound.frames
                )
                if has_excess_data and not decodes_excess_data:
                    raise make_size_mismatch_error()
                layout = _read_channel_layout(sound, recording, file_format)
                yield replace(sndfile.read_audio(sound), channel_layout=layout)
            elif has_excess_data and not is_size_unknown:
                raise make_size_mismatch_error()
            else:
                yield from _decode_with_ffmpeg(recording, file_format)
        span = span.slice(end)
