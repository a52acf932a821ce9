"""`smdc features`."""

import argparse
import sys
from functools import partial
from pathlib import Path

from codec.cli import planning
from codec.cli.messages import format_task, print_status, report_failures
from codec.cli.paths import get_media_type, is_directory
from codec.io.files import PIPE, format_path
from smd.audio_suffixes import AUDIO_SUFFIXES
from smd.errors import InputError
lazy from codec.api.features import features
lazy from codec.runner.features import export_features

_FORMATS = ("csv", "npz")
_FILE_TYPES = planning.FileTypes(AUDIO_SUFFIXES, ".csv", ".csv or .npz")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    planning.add_path_arguments(
        parser,
        "audio files or directories; - is a pipe",
        "a file, or a directory for several inputs",
    )
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=_FORMATS,
        help="(default: from the suffix of OUT, or csv)",
    )
    parser.add_argument("--spectrum", action="store_true", help="add the power spectrum's 256 bins")


def _get_format(path: Path | None) -> str | None:
    extension = path.suffix.lower()[1:] if path else None
    return extension if extension in _FORMATS else None


def _has_other_format(path: Path) -> bool:
    """True if the suffix of `path` denotes a format other than CSV, such as .json or .npy."""
    media_type = get_media_type(path)
    return path.suffix.lower() == ".npy" or media_type not in (
        "",
        "text/plain",
        "application/octet-stream",
    )


def run_command(arguments: argparse.Namespace) -> int:
    planning.extract_positional_output(arguments, _FILE_TYPES, lambda path: not _get_format(path))
    output = arguments.output
    output_format = arguments.format or _get_format(output)
    if not output_format and output and not is_directory(output) and _has_other_format(output):
        raise InputError(
            f"{format_path(output)}: cannot write {output.suffix} files; "
            f"write {_FILE_TYPES.output_formats}, or give --format"
        )
    output_format = output_format or "csv"
    if output_format == "csv" and not arguments.output and not planning.is_batch(arguments):
        arguments.output = PIPE
    # Printed rows would garble the progress bar.
    arguments.quiet |= arguments.output == PIPE and sys.stdout.isatty()
    tasks = planning.plan_tasks(
        arguments, _FILE_TYPES._replace(output_suffix=f".features.{output_format}")
    )
    if output_format == "npz":
        planning.reject_terminal_output(tasks)

    features([0.0], 16_000)  # compiles the kernels once, not in every worker
    process_file = partial(
        export_features, output_format=output_format, spectrum=arguments.spectrum
    )
    batch_result = planning.run_file_tasks(process_file, tasks, arguments, "Analysing")
    for task, _ in batch_result.completed:
        if task.output_path != PIPE and not arguments.quiet:
            print_status(format_task(task))
    return report_failures(batch_result.failures)
