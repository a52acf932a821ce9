"""Finds any group of a stored stream by bisection, using the number in each group trailer."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from codec.bitstream import STREAM_MAGIC
from codec.bitstream.container import tag_block
from codec.bitstream.container.format import (
    GROUP_TRAILER,
    HEADER_BYTES,
    SYNC_BYTE,
    SYNC_HEADER_BYTES,
    Header,
    find_sync_headers,
    has_valid_header_crc,
)
from codec.bitstream.container.group_parser import GroupParser
from codec.bitstream.container.reader import StreamReader
from codec.bitstream.framing import get_key_interval

_CHUNK_BYTES = 8_192
_WINDOW_BYTES = 49_152  # holds three groups at twice the highest rate


class RandomAccessBytes(NamedTuple):
    """A byte source that can be read at any offset."""

    read: Callable[[int, int], bytes]  # (offset, maximum byte count)
    size: int

    def read_chunks(self, start: int, end: int, step: int) -> Iterator[bytes]:
        return (self.read(offset, min(step, end - offset)) for offset in range(start, end, step))


class SeekPoint(NamedTuple):
    """A position where a reader can start: a group, or the header if `group_number` is 0."""

    header: Header
    stream_offset: int
    group_number: int
    byte: int

    def create_reader(self, *, live: bool, salvage: bool, start_s: float = 0) -> StreamReader:
        """`start_s` is the total duration of the preceding streams in the chain."""
        reader = StreamReader(
            live=live, salvage=salvage, start_byte=self.stream_offset, start_s=start_s
        )
        if self.group_number:
            reader.start_at(self.header, self.group_number, self.byte - self.stream_offset)
        return reader


class StreamIndex:
    """Seeks in one stream of a file, which spans the offsets from `start` to `end`."""

    def __init__(self, source: RandomAccessBytes, header: Header, start: int, end: int) -> None:
        self._source, self.header, self._start, self._end = source, header, start, end

    @cached_property
    def tail_reader(self) -> StreamReader:
        """A salvaging reader that has read the last groups, and so has the stream's length and any
        truncation."""
        seek_point = self.find_seek_point(2**32)
        reader = seek_point.create_reader(live=False, salvage=True)
        for chunk in self._source.read_chunks(seek_point.byte, self._end, _CHUNK_BYTES):
            reader.push(chunk)
        reader.flush()
        return reader

    def find_seek_point(self, target_number: int) -> SeekPoint:
        """The start of group `target_number`, or of an earlier group near corruption or the end."""
        position = self._start + HEADER_BYTES
        tags_start = self._read_bytes(position, tag_block.get_tag_body_offset(self.header))
        position += tag_block.read_tag_block_size(self.header, tags_start)
        number, limit = 0, self._end
        while number < target_number and limit - position > _CHUNK_BYTES:
            match = self._find_group_after(middle := (position + limit) // 2)
            if match and match[0] <= target_number:
                number, position = match
            else:
                limit = middle
        window, offset = self._read_bytes(position, _WINDOW_BYTES), 0
        while number < target_number and (group := self._parse_group(window, offset)):
            if group.read_group_number(window) != number or group.tail_frames is not None:
                break
            number, offset = number + 1, group.end + GROUP_TRAILER.size
        return SeekPoint(
            self.header, self._start, number, position + offset if number else self._start
        )

    def _read_bytes(self, offset: int, count: int) -> bytes:
        return self._source.read(offset, max(min(count, self._end - offset), 0))

    def _parse_group(self, window: bytes, offset: int) -> GroupParser | None:
        group = GroupParser(offset, offset, get_key_interval(self.header.low_delay))
        return group if group.parse(window, self.header) else None

    def _find_group_after(self, position: int) -> tuple[int, int] | None:
        """The number and offset of the first group after `position`. Arbitrary bytes also yield a
        number, so the next group must confirm it."""
        window = self._read_bytes(position, _WINDOW_BYTES)
        for sync in re.finditer(bytes([SYNC_BYTE]), window):
            group = self._parse_group(window, sync.start() + GROUP_TRAILER.size)
            if group and (number := group.read_group_number(window)) is not None:
                next_group = self._parse_group(window, group.end + GROUP_TRAILER.size)
                if next_group and next_group.read_group_number(window) == number + 1:
                    return number, position + group.start
        return None


def _find_last_stream_start(source: RandomAccessBytes, end: int) -> int | None:
    """The start offset of the stream that ends at `end`, from its last header or sync header. None
    if corruption has moved it."""
    first = end
    while last := first:
        first = max(last - min(end - last + HEADER_BYTES, _WINDOW_BYTES), 0)  # in growing steps
        data = source.read(first, min(last + SYNC_HEADER_BYTES, end) - first)
        starts = (match.start() for match in re.finditer(STREAM_MAGIC, data))
        headers = [
            n
            for n in starts
            if n + HEADER_BYTES <= len(data) and has_valid_header_crc(data[n : n + HEADER_BYTES])
        ]
        offset, sync_header = max(find_sync_headers(data), default=(-1, None))
        if headers and headers[-1] > offset:
            return first + headers[-1]
        if sync_header:
            start = first + offset - sync_header.position
            return (
                start
                if start >= 0 and source.read(start, HEADER_BYTES) == sync_header.header
                else None
            )
    return None


def index_streams(source: RandomAccessBytes) -> list[StreamIndex] | None:
    """An index for each stream in `source`. None if it must be read sequentially: in format 1, or
    where bytes were inserted or deleted."""
    header_bytes = source.read(0, HEADER_BYTES)
    if len(header_bytes) < HEADER_BYTES or not has_valid_header_crc(header_bytes):
        return None
    first, streams, end = Header.from_bytes(header_bytes), [], source.size
    while end and first.version > 1 and (start := _find_last_stream_start(source, end)) is not None:
        header = Header.from_bytes(source.read(start, HEADER_BYTES))
        if header.version == 1 or (header.rate_hz, header.channels) != (
            first.rate_hz,
            first.channels,
        ):
            break
        streams.append(StreamIndex(source, header, start, end))
        end = start
    return None if end else streams[::-1]
