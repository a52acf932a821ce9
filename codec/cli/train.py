"""`smdc train`."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType

from codec.cli import options
from codec.cli.messages import print_status, report_failures, report_skipped_files
from codec.cli.paths import check_output_file
from codec.encoder.mode_decision.registry import get_decider_name
from codec.io.files import format_output_path
from codec.io.output import check_output, open_output
from codec.limits import DEFAULT_DECIDER
from codec.runner.batch import run_batch
from codec.runner.progress import progress_bar
from smd import variants
from smd.audio_suffixes import AUDIO_SUFFIXES
from smd.errors import InputError
lazy from codec.analysis.frames import analyse_signal
lazy from codec.io.audio import read_mono_16k
lazy from smd.model_file import save_model
lazy from smd.training.corpus import CLASSES, Recording, list_recordings

_TRAINERS = {  # decider name: (training module, accepted options)
    "gru": ("smd.training.gru", ("steps",)),
    "fuchs": ("smd.training.fuchs", ("augment", *variants.OPTIONS["fuchs"])),
    "el-maleh": ("smd.training.el_maleh", ("augment", *variants.OPTIONS["el-maleh"])),
}


def _parse_decider_name(text: str) -> str:
    return get_decider_name(text) or text.lower()


def _parse_seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"expected an integer from 0 to 2^32 - 1, not {text!r}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CORPUS [options]"
    parser.add_argument(
        "corpus", type=Path, metavar="CORPUS", help="contains speech/, music/ and optionally noise/"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="(default: DECIDER.npz)")
    options.add_force_option(parser)
    parser.add_argument(
        "-d",
        "--decider",
        type=_parse_decider_name,
        choices=_TRAINERS,
        default=DEFAULT_DECIDER,
        help=f"(default: {DEFAULT_DECIDER})",
    )
    parser.add_argument("--seed", type=_parse_seed, default=0, metavar="N", help="(default: 0)")
    gru = parser.add_argument_group("gru")
    gru.add_argument(
        "--steps",
        type=options.parse_count,
        metavar="N",
        help="(default: from the corpus's duration)",
    )
    papers = parser.add_argument_group("fuchs and el-maleh; the first choice is the default")
    papers.add_argument(
        "--augment",
        action=argparse.BooleanOptionalAction,
        help="add an augmented copy of each file",
    )
    papers.add_argument(
        "--features",
        type=str.lower,
        metavar="SET",
        help=f"for fuchs's long-term classifier: {', '.join(variants.FUCHS_FEATURES)}; "
        f"for el-maleh: {', '.join(variants.EL_MALEH_FEATURES)}",
    )
    fuchs = parser.add_argument_group("fuchs")
    fuchs.add_argument("--variant", type=str.lower, choices=variants.FUCHS_VARIANTS)
    fuchs.add_argument(
        "--mixtures", type=options.parse_count, metavar="N", help="per class (default: 5)"
    )
    fuchs.add_argument(
        "--segments", type=options.parse_count, metavar="K", help="of 64 ms, for LTC-K (default: 3)"
    )
    el_maleh = parser.add_argument_group("el-maleh")
    el_maleh.add_argument("--classifier", type=str.lower, choices=variants.EL_MALEH_CLASSIFIERS)
    el_maleh.add_argument("--smoothing", type=str.lower, choices=variants.EL_MALEH_SMOOTHING)


def import_training_module(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"training needs {error.name}: pip install '.[train]'") from None


def scan_corpus(corpus: Path, *, quiet: bool) -> list[Recording]:
    """Return the recordings in `corpus`, and report the files skipped for their suffix."""
    recordings = list_recordings(corpus)
    directories = [
        directory for directory in corpus.iterdir() if directory.name.lower() in (*CLASSES, "noise")
    ]
    report_skipped_files(directories, AUDIO_SUFFIXES, quiet=quiet)
    return recordings


def filter_readable(
    recordings: Sequence[Recording], *, quiet: bool
) -> tuple[list[Recording], list[str]]:
    """Return the `recordings` that can be read to the end, and an error line for each other one."""
    batch_result = run_batch(
        lambda recording: len(read_mono_16k(recording.path)),
        recordings,
        workers=1,
        title="Checking the files",
        show_progress=not quiet,
    )
    readable = [recording for recording, _ in batch_result.completed]
    for kind in ("speech", "music"):
        if not any(recording.kind == kind for recording in readable):
            raise InputError(
                f"no {kind} file can be read; the first error: {batch_result.failures[0]}"
            )
    return readable, batch_result.failures


def run_command(arguments: argparse.Namespace) -> int:
    module, trainer_options = _TRAINERS[arguments.decider]
    all_options = {option for _, accepted in _TRAINERS.values() for option in accepted}
    keywords = {
        option: value
        for option in sorted(all_options)
        if (value := getattr(arguments, option)) is not None
    }
    for option in keywords:
        if option not in trainer_options:
            deciders = " or ".join(
                name for name, (_, accepted) in _TRAINERS.items() if option in accepted
            )
            raise InputError(f"--{option} needs --decider {deciders}")
        if option in variants.OPTIONS.get(arguments.decider, ()):
            variants.check_options(arguments.decider, **{option: keywords[option]})

    recordings = scan_corpus(arguments.corpus, quiet=arguments.quiet)
    output = arguments.output or Path(f"{arguments.decider}.npz")
    check_output(output, force=arguments.force, inputs=[recording.path for recording in recordings])
    check_output_file(output, ".npz")
    train_model = import_training_module(module).train_model
    recordings, failures = filter_readable(recordings, quiet=arguments.quiet)
    with progress_bar("Training", 1, show=not arguments.quiet) as advance:
        keywords |= {"seed": arguments.seed, "advance": advance}
        model = train_model(recordings, analyse_signal, read_mono_16k, **keywords)
    with open_output(output, force=arguments.force) as file:
        save_model(file, model)
    if not arguments.quiet:
        validation_scores = model.training["validation"].items()
        scores = ", ".join(f"{metric} {percent:.1f}" for metric, percent in validation_scores)
        print_status(
            f"{format_output_path(output)}: {arguments.decider}, from {len(recordings)} recordings"
        )
        print_status(
            f"On held-out recordings (%): {scores}" if scores else "Too few to hold any out."
        )
    return report_failures(failures)
