"""Renders the report's template. Jinja escapes every name, and `tojson` all the data."""

import base64
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, TextIO

import jinja2

from codec.runner.colours import MODE_COLOURS
from codec.studies.presentation import Chart
from codec.studies.report.charts import render_figure
from codec.studies.results import Study

_MEDIA_TYPES = frozendict(svg="image/svg+xml", pdf="application/pdf")


def _render_data_urls(chart: Chart) -> dict[str, str]:
    rendered = zip(_MEDIA_TYPES.items(), render_figure(chart, [*_MEDIA_TYPES]), strict=True)
    return {
        file_format: f"data:{media_type};base64,{base64.b64encode(data).decode()}"
        for (file_format, media_type), data in rendered
    }


def write_page(file: TextIO, study: Study, timelines: Mapping[int, dict[str, Any]]) -> None:
    """Write the report to `file`. `timelines` is keyed by index into `study.recordings`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    rgb = {mode: [*bytes.fromhex(colour[1:])] for mode, colour in MODE_COLOURS.items()}
    environment.globals.update(colours=MODE_COLOURS, rgb=rgb, data_urls=_render_data_urls)
    recording_timelines = [
        (study.recordings[index], timeline) for index, timeline in timelines.items()
    ]
    template = environment.get_template("page.html")
    file.writelines(
        template.generate(study=study, timelines=recording_timelines, version=version("smdcodec"))
    )
