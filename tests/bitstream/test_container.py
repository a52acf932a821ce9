import struct
import zlib
from itertools import product

import numpy as np
import pytest
from support import split_randomly

from codec.bitstream.accounting import PACKET_LOG
from codec.bitstream.container.format import (
    GROUP_NUMBER_MULTIPLIER,
    HEADER_BYTES,
    CrcPacket,
    Header,
    StreamWriter,
    count_container_bits,
)
from codec.bitstream.container.reader import LOST_PACKET, StreamReader
from codec.bitstream.container.tag_block import pack_tags
from smd.errors import InputError

VBR, CBR = Header(16_000, False, 0), Header(44_100, True, 20)


def generate_packets(header, count, seed=0, size_limit=40):
    rng = np.random.default_rng(seed)
    return [rng.bytes(header.packet_bytes or rng.integers(1, size_limit)) for _ in range(count)]


def get_source_frames(header, packets):
    return max(header.count_source_frames(len(packets)) - 3, 0)


def write_stream(header, packets):
    return StreamWriter(header).finish(packets, get_source_frames(header, packets))


def read_stream(chunks, live=False, salvage=False):
    reader = StreamReader(live=live, salvage=salvage)
    return [p for chunk in chunks for p in reader.push(chunk)] + reader.flush(), reader


def append_crc(fields):
    return fields + struct.pack("<I", zlib.crc32(fields))


def test_writer_output_matches_specification():
    packets = [b"a"] * 8 + [b"b" * 300, b"c" * 400, b"de"]
    fields, entry = b"\x02\x80\x3e\x00\x01\x08\x00\x00\x00", b"\x00\x02\x04\x00\x00\x00"
    body = entry + b"by" + b"\x1b\x02!"  # "SMC!"
    tags = b"\x00\xfd\xff" + struct.pack("<I", len(body)) + body
    first = b"\x01a" * 8
    start = append_crc(b"SMC" + fields) + tags + b"\xb7" + struct.pack("<I", zlib.crc32(tags))
    start += first + b"\xb7" + struct.pack("<I", zlib.crc32(first))
    second = bytes([252, 300 - 252]) + b"b" * 300 + bytes([400 - 174]) + b"c" * 400 + b"\x00"
    second += append_crc(b"\xfe\xff" + fields + (len(start + second)).to_bytes(5, "little"))
    second += b"\x00" + struct.pack("<H", 100) + bytes([254, 239]) + b"de"  # 2 - 274 + 1275
    end = b"\xb7" + struct.pack("<I", (zlib.crc32(second) + 0x9E3779B1) % 2**32)
    writer = StreamWriter(VBR, pack_tags(VBR, {"by": "SMC!"}))
    assert writer.finish(packets, 10 * 1024 + 100) == start + second + end


@pytest.mark.parametrize("header", [VBR, CBR])
@pytest.mark.parametrize("count", [0, 1, 7, 8, 9, 32, 33, 129, 300])
def test_packets_and_length_round_trip_with_any_chunking(header, count):
    packets = generate_packets(header, count, size_limit=1276)
    packets[::3] = map(CrcPacket, packets[::3])
    stream = write_stream(header, packets)
    for live, salvage in product([False, True], repeat=2):
        actual, reader = read_stream(
            split_randomly(stream, np.random.default_rng(count)), live, salvage
        )
        assert (actual, reader.header, reader.damage) == (packets, header, [])
        assert reader.frames == get_source_frames(header, packets)
    assert [*map(type, actual)] == [*map(type, packets)]
    log = np.zeros(count, PACKET_LOG)
    log["bits"] = [8 * len(p) for p in packets]
    log["has_crc"] = [type(p) is CrcPacket for p in packets]
    assert not count or (log["bits"] + count_container_bits(header, log, 0, True)).sum() == 8 * len(
        stream
    )


def test_zero_filled_packets_of_every_size_round_trip():
    for header, packets in ((VBR, [bytes(n) for n in range(1, 1276)]), (CBR, [bytes(20)] * 40)):
        assert read_stream([write_stream(header, packets)])[0] == packets


@pytest.mark.parametrize("header", [VBR, CBR])
def test_only_live_reader_delivers_before_group_trailer(header):
    writer = StreamWriter(header)
    live, buffering = (
        StreamReader(live=True, salvage=False),
        StreamReader(live=False, salvage=False),
    )
    for number, packet in enumerate(generate_packets(header, 70), 1):
        data = writer.push([packet])
        assert live.push(data) == [packet]
        assert bool(buffering.push(data)) == (number % (32 if header.low_delay else 8) == 0)


@pytest.mark.parametrize("header", [VBR, CBR])
def test_reader_rejects_every_byte_error_and_truncation(header):
    packets = generate_packets(header, 35)
    packets[::17] = map(CrcPacket, packets[::17])
    stream = write_stream(header, packets)
    for offset in range(len(stream)):
        for corrupted in (
            stream[:offset],
            stream[:offset] + bytes([stream[offset] ^ 1 << offset % 8]) + stream[offset + 1 :],
        ):
            with pytest.raises(InputError):
                read_stream([corrupted], live=offset % 2 == 0)


def test_reader_keeps_raising_after_corruption():
    stream, reader = write_stream(VBR, [b"x" * 9] * 40), StreamReader(live=True, salvage=False)
    for chunk in stream[:50] + b"y" + stream[51:150], stream[150:]:
        with pytest.raises(InputError, match="corrupt"):
            reader.push(chunk)


def test_error_messages_give_position():
    stream = write_stream(VBR, [b"x" * 9] * 40)  # groups of 85 bytes
    with pytest.raises(InputError, match=r"truncated at byte 215 \(1.152 s\)"):
        read_stream([stream[:215]])
    with pytest.raises(InputError, match=r"corrupt shortly after byte 186 \(1.024 s\)"):
        read_stream([stream[:200] + b"y" + stream[201:]])
    with pytest.raises(InputError, match=r"corrupt shortly after byte 101"):
        read_stream([stream[:101] + stream[186:]])
    with pytest.raises(InputError, match=f"more data follows at byte {len(stream)}"):
        read_stream([stream, stream])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"RIFF" + bytes(40), "did you mean encode"),
        (b"hello", "not an .smc stream"),
        (append_crc(b"SMC\x03\x80\x3e\x00\x01\x08\x00\x00\x00"), "format 3"),
        (append_crc(b"SMC\x01\x80\x3e\x00\x02\x08\x00\x00\x00"), "2 channels"),
        (Header(2**24 - 1, False, 0).to_bytes(), "invalid"),
        (Header(0, False, 0).to_bytes(), "invalid"),
        (Header(16_000, False, 60_000).to_bytes(), "invalid"),
    ],
)
def test_invalid_header_error_names_cause(data, message):
    with pytest.raises(InputError, match=message):
        read_stream([data], salvage=True)


@pytest.mark.parametrize(("header", "group_size"), [(VBR, 8), (CBR, 32)])
@pytest.mark.parametrize("corruption", ["change", "delete", "insert"])
def test_salvage_preserves_timing_and_loses_at_most_two_groups(header, group_size, corruption):
    packets = generate_packets(header, 6 * group_size)
    stream, rng = write_stream(header, packets), np.random.default_rng(1)
    for offset in range(HEADER_BYTES, len(stream) // 2, 1 if header is VBR else 3):
        replacement = b"" if corruption == "delete" else bytes([stream[offset] ^ 0x55])
        corrupted = stream[:offset] + replacement + stream[offset + (corruption != "insert") :]
        actual, reader = read_stream(split_randomly(corrupted, rng), salvage=True)
        assert all(
            received in (sent, LOST_PACKET) for received, sent in zip(actual, packets, strict=True)
        )
        assert actual.count(LOST_PACKET) <= 2 * group_size
        assert reader.frames == get_source_frames(header, packets)
        assert len(reader.damage) == 1


def test_salvage_handles_truncation_gap_and_corrupt_end():
    packets = [bytes([n]) * 9 for n in range(1, 41)]
    stream = write_stream(VBR, packets)
    for corrupted, expected, frames in [
        (stream[:215], packets[:18], 18 * 1024),
        (
            stream[:101] + stream[271:],
            packets[:8] + [LOST_PACKET] * 16 + packets[24:],
            40 * 1024 - 3,
        ),
        (stream[:-8] + b"?" + stream[-7:], packets[:32] + [LOST_PACKET] * 8, 40 * 1024 - 3),
        (stream + b"more", packets, 40 * 1024 - 3),
    ]:
        actual, reader = read_stream([corrupted], salvage=True)
        assert (actual, reader.frames, len(reader.damage)) == (expected, frames, 1)


def test_concealed_packet_count_is_bounded_by_stream_size():
    group = b"\x01a" * 8
    stream = (
        VBR.to_bytes()
        + group
        + b"\xb7"
        + struct.pack("<I", (zlib.crc32(group) + 1000 * GROUP_NUMBER_MULTIPLIER) % 2**32)
    )
    assert read_stream([stream], salvage=True)[0] == [LOST_PACKET] * 32 + [b"a"] * 8
