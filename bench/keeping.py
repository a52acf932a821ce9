"""Measures seeking, tags and the container overhead, for docs/container.md.

python bench/keeping.py accuracy | overhead | timing DIRECTORY
"""

import argparse
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
import soundfile
import soxr

import codec
from codec.bitstream.container.format import StreamWriter
from codec.bitstream.container.reader import StreamReader
from codec.bitstream.container.tag_block import pack_tags
from codec.bitstream.framing import get_key_interval

SAMPLES = Path(__file__).parents[1] / "samples"
MONO = soundfile.read(SAMPLES / "programme.wav", dtype="float32")[0]
STEREO = soxr.resample(soundfile.read(SAMPLES / "stereo-programme.flac")[0], 48_000, 44_100)


def measure_cpu_ms(function: Callable[[], object], runs: int = 1) -> float:
    """Return the median CPU time of `function`, including child processes."""

    def get_cpu_time_s() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    durations_s = []
    for _ in range(runs):
        started_s = get_cpu_time_s()
        function()
        durations_s.append(get_cpu_time_s() - started_s)
    return 1000 * float(np.median(durations_s))


def generate_seek_inputs() -> Iterator[tuple[str, np.ndarray, int, dict[str, object]]]:
    t, acelp = np.arange(40 * 16_000) / 16_000, {"decider": "acelp"}
    noise = 3e-4 * np.random.default_rng(0).normal(size=20 * 16_000)
    yield "programme", MONO, 16_000, {}
    yield "programme at 8 kHz", MONO[::2], 8_000, {}
    yield "programme at 11,127 Hz", MONO, 11_127, {}
    yield "stereo programme, 44.1 kHz", STEREO, 44_100, {}
    yield "digital silence after speech", np.r_[MONO[:48_000], 0 * noise], 16_000, {}
    yield "faint noise after speech", np.r_[MONO[:48_000], noise], 16_000, {}
    yield "stereo, then faint noise", np.r_[STEREO[:132_300], np.c_[noise, noise[::-1]]], 44_100, {}
    for hz in 55, 400, 3_000:
        yield f"{hz} Hz in ACELP", 0.5 * np.sin(2 * np.pi * hz * t), 16_000, acelp
    sweep = 0.5 * np.sin(2 * np.pi * (50 + 98 * t) * t)
    yield "sweep in ACELP", sweep, 16_000, acelp
    yield (
        "stereo tone in ACELP",
        0.5 * np.sin(2 * np.pi * 1_088 * np.c_[t, t + 1e-4]),
        44_100,
        acelp,
    )
    yield "100 Hz pulses in ACELP", 0.5 * (np.arange(len(t)) % 160 == 0), 16_000, acelp


def measure_seek_accuracy() -> None:
    """Print the worst SNR of 12 excerpts of 2 s for each packet size and rate mode, at 8 kbit/s and
    the default bitrate."""
    for name, samples, rate, options in generate_seek_inputs():
        snrs_db, costs_ms, rng = [], [], np.random.default_rng(0)
        for low_delay, cbr, kbps in product([False, True], [False, True], [8, None]):
            data = codec.encode(samples, rate, kbps, low_delay=low_delay, cbr=cbr, **options).data
            whole = codec.decode(data)[0]
            for first in rng.integers(0, len(whole) - 2 * rate, 12):
                started_s = time.process_time()
                actual = codec.decode(data, first / rate, first / rate + 2)[0]
                costs_ms.append(1000 * (time.process_time() - started_s))
                expected = whole[first : first + 2 * rate]
                error = np.linalg.norm(actual - expected)
                snrs_db.append(20 * np.log10(np.linalg.norm(expected) / error) if error else np.inf)
        exact = f"{np.mean(np.isinf(snrs_db)):.0%} exact"
        costs = f"median {np.median(costs_ms):.0f} ms, most {max(costs_ms):.0f}"
        print(f"{name}: worst {min(snrs_db):.0f} dB, {exact}, {costs}", flush=True)


def measure_overhead() -> None:
    sources = ("mono", MONO, 16_000), ("stereo", np.tile(STEREO, (2, 1)), 44_100)
    for (name, samples, rate), low_delay, cbr in product(sources, [False, True], [False, True]):
        rates = [
            codec.encode(samples, rate, kbps, low_delay=low_delay, cbr=cbr).summary
            for kbps in (8, 16.4, 24.4, 32, 48, 64, 96, 128)
        ]
        figures = [round(each.container_bits / each.duration_s) for each in rates]
        print(f"{name}, {16 if low_delay else 64} ms, {cbr=}: {figures} bit/s", flush=True)


def write_long_stream(path: Path, samples: np.ndarray, rate: int, duration_s: float) -> None:
    """Repeat the same packet groups for `duration_s`, with a cover image tag of 500 kB."""
    reader = StreamReader(live=False, salvage=False)
    packets, interval = reader.push(codec.encode(samples, rate).data), get_key_interval(False)
    packets, header = packets[: (len(packets) - 1) // interval * interval], reader.header
    tags = {"title": "Long", "cover": np.random.default_rng(0).bytes(500_000)}
    writer, count = StreamWriter(header, pack_tags(header, tags)), round(duration_s / 0.064)
    with path.open("wb") as file:
        for first in range(0, count - 1, len(packets)):
            file.write(writer.push(packets[: count - 1 - first]))
        file.write(
            writer.finish([packets[(count - 1) % len(packets)]], header.count_source_frames(count))
        )


def measure_seek_times(directory: Path) -> None:
    def create_command(*arguments: object) -> Callable[[], object]:
        argv = [sys.executable, "-m", "codec.cli", *map(str, arguments), "-q"]
        return lambda: subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)

    sources = ("mono", MONO, 16_000), ("stereo", STEREO, 44_100)
    for (name, samples, rate), duration_s in product(sources, [1, 60, 3_600, 36_000]):
        write_long_stream(path := directory / f"{name}-{duration_s}.smc", samples, rate, duration_s)
        starts_s = iter(np.random.default_rng(0).uniform(0.4, 0.6, 99) * duration_s)
        middle = "--start", duration_s / 2, "--end", duration_s / 2 + 5

        def decode_excerpt(path: Path = path, starts_s: Iterator[float] = starts_s) -> None:
            codec.decode(path, start_s := next(starts_s), start_s + 5)

        decode_excerpt()
        costs_ms = [measure_cpu_ms(decode_excerpt) for _ in range(40)]
        figures = {
            "5 s": np.median(costs_ms),
            "at most": max(costs_ms),
            "probe": measure_cpu_ms(lambda path=path: codec.probe(path), 9),
            "smdc decode 5 s": measure_cpu_ms(create_command("decode", path, "-", *middle)),
            "smdc info --quick": measure_cpu_ms(create_command("info", path, "--quick")),
        }
        print(f"{path.name}, ms:", *(f"{k} {v:.1f};" for k, v in figures.items()), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=("accuracy", "overhead", "timing"))
    parser.add_argument(
        "directory", type=Path, nargs="?", default=Path(), help="for 330 MB of streams"
    )
    arguments = parser.parse_args()
    studies = {
        "accuracy": measure_seek_accuracy,
        "overhead": measure_overhead,
        "timing": lambda: measure_seek_times(arguments.directory),
    }
    studies[arguments.study]()
