"""Finds the bounds of the ID3, APE and Lyrics3 tags that may surround audio of any format."""

import re

from codec.io.audio.parsing.span import Span

ID3V2_SIGNATURE = rb"ID3[\x02-\x04]\x00.[\x00-\x7f]{4}"
_APE_HEADER_BYTES = 32  # the footer has the same size
_MAX_LYRICS3V1_BYTES = 5_120


def _parse_id3v2_size(header: bytes) -> int:
    """Return a tag's total bytes from its header or footer, which differ only in the identifier."""
    has_footer = header[5] >> 4 & 1
    return (
        10 + 10 * has_footer + sum(byte << 7 * index for index, byte in enumerate(header[9:5:-1]))
    )


def _measure_leading_tag(span: Span, offset: int) -> int:
    """Return the size in bytes of the tag that starts at `offset`, or 0."""
    header = span.read(offset, _APE_HEADER_BYTES)
    if re.match(ID3V2_SIGNATURE, header, re.DOTALL):
        return _parse_id3v2_size(header)
    if header.startswith(b"APETAGEX"):
        is_header = span.read_uint(offset + 23, 1) & 0x20
        return _APE_HEADER_BYTES + (span.read_uint(offset + 12, 4, "little") if is_header else 0)
    return 0


def _measure_trailing_tag(span: Span, end: int) -> int:
    """Return the size in bytes of the tag that ends at `end`, or 0."""
    if span.read(end - _APE_HEADER_BYTES, 8) == b"APETAGEX":
        has_header = span.read_uint(end - 9, 1) >> 7
        return span.read_uint(end - 20, 4, "little") + _APE_HEADER_BYTES * has_header
    if (footer := span.read(end - 10, 10)).startswith(b"3DI\x04"):
        return _parse_id3v2_size(footer)
    if lyrics := re.fullmatch(rb"(\d{6})LYRICS200", span.read(end - 15, 15)):
        return int(lyrics[1]) + 15
    if span.read(end - 9, 9) == b"LYRICSEND":
        tail = span.slice(max(end - _MAX_LYRICS3V1_BYTES, 0), end)
        return tail.size - max(tail.find_all(b"LYRICSBEGIN"), default=tail.size)
    if span.read(end - 128, 3) == b"TAG":
        return 355 if span.read(end - 355, 4) == b"TAG+" else 128
    return 0


def skip_tags(span: Span, offset: int = 0) -> int:
    """Return the offset after the consecutive tags that start at `offset`."""
    while size := _measure_leading_tag(span, offset):
        offset += size
    return offset


def strip_tags(span: Span) -> Span:
    """Remove ID3v1, ID3v2, APE and Lyrics3 tags, in any order, from both ends of `span`."""
    span = span.slice(skip_tags(span))
    end = span.size
    while 0 < (size := _measure_trailing_tag(span, end)) <= end:
        end -= size
    return span.slice(0, end)


def is_only_tags(span: Span) -> bool:
    """Whether `span` holds only tags and zero padding.

    Between concatenated files, the first's trailing tags precede the second's leading ones.
    """
    trailing_part = strip_tags(span.slice(0, id3v2_offset := span.find(ID3V2_SIGNATURE)))
    return trailing_part.is_all_zero() and strip_tags(span.slice(id3v2_offset)).is_all_zero()
