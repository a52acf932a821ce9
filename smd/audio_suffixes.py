"""The file suffixes that count as audio. The command line imports this before NumPy."""

from collections.abc import Collection, Iterable
from pathlib import Path

STREAM_SUFFIX = ".smc"
# Not .mat, .htk or .mpc: libsndfile reads some such files, but most hold other data.
_SUFFIXES_BY_FORMAT = {
    "WAV": ".wav .wave .wavex .bwf .rf64 .bw64 .w64 .amb",
    "AIFF and CAF": ".aif .aiff .aifc .afc .caf",
    "FLAC and Ogg": ".flac .fla .ogg .oga .ogv .ogx .ogm .opus .spx",
    "MPEG audio": ".mp1 .mp2 .mp3 .mpa .mpga .m1a .m2a .aac .adts",
    "MP4": ".mp4 .m4a .m4b .m4r .m4v .mov .qt .3gp .3gpp .3g2 .3ga .f4a .f4b .f4v .isma .ismv",
    "Matroska": ".mka .mkv .mk3d .weba .webm",
    "libsndfile's others": ".au .snd .nist .sph .voc .8svx .16sv .svx .iff .avr .ircam .sf .paf "
    ".pvf .sds .wve .xi",
}
AUDIO_SUFFIXES = frozenset(" ".join(_SUFFIXES_BY_FORMAT.values()).split())


def filter_by_suffix(
    files: Iterable[Path], suffixes: Collection[str] = AUDIO_SUFFIXES
) -> list[Path]:
    """Return the `files` with one of `suffixes`, or the .smc streams if there are none.

    Streams next to other audio are probably its encoded copies.
    """
    suffix_by_file = {file: file.suffix.lower() for file in files}
    if not any(suffix in suffixes for suffix in suffix_by_file.values()):
        suffixes = {STREAM_SUFFIX}
    return [file for file, suffix in suffix_by_file.items() if suffix in suffixes]
