"""Validates the paths on a command line before any processing, so a rejection writes nothing."""

import argparse
import os
from collections.abc import Collection, Sequence
from pathlib import Path
lazy import mimetypes

from codec.io.files import PIPE, describe_error, format_path
from codec.io.output import check_output, check_output_directory
from codec.runner.batch import find_files
from smd.audio_suffixes import AUDIO_SUFFIXES, STREAM_SUFFIX
from smd.errors import InputError

_MEDIA_SUFFIXES = AUDIO_SUFFIXES | {STREAM_SUFFIX, ".ac3", ".amr", ".ape", ".spx", ".wma", ".wv"}


class DirectoryPath(Path):
    """A path that was given with a trailing separator, which `Path` drops."""

    def with_segments(self, *segments: str | os.PathLike[str]) -> Path:  # type: ignore[override]
        return Path(*segments)


def parse_path(text: str) -> Path:
    """Parse a path argument, preserving a trailing separator as `DirectoryPath`."""
    if not text:
        raise argparse.ArgumentTypeError("expected a path, not an empty string")
    return DirectoryPath(text) if text.endswith(("/", os.sep)) else Path(text)


def is_directory(path: Path) -> bool:
    """True if `path` is a directory, or has a trailing separator."""
    return isinstance(path, DirectoryPath) or path.is_dir()


def get_media_type(path: Path) -> str:
    """Return the MIME type for the suffix of `path`, or ''. System tables are not consulted."""
    if path.suffix.lower() in _MEDIA_SUFFIXES:
        return "audio/*"
    return mimetypes.MimeTypes().guess_file_type(path, strict=False)[0] or ""


def check_suffix(path: Path, formats: str, allowed_suffixes: Collection[str] = ()) -> None:
    """Reject an output `path` with an audio or video suffix outside `allowed_suffixes`.

    `formats` lists the valid formats for the error message.
    """
    suffix = path.suffix.lower()
    if suffix not in allowed_suffixes and get_media_type(path).startswith(("audio/", "video/")):
        raise InputError(f"{format_path(path)}: cannot write {suffix} files; write {formats}")


def check_input_exists(path: Path, output_hint: str = "") -> None:
    """Reject an inaccessible input. `output_hint` is appended to the error if it is missing."""
    try:
        if path != PIPE:
            path.stat()
    except OSError as error:
        hint = output_hint if isinstance(error, FileNotFoundError) else ""
        raise InputError(describe_error(error) + hint) from None


def check_last_input(
    inputs: Sequence[Path], input_suffixes: Collection[str], output_hint: str
) -> None:
    """Reject a missing input that is the only one, or is last and lacks one of `input_suffixes`.

    The latter is probably a misread output. Any other missing input fails only its own task.
    """
    if len(inputs) == 1:
        check_input_exists(inputs[0])
    elif inputs and inputs[-1].suffix.lower() not in input_suffixes:
        check_input_exists(inputs[-1], output_hint)


def check_output_file(path: Path, formats: str, inputs: Collection[Path] = ()) -> None:
    """Validate a non-audio output `path`. Its writer checks whether it may be overwritten."""
    if isinstance(path, DirectoryPath):
        raise InputError(f"{format_path(path)}/ is a directory; name a file to write")
    check_output(path, force=True, inputs=inputs)
    check_suffix(path, formats)


def check_study_paths(arguments: argparse.Namespace) -> None:
    """Validate the paths of `compare`, `overhead` and `evaluate`, which write only at the end."""
    options = vars(arguments)
    inputs = options.get("inputs", [])
    hint = "; if it is the output, name it with --report or --csv"
    check_last_input(inputs, AUDIO_SUFFIXES | {STREAM_SUFFIX}, hint)
    formats_by_option = {"csv": ".csv", "report": ".html"}
    for option, formats in formats_by_option.items():
        if options.get(option):
            check_output_file(options[option], formats, [file.path for file in find_files(inputs)])
    file_paths = {options[option].resolve() for option in formats_by_option if options.get(option)}
    for directory in filter(None, map(options.get, ("figures", "resume"))):
        check_output_directory(directory)
        if directory.resolve() in file_paths:
            raise InputError(f"{format_path(directory)} cannot be both a file and a directory")
