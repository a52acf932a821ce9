"""Every channel layout that a header declares gets its own downmix, or an error."""

import io
import struct

import av
import numpy as np
import pytest
from audio_builders import (
    SAMPLE_ENTRY_PATH,
    append_box,
    compute_crc,
    encode_packets,
    mux_audio,
    pack_box,
    pack_flac,
    read_samples,
)
from support import make_audio_file, make_tone

from smd.errors import InputError

TONE = make_tone(seconds=0.25, peak=0.4)
HALF_POWER = 0.5**0.5
B_FORMAT_RIGHT, AMBIX_RIGHT = [HALF_POWER, 0, -1, 0], [1, -1, 0, 0]  # a source at hard right
PCM_GUID = bytes.fromhex("0100000000001000800000aa00389b71")
B_FORMAT_GUID = bytes.fromhex("010000002107d3118644c8c1ca000000")


@pytest.fixture
def measure_gains(tmp_path):
    """The tone's left and right gain in the downmix of a file."""
    return lambda data: TONE @ read_samples(tmp_path / "in", data)[: len(TONE)] / (TONE @ TONE)


def assert_only_right(gains):
    assert abs(gains[0]) < 0.03
    assert gains[1] > 0.25


def make_wav(channel_gains, mask=0, guid=PCM_GUID):
    data = make_audio_file(np.outer(TONE, channel_gains), file_format="WAVEX")
    offset = data.index(PCM_GUID)
    return data[: offset - 4] + struct.pack("<I", mask) + guid + data[offset + 16 :]


def pack_core_audio_layout(tag, channel_count, labels=(), bitmap=0):
    descriptions = b"".join(struct.pack(">I16x", label) for label in labels)
    return struct.pack(">HHII", tag, channel_count * (tag > 1), bitmap, len(labels)) + descriptions


def make_core_audio_file(container_format, channel_gains, tag, **fields):
    samples = np.outer(TONE, channel_gains)
    layout = pack_core_audio_layout(tag, len(channel_gains), **fields)
    if container_format == "MOV":
        data = mux_audio(samples, "mov", "pcm_s16be", f"{len(channel_gains)} channels")
        data = data.replace(b"chan", b"free")
        path = (*SAMPLE_ENTRY_PATH, "twos" if len(channel_gains) <= 2 else "lpcm")
        return append_box(data, path, pack_box("chan", bytes(4) + layout))
    data = make_audio_file(samples, file_format=container_format)
    if container_format == "CAF":
        return data[:52] + struct.pack(">4sQ", b"chan", len(layout)) + layout + data[52:]
    offset = data.index(b"SSND")
    body = data[8:offset] + struct.pack(">4sI", b"CHAN", len(layout)) + layout + data[offset:]
    return struct.pack(">4sI", b"FORM", len(body)) + body


@pytest.mark.parametrize(
    "channel_gains",
    [[HALF_POWER, -1], B_FORMAT_RIGHT[:3], B_FORMAT_RIGHT, [*B_FORMAT_RIGHT, -1, 0]],
    ids=len,
)
def test_b_format_wav(measure_gains, channel_gains):
    assert_only_right(measure_gains(make_wav(channel_gains, guid=B_FORMAT_GUID)))


def test_b_format_keeps_every_direction(measure_gains):
    for azimuth in np.radians(range(0, 360, 45)):
        channel_gains = [HALF_POWER, np.cos(azimuth), np.sin(azimuth), 0]
        expected = (1 + np.sin(azimuth) * np.array([1, -1])) / (1 + 2**0.5)
        actual = measure_gains(make_wav(channel_gains, guid=B_FORMAT_GUID))
        np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("mask", "channel_gains"),
    [(0x3, [0, 0, 0, 1]), (0xC, [1, 0]), (0x107, [0, 0, 1, 0])],
    ids=["unassigned channel", "centre and LFE", "4.0"],
)
def test_channel_mask_centres_non_lateral_channels(measure_gains, mask, channel_gains):
    comment = f"WAVEFORMATEXTENSIBLE_CHANNEL_MASK=0x{mask:04X}"
    samples = np.outer(TONE, channel_gains)
    tags = dict([comment.split("=")])
    for data in (
        make_wav(channel_gains, mask),
        pack_flac(np.int32(samples * 2**15), 16, [4_096], comment=comment.encode()),
        pack_flac(np.int32(samples * 2**11), 12, [4_096], comment=comment.encode()),
        mux_audio(samples, "ogg", "flac", "stereo" if mask == 0xC else "quad", tags),
    ):
        left, right = measure_gains(data)
        assert left == pytest.approx(right)
        assert left > 0.2


def test_stereo_mask_leaves_channels_unchanged(measure_gains):
    for mask in 0, 0x1, 0x3, 0x30, 0x600:
        np.testing.assert_allclose(measure_gains(make_wav([0, 1], mask)), [0, 1], atol=1e-3)


@pytest.mark.parametrize("container_format", ["CAF", "AIFF", "MOV"])
@pytest.mark.parametrize(
    ("tag", "channel_gains", "fields"),
    [
        pytest.param(107, B_FORMAT_RIGHT, {}, id="B-format"),
        pytest.param(190, AMBIX_RIGHT, {}, id="ACN SN3D"),
        pytest.param(191, [1, -(3**0.5), 0, 0], {}, id="ACN N3D"),
        pytest.param(124, [0, 0, 1, 0, 0, 0], {}, id="C L R Ls Rs LFE"),
        pytest.param(0, [1, 0, 0], {"labels": [2, 3, 1]}, id="descriptions"),
        pytest.param(0, B_FORMAT_RIGHT, {"labels": [200, 201, 202, 203]}, id="W X Y Z"),
        pytest.param(1, [0, 0, 1], {"bitmap": 0x34}, id="bitmap"),
    ],
)
def test_core_audio_layouts(measure_gains, container_format, tag, channel_gains, fields):
    data = make_core_audio_file(container_format, channel_gains, tag, **fields)
    assert_only_right(measure_gains(data))


@pytest.mark.parametrize("container_format", ["CAF", "AIFF", "MOV"])
def test_mid_side_and_swapped_stereo(measure_gains, container_format):
    assert_only_right(measure_gains(make_core_audio_file(container_format, [1, -1], 104)))
    swapped = make_core_audio_file(container_format, [1, 0], 0, labels=[2, 1])
    assert_only_right(measure_gains(swapped))


@pytest.mark.parametrize("container_format", ["CAF", "AIFF", "MOV"])
def test_unknown_layout_rejected(measure_gains, container_format):
    with pytest.raises(InputError, match=r"channel layout \(Core Audio tag 999\)"):
        measure_gains(make_core_audio_file(container_format, [1, 0, 0], 999))


@pytest.mark.parametrize(
    ("container_format", "codec_name"),
    [("caf", "alac"), ("ipod", "alac"), ("mp4", "aac"), ("matroska", "flac"), ("ogg", "libopus")],
)
def test_5_1_channel_order_per_codec(measure_gains, container_format, codec_name):
    samples = np.outer(np.tile(TONE, 4), [0, 1, 0, 0, 0, 0])
    assert_only_right(measure_gains(mux_audio(samples, container_format, codec_name, "5.1")))


def test_ambisonic_mp4(measure_gains):
    data = mux_audio(np.outer(TONE, AMBIX_RIGHT), "mp4", "aac", "4.0")
    box = pack_box("SA3D", struct.pack(">BBIBBI4I", 0, 0, 1, 0, 0, 4, 0, 1, 2, 3))
    assert_only_right(measure_gains(append_box(data, (*SAMPLE_ENTRY_PATH, "mp4a"), box)))


def make_opus(container_format, channel_gains, mapping_family):
    """libopus codes discrete channels; the header then gets another family."""
    file = io.BytesIO()
    with av.open(file, "w", container_format) as container:
        layout, options = f"{len(channel_gains)} channels", {"mapping_family": "255"}
        track = container.add_stream("libopus", 48_000, options, layout=layout)
        container.mux(encode_packets(track, np.outer(make_tone(48_000, peak=0.4), channel_gains)))
        mapping = track.cctx.extradata[18:]
    data = file.getvalue().replace(mapping, bytes([mapping_family]) + mapping[1:], 1)
    if container_format == "ogg":
        page = data[:22] + bytes(4) + data[26 : data.index(b"OggS", 4)]
        return data[:22] + compute_crc(page, 0x104C11DB7, 32)[::-1] + data[26:]
    return data


@pytest.mark.parametrize("container_format", ["ogg", "webm", "mp4"])
@pytest.mark.parametrize("channel_gains", [AMBIX_RIGHT, [*AMBIX_RIGHT, 0, 0], [0, 0, 0, 0, 0, 1]])
def test_ambisonic_opus(tmp_path, container_format, channel_gains):
    """The last two of six channels are head-locked stereo."""
    samples = read_samples(tmp_path / "in", make_opus(container_format, channel_gains, 2))
    assert_only_right(samples.std(axis=0) / TONE.std())


@pytest.mark.parametrize("container_format", ["ogg", "webm"])
def test_opus_demixing_matrix_rejected(tmp_path, container_format):
    with pytest.raises(InputError, match="channel mapping family 3"):
        read_samples(tmp_path / "in", make_opus(container_format, AMBIX_RIGHT, 3))


def test_concatenated_layout_change_rejected(measure_gains):
    with pytest.raises(InputError, match=r"channel layout changes at 0\.250 s"):
        measure_gains(make_wav(AMBIX_RIGHT, 0x33) + make_wav(AMBIX_RIGHT, 0x107))
