"""The .smc container's format and its writer. docs/container.md specifies each field."""

import re
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from codec.bitstream import STREAM_MAGIC
from codec.bitstream.framing import (
    FULL_BAND_KHZ,
    MAX_PACKET_BYTES,
    WIDEBAND_KHZ,
    Layout,
    get_key_interval,
    get_packet_samples,
)
from codec.limits import MAX_RATE_HZ, MIN_RATE_HZ
from smd.dsp.jit import Records
from smd.errors import InputError
from smd.inputs import RATE_HZ

FORMAT_VERSION = 2
_HEADER_FIELDS = struct.Struct("<3sB3sBBBH")
HEADER_BYTES = _HEADER_FIELDS.size + 4

MIN_TWO_BYTE_CODE = 252  # size codes from this value up take two bytes
# Format 2 codes a size relative to the previous size minus this offset.
SIZE_BASE_OFFSET = MIN_TWO_BYTE_CODE // 2
SYNC_BYTE = 0xB7
GROUP_TRAILER = struct.Struct("<BI")
# Spreads the group numbers, so that a small error in a CRC cannot give a nearby one.
GROUP_NUMBER_MULTIPLIER = 0x9E3779B1
MARKER_VALUE = struct.Struct("<H")  # a *_MARKER constant, or the end marker's tail frame count
# CBR has no size byte to set to zero, so its prefix is too long to start a packet by chance.
_CBR_MARKER_PREFIX = b"\0SMC-END"

# A live decoder plays packets before their group's CRC arrives, so corruption could cause a loud
# burst. It therefore delays audio that is far louder than all verified audio. A packet CRC lets it
# play a real onset at once.
PACKET_CRC_MARKER = 0xFFFF
PACKET_CRC = struct.Struct("<I")  # covers the group up to its marker, and the next packet
PACKET_CRC_BYTES = 1 + MARKER_VALUE.size + PACKET_CRC.size  # at variable rate
MAX_UNVERIFIED_PEAK_RATIO, MIN_VERIFIED_PEAK = 2.9, 2.0**-10

# A sync header repeats the header and gives the distance to it, for recovery and for seeking.
SYNC_HEADER_MARKER = 0xFFFE
SYNC_HEADER_START = MARKER_VALUE.pack(SYNC_HEADER_MARKER)
_POSITION_BYTES = 5
# Without the marker prefix.
SYNC_HEADER_BYTES = MARKER_VALUE.size + HEADER_BYTES - len(STREAM_MAGIC) + _POSITION_BYTES
_FIRST_SYNC_HEADER_GROUP, _SYNC_HEADER_INTERVAL_GROUPS = 4, 32


class CorruptStreamError(InputError):
    """Corruption that decoding with `salvage=True` can skip."""


class CrcPacket(bytes):
    """A packet that is preceded by its own CRC in the container."""


def _append_crc(fields: bytes) -> bytes:
    return fields + zlib.crc32(fields).to_bytes(4, "little")


def has_valid_header_crc(data: bytes) -> bool:
    """Whether the first HEADER_BYTES of `data` pass the header's CRC."""
    checksum = int.from_bytes(data[_HEADER_FIELDS.size : HEADER_BYTES], "little")
    return checksum == zlib.crc32(data[: _HEADER_FIELDS.size])


class Header(NamedTuple):
    rate_hz: int  # of the source
    low_delay: bool
    packet_bytes: int  # 0 for variable rate
    channels: int = 1
    bandwidth_khz: int = WIDEBAND_KHZ
    version: int = FORMAT_VERSION

    @property
    def layout(self) -> Layout:
        return Layout(self.low_delay, self.channels == 2, self.bandwidth_khz > WIDEBAND_KHZ)

    @property
    def marker_prefix(self) -> bytes:
        return _CBR_MARKER_PREFIX if self.packet_bytes else b"\0"

    def count_source_frames(self, packet_count: int) -> int:
        """The number of frames at the source's rate that `packet_count` whole packets cover."""
        samples = (
            packet_count * get_packet_samples(self.low_delay) - self.layout.layer_delay_samples
        )
        return max(samples, 0) * self.rate_hz // RATE_HZ

    @property
    def max_tail_frames(self) -> int:
        """The most source frames that the last packet can hold."""
        return get_packet_samples(self.low_delay) * self.rate_hz // RATE_HZ + 1

    def to_bytes(self) -> bytes:
        rate = self.rate_hz.to_bytes(3, "little")
        layout = self.channels, self.bandwidth_khz, self.low_delay, self.packet_bytes
        return _append_crc(_HEADER_FIELDS.pack(STREAM_MAGIC, self.version, rate, *layout))

    @classmethod
    def from_bytes(cls, data: bytes) -> Header:
        if not data:
            raise InputError("the stream is empty")
        if not STREAM_MAGIC.startswith(data[: len(STREAM_MAGIC)]):
            if data.startswith((b"RIFF", b"RF64", b"fLaC", b"OggS", b"FORM", b"ID3")):
                raise InputError("not an .smc stream but audio; did you mean encode?")
            raise CorruptStreamError("not an .smc stream, or its start is corrupt")
        if len(data) < HEADER_BYTES:
            raise InputError(f"the stream is truncated at byte {len(data)}, inside its header")
        _, version, rate, channels, bandwidth_khz, framing, size = _HEADER_FIELDS.unpack_from(data)
        if not has_valid_header_crc(data):
            raise CorruptStreamError(f"the stream's header (bytes 0 to {HEADER_BYTES}) is corrupt")
        max_channels, max_khz = (1, WIDEBAND_KHZ) if version == 1 else (2, FULL_BAND_KHZ)
        is_known = 1 <= channels <= max_channels and WIDEBAND_KHZ <= bandwidth_khz <= max_khz
        if not (is_known and 1 <= version <= FORMAT_VERSION):
            raise InputError(
                f"this smdc reads formats 1 to {FORMAT_VERSION}, not format {version} with "
                f"{channels} channels and {bandwidth_khz} kHz; upgrade smdcodec"
            )
        header = cls(
            int.from_bytes(rate, "little"), bool(framing), size, channels, bandwidth_khz, version
        )
        size_is_valid = size == 0 or len(_CBR_MARKER_PREFIX) <= size <= MAX_PACKET_BYTES
        if framing > 1 or not size_is_valid or not MIN_RATE_HZ <= header.rate_hz <= MAX_RATE_HZ:
            raise InputError(
                "the stream's header has an invalid sample rate, framing or packet size"
            )
        return header


class SyncHeader(NamedTuple):
    header: bytes
    position: int  # in bytes from the start of the header to this record's marker value

    def to_bytes(self) -> bytes:
        position = (self.position % 256**_POSITION_BYTES).to_bytes(_POSITION_BYTES, "little")
        fields = self.header[len(STREAM_MAGIC) : _HEADER_FIELDS.size]
        return _append_crc(SYNC_HEADER_START + fields + position)


def find_sync_headers(data: bytes) -> Iterator[tuple[int, SyncHeader]]:
    """Yield the offset in `data` and the content of each complete sync header with a valid CRC."""
    for match in re.finditer(SYNC_HEADER_START, data):
        record = data[match.start() : match.start() + SYNC_HEADER_BYTES]
        if len(record) == SYNC_HEADER_BYTES and _append_crc(record[:-4]) == record:
            fields = record[MARKER_VALUE.size : -4 - _POSITION_BYTES]
            position = record[:-4][-_POSITION_BYTES:]
            header = _append_crc(STREAM_MAGIC + fields)
            yield match.start(), SyncHeader(header, int.from_bytes(position, "little"))


def get_size_base[T: (int, NDArray[np.int64])](previous_size: T, version: int) -> T:
    """The base of the size code that follows a packet of `previous_size` bytes.

    Pass 0 for a group's first packet. Format 1 has no base.
    """
    return (previous_size - SIZE_BASE_OFFSET) * (previous_size > SIZE_BASE_OFFSET) * (version > 1)


def encode_size[T: (int, NDArray[np.int64])](size: T, base: T) -> T:
    """The size code of a packet of `size` bytes. Both run from 1 to MAX_PACKET_BYTES."""
    return (size - 1 - base) % MAX_PACKET_BYTES + 1


def decode_size(code: int, base: int) -> int:
    """The inverse of `encode_size`."""
    return encode_size(code, -base)


def estimate_container_bits(kbps: float, low_delay: bool, cbr: bool) -> float:
    """The container's mean overhead per packet, without the header and the end of the stream."""
    mean_bytes = kbps * 1000 / 8 * get_packet_samples(low_delay) / RATE_HZ
    # Usually only a group's first.
    two_byte_codes = min(max(mean_bytes / MIN_TWO_BYTE_CODE - 0.5, 0), 1)
    sync_header_bytes = (len(_CBR_MARKER_PREFIX) if cbr else 1) + SYNC_HEADER_BYTES
    group_bytes = (
        GROUP_TRAILER.size
        + sync_header_bytes / _SYNC_HEADER_INTERVAL_GROUPS
        + two_byte_codes * (not cbr)
    )
    return 8 * ((not cbr) + group_bytes / get_key_interval(low_delay))


def count_container_bits(
    header: Header, log: Records, first_packet: int, ends_stream: bool, previous_size: int = 0
) -> NDArray[np.int32]:
    """The container's overhead in bits for each record of the PACKET_LOG array `log`.

    `first_packet` is the number of its first packet, and `previous_size` the size in bytes of the
    packet before that.
    """
    overhead_bytes = np.zeros(len(log), np.int32)
    overhead_bytes += log["has_crc"] * (
        len(header.marker_prefix) + MARKER_VALUE.size + PACKET_CRC.size
    )
    interval = get_key_interval(header.low_delay)
    packet_numbers = first_packet + np.arange(len(log))
    if not header.packet_bytes:
        sizes = log["bits"] // 8
        previous_sizes = np.append(previous_size, sizes)[:-1] * (packet_numbers % interval > 0)
        codes = encode_size(sizes, get_size_base(previous_sizes, header.version))
        overhead_bytes += 1 + (codes >= MIN_TWO_BYTE_CODE)
    has_trailer = packet_numbers % interval == interval - 1
    has_trailer[-1:] |= ends_stream
    overhead_bytes += GROUP_TRAILER.size * has_trailer
    has_sync_header = (
        packet_numbers % (_SYNC_HEADER_INTERVAL_GROUPS * interval)
        == _FIRST_SYNC_HEADER_GROUP * interval
    )
    has_sync_header[-1:] |= ends_stream
    overhead_bytes += (
        (len(header.marker_prefix) + SYNC_HEADER_BYTES) * has_sync_header * (header.version > 1)
    )
    overhead_bytes[:1] += HEADER_BYTES * (first_packet == 0)
    overhead_bytes[-1:] += (len(header.marker_prefix) + MARKER_VALUE.size) * ends_stream
    return 8 * overhead_bytes


_SIZE_CODES = [
    bytes(
        [size]
        if size < MIN_TWO_BYTE_CODE
        else divmod(size - MIN_TWO_BYTE_CODE + 256 * MIN_TWO_BYTE_CODE, 256)
    )
    for size in range(MAX_PACKET_BYTES + 1)
]


class StreamWriter:
    """Frames packets as they arrive, without buffering any. `tags` is the output of `pack_tags`."""

    def __init__(self, header: Header, tags: bytes = b"") -> None:
        self._header = header
        self._interval = get_key_interval(header.low_delay)
        self._pending_bytes = header.to_bytes() + tags
        self._position = len(self._pending_bytes)
        self._packet_count = self._crc = self._size_base = 0

    def push(self, packets: list[bytes]) -> bytes:
        parts, self._pending_bytes = [self._pending_bytes], b""
        interval = self._interval
        for packet in packets:
            if (
                self._packet_count % (_SYNC_HEADER_INTERVAL_GROUPS * interval)
                == _FIRST_SYNC_HEADER_GROUP * interval
            ):
                parts.append(self._write_sync_header())
            parts.append(self._write_packet(packet))
            if self._packet_count % interval == interval - 1:
                parts.append(self._write_trailer())
            self._packet_count += 1
        return b"".join(parts)

    def finish(self, packets: list[bytes], frames: int) -> bytes:
        """Write the last `packets` (at least one, unless `frames` is 0) and the source's length."""
        start = self.push(packets[:-1]) + (self._write_sync_header() if packets else b"")
        tail = MARKER_VALUE.pack(frames - self._header.count_source_frames(self._packet_count))
        end = self._track_bytes(self._header.marker_prefix + tail)
        last = self._write_packet(packets[-1]) if packets else b""
        return start + end + last + self._write_trailer()

    def _track_bytes(self, data: bytes) -> bytes:
        """Add `data` to the running CRC and position, and return it."""
        self._crc = zlib.crc32(data, self._crc)
        self._position += len(data)
        return data

    def _write_sync_header(self) -> bytes:
        prefix = self._header.marker_prefix
        sync_header = SyncHeader(self._header.to_bytes(), self._position + len(prefix))
        return self._track_bytes(prefix + sync_header.to_bytes())

    def _write_packet(self, packet: bytes) -> bytes:
        data, size = packet, len(packet)
        if not self._header.packet_bytes:
            data = _SIZE_CODES[encode_size(size, self._size_base)] + packet
            self._size_base = get_size_base(size, self._header.version)
        if type(packet) is CrcPacket:
            packet_crc = PACKET_CRC.pack(zlib.crc32(data, self._crc))
            data = (
                self._header.marker_prefix
                + MARKER_VALUE.pack(PACKET_CRC_MARKER)
                + packet_crc
                + data
            )
        return self._track_bytes(data)

    def _write_trailer(self) -> bytes:
        """The group number is mixed into the CRC, so that a reader can resynchronise."""
        number, crc, self._crc = self._packet_count // self._interval, self._crc, 0
        self._position += GROUP_TRAILER.size
        self._size_base = 0
        return GROUP_TRAILER.pack(SYNC_BYTE, (crc + number * GROUP_NUMBER_MULTIPLIER) % 2**32)
