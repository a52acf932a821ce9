"""Valid FLAC that the usual encoders do not write, and FLAC output."""

import hashlib
import io
from pathlib import Path

import numpy as np
import pytest
import soundfile
from audio_builders import pack_flac, pack_id3, read_samples

from codec.io.audio.writers.pcm import SampleFormat
from codec.io.audio.writing import write_audio
from smd.errors import InputError


def make_integers(sample_bits, frame_count=1_001, channel_count=2):
    limit = 2 ** (sample_bits - 1)
    return np.random.default_rng(sample_bits).integers(-limit, limit, (frame_count, channel_count))


@pytest.mark.parametrize("sample_bits", range(4, 33))
def test_flac_bit_depths_exact(tmp_path, sample_bits):
    integers = make_integers(sample_bits)
    actual = read_samples(tmp_path / "in", pack_flac(integers, sample_bits, [256]))
    np.testing.assert_allclose(actual, integers / 2 ** (sample_bits - 1), atol=1e-7)


@pytest.mark.parametrize("sample_bits", [16, 20])
@pytest.mark.parametrize("block_sizes", [[16], [192, 16, 333], [65_535]], ids=str)
@pytest.mark.parametrize("has_length", [True, False])
def test_flac_block_sizes_tags_and_concatenation(tmp_path, sample_bits, block_sizes, has_length):
    integers = make_integers(sample_bits, channel_count=1)
    data = pack_flac(integers, sample_bits, block_sizes, has_length=has_length)
    tagged = pack_id3(("TIT2", b"\0title")) + data + b"TAG" + bytes(125)
    expected = np.tile(integers / 2 ** (sample_bits - 1), (2, 1))
    np.testing.assert_array_equal(read_samples(tmp_path / "in", tagged + tagged), expected)


@pytest.mark.parametrize("has_length", [True, False])
def test_corrupt_20_bit_flac_rejected(tmp_path, has_length):
    data = pack_flac(make_integers(20, 8_000), 20, [256], has_length=has_length)
    flipped = data[:20_000] + bytes([data[20_000] ^ 1]) + data[20_001:]
    for corrupt in data[:-700], data[:9_000] + data[14_000:], flipped:
        with pytest.raises(InputError, match=r"truncated|corrupt"):
            read_samples(tmp_path / "in", corrupt)


def test_flac_output_length_and_md5():
    integers, file = make_integers(16, 10_001).astype("<i2"), io.BytesIO()
    blocks = np.array_split(np.float32(integers / 2**15), 3)
    write_audio(file, Path("out.flac"), blocks, SampleFormat(44_100, 2, False))
    assert file.getvalue()[26:42] == hashlib.md5(integers.tobytes()).digest()
    actual, rate_hz = soundfile.read(io.BytesIO(file.getvalue()), dtype="int16")
    assert rate_hz == 44_100
    np.testing.assert_array_equal(actual, integers)
