"""Opens a task's label and plot outputs, so that errors arise before the processing."""

import io
from contextlib import ExitStack
from typing import NamedTuple, TextIO

from codec.io.files import format_path
from codec.io.labels.cue_sheets import get_audio_reference
from codec.runner.file_task import FileTask
lazy from codec.runner.plot import PlotOutput, get_plot_format

# An alias is evaluated lazily. `NamedTuple` evaluates its annotations, and would import matplotlib.
type _OptionalPlot = PlotOutput | None


class LabelOutputs(NamedTuple):
    file: TextIO
    plot: _OptionalPlot
    audio_name: str  # for a CUE sheet

    def get_text(self) -> str:
        """Return the labels if the task has no output path, or else ''."""
        return self.file.getvalue() if isinstance(self.file, io.StringIO) else ""


def open_label_outputs(task: FileTask, output_format: str, stack: ExitStack) -> LabelOutputs:
    file = (
        stack.enter_context(task.open_text_output(task.output_path))
        if task.output_path
        else io.StringIO()
    )
    plot = None
    if task.auxiliary_path:
        plot_file = stack.enter_context(task.open_output(task.auxiliary_path))
        plot = PlotOutput(
            plot_file, get_plot_format(task.auxiliary_path), format_path(task.input_path)
        )
    return LabelOutputs(
        file,
        plot,
        get_audio_reference(task.input_path, task.output_path) if output_format == "cue" else "",
    )
