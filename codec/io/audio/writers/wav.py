"""Writes WAV, or RF64 beyond 4 GB, to a file or a pipe."""

import os
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress
from io import UnsupportedOperation
from typing import BinaryIO
lazy import fcntl

from codec.bitstream.container.tag_block import Tags
from codec.io.audio.metadata.writing import pack_wav_chunks
from codec.io.audio.writers.pcm import SampleFormat, convert_to_pcm16
from smd.dsp.jit import Floats

MAX_RIFF_BYTES = 2**32 - 2**17  # larger sizes are read as placeholders
_UNKNOWN_SIZE = 0xFFFFFFFF


def _pack_wav_header(
    sample_format: SampleFormat, data_bytes: int | None, tag_chunks: bytes = b""
) -> bytes:
    """Return a WAV or RF64 header. `data_bytes` is None while the length is unknown.

    libsndfile cannot write WAV to a pipe, and must choose RF64 before it knows the length. Here a
    JUNK chunk reserves space for RF64's sizes, as EBU Tech 3306 recommends.
    """
    rate_hz, channel_count, as_float = sample_format
    format_tag, sample_bits = (3, 32) if as_float else (1, 16)
    frame_bytes = channel_count * sample_bits // 8
    byte_rate = rate_hz * frame_bytes
    format_chunk = struct.pack(
        "<HHIIHH", format_tag, channel_count, rate_hz, byte_rate, frame_bytes, sample_bits
    )
    frame_count = None if data_bytes is None else data_bytes // frame_bytes
    chunks = struct.pack("<4sI16s", b"fmt ", 16, format_chunk)
    if as_float:  # non-PCM formats need an extension size and a fact chunk
        fact_count = _UNKNOWN_SIZE if frame_count is None else min(frame_count, _UNKNOWN_SIZE)
        chunks = struct.pack("<4sI16sH4sII", b"fmt ", 18, format_chunk, 0, b"fact", 4, fact_count)
    chunks += tag_chunks
    riff_id, size_chunk_id, sizes = b"RIFF", b"JUNK", bytes(28)
    riff_size = data_size = _UNKNOWN_SIZE
    if data_bytes is not None:
        riff_bytes = 48 + len(chunks) + data_bytes
        if riff_bytes <= MAX_RIFF_BYTES:
            riff_size, data_size = riff_bytes, data_bytes
        else:
            riff_id, size_chunk_id = b"RF64", b"ds64"
            sizes = struct.pack("<QQQI", riff_bytes, data_bytes, frame_count, 0)
    riff_header = (
        struct.pack("<4sI4s4sI", riff_id, riff_size, b"WAVE", size_chunk_id, len(sizes)) + sizes
    )
    return riff_header + chunks + struct.pack("<4sI", b"data", data_size)


def _is_rewritable(file: BinaryIO) -> bool:
    """A file in append mode, as from the shell's `>>`, is seekable but writes only at its end."""
    with suppress(UnsupportedOperation):  # an in-memory file has no descriptor
        if sys.platform != "win32" and fcntl.fcntl(file.fileno(), fcntl.F_GETFL) & os.O_APPEND:
            return False
    return file.seekable()


def write_wav(
    file: BinaryIO, blocks: Iterable[Floats], sample_format: SampleFormat, tags: Tags
) -> None:
    tag_chunks = pack_wav_chunks(tags) if tags else b""
    start = file.tell() if _is_rewritable(file) else None
    file.write(_pack_wav_header(sample_format, None, tag_chunks))
    data_bytes = 0
    for block in blocks:
        values = block.astype("<f4") if sample_format.as_float else convert_to_pcm16(block)
        data_bytes += file.write(values.ravel().data)
        file.flush()
    if start is not None:
        end = file.tell()
        file.seek(start)
        file.write(_pack_wav_header(sample_format, data_bytes, tag_chunks))
        file.seek(end)
