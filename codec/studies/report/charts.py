"""Draws a study's charts, for the page or as files."""

import io
from collections.abc import Iterator, Sequence
from itertools import cycle

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from codec.runner.colours import MODE_COLOURS
from codec.studies.presentation import Chart, Panel

_COLOURS = ("#009e73", "#cc79a7", "#e69f00", "#222222", "#999999", "#56b4e9", "#8c564b")
_MARKERS = "osD^vP<X"  # drawn hollow, so that coincident points stay visible
_MAX_MARKERS = 12
_CHARACTERS_PER_INCH, _HANDLE_CHARACTERS = 15, 7  # estimates, for the legend's width
_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "text.parse_math": False,  # a $ in a name is literal
    "svg.hashsalt": "smdc",
    "pdf.fonttype": 42,  # publishers reject the default, Type 3
}
_UNDATED_METADATA = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


def _draw_points(axes: Axes, panel: Panel) -> None:
    """Draw one point per series, stacked vertically, with a horizontal error bar."""
    positions, values = range(len(panel.rows)), [row[panel.y.key] for row in panel.rows]
    half_widths = [row[panel.error] or 0 for row in panel.rows]
    axes.errorbar(
        values, positions, xerr=half_widths, fmt="o", color="#222222", ms=4, linewidth=1.2
    )
    axes.axvline(0, color="#222222", linewidth=0.8, linestyle="--")
    axes.set_yticks(positions, [row[panel.series][-40:] for row in panel.rows])
    axes.set(xlabel=panel.y.heading, ylim=(len(positions) - 0.5, -0.5))
    axes.locator_params("x", nbins=5)


def _draw_lines(axes: Axes, panel: Panel) -> None:
    assert panel.x
    x, y = panel.x.key, panel.y.key
    axes.set_prop_cycle(color=_COLOURS)
    names = dict.fromkeys(row[panel.series] for row in panel.rows)
    for index, (name, marker) in enumerate(zip(names, cycle(_MARKERS))):
        rows = [row for row in panel.rows if row[panel.series] == name and row.get(y) is not None]
        points = [row[x] for row in rows], [row[y] for row in rows]
        [line] = axes.plot(*points, linewidth=1.3, label=name, zorder=2 + 1 / (index + 1))
        line.set_color(MODE_COLOURS.get(name.rpartition(" ")[2].lower(), line.get_color()))
        if len(rows) <= _MAX_MARKERS:
            line.set(marker=marker, markersize=4.5, fillstyle="none")
        half_widths = [row[panel.error] or 0 for row in rows if panel.error]
        if any(half_widths) and len(rows) <= _MAX_MARKERS:
            axes.errorbar(
                *points, half_widths, fmt="none", color=line.get_color(), alpha=0.5, capsize=2
            )
        elif any(half_widths):
            low, high = (
                [v + k * r for v, r in zip(points[1], half_widths, strict=True)] for k in (-1, 1)
            )
            axes.fill_between(points[0], low, high, color=line.get_color(), alpha=0.15, lw=0)
        for row in rows:
            if mark := row.get("mark"):
                text_options = {"xytext": (4, 4), "textcoords": "offset points"}
                axes.annotate(mark, (row[x], row[y]), color=line.get_color(), **text_options)  # type: ignore[arg-type]
    if panel.has_zero_line:
        axes.axhline(0, color="#222222", linewidth=0.8, linestyle="--")
    axes.set(xlabel=panel.x.heading, ylabel=panel.y.heading)
    if panel.log_x:
        ticks = [row[x] for row in panel.rows]
        axes.set_xscale("log")
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()


def _make_figure(chart: Chart) -> Figure:
    panel_count, first = len(chart.panels), chart.panels[0]
    height = 3.2 if first.x else 0.8 + 0.25 * len(first.rows)
    figure = Figure(figsize=(min(5.5 * panel_count, 11.5), height), layout="constrained")
    panels = figure.subplots(1, panel_count, squeeze=False)[0]
    for axes, panel in zip(panels, chart.panels, strict=True):
        (_draw_lines if panel.x else _draw_points)(axes, panel)
    if first.x:
        lines = [line for line in panels[0].lines if not str(line.get_label()).startswith("_")]
        entry_characters = max(len(str(line.get_label())) for line in lines) + _HANDLE_CHARACTERS
        max_columns = int(figure.get_figwidth() * _CHARACTERS_PER_INCH / entry_characters)
        column_count = min(max(max_columns, 1), 3 if panel_count == 1 else 6)
        figure.legend(handles=lines, loc="outside upper center", ncols=column_count, frameon=False)
    return figure


def render_figure(figure: Figure | Chart, file_formats: Sequence[str]) -> Iterator[bytes]:
    """Return the file contents of `figure` in each of `file_formats`: svg, pdf or png."""
    with matplotlib.style.context(["default", _STYLE]):
        plotted = _make_figure(figure) if isinstance(figure, Chart) else figure
        files = {file_format: io.BytesIO() for file_format in file_formats}
        for file_format, file in files.items():
            plotted.savefig(file, format=file_format, metadata=_UNDATED_METADATA[file_format])
    return (file.getvalue() for file in files.values())
