"""Concatenated, tagged, truncated and corrupt files, and wrong size fields, in every format."""

import struct
import subprocess
import sys
from dataclasses import replace
from functools import cache

import av
import numpy as np
import pytest
from audio_builders import mux_audio, pack_syncsafe_size, provide_input
from support import make_audio_file, make_tone, measure_snr_db, read_programme

from codec.io.audio.reading import open_audio
from smd.errors import InputError

CLIP = read_programme(5, 9)[:-123]
NOISE = np.random.default_rng(0).bytes(30_000)


ENCODERS = {
    **{
        file_format: lambda samples, file_format=file_format: make_audio_file(
            samples, file_format=file_format
        )
        for file_format in ("WAV", "RF64", "W64", "AU", "CAF", "AIFF", "NIST", "FLAC", "MP3")
    },
    "ADPCM": lambda samples: make_audio_file(samples, subtype="IMA_ADPCM"),
    "Vorbis": lambda samples: make_audio_file(samples, file_format="OGG"),
    "Opus": lambda samples: make_audio_file(samples, subtype="OPUS", file_format="OGG"),
    "Ogg FLAC": lambda samples: mux_audio(samples, "ogg", "flac"),
    "constant MP3": lambda samples: make_audio_file(
        samples, file_format="MP3", bitrate_mode="CONSTANT", compression_level=0.8
    ),
    "M4A": lambda samples: mux_audio(samples, "ipod", "aac"),
    "ALAC": lambda samples: mux_audio(samples, "ipod", "alac"),
    "fragmented MP4": lambda samples: mux_audio(
        samples, "mp4", "aac", movflags="empty_moov", frag_size="4000"
    ),
    "ADTS": lambda samples: mux_audio(samples, "adts", "aac"),
    "WebM": lambda samples: mux_audio(samples, "webm", "libopus", rate_hz=48_000),
    "live WebM": lambda samples: mux_audio(samples, "webm", "libopus", rate_hz=48_000, live="1"),
}
PADDED = ("ADPCM", "fragmented MP4", "ADTS")
UNCOMPRESSED = ("WAV", "RF64", "W64", "AU", "CAF", "AIFF", "NIST")


@cache
def encode_clip(variant):
    return ENCODERS[variant](CLIP)


def pack_id3v2(body, footer=False):
    fields = bytes([4, 0, 16 * footer]) + pack_syncsafe_size(body)
    return b"ID3" + fields + body + (b"3DI" + fields) * footer


def pack_ape(body, header=True):
    def pack_header(flags):
        return b"APETAGEX" + struct.pack("<IIII8x", 2000, len(body) + 32, 1, header << 31 | flags)

    return pack_header(1 << 29) * header + body + pack_header(0)


ID3V1 = b"TAG" + b"Title".ljust(125, b"\0")
LYRICS = b"LYRICSBEGIN" + b"la " * 400
TAGS = [  # (prefix, suffix)
    (pack_id3v2(NOISE), ID3V1),
    (pack_id3v2(NOISE) + pack_id3v2(b"again"), pack_ape(NOISE) + ID3V1),
    (pack_ape(NOISE), pack_ape(NOISE, header=False)),
    (b"", LYRICS + b"%06dLYRICS200" % len(LYRICS) + ID3V1),
    (b"", LYRICS + b"LYRICSEND" + ID3V1),
    (b"", pack_id3v2(NOISE)),
    (b"", pack_id3v2(NOISE, footer=True) + b"TAG+" + bytes(223) + ID3V1),
]


@pytest.fixture(params=["file", "pipe"])
def load_audio(request, tmp_path, capfd):
    """Loads bytes as an `Audio` with concatenated blocks, and asserts that stderr stays empty."""
    path = tmp_path / "input"

    def load_from_bytes(data):
        with provide_input(path, data, request.param), open_audio(path) as audio:
            blocks = np.concatenate([np.empty((0, audio.channel_count), "f"), *audio.blocks])
            return replace(audio, blocks=blocks)

    yield load_from_bytes
    assert capfd.readouterr().err == ""


@pytest.fixture
def read(load_audio):
    return lambda data: load_audio(data).blocks[:, 0]


@pytest.mark.parametrize("variant", ENCODERS)
def test_length_and_timing_match_source(read, variant):
    samples = read(encode_clip(variant))
    if variant in PADDED:
        assert 0 <= len(samples) - len(CLIP) <= 2_048
    else:
        assert len(samples) == len(CLIP)
        assert measure_snr_db(CLIP, samples) > 10


@pytest.mark.parametrize("variant", ENCODERS)
def test_tags_and_concatenation_preserve_samples(read, variant):
    data, other = encode_clip(variant), ENCODERS[variant](CLIP[:9_000])
    expected = read(data)
    expected_pair = np.r_[expected, read(other)]
    for prefix, suffix in TAGS:
        assert np.array_equal(read(prefix + data + suffix), expected)
        assert np.array_equal(read(prefix + data + suffix + prefix + other + suffix), expected_pair)
    if variant != "ADTS":  # ADTS has no boundary marker, so the decoder's state carries over
        assert np.array_equal(read(data + other), expected_pair)
    assert len(read(data + other + data)) == len(expected_pair) + len(expected)


@pytest.mark.parametrize("variant", ENCODERS)
def test_truncation_rejected(read, variant):
    data = encode_clip(variant)
    for fraction in 0.31, 0.5, 0.77, 0.98:
        truncated = data[: int(fraction * len(data))]
        for input_data in truncated, data + truncated:
            with pytest.raises(InputError, match=r"truncated|corrupt"):
                read(input_data)


@pytest.mark.parametrize(
    "variant", [variant for variant in ENCODERS if variant not in (*UNCOMPRESSED, "ADPCM")]
)
def test_corruption_rejected(read, variant):
    data = encode_clip(variant)
    middle = len(data) // 2
    for replacement in bytes(2_000), NOISE[:2_000], b"":
        with pytest.raises(InputError, match=r"truncated|corrupt"):
            read(data[:middle] + replacement + data[middle + 2_000 :])


@pytest.mark.parametrize("variant", ["Vorbis", "Opus", "Ogg FLAC"])
def test_missing_ogg_page_rejected(read, variant):
    pages = ENCODERS[variant](read_programme(0, 9)).split(b"OggS")
    with pytest.raises(InputError, match="corrupt after"):
        read(b"OggS".join(pages[:-3] + pages[-2:]))


@pytest.mark.parametrize("file_format", ["WAV", "FLAC", "OGG", "MP3"])
def test_concatenated_rate_or_channel_change_rejected(read, file_format):
    first = make_audio_file(make_tone(), file_format=file_format)
    with pytest.raises(InputError, match=r"1-channel 16000 Hz to 1-channel 48000 Hz at 1\.000 s"):
        read(first + make_audio_file(make_tone(48_000), 48_000, file_format=file_format))
    with pytest.raises(InputError, match="to 2-channel 16000 Hz"):
        read(first + make_audio_file(np.c_[make_tone(), make_tone()], file_format=file_format))


@pytest.mark.parametrize("first", ["WAV", "AIFF", "FLAC", "Opus", "MP3", "M4A", "WebM"])
def test_concatenated_different_formats_rejected(read, first):
    for second in sorted({"WAV", "FLAC", "Opus", "MP3", "M4A"} - {first}):
        with pytest.raises(InputError, match=r"different formats|corrupt"):
            read(encode_clip(first) + encode_clip(second))


@pytest.mark.parametrize("variant", UNCOMPRESSED)
def test_stale_size_never_truncates_audio(read, variant):
    short_file = ENCODERS[variant](CLIP[:16_000])
    header_bytes = len(short_file) - 32_000
    stale = short_file[:header_bytes] + encode_clip(variant)[header_bytes:]
    if variant in ("WAV", "RF64", "W64", "NIST"):
        assert np.array_equal(read(stale + ID3V1)[: len(CLIP)], CLIP)
    else:
        with pytest.raises(InputError, match="more than its header declares"):
            read(stale)


def test_stale_flac_length_rejected(read):
    data = encode_clip("FLAC")
    with pytest.raises(InputError, match="more than its header declares"):
        read(data[:22] + struct.pack(">I", 16_000) + data[26:])


def test_unknown_length_ends_at_tags_or_next_file(read):
    wav, flac = encode_clip("WAV"), encode_clip("FLAC")
    for data in wav[:40] + b"\xff" * 4 + wav[44:], flac[:22] + bytes(4) + flac[26:]:
        for suffix in ID3V1, pack_ape(b"short"), pack_id3v2(NOISE):
            assert np.array_equal(read(data + suffix), CLIP)
        assert np.array_equal(read(data + data), np.r_[CLIP, CLIP])


@pytest.mark.parametrize("variant", ["WAV", "AIFF", "FLAC", "Vorbis", "MP3", "M4A"])
def test_trailing_padding_and_junk_ignored(read, variant):
    for suffix in bytes(20_000), NOISE[:100]:
        assert np.array_equal(read(encode_clip(variant) + suffix), read(encode_clip(variant)))


def test_mp3_partial_first_and_last_frame(read):
    data = mux_audio(CLIP, "mp3", "libmp3lame", write_xing="0", id3v2_version="0")
    expected = read(data)
    for first in range(1, 400, 37):
        samples = read(data[first:])
        assert len(samples) > len(expected) * (1 - first / len(data)) - 2 * 576
        assert np.allclose(samples[-30_000:], expected[-30_000:], atol=1e-5)
    assert np.array_equal(read(data[:-10]), expected[:-576])


def test_mp3_frame_count_checked_against_xing_header(read):
    data = encode_clip("MP3")
    with pytest.raises(InputError, match="truncated"):
        read(data[:-10])
    with pytest.raises(InputError, match="corrupt"):
        read(data[:300] + NOISE[:2_000] + data[2_300:])


def test_free_format_mp3(read):
    data = bytearray(mux_audio(CLIP, "mp3", "libmp3lame", write_xing="0", id3v2_version="0"))
    expected = read(data)
    for offset in range(2, len(data), len(data) * 576 // len(expected)):
        data[offset] &= 15
    assert np.allclose(read(data), expected, atol=1e-4)


def test_short_vorbis_length_exact(read):
    for frame_count in 1, 301, 1_183, 1_984, 5_983:
        assert (
            len(read(make_audio_file(CLIP[:frame_count], 48_000, file_format="OGG"))) == frame_count
        )


def test_itunsmpb_sets_mp4_length(read):
    tags = {"iTunSMPB": f" 00000000 00000400 00000000 {len(CLIP):016X}"}
    options = {"use_editlist": "0", "movflags": "use_metadata_tags"}
    padded = np.r_[CLIP, np.zeros(700, "f")]
    assert len(read(mux_audio(padded, "mp4", "aac", tags=tags, **options))) == len(CLIP)


@pytest.mark.parametrize(
    ("file_format", "codec_name", "layout"),
    [
        ("wav", "pcm_s16le", "5.1(side)"),
        ("wav", "pcm_s16le", "2.1"),
        ("flac", "flac", "3.1"),
        ("caf", "pcm_s16le", "5.1(side)"),
        ("ogg", "libopus", "5.1"),
        ("ipod", "aac", "5.0"),
    ],
)
def test_channel_layout_matches_columns(load_audio, file_format, codec_name, layout):
    names = [channel.name for channel in av.AudioLayout(layout).channels]
    frequencies_hz = {name: 40 + 20 * index for index, name in enumerate(names)}
    columns = np.stack([make_tone(hz=hz, peak=0.2) for hz in frequencies_hz.values()], axis=1)
    audio = load_audio(mux_audio(columns, file_format, codec_name, layout))
    actual_hz = np.abs(np.fft.rfft(audio.blocks, audio.rate_hz, axis=0)).argmax(axis=0)
    assert dict(zip(audio.channel_layout, actual_hz, strict=True)) == frequencies_hz


def test_default_channel_layouts(load_audio):
    assert load_audio(make_audio_file(np.zeros((99, 6)))).channel_layout is None
    vorbis = load_audio(make_audio_file(np.zeros((99, 6)), file_format="OGG"))
    assert vorbis.channel_layout == ("FL", "FC", "FR", "BL", "BR", "LFE")


def test_multiple_tracks_rejected(read):
    with pytest.raises(InputError, match="2 audio tracks"):
        read(mux_audio(CLIP, "matroska", "flac", track_count=2))


def test_playlist_rejected(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.aac").write_bytes(encode_clip("ADTS"))
    for text in (
        "ffconcat version 1.0\nfile other.aac\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nother.aac\n#EXT-X-ENDLIST\n",
    ):
        with pytest.raises(InputError, match="not audio"):
            read(text.encode())


@pytest.mark.parametrize("variant", ENCODERS)
def test_fuzzed_files_decode_or_raise_one_line_error(read, variant):
    rng = np.random.default_rng(len(variant))
    for _ in range(15):
        data = bytearray(encode_clip(variant))
        for offset in (len(data) ** rng.random(3)).astype(int):
            data[offset] = rng.integers(256)
        try:
            outcome = str(len(read(data)))
        except InputError as error:
            outcome = str(error)
        assert "\n" not in outcome


def test_wav_and_flac_do_not_load_ffmpeg(tmp_path):
    for variant in "WAV", "FLAC":
        (tmp_path / variant).write_bytes(encode_clip(variant))
    program = (
        "import sys; from codec.io.audio import read_mono_16k\n"
        "for path in sys.argv[1:]: read_mono_16k(path)\n"
        "sys.exit('av' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, *tmp_path.iterdir()], check=True)
