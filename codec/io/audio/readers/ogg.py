"""Validates the pages of an Ogg file, and splits its chain into links.

Both libraries silently skip corrupt pages. libsndfile stops after the first link, and FFmpeg trims
the delay and padding of only that one.
"""

import struct
import zlib
from dataclasses import replace

from codec.io.audio.backends import ffmpeg, sndfile
from codec.io.audio.parsing.span import Span
from codec.io.audio.parsing.tag_bounds import is_only_tags
from codec.io.audio.parsing.trailing_data import check_trailing_data
from codec.io.audio.source import Parts, make_corrupt_error, make_truncated_error

_PAGE_HEADER = struct.Struct("<4sxBqIIIB")
_BOS_FLAG, _EOS_FLAG = 2, 4
_BIT_REVERSAL_TABLE = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_OPUS_RATES_HZ = (8_000, 12_000, 16_000, 24_000, 48_000)
_VORBIS_ORDERS = frozendict(
    {
        3: "FL FC FR",
        4: "FL FR BL BR",
        5: "FL FC FR BL BR",
        6: "FL FC FR BL BR LFE",
        7: "FL FC FR SL SR BC LFE",
        8: "FL FC FR SL SR BL BR LFE",
    }
)


def _has_valid_crc(page: bytes) -> bool:
    """Check a page. Ogg's CRC-32 is zlib's with the bit order reversed and no inversion."""
    reversed_page = page.translate(_BIT_REVERSAL_TABLE)
    checksum = (
        ~zlib.crc32(reversed_page[:22] + bytes(4) + reversed_page[26:], 0xFFFFFFFF) & 0xFFFFFFFF
    )
    return checksum.to_bytes(4, "big") == reversed_page[22:26]


def _read_duration_s(span: Span, end: int) -> float:
    return (end and ffmpeg.read_duration_s(span.slice(0, end), "ogg")) or 0


def _measure_link_bytes(span: Span) -> int:
    """Validate the pages of the first link in `span`, and return their total size.

    Many recorders never set the end-of-stream flag, so a link may end after any complete page.
    """
    offset, is_in_bos_pages = 0, True
    next_page_numbers: dict[int, int | None] = {}  # by serial number, for unfinished streams
    while offset < span.size and (is_in_bos_pages or next_page_numbers):
        if len(header := span.read(offset, _PAGE_HEADER.size)) < _PAGE_HEADER.size:
            raise make_truncated_error(_read_duration_s(span, offset))
        magic, flags, granule_position, serial, page_number, _, segment_count = _PAGE_HEADER.unpack(
            header
        )
        if magic != b"OggS":
            if is_only_tags(span.slice(offset, span.find(rb"OggS\x00\x02", offset))):
                break
            raise make_corrupt_error(_read_duration_s(span, offset))
        if flags & _BOS_FLAG and not is_in_bos_pages:
            break
        is_in_bos_pages = bool(flags & _BOS_FLAG)
        size = (
            _PAGE_HEADER.size
            + segment_count
            + sum(span.read(offset + _PAGE_HEADER.size, segment_count))
        )
        if offset + size > span.size:
            raise make_truncated_error(_read_duration_s(span, offset))
        if not _has_valid_crc(span.read(offset, size)) or next_page_numbers.get(serial) not in (
            None,
            page_number,
        ):
            raise make_corrupt_error(_read_duration_s(span, offset))
        # In a radio capture, page numbers jump after the headers, which have no granule position.
        next_page_numbers[serial] = page_number + 1 if granule_position > 0 else None
        if flags & _EOS_FLAG:
            del next_page_numbers[serial]
        offset += size
    return offset


def _read_opus_rate_hz(link: Span) -> int | None:
    """Return the lowest Opus rate that covers the source rate in OpusHead; None if not Opus."""
    head = link.slice(_PAGE_HEADER.size + 1)
    if head.read(0, 8) != b"OpusHead":
        return None
    source_hz = head.read_uint(12, 4, "little")
    return next((rate_hz for rate_hz in _OPUS_RATES_HZ if 0 < source_hz <= rate_hz), 48_000)


def _is_only_vorbis(link: Span) -> bool:
    second_page = link.slice(_PAGE_HEADER.size + 1 + link.read_uint(_PAGE_HEADER.size, 1))
    is_single_stream = not second_page.read_uint(5, 1) & _BOS_FLAG
    return is_single_stream and link.read(_PAGE_HEADER.size + 1, 7) == b"\x01vorbis"


def _read_vorbis_parts(link: Span) -> Parts:
    """Decode with libsndfile. FFmpeg gets the length wrong if the audio fits in one page."""
    with sndfile.open_sound_file(link) as sound:
        if sound is None:
            raise make_corrupt_error(0)
        order = _VORBIS_ORDERS.get(sound.channels)
        yield replace(
            sndfile.read_audio(sound), channel_layout=tuple(order.split()) if order else None
        )


def read_parts(span: Span) -> Parts:
    links = []
    while span.size:
        if not span.read_uint(5, 1) & _BOS_FLAG:
            raise make_corrupt_error()
        links.append(span.slice(0, size := _measure_link_bytes(span)))
        check_trailing_data(span.slice(size, end := span.find(rb"OggS\x00", size)))
        span = span.slice(end)
    opus_hz = max(_read_opus_rate_hz(link) or 0 for link in links)
    for link in links:
        if _is_only_vorbis(link):
            yield from _read_vorbis_parts(link)
        else:
            yield from ffmpeg.read_parts(link, "ogg", _read_opus_rate_hz(link) and opus_hz)
