"""Random access to a byte range of a file, in bounded memory."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedReader
from itertools import chain
from typing import Literal

_BUFFER_BYTES = 2**16
_MAX_MATCH_BYTES = 64


class Span:
    """`size` bytes of a file from offset `start`. Method offsets are relative to `start`.

    Reads do not depend on the descriptor's position, so a library may move it.
    """

    def __init__(self, descriptor: int, start: int, size: int) -> None:
        self.descriptor, self.start, self.size = descriptor, start, max(size, 0)
        self._buffer, self._buffer_offset = b"", 0

    def slice(self, start: int, end: int | None = None) -> Span:
        """Return the subrange from `start` up to `end`."""
        end = self.size if end is None else min(end, self.size)
        return Span(self.descriptor, self.start + start, end - start)

    def read(self, offset: int, count: int) -> bytes:
        """Return `count` bytes at `offset`: fewer at the end, and none outside the span."""
        count = min(count, self.size - offset)
        if offset < 0 or count <= 0:
            return b""
        if not 0 <= offset - self._buffer_offset <= len(self._buffer) - count:
            with self.preserve_position():
                os.lseek(self.descriptor, self.start + offset, os.SEEK_SET)
                self._buffer = os.read(self.descriptor, max(count, _BUFFER_BYTES))
            self._buffer_offset = offset
        offset -= self._buffer_offset
        return self._buffer[offset : offset + count]

    def read_uint(
        self, offset: int, count: int, byte_order: Literal["big", "little"] = "big"
    ) -> int:
        return int.from_bytes(self.read(offset, count), byte_order)

    def iter_chunks(self, chunk_bytes: int = _BUFFER_BYTES) -> Iterator[bytes]:
        return (self.read(offset, chunk_bytes) for offset in range(0, self.size, chunk_bytes))

    def find_all(self, pattern: bytes, start: int = 0) -> Iterator[int]:
        """Yield the offset of each match of the short regular expression `pattern`."""
        for offset in range(start, self.size, _BUFFER_BYTES):
            data = self.read(offset, _BUFFER_BYTES + _MAX_MATCH_BYTES)
            match_offsets = (match.start() for match in re.finditer(pattern, data, re.DOTALL))
            yield from (
                offset + match_offset
                for match_offset in match_offsets
                if match_offset < _BUFFER_BYTES
            )

    def find(self, pattern: bytes, start: int = 0) -> int:
        """Return the offset of the first match from `start` on, or `size` if there is none."""
        return next(self.find_all(pattern, start), self.size)

    def is_all_zero(self) -> bool:
        return all(chunk.count(0) == len(chunk) for chunk in self.iter_chunks())

    def open_reader(self) -> BufferedReader:
        """Return a reader from the start of the span to the end of the file."""
        os.lseek(self.descriptor, self.start, os.SEEK_SET)
        return open(self.descriptor, "rb", closefd=False)

    @contextmanager
    def preserve_position(self) -> Iterator[None]:
        """Restore the descriptor's position on exit, since another library may be using it."""
        position = os.lseek(self.descriptor, 0, os.SEEK_CUR)
        try:
            yield
        finally:
            os.lseek(self.descriptor, position, os.SEEK_SET)

    @contextmanager
    def open_as_file(self) -> Iterator[int]:
        """Yield the descriptor, at offset 0, of a file that holds exactly this span."""
        if self.size == os.fstat(self.descriptor).st_size:
            os.lseek(self.descriptor, 0, os.SEEK_SET)
            yield self.descriptor
            return
        with open_temporary_span(self.iter_chunks()) as copy:
            yield copy.descriptor


@contextmanager
def open_temporary_span(chunks: Iterable[bytes]) -> Iterator[Span]:
    """Yield a span of a temporary file that holds `chunks`, with its position at the start."""
    with tempfile.TemporaryFile() as file:
        file.writelines(chunks)
        size = file.tell()
        file.seek(0)
        yield Span(file.fileno(), 0, size)


@contextmanager
def open_remainder(file: BufferedReader, prefix: bytes = b"") -> Iterator[Span]:
    """Yield a span of `prefix`, the bytes last read from `file`, and all that follows.

    A pipe is first copied to a temporary file.
    """
    if file.seekable():
        start = file.tell() - len(prefix)
        yield Span(file.fileno(), start, os.fstat(file.fileno()).st_size - start)
    elif not prefix and not file.peek(1):
        yield Span(file.fileno(), 0, 0)
    else:
        chunks = iter(partial(file.read, _BUFFER_BYTES), b"")
        with open_temporary_span(chain([prefix], chunks)) as span:
            yield span
