"""Builds audio files for tests, including structures that no installed library writes."""

import io
import os
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from codec.io.audio.reading import open_audio

RATE_HZ = 16_000
SAMPLE_ENTRY_PATH = ("moov", "trak", "mdia", "minf", "stbl", "stsd")
TAG_LIST_PATH = ("moov", "udta", "meta", "ilst")


@contextmanager
def provide_input(path, data, input_type):
    """Make `data` readable at `path`. `input_type` is "file" or "pipe"."""
    path.unlink(missing_ok=True)
    if input_type == "file":
        path.write_bytes(data)
        yield
    else:
        os.mkfifo(path)
        with ThreadPoolExecutor() as pool:
            pool.submit(path.write_bytes, data)
            yield


def read_samples(path, data):
    """The downmixed samples of `data`, of shape (frames, 1 or 2)."""
    path.write_bytes(data)
    with open_audio(path) as audio:
        return np.concatenate([*audio.downmixed_blocks])


def encode_packets(track, samples):
    frame = av.AudioFrame.from_ndarray(
        np.asarray(samples, "f").reshape(1, -1), "flt", track.cctx.layout.name
    )
    frame.rate, frame.pts = track.cctx.rate, 0
    return [*track.encode(frame), *track.encode()]


def mux_audio(
    samples,
    container_format,
    codec_name,
    layout="mono",
    tags=None,
    *,
    rate_hz=RATE_HZ,
    track_count=1,
    **options,
):
    file = io.BytesIO()
    with av.open(file, "w", container_format, options=options) as container:
        tracks = [
            container.add_stream(codec_name, rate_hz, layout=layout) for _ in range(track_count)
        ]
        (tracks[0] if container_format == "ogg" else container).metadata.update(tags or {})
        for track in tracks:
            container.mux(encode_packets(track, samples))
    return file.getvalue()


def mux_video(samples, container_format, codec_name, shift_timestamp, video_start_s=0):
    """`shift_timestamp` maps an audio packet's time in seconds to the seconds added to it."""
    file = io.BytesIO()
    with av.open(file, "w", container_format) as container:
        video = container.add_stream("mpeg4", 5, width=16, height=16)
        track = container.add_stream(codec_name, RATE_HZ, layout="mono")
        container.start_encoding()
        packets = encode_packets(track, samples)
        for packet in packets:
            shift = round(shift_timestamp(packet.pts * packet.time_base) / packet.time_base)
            packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
        for index in range(30):
            frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            frame.pts, frame.time_base = 5 * video_start_s + index, Fraction(1, 5)
            packets += video.encode(frame)
        container.mux(
            sorted(packets + video.encode(), key=lambda packet: packet.dts * packet.time_base)
        )
    return file.getvalue()


def make_image(image_format="PNG", colour="red", size=(30, 20)):
    file = io.BytesIO()
    Image.new("RGB", size, colour).save(file, image_format)
    return file.getvalue()


def pack_syncsafe_size(body):
    return bytes(len(body) >> shift & 127 for shift in (21, 14, 7, 0))


def pack_id3(*frames, version=4, flags=0):
    body = b"".join(
        frame_id.encode()
        + (pack_syncsafe_size(data) if version == 4 else len(data).to_bytes(4))
        + bytes(2)
        + data
        for frame_id, data in frames
    )
    if flags & 0x80:  # unsynchronisation
        body = body.replace(b"\xff", b"\xff\0")
    return b"ID3" + bytes([version, 0, flags]) + pack_syncsafe_size(body) + body


def pack_box(name, body):
    return struct.pack(">I", len(body) + 8) + name.encode("latin-1") + body


def append_box(mp4, path, box):
    """Appends `box` to the box at `path`. The moov box must be the file's last."""
    data, offset = bytearray(mp4), mp4.rindex(b"moov")
    for name in path:
        offset = data.index(name.encode(), offset) - 4
        size = int.from_bytes(data[offset : offset + 4])
        data[offset : offset + 4] = (size + len(box)).to_bytes(4)
    return bytes(data[: offset + size] + box + data[offset + size :])


def pack_mp4_tag(name, *values, data_type=1):
    data = b"".join(pack_box("data", struct.pack(">II", data_type, 0) + value) for value in values)
    if len(name) == 4:
        return pack_box(name, data)
    header = pack_box("mean", bytes(4) + b"com.apple.iTunes")
    return pack_box("----", header + pack_box("name", bytes(4) + name.encode()) + data)


def compute_crc(data, polynomial, bit_count):
    crc = 0
    for byte in data:
        crc ^= byte << bit_count - 8
        for _ in range(8):
            crc = crc << 1 ^ (polynomial if crc >> bit_count - 1 else 0)
    return crc.to_bytes(bit_count // 8)


def pack_flac(integers, sample_bits, block_sizes, *, has_length=True, comment=None):
    """Verbatim subframes, and no MD5. `block_sizes` repeat; several make the size variable."""
    frame_count, channel_count = integers.shape
    is_variable, frames, start = len(block_sizes) > 1, [], 0
    size_code = {8: 1, 12: 2, 16: 4, 20: 5, 24: 6, 32: 7}.get(sample_bits, 0)
    while start < frame_count:
        block = integers[start : start + block_sizes[len(frames) % len(block_sizes)]]
        header = bytes([0xFF, 0xF8 | is_variable, 0x70, channel_count - 1 << 4 | size_code << 1])
        header += chr(start if is_variable else len(frames)).encode() + (len(block) - 1).to_bytes(2)
        bits = "".join(
            "00000010" + "".join(f"{value % 2**sample_bits:0{sample_bits}b}" for value in channel)
            for channel in block.T.tolist()
        )
        bits += "0" * (-len(bits) % 8)
        frame = header + compute_crc(header, 0x107, 8) + int(bits, 2).to_bytes(len(bits) // 8)
        frames.append(frame + compute_crc(frame, 0x18005, 16))
        start += len(block)
    fields = RATE_HZ << 44 | channel_count - 1 << 41 | sample_bits - 1 << 36
    info = struct.pack(
        ">HH6xQ16x", min(block_sizes), max(block_sizes), fields | frame_count * has_length
    )
    comments = struct.pack("<III", 0, 1, len(comment)) + comment if comment else bytes(8)
    return (
        b"fLaC\0\0\0\x22" + info + b"\x84" + len(comments).to_bytes(3) + comments + b"".join(frames)
    )
