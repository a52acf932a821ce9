"""Serialises tags as ID3v2.4, WAV's INFO list and FLAC's metadata blocks.

tinytag only reads, and FFmpeg's muxers use non-standard names and reject most image formats.
"""

import re
import struct
from collections.abc import Iterator

from codec.bitstream.container.tag_block import Tags
from codec.io.audio.metadata.names import TAG_FIELDS, TagField, group_by_name, join_values
from codec.io.audio.metadata.pictures import (
    FILE_ICON,
    OTHER_ICON,
    PictureFormat,
    detect_picture_format,
    get_picture_type,
)
from smd.errors import InputError

_UTF8, _UNKNOWN_LANGUAGE = b"\x03", b"XXX"
_VENDOR = b"smdcodec"
_VORBIS_NAME = re.compile(r"[ -}]+")
_VORBIS_COMMENT, _PICTURE = 4, 6
_MAX_FLAC_BLOCK_BYTES = 2**24 - 1


def _collect_text(tags: Tags) -> dict[str, str]:
    values = group_by_name({name: value for name, value in tags.items() if isinstance(value, str)})
    values.pop("itunsmpb", None)  # a player would trim the output by the source's delay
    return {name: join_values(entries) for name, entries in values.items()}


def _collect_pictures(tags: Tags) -> Iterator[tuple[str, int, PictureFormat, bytes]]:
    for name, value in tags.items():
        if isinstance(value, bytes) and (image := detect_picture_format(value)):
            type_number = get_picture_type(name)
            if type_number == FILE_ICON and image[:3] != ("image/png", 32, 32):
                type_number = OTHER_ICON
            yield name, type_number, image, value


def _pack_syncsafe_size(data: bytes) -> bytes:
    return bytes(len(data) >> shift & 127 for shift in (21, 14, 7, 0))


def _build_id3_frames(tags: Tags) -> Iterator[tuple[str, bytes]]:
    text = _collect_text(tags)
    for name in "track", "disc":
        if "/" not in text.get(name, "/") and (total := text.pop(f"{name}total", None)):
            text[name] += f"/{total}"
    for name, value in text.items():
        frame_id, content = TAG_FIELDS.get(name, TagField()).id3, value.encode()
        if name == "itunnorm":
            yield "COMM", _UTF8 + b"engiTunNORM\0" + content
        elif frame_id in ("COMM", "USLT"):
            yield frame_id, _UTF8 + _UNKNOWN_LANGUAGE + b"\0" + content
        elif frame_id.startswith("T"):
            yield frame_id, _UTF8 + content
        elif frame_id and value.isascii():  # a URL
            yield frame_id, content
        else:
            description = name.upper() if name.startswith("replaygain_") else name
            yield "TXXX", _UTF8 + description.encode() + b"\0" + content
    for index, (_, type_number, image, data) in enumerate(_collect_pictures(tags)):
        description = str(index + 1) if index else ""  # ID3 requires them to differ
        header = f"{image.mime_type}\0{chr(type_number)}{description}\0"
        yield "APIC", _UTF8 + header.encode() + data


def _pack_id3(tags: Tags) -> bytes:
    frames = b"".join(
        frame_id.encode() + _pack_syncsafe_size(body) + bytes(2) + body
        for frame_id, body in _build_id3_frames(tags)
    )
    return b"ID3\x04\0\0" + _pack_syncsafe_size(frames) + frames


def _pack_chunk(chunk_id: str, body: bytes, byte_order: str = "<") -> bytes:
    return (
        struct.pack(f"{byte_order}4sI", chunk_id.encode(), len(body)) + body + bytes(len(body) % 2)
    )


def pack_wav_chunks(tags: Tags) -> bytes:
    """Return an INFO list with the common tags, and a less widely read ID3 chunk with all."""
    info = b"".join(
        _pack_chunk(chunk_id, value.encode() + b"\0")
        for name, value in _collect_text(tags).items()
        if (chunk_id := TAG_FIELDS.get(name, TagField()).info)
    )
    return _pack_chunk("LIST", b"INFO" + info) * bool(info) + _pack_chunk("id3 ", _pack_id3(tags))


def pack_aiff_chunk(tags: Tags) -> bytes:
    return _pack_chunk("ID3 ", _pack_id3(tags), ">")


def _prefix_length(data: bytes, byte_order: str) -> bytes:
    return struct.pack(f"{byte_order}I", len(data)) + data


def _build_flac_blocks(tags: Tags) -> Iterator[tuple[str, int, bytes]]:
    comments = []
    for name, value in _collect_text(tags).items():
        if not _VORBIS_NAME.fullmatch(name):
            raise InputError(
                f"FLAC cannot hold the tag {name!r}, since its names are ASCII without '~'; "
                "write .wav or .aiff"
            )
        comment = f"{TAG_FIELDS.get(name, TagField()).vorbis or name.upper()}={value}"
        comments.append(_prefix_length(comment.encode(), "<"))
    header = _prefix_length(_VENDOR, "<") + struct.pack("<I", len(comments))
    yield "the text tags", _VORBIS_COMMENT, header + b"".join(comments)
    for name, type_number, image, data in _collect_pictures(tags):
        header = struct.pack(">I", type_number) + _prefix_length(image.mime_type.encode(), ">")
        header += struct.pack(">5I", 0, image.width, image.height, image.bits_per_pixel, 0)
        yield f"the picture {name!r}", _PICTURE, header + _prefix_length(data, ">")


def pack_flac_blocks(tags: Tags) -> bytes:
    """Return the metadata blocks that follow STREAMINFO."""
    blocks, packed = list(_build_flac_blocks(tags)), []
    for number, (subject, block_type, body) in enumerate(blocks, 1):
        if len(body) > _MAX_FLAC_BLOCK_BYTES:
            raise InputError(f"FLAC cannot hold {subject}, over 16 MiB; write .wav or .aiff")
        is_last = number == len(blocks)
        packed += [bytes([is_last << 7 | block_type]), len(body).to_bytes(3), body]
    return b"".join(packed)
