"""Assembles the corpus that the default `gru` model was trained on.

    python bench/corpus/widen_corpus.py CORPUS/train WIDE --cache DEBS

WIDE gets the corpus's clips, excerpts of the Debian 12 packages in sources.csv, rendered solos and
beats, and a manifest.csv with each clip's source and licence. It needs apt-get, dpkg-deb, ffmpeg,
fluidsynth and the Python package mido, and about 5 GB for the packages.
"""

import argparse
import csv
import struct
import subprocess
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatch
from io import BytesIO
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from rendered_music import render_clips

from codec.io.audio import read_mono_16k
from smd.dsp.jit import Floats
from smd.inputs import FRAME_SAMPLES, RATE_HZ
from smd.training.augment import compute_frame_powers, scale_to_active_level

CLIP_SECONDS = 14
CLIP_SAMPLES = CLIP_SECONDS * RATE_HZ
MIN_TRACK_SECONDS = 30  # shorter files in a music directory are jingles and effects
SOUND_FONT = ("fluid-soundfont-gm", "usr/share/sounds/sf2/FluidR3_GM.sf2")
COLUMNS = ("file", "class", "group", "genre_or_language", "source", "licence", "credit")

type Row = dict[str, str]
type File = tuple[str, bytes]  # name and contents


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def extract_package(package: str, cache: Path, directory: Path) -> str:
    """Download `package` to `cache`, extract it to `directory` and return its name and version."""
    if not any(cache.glob(f"{package}_*.deb")):
        cache.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", package], cwd=cache, check=True)
    archive = max(cache.glob(f"{package}_*.deb"))
    subprocess.run(["dpkg-deb", "--extract", archive, directory], check=True)
    return " ".join(archive.name.replace("%3a", ":").split("_")[:2])


def read_archive_members(archive: Path, pattern: str) -> Iterator[File]:
    """Yield the matching files of a zip archive, or of ScummVM's table for the Amazon Queen."""
    if archive.suffix == ".1c":
        content = archive.read_bytes()
        (count,) = struct.unpack_from(">H", content, 13)
        for padded, _, start, size in struct.iter_unpack(">12sBII", content[15 : 15 + 21 * count]):
            name = padded.rstrip(b"\0").decode()
            if fnmatch(name, pattern) and "SS" not in name and "XX" not in name:  # not effects
                yield name, content[start : start + size]
    else:
        with zipfile.ZipFile(archive) as files:
            for name in sorted(files.namelist()):
                if fnmatch(name, pattern.replace("**/", "")):
                    yield name, files.read(name)


def find_files(directory: Path, pattern: str) -> list[File]:
    """Return the files that match the glob `pattern`. After a !, it matches inside archives."""
    outer, _, inner = pattern.partition("!")
    paths = sorted(path for path in directory.glob(outer) if path.is_file())
    if inner:
        return [file for path in paths for file in read_archive_members(path, inner)]
    return [(path.name, path.read_bytes()) for path in paths]


def decode_file(file: File, start_s: float = 0, seconds: float | None = None) -> Floats:
    name, content = file
    if name.endswith((".g722", ".gsm")):
        formats = ["-f", name.rpartition(".")[2], "-i", "-", "-ar", str(RATE_HZ), "-f", "f32le"]
        command = ["ffmpeg", "-v", "error", *formats, "-"]
        output = subprocess.run(command, input=content, capture_output=True, check=True).stdout
        return np.frombuffer(output, np.float32)
    with soundfile.SoundFile(BytesIO(content)) as sound:
        sound.seek(int(start_s * sound.samplerate))
        count = -1 if seconds is None else int(seconds * sound.samplerate)
        channels = sound.read(count, "float32", always_2d=True)
        mono = channels @ np.full(sound.channels, 1 / sound.channels, np.float32)
        return np.asarray(soxr.resample(mono, sound.samplerate, RATE_HZ))


def draw_track_excerpts(files: list[File], rng: Generator) -> Iterator[Floats]:
    """One excerpt from every track, then a second from every track, and so on."""
    schedule = []
    for file in files:
        seconds = soundfile.info(BytesIO(file[1])).duration
        if seconds >= MIN_TRACK_SECONDS:
            slots = rng.permutation(int(seconds // CLIP_SECONDS))
            schedule += [
                (round_index + rng.random(), file, slot) for round_index, slot in enumerate(slots)
            ]
    for _, file, slot in sorted(schedule):
        yield decode_file(file, slot * CLIP_SECONDS, CLIP_SECONDS)


def loop_files(files: list[File], _: Generator) -> Iterator[Floats]:
    return (np.resize(decode_file(file), CLIP_SAMPLES) for file in files)


def concatenate_files(files: list[File], rng: Generator) -> Iterator[Floats]:
    """Concatenate utterances or noises, each trimmed to at most 200 ms of silence at either end."""
    pending = np.zeros(0, np.float32)
    for index in rng.permutation(len(files)):
        samples = decode_file(files[index])
        powers = compute_frame_powers(samples)
        if len(powers) < 20 or not powers.any():
            continue
        active_frames = np.flatnonzero(powers > 1e-3 * powers.max())
        start = max(active_frames[0] - rng.integers(2, 12), 0)
        end = active_frames[-1] + rng.integers(3, 12)
        trimmed = scale_to_active_level(samples, rng.normal(-26, 1))[
            start * FRAME_SAMPLES : end * FRAME_SAMPLES
        ]
        pending = np.concatenate([pending, trimmed])
        while len(pending) >= CLIP_SAMPLES:
            clip, pending = np.split(pending, [CLIP_SAMPLES])
            yield clip


def extract_package_clips(sources: list[Row], cache: Path) -> Iterator[tuple[Row, Floats]]:
    for package, rows in groupby(sources, lambda row: row["package"]):
        with tempfile.TemporaryDirectory() as directory:
            version = extract_package(package, cache, Path(directory))
            for row in rows:
                make_clips = loop_files if row["genre"] == "drums" else draw_track_excerpts
                make_clips = make_clips if row["class"] == "music" else concatenate_files
                rng = np.random.default_rng(zlib.crc32(row["pattern"].encode()))
                metadata = row | {
                    "genre_or_language": row["genre"],
                    "source": f"Debian {version}: {row['pattern']}",
                    "credit": f"see the copyright file of {package}",
                }
                for clip in islice(
                    make_clips(find_files(Path(directory), row["pattern"]), rng), int(row["clips"])
                ):
                    yield metadata, clip


def render_synthetic_clips(cache: Path) -> Iterator[tuple[Row, Floats]]:
    package, font = SOUND_FONT
    with tempfile.TemporaryDirectory() as directory:
        source = (
            f"random notes played with Debian {extract_package(package, cache, Path(directory))}"
        )
        metadata = {"class": "music", "source": source, "licence": "MIT", "credit": "Frank Wen"}
        for group, genre, clip in render_clips(Path(directory, font), CLIP_SECONDS):
            yield metadata | {"group": group, "genre_or_language": genre}, clip


def read_corpus_clips(corpus: Path, sources: list[Row]) -> Iterator[tuple[Row, Floats]]:
    """Skip music that a package in `sources` supplies too, which would be in two groups."""
    supplied = {row["package"] for row in sources if row["class"] == "music"}
    for row in read_rows(corpus.parent / "manifest.csv"):
        path = corpus.parent / row["file"]
        if path.is_relative_to(corpus) and row["source"].split()[1] not in supplied:
            if row["vocals"] == "yes":
                row["genre_or_language"] = "sung"
            yield row, read_mono_16k(path)


def write_clips(wide: Path, part: str, clips: Iterator[tuple[Row, Floats]]) -> Iterator[Row]:
    counts: Counter[str] = Counter()
    for row, clip in clips:
        stem = f"{row['class']}/{part}-{row['group']}"
        counts[stem] += 1
        name = f"{stem}-{counts[stem]:03}.flac"
        (wide / row["class"]).mkdir(exist_ok=True)
        scaled = scale_to_active_level(clip - clip.mean(), -26)
        soundfile.write(wide / name, 0.99 * scaled / max(float(np.abs(scaled).max()), 1), RATE_HZ)
        yield row | {"file": name}


def write_corpus(directory: Path, parts: dict[str, Iterator[tuple[Row, Floats]]]) -> None:
    directory.mkdir(parents=True)
    with (directory / "manifest.csv").open("w", encoding="utf-8", newline="") as file:
        manifest = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
        manifest.writeheader()
        for part, clips in parts.items():
            manifest.writerows(write_clips(directory, part, clips))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path, help="a training split, with manifest.csv above it")
    parser.add_argument("wide", type=Path, help="the directory to create")
    parser.add_argument("--cache", type=Path, required=True, help="a directory for the packages")
    arguments = parser.parse_args()
    sources = read_rows(Path(__file__).with_name("sources.csv"))
    parts = {
        "corpus": read_corpus_clips(arguments.corpus.resolve(), sources),
        "package": extract_package_clips(sources, arguments.cache),
        "rendered": render_synthetic_clips(arguments.cache),
    }
    write_corpus(arguments.wide, parts)


if __name__ == "__main__":
    main()
