"""Each tag's name in a stream, and its standard name in every output format."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from codec.bitstream.container.tag_block import MAX_NAME_BYTES, Tags

TagValues = dict[str, list[str]]


class TagField(NamedTuple):
    id3: str = ""  # an ID3v2.4 frame; TXXX if empty
    vorbis: str = ""  # the stream's name in upper case if empty
    info: str = ""  # a chunk of WAV's INFO list
    aliases: tuple[str, ...] = ()  # other names that the readers return


TAG_FIELDS = frozendict(
    title=TagField("TIT2", info="INAM"),
    subtitle=TagField("TIT3"),
    artist=TagField("TPE1", info="IART"),
    album=TagField("TALB", info="IPRD"),
    album_artist=TagField("TPE2", "ALBUMARTIST", aliases=("album artist",)),
    composer=TagField("TCOM"),
    conductor=TagField("TPE3"),
    remixer=TagField("TPE4"),
    lyricist=TagField("TEXT"),
    date=TagField("TDRC", info="ICRD", aliases=("year", "date_released")),
    originaldate=TagField("TDOR", aliases=("tory",)),
    originalartist=TagField("TOPE"),
    originalalbum=TagField("TOAL"),
    track=TagField("TRCK", "TRACKNUMBER", "ITRK"),
    tracktotal=TagField(aliases=("totaltracks",)),
    disc=TagField("TPOS", "DISCNUMBER"),
    disctotal=TagField(aliases=("totaldiscs",)),
    disc_subtitle=TagField("TSST", "DISCSUBTITLE", aliases=("set_subtitle",)),
    genre=TagField("TCON", info="IGNR"),
    mood=TagField("TMOO"),
    grouping=TagField("TIT1"),
    compilation=TagField("TCMP"),
    comment=TagField("COMM", info="ICMT"),
    lyrics=TagField("USLT", aliases=("unsyncedlyrics", "unsynced lyrics")),
    bpm=TagField("TBPM", aliases=("tbp", "tmpo")),
    initialkey=TagField("TKEY", aliases=("initial_key", "tke")),
    isrc=TagField("TSRC", aliases=("trc",)),
    language=TagField("TLAN", info="ILNG"),
    media=TagField("TMED"),
    publisher=TagField("TPUB"),
    copyright=TagField("TCOP", info="ICOP"),
    website=TagField("WOAR"),
    encoded_by=TagField("TENC", "ENCODEDBY", "ITCH"),
    encoder=TagField("TSSE", info="ISFT"),
    titlesort=TagField("TSOT", aliases=("title-sort", "sort_name")),
    artistsort=TagField("TSOP", aliases=("artist-sort", "sort_artist")),
    albumsort=TagField("TSOA", aliases=("album-sort", "sort_album")),
    albumartistsort=TagField("TSO2", aliases=("sort_album_artist",)),
    composersort=TagField("TSOC", aliases=("sort_composer",)),
)
_NAMES_BY_ALIAS = frozendict(
    {
        alias.lower(): name
        for name, field in TAG_FIELDS.items()
        for alias in (field.id3, field.vorbis, *field.aliases)
        if alias and alias != "TEXT"  # "text" is also a common custom name
    }
)
# FFmpeg's names for ID3's COMM and USLT frames: the description, then the language.
_ID3_COMMENT = re.compile(r"(comment|lyrics)(?:-(.+))?-[a-z]{3}|comment-(itun[a-z]+)")
_LOUDNESS_TAG_NAME = re.compile(r"replaygain_.*|r128_.*|itunnorm")
_VALUE_SEPARATOR = ";"


def normalise_name(key: str) -> str:
    """Return the stream's tag name for the `key` of any format."""
    characters = (
        character if character.isprintable() and character != "=" else "_"
        for character in key.lower()
    )
    name = "".join(characters).encode()[:MAX_NAME_BYTES].decode(errors="ignore").strip() or "_"
    if match := _ID3_COMMENT.fullmatch(name):
        description = (match[2] or match[3] or "").strip()
        name = description if description and match[1] != "lyrics" else match[1]
    return _NAMES_BY_ALIAS.get(name, name)


def group_by_name(text: Mapping[str, str]) -> TagValues:
    """Group the values of `text` by normalised name. A year stays separate from a date."""
    values, has_date = TagValues(), "date" in map(str.lower, text)
    for key, value in text.items():
        name = "year" if has_date and key.lower() == "year" else normalise_name(key)
        values.setdefault(name, []).append(value)
    return values


def join_values(values: list[str]) -> str:
    return _VALUE_SEPARATOR.join(dict.fromkeys(filter(None, values)))


def drop_loudness_tags(tags: Tags) -> Tags:
    return {
        name: value
        for name, value in tags.items()
        if not _LOUDNESS_TAG_NAME.fullmatch(normalise_name(name))
    }


def override_tags(source_tags: Tags, overrides: Tags) -> Tags:
    """Merge `overrides` into `source_tags`, replacing each tag under any of its aliases."""
    replaced = {*map(normalise_name, overrides)}
    return {
        name: value
        for name, value in source_tags.items()
        if name in overrides or normalise_name(name) not in replaced
    } | overrides
