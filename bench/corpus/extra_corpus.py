"""Assembles the segmenter's training audio beyond that of `gru`.

    python bench/corpus/extra_corpus.py EXTRA VOCALS/train FULLBAND/train --cache DEBS

EXTRA receives the clips of those training splits, and excerpts of the packages in
extra_sources.csv. noise_sources.csv lists the noises of the last training round, and
unheard_sources.csv lists noise and music that no model was trained on.
"""

import argparse
from pathlib import Path

from widen_corpus import extract_package_clips, read_corpus_clips, read_rows, write_corpus

EXTRA_SOURCES = Path(__file__).with_name("extra_sources.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("extra", type=Path, help="the directory to create")
    parser.add_argument("splits", type=Path, nargs="*", help="each with manifest.csv above it")
    parser.add_argument("--cache", type=Path, required=True, help="a directory for the packages")
    parser.add_argument("--sources", type=Path, nargs="+", default=[EXTRA_SOURCES], metavar="CSV")
    arguments = parser.parse_args()
    splits = [split.resolve() for split in arguments.splits]
    parts = {split.parent.name: read_corpus_clips(split, []) for split in splits}
    sources = [row for path in arguments.sources for row in read_rows(path)]
    write_corpus(
        arguments.extra, parts | {"package": extract_package_clips(sources, arguments.cache)}
    )


if __name__ == "__main__":
    main()
