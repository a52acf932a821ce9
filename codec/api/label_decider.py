"""The decider that follows labels, and the binding of its labels to a recording."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from codec.api.label_directory import LabelDirectory
from codec.deciders.fixed import Forced, ScheduledDecider
from codec.io.labels.reading import read_labels
from codec.io.labels.recordings import LabelFile, check_segment_times
from codec.io.labels.segments import Segment, iter_transitions
from smd.errors import InputError
from smd.inputs import FRAME_SAMPLES, RATE_HZ

type Labels = Sequence[Segment] | LabelFile | LabelDirectory


class LabelDecider(ScheduledDecider):
    """Each decision takes the label at its centre. In a gap, the previous label holds."""

    def __init__(self, labels: Labels, origin: str = "") -> None:
        """`origin` is the segments' file name. A file or directory needs `bind_to_recording`."""
        if not isinstance(labels, LabelFile | LabelDirectory) and {*map(type, labels)} != {Segment}:
            raise InputError("a list as the decider must hold one Segment or more")
        self.labels, self.origin = labels, origin

    @property
    def segments(self) -> Sequence[Segment]:
        labels = _resolve_labels(self.labels, None)
        return labels.get_segments(None, RATE_HZ) if isinstance(labels, LabelFile) else labels

    def reset(self, frames_per_decision: int) -> None:
        super().reset(frames_per_decision)
        times_s, labels = zip(*iter_transitions(self.segments), strict=True)
        self._change_times_s, self._labels = np.array(times_s[1:]), np.array(labels)

    def _is_speech(self, decision_indices: NDArray[np.int64]) -> NDArray[np.bool_]:
        centres_s = (decision_indices + 0.5) * (self._frames_per_decision * FRAME_SAMPLES / RATE_HZ)
        return self._labels[self._change_times_s.searchsorted(centres_s, "right")]


def _resolve_labels(labels: Labels, recording: Path | None) -> Sequence[Segment] | LabelFile:
    return (
        read_labels(labels.get_label_file(recording))
        if isinstance(labels, LabelDirectory)
        else labels
    )


def check_labels_for_batch(labels: Labels) -> None:
    """Reject `labels` that describe a single recording, and so cannot apply to several."""
    if isinstance(labels, Sequence) or (
        isinstance(labels, LabelFile) and "" in labels.segments_by_recording
    ):
        name = labels.name if isinstance(labels, LabelFile) else "a list of segments"
        raise InputError(
            f"{name} describes one recording; several inputs need a directory of label files, "
            "named like the audio, or one table with a file column"
        )


def bind_to_batch[Choice](
    decider: Choice, relative_paths: Mapping[Path, Path]
) -> Choice | LabelDecider:
    """Match a label directory to a batch's recordings. Call this before `bind_to_recording`.

    `relative_paths` is as for `LabelDirectory.match_recordings`.
    """
    if isinstance(decider, LabelDecider):
        if isinstance(decider.labels, LabelDirectory):
            return LabelDecider(decider.labels.match_recordings(relative_paths))
        if len(relative_paths) > 1:
            check_labels_for_batch(decider.labels)
    return decider


def list_label_files(decider: object) -> list[Path]:
    """Return the matched files of a label directory, which no output may overwrite."""
    labels = decider.labels if isinstance(decider, LabelDecider) else None
    return [*labels.files.values()] if isinstance(labels, LabelDirectory) else []


def bind_to_recording[Choice](
    decider: Choice, recording: Path | None, rate_hz: int, frames: int | None = None
) -> Choice | LabelDecider:
    """Return `decider` with the labels of `recording`, which is None for an array.

    If the length in `frames` is known, labels that do not fit it are rejected before any encoding.
    """
    bound_decider: Choice | LabelDecider = decider
    label_file = (
        _resolve_labels(decider.labels, recording) if isinstance(decider, LabelDecider) else None
    )
    if isinstance(label_file, LabelFile):
        bound_decider = LabelDecider(label_file.get_segments(recording, rate_hz), label_file.name)
    if frames:
        check_label_duration(bound_decider, frames / rate_hz)
    return bound_decider


def check_label_duration(decider: object, duration_s: float) -> None:
    if isinstance(decider, LabelDecider):
        check_segment_times(decider.segments, duration_s, decider.origin)


def get_warmup_decider[Choice](decider: Choice) -> Choice | Forced:
    """Return a decider for a warm-up run on silence, to which no labels apply."""
    return Forced(is_speech=True) if isinstance(decider, LabelDecider) else decider
