"""Options that several commands share, and their parsers. `--quiet` is added to every command."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from codec.api.deciders import make_decider
from codec.encoder.mode_decision.registry import DECIDERS, get_decider_name
from codec.limits import (
    DEFAULT_DECIDER,
    FULL_BAND_KBPS,
    MAX_BANDWIDTH_KHZ,
    MAX_KBPS,
    MIN_BANDWIDTH_KHZ,
    MIN_KBPS,
    STEREO_KBPS,
    WIDEBAND_KBPS,
    check_bandwidth,
    check_kbps,
)
from codec.runner.batch import find_files
from smd.errors import InputError
lazy from codec.api.label_decider import bind_to_batch, get_warmup_decider
lazy from codec.io.labels.entries import parse_time_s

LOG_FORMATS = ".csv or .json"
DEFAULT_BITRATE_HELP = (
    f"default: {STEREO_KBPS:g} for stereo, {FULL_BAND_KBPS} for mono, "
    f"{WIDEBAND_KBPS} for mono up to 8 kHz"
)


class NumberSyntaxError(argparse.ArgumentTypeError, ValueError):
    """argparse prints this message; for a plain `ValueError` it prints the parser's name."""


def parse_number(text: str) -> float:
    """Parse a number with a decimal point or comma."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise NumberSyntaxError(f"expected a number, not {text!r}") from None


def parse_percent(text: str) -> float:
    """Parse a percentage, such as 5, 2,5 or 5%."""
    value = parse_number(text.removesuffix("%"))
    if not 0 <= value <= 100:
        raise argparse.ArgumentTypeError(f"expected 0 to 100 percent, not {text}")
    return value


def parse_kbps(text: str) -> float:
    """Parse a bit rate in kbit/s, such as 13.2, 13,2 or 13.2k."""
    try:
        value = parse_number(text.lower().removesuffix("k"))
        check_kbps(value)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    except ValueError:
        message = f"expected {MIN_KBPS:g} to {MAX_KBPS:g} kbit/s, not {text!r}"
        raise argparse.ArgumentTypeError(message) from None
    return value


def _parse_bandwidth(text: str) -> float:
    """Parse a bandwidth in kHz, such as 12, 12,5 or 12kHz."""
    try:
        value = parse_number(text.lower().removesuffix("hz").removesuffix("k"))
        check_bandwidth(value)
    except ValueError:
        expected = f"{MIN_BANDWIDTH_KHZ} to {MAX_BANDWIDTH_KHZ} kHz"
        raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}") from None
    return value


def parse_count(text: str) -> int:
    """Parse a positive integer."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


def parse_decider(text: str) -> str | Path:
    """Return the decider name in `text`, or else `text` as the path of labels."""
    return get_decider_name(text) or Path(text)


def _parse_decider_or_file(text: str) -> str | Path:
    if isinstance(choice := parse_decider(text), Path) and choice.is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is a directory; name one label file")
    return choice


def parse_study_decider(text: str) -> str | Path:
    """Like `parse_decider`, but also accepts the names of Opus's classifier."""
    name = text.lower().replace("_", "-")
    return name if name in ("opus", "opus-encoder") else parse_decider(text)


def add_decider_options(parser: argparse.ArgumentParser, names: Sequence[str]) -> None:
    """Add `--decider` and its options. A label directory is accepted if `names` is `DECIDERS`."""
    accepts_directory = names == DECIDERS
    labels_help = "a label file" + " or a directory of them" * accepts_directory
    parser.add_argument(
        "-d",
        "--decider",
        type=parse_decider if accepts_directory else _parse_decider_or_file,
        default=DEFAULT_DECIDER,
        metavar="NAME",
        help=f"{', '.join(names)}, or {labels_help} (default: {DEFAULT_DECIDER})",
    )
    parser.add_argument("--model", type=Path, metavar="FILE", help="a model from smdc train")
    parser.add_argument(
        "--stability",
        type=parse_number,
        metavar="S",
        help="for gru: from 0 (fastest response) to 1 (fewest switches)",
    )
    parser.add_argument("--low-delay", action="store_true", help="decide every 16 ms, not every 64")


def get_decider_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return an encoder's or classifier's keywords for the options of `add_decider_options`."""
    choice = arguments.decider
    if isinstance(choice, Path):
        choice = bind_to_batch(make_decider(choice), dict(find_files(arguments.inputs)))
    return {
        "decider": choice,
        "model": arguments.model,
        "stability": arguments.stability,
        "low_delay": arguments.low_delay,
    }


def get_warmup_options(keywords: dict[str, Any]) -> dict[str, Any]:
    """Adapt `keywords` to the warm-up run, which validates them and loads the kernels."""
    return keywords | {"decider": get_warmup_decider(keywords["decider"])}


def add_limit_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mono", action="store_true", help="downmix to one channel")
    parser.add_argument(
        "--bandwidth",
        type=_parse_bandwidth,
        metavar="KHZ",
        help=f"coded bandwidth, {MIN_BANDWIDTH_KHZ} to {MAX_BANDWIDTH_KHZ} (default: the source's)",
    )


def get_limit_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return an encoder's or study's keywords for the options of `add_limit_options`."""
    return {"channels": 1 if arguments.mono else None, "bandwidth_khz": arguments.bandwidth}


def _parse_time(text: str) -> float:
    try:
        return parse_time_s(text.strip())
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_excerpt_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `decode` and `play` share."""
    parser.add_argument(
        "--start", type=_parse_time, metavar="TIME", help="as 83.5, 1:23.5 or 0:01:23.5"
    )
    parser.add_argument(
        "--end", type=_parse_time, metavar="TIME", help="(default: the stream's end)"
    )
    parser.add_argument("--salvage", action="store_true", help="conceal corrupt data and continue")


def add_force_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-f", "--force", action="store_true", help="overwrite existing output")


def add_figure_format_option(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--figure-format",
        type=str.lower,
        choices=("svg", "pdf", "png"),
        help=f"(default: {default})",
    )


def add_batch_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-j",
        "--jobs",
        type=parse_count,
        metavar="N",
        help="worker processes (default: one per core)",
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def get_batch_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords of `run_batch` for the options of `add_batch_options`."""
    return {
        "workers": arguments.jobs,
        "scheduler": arguments.scheduler,
        "show_progress": not arguments.quiet,
    }
