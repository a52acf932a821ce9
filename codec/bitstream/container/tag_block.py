"""The tag block, which lies between a stream's header and its first group."""

import struct
import zlib
from collections.abc import Mapping

from codec.bitstream import STREAM_MAGIC
from codec.bitstream.container.format import (
    GROUP_TRAILER,
    MARKER_VALUE,
    SYNC_BYTE,
    SYNC_HEADER_START,
    Header,
)
from codec.limits import MAX_TAG_BYTES, MAX_TAGS
from smd.errors import InputError

Tags = dict[str, str | bytes]  # text or an image file's bytes, by lower-case name

_TAGS_MARKER = 0xFFFD
_LENGTH = struct.Struct("<I")
_ENTRY = struct.Struct("<?BI")  # is_picture, name size, value size
MAX_NAME_BYTES = 255
# Escaping ensures that a search for trailers, headers or sync headers finds none inside a picture.
_ESCAPED = (b"\x1b", bytes([SYNC_BYTE]), STREAM_MAGIC, SYNC_HEADER_START)
_ESCAPES = [(plain, bytes([0x1B, number])) for number, plain in enumerate(_ESCAPED)]


class TagLimitError(InputError):
    """Too many tags, or too large."""


def normalise_tag_name(name: object) -> str:
    normalised = name.strip().lower() if isinstance(name, str) else ""
    if (
        not normalised.isprintable()
        or "=" in normalised
        or not 0 < len(normalised.encode()) <= MAX_NAME_BYTES
    ):
        raise InputError(
            f"a tag's name is 1 to {MAX_NAME_BYTES} bytes of printable text without '=', "
            f"not {' '.join(ascii(name)[:40].split())}"
        )
    return normalised


def validate_tags(tags: Mapping[str, str | bytes] | None) -> Tags:
    """Return `tags` as they are stored: a later name replaces an earlier one, and an empty value
    removes it."""
    if not isinstance(tags, Mapping | None):
        raise InputError(f"tags must be a dict of names and values, not {type(tags).__name__}")
    normalised = {normalise_tag_name(name): value for name, value in (tags or {}).items()}
    for name, value in normalised.items():
        if not isinstance(value, str | bytes):
            type_name = type(value).__name__
            raise InputError(f"the tag {name!r} must be text or a picture's bytes, not {type_name}")
        if isinstance(value, str) and (
            "\0" in value or value.encode(errors="ignore").decode() != value
        ):
            raise InputError(f"the tag {name!r} is not valid text")
    if len(normalised) > MAX_TAGS:
        raise TagLimitError(f"there are {len(normalised):,} tags, and the limit is {MAX_TAGS:,}")
    return {name: value for name, value in normalised.items() if value}


def get_tags_marker(header: Header) -> bytes:
    return header.marker_prefix + MARKER_VALUE.pack(_TAGS_MARKER)


def get_tag_body_offset(header: Header) -> int:
    """The bytes of marker and length before the body. They determine the block's size."""
    return len(get_tags_marker(header)) + _LENGTH.size


def read_tag_block_size(header: Header, start: bytes) -> int:
    """The size in bytes of the tag block that begins with `start`, or 0 if it is not a valid
    start."""
    marker = get_tags_marker(header)
    length = int.from_bytes(start[len(marker) : get_tag_body_offset(header)], "little")
    is_valid = header.version > 1 and start.startswith(marker) and length <= MAX_TAG_BYTES
    return (get_tag_body_offset(header) + length + GROUP_TRAILER.size) * is_valid


def pack_tags(header: Header, tags: Tags) -> bytes:
    if not tags:
        return b""
    entries = []
    for name, value in tags.items():
        encoded_name, content = name.encode(), value if isinstance(value, bytes) else value.encode()
        size = min(len(content), MAX_TAG_BYTES)  # a larger value is rejected below
        entries += [
            _ENTRY.pack(isinstance(value, bytes), len(encoded_name), size),
            encoded_name,
            content,
        ]
    body = b"".join(entries)
    for unescaped, escape in _ESCAPES:
        body = body.replace(unescaped, escape)
    if len(body) > MAX_TAG_BYTES:
        raise TagLimitError(
            f"the tags take {len(body) / 2**20:.1f} MiB, and the limit is {MAX_TAG_BYTES >> 20}"
        )
    block = get_tags_marker(header) + _LENGTH.pack(len(body)) + body
    return block + GROUP_TRAILER.pack(SYNC_BYTE, zlib.crc32(block))


def count_passed_checks(block: bytes) -> int:
    """How many of the sync byte and the CRC are valid. Either one confirms the length of
    `block`."""
    sync, stored_crc = GROUP_TRAILER.unpack(block[-GROUP_TRAILER.size :])
    return int(sync == SYNC_BYTE) + int(
        stored_crc == zlib.crc32(memoryview(block)[: -GROUP_TRAILER.size])
    )


def unpack_tags(header: Header, block: bytes) -> Tags | None:
    """The tags in `block`, or None if it is not a possible output of `pack_tags`."""
    body, offset = block[get_tag_body_offset(header) : -GROUP_TRAILER.size], 0
    for unescaped, escape in reversed(_ESCAPES):
        body = body.replace(escape, unescaped)
    tags: Tags = {}
    try:
        for _ in range(MAX_TAGS):
            is_picture, name_bytes, value_bytes = _ENTRY.unpack_from(body, offset)
            value_offset = offset + _ENTRY.size + name_bytes
            name = body[offset + _ENTRY.size : value_offset].decode()
            offset = value_offset + value_bytes
            tags[name] = (
                body[value_offset:offset] if is_picture else body[value_offset:offset].decode()
            )
            if offset == len(body):
                return validate_tags(tags)
    except struct.error, ValueError:
        pass
    return None
