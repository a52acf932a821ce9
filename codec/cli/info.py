"""`smdc info`."""

import argparse
import json
from pathlib import Path
from textwrap import indent
from typing import Any

from codec.cli.messages import report_failures, report_skipped_files
from codec.cli.options import LOG_FORMATS, add_force_option
from codec.cli.paths import check_last_input, check_output_file
from codec.cli.summary import (
    format_channels_and_bandwidth,
    format_field_table,
    format_mode_table,
    format_tags,
    format_totals,
)
from codec.io.files import PIPE, format_path
from codec.runner.batch import find_files, run_batch
from codec.runner.file_task import FileTask
from smd.audio_suffixes import STREAM_SUFFIX
from smd.errors import InputError
lazy from codec.api.packet_log import Summary
lazy from codec.api.reading import StreamMetadata
lazy from codec.runner.decoding import inspect_file, probe_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        type=Path,
        nargs="+",
        metavar="FILE",
        help=".smc files or directories; - is a pipe",
    )
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each file")
    detail_group = parser.add_mutually_exclusive_group()
    detail_group.add_argument(
        "--quick", action="store_true", help="print only duration and tags, without a full scan"
    )
    detail_group.add_argument(
        "--log", type=Path, metavar="FILE", help="write a row per packet as .csv or .json"
    )
    add_force_option(parser)


def _format_json(task: FileTask, fields: dict[str, Any]) -> str:
    return json.dumps(
        {"file": str(task.input_path), **fields},
        default=lambda picture: {"picture_bytes": len(picture)},
    )


def _format_metadata(task: FileTask, metadata: StreamMetadata) -> str:
    audio_format = f"{'stereo' if metadata.channels == 2 else 'mono'} at {metadata.rate} Hz"
    title = f"{format_path(task.input_path)}: {metadata.duration_s:.2f} s, {audio_format}"
    return f"{title}\n{indent(format_tags(metadata.tags), '  ')}".removesuffix("\n")


def _format_summary(task: FileTask, summary: Summary) -> str:
    configuration = (
        f"format {summary.format}, {format_channels_and_bandwidth(summary)}, "
        f"source at {summary.rate_hz} Hz, "
        f"{'constant' if summary.cbr else 'variable'} rate, "
        f"{16 if summary.low_delay else 64} ms packets, all checksums pass"
    )
    if summary.streams > 1:
        configuration = f"{summary.streams} joined streams; the first: {configuration}"
    sections = (
        configuration,
        format_tags(summary.tags).removesuffix("\n"),
        format_mode_table(summary),
        format_field_table(summary),
    )
    body = indent("\n\n".join(filter(None, sections)), "  ")
    return f"{format_path(task.input_path)}: {format_totals(summary)}\n{body}"


def run_command(arguments: argparse.Namespace) -> int:
    check_last_input(arguments.inputs, {STREAM_SUFFIX}, "; if it is the output, name it with --log")
    if arguments.log:
        check_output_file(arguments.log, LOG_FORMATS, arguments.inputs)
    input_files = find_files(arguments.inputs, {STREAM_SUFFIX})
    if arguments.log and len(input_files) > 1:
        raise InputError("--log accepts only one input stream")
    report_skipped_files(arguments.inputs, {STREAM_SUFFIX}, quiet=arguments.quiet)

    show_progress = not arguments.quiet and arguments.log != PIPE
    tasks = [
        FileTask(file.path, None, arguments.log, arguments.force, (), show_progress)
        for file in input_files
    ]
    if arguments.quick:
        probe_result = run_batch(probe_file, tasks, workers=1)
        for task, metadata in probe_result.completed:
            fields = metadata._asdict() | {
                "rate_hz": metadata.rate,
                "duration_s": metadata.duration_s,
            }
            del fields["rate"]
            print(
                _format_json(task, fields) if arguments.json else _format_metadata(task, metadata)
            )
        return report_failures(probe_result.failures)
    batch_result = run_batch(inspect_file, tasks, workers=1)
    for task, summary in batch_result.completed if arguments.log != PIPE else ():
        print(
            _format_json(task, summary.as_dict())
            if arguments.json
            else _format_summary(task, summary)
        )
    return report_failures(batch_result.failures)
