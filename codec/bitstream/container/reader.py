"""Splits an .smc stream into packets, verifies its CRCs, and resynchronises after corruption."""

from typing import NamedTuple

from codec.bitstream.container import tag_block
from codec.bitstream.container.format import (
    GROUP_TRAILER,
    HEADER_BYTES,
    SYNC_BYTE,
    CorruptStreamError,
    Header,
)
from codec.bitstream.container.group_parser import GroupParser
from codec.bitstream.framing import get_key_interval, get_packet_samples
from smd.inputs import RATE_HZ

LOST_PACKET = b""  # placeholder for a missing packet
# These two problems lie outside the audio, so nothing is concealed.
TRAILING_DATA = "has ended, but more data follows at"
LEADING_DATA = "begins with other data, which ends at"
_CRC_BYTES = GROUP_TRAILER.size - 1
# Nine minutes; a larger limit would weaken the check of a candidate group.
_MAX_MISSING_GROUPS = 1024
_MIN_GROUP_BYTES = 21


class Corruption(NamedTuple):
    """An unusable byte range of a stream."""

    problem: str
    byte: int  # the offset of its start
    time_s: float
    concealed_s: float = 0.0

    def __str__(self) -> str:
        concealed = f"; {self.concealed_s:.3f} s concealed" if self.concealed_s else ""
        return f"the stream {self.problem} byte {self.byte} ({self.time_s:.3f} s){concealed}"


class StreamReader:
    """Takes bytes in chunks of any size and returns the packets that they complete.

    A `live` reader returns a packet as soon as it has arrived, and reports corruption at the next
    group trailer. Otherwise packets are buffered until that trailer. With `salvage` they are always
    buffered, and corruption gives LOST_PACKET entries and a record in `damage` instead of an error.
    """

    def __init__(
        self, *, live: bool, salvage: bool, start_byte: int = 0, start_s: float = 0
    ) -> None:
        self.start_byte, self.start_s = start_byte, start_s  # offsets in a chain
        self.header: Header | None = None
        self.tags: tag_block.Tags | None = None  # None until they have arrived
        self.tag_bytes = 0
        self.trailing_data = b""  # the part of the latest chunk after the stream's end
        self.frames: int | None = None  # the source's length, once the last packet is delivered
        self.damage: list[Corruption] = []
        self.bytes_read = 0
        self._live, self._salvage = live and not salvage, salvage
        self._preamble, self._buffer = bytearray(), b""
        self._missing_bytes = 0  # the length of a missing start, until a group is found
        self._group = GroupParser(0, 0, 0)
        self._next_group_number = 0  # the expected number of the next group
        self._packet_count = 0  # packets delivered in complete groups
        self._lost_count = 0
        self._open_corruption: Corruption | None = None
        self._failed_group = self._group  # the group at which the search began

    @property
    def unverified_count(self) -> int:
        """The number of delivered packets that no CRC covers yet."""
        return max(self._group.delivered_count - self._group.verified_count, 0)

    def start_at(self, header: Header, group_number: int, position: int) -> None:
        """Expect input from group `group_number` on, which is `position` bytes into the stream."""
        self._set_header(header)
        self.tags, self.bytes_read, self._buffer = {}, position, bytes(_CRC_BYTES)
        self._next_group_number, self._packet_count = group_number, group_number * self._interval
        self._begin_group(_CRC_BYTES)

    def start_without_header(self, header: Header, missing_bytes: int) -> None:
        """For a stream whose first `missing_bytes` are lost. The audio begins at its first valid
        group."""
        self.start_at(header, 0, 0)
        self._missing_bytes = missing_bytes
        self._open_corruption = self._describe_corruption("is missing its start before", _CRC_BYTES)

    def push(self, data: bytes | bytearray | memoryview) -> list[bytes]:
        self.bytes_read += len(data)
        if self.tags is None:
            self._preamble += data
            if not self._read_preamble(final=False):
                return []
        else:
            self._buffer += data
        return self._read_groups(final=False)

    def flush(self) -> list[bytes]:
        """Call at the end of the input, since only then can truncation be detected."""
        if self.tags is None:
            self._read_preamble(final=True)
        packets = self._read_groups(final=True)
        if self._open_corruption:
            packets += self._salvage_end(self._open_corruption)
        return packets

    def _set_header(self, header: Header) -> None:
        self.header = self._header = header
        self._interval = get_key_interval(header.low_delay)

    def _read_preamble(self, final: bool) -> bool:
        """Parse the header and any tags. Returns whether they are complete."""
        preamble = self._preamble
        if self.header is None:
            if len(preamble) < HEADER_BYTES and not final:
                return False
            self._set_header(Header.from_bytes(bytes(preamble[:HEADER_BYTES])))
        start = bytes(
            preamble[HEADER_BYTES : HEADER_BYTES + tag_block.get_tag_body_offset(self._header)]
        )
        end = HEADER_BYTES + tag_block.read_tag_block_size(self._header, start)
        if not final and (
            end > len(preamble) or tag_block.get_tags_marker(self._header).startswith(start)
        ):
            return False
        self.tags, self._buffer, self._preamble = {}, bytes(preamble), bytearray()
        self._begin_group(HEADER_BYTES)
        if end > len(preamble) and not self._salvage:
            raise CorruptStreamError(
                str(self._describe_corruption("is truncated in its tags at", len(preamble)))
            )
        if HEADER_BYTES < end <= len(preamble):
            self._read_tags(self._buffer[HEADER_BYTES:end])
        return True

    def _read_tags(self, tag_bytes: bytes) -> None:
        """If neither check confirms the block's length, it is left to fail as a group, which starts
        resynchronisation."""
        if not (passed_count := tag_block.count_passed_checks(tag_bytes)):
            return
        tags = tag_block.unpack_tags(self._header, tag_bytes) if passed_count == 2 else None
        if tags is None:
            self._report_corruption(self._describe_corruption("has corrupt tags at", HEADER_BYTES))
        self.tags, self.tag_bytes = tags or {}, len(tag_bytes)
        self._begin_group(HEADER_BYTES + len(tag_bytes))

    def _report_corruption(self, corruption: Corruption) -> None:
        if not self._salvage:
            raise CorruptStreamError(str(corruption))
        self.damage.append(corruption)

    def _begin_group(self, start: int) -> None:
        self._group = GroupParser(start, start, self._interval)

    def _read_groups(self, final: bool) -> list[bytes]:
        packets: list[bytes] = []
        while self.frames is None:
            group = self._group
            is_complete = group.parse(self._buffer, self._header)
            if not (is_complete or final or group.is_invalid):
                if self._live and group.tail_frames is None:
                    packets += group.packets[group.delivered_count :]
                    group.delivered_count = len(group.packets)
                break
            missing_groups = self._count_missing_groups(group) if is_complete else None
            if missing_groups is not None:
                packets += self._accept_group(group, missing_groups)
                continue
            if not (self._open_corruption and self._salvage):
                self._reject_group(group, is_complete)
            if not self._find_next_group(group.start):
                break
        if self.frames is not None:
            self._skip_trailing_bytes()
        # Resynchronisation looks back this far.
        if consumed_bytes := self._group.start - _CRC_BYTES:
            self._buffer = self._buffer[consumed_bytes:]
            self._group.start -= consumed_bytes
            self._group.end -= consumed_bytes
        return packets

    def _count_missing_groups(self, group: GroupParser) -> int | None:
        """The number of groups lost before `group`, or None if it fails its CRC."""
        if (number := group.read_group_number(self._buffer)) is None:
            return None
        missing_groups = (number - self._next_group_number) % 2**32
        if not missing_groups:
            return 0
        skipped_bytes = (
            self._to_position(group.start) - self._open_corruption.byte
            if self._open_corruption
            else 0
        )
        absent_bytes = max(skipped_bytes, 0) + self._missing_bytes
        is_plausible = missing_groups <= _MAX_MISSING_GROUPS + absent_bytes // _MIN_GROUP_BYTES
        return missing_groups if self._salvage and is_plausible else None

    def _accept_group(self, group: GroupParser, missing_groups: int) -> list[bytes]:
        packets = group.packets[group.delivered_count :]
        if missing_groups or self._open_corruption:
            # Conceal at most one packet per byte read, so that a small file cannot expand without
            # limit.
            max_lost_count = self._to_position(group.end) - self.start_byte - self._lost_count
            lost_count = min(missing_groups, max_lost_count // self._interval) * self._interval
            lost_count, self._missing_bytes = 0 if self._missing_bytes else lost_count, 0
            corruption = self._open_corruption or self._describe_corruption(
                "has a gap at", group.start
            )
            self.damage.append(corruption._replace(concealed_s=self._to_seconds(lost_count)))
            self._open_corruption = None
            self._packet_count += lost_count
            self._lost_count += lost_count
            packets = [LOST_PACKET] * lost_count + packets
        self._next_group_number += missing_groups + 1
        self._count_packets(len(group.packets), group.tail_frames)
        self._begin_group(group.end + GROUP_TRAILER.size)
        return packets

    def _count_packets(self, packet_count: int, tail_frames: int | None) -> None:
        self._packet_count += packet_count
        if tail_frames is not None:
            self.frames = (
                self._header.count_source_frames(self._packet_count - (tail_frames > 0))
                + tail_frames
            )

    def _reject_group(self, group: GroupParser, is_complete: bool) -> None:
        """Record that the next `group` is unusable, and raise unless salvaging."""
        ends_with_trailer = self._buffer[-GROUP_TRAILER.size :].startswith(bytes([SYNC_BYTE]))
        if is_complete or group.is_invalid or (ends_with_trailer and group.packets):
            self._open_corruption = self._describe_corruption(
                "is corrupt shortly after", group.start
            )
            group.packets = [LOST_PACKET] * len(group.packets)
        else:
            self._open_corruption = self._describe_corruption(
                "is truncated at", len(self._buffer), len(group.packets)
            )
        self._failed_group = group
        if not self._salvage:
            raise CorruptStreamError(str(self._open_corruption))

    def _find_next_group(self, start: int) -> bool:
        """Move to the next candidate group after offset `start`. Returns whether the buffer holds
        one."""
        end = len(self._buffer)
        sync = self._buffer.find(SYNC_BYTE, start - _CRC_BYTES, end - _CRC_BYTES)
        self._begin_group(sync + GROUP_TRAILER.size if sync >= 0 else end)
        self._group.is_invalid = sync < 0
        return sync >= 0

    def _salvage_end(self, corruption: Corruption) -> list[bytes]:
        """No valid group follows the failed one, so its packets end the stream."""
        packets = self._failed_group.packets
        is_complete = len(self._failed_group.packets) == self._failed_group.expected_count
        self.damage.append(
            corruption._replace(concealed_s=self._to_seconds(packets.count(LOST_PACKET)))
        )
        self._open_corruption = None
        is_usable = is_complete and not self._failed_group.is_invalid
        self._count_packets(len(packets), self._failed_group.tail_frames if is_usable else None)
        if self.frames is None:
            self.frames = self._header.count_source_frames(self._packet_count)
        return packets

    def _skip_trailing_bytes(self) -> None:
        self.trailing_data = self._buffer[self._group.start :]
        if self.trailing_data and not self._group.is_invalid:
            self._report_corruption(self._describe_corruption(TRAILING_DATA, self._group.start))
            self._group.is_invalid = True  # report it once
        self._group.start = self._group.end = len(self._buffer)

    def _describe_corruption(self, problem: str, offset: int, extra_packets: int = 0) -> Corruption:
        time_s = self.start_s + self._to_seconds(self._packet_count + extra_packets)
        return Corruption(problem, self._to_position(offset), time_s)

    def _to_position(self, offset: int) -> int:
        return self.start_byte + self.bytes_read - len(self._buffer) + offset

    def _to_seconds(self, packet_count: int) -> float:
        return packet_count * get_packet_samples(self._header.low_delay) / RATE_HZ
