"""The tag block, and recovery of the audio after a corrupt header or corrupt tags."""

from itertools import product

import numpy as np
import pytest
from support import GOLDEN, split_randomly

from codec.bitstream.container.chain import ChainReader
from codec.bitstream.container.format import HEADER_BYTES, Header, StreamWriter, SyncHeader
from codec.bitstream.container.tag_block import pack_tags, validate_tags
from codec.limits import MAX_TAG_BYTES, MAX_TAGS
from smd.errors import InputError

VBR, CBR = Header(16_000, False, 0), Header(44_100, True, 20, 2, 20)
TAGS = {
    "title": "Çà 日本\n·",
    "cover": b"\x1b\x01" + VBR.to_bytes() + SyncHeader(CBR.to_bytes(), 3).to_bytes(),
}


def write_stream(header, count=140, tags=TAGS):
    rng = np.random.default_rng(count)
    packets = [rng.bytes(header.packet_bytes or rng.integers(1, 40)) for _ in range(count)]
    writer = StreamWriter(header, pack_tags(header, tags))
    return writer.finish(packets, header.count_source_frames(count)), packets


def read_chain(data, seed=0, live=False, salvage=False):
    reader = ChainReader(live=live, salvage=salvage)
    chunks = split_randomly(data, np.random.default_rng(seed))
    batches = [each for chunk in chunks for each in reader.push(chunk)] + reader.flush()
    return [packet for batch in batches for packet in batch.packets], reader


@pytest.mark.parametrize(("header", "count"), [*product([VBR, CBR], [0, 1, 40])])
def test_tags_with_sync_patterns_round_trip_with_any_chunking(header, count):
    data, packets = write_stream(header, count)
    for seed, live, salvage in product(range(5), [False, True], [False, True]):
        actual, reader = read_chain(data, seed, live, salvage)
        assert (actual, reader.tags, reader.damage) == (packets, TAGS, [])


def test_tag_validation_normalises_names_and_enforces_limits():
    assert validate_tags({" Title": "a", "TITLE": "b", "gone": ""}) == {"title": "b"}
    too_many = {str(n): "x" for n in range(MAX_TAGS + 1)}
    for tags in {"a=b": "c"}, {"": "c"}, {"a\n": "\0"}, {"a\nb": "c"}, {"a": "\udc80"}, too_many:
        with pytest.raises(InputError):
            validate_tags(tags)
    largest = {"a": bytes(MAX_TAG_BYTES - 7)}
    assert read_chain(write_stream(VBR, 9, largest)[0])[1].tags == largest
    with pytest.raises(InputError, match="limit is 16"):
        pack_tags(VBR, largest | {"b": "c"})


@pytest.mark.parametrize(("header", "tags"), [*product([VBR, CBR], [TAGS, {}])])
@pytest.mark.parametrize("corruption", ["change", "change two", "delete", "insert"])
def test_corrupt_header_or_tags_lose_no_packet(header, tags, corruption):
    data, packets = write_stream(header, tags=tags)
    end = HEADER_BYTES + len(pack_tags(header, tags))
    # The first group is found by the sync byte before it or by the tags' length, so one of them
    # must be intact.
    for offset in range(
        end - 5 * (corruption != "change" and bool(tags)) - (corruption == "change two")
    ):
        width = {"change two": 2, "insert": 0}.get(corruption, 1)
        replacement = (
            b""
            if corruption == "delete"
            else bytes(b ^ 0x55 for b in data[offset : offset + max(width, 1)])
        )
        corrupted = data[:offset] + replacement + data[offset + width :]
        actual, reader = read_chain(corrupted, offset, salvage=True)
        assert (actual, reader.header) == (packets, header), offset
        assert reader.damage
        assert reader.tags == tags or offset + max(width, 1) > HEADER_BYTES
        with pytest.raises(InputError):
            read_chain(corrupted, offset)


@pytest.mark.parametrize(("header", "group"), [(VBR, 8), (CBR, 32)])
def test_zeroed_start_preserves_timing_and_missing_start_is_skipped(header, group):
    data, packets = write_stream(header, 40 * group)
    actual, _ = read_chain(bytes(4096) + data[4096:-50], salvage=True)
    first = next(n for n, packet in enumerate(actual) if packet)
    assert actual[first:] == packets[first : len(actual)]
    assert len(actual) > 39 * group
    actual, reader = read_chain(data[4096:], salvage=True)
    assert actual == packets[first:]
    assert "missing its start" in reader.damage[0].problem


def test_chain_recovers_each_corrupt_header():
    data, packets = write_stream(VBR)
    actual, reader = read_chain(b"junk" + data + (bytes(9) + data[9:]) * 3, salvage=True)
    assert actual == packets * 4
    assert [each.byte for each in reader.damage] == [4 + n * len(data) for n in range(4)]


def test_format_1_header_corrects_single_byte_error():
    data = (GOLDEN / "stream1-both-64ms-vbr.smc").read_bytes()
    for offset in range(HEADER_BYTES):
        corrupted = data[:offset] + bytes([data[offset] ^ 0x99]) + data[offset + 1 :]
        assert read_chain(corrupted, offset, salvage=True)[0] == read_chain(data)[0]
    with pytest.raises(InputError, match="header"):
        read_chain(data[:4] + bytes(4) + data[8:], salvage=True)
