"""The test signals behind Fuchs's three measures, made from 16 kHz clips with fixed seeds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from smd.dsp.jit import Floats
from smd.errors import InputError
from smd.inputs import RATE_HZ, SEGMENT_SAMPLES

WARM_UP_SEGMENTS = 8  # excluded from SvM, since SabM measures the settling time
TURN_SECONDS = 3
MIX_SECONDS = 8
SPEECH_TO_MUSIC_DB = (-5, 0, 5, 10, 15, 20)
_INACTIVE_BELOW_PEAK_DB = 35.0  # relative to the clip's 95th percentile of segment power
_BATCH_EXCERPTS = 100

type Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Clips:
    """Recordings of one class. They are read on demand, so they need not fit in memory."""

    lengths: Sequence[int]
    read_blocks: Callable[[int], Iterable[Floats]]  # of the clip with this index, in order

    @classmethod
    def from_arrays(cls, arrays: Sequence[Floats]) -> Clips:
        return cls([len(array) for array in arrays], lambda index: [arrays[index]])


@dataclass(frozen=True)
class GroundTruth:
    """The reference for the decisions on one signal. Each array has one entry per segment."""

    measure: str  # "speech" and "music", which make up SvM; "SabM"; or "SoM"
    is_speech: Flags | None  # if None, a decision is correct if it equals the previous one
    is_scored: Flags
    recording: NDArray[np.int64]  # the bootstrap's resampling unit


type Trial = tuple[Floats, GroundTruth]


def compute_segment_power(samples: Floats) -> NDArray[np.float64]:
    """Return the mean square of each complete segment."""
    truncated = samples[: len(samples) // SEGMENT_SAMPLES * SEGMENT_SAMPLES]
    segments = truncated.reshape(-1, SEGMENT_SAMPLES)
    return np.asarray(np.einsum("ij,ij->i", segments, segments, dtype=float) / SEGMENT_SAMPLES)


def _find_active_segments(power: NDArray[np.float64]) -> Flags:
    threshold = (
        np.percentile(power, 95) * 10 ** (-_INACTIVE_BELOW_PEAK_DB / 10) if len(power) else 0
    )
    return power > threshold


def normalise_level(samples: Floats, dbfs: float) -> Floats:
    """Scale `samples` so that the active segments are at `dbfs`, limiting the peak to 0.98."""
    power = compute_segment_power(samples)
    if not power.any():
        return samples
    gain = 10 ** (dbfs / 20) / np.sqrt(power[_find_active_segments(power)].mean())
    return np.asarray(samples * min(gain, 0.98 / np.abs(samples).max()), np.float32)


def _draw_excerpt_starts(
    lengths: Sequence[int], excerpt_samples: int, seed: int
) -> Iterator[tuple[int, int]]:
    rng = np.random.default_rng(seed)
    usable = [index for index, length in enumerate(lengths) if length >= excerpt_samples]
    while usable:
        for index in rng.permutation(usable).tolist():
            yield index, int(rng.integers(lengths[index] - excerpt_samples + 1))


def _read_excerpts(blocks: Iterable[Floats], starts: list[int], excerpt_samples: int) -> Floats:
    """Return (len(starts), excerpt_samples) samples from the clip that `blocks` yields."""
    rows, position = np.zeros((len(starts), excerpt_samples), np.float32), 0
    for block in blocks:
        for row, start in zip(rows, starts, strict=True):
            first, end = max(start, position), min(start + excerpt_samples, position + len(block))
            if first < end:
                row[first - start : end - start] = block[first - position : end - position]
        position += len(block)
        if position >= max(starts) + excerpt_samples:
            break
    return rows


def draw_excerpts(clips: Clips, seconds: float, seed: int) -> Iterator[tuple[int, Floats]]:
    """Yield (clip index, excerpt of `seconds`) indefinitely. Each round uses every clip once."""
    excerpt_samples = round(seconds * RATE_HZ)
    locations = _draw_excerpt_starts(clips.lengths, excerpt_samples, seed)
    # A batch reads each of its clips once, which matters when they are few and long.
    while batch := list(islice(locations, _BATCH_EXCERPTS)):
        excerpts: dict[tuple[int, int], Floats] = {}
        for index in {index for index, _ in batch}:
            starts = [start for clip_index, start in batch if clip_index == index]
            parts = _read_excerpts(clips.read_blocks(index), starts, excerpt_samples)
            excerpts |= {(index, start): part for start, part in zip(starts, parts, strict=True)}
        non_silent = [
            (location[0], excerpts[location]) for location in batch if excerpts[location].any()
        ]
        if not non_silent:
            break
        yield from non_silent
    raise InputError(f"each class needs a recording with {seconds:g} s of sound")


def make_pure_ground_truth(power: NDArray[np.float64], kind: str, recording: int) -> GroundTruth:
    """Return the reference for a recording of `kind` "speech" or "music", given segment `power`."""
    is_scored = _find_active_segments(power)
    is_scored[:WARM_UP_SEGMENTS] = False
    is_speech = np.full(len(is_scored), kind == "speech")
    return GroundTruth(kind, is_speech, is_scored, np.full(len(is_scored), recording))


def make_pure_trial(samples: Floats, kind: str, recording: int) -> Trial:
    return samples, make_pure_ground_truth(compute_segment_power(samples), kind, recording)


def make_alternating_trial(
    speech: Clips, music: Clips, turn_count: int = 200, seed: int = 1, seconds: float = TURN_SECONDS
) -> Trial:
    """Return SabM's signal: alternating speech and music, each within 3 dB of -26 dBFS."""
    rng = np.random.default_rng(seed)
    sources = draw_excerpts(speech, seconds, seed), draw_excerpts(music, seconds, seed + 1)
    turn_samples = round(seconds * RATE_HZ)
    samples = np.empty((turn_count, turn_samples), np.float32)
    recordings = np.empty(turn_count, np.int64)
    for turn in range(turn_count):
        index, excerpt = next(sources[turn % 2])
        samples[turn] = normalise_level(excerpt, rng.uniform(-29, -23))
        recordings[turn] = 2 * index + turn % 2
    is_scored = _find_active_segments(compute_segment_power(samples.ravel()))
    turn_indices = (
        np.arange(len(is_scored)) * SEGMENT_SAMPLES + SEGMENT_SAMPLES // 2
    ) // turn_samples
    return samples.ravel(), GroundTruth(
        "SabM", turn_indices % 2 == 0, is_scored, recordings[turn_indices]
    )


def make_mixture_trials(
    speech: Clips, music: Clips, trial_count: int = 75, seed: int = 3
) -> Iterator[Trial]:
    """Yield SoM's signals: speech over music, cycling through SPEECH_TO_MUSIC_DB."""
    speech_excerpts = draw_excerpts(speech, MIX_SECONDS, seed)
    music_excerpts = draw_excerpts(music, MIX_SECONDS, seed + 1)
    for trial_index in range(trial_count):
        (index, speech_excerpt), (_, music_excerpt) = next(speech_excerpts), next(music_excerpts)
        ratio_db = SPEECH_TO_MUSIC_DB[trial_index % len(SPEECH_TO_MUSIC_DB)]
        mix = normalise_level(
            normalise_level(speech_excerpt, -30) + normalise_level(music_excerpt, -30 - ratio_db),
            -26,
        )
        is_scored = np.arange(len(mix) // SEGMENT_SAMPLES) > 0
        yield mix, GroundTruth("SoM", None, is_scored, np.full(len(is_scored), index))


def make_all_trials(speech: Clips, music: Clips) -> Iterator[Trial]:
    for kind, clips in (("speech", speech), ("music", music)):
        for index in range(len(clips.lengths)):
            yield make_pure_trial(np.concatenate([*clips.read_blocks(index)]), kind, index)
    yield make_alternating_trial(speech, music)
    yield from make_mixture_trials(speech, music)
