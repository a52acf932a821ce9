"""Path, format and plot options of `classify` and `segment`."""

import argparse
from pathlib import Path

from codec.cli import planning
from codec.cli.messages import format_task, print_status
from codec.cli.paths import is_directory
from codec.io.files import PIPE, format_path
from codec.io.labels.formats import SUFFIXES, detect_label_format
from codec.runner.file_task import FileTask
from smd.audio_suffixes import AUDIO_SUFFIXES
from smd.errors import InputError

_FORMAT_SUFFIXES = ", ".join(SUFFIXES.values())


def add_arguments(parser: argparse.ArgumentParser) -> None:
    planning.add_path_arguments(
        parser,
        "audio files or directories; - is a pipe",
        "a file, or a directory for several inputs",
    )
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=SUFFIXES,
        help="(default: from the suffix of OUT, or table)",
    )
    parser.add_argument(
        "--plot",
        type=Path,
        metavar="FILE",
        help="plot the spectrogram, scores and labels; a directory for several inputs",
    )


def _infer_format(output: Path | None, *, is_output_directory: bool) -> str:
    if output and (output_format := detect_label_format(output)):
        return output_format
    if output and output.suffix and not is_output_directory:
        raise InputError(
            f"{format_path(output)}: no format has this suffix; "
            f"use one of {_FORMAT_SUFFIXES}, or give --format"
        )
    return "table"


def resolve_output(arguments: argparse.Namespace) -> None:
    """Set `arguments.output` and `.format`. `output` may remain None only for a batch."""
    file_types = planning.FileTypes(AUDIO_SUFFIXES, SUFFIXES["table"], _FORMAT_SUFFIXES)
    planning.extract_positional_output(
        arguments, file_types, lambda path: not detect_label_format(path)
    )
    if not (is_batch := planning.is_batch(arguments)):
        arguments.output = arguments.output or PIPE
    is_output_directory = is_batch or is_directory(arguments.output)
    arguments.format = arguments.format or _infer_format(
        arguments.output, is_output_directory=is_output_directory
    )


def plan_tasks(arguments: argparse.Namespace) -> list[FileTask]:
    prints_tables = arguments.format == "table" and not arguments.output
    suffix = "" if prints_tables else SUFFIXES[arguments.format]
    file_types = planning.FileTypes(
        AUDIO_SUFFIXES, suffix, _FORMAT_SUFFIXES, ".png", ".png, .svg or .pdf"
    )
    return planning.plan_tasks(arguments, file_types, arguments.plot)


def print_result(task: FileTask, text: str, *, quiet: bool) -> None:
    if not task.output_path:
        print(f"{format_path(task.input_path)}\n{text}")
    elif task.output_path != PIPE and not quiet:
        print_status(format_task(task))
