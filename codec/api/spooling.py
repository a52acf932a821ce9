"""Makes a pipe seekable, so that the audio before an excerpt need not be decoded."""

import os
from collections.abc import Iterable
from typing import BinaryIO

from codec.bitstream.container.chain import ChainReader
from codec.bitstream.container.seeking import RandomAccessBytes
from codec.bitstream.container.tag_block import Tags
from codec.bitstream.framing import get_packet_samples
from smd.inputs import RATE_HZ


def spool_pipe(
    chunks: Iterable[bytes], spool: BinaryIO, until_s: float, *, salvage: bool
) -> tuple[RandomAccessBytes, Tags]:
    """Copy `chunks` to `spool` up to the time `until_s`, and return that data and the tags.

    A read past the result's size takes more chunks from the pipe.
    """
    chunks, reader, spooled_s = iter(chunks), ChainReader(live=False, salvage=salvage), 0.0
    while spooled_s < until_s and (chunk := next(chunks, b"")):
        spool.write(chunk)
        for batch in reader.push(chunk):
            spooled_s += len(batch.packets) * get_packet_samples(batch.header.low_delay) / RATE_HZ

    def read(offset: int, byte_count: int) -> bytes:
        if offset >= spool.seek(0, os.SEEK_END):
            spool.write(next(chunks, b""))
        spool.seek(offset)
        return spool.read(byte_count)

    return RandomAccessBytes(read, spool.tell()), reader.tags or {}
