"""Offline segmentation of a recording into four classes."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from codec.analysis.frames import Analyser
from codec.analysis.preprocessing import Preprocessor
from codec.api.arguments import validate_arguments
from codec.api.streaming import split_input, split_into_blocks
from codec.io.labels.segments import Chapter
from smd.dsp.jit import Floats, Records
from smd.errors import InputError
from smd.inputs import FRAME_SAMPLES, LOOKAHEAD_SAMPLES, RATE_HZ, SEGMENT_SAMPLES
from smd.segmenter import DEFAULT_MIN_DURATION_S
from smd.segmenter.boundary_search import find_intervals
from smd.segmenter.features import STEP_FRAMES
from smd.segmenter.stream import OfflineClassifier

ROW_S = SEGMENT_SAMPLES / RATE_HZ
_STEP_SAMPLES = STEP_FRAMES * FRAME_SAMPLES


def check_min_duration(min_duration_s: float) -> None:
    if not 0 <= min_duration_s < math.inf:
        raise InputError(f"the minimum duration must be 0 s or more, not {min_duration_s}")


def compute_class_probabilities(
    blocks: Iterable[ArrayLike],
    preprocessor: Preprocessor,
    classifier: OfflineClassifier,
    on_frames: Callable[[Records], None] | None = None,
) -> Floats:
    """Return the class probabilities of the recording in `blocks`, with one row per ROW_S.

    `on_frames` is called with each block of analysis records.
    """
    analyser, rows, sample_count = Analyser(STEP_FRAMES, with_lsf=False), [], 0

    def classify_samples(mono: Floats) -> None:
        nonlocal sample_count
        sample_count += len(mono)
        for frames in map(analyser.push, split_into_blocks(mono)):
            if on_frames:
                on_frames(frames)
            if len(new_rows := classifier.push(frames)):
                rows.append(new_rows)

    for block in blocks:
        classify_samples(preprocessor.push(block))
    classify_samples(preprocessor.flush())
    # The last row also covers the remainder.
    row_count = max(sample_count // SEGMENT_SAMPLES, min(sample_count, 1))
    classify_samples(
        analyser.ending(
            sample_count, -sample_count % _STEP_SAMPLES + LOOKAHEAD_SAMPLES, preprocessor.tail
        )
    )
    return np.concatenate([*rows, classifier.flush()])[:row_count]


def find_chapters(probabilities: Floats, duration_s: float, min_duration_s: float) -> list[Chapter]:
    intervals = find_intervals(probabilities, round(min_duration_s / ROW_S, 6))
    boundaries_s = [round(interval.start * ROW_S, 6) for interval in intervals] + [duration_s]
    return [
        Chapter(start_s, end_s, interval.label, round(interval.confidence, 4))
        for start_s, end_s, interval in zip(boundaries_s, boundaries_s[1:], intervals, strict=False)
    ]


@validate_arguments()
def segment(
    samples: ArrayLike, rate: int, min_duration_s: float = DEFAULT_MIN_DURATION_S
) -> list[Chapter]:
    """Return the recording's contiguous segments in order, each with a label and a confidence.

    The labels are speech, music, speech_over_music and inactive. No segment is shorter than
    `min_duration_s`, unless the whole recording is.
    """
    check_min_duration(min_duration_s)
    preprocessor = Preprocessor(rate, main_only=True)
    probabilities = compute_class_probabilities(
        split_input(samples), preprocessor, OfflineClassifier()
    )
    return find_chapters(probabilities, preprocessor.duration_s, min_duration_s)
