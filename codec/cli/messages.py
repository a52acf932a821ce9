"""Status and error messages, on stderr."""

import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy from numba.core import event

from codec.cli.summary import format_count
from codec.io.files import format_output_path, format_path
from codec.runner.batch import find_skipped_files
from codec.runner.file_task import FileTask

_MAX_LISTED_SUFFIXES = 8
_MAX_CORRUPTION_LINES = 10


def print_status(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_error(message: str) -> None:
    print_status(f"smdc: {message}")


def format_task(task: FileTask) -> str:
    return f"{format_path(task.input_path)} -> {format_output_path(task.output_path)}"


def report_skipped_files(
    paths: Collection[Path], suffixes: Collection[str], *, quiet: bool
) -> None:
    """Print how many files in the directories among `paths` have none of `suffixes`."""
    if quiet or not (files := find_skipped_files(paths, suffixes)):
        return
    counts = Counter(sorted(file.suffix.lower() or "without a suffix" for file in files))
    entries = [
        f"{count:,} {format_path(Path(suffix))}"
        for suffix, count in counts.most_common(_MAX_LISTED_SUFFIXES)
    ]
    entries += ["..."] * (len(counts) > len(entries))
    file_count = format_count(len(files), "file")
    print_status(f"Skipped {file_count} with an unsupported suffix: {', '.join(entries)}")


def report_corruption(name: str, corruptions: Sequence[object]) -> None:
    for corruption in corruptions[:_MAX_CORRUPTION_LINES]:
        print_error(f"{name}: {corruption}")
    if unlisted := corruptions[_MAX_CORRUPTION_LINES:]:
        print_error(f"{name}: and {format_count(len(unlisted), 'more corrupt range')}")


def report_failures(failures: Sequence[str]) -> int:
    """Print a batch's `failures`, and return the exit status."""
    for failure in failures:
        print_error(failure)
    return 1 if failures else 0


@contextmanager
def report_compilation(*, quiet: bool) -> Iterator[None]:
    """Print one notice if a kernel is compiled instead of loaded from the cache."""

    class CompilationListener(event.Listener):  # type: ignore[misc]
        is_silent = quiet

        def on_start(self, _: Any) -> None:
            if not self.is_silent:
                print_status("Compiling for this machine. Later runs start at once.")
            self.is_silent = True

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", CompilationListener()):
        yield
