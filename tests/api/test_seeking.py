"""An excerpt equals the same range of a full decode, at a cost that follows its length."""

from functools import cache

import numpy as np
import pytest
from signals import make_chord
from support import (
    GOLDEN,
    make_tone,
    measure_level_db,
    read_programme,
    read_stereo_programme,
    split_randomly,
)

import codec
from codec.api.excerpts import Excerpt
from codec.api.reading import read_stream_metadata
from codec.bitstream.container.format import StreamWriter
from codec.bitstream.container.reader import StreamReader
from codec.bitstream.container.seeking import RandomAccessBytes

NOISE = np.random.default_rng(0).normal(size=16_000 * 9)
STREAMS = {
    "programme": lambda: codec.encode(read_programme(2, 12), 16_000),
    "low delay, CBR": lambda: codec.encode(read_programme(2, 9), 16_000, 8, "gru", True, cbr=True),
    "44.1 kHz stereo": lambda: codec.encode(read_stereo_programme(1, 7), 44_100),
    "stereo, low delay": lambda: codec.encode(
        read_stereo_programme(2, 6), 48_000, 13.2, "gru", True
    ),
    "FEC": lambda: codec.encode(
        read_programme(2, 8), 16_000, 24, low_delay=True, expected_loss=0.1
    ),
    "unusual rate": lambda: codec.encode(read_programme(2, 7), 11_127),
    "tone in ACELP": lambda: codec.encode(make_tone(seconds=12, hz=55), 16_000, 8, "acelp"),
    "unstable ACELP": lambda: codec.encode(
        make_tone(seconds=20, hz=3_000), 16_000, None, "acelp", True
    ),
    "NO_DATA key packets": lambda: codec.encode(
        read_stereo_programme(10, 16), 44_100, 8, "mdct", True, cbr=True
    ),
    "chord in ACELP": lambda: codec.encode(make_chord(6), 16_000, 13.2, "acelp", True),
    "comfort noise": lambda: codec.encode(np.r_[read_programme(0, 3), 3e-4 * NOISE], 16_000),
    "comfort noise, low delay": lambda: codec.encode(
        np.r_[read_stereo_programme(0, 2), 3e-4 * np.tile(NOISE, 4).reshape(-1, 2)],
        48_000,
        low_delay=True,
    ),
    "digital silence": lambda: codec.encode(np.r_[read_programme(0, 2), 0 * NOISE], 16_000),
}


@cache
def encode_stream(name):
    return STREAMS[name]().data


def assert_excerpts_match(data, count=8, **options):
    decoded, rate = codec.decode(data, **options)
    duration_s, rng = len(decoded) / rate, np.random.default_rng(0)
    for start_s in 0, duration_s, *rng.uniform(0, duration_s, count):
        end_s = start_s + rng.choice([0.01, 0.7, 2])
        expected = decoded[round(start_s * rate) : round(end_s * rate)]
        actual, _ = codec.decode(data, start_s, end_s, **options)
        assert actual.shape == expected.shape
        assert (
            np.array_equal(actual, expected)
            or measure_level_db(actual - expected) < measure_level_db(expected) - 40
        )


@pytest.mark.parametrize("name", STREAMS)
def test_excerpts_match_full_decode(name):
    assert_excerpts_match(encode_stream(name))


@pytest.mark.parametrize("name", ["32k-64ms-cbr-44100", "8k-16ms-vbr-44100"])
def test_excerpt_of_format_1_is_exact(name):
    path = GOLDEN / f"stream1-long-{name}.smc"
    decoded, rate = codec.decode(path)
    assert np.array_equal(codec.decode(str(path), 5, 6)[0], decoded[5 * rate : 6 * rate])
    assert codec.probe(path).frames == len(decoded)


@pytest.mark.filterwarnings("error")
def test_excerpts_of_concatenated_corrupt_and_lossy_streams():
    first, second = encode_stream("programme"), encode_stream("low delay, CBR")
    tagged = codec.encode(read_programme(0, 2), 16_000, tags={"cover": first}).data
    format_1_stream = (GOLDEN / "stream1-long-8k-64ms-vbr-16000.smc").read_bytes()
    for data in (
        tagged + first + codec.encode([], 16_000).data + second,
        first + format_1_stream + second,
    ):
        assert_excerpts_match(data)
        assert codec.probe(data).frames == len(codec.decode(data)[0])
    for data in (
        first[:12_345] + second[:-2_000],
        first[:6_000] + bytes(3_000) + first[9_000:],
        first[:6_000] + first[9_000:],
        second + bytes(40) + first[40:],
    ):
        assert_excerpts_match(data, salvage=True)
        assert codec.probe(data, salvage=True).frames == len(codec.decode(data, salvage=True)[0])
    assert_excerpts_match(first, 3, packet_loss=0.1, loss_burst=2)


def test_excerpt_ignores_corruption_outside_its_range():
    data = encode_stream("programme")
    corrupt = data[:1_000] + b"?" + data[1_001:-100]
    assert np.array_equal(codec.decode(corrupt, 5, 6)[0], codec.decode(data, 5, 6)[0])
    for times, problem in ((0.5, 2), "corrupt"), ((9, None), "truncated"):
        with pytest.raises(codec.InputError, match=problem):
            codec.decode(corrupt, *times)
    with pytest.raises(codec.InputError, match="truncated"):
        codec.probe(corrupt)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ((11, 12), "lasts 10.000 s"),
        ((-1, 2), "from 0 s"),
        ((np.nan,), "from 0 s"),
        ((3, 2), "before"),
    ],
)
def test_invalid_time_range_is_rejected(times, message):
    with pytest.raises(codec.InputError, match=message):
        codec.decode(encode_stream("programme"), *times)


@pytest.mark.parametrize("truncated_bytes", [0, 1_000])
def test_seeking_reads_small_fraction_of_file(truncated_bytes):
    reader = StreamReader(live=False, salvage=False)
    packets = reader.push(encode_stream("programme"))[:152] * 1_000
    frames = reader.header.count_source_frames(len(packets))
    data, read_sizes = StreamWriter(reader.header).finish(packets, frames), []

    def read(offset, count):
        read_sizes.append(count)
        return data[offset : offset + count]

    source = RandomAccessBytes(read, len(data) - truncated_bytes)
    assert sum(map(len, Excerpt(source, 5_000, 5_005))) == 80_000
    assert 0 <= frames - read_stream_metadata(source, salvage=True).frames <= 16 * truncated_bytes
    assert sum(read_sizes) < len(data) / 8


def test_pipe_is_read_only_to_end_time():
    data = (
        codec.encode(read_programme(0, 2), 16_000, tags={"a": "b"}).data
        + encode_stream("programme") * 2
    )
    decoded = codec.decode(data)[0]
    for start_s, end_s in (0.1, 1), (7, 8), (11.5, 13), (20, None), (22, None):
        pipe = split_randomly(data, np.random.default_rng(0))
        excerpt = Excerpt(filter(None, pipe), start_s, end_s)
        actual = np.concatenate([*excerpt])
        expected = decoded[round(start_s * 16e3) : end_s and end_s * 16_000]
        np.testing.assert_allclose(actual, expected, atol=1e-5)
        assert excerpt.tags == {"a": "b"}
        assert any(pipe) == bool(end_s)
