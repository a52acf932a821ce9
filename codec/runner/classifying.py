"""Classifies an audio file, and writes its labels and an optional plot."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any, TextIO

import numpy as np

from codec.api.classifying import Classification, Classifier, smooth_offline
from codec.api.deciders import DeciderChoice
from codec.api.label_decider import bind_to_recording
from codec.io.audio.reading import open_audio
from codec.io.labels import writing
from codec.io.labels.segments import SegmentBuilder
from codec.io.rows import RowWriter, concatenate_records, get_score_columns
from codec.runner.file_task import FileTask
from codec.runner.label_outputs import open_label_outputs
from smd.dsp.jit import Floats, Records
lazy from codec.runner.plot import SpectrumTap, draw_classification

_MAX_BATCH_DELAY_S = 0.05
_MAX_BATCH_DECISIONS = 2048


def _iter_decision_batches(classifier: Classifier, blocks: Iterable[Floats]) -> Iterator[Records]:
    """Yield decisions in batches, which amortise formatting but bound the latency on a pipe."""
    pending, deadline_s = [], time.monotonic() + _MAX_BATCH_DELAY_S
    for block in blocks:
        pending.append(classifier.push(block))
        if time.monotonic() > deadline_s:
            yield concatenate_records(pending)
            pending, deadline_s = [], time.monotonic() + _MAX_BATCH_DELAY_S
    yield concatenate_records([*pending, classifier.flush()])


def _write_labels(
    file: TextIO,
    output_format: str,
    classifier: Classifier,
    batches: Iterable[Records],
    audio_name: str,
) -> None:
    segment_builder, decision_count = SegmentBuilder(classifier.decision_s), 0
    decision_writer = RowWriter(file, as_json=output_format == "json", json_prefix='{"decisions": ')
    for rows in batches:
        segment_builder.add(rows)
        if output_format in ("csv", "json"):
            edges_s = (decision_count + np.arange(len(rows) + 1)) * classifier.decision_s
            times_s = edges_s[:-1], np.minimum(edges_s[1:], classifier.intake.duration_s)
            decision_writer.write(
                writing.build_label_rows(*times_s, rows["is_speech"], get_score_columns(rows))
            )
            decision_count += len(rows)
            file.flush()
    segments = segment_builder.get_segments(classifier.intake.duration_s)
    if output_format == "json":
        decision_writer.finish()
        start_s, end_s, is_speech = np.reshape(segments, (-1, 3)).T
        segment_writer = RowWriter(file, as_json=True, json_prefix=',\n"segments": ')
        segment_writer.write(
            writing.build_label_rows(start_s, end_s, is_speech, segment_builder.get_mean_scores())
        )
        segment_writer.finish()
        file.write(f',\n"duration_s": {json.dumps(classifier.intake.duration_s)}}}\n')
    elif output_format != "csv":
        file.write(
            writing.format_labels(
                output_format, segments, segment_builder.get_mean_scores(), audio_name
            )
        )


def classify_file(
    task: FileTask, *, output_format: str, offline: bool, decider: DeciderChoice, **options: Any
) -> str:
    """Return the labels if `task` has no output path. `options` are those of `codec.classify`."""
    with ExitStack() as stack:
        outputs = open_label_outputs(task, output_format, stack)
        audio = stack.enter_context(open_audio(task.input_path))
        decider = bind_to_recording(decider, task.input_path, audio.rate_hz, audio.frame_count)
        classifier = Classifier(audio.rate_hz, decider, **options)
        if outputs.plot:
            classifier.discriminator = tap = SpectrumTap(classifier.discriminator)
            classifier.reset()
        blocks = stack.enter_context(task.track_progress(audio.downmixed_blocks, audio.frame_count))
        batches: Iterable[Records] = _iter_decision_batches(classifier, blocks)
        if offline or task.auxiliary_path:
            rows = concatenate_records(list(batches))
            rows = smooth_offline(rows, classifier.frames_per_decision) if offline else rows
            batches = np.array_split(rows, len(rows) // _MAX_BATCH_DECISIONS + 1)
        if outputs.plot:
            result = Classification(rows, classifier.decision_s, classifier.intake.duration_s)
            draw_classification(outputs.plot, result, tap)
        _write_labels(outputs.file, output_format, classifier, batches, outputs.audio_name)
    return outputs.get_text()
