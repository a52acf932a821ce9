"""Finds input files, and processes them on all cores or on a Dask cluster despite failures."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from codec.io.files import describe_error, format_path
from codec.runner.progress import progress_bar
from codec.runner.workers import TaskFailure, run_tasks
from smd.audio_suffixes import AUDIO_SUFFIXES, filter_by_suffix
from smd.errors import InputError


class InputFile(NamedTuple):
    path: Path
    name: Path  # relative to the searched directory; for an explicit file, its base name


@dataclass(frozen=True)
class BatchResult[Item, Result]:
    completed: list[tuple[Item, Result]]  # in the order of the items
    failures: list[str]  # one line each


def _list_visible_files(directory: Path) -> list[Path]:
    """Return the relative paths of all non-hidden files under `directory`."""
    names = (
        file.relative_to(directory) for file in sorted(directory.rglob("*")) if not file.is_dir()
    )
    return [name for name in names if not any(part.startswith(".") for part in name.parts)]


def find_files(
    paths: Iterable[Path], suffixes: Collection[str] = AUDIO_SUFFIXES
) -> list[InputFile]:
    """Return the files in `paths`, and the visible files with `suffixes` in its directories."""
    input_files: dict[Path, InputFile] = {}
    for path in paths:
        if not path.is_dir():
            input_files.setdefault(path.absolute(), InputFile(path, Path(path.name)))
            continue
        names = filter_by_suffix(_list_visible_files(path), suffixes)
        if not names:
            raise InputError(f"{format_path(path)} has no {', '.join(sorted(suffixes))} files")
        for name in names:
            input_files.setdefault((path / name).absolute(), InputFile(path / name, name))
    return list(input_files.values())


def find_skipped_files(paths: Collection[Path], suffixes: Collection[str]) -> set[Path]:
    """Return the visible files in the directories among `paths` that `find_files` skips."""
    directories = [
        [path / name for name in _list_visible_files(path)] for path in paths if path.is_dir()
    ]
    selected = {file for files in directories for file in filter_by_suffix(files, suffixes)}
    return {file for files in directories for file in files} - selected - {*paths}


def _call_catching_errors[Item, Result](
    function: Callable[[Item], Result], item: Item
) -> Result | OSError | InputError:
    try:
        return function(item)
    except BrokenPipeError:
        raise
    except (InputError, OSError) as error:
        return error


def run_batch[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    get_name: Callable[[Item], str] = str,
    title: str = "Working",
    show_progress: bool = False,
) -> BatchResult[Item, Result]:
    """Call `function` on each item, in `workers` processes (default: one per core) or on Dask.

    An `InputError`, an `OSError` or a killed worker fails only its own item. Do a warm-up call in
    this process first: it validates the options and compiles the kernels once instead of in every
    worker. The workers of a `scheduler` need absolute paths.
    """
    if workers is not None and (workers < 1 or workers % 1):
        raise InputError(f"workers must be a positive integer, not {workers}")
    tasks = {
        index: partial(_call_catching_errors, function, item) for index, item in enumerate(items)
    }
    if scheduler or (len(items) > 1 and workers != 1):
        results = run_tasks(tasks, workers and int(workers), scheduler)
    else:
        results = ((index, task()) for index, task in tasks.items())
    results_by_index = {}
    with closing(results), progress_bar(title, len(items), show=show_progress) as advance:
        for index, result in results:
            results_by_index[index] = result
            advance(1)
    batch_result: BatchResult[Item, Result] = BatchResult([], [])
    for index, item in enumerate(items):
        result = results_by_index[index]
        if isinstance(result, TaskFailure):
            batch_result.failures.append(f"{get_name(item)}: {result}")
        elif isinstance(result, InputError | OSError):
            batch_result.failures.append(describe_error(result))
        else:
            batch_result.completed.append((item, result))
    return batch_result
