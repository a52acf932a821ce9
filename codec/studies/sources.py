"""The inputs of a study: files, directories or samples, and their labels."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from codec.analysis.preprocessing import Preprocessor
from codec.api.arguments import convert_to_array
from codec.api.label_decider import check_labels_for_batch
from codec.api.label_directory import LabelDirectory
from codec.api.streaming import split_input
from codec.io.audio.reading import open_audio
from codec.io.files import PIPE, format_path
from codec.io.labels.reading import read_labels
from codec.io.labels.recordings import check_segment_times
from codec.io.labels.segments import Segment
from codec.runner.batch import find_files
from codec.studies.signals import RecordingSignals
from smd.errors import InputError

type Inputs = str | Path | Iterable[str | Path] | ArrayLike
type Labels = str | Path | list[Segment] | None


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    audio: Path | tuple[np.ndarray, int]  # a file, or samples and their rate
    labels: Path | list[Segment] | None = None
    relative_path: Path = Path()  # of the file, from the directory that was searched

    @property
    def paths(self) -> list[Path]:
        return [part for part in (self.audio, self.labels) if isinstance(part, Path)]

    @property
    def file(self) -> Path | None:
        return self.audio if isinstance(self.audio, Path) else None

    def read_labels(self, preprocessor: Preprocessor) -> list[Segment]:
        if not isinstance(self.labels, Path):
            check_segment_times(self.labels or [], preprocessor.duration_s)
            return self.labels or []
        labels = read_labels(self.labels)
        segments = labels.get_segments(self.file, preprocessor.rate_hz)
        check_segment_times(segments, preprocessor.duration_s, labels.name)
        return segments

    @contextmanager
    def open(self, channels: int | None, bandwidth_khz: float | None) -> Iterator[RecordingSignals]:
        """Read the audio, with `channels` and `bandwidth_khz` as upper limits."""
        with ExitStack() as signal_stack, ExitStack() as reader_stack:
            if isinstance(self.audio, Path):
                audio = reader_stack.enter_context(open_audio(self.audio))
                blocks, rate_hz = audio.downmixed_blocks, audio.rate_hz
            else:
                blocks, rate_hz = split_input(self.audio[0]), self.audio[1]
            signals = signal_stack.enter_context(RecordingSignals(rate_hz, channels, bandwidth_khz))
            signals.read(blocks)
            reader_stack.close()  # else it would prefix the file name to every later error
            if not len(signals.main):
                raise InputError(f"{self.name}: there is no audio in it")
            yield signals


def find_sources(inputs: Inputs, rate: int | None, labels: Labels) -> list[Source]:
    """Return one Source per audio file in `inputs`, or one for samples if `rate` is given."""
    label_source = Path(labels) if isinstance(labels, str) else labels
    if rate is not None:
        return [Source("samples", (convert_to_array(cast(ArrayLike, inputs)), rate), label_source)]
    if isinstance(inputs, np.ndarray):
        raise InputError("samples need their rate; pass it as the second argument")
    paths: list[Any] = [inputs]
    if isinstance(inputs, Iterable) and not isinstance(inputs, str):
        paths = [*inputs]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("name at least one file or directory, or pass samples and their rate")
    input_files = find_files(map(Path, paths))
    if len(input_files) > 1 and any(file.path == PIPE for file in input_files):
        raise InputError("standard input cannot be part of a batch")
    file_labels: Sequence[Path | list[Segment] | None] = [label_source] * len(input_files)
    if isinstance(label_source, Path) and label_source.is_dir():
        files = LabelDirectory(label_source).match_recordings(dict(input_files)).files
        file_labels = [files.get(file.path) for file in input_files]
    elif label_source is not None and len(input_files) > 1:
        check_labels_for_batch(
            read_labels(label_source) if isinstance(label_source, Path) else label_source
        )
    return [
        Source(format_path(file.path), file.path, own_labels, file.name)
        for file, own_labels in zip(input_files, file_labels, strict=True)
    ]
