"""Aligns decoded samples with a container's timeline: encoder delay, padding and gaps."""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from codec.io.audio.source import BLOCK_FRAMES
from smd.dsp.jit import Floats
from smd.errors import InputError

MAX_PADDING_FRAMES = 4_096  # two frames of HE-AAC
MP3_DECODER_DELAY_FRAMES = 529
_MIN_MP3_ENCODER_DELAY_FRAMES = 528
_START_TOLERANCE_S = 0.002  # Matroska's timestamps are in milliseconds
_JITTER_TOLERANCE_S = 0.05
_ROUNDING_FRAMES = 128  # of an edit list
_MAX_OVERLAP_S = 1
MAX_GAP_S = 3_600


class Edit(NamedTuple):
    """At `position_s` of the decoded audio, insert silence, or remove audio if negative."""

    position_s: float
    duration_s: float


class Trim(NamedTuple):
    """The part of the decoded audio that is the recording."""

    delay_s: float | None  # None leaves the start to FFmpeg
    duration_s: float  # 0 if unknown
    edits: tuple[Edit, ...] = ()


def parse_itunsmpb(
    value: str, rate_hz: int, coded_s: float, *, is_mp3: bool = False
) -> Trim | None:
    """Parse the gapless tag `value`, or return None if it does not match the duration `coded_s`.

    Converters copy the tag into other files, where it is stale.
    """
    if not (match := re.match(r"\s*\w+ +([0-9a-f]+) +\w+ +([0-9a-f]+)", value, re.IGNORECASE)):
        return None
    delay_frames, frame_count = (int(field[:16], 16) for field in match.groups())
    # iTunes gives an MP3 encoder's delay alone. A larger value includes the decoder's.
    if is_mp3 and 0 < delay_frames < _MIN_MP3_ENCODER_DELAY_FRAMES + MP3_DECODER_DELAY_FRAMES:
        delay_frames += MP3_DECODER_DELAY_FRAMES
    for unit_hz in rate_hz, rate_hz / 2:  # HE-AAC may count its core's samples
        padding_frames = coded_s * unit_hz - delay_frames - frame_count
        if (
            rate_hz
            and frame_count
            and -delay_frames - _ROUNDING_FRAMES <= padding_frames <= MAX_PADDING_FRAMES
        ):
            return Trim(delay_frames / unit_hz, frame_count / unit_hz)
    return None


class Timeline:
    """Collects the edits that align each decoded frame with its timestamp."""

    def __init__(self, video_start_s: float | None) -> None:
        self.edits = deque[Edit]()
        self._video_start_s = video_start_s
        self._offset_s: float | None = None  # timestamp minus position, as of the last edit

    def add_frame(self, position_s: float, timestamp_s: float) -> None:
        tolerance_s = _JITTER_TOLERANCE_S
        if self._offset_s is None:  # as in players, time 0 is the start of the earliest track
            tolerance_s, self._offset_s = _START_TOLERANCE_S, timestamp_s
            if self._video_start_s is not None:
                self._offset_s = min(timestamp_s, self._video_start_s)
        gap_s = timestamp_s - position_s - self._offset_s
        if gap_s > MAX_GAP_S:
            raise InputError(
                f"the timestamps jump by {gap_s:.0f} s after {position_s:.3f} s of audio, "
                f"and the limit is {MAX_GAP_S} s"
            )
        if abs(gap_s) > tolerance_s:
            self._offset_s += gap_s
            # Audio is removed only to stay in sync with a video, and never at a timestamp reset.
            if gap_s > 0 or (self._video_start_s is not None and gap_s > -_MAX_OVERLAP_S):
                self.edits.append(Edit(position_s, gap_s))


def apply_edits(blocks: Iterator[Floats], edits: deque[Edit], rate_hz: int) -> Iterator[Floats]:
    """Apply `edits` to `blocks`. Edits may be appended meanwhile, each before its block arrives."""
    block_start = resume_index = 0
    for block in blocks:
        block_end = block_start + len(block)
        while edits and (index := round(edits[0].position_s * rate_hz)) < block_end:
            frame_count = round(edits.popleft().duration_s * rate_hz)
            if index > resume_index:
                yield block[resume_index - block_start : index - block_start]
            for start in range(0, frame_count, BLOCK_FRAMES):
                yield np.zeros((min(BLOCK_FRAMES, frame_count - start), block.shape[1]), np.float32)
            resume_index = max(resume_index, index) + max(-frame_count, 0)
        if resume_index < block_end:
            yield block[resume_index - block_start :]
        block_start, resume_index = block_end, max(resume_index, block_end)


def trim_padding(blocks: Iterator[Floats], frame_count: int) -> Iterator[Floats]:
    """Truncate `blocks` to `frame_count`, unless the excess is over MAX_PADDING_FRAMES."""
    excess: list[Floats] = []
    for block in blocks:
        if frame_count and len(block):
            yield block[:frame_count]
        excess += [block[frame_count:]] * (len(block) > frame_count)
        frame_count = max(frame_count - len(block), 0)
        if sum(map(len, excess)) > MAX_PADDING_FRAMES:
            yield from excess
            yield from blocks
