"""Shared benchmark code: corpus loading, process measurement and Markdown tables for the docs."""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from codec.io.audio import read_mono_16k
from codec.io.audio.reading import open_audio
from smd.evaluation.trials import Clips
from smd.inputs import RATE_HZ
from smd.training.corpus import list_recordings

# A child's peak RSS starts at its parent's, so a small launcher process runs the command.
_LAUNCHER = """import resource, subprocess, sys, time
start_s = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


class ProcessUsage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def measure_process(python_arguments: Sequence[str], directory: Path | None = None) -> ProcessUsage:
    """Run Python with `python_arguments` in `directory`, and discard its output."""
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, *python_arguments]
    result = subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return ProcessUsage(*map(float, result.stdout.split()))


def _count_samples(path: Path) -> int:
    """Return the length of the file in samples at 16 kHz."""
    with open_audio(path) as audio:
        return int(sum(map(len, audio.blocks)) / audio.rate_hz * RATE_HZ)


def load_clips(corpus: Path, kind: str) -> Clips:
    paths = [recording.path for recording in list_recordings(corpus) if recording.kind == kind]
    lengths = [_count_samples(path) for path in paths]
    return Clips(lengths, cache(lambda index: [read_mono_16k(paths[index])]))


def format_table(headings: Sequence[str], rows: Iterable[Sequence[object]], texts: int = 1) -> str:
    """Return a Markdown table whose first `texts` columns are left-aligned."""
    separator = ["---"] * texts + ["--:"] * (len(headings) - texts)
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (headings, separator, *rows))


def create_argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpus", type=Path, help="a directory with speech/ and music/")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="replace this page's tables too")
    return parser


def publish_tables(tables: Sequence[str], page: Path | None, first: int = 0) -> None:
    """Print `tables`; if `page` is given, also replace its tables from index `first` on."""
    print(*tables, sep="\n", end="")
    if page:
        parts = re.split(r"(?m)((?:^\|.*\n)+)", page.read_text("utf-8"))
        parts[1 + 2 * first : 2 * (first + len(tables)) : 2] = tables
        page.write_text("".join(parts), "utf-8")
