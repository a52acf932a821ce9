"""Decodes an .smc stream as audio input."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from itertools import chain

from codec.api.excerpts import Excerpt
from codec.api.reading import make_source, read_chunks, scan_stream
from codec.bitstream.container.format import CorruptStreamError
from codec.io.audio.source import Audio, Parts
from smd.dsp.jit import Floats
from smd.errors import InputError


@contextmanager
def _suggest_salvage() -> Iterator[None]:
    try:
        yield
    except CorruptStreamError as error:
        raise InputError(f"{error}; smdc decode --salvage recovers the rest") from None


def _decode_blocks(excerpt: Excerpt) -> Iterator[Floats]:
    with _suggest_salvage():
        for block in excerpt:
            yield block if block.ndim == 2 else block[:, None]


def read_parts(file: BufferedReader, prefix: bytes) -> Parts:
    """Decode `file`, from which `prefix` has been read. A pipe is decoded incrementally."""
    frame_count = None
    if file.seekable():
        file.seek(-len(prefix), os.SEEK_CUR)
        source = make_source(file)
        with _suggest_salvage():
            frame_count = scan_stream(source).frames
    else:
        source = chain([prefix], read_chunks(make_source(file)))
    blocks = _decode_blocks(excerpt := Excerpt(source))
    first_block, decoder = next(blocks), excerpt.decoder
    assert decoder.rate
    tags = excerpt.tags
    yield Audio(
        decoder.rate,
        first_block.shape[1],
        frame_count,
        chain([first_block], blocks),
        read_tags=tags.copy,
    )
