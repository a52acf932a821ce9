"""Reads audio files and pipes in blocks. Either all of the audio is read, or an error is raised.

FFmpeg and libsndfile decode. The modules in readers/ first validate each format's structure,
because both libraries treat truncation as the end of the file, and ignore or misread concatenated
files.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from io import BufferedReader
from pathlib import Path

from codec.bitstream import STREAM_MAGIC
from codec.bitstream.container.tag_block import Tags
from codec.io.audio.backends import sndfile
from codec.io.audio.parsing.span import Span, open_remainder
from codec.io.audio.parsing.tag_bounds import skip_tags, strip_tags
from codec.io.audio.readers import chunked, flac, wav
from codec.io.audio.source import Audio, Parts, attach_tags, concatenate_parts
from codec.io.files import open_input
from codec.limits import MAX_CHANNELS, check_rate
from smd.errors import InputError

# FFmpeg and the stream decoder are slow to load, and WAV and FLAC need neither.
lazy from codec.io.audio.metadata.reading import read_outer_tags, read_tags
lazy from codec.io.audio.readers import matroska, mp4, mpeg, ogg, smc

__all__ = ["Audio", "open_audio"]


def _read_mpeg_or_other_parts(span: Span, tags_start: int) -> Parts:
    if not mpeg.starts_with_frame(span):  # libsndfile's MP3 decoder prints warnings
        with sndfile.open_sound_file(span) as sound:
            if sound is not None:
                yield sndfile.read_audio(sound)
                return
    yield from mpeg.read_parts(span, tags_start)


def _select_reader(span: Span, tags_start: int) -> tuple[Parts, str]:
    """Return the parts in `span`, and FFmpeg's demuxer name if the format has native tags.

    `span` excludes any leading tags, which begin at the file offset `tags_start`.
    """
    if wav.is_wav(span.read(0, 12)):
        return wav.read_parts(span.slice(12).open_reader()), "wav"
    if span.read(0, 4) == b"fLaC":
        return flac.read_parts(span), "flac"
    if file_format := chunked.detect_format(span):
        return chunked.read_parts(span), file_format.demuxer
    span, head = strip_tags(span), span.read(0, 8)
    if head.startswith(b"OggS"):
        return ogg.read_parts(span), "ogg"
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return matroska.read_parts(span), "matroska"
    if head[4:] in (b"ftyp", b"moov", b"mdat", b"wide"):
        return mp4.read_parts(span), "mov"
    return _read_mpeg_or_other_parts(span, tags_start), ""


def _read_all_tags(file_span: Span, span: Span, demuxer: str) -> Tags:
    """Return the native tags of `span`, which override any ID3 or APE tags around it."""
    return read_outer_tags(file_span) | (read_tags(span, demuxer) if demuxer else {})


def _read_parts(file: BufferedReader) -> Parts:
    head = file.read(12)
    if not head:
        raise InputError("the file is empty")
    if wav.is_wav(head):
        yield from wav.read_parts(file)
        return
    if head.startswith(STREAM_MAGIC):
        yield from smc.read_parts(file, head)
        return
    with open_remainder(file, head) as file_span:
        span = file_span.slice(skip_tags(file_span))
        if span.size < file_span.size and span.read(0, 4) == bytes(4):  # padding beyond a tag's end
            span = span.slice(span.find(rb"[^\x00]"))
        parts, demuxer = _select_reader(span, file_span.start)
        yield from attach_tags(parts, partial(_read_all_tags, file_span, span, demuxer))


@contextmanager
def open_audio(path: Path) -> Iterator[Audio]:
    """Open `path`, or standard input for `-`. Its name is prefixed to any InputError."""
    with open_input(path) as file, closing(_read_parts(file)) as parts:
        audio = concatenate_parts(parts)
        check_rate(audio.rate_hz)
        if audio.channel_count > MAX_CHANNELS:
            raise InputError(
                f"the file has {audio.channel_count} channels, and the limit is {MAX_CHANNELS}"
            )
        yield audio
