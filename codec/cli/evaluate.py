"""`smdc evaluate`."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from codec.cli import options
from codec.cli.messages import print_status, report_failures
from codec.cli.train import filter_readable, import_training_module, scan_corpus
from codec.encoder.mode_decision.registry import DECIDERS
from codec.io.files import format_path
from codec.io.output import check_output, open_output
from codec.limits import WIDEBAND_KBPS
from codec.runner.progress import progress_bar
from smd.errors import InputError
lazy from codec.studies.evaluate.method import evaluate
lazy from codec.studies.evaluate.paper import get_table_values
lazy from codec.studies.presentation import Table
lazy from codec.studies.report.charts import render_figure
lazy from smd.training.corpus import split_recordings

_PAPER_MODULES = {
    "fuchs": "codec.studies.evaluate.fuchs_paper",
    "el-maleh": "codec.studies.evaluate.el_maleh_paper",
}
_SCORING_OPTIONS = ("decider", "model", "low_delay", "bitrate", "libopus", "resume", "scheduler")
_PAPER_OPTIONS = ("train", "figures", "figure_format")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CORPUS [options]"
    parser.add_argument("corpus", type=Path, metavar="CORPUS", help="contains speech/ and music/")
    parser.add_argument(
        "-d",
        "--decider",
        action="append",
        type=options.parse_study_decider,
        metavar="NAME",
        help=f"{', '.join(DECIDERS)}, opus or opus-encoder (Opus's speech/music classifier), "
        "or a directory of label files; may be repeated "
        "(default: the first three, and Opus's two)",
    )
    parser.add_argument(
        "--model",
        action="append",
        type=Path,
        metavar="FILE",
        help="score this model instead of the default model of its type; may be repeated",
    )
    parser.add_argument("--low-delay", action="store_true", help="decide every 16 ms, not every 64")
    parser.add_argument(
        "--bitrate",
        type=options.parse_kbps,
        metavar="KBPS",
        help=f"for closed-loop and snr-estimate (default: {WIDEBAND_KBPS})",
    )
    parser.add_argument(
        "--libopus", type=Path, metavar="FILE", help="(default: $SMDC_LIBOPUS, or the system's)"
    )
    parser.add_argument(
        "--resume",
        type=Path,
        metavar="DIRECTORY",
        help="cache results here, and reuse them in later runs",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    options.add_batch_options(parser)
    options.add_force_option(parser)
    paper = parser.add_argument_group("to reproduce a paper's tables and figures")
    paper.add_argument("--paper", type=str.lower, choices=_PAPER_MODULES)
    paper.add_argument(
        "--train",
        type=Path,
        metavar="DIRECTORY",
        help="training corpus (default: two thirds of CORPUS)",
    )
    paper.add_argument(
        "--figures", type=Path, metavar="DIRECTORY", help="output directory (default: .)"
    )
    options.add_figure_format_option(parser, "png")


def run_command(arguments: argparse.Namespace) -> int:
    for option in _SCORING_OPTIONS if arguments.paper else _PAPER_OPTIONS:
        if getattr(arguments, option):
            relation = "does not go with" if arguments.paper else "needs"
            raise InputError(f"--{option.replace('_', '-')} {relation} --paper")
    return _reproduce_paper(arguments) if arguments.paper else _score_deciders(arguments)


def _score_deciders(arguments: argparse.Namespace) -> int:
    scan_corpus(arguments.corpus, quiet=arguments.quiet)
    evaluation = evaluate(
        arguments.corpus,
        arguments.decider,
        model=arguments.model,
        low_delay=arguments.low_delay,
        kbps=arguments.bitrate or WIDEBAND_KBPS,
        libopus=arguments.libopus,
        resume=arguments.resume,
        **options.get_batch_options(arguments),
    )
    print(json.dumps(evaluation.as_dict(), indent=1) if arguments.json else evaluation)
    _print_notes(evaluation.notes, arguments)
    return report_failures(evaluation.failures)


def _print_notes(notes: Sequence[str], arguments: argparse.Namespace) -> None:
    for note in notes if not arguments.quiet else ():
        print_status(note)


def _print_tables(tables: Sequence[Table], *, as_json: bool) -> None:
    if as_json:
        results = [
            {
                "title": table.title,
                "columns": [column.key for column in table.all_columns[1:]],
                "rows": get_table_values(table),
            }
            for table in tables
        ]
        print(json.dumps(results, indent=1))
    else:
        print(*(table for table in tables if table.rows), sep="\n\n")


def _reproduce_paper(arguments: argparse.Namespace) -> int:
    paper = import_training_module(_PAPER_MODULES[arguments.paper])
    directory = arguments.figures or Path()
    quiet = arguments.quiet
    test_set, failures = filter_readable(scan_corpus(arguments.corpus, quiet=quiet), quiet=quiet)
    if arguments.train:
        training_set, training_failures = filter_readable(
            scan_corpus(arguments.train, quiet=quiet), quiet=quiet
        )
        failures += training_failures
    else:
        training_set, test_set = split_recordings(test_set, 1 / 3)
        if not {"speech", "music"} <= {recording.kind for recording in test_set}:
            raise InputError(
                "a class has only one recording; specify a training corpus with --train"
            )
    figure_format = arguments.figure_format or "png"
    paths = {name: directory / f"{name}.{figure_format}" for name in paper.FIGURES}
    for path in paths.values():
        directory.mkdir(parents=True, exist_ok=True)
        check_output(path, force=arguments.force)
    with progress_bar("Reproducing", 1, show=not arguments.quiet) as advance:
        paper_results = paper.reproduce_paper(training_set, test_set, advance)
    _print_tables(paper_results.tables, as_json=arguments.json)
    for name, figure in paper_results.figures.items():
        with open_output(paths[name], force=arguments.force) as file:
            file.writelines(render_figure(figure, [figure_format]))
        paper_results.notes.append(f"wrote {format_path(paths[name])}")
    _print_notes(paper_results.notes, arguments)
    return report_failures(failures)
