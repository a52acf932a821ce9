"""Converts the paths on a command line to one `FileTask` per input file, and runs the tasks."""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from codec.cli.messages import print_status, report_skipped_files
from codec.cli.options import add_batch_options, add_force_option, get_batch_options
from codec.cli.paths import (
    DirectoryPath,
    check_input_exists,
    check_last_input,
    check_suffix,
    get_media_type,
    is_directory,
)
from codec.io.files import PIPE, format_path
from codec.io.output import check_output, check_output_directory, remove_temporary_files
from codec.runner.batch import BatchResult, InputFile, find_files, run_batch
from codec.runner.file_task import FileTask
from smd.audio_suffixes import AUDIO_SUFFIXES, STREAM_SUFFIX
from smd.errors import InputError
lazy from codec.io.audio.reading import open_audio


class FileTypes(NamedTuple):
    """The suffixes of a command's input and output files."""

    input_suffixes: Collection[str]
    output_suffix: str
    output_formats: str  # for messages
    auxiliary_suffix: str = ""  # of the log or the plot
    auxiliary_formats: str = ""

    def names_output_suffix(self, path: Path) -> bool:
        """Whether `output_formats` lists the suffix of `path`."""
        return path.suffix.lower() in self.output_formats.replace(",", "").split()


def add_path_arguments(parser: argparse.ArgumentParser, inputs_help: str, output_help: str) -> None:
    parser.usage = "%(prog)s IN [OUT] [options]\n       %(prog)s IN... [-o DIRECTORY] [options]"
    parser.add_argument("inputs", type=Path, nargs="+", metavar="IN", help=inputs_help)
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help=output_help)
    add_force_option(parser)
    parser.add_argument(
        "--skip-existing", action="store_true", help="skip files whose output exists"
    )
    add_batch_options(parser)


def _contains_inputs(directory: Path, file_types: FileTypes) -> bool:
    suffixes = {*file_types.input_suffixes, STREAM_SUFFIX} - {file_types.output_suffix}
    return any(file.suffix.lower() in suffixes for file in directory.rglob("*"))


def extract_positional_output(
    arguments: argparse.Namespace, file_types: FileTypes, may_be_input: Callable[[Path], bool]
) -> None:
    """Move the second of two inputs to `arguments.output` if the command line is `IN OUT`.

    `may_be_input` tests an existing file with an unknown suffix. Ambiguous paths remain inputs, so
    that neither is overwritten.
    """
    if arguments.output or len(arguments.inputs) != 2:
        return
    first, second = arguments.inputs
    if second.is_dir():
        contains_first = second.resolve() in first.resolve().parents  # as in `encode a.wav .`
        is_output = contains_first or not _contains_inputs(second, file_types)
    elif second == first or second.suffix.lower() == file_types.output_suffix:
        is_output = True
    else:
        is_output = second.suffix.lower() not in {*file_types.input_suffixes, STREAM_SUFFIX}
        is_output &= not (second.is_file() and may_be_input(second))
    if is_output:
        arguments.output = arguments.inputs.pop()


def _check_inputs(arguments: argparse.Namespace, file_types: FileTypes) -> None:
    """Reject a missing sole input, and an input that is more likely a misread output."""
    inputs = arguments.inputs
    if len(inputs) == 1:
        check_input_exists(inputs[0])
    elif len(inputs) == 2 and not arguments.output:
        _check_input_pair(inputs[0], inputs[1], file_types)
    elif not arguments.output:
        hint = "; if it is the output, name a directory with -o"
        check_last_input(inputs, file_types.input_suffixes, hint)
        for path in inputs:
            if file_types.names_output_suffix(path):
                check_input_exists(path, hint)
        if inputs[-1].is_file() and file_types.names_output_suffix(inputs[-1]):
            raise InputError(f"{format_path(inputs[-1])} has the suffix of an output{hint}")


def _check_input_pair(first: Path, second: Path, file_types: FileTypes) -> None:
    """Reject `IN OUT` where `extract_positional_output` parsed OUT as a second input."""
    hint = f"; if it is the output, write {file_types.output_formats}"
    suffix = second.suffix.lower()
    if second != PIPE and not second.exists():
        check_input_exists(first)
        raise InputError(
            f"{format_path(second)}: cannot write {suffix} files; "
            f"write {file_types.output_formats} (as a second input, it does not exist)"
        )
    if file_types.names_output_suffix(first):
        check_input_exists(first, "; if it is the output, name it last")
    has_input_suffix = suffix in {*file_types.input_suffixes, STREAM_SUFFIX}
    if second.is_file() and not (has_input_suffix and second.stat().st_size):
        try:
            with open_audio(second):
                pass
        except InputError as error:
            raise InputError(f"{error}{hint}, or name it with -o") from None


def is_batch(arguments: argparse.Namespace) -> bool:
    return len(arguments.inputs) > 1 or arguments.inputs[0].is_dir()


def _has_file_suffix(path: Path, output_suffix: str) -> bool:
    """True if `path` is not a directory, and has `output_suffix` or a known file suffix."""
    is_output_name = path.suffix.lower() == Path(f"name{output_suffix}").suffix.lower()
    return not is_directory(path) and (is_output_name or bool(get_media_type(path)))


def _derive_output_paths(
    input_files: list[InputFile], directory: Path | None, suffix: str
) -> list[Path]:
    """Return each input's output path: beside it, or at its relative path under `directory`."""
    if directory and (
        directory == PIPE or directory.is_file() or _has_file_suffix(directory, suffix)
    ):
        raise InputError(f"several inputs need an output directory, not {str(directory)!r}")
    base_paths = [directory / file.name if directory else file.path for file in input_files]
    stem_counts = Counter(base_path.with_suffix("") for base_path in base_paths)
    paths = [  # take.wav and take.flac become take.wav.smc and take.flac.smc
        base_path.with_suffix(
            suffix if stem_counts[base_path.with_suffix("")] == 1 else base_path.suffix + suffix
        )
        for base_path in base_paths
    ]
    input_by_output: dict[Path, Path] = {}
    for path, file in zip(paths, input_files, strict=True):
        if input_by_output.setdefault(path, file.path) != file.path:
            input_names = f"{format_path(input_by_output[path])} and {format_path(file.path)}"
            raise InputError(f"{input_names} would both be written to {format_path(path)}")
    return paths


def _resolve_output_path(input_path: Path, output: Path | None, suffix: str) -> Path:
    if output and not is_directory(output):
        return output
    if input_path == PIPE:
        if output:
            raise InputError(f"{format_path(output)} is a directory; name a file to write")
        return PIPE
    return (output / input_path.name if output else input_path).with_suffix(suffix)


def plan_tasks(
    arguments: argparse.Namespace, file_types: FileTypes, auxiliary: Path | None = None
) -> list[FileTask]:
    """Validate the paths in `arguments`, and return a task for each file to process.

    `auxiliary` is the path of the log or plot; for a batch, of their directory.
    """
    options = vars(arguments)
    option_inputs = tuple(
        path for path in map(options.get, ("model", "decider", "cover")) if isinstance(path, Path)
    )
    _check_inputs(arguments, file_types)
    is_batch_run = is_batch(arguments)
    if PIPE in arguments.inputs and (is_batch_run or arguments.scheduler):
        raise InputError("standard input cannot be part of a batch")
    input_files = find_files(arguments.inputs, file_types.input_suffixes)
    report_skipped_files(arguments.inputs, file_types.input_suffixes, quiet=arguments.quiet)
    output_paths: list[Path | None] = [None] * len(input_files)
    auxiliary_paths = [auxiliary] * len(input_files)
    if not is_batch_run:
        output_paths = [
            _resolve_output_path(input_files[0].path, arguments.output, file_types.output_suffix)
        ]
        auxiliary_paths = [
            auxiliary
            and _resolve_output_path(input_files[0].path, auxiliary, file_types.auxiliary_suffix)
        ]
    elif file_types.output_suffix:
        output_paths = [
            *_derive_output_paths(input_files, arguments.output, file_types.output_suffix)
        ]
    if is_batch_run and auxiliary:
        auxiliary_paths = [
            *_derive_output_paths(input_files, auxiliary, file_types.auxiliary_suffix)
        ]

    is_explicit_output = not is_batch_run and output_paths[0] == arguments.output
    may_be_original = file_types.output_suffix in AUDIO_SUFFIXES and not is_explicit_output
    inputs_by_id = {
        _get_file_id(path): path for path in (*(file.path for file in input_files), *option_inputs)
    }
    tasks = []
    for file, output_path, auxiliary_path in zip(
        input_files, output_paths, auxiliary_paths, strict=True
    ):
        outputs = [path for path in (output_path, auxiliary_path) if path]
        if len({os.path.realpath(path) for path in outputs}) < len(outputs):
            raise InputError(f"two outputs cannot both be written to {str(output_path)!r}")
        if PIPE in outputs and arguments.scheduler:
            raise InputError("a cluster cannot write to standard output; name a file with -o")
        if not (arguments.skip_existing and outputs and all(map(Path.is_file, outputs))):
            show_progress = not (is_batch_run or arguments.quiet)
            # One task's output may be another's input, which it must not overwrite either.
            output_ids = {_get_file_id(path) for path in outputs if path != PIPE} - {None}
            aliased_inputs = [inputs_by_id[file_id] for file_id in output_ids & inputs_by_id.keys()]
            tasks.append(
                FileTask(
                    file.path,
                    output_path,
                    auxiliary_path,
                    arguments.force,
                    (*option_inputs, *aliased_inputs),
                    show_progress,
                    may_be_original,
                )
            )
    new_directories = [
        path
        for path in (arguments.output, auxiliary)
        if path and (is_batch_run or isinstance(path, DirectoryPath))
    ]
    if is_batch_run:  # any other output fails only its own task
        for directory in new_directories:
            if not directory.is_dir():
                check_output_directory(directory)
    elif tasks:
        _check_outputs(tasks[0], file_types, new_directories)
    if len(tasks) < len(input_files) and not arguments.quiet:
        skipped_count = len(input_files) - len(tasks)
        print_status(f"Skipped {skipped_count} of {len(input_files)} files, whose outputs exist.")
    return tasks


def _get_file_id(path: Path) -> tuple[int, int] | None:
    """Return the device and inode numbers of `path`, or None if it is inaccessible."""
    try:
        status = os.fstat(sys.stdin.fileno()) if path == PIPE else path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _check_outputs(task: FileTask, file_types: FileTypes, new_directories: list[Path]) -> None:
    """Validate a sole task's outputs before it writes any. `new_directories` may be missing."""
    audio_suffixes = AUDIO_SUFFIXES if file_types.output_suffix in AUDIO_SUFFIXES else ()
    for path, formats, allowed_suffixes in (
        (task.output_path, file_types.output_formats, {file_types.output_suffix, *audio_suffixes}),
        (task.auxiliary_path, file_types.auxiliary_formats, {file_types.auxiliary_suffix}),
    ):
        if not path or path == PIPE:
            continue
        if path.parent in new_directories and not path.parent.is_dir():
            check_output_directory(path.parent)
            continue
        check_output(path, force=True, inputs=task.protected_paths)
        check_suffix(path, formats, allowed_suffixes)
        check_output(path, **task.get_overwrite_options(path))


def reject_terminal_output(tasks: list[FileTask]) -> None:
    if any(task.output_path == PIPE for task in tasks) and sys.stdout.isatty():
        raise InputError("the output is binary; name a file, or pipe it to another program")


def run_file_tasks[Result](
    process_file: Callable[[FileTask], Result],
    tasks: list[FileTask],
    arguments: argparse.Namespace,
    title: str,
) -> BatchResult[FileTask, Result]:
    """Create the output directories, and call `process_file` on each of `tasks`."""
    outputs = [path for task in tasks for path in (task.output_path, task.auxiliary_path) if path]
    options = get_batch_options(arguments)
    options["show_progress"] &= is_batch(arguments)
    for task in tasks:
        for path in (task.output_path, task.auxiliary_path):
            if path and (task.input_path == PIPE or task.input_path.exists()):
                path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return run_batch(
            process_file,
            tasks,
            get_name=lambda task: format_path(task.input_path),
            title=title,
            **options,
        )
    finally:
        remove_temporary_files(outputs)
