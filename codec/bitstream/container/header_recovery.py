"""Recovers a corrupt header, so that the packets after it can be decoded."""

import zlib
from functools import cache
from typing import NamedTuple

from codec.bitstream import STREAM_MAGIC
from codec.bitstream.container.format import HEADER_BYTES, SYNC_HEADER_BYTES, find_sync_headers

_MAX_BUFFER_BYTES = 2**21  # spans several sync headers at the highest bit rate


def _compute_syndrome(header: bytes) -> int:
    return zlib.crc32(header[:-4]) ^ int.from_bytes(header[-4:], "little")


@cache
def _build_syndrome_table() -> dict[int, int]:
    """Map each syndrome to its single-byte error pattern. A CRC is linear, so the syndrome depends
    only on the error."""
    errors = [mask << 8 * index for index in range(HEADER_BYTES) for mask in range(1, 256)]
    zero_syndrome = _compute_syndrome(bytes(HEADER_BYTES))
    return {
        _compute_syndrome(error.to_bytes(HEADER_BYTES)) ^ zero_syndrome: error for error in errors
    }


def _correct_single_byte(header: bytes) -> bytes | None:
    """The corrected `header`, or None. This is for format 1, which has no sync headers."""
    error = _build_syndrome_table().get(_compute_syndrome(header), 0)
    corrected = (int.from_bytes(header) ^ error).to_bytes(HEADER_BYTES)
    return corrected if error and corrected.startswith(STREAM_MAGIC + b"\1") else None


class RecoveredHeader(NamedTuple):
    header: bytes
    body: bytes  # the bytes after the header, up to the point of recovery
    remaining_data: bytes  # the rest of the latest chunk
    missing_bytes: int = 0  # the length of the stream's start, if that is missing


class ResyncBuffer:
    """Buffers bytes that belong to no known stream until their header can be recovered."""

    def __init__(self) -> None:
        self.first_bytes = b""
        self._buffer = bytearray()

    def push(self, data: bytes) -> RecoveredHeader | None:
        buffer, search_start = self._buffer, max(len(self._buffer) - SYNC_HEADER_BYTES, 0)
        buffer += data
        if len(self.first_bytes) < HEADER_BYTES:
            self.first_bytes = bytes(buffer[:HEADER_BYTES])
            if len(buffer) >= HEADER_BYTES and (header := _correct_single_byte(self.first_bytes)):
                return RecoveredHeader(header, b"", bytes(buffer[HEADER_BYTES:]))
        for offset, (header, position) in find_sync_headers(bytes(buffer[search_start:])):
            start, end = search_start + offset - position, search_start + offset + SYNC_HEADER_BYTES
            if start < -HEADER_BYTES:
                return RecoveredHeader(header, bytes(buffer[:end]), bytes(buffer[end:]), -start)
            # A small shift is assumed to lie in the header. After a larger one, the reader searches
            # for a group.
            body_start = HEADER_BYTES + (start if start <= HEADER_BYTES else 0)
            return RecoveredHeader(header, bytes(buffer[body_start:end]), bytes(buffer[end:]))
        del buffer[:-_MAX_BUFFER_BYTES]
        return None
