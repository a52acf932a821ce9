"""Speech/music classification without encoding, for arrays and streams."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from codec.analysis.frames import Analyser
from codec.analysis.preprocessing import Preprocessor
from codec.api.arguments import convert_to_array, validate_arguments
from codec.api.deciders import DeciderChoice, make_discriminator
from codec.api.label_decider import bind_to_recording, check_label_duration
from codec.api.streaming import (
    BLOCK_SAMPLES,
    StreamEndedError,
    get_total_delay_frames,
    split_input,
    split_into_blocks,
)
from codec.bitstream.framing import get_packet_samples
from codec.io.labels.segments import Segment, SegmentBuilder
from codec.io.rows import concatenate_records
from codec.limits import DEFAULT_DECIDER, check_rate
from smd.discriminator import get_analysis_version
from smd.dsp.jit import Floats, Records
from smd.errors import InputError
from smd.inputs import FRAME, FRAME_SAMPLES, LOOKAHEAD_SAMPLES, RATE_HZ
lazy from smd.gru.smoothing import smooth_decisions


class Classifier:
    """Computes the encoder's mode decisions incrementally. Options as for `classify`.

    `push` and `flush` return one record per decision: `is_speech`, then the decider's scores.
    """

    @validate_arguments()
    def __init__(
        self,
        rate: int,
        decider: DeciderChoice = DEFAULT_DECIDER,
        low_delay: bool = False,
        *,
        model: Path | str | None = None,
        stability: float | None = None,
    ) -> None:
        self.rate = check_rate(rate)
        discriminator = make_discriminator(decider, model=model, stability=stability)
        self._is_custom = not isinstance(decider, str)  # no built-in decider reads the LSFs
        self._decider = bind_to_recording(discriminator, None, self.rate)
        self.discriminator = self._decider  # a caller may replace it with a wrapper
        self._decision_samples = get_packet_samples(low_delay)
        self.frames_per_decision = self._decision_samples // FRAME_SAMPLES
        self.decision_s = self._decision_samples / RATE_HZ
        self.reset()

    def reset(self) -> None:
        """Begin a new stream with the same settings."""
        version = get_analysis_version(self._decider)
        self.intake = Preprocessor(self.rate, version, main_only=True)
        self._analyser = Analyser(with_lsf=self._is_custom, version=version)
        self.discriminator.reset(self.frames_per_decision)
        self._no_decisions = self.discriminator.decide(np.empty(0, FRAME))
        self._pending_samples = np.empty(self._decision_samples, np.float32)
        self._pending_count = self._sample_count = 0
        self._has_ended = False

    @property
    def delay_samples(self) -> int:
        """The input frames needed for a decision, counted from its first sample."""
        return get_total_delay_frames(self.decision_s + LOOKAHEAD_SAMPLES / RATE_HZ, self.intake)

    def push(self, samples: ArrayLike) -> Records:
        """Analyse `samples`, (frames,) or (frames, channels), and return the new decisions."""
        if self._has_ended:
            raise StreamEndedError
        array = samples if type(samples) is np.ndarray else convert_to_array(samples)
        return self._decide(self.intake.push(array))

    def flush(self) -> Records:
        """End the stream, padding its last decision with silence, and return the remaining ones."""
        if self._has_ended:
            raise StreamEndedError
        self._has_ended = True
        check_label_duration(self._decider, self.intake.duration_s)
        remaining = self.intake.flush()
        sample_count = self._sample_count + len(remaining)
        padding_count = -sample_count % self._decision_samples + LOOKAHEAD_SAMPLES
        padding = self._analyser.ending(sample_count, padding_count, self.intake.tail)
        return self._decide(np.concatenate([remaining, padding]))

    def _decide(self, mono: Floats) -> Records:
        """Analyse `mono` (16 kHz) up to the last complete look-ahead, and buffer the remainder."""
        if len(mono) > BLOCK_SAMPLES:
            return concatenate_records([self._decide(block) for block in split_into_blocks(mono)])
        self._sample_count += len(mono)
        if self.frames_per_decision == 1:
            return self.discriminator.decide(self._analyser.push(mono))
        excess_count = (self._sample_count - LOOKAHEAD_SAMPLES) % self._decision_samples
        pending_count, usable_count = self._pending_count, len(mono) - excess_count
        if usable_count <= 0:
            self._pending_count += len(mono)
            self._pending_samples[pending_count : self._pending_count] = mono
            return self._no_decisions
        frames = self._analyser.push(
            np.concatenate((self._pending_samples[:pending_count], mono[:usable_count]))
        )
        self._pending_samples[:excess_count] = mono[usable_count:]
        self._pending_count = excess_count
        return self.discriminator.decide(frames)


def smooth_offline(decisions: Records, frames_per_decision: int) -> Records:
    """Smooth the gru decider's `decisions` non-causally."""
    if "p_speech" not in (decisions.dtype.names or ()):
        raise InputError("offline smoothing needs the probabilities of the gru decider")
    return smooth_decisions(decisions, frames_per_decision)


@dataclass(frozen=True, repr=False)
class Classification:
    cues: Records  # one record per decision: `is_speech`, then the decider's scores
    decision_s: float
    duration_s: float

    @property
    def is_speech(self) -> NDArray[np.bool_]:
        return self.cues["is_speech"]

    @property
    def time_s(self) -> NDArray[np.float64]:
        """The start time of each decision."""
        return np.arange(len(self.cues), dtype=np.float64) * self.decision_s

    @property
    def segments(self) -> list[Segment]:
        builder = SegmentBuilder(self.decision_s)
        builder.add(self.cues)
        return builder.get_segments(self.duration_s)

    def __repr__(self) -> str:
        return f"<Classification: {self.duration_s:.2f} s in {len(self.segments)} segments>"


@validate_arguments(options_of=Classifier)
def classify(
    samples: ArrayLike,
    rate: int,
    decider: DeciderChoice = DEFAULT_DECIDER,
    low_delay: bool = False,
    *,
    offline: bool = False,
    **options: Any,
) -> Classification:
    """Return the decisions that `encode` would make, one per 64 ms (16 ms with `low_delay`).

    `offline` smooths gru's decisions non-causally. The other options are `model` and `stability`.
    """
    classifier = Classifier(rate, decider, low_delay, **options)
    decisions = concatenate_records(
        [*map(classifier.push, split_input(samples)), classifier.flush()]
    )
    if offline:
        decisions = smooth_offline(decisions, classifier.frames_per_decision)
    return Classification(decisions, classifier.decision_s, classifier.intake.duration_s)
