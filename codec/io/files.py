"""Opens input files, and formats paths and errors for messages."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from codec.bitstream import STREAM_MAGIC
from smd.errors import InputError

PIPE = Path("-")


def format_path(path: Path) -> str:
    """Return `path` as one line of printable characters; `-` is standard input."""
    name = "standard input" if path == PIPE else str(path)
    return "".join(character if character.isprintable() else "?" for character in name)


def format_output_path(path: Path | None) -> str:
    return format_path(path) if path and path != PIPE else "standard output"


def is_smc_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(STREAM_MAGIC)) == STREAM_MAGIC


def describe_error(error: InputError | OSError) -> str:
    """Return the cause of `error` on one line, with the file name of an OSError."""
    if isinstance(error, OSError) and error.strerror:
        prefix = f"{format_path(Path(str(error.filename)))}: " if error.filename else ""
        return prefix + error.strerror
    return " ".join(str(error).splitlines())


@contextmanager
def open_input(path: Path) -> Iterator[BufferedReader]:
    """Open `path`, or standard input for `-`. Its name is prefixed to any InputError."""
    if path == PIPE and sys.stdin.isatty():
        raise InputError("standard input is a terminal; pipe data into it, or give a file name")
    try:
        file = open(sys.stdin.fileno() if path == PIPE else path, "rb", closefd=path != PIPE)  # noqa: SIM115
    except OSError as error:
        raise InputError(describe_error(error)) from None
    with file:
        try:
            yield file
        except InputError as error:
            error.args = (f"{format_path(path)}: {error}",)
            raise
