"""A directory of label files named after the recordings, as `classify -o` writes it."""

import os
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from codec.io.files import PIPE, format_path
from smd.errors import InputError

LABEL_SUFFIXES = (".txt", ".csv", ".textgrid", ".json", ".tsv", ".lab", ".table.txt")


def _normalise_path(path: Path | str) -> str:
    return unicodedata.normalize("NFC", Path(path).as_posix()).casefold()


def _find_label_file(recording: Path, files: Mapping[str, list[Path]]) -> Path | None:
    """Return the file that matches the longest suffix of `recording`, preferring its case."""
    parts = Path(os.path.abspath(recording)).parts
    for start in range(1, len(parts)):
        path_suffix = Path(*parts[start:])
        for stem in (path_suffix.name, path_suffix.stem):
            for suffix in LABEL_SUFFIXES:
                name = path_suffix.with_name(stem + suffix)
                if candidates := files.get(_normalise_path(name)):
                    return name if name in candidates else candidates[0]
    return None


@dataclass(frozen=True)
class LabelDirectory:
    path: Path
    files: dict[Path, Path] = field(default_factory=dict)  # by recording; see `match_recordings`

    def match_recordings(self, relative_paths: Mapping[Path, Path]) -> LabelDirectory:
        """Return a copy whose `files` maps each recording to its label file.

        `relative_paths` maps each recording to its path relative to its input directory.
        """
        files: dict[str, list[Path]] = {}
        for file in sorted(self.path.rglob("*")):
            if file.is_file():
                name = file.relative_to(self.path)
                files.setdefault(_normalise_path(name), []).append(name)
        recordings_by_file: dict[Path, list[Path]] = {}
        for recording in relative_paths:
            if recording != PIPE and (match := _find_label_file(recording, files)):
                recordings_by_file.setdefault(match, []).append(recording)
        matched_files: dict[Path, Path] = {}
        for name, recordings in recordings_by_file.items():
            # Files of the same name in different directories are different recordings, so prefer
            # the one whose relative path matches.
            best_matches = [
                path for path in recordings if relative_paths[path].parent == name.parent
            ] or recordings
            best_matches = [
                path for path in best_matches if name.name.startswith(path.stem)
            ] or best_matches
            if len({(os.path.realpath(path.parent), path.stem) for path in best_matches}) > 1:
                names = " or ".join(map(format_path, best_matches[:2]))
                raise InputError(
                    f"{format_path(self.path / name)} could be for {names}; "
                    "give the labels the same subdirectories as the audio"
                )
            matched_files |= dict.fromkeys(best_matches, self.path / name)
        if not matched_files:
            example = format_path(
                next(iter(relative_paths.values())).with_suffix(LABEL_SUFFIXES[0])
            )
            raise InputError(
                f"{format_path(self.path)} has no labels for these files, such as {example}"
            )
        return LabelDirectory(self.path, matched_files)

    def get_label_file(self, recording: Path | None) -> Path:
        directory = format_path(self.path)
        if recording is None:
            raise InputError(
                f"{directory}: this audio has no file name to choose by; name one file"
            )
        if recording not in self.files:
            raise InputError(f"{directory} has no labels for {format_path(recording)}")
        return self.files[recording]
