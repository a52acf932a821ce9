"""A corpus: a directory with speech/ and music/, and optionally noise/ and manifest.csv."""

import csv
import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from smd.audio_suffixes import filter_by_suffix
from smd.dsp.jit import Floats, Records
from smd.errors import InputError

CLASSES = ("speech", "music")

# The host codec passes in its own reader and analysis, so that training features match inference.
type AudioReader = Callable[[Path], Floats]  # to 16 kHz mono
type AnalysisFunction = Callable[[Floats], Records]  # to `smd.inputs.FRAME` records


@dataclass(frozen=True)
class Recording:
    path: Path
    kind: str  # "speech", "music" or "noise"
    group: str  # speaker or artist: the manifest's, else the subdirectory, else the file
    genre: str = ""  # or language, if the manifest gives one


def list_recordings(corpus: Path) -> list[Recording]:
    """List all audio files under speech/, music/ and noise/, in that order and then by path."""
    if not corpus.is_dir():
        raise InputError(f"{corpus} is not a directory")
    manifest = read_manifest(corpus)
    recordings = []
    for kind in (*CLASSES, "noise"):
        directories = [
            directory for directory in sorted(corpus.iterdir()) if directory.name.lower() == kind
        ]
        files = [
            (directory, path) for directory in directories for path in _list_audio_files(directory)
        ]
        if not files and kind in CLASSES:
            raise InputError(f"{corpus} needs a directory {kind}/ with audio files in it")
        for directory, path in files:
            row = manifest.get(path.resolve(), {})
            group_path = path if path.parent == directory else path.parent
            group = row.get("group") or group_path.relative_to(corpus).as_posix()
            recordings.append(Recording(path, kind, group, row.get("genre_or_language") or ""))
    return recordings


def _list_audio_files(directory: Path) -> list[Path]:
    """Hidden files are skipped: macOS puts a ._name.wav that is not audio beside each file."""
    visible = sorted(
        Path(parent, name)
        for parent, _, names in os.walk(directory, followlinks=True)
        if not any(part.startswith(".") for part in Path(parent).relative_to(directory).parts)
        for name in names
        if not name.startswith(".")
    )
    return filter_by_suffix(visible)


def read_manifest(corpus: Path) -> dict[Path, dict[str, str]]:
    """Return the rows by resolved path, from manifest.csv in `corpus` or else in its parent."""
    for directory in (corpus, corpus.resolve().parent):
        if (path := directory / "manifest.csv").is_file():
            try:
                lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
                delimiter = max(",;\t", key="".join(lines[:1]).count)  # as spreadsheets save it
                rows = csv.DictReader(lines, delimiter=delimiter, restval="")
                rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
                if "file" in rows.fieldnames:
                    return {(directory / r["file"].replace("\\", "/")).resolve(): r for r in rows}
            except (csv.Error, ValueError) as error:
                raise InputError(f"{path} cannot be read as CSV: {error}") from error
            if directory == corpus:
                raise InputError(f"{path} needs a column named 'file'")
    return {}


def split_recordings(
    recordings: Sequence[Recording], fraction: float = 0.2, seed: int = 0
) -> tuple[list[Recording], list[Recording]]:
    """Return (training, held out), with about `fraction` of each class held out, by whole groups.

    A class with one group is split by recording, and a single recording is used for training.
    """
    rng = np.random.default_rng(seed)
    held_out: set[Recording] = set()
    for kind in dict.fromkeys(recording.kind for recording in recordings):
        members = [recording for recording in recordings if recording.kind == kind]
        groups: dict[str, list[Recording]] = {}
        for recording in members:
            groups.setdefault(recording.group, []).append(recording)
        units = list(groups.values()) if len(groups) > 1 else [[member] for member in members]
        count, target_count = 0, fraction * len(members)
        for index in rng.permutation(len(units))[1:]:
            if count == 0 or count + len(units[index]) / 2 <= target_count:
                held_out.update(units[index])
                count += len(units[index])
    return [r for r in recordings if r not in held_out], [r for r in recordings if r in held_out]


def describe_recordings(recordings: Sequence[Recording]) -> dict[str, Any]:
    """Return the metadata that a model stores: counts, groups and a file hash, but no paths."""
    digest = hashlib.sha256()
    for recording in recordings:
        with recording.path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    kinds = dict.fromkeys(recording.kind for recording in recordings)
    return {
        "recordings": {kind: sum(r.kind == kind for r in recordings) for kind in kinds},
        "groups": {kind: sorted({r.group for r in recordings if r.kind == kind}) for kind in kinds},
        "sha256": digest.hexdigest(),
    }
