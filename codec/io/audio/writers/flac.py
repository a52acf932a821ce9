"""Writes FLAC with FFmpeg's encoder, but not its muxer: see metadata/writing.py."""

from collections.abc import Iterable
from typing import BinaryIO

import av
import numpy as np

from codec.bitstream.container.tag_block import Tags
from codec.io.audio.metadata.writing import pack_flac_blocks

_STREAMINFO_PREFIX = b"fLaC\x00\x00\x00\x22"


def write_flac(
    file: BinaryIO, blocks: Iterable[np.ndarray], rate_hz: int, channel_count: int, tags: Tags
) -> int:
    """Write int16 `blocks` of shape (frames, `channel_count`). Return the frame count."""
    layout = ("mono", "stereo")[channel_count - 1]
    encoder = av.CodecContext.create("flac", "w")
    encoder.sample_rate, encoder.layout, encoder.format = rate_hz, layout, "s16"
    encoder.open()
    start = file.tell() if file.seekable() else None
    file.write(_STREAMINFO_PREFIX + (encoder.extradata or b"") + pack_flac_blocks(tags))
    frame_count = 0
    for block in filter(len, blocks):
        frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), "s16", layout)
        frame.rate, frame.pts = rate_hz, frame_count
        file.writelines(map(bytes, encoder.encode(frame)))
        frame_count += len(block)
    last_packets = encoder.encode(None)
    file.writelines(map(bytes, last_packets))
    # The last packet carries STREAMINFO with the final length and MD5.
    if start is not None and last_packets:
        file.seek(start + len(_STREAMINFO_PREFIX))
        file.write(bytes(last_packets[-1].get_sidedata("new_extradata")))
    return frame_count
