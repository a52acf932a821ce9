"""Embedded pictures: their tag names, types and image formats."""

import re
import warnings
from collections.abc import Iterable
from io import BytesIO
from itertools import count
from typing import NamedTuple

lazy from PIL import Image

from codec.bitstream.container.tag_block import Tags

COVER = "cover"
OTHER, FILE_ICON, OTHER_ICON, FRONT_COVER, BACK_COVER = range(5)
# By the type number of ID3 and FLAC: FFmpeg's name, which streams use, and tinytag's.
_TYPE_NAMES = frozendict(
    {
        "other": "generic",
        "32x32 pixels 'file icon'": "icon",
        "other file icon": "alt_icon",
        "cover (front)": "front_cover",
        "cover (back)": "back_cover",
        "leaflet page": "leaflet",
        "media (e.g. label side of cd)": "media",
        "lead artist/lead performer/soloist": "lead_artist",
        "artist/performer": "artist",
        "conductor": "conductor",
        "band/orchestra": "band",
        "composer": "composer",
        "lyricist/text writer": "lyricist",
        "recording location": "recording_location",
        "during recording": "during_recording",
        "during performance": "during_performance",
        "movie/video screen capture": "screen_capture",
        "a bright coloured fish": "bright_colored_fish",
        "illustration": "illustration",
        "band/artist logotype": "band_logo",
        "publisher/studio logotype": "publisher_logo",
    }
)
_TYPE_NUMBERS = frozendict(
    {name: number for number, names in enumerate(_TYPE_NAMES.items()) for name in names}
)
_IMAGE_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP", "TIFF", "JPEG2000")


class Picture(NamedTuple):
    type_number: int
    data: bytes


class PictureFormat(NamedTuple):
    mime_type: str
    width: int
    height: int
    bits_per_pixel: int


def get_picture_type(name: str) -> int:
    """Return the type number for a tag's `name`, or for a library's name of the type."""
    name = re.sub(r"^picture: | \d+$", "", name.lower())
    return FRONT_COVER if name == COVER else _TYPE_NUMBERS.get(name, OTHER)


def name_pictures(pictures: Iterable[Picture]) -> Tags:
    """Return `pictures` under unique tag names.

    Many taggers leave the type unset, so without a front cover the first picture of type OTHER
    becomes the cover.
    """
    pictures, tags = list(pictures), Tags()
    has_front_cover = any(picture.type_number == FRONT_COVER for picture in pictures)
    for type_number, data in pictures:
        is_cover = type_number == FRONT_COVER or (
            type_number == OTHER and not has_front_cover and COVER not in tags
        )
        name = COVER if is_cover else f"picture: {[*_TYPE_NAMES][type_number]}"
        names = (f"{name} {number}" if number > 1 else name for number in count(1))
        tags[next(candidate for candidate in names if candidate not in tags)] = data
    return tags


def detect_picture_format(data: bytes) -> PictureFormat | None:
    """Parse only the image header. None if `data` is in no common image format."""
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(BytesIO(data), formats=_IMAGE_FORMATS) as image,
        ):
            mime_type = Image.MIME["JPEG" if image.format == "MPO" else str(image.format)]
            return PictureFormat(mime_type, *image.size, 8 * len(image.getbands()))
    except OSError, ValueError, RuntimeError, Image.DecompressionBombError:
        return None
