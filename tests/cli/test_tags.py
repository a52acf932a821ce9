"""Tags round-trip from every input format, through a stream, to every output format."""

import base64
import io
import json
import struct
import subprocess
import wave
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from PIL import Image
from support import SMDC, make_audio_file, read_programme

import codec
from codec.cli import main
from codec.io.audio.metadata.writing import pack_wav_chunks
from codec.io.audio.reading import open_audio

CLIP = read_programme(5, 6)
TEXT = {"title": "Çà et là, 日本", "artist": "Radio Test", "comment": "two\nlines"}


def make_picture(file_format="PNG", colour="red"):
    file = io.BytesIO()
    Image.new("RGB", (30, 20), colour).save(file, file_format)
    return file.getvalue()


COVER = make_picture()


def mux_with_ffmpeg(file_format, codec_name, cover=False, tags=TEXT, **options):
    file = io.BytesIO()
    with av.open(file, "w", file_format, options=options) as container:
        track = container.add_stream(codec_name, 16_000, layout="mono")
        (track if file_format == "ogg" else container).metadata.update(tags)
        if cover and file_format == "matroska":
            container.add_attachment("cover.png", "image/png", COVER)
        elif cover:
            packet = av.Packet(COVER)
            packet.stream = container.add_mux_stream("png", width=30, height=20)
            packet.stream.disposition, packet.pts = av.stream.Disposition.attached_pic, 0
            container.mux(packet)
        frame = av.AudioFrame.from_ndarray(CLIP.reshape(1, -1), "flt", "mono")
        frame.rate, frame.pts = 16_000, 0
        container.mux([*track.encode(frame), *track.encode()])
    return file.getvalue()


def make_ogg(codec_name):
    block = struct.pack(">II9s6I", 3, 9, b"image/png", 0, 30, 20, 24, 0, len(COVER)) + COVER
    return mux_with_ffmpeg(
        "ogg", codec_name, tags=TEXT | {"METADATA_BLOCK_PICTURE": base64.b64encode(block).decode()}
    )


def make_ape_tag():
    items = [(name, 0, text.encode()) for name, text in TEXT.items()]
    items.append(("Cover Art (Front)", 2, b"cover.png\0" + COVER))
    body = b"".join(
        struct.pack("<II", len(v), kind) + name.encode() + b"\0" + v for name, kind, v in items
    )
    return body + b"APETAGEX" + struct.pack("<IIII8x", 2000, len(body) + 32, len(items), 0)


def make_id3_tag():
    data = mux_with_ffmpeg("mp3", "libmp3lame", cover=True)
    return data[: 10 + sum(byte << 7 * n for n, byte in enumerate(data[9:5:-1]))]


def write_with_libsndfile(file_format, subtype=None, tags_after_audio=False):
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", 16_000, 1, subtype, format=file_format) as sound_file:
        sound_file.write(CLIP[: len(CLIP) * tags_after_audio])
        sound_file.title, sound_file.artist, sound_file.comment = TEXT.values()
        sound_file.write(CLIP[len(CLIP) * tags_after_audio :])
    return file.getvalue()


WITH_COVER = {
    "FLAC": lambda: mux_with_ffmpeg("flac", "flac", True),
    "MP3": lambda: mux_with_ffmpeg("mp3", "libmp3lame", True),
    "MP3, ID3v2.3": lambda: mux_with_ffmpeg("mp3", "libmp3lame", True, id3v2_version="3"),
    "MP3, APE": lambda: make_audio_file(CLIP, file_format="MP3") + make_ape_tag(),
    "M4A": lambda: mux_with_ffmpeg("mp4", "aac", True),
    "Matroska": lambda: mux_with_ffmpeg("matroska", "flac", True),
    "Opus": lambda: make_ogg("libopus"),
    "Ogg FLAC": lambda: make_ogg("flac"),
    "ADTS": lambda: make_id3_tag() + mux_with_ffmpeg("adts", "aac"),
    "FLAC behind ID3": lambda: make_id3_tag() + make_audio_file(CLIP, file_format="FLAC"),
    "WAV before APE": lambda: make_audio_file(CLIP) + make_ape_tag(),
    "smc": lambda: codec.encode(CLIP, 16_000, tags=TEXT | {"cover": COVER}).data,
}
WITHOUT_COVER = {
    "WAV": lambda: write_with_libsndfile("WAV"),
    "WAV, tags last": lambda: write_with_libsndfile("WAV", tags_after_audio=True),
    "ADPCM": lambda: write_with_libsndfile("WAV", "IMA_ADPCM"),
    "RF64": lambda: write_with_libsndfile("RF64"),
    "Vorbis": lambda: write_with_libsndfile("OGG"),
    "AIFF": lambda: mux_with_ffmpeg("aiff", "pcm_s16be", write_id3v2="1"),
    "CAF": lambda: mux_with_ffmpeg("caf", "pcm_s16le"),
    "WebM": lambda: mux_with_ffmpeg("webm", "libopus"),
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def encode_and_probe(data, *options):
    Path("in").write_bytes(data)
    assert main(["encode", "in", "out.smc", "-f", *options]) == 0
    return codec.probe("out.smc")


@pytest.mark.parametrize("kind", WITH_COVER | WITHOUT_COVER)
def test_encode_copies_tags(kind):
    metadata = encode_and_probe((WITH_COVER | WITHOUT_COVER)[kind]())
    assert metadata.tags == TEXT | ({"cover": COVER} if kind in WITH_COVER else {})
    assert metadata.duration_s == pytest.approx(1, abs=0.15)


def test_encode_reads_legacy_text_encodings():
    data = write_with_libsndfile("WAV").replace(b"Radio Test", b"Caf\xe9 \x93Sun\x94")
    assert encode_and_probe(data).tags["artist"] == "Café “Sun”"
    id3v1 = b"TAG" + b"Caf\xe9".ljust(124, b"\0") + b"\xff"
    assert encode_and_probe(make_audio_file(CLIP, file_format="MP3") + id3v1).tags == {
        "title": "Café"
    }


def test_tag_options_add_replace_and_remove(capsys):
    data = WITH_COVER["FLAC"]()
    Path("new.jpg").write_bytes(jpeg := make_picture("JPEG"))
    options = "--tag", "TITLE=a=b", "--tag", "comment=", "--tag", "Show=1", "--cover", "new.jpg"
    expected = {"title": "a=b", "artist": TEXT["artist"], "show": "1", "cover": jpeg}
    assert encode_and_probe(data, *options).tags == expected
    assert encode_and_probe(data, "--no-tags", "--tag", "a=b").tags == {"a": "b"}
    capsys.readouterr()
    for option, expected_error in ("--cover=in", "not a picture"), ("--tag==x", "a tag's name"):
        assert main(["encode", "in", "bad.smc", option]) == 1
        assert expected_error in capsys.readouterr().err


def test_tags_do_not_affect_audio_or_bit_rate():
    untagged, tagged = (
        codec.encode(CLIP, 16_000, tags=tags) for tags in (None, {"a": "b" * 9_000})
    )
    assert np.array_equal(codec.decode(untagged.data)[0], codec.decode(tagged.data)[0])
    assert untagged.summary.kbps == tagged.summary.kbps == codec.info(tagged.data)[0].kbps


@pytest.mark.parametrize("name", ["a.wav", "a.wav --float", "a.flac", "a.aiff", "a.aiff --float"])
@pytest.mark.parametrize("times", ["", "--start 0.9"])
def test_decode_writes_tags(name, times):
    large_picture = make_picture("JPEG") + bytes(300_001)
    tags = TEXT | {
        "my name": "x",
        "track": "3/9",
        "cover": large_picture,
        "picture: cover (back)": COVER,
    }
    Path("in.smc").write_bytes(codec.encode(CLIP[1:], 16_000, tags=tags).data)
    assert main(f"decode in.smc {name} {times}".split()) == 0
    name = name.split()[0]
    expected = codec.decode("in.smc", 0.9 if times else 0)[0]
    assert abs(soundfile.read(name)[0] - expected).max() < 2**-15
    with open_audio(Path(name)) as audio:
        assert audio.read_tags() == tags
        assert sum(map(len, audio.blocks)) == len(expected)
    if name != "a.aiff":  # where libsndfile does not read ID3
        assert soundfile.SoundFile(name).title == TEXT["title"]


def test_tags_pass_through_pipes():
    wav = subprocess.check_output([*SMDC, "decode", "-", "-"], input=WITH_COVER["smc"]())
    with wave.open(io.BytesIO(wav)) as reader:
        assert reader.getframerate() == 16_000
    data = subprocess.check_output([*SMDC, "encode", "-", "-"], input=wav)
    assert codec.probe(data).tags == TEXT | {"cover": COVER}


def test_info_escapes_control_characters_in_tags(capsys):
    tags = {"title": "\x1b]0;x\x07\r\n[red]\u202e\x9b日本", "lyrics": "la " * 999, "cover": b"?"}
    Path("in.smc").write_bytes(codec.encode(CLIP, 16_000, tags=tags).data)
    for info_options in [], ["--quick"]:
        assert main(["info", "in.smc", *info_options]) == 0
        stdout = capsys.readouterr().out
        assert r"title=\x1b]0;x\x07\r\n[red]\u202e\x9b日本" in stdout
        assert "(2,997 characters)" in stdout
        assert main(["info", "in.smc", "--json", *info_options]) == 0
        summary = json.loads(capsys.readouterr().out)
        assert (summary["tags"], summary["duration_s"]) == (
            tags | {"cover": {"picture_bytes": 1}},
            1,
        )
    assert main(["decode", "in.smc", "out.flac"]) == 0
    assert "omitted cover" in capsys.readouterr().err


def test_empty_value_removes_tag_under_any_alias():
    old_stream = codec.encode(CLIP, 16_000, tags={"comment-eng": "c", "tbpm": "9", "a": "b"}).data
    assert encode_and_probe(old_stream, "--tag", "comment=", "--tag", "BPM=").tags == {"a": "b"}


@pytest.mark.parametrize(
    ("channel_count", "options", "is_kept"),
    [(1, ["--mono"], True), (2, [], True), (2, ["--mono"], False), (6, [], False)],
)
def test_downmix_drops_loudness_gains(channel_count, options, is_kept):
    gains = {"replaygain_track_gain": "-3.00 dB", "replaygain_track_peak": "0.9", "itunnorm": "1"}
    data = make_audio_file(np.tile(CLIP[:4_000, None], channel_count)) + pack_wav_chunks(
        gains | TEXT
    )
    assert encode_and_probe(data, *options).tags == TEXT | (gains if is_kept else {})


def test_directory_run_encodes_video_containers():
    formats = {"mp4": "mp4", "mov": "mov", "mkv": "matroska", "ogv": "ogg", "3gp": "3gp"}
    Path("videos").mkdir()
    for suffix, container_format in formats.items():
        codec_name = "flac" if container_format == "ogg" else "aac"
        Path(f"videos/{suffix}.{suffix}").write_bytes(mux_with_ffmpeg(container_format, codec_name))
    assert main(["encode", "videos", "-o", "coded", "--jobs", "1"]) == 0
    assert {path.stem for path in Path("coded").iterdir()} == {*formats}
