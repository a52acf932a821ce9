"""Tags, sync headers and group numbers, corrupt or forged with valid CRCs, within limits."""

import struct
import time
import tracemalloc
import warnings
import zlib
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
from support import make_audio_file, read_programme
from test_fuzz import CASES, call_or_none, mutate_bytes

import codec
from codec.bitstream.container.chain import ChainReader
from codec.bitstream.container.format import (
    GROUP_NUMBER_MULTIPLIER,
    Header,
    StreamWriter,
    SyncHeader,
    find_sync_headers,
)
from codec.bitstream.container.tag_block import (
    get_tag_body_offset,
    get_tags_marker,
    pack_tags,
    validate_tags,
)
from codec.io.audio.metadata.writing import pack_aiff_chunk, pack_wav_chunks
from codec.io.audio.reading import open_audio

TAGS = {"title": "Çà", "artist": "x" * 40, "cover": bytes(range(256))}
HEADER = Header(16_000, False, 0)
TINY_STREAM_FRAMES = 9
MAX_MEMORY_BYTES, MAX_CPU_S = 64 * 2**20, 10  # tracemalloc slows Python down several times


@contextmanager
def limit_resources():
    tracemalloc.start()
    started_s = time.process_time()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
        assert tracemalloc.get_traced_memory()[1] < MAX_MEMORY_BYTES
        assert time.process_time() - started_s < MAX_CPU_S
    finally:
        tracemalloc.stop()


@cache
def encode_originals():
    settings = {}, {"low_delay": True, "cbr": True}
    originals = [
        codec.encode(read_programme(3, 8), 16_000, 32, tags=TAGS, **options) for options in settings
    ]
    codec.decode(originals[0].data, 3, 4)  # compile outside the resource limits
    return originals


def forge_tags(encoded, rng):
    header, end = encoded.header, 16 + encoded.tag_bytes
    body = mutate_bytes(encoded.data[16 + get_tag_body_offset(header) : end - 5], rng)
    length = rng.choice([len(body)] * 4 + [0, len(body) + 1, 2**24, 2**32 - 1])
    tags = get_tags_marker(header) + struct.pack("<I", length) + body
    return (
        encoded.data[:16] + tags + struct.pack("<BI", 0xB7, zlib.crc32(tags)) + encoded.data[end:]
    )


def forge_sync_headers(encoded, rng):
    data = bytearray(encoded.data)
    for offset, (header, position) in find_sync_headers(encoded.data):
        fields = mutate_bytes(header, rng).ljust(16) if rng.random() < 0.5 else header
        position = rng.choice([position, 0, position - 9, position + 9, rng.integers(2**40)])
        data[offset : offset + 20] = SyncHeader(fields, int(position)).to_bytes()
    data[: rng.choice([0, 9, 500])] = b""
    return bytes(data)


def forge_group_numbers(encoded, rng):
    """Add an offset to the group numbers, from a random group on."""
    data, log = bytearray(encoded.data), encoded.log
    ends = encoded.tag_bytes + np.cumsum(log["bits"] + log["container_bits"]) // 8
    interval = 32 if encoded.header.low_delay else 8
    jump = int(rng.choice([-3, 1, 1_000, 2**31, 2**32 - 12]))
    for end in [*ends[interval - 1 : -1 : interval], ends[-1]][rng.integers(9) :]:
        checksum = int.from_bytes(data[end - 4 : end], "little") + jump * GROUP_NUMBER_MULTIPLIER
        data[end - 4 : end] = struct.pack("<I", checksum % 2**32)
    return bytes(data)


def corrupt_start(encoded, rng):
    return mutate_bytes(encoded.data[:400], rng) + encoded.data[400:]


def corrupt_concatenation(encoded, rng):
    return mutate_bytes(encoded.data + encode_originals()[0].data, rng)


@pytest.mark.parametrize(
    "make_case",
    [forge_tags, forge_sync_headers, forge_group_numbers, corrupt_start, corrupt_concatenation],
)
def test_fuzz_fields(make_case):
    """Salvage must accept any stream whose header is intact, and decode all that it probes."""
    excerpt_count = 0
    for index in range(CASES // 20):
        rng, original = np.random.default_rng(index), encode_originals()[index % 2]
        data = make_case(original, rng)
        start_s = float(rng.choice([0, rng.uniform(0, 10), 1e9]))
        for salvage in False, True:
            with limit_resources():
                metadata = call_or_none(codec.probe, data, salvage=salvage)
                excerpt = call_or_none(codec.decode, data, start_s, start_s + 1, salvage=salvage)
            if data == original.data or (salvage and data[:16] == original.data[:16]):
                assert metadata
                # A probe trusts the last group's number, so a forged one falsifies the duration.
                duration_s = 0 if make_case is forge_group_numbers else metadata.duration_s
                assert excerpt or start_s > duration_s
            if metadata:
                assert metadata.tags == validate_tags(metadata.tags)
            if excerpt:
                samples, rate = excerpt
                assert len(samples) <= rate + 1
                assert np.all(np.abs(samples) <= 1)
                excerpt_count += bool(samples.any())
    assert excerpt_count >= CASES // 100


def make_tiny_stream():
    return StreamWriter(HEADER).finish([b"a"], TINY_STREAM_FRAMES)


FLOODS = {
    "sync bytes": lambda: HEADER.to_bytes() + b"\xb7" * 5_000 + make_tiny_stream()[16:],
    "sync header starts": lambda: b"\xfe\xff" * 50_000,
    "sync headers": lambda: (
        HEADER.to_bytes() + (b"\0" + SyncHeader(HEADER.to_bytes(), 17).to_bytes()) * 9_000
    ),
    "streams": lambda: make_tiny_stream() * 1_000,
    "streams without headers": lambda: (bytes(16) + make_tiny_stream()[16:]) * 1_000,
    "end markers before one sync header": lambda: (
        (bytes(16) + StreamWriter(HEADER).finish([], 0)[16:]) * 9_000 + make_tiny_stream()[16:]
    ),
    "long run of zeros": lambda: bytes(20_000_000),
    "oversized tag length": lambda: (
        HEADER.to_bytes() + get_tags_marker(HEADER) + struct.pack("<I", 2**24) + bytes(99)
    ),
    "maximum tag count": lambda: (
        HEADER.to_bytes() + pack_tags(HEADER, {str(n): b"\xb7" * 4_000 for n in range(1_000)})
    ),
}


# The tiny streams that salvage recovers from each flood, if any. None: the flood is rejected.
RECOVERED_STREAM_COUNTS = {
    "sync bytes": 1,
    "sync header starts": None,
    "streams": 1_000,
    "streams without headers": 1_000,
    "long run of zeros": None,
}


def count_salvaged_packets(data):
    reader = ChainReader(live=False, salvage=True)
    return sum(len(batch.packets) for batch in reader.push(data) + reader.flush())


@pytest.mark.parametrize("name", FLOODS)
def test_fuzz_floods(name):
    data, stream_count = FLOODS[name](), RECOVERED_STREAM_COUNTS.get(name, 0)
    with limit_resources():
        assert call_or_none(count_salvaged_packets, data) == stream_count
    with limit_resources():
        metadata = call_or_none(codec.probe, data, salvage=True)
    assert (metadata and metadata.frames) == (stream_count and stream_count * TINY_STREAM_FRAMES)


def read_file_tags(path):
    with open_audio(path) as audio:
        return audio.read_tags()


def test_fuzz_audio_file_tags(tmp_path):
    clip, chunks, id3 = read_programme(5, 5.3), pack_wav_chunks(TAGS), pack_aiff_chunk(TAGS)[8:]
    wav, mp3 = make_audio_file(clip), make_audio_file(clip, file_format="MP3")
    tagged_counts = [0, 0, 0]  # by variant
    for index in range(CASES // 4):
        rng = np.random.default_rng(index)
        variants = (
            wav[:36] + mutate_bytes(chunks, rng) + wav[36:],
            wav + mutate_bytes(chunks, rng),
            id3[:10] + mutate_bytes(id3[10:], rng) + mp3,
        )
        (tmp_path / "case").write_bytes(variants[index % 3])
        with limit_resources():
            tags = call_or_none(read_file_tags, tmp_path / "case") or {}
        assert validate_tags(tags).items() <= tags.items()  # so the encoder accepts them all
        tagged_counts[index % 3] += bool(tags)
    assert min(tagged_counts) >= CASES // 200
