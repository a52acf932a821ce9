import io
import struct
import wave
from pathlib import Path

import numpy as np
import pytest
import soundfile
from audio_builders import provide_input
from support import (
    make_audio_file,
    make_tone,
    measure_level_db,
    measure_snr_db,
    read_programme,
    split_randomly,
)

from codec.analysis.preprocessing import Preprocessor
from codec.io.audio import read_mono_16k
from codec.io.audio.writers import aiff, wav
from codec.io.audio.writers.pcm import SampleFormat
from codec.io.audio.writing import write_audio
from smd.errors import InputError


@pytest.fixture(params=["file", "pipe"])
def read(request, tmp_path):
    """Reads bytes as an audio file, or from a named pipe."""
    path = tmp_path / "Überraschung 音.WAV"

    def read_from_bytes(data):
        with provide_input(path, data, request.param):
            return read_mono_16k(path)

    return read_from_bytes


def preprocess(samples, rate=16_000):
    preprocessor = Preprocessor(rate)
    return np.concatenate([preprocessor.push(samples), preprocessor.flush()])


@pytest.mark.parametrize(
    ("file_format", "subtype", "min_snr_db"),
    [
        ("WAV", "PCM_U8", 33),
        ("WAV", "PCM_16", 70),
        ("WAV", "PCM_24", 70),
        ("WAV", "PCM_32", 70),
        ("WAV", "FLOAT", 70),
        ("WAV", "DOUBLE", 70),
        ("WAV", "ALAW", 30),
        ("WAV", "ULAW", 30),
        ("WAVEX", "PCM_24", 70),
        ("WAVEX", "FLOAT", 70),
        ("RF64", "PCM_16", 70),
        ("FLAC", "PCM_16", 70),
        ("AIFF", "PCM_16", 70),
        ("OGG", "VORBIS", 20),
        ("MP3", "MPEG_LAYER_III", 20),
    ],
)
def test_read_formats_and_rates(read, file_format, subtype, min_snr_db):
    for rate, channels in (8_000, 1), (44_100, 2), (48_000 if file_format == "MP3" else 96_000, 2):
        samples = np.tile(make_tone(rate, 0.5)[:, None], channels)
        mono = read(make_audio_file(samples, rate, subtype, file_format))
        assert len(mono) == 8_000
        assert measure_snr_db(make_tone(seconds=0.5)[500:-500], mono[500:-500]) > min_snr_db


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x80000000])
def test_wav_unknown_size_reads_to_end(read, size):
    samples = read_programme(1, 2)
    data = bytearray(make_audio_file(samples))
    data[4:8] = data[40:44] = struct.pack("<I", size)
    assert np.array_equal(read(data), samples)


def test_wav_extra_chunks_skipped(read):
    extra = b"LIST" + struct.pack("<I", 5001) + b"data" * 1250 + b"x\0"  # odd, so padded
    for samples in read_programme(1, 2), read_programme(0, 0):
        data = make_audio_file(samples)
        assert np.array_equal(
            read(data[:12] + extra + data[12:36] + extra + data[36:] + extra), samples
        )


def test_flac_unknown_length(read):
    samples = read_programme(1, 2)
    data = bytearray(make_audio_file(samples, file_format="FLAC"))
    data[22:26] = bytes(4)
    assert np.array_equal(read(data), samples)


@pytest.mark.parametrize("file_format", ["WAV", "RF64", "FLAC", "AIFF", "OGG", "MP3"])
def test_truncation_error_gives_time(read, file_format):
    data = make_audio_file(read_programme(0, 4), file_format=file_format)
    with pytest.raises(InputError, match=r"(truncated at|corrupt after) \d\.\d+ s"):
        read(data[: len(data) * 2 // 3])


def test_mp3_without_xing_header_reads_to_end(read):
    noise_then_silence = np.r_[np.random.default_rng(0).normal(0, 0.2, 16_000), np.zeros(160_000)]
    data = make_audio_file(noise_then_silence, file_format="MP3").replace(b"Xing", bytes(4))
    assert 0 <= len(read(data)) - len(noise_then_silence) < 4 * 576


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"Minutes of the meeting\n" * 9, "not audio .* ffmpeg -i"),
        (make_audio_file(make_tone())[:30], "ends before its samples"),
        (make_audio_file(make_tone(), 4_000), "from 8000 to 192000 Hz, not 4000"),
        (make_audio_file(make_tone(), 384_000), "not 384000"),
        (make_audio_file(np.zeros((10, 9))), "9 channels"),
        (
            make_audio_file(np.r_[np.zeros(80_000), np.nan], subtype="FLOAT"),
            r"80000 \(at 5.000 s\) is NaN",
        ),
        (
            make_audio_file(np.array([[0, 0], [0, -np.inf]]), subtype="FLOAT"),
            "sample 1 .* infinite",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_file_and_cause(read, data, message):
    with pytest.raises(InputError, match=f"Überraschung 音.WAV: .*{message}"):
        read(data)


@pytest.mark.parametrize("rate", [8_000, 11_025, 16_000, 44_100, 47_999, 192_000])
def test_preprocessor_chunking_invariant(rate):
    rng = np.random.default_rng(rate)
    samples = rng.normal(0, 0.1, (rate + 17, 3)) * np.linspace([1, 0, 1], [0, 1, -1], rate + 17)
    preprocessor = Preprocessor(rate)
    chunked = np.concatenate(
        [*map(preprocessor.push, split_randomly(samples, rng)), preprocessor.flush()]
    )
    assert np.array_equal(chunked, preprocess(samples, rate))
    assert len(chunked) == np.ceil(len(samples) * 16_000 / rate)


def test_resampling_does_not_alias():
    assert measure_level_db(preprocess(make_tone(48_000, hz=9_000), 48_000)[500:-500]) < -90


def write_wav_bytes(blocks, as_float=False):
    file = io.BytesIO()
    write_audio(file, Path("out.wav"), blocks, SampleFormat(16_000, 1, as_float))
    return file.getvalue()


def test_wav_output_rounds_and_saturates():
    samples = np.array([-1, -0.6 / 2**15, 0.4 / 2**15, 0.5, 1], np.float32)
    with wave.open(io.BytesIO(write_wav_bytes([samples]))) as file:
        assert np.frombuffer(file.readframes(9), "<i2").tolist() == [-32768, -1, 0, 16384, 32767]
    floats, _ = soundfile.read(
        io.BytesIO(write_wav_bytes([samples], as_float=True)), dtype="float32"
    )
    assert np.array_equal(floats, samples)


def test_float_wav_has_extension_size_and_fact_chunk():
    data = write_wav_bytes([np.zeros(100, "f")], as_float=True)
    fields = struct.unpack_from("<I16xH4sII4sI", data, data.index(b"fmt ") + 4)
    assert fields == (18, 0, b"fact", 4, 100, b"data", 400)
    assert struct.unpack_from("<I", data, 4) == (len(data) - 8,)


def test_wav_output_in_append_mode(tmp_path):
    """As with the shell's `>>`, where the header cannot be rewritten."""
    path, samples = tmp_path / "out.wav", read_programme(1, 2)
    for count in 1, 2:
        with path.open("ab") as file:
            write_audio(file, path, [samples], SampleFormat(16_000, 1, False))
        assert np.array_equal(read_mono_16k(path), np.tile(samples, count))


def test_oversized_wav_becomes_rf64(monkeypatch, read):
    monkeypatch.setattr(wav, "MAX_RIFF_BYTES", 20_000)
    samples = read_programme(1, 2)
    assert write_wav_bytes([samples[:5_000]]).startswith(b"RIFF")
    data = write_wav_bytes(np.split(samples, 4))
    assert soundfile.info(io.BytesIO(data)).format == "RF64"
    assert np.array_equal(soundfile.read(io.BytesIO(data))[0], samples)
    assert np.array_equal(read(data), samples)


def test_oversized_aiff_rejected(monkeypatch, tmp_path):
    monkeypatch.setattr(aiff, "MAX_AIFF_BYTES", 10_000)
    with (tmp_path / "out").open("wb") as file, pytest.raises(InputError, match="too long"):
        write_audio(file, Path("out.aiff"), [make_tone()], SampleFormat(16_000, 1, False))
