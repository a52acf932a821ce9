"""The `smdc` command.

A subcommand is a module with `add_arguments(parser)` and `run_command(arguments)`. It imports NumPy
and the codec lazily, so that help and usage errors do not wait for them.
"""

import argparse
import atexit
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn
lazy from importlib.metadata import version

from codec.api.suggestions import suggest_name
from codec.cli import interrupts, paths
from codec.cli.messages import print_error, report_compilation
from codec.io.files import PIPE, describe_error
from codec.runner.workers import raise_gc_threshold
from smd.errors import InputError

COMMANDS = frozendict(
    encode="encode audio files as .smc streams",
    decode="decode .smc streams to audio files",
    play="play a stream on the audio device",
    info="verify a stream and show its bit allocation",
    classify="label speech and music without encoding",
    features="export the analysis and the papers' features, frame by frame",
    segment="list a recording's segments, as in a cue sheet",
    compare="compare deciders on the same audio",
    overhead="measure the cost of mode switching",
    train="train a discriminator on a corpus",
    evaluate="score discriminators on a corpus",
)


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")

    def parse_command(self, argv: Sequence[str]) -> argparse.Namespace:
        """`parse_intermixed_args`, with a suggestion for an unknown option."""
        arguments, unknown = self.parse_known_intermixed_args(argv)
        if unknown:
            options = [name for name in self._option_string_actions if name.startswith("--")]
            suggestion = unknown[0].startswith("-") and suggest_name(
                unknown[0].split("=")[0], options
            )
            hint = f"; did you mean {suggestion}?" if suggestion else ""
            self.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
        return arguments


def _parse_command_name(argv: Sequence[str]) -> str:
    parser = _ArgumentParser(
        prog="smdc", description="A switched ACELP/MDCT codec with a speech/music discriminator."
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    arguments = parser.parse_args(argv[:1] or ["--help"])
    if arguments.version:
        print("smdc", version("smdcodec"))
        parser.exit()
    return str(arguments.command)


def _make_absolute(value: object) -> object:
    if isinstance(value, list):
        return [*map(_make_absolute, value)]
    return type(value)(value.absolute()) if isinstance(value, Path) and value != PIPE else value


def _dispatch_command(argv: Sequence[str]) -> int:
    name = _parse_command_name(argv)
    command = import_module(f"codec.cli.{name}")
    summary = COMMANDS[name]
    parser = _ArgumentParser(prog=f"smdc {name}", description=f"{summary[0].upper()}{summary[1:]}.")
    parser.register("type", Path, paths.parse_path)
    command.add_arguments(parser)
    parser.add_argument("-q", "--quiet", action="store_true", help="print only results and errors")
    arguments = parser.parse_command(argv[1:])
    if getattr(arguments, "scheduler", None):  # workers have another working directory
        vars(arguments).update(
            {key: _make_absolute(value) for key, value in vars(arguments).items()}
        )
    if name in ("compare", "overhead", "evaluate"):
        paths.check_study_paths(arguments)
    with report_compilation(quiet=arguments.quiet):
        status: int = command.run_command(arguments)
    sys.stdout.flush()
    return status


def _set_up_process() -> None:
    interrupts.install_handlers()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # any file name prints in any locale
    raise_gc_threshold()


def _exit_without_teardown(exit_statuses: list[int]) -> None:
    """Skip the interpreter's finalisation of numba's objects, a seventh of a short run's time."""
    for status in exit_statuses:  # empty after an unhandled exception
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv` (default: `sys.argv[1:]`), and return the exit status."""
    if argv is not None:
        return _run_with_error_handling(argv)
    _set_up_process()
    exit_statuses: list[int] = []
    # Handlers run in reverse order, so this one follows the libraries' own.
    atexit.register(_exit_without_teardown, exit_statuses)
    exit_statuses.append(_run_with_error_handling(sys.argv[1:]))
    return exit_statuses[0]


def _run_with_error_handling(argv: Sequence[str]) -> int:
    try:
        return _dispatch_command(argv)
    except BrokenPipeError:
        # Python flushes stdout again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except BaseException as error:
        # A library may convert an interrupt into any other exception.
        if isinstance(error, KeyboardInterrupt) or interrupts.interrupt_requested.is_set():
            print_error("interrupted")
            return 130
        if not isinstance(error, InputError | OSError):
            raise
        print_error(describe_error(error))
        return 1
