"""The excerpts that the closed loop is fitted on, and their round trip with given parameters."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from codec.encoder.mode_decision.registry import Decider
from codec.encoder.packet_encoder import PacketEncoder
from codec.io.audio import read_mono_16k
from smd.dsp.jit import Floats, Record, Records
from smd.evaluation.trials import (
    Clips,
    draw_excerpts,
    make_alternating_trial,
    make_mixture_trials,
    normalise_level,
)
from smd.inputs import RATE_HZ
from smd.training.corpus import CLASSES, Recording

_KBPS = (9.6, 13.2, 13.2, 16.4, 24.4)
_ALTERNATION_S = 2


class Item(NamedTuple):
    samples: Floats
    is_speech: bool  # speech only, so that PESQ applies
    kbps: float
    low_delay: bool


def read_clips(recordings: Sequence[Recording]) -> list[Clips]:
    """Return the speech clips and the music clips."""
    return [
        Clips.from_arrays(
            [read_mono_16k(recording.path) for recording in recordings if recording.kind == kind]
        )
        for kind in CLASSES
    ]


def draw_items(
    clips: list[Clips], count: int, seconds: int, low_delay: bool, rng: np.random.Generator
) -> list[Item]:
    """Draw about `count` items: a third each of speech, music, and both (mixed or alternating)."""
    (speech, music), sixth_count = clips, max(count // 6, 1)
    seeds = rng.integers(2**31, size=4).tolist()
    signals = [
        normalise_level(excerpt, -26)
        for class_clips, seed in zip(clips, seeds, strict=False)
        for _, excerpt in islice(draw_excerpts(class_clips, seconds, seed), 2 * sixth_count)
    ]
    signals += [
        x[: seconds * RATE_HZ] for x, _ in make_mixture_trials(speech, music, sixth_count, seeds[2])
    ]
    alternating, _ = make_alternating_trial(
        speech, music, sixth_count * seconds // _ALTERNATION_S, seeds[3], _ALTERNATION_S
    )
    signals += np.split(alternating, sixth_count)
    return [
        Item(samples, index < 2 * sixth_count, float(rng.choice(_KBPS)), low_delay)
        for index, samples in enumerate(signals)
    ]


def create_encoder(item: Item, decider: Decider, params: Record, **options: Any) -> PacketEncoder:
    encoder = PacketEncoder(decider, kbps=item.kbps, low_delay=item.low_delay, **options)
    encoder.encoders[0]["core"]["decision"]["params"] = params
    return encoder


def round_trip_item(item: Item, decider: Decider, params: Record) -> tuple[Floats, Records]:
    """Return the decoded samples and the packet log."""
    encoder = create_encoder(item, decider, params)
    parts = encoder.push(item.samples), encoder.flush()
    decoded = np.concatenate([part.decoded for part in parts])[: len(item.samples)]
    return decoded, np.concatenate([part.log for part in parts])
