"""`smdc compare`."""

import argparse
from pathlib import Path

from codec.cli import study_options
lazy from codec.studies.compare.method import compare


def add_arguments(parser: argparse.ArgumentParser) -> None:
    study_options.add_arguments(parser)
    parser.add_argument(
        "--packet-loss",
        action="extend",
        type=study_options.make_number_list_parser(100, "%"),
        metavar="PERCENT",
        help="drop this percentage of packets, the same ones for every decider; accepts a list",
    )
    parser.add_argument(
        "--labels",
        type=Path,
        metavar="PATH",
        help="ground-truth labels: a file, or a directory of files named like the audio",
    )
    parser.add_argument(
        "--metrics",
        action="extend",
        type=study_options.make_list_parser(str.lower),
        metavar="NAMES",
        help="a list from pesq, zimtohrli, visqol; none is much faster (default: those installed)",
    )


def run_command(arguments: argparse.Namespace) -> int:
    metrics = [] if arguments.metrics == ["none"] else arguments.metrics
    loss_rates = [percent / 100 for percent in arguments.packet_loss or ()]
    return study_options.run_study(
        compare, arguments, labels=arguments.labels, metrics=metrics, packet_loss=loss_rates
    )
