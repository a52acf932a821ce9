"""`smdc encode`."""

import argparse
from functools import partial
from pathlib import Path
from textwrap import indent, shorten

from codec.cli import options, planning
from codec.cli.messages import format_task, print_status, report_failures
from codec.cli.summary import (
    format_channels_and_bandwidth,
    format_count,
    format_mode_table,
    format_totals,
)
from codec.encoder.mode_decision.registry import DECIDERS
from codec.io.files import is_smc_file, open_input
from codec.limits import MAX_BANDWIDTH_KHZ, MAX_KBPS, MAX_TAG_BYTES, MIN_KBPS
from codec.runner.file_task import FileTask
from smd.audio_suffixes import AUDIO_SUFFIXES, STREAM_SUFFIX
from smd.errors import InputError
lazy from codec.api.encoding import encode
lazy from codec.bitstream.container.tag_block import Tags, normalise_tag_name
lazy from codec.io.audio.metadata.pictures import COVER, detect_picture_format
lazy from codec.runner.encoding import EncodeReport, encode_file

_FILE_TYPES = planning.FileTypes(
    AUDIO_SUFFIXES, STREAM_SUFFIX, STREAM_SUFFIX, ".csv", options.LOG_FORMATS
)


def _parse_tag(text: str) -> tuple[str, str]:
    name, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    planning.add_path_arguments(
        parser,
        "audio files or directories; - is a pipe",
        "a file or a directory (default: IN as .smc)",
    )
    parser.add_argument(
        "-b",
        "--bitrate",
        type=options.parse_kbps,
        metavar="KBPS",
        help=f"mean bit rate, {MIN_KBPS:g} to {MAX_KBPS:g} kbit/s ({options.DEFAULT_BITRATE_HELP})",
    )
    options.add_limit_options(parser)
    parser.add_argument("--cbr", action="store_true", help="constant bit rate: equal packet sizes")
    parser.add_argument(
        "--expected-loss",
        type=options.parse_percent,
        default=0,
        metavar="PERCENT",
        help="expected packet loss rate; enables independent packets and in-band FEC",
    )
    options.add_decider_options(parser, DECIDERS)
    parser.add_argument(
        "--switch-penalty",
        type=options.parse_number,
        metavar="DB",
        help="for the SNR deciders: minimum gain in dB for a mode switch (default: 0)",
    )
    parser.add_argument(
        "--log",
        type=Path,
        metavar="FILE",
        help="write a row per decision as .csv or .json; a directory for several inputs",
    )
    parser.add_argument(
        "--tag",
        type=_parse_tag,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="add or replace a tag, or remove it with NAME=; may be repeated",
    )
    parser.add_argument("--cover", type=Path, metavar="FILE", help="a picture, such as a JPEG")
    parser.add_argument("--no-tags", action="store_true", help="do not copy the input's tags")


def _read_tag_options(arguments: argparse.Namespace) -> Tags:
    tags: Tags = {normalise_tag_name(name): value for name, value in arguments.tag}
    if arguments.cover:
        with open_input(arguments.cover) as file:
            tags[COVER] = picture = file.read(MAX_TAG_BYTES + 1)
            if not detect_picture_format(picture):
                raise InputError(
                    "not a picture in JPEG, PNG, GIF, WebP, AVIF, BMP, TIFF or JPEG 2000"
                )
    return tags


def _format_report(task: FileTask, report: EncodeReport, *, is_detailed: bool) -> str:
    summary = report.summary
    lines, changes = [f"coded as {format_channels_and_bandwidth(summary)}"] * is_detailed, []
    if report.channel_count > summary.channels:
        layout = "stereo" if summary.channels == 2 else "mono"
        changes.append(f"downmixed {report.channel_count} channels to {layout}")
    if summary.bandwidth_khz < min(summary.rate_hz / 2000, MAX_BANDWIDTH_KHZ):
        changes.append(f"band-limited to {summary.bandwidth_khz} kHz")
    if report.clipped_samples:
        changes.append(f"clipped {format_count(report.clipped_samples, 'sample')} at full scale")
    if changes:
        lines.append(f"input: {', '.join(changes)}")
    if is_detailed and summary.tags:
        lines.append(f"tags: {shorten(', '.join(summary.tags), 200)}")
    if is_detailed:
        speed = summary.duration_s / max(report.cpu_s, 1e-3)
        lines += [format_mode_table(summary), f"encoded at {speed:,.0f} times real time"]
    title = f"{format_task(task)}: {format_totals(summary)}"
    return "\n".join([title, *(indent(line, "  ") for line in lines)])


def _may_be_audio(file: Path) -> bool:
    return file.stat().st_size > 0 and not is_smc_file(file)


def run_command(arguments: argparse.Namespace) -> int:
    planning.extract_positional_output(arguments, _FILE_TYPES, _may_be_audio)
    tasks = planning.plan_tasks(arguments, _FILE_TYPES, arguments.log)
    planning.reject_terminal_output(tasks)

    keywords = options.get_decider_options(arguments)
    keywords.update(
        kbps=arguments.bitrate, cbr=arguments.cbr, switch_penalty_db=arguments.switch_penalty
    )
    keywords.update(options.get_limit_options(arguments))
    keywords.update(tags=_read_tag_options(arguments), expected_loss=arguments.expected_loss / 100)
    encode([0.0], 16_000, **options.get_warmup_options(keywords))
    process_file = partial(encode_file, copy_tags=not arguments.no_tags, **keywords)
    batch_result = planning.run_file_tasks(process_file, tasks, arguments, "Encoding")
    if not arguments.quiet:
        for task, report in batch_result.completed:
            print_status(_format_report(task, report, is_detailed=not planning.is_batch(arguments)))
    return report_failures(batch_result.failures)
