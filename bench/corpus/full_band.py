"""Assembles the 48 kHz corpus that the layers' probabilities and constants were fitted on.

    python bench/corpus/full_band.py FULLBAND/train/speech OUT --cache DEBS

OUT has train/ and validation/, each with speech/ and music/ of 8 s clips. The music is stereo,
from the Debian 12 packages below. No package or group of speakers is in both.
"""

import argparse
import tempfile
from io import BytesIO
from pathlib import Path

import numpy as np
import soundfile
import soxr
from widen_corpus import File, extract_package, find_files, read_rows

RATE_HZ, CLIP_SECONDS, CLIPS_PER_PACKAGE = 48_000, 8, 6
PACKAGES = {
    "train": "extremetuxracer-data flare-game freedroidrpg-data hedgewars-data lincity-ng-data "
    "marsshooter-data singularity-music supertux-data warmux-data",
    "validation": "freecol fretsonfire-songs-muldjord nexuiz-music starfighter-data "
    "unknown-horizons",
}


def write_excerpt(file: File, path: Path, channels: int, rng: np.random.Generator) -> bool:
    """Return False if `file` is too short, or has too low a sample rate or too few channels."""
    with soundfile.SoundFile(BytesIO(file[1])) as audio:
        size = CLIP_SECONDS * audio.samplerate
        if audio.frames < size or audio.samplerate < 44_100 or audio.channels < channels:
            return False
        audio.seek(int(rng.uniform(0.15, 0.8) * (audio.frames - size)))
        samples = audio.read(size, "float32", always_2d=True)[:, :channels]
        samples = soxr.resample(samples, audio.samplerate, RATE_HZ)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, 0.7 * samples / abs(samples).max(), RATE_HZ, "PCM_24")
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("speech", type=Path, help="a directory of GROUP_NUMBER.ogg files")
    parser.add_argument("out", type=Path, help="the directory to create")
    parser.add_argument("--cache", type=Path, required=True, help="a directory for the packages")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    groups = {path.stem.rpartition("_")[0]: path for path in sorted(arguments.speech.iterdir())}
    for group_index, (group, path) in enumerate(groups.items()):
        target = (
            arguments.out / ("train" if group_index % 3 else "validation") / f"speech/{group}.flac"
        )
        write_excerpt((path.name, path.read_bytes()), target, 1, rng)
    sources = read_rows(Path(__file__).with_name("sources.csv"))
    patterns = {row["package"]: row["pattern"] for row in sources if row["class"] == "music"}
    for split, packages in PACKAGES.items():
        for package in packages.split():
            with tempfile.TemporaryDirectory() as directory:
                extract_package(package, arguments.cache, Path(directory))
                files, count = find_files(Path(directory), patterns[package]), 0
            for index in rng.permutation(len(files)):
                target = arguments.out / split / f"music/{package}-{count}.flac"
                count += count < CLIPS_PER_PACKAGE and write_excerpt(files[index], target, 2, rng)


if __name__ == "__main__":
    main()
