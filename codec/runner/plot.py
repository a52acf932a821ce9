"""Plots the spectrogram, the decider's scores and the labels on one time axis."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from codec.api.classifying import Classification
from codec.api.segmenting import ROW_S
from codec.io.labels.segments import Chapter
from codec.io.rows import get_score_columns
from codec.runner.colours import CLASS_COLOURS
from smd.discriminator import Discriminator
from smd.dsp.jit import Floats, Records
from smd.dsp.pre_emphasis import compute_pre_emphasis_power
from smd.errors import InputError
from smd.inputs import BIN_HZ, FRAME_SAMPLES, RATE_HZ, SPECTRUM_BINS
from smd.segmenter import LABELS

_MAX_COLUMNS = 4096
_DYNAMIC_RANGE_DB = 75
_LABEL_COLOURS = CLASS_COLOURS | {"speech_over_music": "#009e73", "inactive": "#999999"}
_SCORE_COLOURS = ("#009e73", "#555555", "#cc79a7", "#e69f00", "#56b4e9")


class PlotOutput(NamedTuple):
    file: BinaryIO
    output_format: str
    title: str


def _average_columns(values: np.ndarray, rows_per_column: int) -> np.ndarray:
    starts = np.arange(0, len(values), rows_per_column)
    sums = np.add.reduceat(values, starts, dtype=np.float64)
    return np.asarray(sums / np.diff(starts, append=len(values)))


class Spectrogram:
    """Accumulates power spectra in bounded memory, by merging adjacent columns when full."""

    def __init__(self) -> None:
        self._sums = np.zeros((_MAX_COLUMNS, SPECTRUM_BINS), np.float32)
        self._frame_count, self.frames_per_column = 0, 1

    def add(self, frames: Records) -> None:
        while self._frame_count + len(frames) > _MAX_COLUMNS * self.frames_per_column:
            merged = self._sums[::2] + self._sums[1::2]
            self._sums = np.concatenate([merged, np.zeros_like(merged)])
            self.frames_per_column *= 2
        columns = (self._frame_count + np.arange(len(frames))) // self.frames_per_column
        starts = np.flatnonzero(np.diff(columns, prepend=-1))
        self._sums[columns[starts]] += np.add.reduceat(frames["power"], starts)
        self._frame_count += len(frames)

    def compute_spectrogram_db(self) -> np.ndarray:
        """Return the power in dB, shape (bins, columns), with the pre-emphasis removed."""
        emphasis = compute_pre_emphasis_power(np.arange(SPECTRUM_BINS) * BIN_HZ)
        power = (
            self._sums[: -(-self._frame_count // self.frames_per_column)] / self.frames_per_column
        )
        return np.asarray(10 * np.log10(power / emphasis + 1e-12)).T


class SpectrumTap(Spectrogram):
    """A discriminator wrapper that accumulates the spectra of the frames that it forwards."""

    def __init__(self, discriminator: Discriminator) -> None:
        self._discriminator = discriminator

    def reset(self, frames_per_decision: int) -> None:
        self._discriminator.reset(frames_per_decision)
        super().__init__()

    def decide(self, frames: Records) -> Records:
        self.add(frames)
        return self._discriminator.decide(frames)


def get_plot_format(path: Path) -> str:
    output_format = path.suffix.lower().removeprefix(".") or "png"
    if (
        output_format == "pgf" or output_format not in FigureCanvasBase.get_supported_filetypes()
    ):  # PGF needs TeX
        raise InputError(f"cannot draw a {path.suffix} file; name a .png, .svg or .pdf")
    return output_format


def _draw_labels(
    plot: PlotOutput,
    spectrogram: Spectrogram,
    scores: Mapping[str, np.ndarray],
    label_masks: Mapping[str, np.ndarray],
    row_s: float,
    duration_s: float,
) -> None:
    """`scores` and the boolean `label_masks` have one value per row of `row_s` seconds."""
    if not (row_count := len(label_masks["speech"])):
        raise InputError("there is no audio to plot")
    # Scores within +-1 share a panel. Any other score gets its own.
    bounded_names = [
        name
        for name, score in scores.items()
        if score.dtype.kind == "f" and abs(score).max() < 1.001
    ]
    panels = [bounded_names] * bool(bounded_names) + [
        [name] for name in scores if name not in bounded_names
    ]
    heights = [
        3,
        *(1.6 if names is bounded_names else 0.6 for names in panels),
        0.22 * len(label_masks),
    ]
    figure = Figure(figsize=(12, sum(heights) + 1), layout="constrained")
    spectrum_axes, *score_axes, label_axes = figure.subplots(
        len(heights), sharex=True, height_ratios=heights
    )
    unit, unit_s = ("min", 60) if duration_s > 600 else ("s", 1)
    legend = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}

    image = spectrogram.compute_spectrogram_db()
    end = image.shape[1] * spectrogram.frames_per_column * FRAME_SAMPLES / RATE_HZ / unit_s
    top_db = np.percentile(image, 99.9)
    spectrum_axes.imshow(
        image,
        "magma",
        vmin=top_db - _DYNAMIC_RANGE_DB,
        vmax=top_db,
        origin="lower",
        aspect="auto",
        extent=(0, end, 0, RATE_HZ / 2000),
    )
    spectrum_axes.set_title(plot.title, loc="left", parse_math=False)
    spectrum_axes.set_ylabel("Frequency (kHz)")

    rows_per_column = -(-row_count // _MAX_COLUMNS)
    label_fractions = np.transpose(
        [_average_columns(mask, rows_per_column) for mask in label_masks.values()]
    )
    edges = np.arange(len(label_fractions) + 1) * rows_per_column * row_s / unit_s
    centres = (edges[1:] + edges[:-1]) / 2
    for axes, names in zip(score_axes, panels, strict=True):
        axes.set_prop_cycle(color=_SCORE_COLOURS)
        for name in names:
            colour = _LABEL_COLOURS.get(name.removeprefix("p_"))
            axes.plot(
                centres,
                _average_columns(scores[name], rows_per_column),
                c=colour,
                linewidth=1,
                label=name,
            )
        axes.legend(**legend)

    colours = label_fractions @ [to_rgb(_LABEL_COLOURS[label]) for label in label_masks]
    label_axes.imshow([colours.clip(0, 1)], aspect="auto", extent=(0, edges[-1], 0, 1))
    label_axes.legend(
        handles=[Patch(color=_LABEL_COLOURS[label], label=label) for label in label_masks], **legend
    )
    label_axes.set(xlim=(0, duration_s / unit_s), xlabel=f"Time ({unit})", yticks=[])
    label_axes.set_ylabel("Label", rotation=0, ha="right", va="center")
    figure.savefig(plot.file, format=plot.output_format, dpi=130)


def draw_classification(plot: PlotOutput, result: Classification, spectrogram: Spectrogram) -> None:
    label_masks = {"speech": result.is_speech, "music": ~result.is_speech}
    scores = get_score_columns(result.cues)
    _draw_labels(plot, spectrogram, scores, label_masks, result.decision_s, result.duration_s)


def draw_chapters(
    plot: PlotOutput,
    chapters: Sequence[Chapter],
    probabilities: Floats,
    spectrogram: Spectrogram,
) -> None:
    start_rows = [round(chapter.start_s / ROW_S) for chapter in chapters]
    row_counts = np.diff([*start_rows, len(probabilities)])
    label_masks = {
        label: np.repeat([chapter.label == label for chapter in chapters], row_counts)
        for label in LABELS
    }
    scores = {f"p_{label}": column for label, column in zip(LABELS, probabilities.T, strict=True)}
    _draw_labels(
        plot, spectrogram, scores, label_masks, ROW_S, chapters[-1].end_s if chapters else 0
    )
