"""`smdc play`."""

import argparse
import shlex
import sys
from pathlib import Path

from codec.cli import options
from codec.cli.messages import print_status, report_corruption
from codec.io.files import PIPE, format_path
from codec.io.timestamps import format_timestamp
from smd.errors import InputError
lazy from codec.io.playback import NoDeviceError
lazy from codec.runner.playing import PlaybackPosition, play_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="FILE", help="an .smc file; - is a pipe")
    options.add_excerpt_options(parser)


class _PositionDisplay:
    """Rewrites one status line on a terminal; otherwise prints one per mode switch and the last."""

    def __init__(self, *, quiet: bool) -> None:
        self._quiet, self._is_terminal = quiet, sys.stderr.isatty()
        self._mode = self._pending_line = ""

    def show_position(self, position: PlaybackPosition) -> None:
        if self._quiet:
            return
        time_s, mode, duration_s = position
        times = (format_timestamp(t, decimals=1) for t in (time_s, duration_s) if t is not None)
        self._pending_line = f"{' / '.join(times)}  {mode.upper():5}"
        if self._is_terminal:
            print(f"\r{self._pending_line} ", end="", file=sys.stderr, flush=True)
        elif mode != self._mode:
            self.finish()
        self._mode = mode

    def finish(self) -> None:
        if self._pending_line:
            print_status("" if self._is_terminal else self._pending_line.rstrip())
        self._pending_line = ""


def _format_decode_command(arguments: argparse.Namespace) -> str:
    path = arguments.input
    argv = ["smdc", "decode", "-" if path == PIPE else format_path(path), "-"]
    for name in "start", "end":
        argv += [] if (time_s := vars(arguments)[name]) is None else [f"--{name}", f"{time_s:.12g}"]
    return shlex.join(argv + ["--salvage"] * arguments.salvage)


def run_command(arguments: argparse.Namespace) -> int:
    display = _PositionDisplay(quiet=arguments.quiet)
    try:
        corruptions = play_file(
            arguments.input,
            arguments.start,
            arguments.end,
            salvage=arguments.salvage,
            on_position=display.show_position,
        )
    except NoDeviceError:
        pipeline = f"{_format_decode_command(arguments)} | aplay"
        raise InputError(
            f"no audio device could be opened; pipe to a player instead: {pipeline}"
        ) from None
    finally:
        display.finish()
    report_corruption(format_path(arguments.input), corruptions)
    return 0
