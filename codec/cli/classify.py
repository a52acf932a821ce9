"""`smdc classify`."""

import argparse
import sys
from functools import partial

from codec.cli import label_options, options, planning
from codec.cli.messages import report_failures
from codec.io.files import PIPE
from smd.registry import DISCRIMINATORS
lazy from codec.api.classifying import classify
lazy from codec.runner.classifying import classify_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    label_options.add_arguments(parser)
    options.add_decider_options(parser, DISCRIMINATORS)
    parser.add_argument(
        "--offline",
        action="store_true",
        help="for gru: smooth the decisions forward and backward in time",
    )


def run_command(arguments: argparse.Namespace) -> int:
    label_options.resolve_output(arguments)
    if arguments.format in ("csv", "json") and arguments.output == PIPE:
        arguments.quiet |= sys.stdout.isatty()  # printed rows would garble the progress bar
    tasks = label_options.plan_tasks(arguments)

    keywords = options.get_decider_options(arguments) | {"offline": arguments.offline}
    classify([0.0], 16_000, **options.get_warmup_options(keywords))
    process_file = partial(classify_file, output_format=arguments.format, **keywords)
    batch_result = planning.run_file_tasks(process_file, tasks, arguments, "Classifying")
    for task, text in batch_result.completed:
        label_options.print_result(task, text, quiet=arguments.quiet)
    return report_failures(batch_result.failures)
