"""Parses one group of packets, as far as its bytes have arrived."""

import zlib
from dataclasses import dataclass, field

from codec.bitstream.container.format import (
    GROUP_NUMBER_MULTIPLIER,
    GROUP_TRAILER,
    MARKER_VALUE,
    MIN_TWO_BYTE_CODE,
    PACKET_CRC,
    PACKET_CRC_MARKER,
    SYNC_BYTE,
    SYNC_HEADER_BYTES,
    SYNC_HEADER_MARKER,
    CrcPacket,
    Header,
    decode_size,
    get_size_base,
)

_INVERSE_MULTIPLIER = pow(GROUP_NUMBER_MULTIPLIER, -1, 2**32)
_MAX_SYNC_HEADERS = 2  # a periodic one, and the stream's last


@dataclass(slots=True)
class GroupParser:
    """Collects the packets up to a group trailer. `start` and `end` are offsets in the caller's
    buffer."""

    start: int
    end: int
    expected_count: int  # packets in the complete group
    packets: list[bytes] = field(default_factory=list)
    delivered_count: int = 0
    verified_count: int = 0  # packets covered by a packet CRC
    sync_header_count: int = 0
    size_base: int = 0
    tail_frames: int | None = None  # set by the end marker
    is_invalid: bool = False

    def parse(self, buffer: bytes, header: Header) -> bool:
        """Parse as much of `buffer` as has arrived. Returns whether that includes the trailer."""
        offset, packets, available = self.end, self.packets, len(buffer)
        while len(packets) < self.expected_count:
            if offset + 2 > available:  # no element is shorter
                return False
            marker_offset = offset
            if not buffer[offset] and (prefix := header.marker_prefix).startswith(
                buffer[offset : offset + len(prefix)]
            ):
                offset += len(prefix) + MARKER_VALUE.size
                if offset > available:
                    return False
                (marker_value,) = MARKER_VALUE.unpack_from(buffer, offset - MARKER_VALUE.size)
                if marker_value != PACKET_CRC_MARKER:
                    self.end = offset = self._parse_marker(offset, marker_value, header)
                    if self.is_invalid:
                        return False
                    continue
                offset += PACKET_CRC.size
                if offset + 2 > available:
                    return False
            packet_offset, size = offset, header.packet_bytes
            if not size:
                size = buffer[offset]
                offset += 1
                if size >= MIN_TWO_BYTE_CODE:
                    size = MIN_TWO_BYTE_CODE + 256 * (size - MIN_TWO_BYTE_CODE) + buffer[offset]
                    offset += 1
                if not size:
                    self.is_invalid = True
                    return False
                size = decode_size(size, self.size_base)
            if offset + size > available:
                return False
            packet = buffer[offset : offset + size]
            if packet_offset > marker_offset:
                crc = zlib.crc32(
                    buffer[packet_offset : offset + size],
                    zlib.crc32(buffer[self.start : marker_offset]),
                )
                if (crc,) == PACKET_CRC.unpack_from(buffer, packet_offset - PACKET_CRC.size):
                    packet, self.verified_count = CrcPacket(packet), len(packets) + 1
            packets.append(packet)
            self.size_base = get_size_base(size, header.version)
            self.end = offset = offset + size
        return offset + GROUP_TRAILER.size <= available

    def _parse_marker(self, offset: int, marker_value: int, header: Header) -> int:
        """Handle a sync header or the end marker, whose `marker_value` ends at `offset`. Returns
        the offset of the next element."""
        if marker_value == SYNC_HEADER_MARKER and header.version > 1:
            self.sync_header_count += 1
            self.is_invalid |= self.sync_header_count > _MAX_SYNC_HEADERS
            return offset - MARKER_VALUE.size + SYNC_HEADER_BYTES
        self.is_invalid |= self.tail_frames is not None or marker_value > header.max_tail_frames
        self.tail_frames, self.expected_count = marker_value, len(self.packets) + (marker_value > 0)
        return offset

    def read_group_number(self, buffer: bytes) -> int | None:
        """The number in a complete group's trailer. After corruption it is None or random."""
        sync, stored_crc = GROUP_TRAILER.unpack_from(buffer, self.end)
        if sync != SYNC_BYTE or self.is_invalid:
            return None
        return (
            int(stored_crc - zlib.crc32(buffer[self.start : self.end]))
            * _INVERSE_MULTIPLIER
            % 2**32
        )
