"""Gapless information, and the timeline of a video."""

import io
import struct
from collections import deque

import av
import numpy as np
import pytest
from audio_builders import (
    RATE_HZ,
    TAG_LIST_PATH,
    append_box,
    mux_audio,
    mux_video,
    pack_box,
    pack_id3,
    pack_mp4_tag,
    read_samples,
)
from scipy.signal import correlate
from support import make_audio_file, measure_snr_db, read_programme

from codec.io.audio.backends.timeline import Edit, apply_edits
from codec.io.audio.reading import open_audio
from smd.errors import InputError

CLIP = read_programme(5, 8)[:-123]
VIDEO_FORMATS = [("mp4", "aac"), ("matroska", "aac"), ("matroska", "libopus"), ("mov", "alac")]


@pytest.fixture
def read_mono(tmp_path):
    return lambda data: read_samples(tmp_path / "in", data)[:, 0]


def format_itunsmpb(delay_frames, frame_count=None):
    return (
        f" 00000000 {delay_frames:08X} 00000200 {frame_count or len(CLIP):016X} 00000000".encode()
    )


def pack_gapless_id3(delay_frames, frame_id="COMM", frame_count=None):
    prefix = b"\0eng" if frame_id == "COMM" else b"\0"
    return pack_id3((frame_id, prefix + b"iTunSMPB\0" + format_itunsmpb(delay_frames, frame_count)))


def assert_is_clip(samples):
    assert len(samples) == len(CLIP)
    assert measure_snr_db(CLIP, samples) > 10


def find_offset_s(excerpt, samples, rate_hz):
    samples = samples[:: rate_hz // RATE_HZ]
    return correlate(samples, excerpt, "valid").argmax() / RATE_HZ


@pytest.mark.parametrize("frame_id", ["COMM", "TXXX"])
@pytest.mark.parametrize("delay_frames", [576, 1_105], ids=["encoder's delay", "total delay"])
def test_itunsmpb_trims_mp3(read_mono, tmp_path, frame_id, delay_frames):
    data = pack_gapless_id3(delay_frames, frame_id)
    data += mux_audio(CLIP, "mp3", "libmp3lame", write_xing="0", id3v2_version="0")
    for samples in np.split(read_mono(data + data), 2):
        assert_is_clip(samples)
    with open_audio(tmp_path / "in") as audio:
        assert audio.read_tags() == {}


def test_itunsmpb_trims_adts(read_mono):
    assert_is_clip(read_mono(pack_gapless_id3(1_024) + mux_audio(CLIP, "adts", "aac")))


def test_stale_itunsmpb_in_mp3_ignored(read_mono):
    with_header = make_audio_file(CLIP, file_format="MP3")
    assert_is_clip(read_mono(pack_gapless_id3(2_112) + with_header))
    bare = mux_audio(CLIP, "mp3", "libmp3lame", write_xing="0", id3v2_version="0")
    for frame_count in 9_000, 900_000:
        actual = read_mono(pack_gapless_id3(576, frame_count=frame_count) + bare)
        np.testing.assert_array_equal(actual, read_mono(bare))


@pytest.mark.parametrize(
    ("use_editlist", "delay_frames", "prefix_frames"),
    [("0", 1_024, 0), ("0", 2_112, 1_088), ("1", 1_024, 0), ("1", 2_112, 0)],
    ids=["tag", "Apple's delay", "tag and edit list", "stale tag and edit list"],
)
def test_itunsmpb_trims_m4a(read_mono, use_editlist, delay_frames, prefix_frames):
    samples = np.r_[np.zeros(prefix_frames), CLIP]
    data = mux_audio(samples, "ipod", "aac", use_editlist=use_editlist)
    tag = pack_mp4_tag("iTunSMPB", format_itunsmpb(delay_frames))
    assert_is_clip(read_mono(append_box(data, TAG_LIST_PATH, tag)))


@pytest.mark.parametrize("container_format", ["matroska", "mp4"])
@pytest.mark.parametrize("codec_name", ["aac", "libmp3lame"])
def test_codec_delay_and_edit_lists_trim(read_mono, container_format, codec_name):
    assert_is_clip(read_mono(mux_audio(CLIP, container_format, codec_name)))


def test_caf_packet_table_trims(read_mono):
    with av.open(io.BytesIO(mux_audio(CLIP, "ipod", "aac"))) as container:
        packets = [bytes(packet) for packet in container.demux() if packet.size]
        config = container.streams.audio[0].cctx.extradata[:2]
    padding_frames = 1_024 * len(packets) - 1_024 - len(CLIP)
    sizes = b"".join(bytes([128 | len(packet) >> 7, len(packet) & 127]) for packet in packets)
    chunks = {
        b"desc": struct.pack(">d4s5I", RATE_HZ, b"aac ", 0, 0, 1_024, 1, 0),
        b"kuki": bytes.fromhex("038080801c0000000480808014401500000000000000000000000580808002")
        + config,
        b"pakt": struct.pack(">QQII", len(packets), len(CLIP), 1_024, padding_frames) + sizes,
        b"data": bytes(4) + b"".join(packets),
    }
    body = b"".join(name + len(chunk).to_bytes(8) + chunk for name, chunk in chunks.items())
    assert_is_clip(read_mono(b"caff\0\1\0\0" + body))


def test_edit_list_splices_and_empty_edits(read_mono):
    data = mux_audio(CLIP, "mp4", "alac").replace(b"edts", b"free")
    timescale_hz = int.from_bytes(data[data.index(b"mvhd") + 16 :][:4])
    edits = [(1, 100), (2, -1), (1, 20_000)]  # seconds, and the first sample
    table = b"".join(
        struct.pack(">IiI", duration_s * timescale_hz, start, 1 << 16)
        for duration_s, start in edits
    )
    box = pack_box("edts", pack_box("elst", struct.pack(">II", 0, len(edits)) + table))
    expected = np.r_[CLIP[100:16_100], np.zeros(32_000), CLIP[20_000:36_000]]
    np.testing.assert_array_equal(read_mono(append_box(data, ("moov", "trak"), box)), expected)


@pytest.mark.parametrize(("container_format", "codec_name"), VIDEO_FORMATS)
@pytest.mark.parametrize(
    ("video_start_s", "audio_start_s", "gap_s"),
    [(0, 0, 0), (0, 2, 0), (0, 0, 2), (10, 11, 0), (10, 12, 1)],
)
def test_audio_aligned_with_video_timeline(
    tmp_path, container_format, codec_name, video_start_s, audio_start_s, gap_s
):
    def shift_timestamp(time_s):
        return audio_start_s + gap_s * (time_s > 1.5)

    data = mux_video(CLIP, container_format, codec_name, shift_timestamp, video_start_s)
    samples = read_samples(tmp_path / "in", data)[:, 0]
    rate_hz, offset_s = (
        48_000 if codec_name == "libopus" else RATE_HZ,
        audio_start_s - video_start_s,
    )
    assert find_offset_s(CLIP[:16_000], samples, rate_hz) == pytest.approx(offset_s, abs=0.002)
    assert find_offset_s(CLIP[32_000:47_000], samples, rate_hz) == pytest.approx(
        offset_s + gap_s + 2, abs=0.002
    )


def test_timestamp_jitter_changes_no_sample(read_mono):
    def add_jitter(time_s):
        return 0.015 * np.sin(20 * float(time_s)) * (time_s > 0.5)

    expected = read_mono(mux_video(CLIP, "matroska", "aac", lambda _: 0))
    np.testing.assert_array_equal(
        read_mono(mux_video(CLIP, "matroska", "aac", add_jitter)), expected
    )


def test_overlapping_timestamps_stay_in_sync(read_mono):
    samples = read_mono(mux_video(CLIP, "matroska", "aac", lambda time_s: -max(time_s, 0) / 10))
    assert len(samples) / RATE_HZ == pytest.approx(0.9 * len(CLIP) / RATE_HZ, abs=0.06)


def test_excessive_gap_rejected(read_mono):
    with pytest.raises(InputError, match="timestamps jump by 90000 s"):
        read_mono(mux_video(CLIP, "matroska", "aac", lambda time_s: 90_000 * (time_s > 1)))


@pytest.mark.parametrize("block_count", [1, 3, 10])
def test_edits_do_not_depend_on_block_boundaries(block_count):
    blocks = iter(np.array_split(np.arange(1, 11)[:, None], block_count))
    edits = deque([Edit(0, -2), Edit(3, 2), Edit(5, -4)])
    assert np.concatenate([*apply_edits(blocks, edits, 1)]).ravel().tolist() == [3, 0, 0, 4, 5, 10]
