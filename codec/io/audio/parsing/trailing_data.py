"""Classifies the bytes outside a recording: tags and junk may be ignored, audio may not."""

from codec.io.audio.parsing.mpeg_frames import find_next_run
from codec.io.audio.parsing.span import Span
from codec.io.audio.parsing.tag_bounds import is_only_tags, strip_tags
from smd.errors import InputError

MAX_JUNK_BYTES = 512  # some programs pad the last disk sector with arbitrary bytes
_SIGNATURES = (
    rb"R(?:IF[FX]|F64)....WAVE|riff\x2e\x91\xcf\x11|FORM....AIF|caff\x00\x01|\.snd\x00\x00|NIST_1A"
    rb"|fLaC[\x00\x80]\x00|OggS\x00|\x00\x00..(?:ftyp|moov)|\x1a\x45\xdf\xa3..{0,7}\x42"
)
_SEARCH_BYTES = 2**16
_MIN_MPEG_FRAME_COUNT = 12  # no false sync lasts this long, even in a steady tone's PCM


def may_contain_samples(trailing_data: Span) -> bool:
    """Whether `trailing_data`, which follows a declared end, could be more samples."""
    return strip_tags(trailing_data).size >= MAX_JUNK_BYTES and not is_only_tags(trailing_data)


def starts_with_signature(span: Span) -> bool:
    return span.slice(0, 16).find(_SIGNATURES) == 0 < span.size


def check_trailing_data(trailing_data: Span) -> None:
    """Raise InputError if a file of another format starts in `trailing_data`."""
    trailing_data = strip_tags(trailing_data)
    head = trailing_data.slice(0, _SEARCH_BYTES)
    match = find_next_run(head, 0, _SEARCH_BYTES)
    has_frames = match and match[1].frame_count >= _MIN_MPEG_FRAME_COUNT
    if has_frames or head.find(_SIGNATURES) < head.size:
        raise InputError(
            "the input concatenates files in different formats; encode them separately"
        )
