"""`smdc segment`."""

import argparse
import math
from collections.abc import Mapping
from functools import partial

from codec.cli import label_options, options, planning
from codec.cli.messages import print_status, report_failures
from codec.io.output import format_table
from codec.io.timestamps import format_timestamp
from smd.segmenter import DEFAULT_MIN_DURATION_S, LABELS
lazy from codec.api.segmenting import segment
lazy from codec.runner.segmenting import segment_file


def _parse_duration(text: str) -> float:
    """Parse a duration in seconds, such as 2.5, 2,5 or 2.5s."""
    try:
        if 0 <= (seconds := options.parse_number(text.lower().removesuffix("s"))) < math.inf:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a duration of at least 0 s, not {text!r}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    label_options.add_arguments(parser)
    parser.add_argument(
        "--min-duration",
        type=_parse_duration,
        default=DEFAULT_MIN_DURATION_S,
        metavar="SECONDS",
        help=f"merge shorter segments into a neighbour (default: {DEFAULT_MIN_DURATION_S:g})",
    )


def _format_class_durations(class_seconds: Mapping[str, float]) -> str:
    total_s = sum(class_seconds.values())
    rows = [
        [label, format_timestamp(seconds), f"{seconds / (total_s or 1):.1%}"]
        for label, seconds in (*class_seconds.items(), ("total", total_s))
    ]
    return format_table(rows).rstrip()


def run_command(arguments: argparse.Namespace) -> int:
    label_options.resolve_output(arguments)
    tasks = label_options.plan_tasks(arguments)

    segment([0.0], 16_000)  # compiles the kernels once, not in every worker
    process_file = partial(
        segment_file, output_format=arguments.format, min_duration_s=arguments.min_duration
    )
    batch_result = planning.run_file_tasks(process_file, tasks, arguments, "Segmenting")
    for task, report in batch_result.completed:
        label_options.print_result(task, report.text, quiet=arguments.quiet)
    if batch_result.completed and not arguments.quiet:
        reports = [report for _, report in batch_result.completed]
        print_status(
            _format_class_durations(
                {label: sum(report.class_seconds[label] for report in reports) for label in LABELS}
            )
        )
    return report_failures(batch_result.failures)
