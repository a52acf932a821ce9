"""Segments an audio file, and writes its labels and an optional plot."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from codec.analysis.preprocessing import Preprocessor
from codec.api.segmenting import compute_class_probabilities, find_chapters
from codec.io.audio.reading import open_audio
from codec.io.labels import writing
from codec.io.labels.segments import Chapter
from codec.io.rows import RowWriter
from codec.runner.file_task import FileTask
from codec.runner.label_outputs import LabelOutputs, open_label_outputs
from smd.segmenter import LABELS
from smd.segmenter.stream import OfflineClassifier
lazy from codec.runner.plot import Spectrogram, draw_chapters

_SEGMENT_DTYPE = np.dtype(
    [("start_s", float), ("end_s", float), ("label", object), ("confidence", float)]
)


class SegmentReport(NamedTuple):
    text: str  # the labels, if the task has no output path
    class_seconds: dict[str, float]


def _sum_class_durations(chapters: Sequence[Chapter]) -> dict[str, float]:
    return {
        label: round(
            sum(
                (chapter.end_s - chapter.start_s for chapter in chapters if chapter.label == label),
                0.0,
            ),
            6,
        )
        for label in LABELS
    }


def _write_segments(
    outputs: LabelOutputs, output_format: str, chapters: Sequence[Chapter], duration_s: float
) -> None:
    file, rows = outputs.file, np.array(chapters, _SEGMENT_DTYPE)
    if output_format not in ("csv", "json"):
        scores = {"confidence": rows["confidence"]}
        file.write(writing.format_labels(output_format, chapters, scores, outputs.audio_name))
        return
    writer = RowWriter(file, as_json=output_format == "json", json_prefix='{"segments": ')
    writer.write(rows)
    writer.finish()
    if output_format == "json":
        file.write(f',\n"class_seconds": {json.dumps(_sum_class_durations(chapters))}')
        file.write(f',\n"duration_s": {json.dumps(duration_s)}}}\n')


def segment_file(task: FileTask, *, output_format: str, min_duration_s: float) -> SegmentReport:
    with ExitStack() as stack:
        outputs, on_frames = open_label_outputs(task, output_format, stack), None
        if outputs.plot:
            spectrogram = Spectrogram()
            on_frames = spectrogram.add
        audio = stack.enter_context(open_audio(task.input_path))
        preprocessor = Preprocessor(audio.rate_hz, main_only=True)
        blocks = stack.enter_context(task.track_progress(audio.downmixed_blocks, audio.frame_count))
        probabilities = compute_class_probabilities(
            blocks, preprocessor, OfflineClassifier(), on_frames
        )
        chapters = find_chapters(probabilities, preprocessor.duration_s, min_duration_s)
        if outputs.plot:
            draw_chapters(outputs.plot, chapters, probabilities, spectrogram)
        _write_segments(outputs, output_format, chapters, preprocessor.duration_s)
    return SegmentReport(outputs.get_text(), _sum_class_durations(chapters))
