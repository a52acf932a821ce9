"""Trains the network of `smdc segment`. docs/segment.md gives the recipe.

    python bench/train_segmenter.py WIDE EXTRA -o smd/models/segmenter.npz [--validation DIRECTORY]

With --validation, groups that are also outside the training set of `gru` are held out, and
DIRECTORY receives a corpus of them for bench/segmenter.py.
"""

import argparse
import csv
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from codec.analysis.frames import analyse_signal
from codec.io.audio import read_mono_16k
from codec.runner.progress import progress_bar
from smd.model_file import get_default_model_path, read_model, save_model
from smd.training.corpus import CLASSES, Recording, list_recordings, split_recordings
from smd.training.gru import VALIDATION_FRACTION
from smd.training.segmenter import train_model

HELD_OUT_OF_EXTRA = {
    *("josh-woodward", "tom-lehrer", "openclonk-data"),
    *("scorched3d", "ufoai-outdoors"),
    *("commonvoice-en-b06ec2cd", "commonvoice-en-4acac047", "gcompris-ur", "gcompris-he"),
}
MAX_VALIDATION_CLIPS = 12  # per group


def list_validation_groups(wide: Sequence[Recording]) -> set[str]:
    held_out = split_recordings(
        wide, VALIDATION_FRACTION, read_model(get_default_model_path("gru")).training["seed"]
    )[1]
    return {
        recording.group for recording in held_out if recording.kind in CLASSES
    } | HELD_OUT_OF_EXTRA


def link_corpus(recordings: Sequence[Recording], directory: Path) -> None:
    counts: Counter[str] = Counter()
    rows = [("file", "group", "genre_or_language")]
    for recording in recordings:
        counts[recording.group] += 1
        if counts[recording.group] <= MAX_VALIDATION_CLIPS:
            name = f"{recording.kind}/{recording.path.name}"
            (directory / recording.kind).mkdir(parents=True, exist_ok=True)
            (directory / name).symlink_to(recording.path.resolve())
            rows.append((name, recording.group, recording.genre))
    with (directory / "manifest.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("wide", type=Path, help="the corpus that gru was trained on")
    parser.add_argument("extra", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--validation", type=Path, metavar="DIRECTORY")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shows", type=int, default=7500, help="synthetic broadcasts of 66 s")
    parser.add_argument("--steps", type=int, default=4500)
    parser.add_argument("--crowd-share", type=float, default=0, help="probability of a crowd noise")
    parser.add_argument(
        "--racket-share", type=float, default=0, help="probability that another noise is tonal"
    )
    parser.add_argument("--start", type=Path, metavar="MODEL", help="fine-tune this model")
    arguments = parser.parse_args()
    wide = list_recordings(arguments.wide)
    recordings = wide + list_recordings(arguments.extra)
    if arguments.validation:
        held_out = list_validation_groups(wide)
        link_corpus([r for r in recordings if r.group in held_out], arguments.validation)
        recordings = [r for r in recordings if r.group not in held_out]
    options = {
        "seed": arguments.seed,
        "broadcast_count": arguments.shows,
        "steps": arguments.steps,
        "crowd_probability": arguments.crowd_share,
        "tonal_noise_probability": arguments.racket_share,
        "initial_model": arguments.start and read_model(arguments.start),
    }
    with progress_bar("Training", 1, show=True) as advance:
        model = train_model(recordings, analyse_signal, read_mono_16k, advance=advance, **options)
    save_model(arguments.output, model)


if __name__ == "__main__":
    main()
