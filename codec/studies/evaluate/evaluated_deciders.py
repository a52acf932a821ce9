"""Wraps any decider, or Opus's classifier, as a function from 16 kHz samples to decisions."""

import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

from codec.api.classifying import Classifier
from codec.api.deciders import make_decider
from codec.api.encoding import Encoder
from codec.api.label_decider import LabelDecider, bind_to_recording
from codec.bitstream.framing import get_packet_samples
from codec.encoder.mode_decision.registry import IN_LOOP_DECIDERS, Decider, InLoopDecider
from codec.io.files import format_path
from codec.limits import WIDEBAND_KBPS
from codec.studies.decider_set import (
    Deciders,
    Models,
    get_built_in_name,
    name_deciders,
    read_model_kinds,
)
from codec.studies.opus import (
    CLASSIFIER_HOP_SAMPLES,
    OPUS_DECIDERS,
    OpusClassifier,
    find_libopus,
    get_opus_version,
    load_libopus,
)
from smd.dsp.jit import Floats
from smd.errors import InputError
from smd.evaluation.metrics import resample_to_segments
from smd.evaluation.trials import Flags
from smd.inputs import RATE_HZ, SEGMENT_SAMPLES
from smd.model_file import get_default_model_path
from smd.registry import DISCRIMINATORS

_BLOCK_SAMPLES = 12 * int(np.lcm(SEGMENT_SAMPLES, CLASSIFIER_HOP_SAMPLES))


class _DecisionStream(NamedTuple):
    push: Callable[[Floats], Flags]
    flush: Callable[[], Flags]
    hop_samples: int


@dataclass(frozen=True)
class EvaluatedDecider:
    decider: str  # a decider's name, "opus" or "opus-encoder"; empty with `instance`
    model: Path | None = None  # or, for Opus, the library
    low_delay: bool = False
    kbps: float = WIDEBAND_KBPS  # for the deciders that run inside the encoder
    alias: str = ""
    instance: Decider | None = field(default=None, compare=False)  # labels, or the user's object

    @property
    def name(self) -> str:
        if self.alias:
            return self.alias
        if self.decider in OPUS_DECIDERS:
            return (
                f"{self.decider} {get_opus_version(load_libopus(self.model and str(self.model)))}"
            )
        return f"{self.decider} ({self.model})" if self.model else self.decider

    @property
    def uses_labels(self) -> bool:
        return isinstance(self.instance, LabelDecider)

    def bind_recording(self, recording: Path, rate_hz: int, frames: int | None) -> EvaluatedDecider:
        return replace(self, instance=bind_to_recording(self.instance, recording, rate_hz, frames))

    @cached_property
    def fingerprint(self) -> str:
        """A cache key that covers everything the decisions depend on."""
        model = ""
        if self.decider in DISCRIMINATORS:
            content = (self.model or get_default_model_path(self.decider)).read_bytes()
            model = hashlib.sha256(content).hexdigest()
        name = replace(self, alias="").name
        return f"{version('smdcodec')} {name} {model} {self.low_delay} {self.kbps}"

    def open_stream(self) -> _DecisionStream:
        if self.decider in OPUS_DECIDERS:
            opus = OpusClassifier(load_libopus(self.model and str(self.model)), self.decider)
            return _DecisionStream(opus.push, lambda: np.empty(0, bool), CLASSIFIER_HOP_SAMPLES)
        hop_samples = get_packet_samples(self.low_delay)
        decider = copy.deepcopy(self.instance) or self.decider
        if self.decider in IN_LOOP_DECIDERS or isinstance(decider, InLoopDecider):
            encoder = Encoder(RATE_HZ, self.kbps, decider, self.low_delay, keep_log=True)

            def take_decisions(_: bytes) -> Flags:
                return np.asarray(encoder.take_log()["mode"] == "acelp")

            return _DecisionStream(
                lambda samples: take_decisions(encoder.push(samples)),
                lambda: take_decisions(encoder.flush()),
                hop_samples,
            )
        classifier = Classifier(RATE_HZ, decider, self.low_delay, model=self.model)
        return _DecisionStream(
            lambda samples: classifier.push(samples)["is_speech"].copy(),
            lambda: classifier.flush()["is_speech"],
            hop_samples,
        )


def make_evaluated_deciders(
    deciders: Deciders | None, models: Models, libopus: Path | None, low_delay: bool, kbps: float
) -> list[EvaluatedDecider]:
    """Resolve `deciders`. Each of `models` replaces the default model of its kind."""
    kinds = read_model_kinds(models)
    choices = name_deciders([*kinds.values()] or DISCRIMINATORS if deciders is None else deciders)
    built_in_names = {*map(get_built_in_name, choices.values())}
    should_add_opus = libopus or (deciders is None and not kinds and find_libopus())
    if should_add_opus and built_in_names.isdisjoint(OPUS_DECIDERS):
        choices |= name_deciders(OPUS_DECIDERS)
    for path, kind in kinds.items():
        if kind not in built_in_names:
            raise InputError(f"{format_path(path)} is for {kind!r}, which is not being scored")
    if not choices:
        raise InputError("deciders must name at least one decider")
    evaluated_deciders = []
    for alias, choice in choices.items():
        if not (name := get_built_in_name(choice)):
            evaluated_deciders.append(
                EvaluatedDecider("", None, low_delay, kbps, alias, make_decider(choice))
            )
            continue
        files: list[Path | None] = [path for path in kinds if kinds[path] == name]
        for file in files or [libopus if name in OPUS_DECIDERS else None]:
            display_alias = "" if alias == name or files else alias
            evaluated_deciders.append(EvaluatedDecider(name, file, low_delay, kbps, display_alias))
    return evaluated_deciders


def iter_aligned_blocks(chunks: Iterable[Floats]) -> Iterator[Floats]:
    """Regroup `chunks` into blocks of complete segments and Opus frames, then the remainder."""
    pending = np.empty(0, np.float32)
    for chunk in chunks:
        pending = np.concatenate([pending, chunk]) if len(pending) else chunk
        while len(pending) >= _BLOCK_SAMPLES:
            yield pending[:_BLOCK_SAMPLES]
            pending = pending[_BLOCK_SAMPLES:]
    yield pending


def decide_segments(
    evaluated_deciders: Sequence[EvaluatedDecider], chunks: Iterable[Floats]
) -> list[Flags]:
    """Return each decider's is_speech per complete segment, in one pass over 16 kHz `chunks`."""
    streams = [decider.open_stream() for decider in evaluated_deciders]
    decisions: list[list[Flags]] = [[] for _ in streams]
    sample_count = 0
    for block in iter_aligned_blocks(chunks):
        sample_count += len(block)
        for stream, stream_decisions in zip(streams, decisions, strict=True):
            stream_decisions.append(stream.push(block))
    return [
        resample_to_segments(
            np.concatenate([*stream_decisions, stream.flush()]), stream.hop_samples, sample_count
        )
        for stream, stream_decisions in zip(streams, decisions, strict=True)
    ]
