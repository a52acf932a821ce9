"""Parses the chunk structure of RIFF, IFF (AIFF), W64 and CAF files."""

import re
from itertools import chain
from typing import Literal, NamedTuple

from codec.io.audio import channel_layouts
from codec.io.audio.parsing.span import Span
from codec.io.audio.parsing.tag_bounds import ID3V2_SIGNATURE, is_only_tags, strip_tags
from codec.io.audio.parsing.trailing_data import (
    starts_with_signature,
)
from codec.io.audio.source import (
    make_truncated_error,
)

_METADATA_SIGNATURES = (rb"LIST....INFO", rb"id3 ....ID3", rb"ID3 ....ID3", ID3V2_SIGNATURE)
_MAX_METADATA_BYTES = 2**23
METADATA_CHUNKS = (b"LIST", b"id3 ", b"ID3 ", b"cue ", b"bext", b"iXML")


def is_placeholder_size(size: int) -> bool:
    """Whether `size` means unknown.

    ffmpeg, SoX, arecord and GStreamer write sizes at or just under 2 or 4 GB to a pipe.
    """
    return size == 0 or -size % 2**31 <= 2**16 or 0 <= size - 0x7F000000 <= 8 or size >= 2**62


class ChunkFormat(NamedTuple):
    """The layout of the chunk headers in a RIFF-like format."""

    first_offset: int
    byte_order: Literal["big", "little"]
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    counted_header_bytes: int = 0  # included in each size

    def read_extent(self, span: Span, offset: int) -> tuple[int, int]:
        """Return the offset and the size of the body of the chunk at `offset`."""
        size = span.read_uint(offset + self.name_bytes, self.size_bytes, self.byte_order)
        return offset + self.name_bytes + self.size_bytes, max(size - self.counted_header_bytes, 0)

    def find(self, span: Span, *names: bytes) -> tuple[int, int] | None:
        """Return the body's offset and size for the first chunk with one of `names`."""
        offset = self.first_offset
        while offset < span.size:
            start, size = self.read_extent(span, offset)
            if span.read(offset, 4) in names:
                return start, size
            offset = start + size + -size % self.alignment
        return None

    def read(self, span: Span, *names: bytes) -> bytes:
        start, size = self.find(span, *names) or (0, 0)
        return span.read(start, min(size, channel_layouts.MAX_HEADER_BYTES))

    def find_samples(self, span: Span) -> tuple[int, int]:
        if not (chunk := self.find(span, b"data", b"SSND", b"BODY")):
            raise make_truncated_error(0)
        return chunk

    def skip_chunks(self, span: Span) -> int:
        """Return the offset after the chunks at the start of `span`, which may be unpadded."""
        end = 0
        while name := re.match(rb"(\x00{0,7})([ -~]{4})", span.read(end, 11)):
            if starts_with_signature(span.slice(end)) or is_only_tags(span.slice(end)):
                break
            start, size = self.read_extent(span, end + len(name[1]))
            if start + size > span.size:
                return span.size if name[2] in METADATA_CHUNKS else end
            end = start + size
        return end


RIFF = ChunkFormat(12, "little")
IFF = ChunkFormat(12, "big")
W64 = ChunkFormat(40, "little", name_bytes=16, size_bytes=8, alignment=8, counted_header_bytes=24)
CAF = ChunkFormat(8, "big", size_bytes=8, alignment=1)


def strip_metadata(span: Span) -> Span:
    """Remove the trailing chunks and tags from `span`, which holds samples of unknown size."""
    search_start = max(span.size - _MAX_METADATA_BYTES, 0)
    matches = (span.find_all(signature, search_start) for signature in _METADATA_SIGNATURES)
    for offset in sorted(chain.from_iterable(matches)):
        trailing_data = span.slice(offset)
        if is_only_tags(trailing_data.slice(RIFF.skip_chunks(trailing_data))):
            return strip_tags(span.slice(0, offset))
    return strip_tags(span)
