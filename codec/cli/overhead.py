"""`smdc overhead`."""

import argparse

from codec.cli import options, study_options
lazy from codec.studies.overhead.method import DEFAULT_PERIODS_MS, overhead


def add_arguments(parser: argparse.ArgumentParser) -> None:
    study_options.add_arguments(parser)
    parser.add_argument(
        "--periods",
        action="extend",
        type=study_options.make_list_parser(options.parse_count),
        metavar="MS",
        help="intervals between forced switches, as in 64,256,1024 (default: five up to 1728)",
    )


def run_command(arguments: argparse.Namespace) -> int:
    return study_options.run_study(
        overhead, arguments, periods_ms=arguments.periods or DEFAULT_PERIODS_MS
    )
