"""Writes audio in blocks, in the format that the output's suffix selects."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import soundfile

from codec.bitstream.container.tag_block import Tags
from codec.io.audio.writers.aiff import write_aiff
from codec.io.audio.writers.pcm import SampleFormat, convert_to_pcm16
from codec.io.audio.writers.wav import write_wav
from smd.audio_suffixes import AUDIO_SUFFIXES
from smd.dsp.jit import Floats
from smd.errors import InputError
lazy from codec.io.audio.writers.flac import write_flac

_NON_WAV_FORMATS = frozendict({".flac": "FLAC", ".aif": "AIFF", ".aiff": "AIFF"})
_UNSUPPORTED_SUFFIXES = AUDIO_SUFFIXES - {*_NON_WAV_FORMATS, ".wav", ".wave", ".rf64"}


def check_audio_suffix(path: Path, as_float: bool) -> None:
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"cannot write {suffix} files; write .wav, .flac or .aiff")
    if suffix == ".flac" and as_float:
        raise InputError("FLAC cannot hold floats; write .wav")


def write_audio(
    file: BinaryIO,
    path: Path,
    blocks: Iterable[Floats],
    sample_format: SampleFormat,
    tags: Tags | None = None,
) -> None:
    """Write `blocks` of shape (frames,) or (frames, channels), with samples within +-1.

    The suffix of `path` selects FLAC or AIFF; any other gives WAV.
    """
    tags = tags or {}
    file_format = _NON_WAV_FORMATS.get(path.suffix.lower())
    if file_format == "FLAC":
        if not write_flac(file, map(convert_to_pcm16, blocks), *sample_format[:2], tags):
            raise InputError("cannot write a FLAC file without samples; write .wav")
    elif file_format == "AIFF":
        try:
            write_aiff(file, blocks, sample_format, tags)
        except soundfile.LibsndfileError, AssertionError:  # soundfile asserts on a short write
            raise OSError(0, "cannot write the AIFF file; is the disk full?", str(path)) from None
    else:
        write_wav(file, blocks, sample_format, tags)
