"""Reads a file's text tags and pictures, under the names that a stream uses.

Neither library is complete. FFmpeg reads every container, but keeps only the first value of an ID3
or MP4 tag and skips most image formats. tinytag has those, but lacks Matroska, CAF and
unsynchronised ID3, and discards a track number such as A1.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import PurePath
from typing import BinaryIO, cast

import av
from av.container import InputContainer
from tinytag import TinyTag, TinyTagException

from codec.bitstream.container.tag_block import Tags
from codec.io.audio.backends import ffmpeg
from codec.io.audio.metadata import pictures
from codec.io.audio.metadata.names import TagValues, group_by_name, join_values, normalise_name
from codec.io.audio.metadata.pictures import Picture, get_picture_type
from codec.io.audio.parsing.chunks import IFF, RIFF
from codec.io.audio.parsing.span import Span, open_temporary_span
from codec.io.audio.parsing.tag_bounds import ID3V2_SIGNATURE, skip_tags, strip_tags
from codec.limits import MAX_TAG_BYTES
from smd.errors import InputError

# These describe the source's coding, and would be wrong in the stream.
_TECHNICAL_TAG_NAME = re.compile(
    r"encoder|(major|compatible)_brands?|minor_version|duration|tlen|itunsmpb|bps|number_of_.*"
    r"|_statistics_.*|waveformatextensible_.*|id3v2_priv\..*|encoding params|mp3gain_.*"
    r"|metadata_block_picture"
)
_EMPTY_AAC = bytes.fromhex("fff1604000fffc") * 32
_R128_STEPS_PER_DB = 256
_REPLAYGAIN_OVER_R128_DB = 5  # their targets are -18 and -23 LUFS
_TINYTAG_ONLY_NAMES = ("bpm", "lyrics", "conductor", "publisher", "itunnorm")
_MAX_READ_BYTES = 4 * MAX_TAG_BYTES
_ID3_CHUNK_FORMATS = frozendict({"wav": RIFF, "aiff": IFF})
_UNSYNCHRONISED = 0x80
_APE_BINARY = 2
_APE_PICTURE_TYPES = frozendict(
    {
        "cover art (front)": pictures.FRONT_COVER,
        "cover art (back)": pictures.BACK_COVER,
    }
)


class _SpanFile:
    """A file object for tinytag. A real file would allocate any size that a bad tag declares."""

    def __init__(self, span: Span) -> None:
        self._span, self._offset = span, 0

    def read(self, size: int) -> bytes:
        data = self._span.read(self._offset, min(size, _MAX_READ_BYTES))
        self._offset += len(data)
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        self._offset = offset + (0, self._offset, self._span.size)[whence]
        return self._offset

    def tell(self) -> int:
        return self._offset


def _decode_text(data: bytes) -> str:
    """Decode as UTF-8, or else Windows-1252. WAV and the oldest tags declare no encoding."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _get_ffmpeg_text(container: InputContainer) -> TagValues:
    metadata = dict(container.metadata)
    if "mov" not in container.format.name:  # MP4 tracks have only technical tags
        for track in container.streams.audio[:1]:
            # A Matroska track's title names the track, so it does not replace the file's.
            metadata = metadata | track.metadata | metadata
    if "TEXT" in metadata:  # ID3's frame
        metadata["lyricist"] = metadata.pop("TEXT")
    encoded = (
        [text.encode(errors="surrogateescape") for text in entry] for entry in metadata.items()
    )
    return group_by_name({_decode_text(key): _decode_text(value) for key, value in encoded})


def _get_ffmpeg_pictures(container: InputContainer) -> Iterator[Picture]:
    is_picture = av.stream.Disposition.attached_pic
    streams = {
        stream.index: stream
        for stream in container.streams.video
        if stream.disposition & is_picture
    }
    packets = islice(container.demux(tuple(streams)), len(streams))
    images = [(streams[packet.stream_index].metadata, bytes(packet)) for packet in packets]
    images += [
        (stream.metadata, stream.data)
        for stream in container.streams.attachments
        if (stream.mimetype or "").startswith("image/")
    ]
    for metadata, data in images:  # Matroska marks the cover by its file name
        type_name = metadata.get("comment") or PurePath(metadata.get("filename", "")).stem
        yield Picture(get_picture_type(type_name), data)


def _read_with_tinytag(span: Span) -> tuple[TagValues, list[Picture]]:
    try:
        parsed = TinyTag.get(file_obj=cast(BinaryIO, _SpanFile(span)), duration=False, image=True)
    except TinyTagException:
        return {}, []
    values: TagValues = {}
    for key, entries in parsed.as_dict().items():
        if isinstance(entries, list):
            parts = (part.lstrip("\ufeff") for entry in entries for part in entry.split("\0"))
            values.setdefault(normalise_name(key), []).extend(filter(None, parts))
    images = parsed.images.as_dict().items()
    return values, [
        Picture(get_picture_type(key), image.data) for key, group in images for image in group
    ]


def _merge_tinytag_values(values: TagValues, tinytag_values: TagValues) -> None:
    """Add to `values` the entries of `tinytag_values` that FFmpeg has dropped."""
    # tinytag merges both
    if "artists" in values and (merged := tinytag_values.pop("artist", None)):
        is_credit = values.get("artist") != values["artists"]  # as in "A feat. B"
        tinytag_values["artists"] = [
            artist for artist in merged if not (is_credit and artist in values.get("artist", ()))
        ]
        tinytag_values["artist"] = [] if is_credit else merged
    if values.get("performer", [None])[0] in tinytag_values.get("conductor", ()):  # ID3's TPE3
        values.setdefault("conductor", values.pop("performer"))
    tinytag_values.pop("date", None)  # tinytag returns both TYER and TDRC
    for name, all_values in tinytag_values.items():
        ffmpeg_values = values.get(name, [])
        is_expected = ffmpeg_values or name in _TINYTAG_ONLY_NAMES
        if is_expected and {*ffmpeg_values} <= {*all_values} and all(map(_is_text, all_values)):
            values[name] = all_values
    if "url" in tinytag_values and not {"url", "website"} & {*values}:
        values["website"] = tinytag_values["url"]


def _is_text(value: str) -> bool:
    return not re.search(r"[\x00-\x08\x0e-\x1f]", value)


def _convert_r128_gains(text: dict[str, str]) -> None:
    """Replace the R128 gains in `text`, which only Opus players read, by ReplayGain."""
    for scope in "track", "album":
        if re.fullmatch(r"[-+]?[0-9]{1,5}", steps := text.pop(f"r128_{scope}_gain", "").strip()):
            gain_db = int(steps) / _R128_STEPS_PER_DB + _REPLAYGAIN_OVER_R128_DB
            text[f"replaygain_{scope}_gain"] = f"{gain_db:+.2f} dB"


def _build_tags(values: TagValues, images: list[Picture]) -> Tags:
    text = {name: join_values(entries) for name, entries in values.items()}
    _convert_r128_gains(text)
    tags = Tags(text) | pictures.name_pictures(images)
    return {
        name: value
        for name, value in tags.items()
        if value and not _TECHNICAL_TAG_NAME.fullmatch(name)
    }


def read_tags(span: Span, demuxer: str) -> Tags:
    """Return the native tags of the file in `span`. `demuxer` is FFmpeg's name for its format."""
    values, images = TagValues(), list[Picture]()
    with (
        span.preserve_position(),
        suppress(InputError, av.FFmpegError),
        ffmpeg.open_container(span, demuxer, **ffmpeg.NO_DECODING_OPTIONS) as container,
    ):
        values, images = _get_ffmpeg_text(container), list(_get_ffmpeg_pictures(container))
    # tinytag would add the native chunks' duplicates.
    if chunk_format := _ID3_CHUNK_FORMATS.get(demuxer):
        start, size = chunk_format.find(span, b"id3 ", b"ID3 ") or (0, 0)
        span = span.slice(start, start + size)
    tinytag_values, tinytag_images = _read_with_tinytag(span)
    if demuxer in ("flac", "ogg"):  # FFmpeg loses only one of COMMENT and DESCRIPTION
        tinytag_values = {"comment": tinytag_values.get("comment", [])}
    _merge_tinytag_values(values, tinytag_values)
    # tinytag misreads an unsynchronised picture, which then differs from FFmpeg's.
    if {image.data for image in images} <= {image.data for image in tinytag_images}:
        images = tinytag_images
    return _build_tags(values, images)


def _read_ape_tag(span: Span) -> Tags:
    """Parse the last APEv2 tag in `span`. tinytag lacks APE; FFmpeg keeps only first values."""
    values, images = TagValues(), list[Picture]()
    footer_offset = max(span.find_all(b"APETAGEX"), default=0)
    size = span.read_uint(footer_offset + 12, 4, "little") - 32
    items, offset = span.read(footer_offset - size, size), 0
    while match := re.compile(rb"(.{8})([ -~]+)\0", re.DOTALL).match(items, offset):
        size, flags = struct.unpack("<II", match[1])
        name, offset = normalise_name(match[2].decode()), match.end() + size
        value = items[match.end() : offset]
        if flags & 6 != _APE_BINARY:
            values.setdefault(name, []).extend(map(_decode_text, value.split(b"\0")))
        elif name.startswith("cover art"):  # a file name, then the image
            type_number = _APE_PICTURE_TYPES.get(name, pictures.OTHER)
            images.append(Picture(type_number, value.partition(b"\0")[2]))
    return _build_tags(values, images)


def _read_id3v2(span: Span) -> bytes:
    """Return the first ID3v2 tag in `span`, with unsynchronisation removed.

    Neither library removes it correctly in ID3v2.2 and 2.3.
    """
    start = span.find(ID3V2_SIGNATURE)
    tag = span.read(start, min(skip_tags(span, start) - start, _MAX_READ_BYTES))
    if tag and tag[3] < 4 and tag[5] & _UNSYNCHRONISED:
        body = tag[10:].replace(b"\xff\0", b"\xff").ljust(len(tag) - 10, b"\0")
        return tag[:5] + bytes([tag[5] ^ _UNSYNCHRONISED]) + tag[6:10] + body
    return tag


def read_outer_tags(span: Span) -> Tags:
    """Return the ID3 and APE tags at either end of `span`.

    The libraries read ID3 only around MPEG audio, so they are given a temporary file with the ID3v2
    and ID3v1 tags around empty AAC frames.
    """
    inner = strip_tags(span)
    if inner.size == span.size:
        return {}
    prefix, suffix = span.slice(0, inner.start - span.start), span.slice(inner.start - span.start)
    suffix = suffix.slice(inner.size)
    id3v2, id3v1 = _read_id3v2(prefix) + _read_id3v2(suffix), suffix.read(suffix.size - 128, 128)
    with open_temporary_span([id3v2, _EMPTY_AAC, id3v1 * id3v1.startswith(b"TAG")]) as tagged_aac:
        id3_tags = read_tags(tagged_aac, "aac")
    ape_tags = _read_ape_tag(prefix) | _read_ape_tag(suffix)
    return ape_tags | id3_tags if id3v2 else id3_tags | ape_tags


def read_itunsmpb(id3_span: Span) -> str:
    """Return the gapless tag in the first ID3v2 tag of `id3_span`, or an empty string."""
    values, _ = _read_with_tinytag(id3_span.slice(id3_span.find(ID3V2_SIGNATURE)))
    return next(iter(values.get("itunsmpb", ())), "")
