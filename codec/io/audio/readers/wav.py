"""Reads WAV, whose size fields recorders and pipes often leave unset or stale.

libsndfile trusts those fields, and would silently read nothing, read a part, or stop at 4 GB. It is
still used to parse the format chunk and to convert the samples.
"""

import struct
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from io import BufferedReader, BytesIO
from typing import NamedTuple

import numpy as np
import soundfile

from codec.bitstream.container.tag_block import Tags
from codec.io.audio.backends.sndfile import SAMPLE_BYTES, SequentialSoundFile
from codec.io.audio.channel_layouts import parse_wav_layout
from codec.io.audio.parsing.chunks import METADATA_CHUNKS, RIFF, is_placeholder_size, strip_metadata
from codec.io.audio.parsing.span import Span, open_remainder, open_temporary_span
from codec.io.audio.parsing.trailing_data import check_trailing_data, may_contain_samples
from codec.io.audio.readers import chunked
from codec.io.audio.source import (
    BLOCK_FRAMES,
    Audio,
    Parts,
    attach_tags,
    make_size_mismatch_error,
    make_truncated_error,
)
from codec.limits import MAX_TAG_BYTES
from smd.dsp.jit import Floats
from smd.errors import InputError
lazy from codec.io.audio.metadata.reading import read_outer_tags, read_tags
lazy from codec.io.audio.readers import mpeg

_MAX_FORMAT_BYTES = 4096
_SIGNATURE = rb"R(?:IFF|F64)....WAVE"
_END_OF_SAMPLES_MARKERS = (
    b"WAVEfmt ",
    b"WAVEJUNK",
    b"APETAGEX",
    b"LYRICSBEGIN",
    b"ID3\x03\0",
    b"ID3\x04\0",
)
_TAG_CHUNKS = (b"LIST", b"id3 ", b"ID3 ", b"bext")
_MPEG_FORMAT_TAGS = (b"\x50\x00", b"\x55\x00")


class _Header(NamedTuple):
    format_chunk: bytes
    data_bytes: int | None  # None if the samples run to the end of the input
    tag_chunks: bytes  # the tag chunks that precede the samples


class _PcmFormat(NamedTuple):
    rate_hz: int
    channel_count: int
    subtype: str

    @property
    def frame_bytes(self) -> int:
        return SAMPLE_BYTES[self.subtype] * self.channel_count

    def decode(self, data: bytes) -> Floats:
        frame_count = len(data) // self.frame_bytes
        if self.subtype == "PCM_16":  # the common case, and several times faster than libsndfile
            integers = np.frombuffer(data, "<i2", frame_count * self.channel_count)
            samples: Floats = np.multiply(integers, 2.0**-15, dtype=np.float32)
        else:
            with SequentialSoundFile(BytesIO(data), "r", *self, "LITTLE", "RAW") as raw:
                samples = raw.read(frame_count, "float32")
        return samples.reshape(frame_count, self.channel_count)


def is_wav(head: bytes) -> bool:
    return head[:4] in (b"RIFF", b"RF64", b"BW64") and head[8:12] == b"WAVE"


def _read_header(file: BufferedReader) -> _Header:
    """Read from the first chunk up to the first sample, without seeking."""
    chunks, tag_chunks = {b"fmt ": b"", b"ds64": b""}, bytearray()
    while len(chunk_header := file.read(8)) == 8:
        name, size = struct.unpack("<4sI", chunk_header)
        if name == b"data":
            break
        if name in _TAG_CHUNKS and len(tag_chunks) + size < 2 * MAX_TAG_BYTES:
            tag_chunks += chunk_header + file.read(size + size % 2)
            continue
        body = file.read(min(size, _MAX_FORMAT_BYTES))
        if name in chunks:
            chunks[name] = body
        remaining_bytes = size + size % 2 - len(body)
        while remaining_bytes and (skipped_bytes := len(file.read(min(remaining_bytes, 2**20)))):
            remaining_bytes -= skipped_bytes
    else:
        raise InputError("the WAV file is truncated: it ends before its samples begin")

    data_bytes = None if is_placeholder_size(size) else size
    if rf64_size := int.from_bytes(chunks[b"ds64"][8:16], "little"):
        data_bytes = rf64_size if rf64_size < 2**62 else None
    elif size == 0 and file.peek(4).startswith(METADATA_CHUNKS):
        data_bytes = 0
    return _Header(chunks[b"fmt "], data_bytes, bytes(tag_chunks))


def _pack_minimal_header(format_chunk: bytes, data_bytes: int, chunks: bytes = b"") -> bytes:
    body = b"WAVEfmt " + struct.pack("<I", len(format_chunk)) + format_chunk + chunks
    body += struct.pack("<4sI", b"data", data_bytes)
    return b"RIFF" + struct.pack("<I", min(len(body) + data_bytes, 2**32 - 1)) + body


def _read_wav_tags(header: _Header, after_header: Span) -> Tags:
    """Return the tags. FFmpeg reads a copy without the samples, whose size field may be wrong."""
    samples_bytes = header.data_bytes
    if samples_bytes is None:
        samples_bytes = strip_metadata(after_header).size
    remainder = after_header.slice(samples_bytes)
    remainder = remainder.slice(remainder.read(0, 1) == b"\0", remainder.find(_SIGNATURE))
    if not (header.tag_chunks or remainder.size):
        return {}
    chunks = header.tag_chunks + remainder.read(
        0, min(RIFF.skip_chunks(remainder), 2 * MAX_TAG_BYTES)
    )
    empty_wav = _pack_minimal_header(header.format_chunk, 0, chunks + bytes(len(chunks) % 2))
    with open_temporary_span([empty_wav]) as span:
        return read_outer_tags(after_header) | read_tags(span, "wav")


def _parse_pcm_format(format_chunk: bytes) -> _PcmFormat | None:
    """Parse `format_chunk`. None for a compressed format, such as ADPCM."""
    try:
        with SequentialSoundFile(BytesIO(_pack_minimal_header(format_chunk, 0))) as empty:
            pcm_format = _PcmFormat(empty.samplerate, empty.channels, empty.subtype)
    except soundfile.LibsndfileError:
        return None
    return pcm_format if pcm_format.subtype in SAMPLE_BYTES else None


class _SampleReader:
    """Reads PCM blocks, from a pipe as soon as they arrive. `iter_blocks` sets `next_file`."""

    def __init__(self, file: BufferedReader, pcm_format: _PcmFormat, cleanup: ExitStack) -> None:
        self._file, self._pcm_format, self._cleanup = file, pcm_format, cleanup
        self._pending = b""  # read from the file, but not yet decoded
        self.next_file = Span(file.fileno(), 0, 0)  # a concatenated WAV

    def _read_declared_size(self, data_bytes: int) -> Iterator[Floats]:
        frame_count, declared_count = 0, data_bytes // self._pcm_format.frame_bytes
        while frame_count < declared_count:
            block = self._pcm_format.decode(
                self._read_frames(min(BLOCK_FRAMES, declared_count - frame_count))
            )
            if not len(block):
                raise make_truncated_error(frame_count / self._pcm_format.rate_hz)
            frame_count += len(block)
            yield block

    def _read_unknown_size(self) -> Iterator[Floats]:
        """Yield blocks until the pipe closes, or its data may contain a tag or another file."""
        while data := self._read_frames(BLOCK_FRAMES):
            ends_in_id3v1 = data[-128:-125] == b"TAG" and not self._file.peek(1)
            if ends_in_id3v1 or any(marker in data for marker in _END_OF_SAMPLES_MARKERS):
                self._pending = data + self._pending
                return
            yield self._pcm_format.decode(data)

    def _read_frames(self, max_frame_count: int) -> bytes:
        """Return the bytes of up to `max_frame_count` complete frames.

        A partial frame stays pending, since reading up to its end would make every later read
        small.
        """
        read = self._file.read if self._file.seekable() else self._file.read1
        data, frame_bytes = self._pending, self._pcm_format.frame_bytes
        while len(data) < frame_bytes and (
            chunk := read(max_frame_count * frame_bytes - len(data))
        ):
            data += chunk
        complete_bytes = len(data) - len(data) % frame_bytes
        self._pending = data[complete_bytes:]
        return data[:complete_bytes]

    def iter_blocks(self, data_bytes: int | None) -> Iterator[Floats]:
        if data_bytes is not None:
            yield from self._read_declared_size(data_bytes)
        elif not self._file.seekable():
            yield from self._read_unknown_size()
        remainder = self._cleanup.enter_context(open_remainder(self._file, self._pending))
        self.next_file = remainder.slice(end := remainder.find(_SIGNATURE))
        remainder = remainder.slice(0, end)
        if data_bytes is not None:
            unpadded = remainder.slice(data_bytes % self._pcm_format.frame_bytes)
            chunks_end = RIFF.skip_chunks(unpadded)
            if not may_contain_samples(unpadded.slice(chunks_end)):
                return
            check_trailing_data(unpadded.slice(chunks_end))
            if chunks_end:
                raise make_size_mismatch_error()
        samples = strip_metadata(remainder)
        yield from map(
            self._pcm_format.decode,
            samples.iter_chunks(BLOCK_FRAMES * self._pcm_format.frame_bytes),
        )


def _read_compressed_parts(file: BufferedReader, header: _Header, start: int | None) -> Parts:
    """`start` is the WAV's file offset, or None for a pipe, whose header is then rebuilt."""
    if header.format_chunk.startswith(_MPEG_FORMAT_TAGS):
        with open_remainder(file) as remainder:
            if (header.data_bytes or 0) > remainder.size:
                raise make_truncated_error()
            yield from mpeg.read_parts(remainder)
    else:
        prefix = b""
        if start is None:
            prefix = _pack_minimal_header(
                header.format_chunk, min(header.data_bytes or 2**32, 2**32 - 1)
            )
        else:
            file.seek(start)
        with open_remainder(file, prefix) as file_span:
            yield from chunked.read_parts(file_span)


def read_parts(file: BufferedReader) -> Parts:
    """Yield each concatenated WAV in `file`, whose first 12 bytes have been read."""
    with ExitStack() as cleanup:
        while True:
            start = file.tell() - 12 if file.seekable() else None
            header = _read_header(file)
            after_header = Span(file.fileno(), 0, 0)  # a pipe's trailing tags arrive too late
            if file.seekable():
                after_header = cleanup.enter_context(open_remainder(file))
            tag_reader = partial(_read_wav_tags, header, after_header)
            if not (pcm_format := _parse_pcm_format(header.format_chunk)):
                yield from attach_tags(_read_compressed_parts(file, header, start), tag_reader)
                return
            channel_layout = parse_wav_layout(header.format_chunk, pcm_format.channel_count)
            frame_count = header.data_bytes and header.data_bytes // pcm_format.frame_bytes
            reader = _SampleReader(file, pcm_format, cleanup)
            yield Audio(
                *pcm_format[:2],
                frame_count,
                reader.iter_blocks(header.data_bytes),
                channel_layout,
                tag_reader,
            )
            if not reader.next_file.size:
                return
            file = reader.next_file.slice(12).open_reader()
