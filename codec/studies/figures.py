"""Saves a study's charts as files in one directory."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from codec.io.files import format_path
from codec.io.output import check_output, open_output
from codec.studies.presentation import Chart
from smd.errors import InputError
lazy from codec.studies.report.charts import render_figure

type FigureFormat = Literal["svg", "pdf", "png"]


def check_figure_directory(directory: Path, command: str, file_format: str, *, force: bool) -> None:
    """Raise InputError if saving charts in `directory` would fail or overwrite a file.

    The file names depend on the results, so any existing chart of this `command` counts.
    """
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{format_path(directory)} is a file; name a directory for the figures")
    for path in sorted(directory.glob(f"{command}-*.{file_format}")):
        check_output(path, force=force)


def save_charts(
    charts: Iterable[Chart], directory: Path, command: str, file_format: str, *, force: bool
) -> list[Path]:
    """Write one file per chart, named after `command` and the chart, and return the paths."""
    directory.mkdir(parents=True, exist_ok=True)
    paths = []
    for chart in charts:
        paths.append(directory / f"{chart.get_file_stem(command)}.{file_format}")
        with open_output(paths[-1], force=force) as file:
            file.writelines(render_figure(chart, [file_format]))
    return paths
