"""Options and output that `smdc compare` and `smdc overhead` share."""

import argparse
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from codec.cli import options
from codec.cli.messages import print_status, report_failures, report_skipped_files
from codec.encoder.mode_decision.registry import DECIDERS, MAX_PENALTY_DB
from codec.io.files import PIPE, format_path
from smd.audio_suffixes import AUDIO_SUFFIXES
from smd.errors import InputError
lazy from codec.studies.results import Study


def make_list_parser[Value](parse_item: Callable[[str], Value]) -> Callable[[str], list[Value]]:
    """Return a parser of comma- or space-separated items, each parsed by `parse_item`."""

    def parse_list(text: str) -> list[Value]:
        return [parse_item(item) for item in re.split(r"[,\s]+", text.strip(", "))]

    parse_list.__name__ = "list"  # for argparse's message
    return parse_list


def _parse_bitrates(text: str) -> list[float]:
    """Parse a list of bit rates in kbit/s.

    13,2 is one rate, since 2 is not a valid rate. 13,8 is ambiguous, and is rejected.
    """
    if re.fullmatch(r"\d+,[89]k?", text, re.IGNORECASE):
        message = f"write {text.replace(',', '.')} for one rate, or repeat the option for two"
        raise argparse.ArgumentTypeError(message)
    return make_list_parser(options.parse_kbps)(
        re.sub(r"(?<![\d.])(\d+),([0-7])(?![\d.])", r"\1.\2", text)
    )


def make_number_list_parser(max_value: float, unit: str = "") -> Callable[[str], list[float]]:
    """Return a parser of lists of numbers from 0 to `max_value`, each with an optional `unit`.

    A single comma may be a decimal separator; ambiguous text is rejected.
    """

    def parse_item(item: str) -> list[float]:
        if pair := re.fullmatch(r"(\d+),(\d+)", item):
            if int(pair[2]) <= max_value and not re.match(r"0\d", pair[2]):
                hint = f"write {pair[1]}.{pair[2]} for one value, or {item}.0 for two"
                raise argparse.ArgumentTypeError(hint)
            return [options.parse_number(item)]
        return make_list_parser(float)(item)

    def parse_list(text: str) -> list[float]:
        items = re.split(r"[;\s]+", text.replace(unit, "").strip("; "))
        values = [value for item in items for value in parse_item(item)]
        if not all(0 <= value <= max_value for value in values):
            raise argparse.ArgumentTypeError(f"expected 0 to {max_value:g}, not {text!r}")
        return values

    parse_list.__name__ = "list"  # for argparse's message
    return parse_list


def _parse_deciders(text: str) -> list[str | Path]:
    parse_item = options.parse_study_decider
    return [parse_item(text)] if Path(text).exists() else make_list_parser(parse_item)(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s IN... [options]"
    parser.add_argument(
        "inputs", type=Path, nargs="+", metavar="IN", help="audio files or directories; - is a pipe"
    )
    parser.add_argument(
        "-b",
        "--bitrate",
        action="extend",
        type=_parse_bitrates,
        metavar="KBPS",
        help=f"one or more bit rates, as in 9.6,13.2,24.4 ({options.DEFAULT_BITRATE_HELP})",
    )
    options.add_limit_options(parser)
    parser.add_argument("--cbr", action="store_true", help="constant bit rate: equal packet sizes")
    framing = parser.add_mutually_exclusive_group()
    framing.add_argument(
        "--low-delay", action="store_true", help="decide every 16 ms, not every 64"
    )
    framing.add_argument(
        "--both-framings",
        action="store_const",
        const="both",
        dest="low_delay",
        help="run both framings",
    )
    parser.add_argument(
        "-d",
        "--decider",
        action="extend",
        type=_parse_deciders,
        metavar="NAME",
        help=f"a list from {', '.join(DECIDERS)} (the default); opus and opus-encoder, which are "
        "smdcodec under Opus's speech/music decisions; or a label file, or a directory of them",
    )
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="add a discriminator with this model from smdc train; may be repeated",
    )
    parser.add_argument(
        "--stability",
        action="extend",
        type=make_number_list_parser(1),
        metavar="S",
        help="for gru, as in smdc encode; several, as in 0,0.5,1, give a trade-off curve",
    )
    parser.add_argument(
        "--switch-penalty",
        action="extend",
        type=make_number_list_parser(MAX_PENALTY_DB),
        metavar="DB",
        help="for the SNR deciders; several values give a trade-off curve",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write the tables; - is a pipe")
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="write one HTML page, with a playable timeline"
    )
    parser.add_argument("--figures", type=Path, metavar="DIRECTORY", help="save the charts here")
    options.add_figure_format_option(parser, "svg")
    options.add_force_option(parser)
    parser.add_argument(
        "--resume",
        type=Path,
        metavar="DIRECTORY",
        help="cache results here, and reuse them in later runs",
    )
    options.add_batch_options(parser)


def run_study(
    study_function: Callable[..., Study], arguments: argparse.Namespace, **study_keywords: Any
) -> int:
    is_piped = PIPE in (arguments.csv, arguments.report)
    if is_piped and arguments.json:
        raise InputError("--json uses standard output; name a file for the other output")
    if arguments.figure_format and not arguments.figures:
        raise InputError("--figure-format needs --figures")
    report_skipped_files(arguments.inputs, AUDIO_SUFFIXES, quiet=arguments.quiet)
    study = study_function(
        arguments.inputs,
        kbps=arguments.bitrate,
        low_delay=arguments.low_delay,
        cbr=arguments.cbr,
        deciders=arguments.decider or DECIDERS,
        model=arguments.model,
        stability=arguments.stability,
        switch_penalty_db=arguments.switch_penalty,
        report=arguments.report,
        csv=arguments.csv,
        force=arguments.force,
        resume=arguments.resume,
        figures=arguments.figures,
        figure_format=arguments.figure_format or "svg",
        **options.get_limit_options(arguments),
        **options.get_batch_options(arguments),
        **study_keywords,
    )
    if not is_piped:
        print(json.dumps(study.as_dict(), indent=1) if arguments.json else study)
    for path in (arguments.csv, arguments.report, *study.figures):
        if path and path != PIPE and not arguments.quiet:
            print_status(f"wrote {format_path(path)}")
    return report_failures(study.failures)
