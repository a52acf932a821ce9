"""Reads .smc streams that were concatenated, as by `cat`, in sequence."""

import re
from typing import NamedTuple

from codec.bitstream.container.format import HEADER_BYTES, Header, has_valid_header_crc
from codec.bitstream.container.header_recovery import RecoveredHeader, ResyncBuffer
from codec.bitstream.container.reader import LEADING_DATA, TRAILING_DATA, Corruption, StreamReader
from codec.bitstream.container.seeking import SeekPoint
from codec.bitstream.container.tag_block import Tags
from smd.errors import InputError

# The magic, or a prefix of it at the end of the data.
_HEADER_CANDIDATE = re.compile(rb"S(?:MC|M?\Z)")
_CHUNK_BYTES = 16_384


class PacketBatch(NamedTuple):
    """Consecutive packets of one stream."""

    stream: StreamReader
    header: Header
    packets: list[bytes]
    ends_stream: bool
    unverified_count: int  # trailing packets, this batch included, that no CRC covers yet


class ChainReader:
    """Splits the input before every header, and passes each part to its own `StreamReader`.

    A header has its own CRC, so it is found even after a corrupt or truncated stream.
    """

    def __init__(self, *, live: bool, salvage: bool) -> None:
        self.header: Header | None = None  # the latest; all have the same rate and channels
        self.tags: Tags | None = None  # the first stream's
        self._live, self._salvage = live, salvage
        self._position = 0  # of the next input byte
        self._resync_buffer: ResyncBuffer | None = (
            None  # set while salvaging data outside any stream
        )
        self._stream = StreamReader(live=live, salvage=salvage)
        self._earlier_damage: list[Corruption] = []
        self._pending_bytes = b""  # an incomplete header candidate

    @property
    def damage(self) -> list[Corruption]:
        return self._earlier_damage + self._stream.damage

    def start_at(self, seek_point: SeekPoint, start_s: float) -> None:
        """Expect input from `seek_point` on, in a stream that begins at `start_s` of the chain."""
        self._stream = seek_point.create_reader(
            live=self._live, salvage=self._salvage, start_s=start_s
        )
        self._position = seek_point.byte

    def push(self, data: bytes) -> list[PacketBatch]:
        if not (self._pending_bytes or _HEADER_CANDIDATE.search(data)):
            return self._read_bytes(data)
        data, self._pending_bytes = self._pending_bytes + data, b""
        batches, start = [], 0
        for match in _HEADER_CANDIDATE.finditer(data):
            offset = match.start()
            if offset + HEADER_BYTES > len(data):
                data, self._pending_bytes = data[:offset], data[offset:]
                break
            if has_valid_header_crc(data[offset : offset + HEADER_BYTES]) and (
                offset or self._stream.bytes_read or self._resync_buffer
            ):
                batches += self._read_bytes(data[start:offset]) + self._end_stream()
                self._begin_stream(
                    Header.from_bytes(data[offset : offset + HEADER_BYTES]), self._position
                )
                start = offset
        batches += self._read_bytes(data[start:])
        # Only a truncated stream is still open at a header, so no packet needs to wait for a
        # candidate to complete.
        while self._pending_bytes and not self._salvage and self._stream.frames is None:
            batches += self._read_bytes(self._pending_bytes[:1])
            self._pending_bytes = self._pending_bytes[1:]
        return batches

    def flush(self) -> list[PacketBatch]:
        pending, self._pending_bytes = self._pending_bytes, b""
        batches = self._read_bytes(pending) + self._end_stream()
        if self._resync_buffer and not self.header:
            # Raises the error that describes this data.
            Header.from_bytes(self._resync_buffer.first_bytes)
        return batches

    def _end_stream(self) -> list[PacketBatch]:
        return [] if self._resync_buffer else self._feed_stream(None)

    def _read_bytes(self, data: bytes) -> list[PacketBatch]:
        if not self._salvage:
            self._position += len(data)
            return self._feed_stream(data)
        if data and not (
            self._stream.bytes_read or self._stream.header or has_valid_header_crc(data)
        ):
            self._resync_buffer = self._resync_buffer or ResyncBuffer()
        batches = []
        for start in range(0, len(data), _CHUNK_BYTES):
            chunk = data[start : start + _CHUNK_BYTES]
            self._position += len(chunk)
            while chunk:
                if not self._resync_buffer:
                    batches += self._feed_stream(chunk)
                    chunk = self._stream.trailing_data
                    self._resync_buffer = ResyncBuffer() if chunk else None
                elif recovered := self._resync_buffer.push(chunk):
                    batches += self._begin_recovered_stream(recovered)
                    chunk = recovered.remaining_data
                else:
                    break
        return batches

    def _feed_stream(self, data: bytes | None) -> list[PacketBatch]:
        """Push `data` to the current stream, or flush it if `data` is None."""
        stream = self._stream
        had_ended = stream.frames is not None
        packets = stream.flush() if data is None else stream.push(data)
        if had_ended or not stream.header:
            return []
        self.header = stream.header
        if self.tags is None:
            self.tags = stream.tags
        ends_stream = stream.frames is not None
        return (
            [PacketBatch(stream, stream.header, packets, ends_stream, stream.unverified_count)]
            if packets or ends_stream
            else []
        )

    def _begin_recovered_stream(self, recovered: RecoveredHeader) -> list[PacketBatch]:
        header = Header.from_bytes(recovered.header)
        data = recovered.body if recovered.missing_bytes else recovered.header + recovered.body
        self._begin_stream(
            header, position := max(self._position - len(recovered.remaining_data) - len(data), 0)
        )
        if self._earlier_damage and self._earlier_damage[-1].problem in (
            TRAILING_DATA,
            LEADING_DATA,
        ):
            self._earlier_damage.pop()
        if recovered.missing_bytes:
            self._stream.start_without_header(header, recovered.missing_bytes)
        else:
            self._stream.damage.append(
                Corruption("has a corrupt header at", position, self._stream.start_s)
            )
        return self._feed_stream(data)

    def _begin_stream(self, header: Header, position: int) -> None:
        previous, self._resync_buffer = self._stream, None
        if previous.header is None:
            self._earlier_damage.append(Corruption(LEADING_DATA, position, 0))
            self._stream = StreamReader(live=self._live, salvage=self._salvage, start_byte=position)
            return
        assert previous.frames is not None
        if header.rate_hz != previous.header.rate_hz:
            raise InputError(
                f"a stream at {header.rate_hz} Hz is joined to one at "
                f"{previous.header.rate_hz} Hz; split them at byte {position}"
            )
        if header.channels != previous.header.channels:
            raise InputError(
                f"a mono and a stereo stream are joined; split them at byte {position}"
            )
        self._earlier_damage += previous.damage
        start_s = previous.start_s + previous.frames / header.rate_hz
        self._stream = StreamReader(
            live=self._live, salvage=self._salvage, start_byte=position, start_s=start_s
        )
