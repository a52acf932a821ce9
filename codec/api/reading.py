"""Reads a stored stream: its samples, its metadata or its bit accounting."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import numpy as np

from codec.api.arguments import BytesLike, convert_to_bytes, validate_arguments
from codec.api.decoding import StreamInspector
from codec.api.excerpts import READ_BYTES, Excerpt
from codec.api.packet_log import Summary
from codec.bitstream.container.chain import ChainReader
from codec.bitstream.container.format import HEADER_BYTES, CorruptStreamError
from codec.bitstream.container.reader import LEADING_DATA, TRAILING_DATA, Corruption
from codec.bitstream.container.seeking import RandomAccessBytes, index_streams
from codec.bitstream.container.tag_block import Tags
from codec.io.files import open_input
from codec.io.rows import concatenate_records
from smd.dsp.jit import Floats, Records

type Source = RandomAccessBytes | Iterable[bytes]  # a pipe can be iterated only once


class StreamMetadata(NamedTuple):
    rate: int
    channels: int
    frames: int
    tags: Tags

    @property
    def duration_s(self) -> float:
        return self.frames / self.rate


def make_source(file: BufferedReader) -> Source:
    """Return a source that starts at the current position of `file`."""
    if not file.seekable():
        return iter(lambda: file.read1(READ_BYTES), b"")
    start = file.tell()

    def read(offset: int, byte_count: int) -> bytes:
        file.seek(start + offset)
        return file.read(byte_count)

    return RandomAccessBytes(read, file.seek(0, os.SEEK_END) - start)


def read_chunks(source: Source) -> Iterable[bytes]:
    return (
        source.read_chunks(0, source.size, READ_BYTES)
        if isinstance(source, RandomAccessBytes)
        else source
    )


@contextmanager
def _open_source(data: BytesLike | Path | str) -> Iterator[Source]:
    if isinstance(data, str | os.PathLike):
        with open_input(Path(data)) as file:
            yield make_source(file)
        return
    try:  # avoid a copy, since `data` may be a large memory-mapped file
        view = memoryview(data)
        view = view.cast("B") if view.itemsize == 1 else memoryview(convert_to_bytes(data))
    except TypeError, ValueError:
        view = memoryview(convert_to_bytes(data))
    yield RandomAccessBytes(
        lambda offset, byte_count: bytes(view[offset : offset + byte_count]), len(view)
    )


def scan_stream(source: Source, *, salvage: bool = False) -> StreamMetadata:
    """Return the metadata after verifying every CRC, which is far faster than decoding."""
    reader, frames = ChainReader(live=False, salvage=salvage), 0
    for chunk in read_chunks(source):
        frames += sum(batch.stream.frames or 0 for batch in reader.push(chunk) if batch.ends_stream)
    frames += sum(batch.stream.frames or 0 for batch in reader.flush() if batch.ends_stream)
    assert reader.header
    return StreamMetadata(reader.header.rate_hz, reader.header.channels, frames, reader.tags or {})


def read_first_tags(source: RandomAccessBytes) -> tuple[Tags, list[Corruption]]:
    """Return the first stream's tags and any corruption in them, without reading the audio."""
    reader = ChainReader(live=False, salvage=True)
    for chunk in read_chunks(source):
        reader.push(chunk)
        if reader.tags is not None:
            break
    return reader.tags or {}, [
        corruption for corruption in reader.damage if corruption.byte <= HEADER_BYTES
    ]


def read_stream_metadata(source: Source, *, salvage: bool = False) -> StreamMetadata:
    """Return the metadata from each stream's header and tail if possible, or else by a scan."""
    if not (isinstance(source, RandomAccessBytes) and (streams := index_streams(source))):
        return scan_stream(source, salvage=salvage)
    header, frames = streams[0].header, 0
    for stream in streams:
        for corruption in () if salvage else stream.tail_reader.damage:
            time_s = corruption.time_s + frames / header.rate_hz
            raise CorruptStreamError(str(corruption._replace(time_s=time_s, concealed_s=0)))
        frames += stream.tail_reader.frames or 0
    tags, corruptions = read_first_tags(source)
    if corruptions and not salvage:
        raise CorruptStreamError(str(corruptions[0]._replace(concealed_s=0)))
    return StreamMetadata(header.rate_hz, header.channels, frames, tags)


@validate_arguments()
def probe(data: BytesLike | Path | str, *, salvage: bool = False) -> StreamMetadata:
    """Return the `rate`, `channels`, `frames`, `duration_s` and `tags` of a stream or a file.

    Only a small part is read and verified. `salvage` measures what remains of a truncated stream.
    """
    with _open_source(data) as source:
        return read_stream_metadata(source, salvage=salvage)


@validate_arguments()
def decode(
    data: BytesLike | Path | str,
    start_s: float | None = None,
    end_s: float | None = None,
    *,
    salvage: bool = False,
    packet_loss: float = 0,
    loss_burst: float = 1,
    loss_seed: int = 0,
) -> tuple[Floats, int]:
    """Return the samples and the sample rate of a stream or a file, from `start_s` to `end_s`.

    The samples are float32 within +-1, of shape (frames,) for mono and (frames, 2) for stereo. A
    corrupt stream raises `InputError`, unless `salvage` is set, which conceals the corruption. The
    other options are those of `Decoder`.
    """
    with _open_source(data) as source:
        excerpt = Excerpt(
            source,
            start_s,
            end_s,
            salvage=salvage,
            packet_loss=packet_loss,
            loss_burst=loss_burst,
            loss_seed=loss_seed,
        )
        samples = np.concatenate([*excerpt])
    for corruption in excerpt.damage:
        if corruption.problem in (TRAILING_DATA, LEADING_DATA):
            warnings.warn(str(corruption), stacklevel=3)
    assert excerpt.decoder.rate
    return samples, excerpt.decoder.rate


@validate_arguments()
def info(data: BytesLike | Path | str) -> tuple[Summary, Records]:
    """Return the summary and the log of a stream or a file, after verifying all of it."""
    inspector = StreamInspector()
    with _open_source(data) as source:
        log = concatenate_records([*inspector.read_logs(read_chunks(source))])
    return inspector.summary, log
