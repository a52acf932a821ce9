"""Atomic file output that overwrites only on request, and text formatting of tables."""

import io
import os
import stat
import sys
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from codec.io.files import PIPE, describe_error, format_path
from smd.errors import InputError

_FORCE_HINT = "use --force to overwrite it"


def _is_same_file(output: Path, source: Path) -> bool:
    if source == PIPE:
        return os.path.samestat(output.stat(), os.fstat(sys.stdin.fileno()))
    return source.exists() and output.samefile(source)


def _check_path(path: Path) -> None:
    """Reject a name that is too long, a symlink loop, or a path without search permission."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        pass
    except OSError as error:
        raise InputError(f"cannot write {describe_error(error)}") from None


def check_output_directory(directory: Path) -> None:
    """Reject a directory that cannot be written to or, if it is missing, created."""
    _check_path(directory)
    existing = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{format_path(existing)} is a file; name a directory")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"cannot write to {format_path(existing)}: the directory is read-only")


def check_output(
    path: Path, *, force: bool = False, inputs: Iterable[Path] = (), exists_hint: str = _FORCE_HINT
) -> None:
    """Raise the InputError that `open_output` would. Call it before a long computation."""
    if path == PIPE:
        return
    name = format_path(path)
    if path.is_dir():
        raise InputError(f"{name} is a directory; name a file to write")
    _check_path(path)
    directory = (Path(os.path.realpath(path)) if path.is_symlink() else path).parent
    if path.is_file() or not path.exists():  # a device or a named pipe is written in place
        if not directory.is_dir():
            raise InputError(f"cannot write {name}: there is no directory {format_path(directory)}")
        check_output_directory(directory)
    if path.is_file():
        if any(_is_same_file(path, source) for source in inputs):
            raise InputError(f"{name} is an input, and is never overwritten; name another output")
        if not force:
            raise InputError(f"{name} already exists; {exists_hint}")


class _OutputFile(io.FileIO):
    """A file whose errors carry `display_path`, the path that the user gave."""

    def __init__(
        self, path: Path, mode: str, display_path: Path, *, is_private: bool = False
    ) -> None:
        self._display_path = display_path
        with self._set_error_filename():
            super().__init__(
                path, mode, opener=partial(os.open, mode=0o600 if is_private else 0o666)
            )

    def write(self, data: Any) -> int:
        with self._set_error_filename():
            return super().write(data)

    @contextmanager
    def _set_error_filename(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            error.filename = str(self._display_path)
            raise


def _get_temporary_prefix(target: Path) -> str:
    return f".smdc-{zlib.crc32(os.fsencode(target.name)):08x}-"


def _copy_permissions(old: Path, new: Path) -> None:
    """Give `new` the mode and ownership of `old`, without granting access to anyone else."""
    old_stat, new_stat = old.stat(), new.stat()
    mode = old_stat.st_mode & 0o777
    if new_stat.st_gid != old_stat.st_gid:
        try:
            os.chown(new, -1, old_stat.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG
    with suppress(OSError):  # some file systems have no modes, and only root can change the owner
        new.chmod(mode)
        if new_stat.st_uid != old_stat.st_uid:
            os.chown(new, old_stat.st_uid, -1)


@contextmanager
def open_output(
    path: Path, *, force: bool = False, inputs: Iterable[Path] = (), exists_hint: str = _FORCE_HINT
) -> Iterator[BinaryIO]:
    """Yield a temporary file that is renamed to `path` if the block succeeds.

    `-` is standard output. An existing file is replaced only with `force`, and never if it is one
    of `inputs`. `exists_hint` ends the error message if the file exists.
    """
    check_output(path, force=force, inputs=inputs, exists_hint=exists_hint)
    if path == PIPE:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif path.exists() and not path.is_file():  # a device or a named pipe
        with io.BufferedWriter(_OutputFile(path, "w", path)) as file:
            yield file
    else:
        target = Path(os.path.realpath(path))
        temporary_path = target.with_name(
            f"{_get_temporary_prefix(target)}{os.urandom(4).hex()}.part"
        )
        try:
            is_replacement = target.exists()
            with io.BufferedWriter(
                _OutputFile(temporary_path, "x", path, is_private=is_replacement)
            ) as file:
                if is_replacement:
                    _copy_permissions(target, temporary_path)
                yield file
            # Another process may have created the file meanwhile.
            check_output(path, force=force, exists_hint=exists_hint)
            temporary_path.replace(target)
        finally:
            if temporary_path.exists():
                temporary_path.unlink()


def remove_temporary_files(paths: Iterable[Path]) -> None:
    """Remove the temporary files of workers that were killed while writing `paths`."""
    targets = [Path(os.path.realpath(path)) for path in paths]
    prefixes = set(map(_get_temporary_prefix, targets))
    for directory in {target.parent for target in targets}:
        for temporary_path in directory.glob(".smdc-*.part"):
            if temporary_path.name.rpartition("-")[0] + "-" in prefixes:
                temporary_path.unlink(missing_ok=True)


@contextmanager
def open_text_output(
    path: Path, *, force: bool = False, inputs: Iterable[Path] = ()
) -> Iterator[TextIO]:
    """`open_output` for UTF-8 text."""
    with open_output(path, force=force, inputs=inputs) as file:
        text = io.TextIOWrapper(file, "utf-8", "replace", newline="", write_through=True)
        try:
            yield text
        finally:
            text.detach()


def escape_csv_cell(cell: str) -> str:
    """Escape user text, such as a file name, so that a spreadsheet does not evaluate it."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def format_table(rows: Sequence[Sequence[str]], left_columns: Collection[int] = (0,)) -> str:
    """Format `rows` as plain text. `left_columns` are left-aligned, the others right-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    row_format = "  ".join(
        f"{{:{'<' if index in left_columns else '>'}{width}}}" for index, width in enumerate(widths)
    )
    return "".join(row_format.format(*row).rstrip() + "\n" for row in rows)
