"""Tags keep their values and picture types, under each format's standard names."""

import base64
import io
import struct

import av
import numpy as np
import pytest
from audio_builders import (
    TAG_LIST_PATH,
    append_box,
    encode_packets,
    make_image,
    mux_audio,
    pack_id3,
    pack_mp4_tag,
)
from support import make_audio_file, make_tone
from tinytag import TinyTag

from codec.io.audio.metadata.names import TAG_FIELDS
from codec.io.audio.reading import open_audio
from codec.io.audio.writers.pcm import SampleFormat
from codec.io.audio.writing import write_audio
from smd.errors import InputError

TONE = make_tone(seconds=0.25)
MP3, WAV = make_audio_file(TONE, file_format="MP3"), make_audio_file(TONE)
OUTPUT_SUFFIXES = [".flac", ".wav", ".aiff"]
IMAGE_FORMATS = ["JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP", "TIFF", "JPEG2000"]


@pytest.fixture
def read_tags(tmp_path):
    def read_from_bytes(data):
        (tmp_path / "in").write_bytes(data)
        with open_audio(tmp_path / "in") as audio:
            tags = audio.read_tags()
            assert sum(map(len, audio.blocks)) >= len(TONE)
            return tags

    return read_from_bytes


@pytest.fixture
def write_tags(tmp_path):
    def write_to_bytes(suffix, tags):
        with (path := tmp_path / f"out{suffix}").open("wb") as file:
            write_audio(file, path, [np.float32(TONE)], SampleFormat(16_000, 1, False), tags)
        return path.read_bytes()

    return write_to_bytes


def pack_apic(type_number, image, mime_type="image/png"):
    return "APIC", b"\0" + mime_type.encode() + bytes([0, type_number, 0]) + image


ID3_CARRIERS = {
    "MP3": lambda tag: tag + MP3,
    "appended": lambda tag: MP3 + tag[:5] + b"\x10" + tag[6:] + b"3DI\4\0\x10" + tag[6:10],
    "FLAC": lambda tag: tag + make_audio_file(TONE, file_format="FLAC"),
    "WAV chunk": lambda tag: WAV + struct.pack("<4sI", b"id3 ", len(tag)) + tag,
}


@pytest.mark.parametrize("carrier", ID3_CARRIERS)
def test_id3_names_and_multiple_values(read_tags, carrier):
    tag = pack_id3(
        ("TPE1", "\3A\0B\0Ç".encode()),
        ("TCOM", b"\1" + "X".encode("utf-16") + bytes(2) + "Y".encode("utf-16")),
        ("TCON", b"\3Pop\0Jazz"),
        ("TRCK", b"\3A1"),
        ("COMM", b"\3eng\0hello"),
        ("COMM", b"\3deu\0hallo"),
        ("COMM", b"\3engiTunNORM\0 00000100"),
        ("USLT", b"\3engverse\0la la"),
        ("TBPM", b"\x03120"),
        ("TSRC", b"\3USABC2700001"),
        ("TPE3", b"\3Maestro"),
        ("TEXT", b"\3Poet"),
        ("TXXX", b"\3MOODS\0calm\0slow"),
    )
    assert read_tags(ID3_CARRIERS[carrier](tag)) == {
        "artist": "A;B;Ç",
        "composer": "X;Y",
        "genre": "Pop;Jazz",
        "track": "A1",
        "comment": "hello;hallo",
        "itunnorm": " 00000100",
        "lyrics": "la la",
        "bpm": "120",
        "isrc": "USABC2700001",
        "conductor": "Maestro",
        "lyricist": "Poet",
        "moods": "calm;slow",
    }


def test_artist_and_artists_not_merged(read_tags):
    tag = pack_id3(("TPE1", b"\3A feat. B"), ("TXXX", b"\3ARTISTS\0A\0B"))
    assert read_tags(tag + MP3) == {"artist": "A feat. B", "artists": "A;B"}
    comments = {"ARTIST": "A feat. B", "ARTISTS": "A;B"}
    assert read_tags(mux_audio(TONE, "flac", "flac", tags=comments))["artists"] == "A;B"


def test_related_fields_not_merged(read_tags, write_tags):
    tags = {
        "artist": "A",
        "author": "B",
        "date": "2027-01-08",
        "year": "2027",
        "lyrics-source": "C",
    }
    for suffix in OUTPUT_SUFFIXES:
        assert read_tags(write_tags(suffix, tags)) == tags
    wav = write_tags(".wav", {"title": "Café"}).replace("é".encode(), b"\xe9\0", 1)  # in INFO
    assert read_tags(wav) == {"title": "Café"}


def test_unsynchronised_id3(read_tags):
    image = make_image("JPEG")
    frames = ("TIT2", b"\1" + "Title".encode("utf-16")), pack_apic(3, image, "image/jpeg")
    tag = pack_id3(*frames, version=3, flags=0x80)
    assert read_tags(tag + MP3) == {"title": "Title", "cover": image}


def test_mp4_names_and_multiple_values(read_tags):
    image = make_image("GIF")
    boxes = [
        pack_mp4_tag("©ART", b"A", b"B"),
        pack_mp4_tag("tmpo", (120).to_bytes(2), data_type=21),
        pack_mp4_tag("soar", b"A, The"),
        pack_mp4_tag("MOODS", b"calm", b"slow"),
        pack_mp4_tag("covr", image, data_type=12),
    ]
    data = append_box(mux_audio(TONE, "ipod", "aac"), TAG_LIST_PATH, b"".join(boxes))
    expected = {"artist": "A;B", "bpm": "120", "artistsort": "A, The", "moods": "calm;slow"}
    assert read_tags(data) == expected | {"cover": image}


def test_ape_names_and_multiple_values(read_tags):
    items = {b"Artist": b"A\0B", b"Year": b"1999", b"Album Artist": b"C"}
    body = b"".join(
        struct.pack("<II", len(value), 0) + name + b"\0" + value for name, value in items.items()
    )
    footer = b"APETAGEX" + struct.pack("<IIII8x", 2000, len(body) + 32, len(items), 0)
    id3v1 = b"TAG" + b"Title".ljust(30, b"\0") + b"A".ljust(94, b"\0") + b"\xff"
    expected = {"title": "Title", "artist": "A;B", "date": "1999", "album_artist": "C"}
    assert read_tags(MP3 + body + footer + id3v1) == expected


def test_r128_gains_become_replaygain(read_tags):
    comments = {"R128_TRACK_GAIN": "-2688", "R128_ALBUM_GAIN": "0"}
    assert read_tags(mux_audio(TONE, "ogg", "libopus", tags=comments)) == {
        "replaygain_track_gain": "-5.50 dB",
        "replaygain_album_gain": "+5.00 dB",
    }


@pytest.mark.parametrize("suffix", OUTPUT_SUFFIXES)
def test_standard_names_round_trip(read_tags, write_tags, suffix):
    tags = {
        name: f"the {name}" for name in TAG_FIELDS.keys() - {"encoder", "tracktotal", "disctotal"}
    }
    tags |= {"date": "2027-01-08", "replaygain_track_gain": "-3.00 dB", "itunnorm": " 00000100"}
    assert read_tags(write_tags(suffix, tags)) == tags


def test_output_normalises_legacy_names(write_tags):
    tags = {"comment-eng": "c", "lyrics-eng": "l", "tbpm": "9", "tsrc": "i", "album_artist": "a"}
    tags |= {"track": "3", "tracktotal": "9", "comment-itunsmpb-eng": "stale"}
    flac, aiff = write_tags(".flac", tags), write_tags(".aiff", tags)
    for comment in "COMMENT=c", "LYRICS=l", "BPM=9", "ISRC=i", "ALBUMARTIST=a", "TRACKNUMBER=3":
        assert struct.pack("<I", len(comment)) + comment.encode() in flac
    frames = [("COMM", b"\3XXX\0c"), ("USLT", b"\3XXX\0l"), ("TBPM", b"\x039"), ("TSRC", b"\3i")]
    assert pack_id3(*frames, ("TPE2", b"\3a"), ("TRCK", b"\x033/9")) in aiff
    assert b"stale" not in flac


def test_flac_rejects_non_ascii_name(read_tags, write_tags):
    with pytest.raises(InputError, match=r"FLAC cannot hold the tag 'größe'.*\.wav"):
        write_tags(".flac", {"größe": "1"})
    assert read_tags(write_tags(".wav", {"größe": "1"})) == {"größe": "1"}


@pytest.mark.parametrize("image_format", IMAGE_FORMATS)
def test_cover_image_formats(read_tags, write_tags, image_format):
    image, mime_type = make_image(image_format), f"image/{image_format.lower()}"
    block = struct.pack(">II", 3, len(mime_type)) + mime_type.encode()
    block += struct.pack(">6I", 0, 30, 20, 24, 0, len(image)) + image
    matroska = io.BytesIO()
    with av.open(matroska, "w", "matroska") as container:
        track = container.add_stream("flac", 16_000, layout="mono")
        container.add_attachment("cover.img", mime_type, image)
        container.mux(encode_packets(track, TONE))
    comments = {"METADATA_BLOCK_PICTURE": base64.b64encode(block).decode()}
    for data in (
        pack_id3(pack_apic(3, image, mime_type)) + MP3,
        mux_audio(TONE, "ogg", "libopus", tags=comments),
        matroska.getvalue(),
        *(write_tags(suffix, {"cover": image}) for suffix in OUTPUT_SUFFIXES),
    ):
        assert read_tags(data) == {"cover": image}


@pytest.mark.parametrize("suffix", OUTPUT_SUFFIXES)
def test_picture_types_round_trip(read_tags, write_tags, suffix):
    frames = [
        pack_apic(type_number, make_image(colour=(index, 0, 0), size=(32, 32)))
        for index, type_number in enumerate([*range(21), 3])
    ]
    source = pack_id3(*frames) + MP3
    expected, actual = (
        {
            type_name: [image.data for image in images]
            for type_name, images in TinyTag.get(file_obj=io.BytesIO(data), image=True)
            .images.as_dict()
            .items()
        }
        for data in (source, write_tags(suffix, read_tags(source)))
    )
    assert len(expected) == 21
    assert actual == expected
