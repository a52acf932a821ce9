"""Formats segments as text in each label format."""

from collections.abc import Mapping, Sequence

import numpy as np

from codec.io.labels.cue_sheets import format_cue_sheet
from codec.io.labels.segments import SegmentOrChapter
from codec.io.labels.webvtt import format_webvtt
from codec.io.output import format_table
from codec.io.rows import build_records
from codec.io.timestamps import format_timestamp
from smd.dsp.jit import Records


def format_segment_table(
    segments: Sequence[SegmentOrChapter], mean_scores: Mapping[str, np.ndarray]
) -> str:
    rows = [["start", "end", "label", *mean_scores]]
    for segment, *scores in zip(segments, *mean_scores.values(), strict=True):
        times = format_timestamp(segment.start_s), format_timestamp(segment.end_s)
        rows.append([*times, segment.label, *(f"{score:z.2f}" for score in scores)])
    return format_table(rows, left_columns=(2,))


def format_audacity(segments: Sequence[SegmentOrChapter]) -> str:
    return "".join(
        f"{segment.start_s:.6f}\t{segment.end_s:.6f}\t{segment.label}\n" for segment in segments
    )


def format_textgrid(segments: Sequence[SegmentOrChapter]) -> str:
    duration_s = segments[-1].end_s if segments else 0
    intervals = "".join(
        f"        intervals [{number}]:\n"
        f"            xmin = {segment.start_s:.6f}\n"
        f"            xmax = {segment.end_s:.6f}\n"
        f'            text = "{segment.label}"\n'
        for number, segment in enumerate(segments, 1)
    )
    return f"""File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = {duration_s:.6f}
tiers? <exists>
size = 1
item []:
    item [1]:
        class = "IntervalTier"
        name = "content"
        xmin = 0
        xmax = {duration_s:.6f}
        intervals: size = {len(segments)}
{intervals}"""


def format_labels(
    label_format: str,
    segments: Sequence[SegmentOrChapter],
    mean_scores: Mapping[str, np.ndarray],
    audio_name: str,
) -> str:
    """Format `segments` in any format but CSV and JSON, whose rows depend on the command."""
    if label_format == "table":
        return format_segment_table(segments, mean_scores)
    if label_format == "cue":
        return format_cue_sheet(segments, audio_name)
    return {"audacity": format_audacity, "textgrid": format_textgrid, "vtt": format_webvtt}[
        label_format
    ](segments)


def build_label_rows(
    start_s: np.ndarray, end_s: np.ndarray, is_speech: np.ndarray, scores: Mapping[str, np.ndarray]
) -> Records:
    """Return decisions or segments as the rows of CSV and JSON output."""
    labels = np.where(is_speech, "speech", "music")
    return build_records({"start_s": start_s, "end_s": end_s, "label": labels, **scores})
