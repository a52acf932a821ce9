"""`smdc decode`."""

import argparse
from functools import partial

from codec.cli import options, planning
from codec.cli.messages import format_task, print_status, report_corruption, report_failures
from codec.cli.summary import format_count
from codec.io.files import format_path, is_smc_file
from smd.audio_suffixes import STREAM_SUFFIX
lazy from codec.api.calls import PacketReceiver
lazy from codec.api.excerpts import check_time_range
lazy from codec.api.loss_simulation import GilbertLossModel
lazy from codec.io.audio.writing import check_audio_suffix
lazy from codec.runner.decoding import decode_file

_FILE_TYPES = planning.FileTypes({STREAM_SUFFIX}, ".wav", ".wav, .flac or .aiff")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    planning.add_path_arguments(
        parser,
        ".smc files or directories; - is a pipe",
        "a .wav, .flac or .aiff file, or a directory (default: IN as .wav)",
    )
    parser.add_argument(
        "--float", action="store_true", help="write 32-bit float samples, not 16-bit"
    )
    options.add_excerpt_options(parser)
    parser.add_argument(
        "--packet-loss",
        type=options.parse_percent,
        default=0,
        metavar="PERCENT",
        help="drop packets at random, to test packet loss concealment (PLC)",
    )
    parser.add_argument(
        "--loss-burst",
        type=options.parse_number,
        default=1,
        metavar="PACKETS",
        help="mean length of a loss burst (default: 1, independent losses)",
    )
    parser.add_argument(
        "--loss-seed",
        type=int,
        default=0,
        metavar="N",
        help="seed of the loss pattern (default: 0)",
    )


def run_command(arguments: argparse.Namespace) -> int:
    planning.extract_positional_output(arguments, _FILE_TYPES, is_smc_file)
    tasks = planning.plan_tasks(arguments, _FILE_TYPES)
    planning.reject_terminal_output(tasks)

    for task in tasks:
        assert task.output_path
        check_audio_suffix(task.output_path, arguments.float)
    check_time_range(arguments.start, arguments.end)
    loss_rate = arguments.packet_loss / 100
    GilbertLossModel(loss_rate, arguments.loss_burst, arguments.loss_seed)  # validates the options
    if len(tasks) > 1:
        PacketReceiver()  # compiles the kernels once, not in every worker
    process_file = partial(
        decode_file,
        start_s=arguments.start,
        end_s=arguments.end,
        salvage=arguments.salvage,
        packet_loss=loss_rate,
        loss_burst=arguments.loss_burst,
        loss_seed=arguments.loss_seed,
        as_float=arguments.float,
    )
    batch_result = planning.run_file_tasks(process_file, tasks, arguments, "Decoding")
    for task, report in batch_result.completed:
        report_corruption(format_path(task.input_path), report.corruptions)
        details = [f"{report.frame_count / report.rate_hz:.2f} s at {report.rate_hz} Hz"]
        details += ["stereo"] * (report.channel_count == 2)
        if arguments.packet_loss:
            details.append(f"dropped {format_count(report.dropped_packets, 'packet')}")
        if report.clipped_samples:
            details.append(
                f"clipped {format_count(report.clipped_samples, 'sample')} at full scale"
            )
        if report.unwritten_tags:
            details.append(f"omitted {', '.join(report.unwritten_tags)} (unknown picture format)")
        if not arguments.quiet:
            print_status(f"{format_task(task)}: {', '.join(details)}")
    return report_failures(batch_result.failures)
