"""Writes AIFF with libsndfile, and appends an ID3 chunk."""

import os
import struct
from collections.abc import Iterable
from typing import BinaryIO

import soundfile

from codec.bitstream.container.tag_block import Tags
from codec.io.audio.metadata.writing import pack_aiff_chunk
from codec.io.audio.writers.pcm import SampleFormat, convert_to_pcm16
from smd.dsp.jit import Floats
from smd.errors import InputError

MAX_AIFF_BYTES = 2**31 - 2**16  # sizes are signed, and larger ones are read as placeholders


def write_aiff(
    file: BinaryIO, blocks: Iterable[Floats], sample_format: SampleFormat, tags: Tags
) -> None:
    tag_chunk = pack_aiff_chunk(tags) if tags else b""
    rate_hz, channel_count, as_float = sample_format
    subtype = "FLOAT" if as_float else "PCM_16"
    with soundfile.SoundFile(
        os.dup(file.fileno()), "w", rate_hz, channel_count, subtype, format="AIFF"
    ) as sound:
        for block in blocks:
            sound.write(block if as_float else convert_to_pcm16(block))
            if os.fstat(file.fileno()).st_size + len(tag_chunk) > MAX_AIFF_BYTES:
                raise InputError(
                    "the audio is too long for AIFF, whose limit is 2 GB; write .wav or .flac"
                )
    if tag_chunk:
        size = file.seek(0, os.SEEK_END) + file.write(tag_chunk)
        file.seek(0)
        file.write(struct.pack(">4sI", b"FORM", size - 8))
