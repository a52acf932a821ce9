"""The 16 kHz training excerpts, and random encoder configurations to code them with."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from codec.deciders.fixed import Forced
from codec.encoder.packet_encoder import PacketEncoder
from codec.io.audio import read_mono_16k
from smd.dsp.jit import Floats, Records
from smd.evaluation.trials import Clips, draw_excerpts, normalise_level
from smd.inputs import PRE_EMPHASIS, RATE_HZ
from smd.training.corpus import list_recordings

_KBPS = (8, 9.6, 9.6, 11, 12, 13.2, 13.2, 16.4, 16.4, 20, 24.4, 32)
# The primary channel's rates in stereo.
_STEREO_CORE_KBPS, _STEREO_PROBABILITY = (28, 40, 56, 80), 0.15
_INDEPENDENT_PROBABILITY, _LOW_DELAY_PROBABILITY = 0.08, 0.25
_EXCERPT_S = 6.5
_GROUPS_PER_HELD_OUT = 6


def apply_pre_emphasis(samples: Floats) -> Floats:
    return np.asarray(samples - np.float32(PRE_EMPHASIS) * np.pad(samples, (1, 0))[:-1])


class WidebandDataset:
    """The training groups of `corpus`, or with `held_out` the sixth that is for validation."""

    def __init__(self, corpus: Path, seed: int, *, held_out: bool = False) -> None:
        self.rng = np.random.default_rng(seed)
        recordings = [
            recording
            for recording in list_recordings(corpus)
            if (zlib.crc32(recording.group.encode()) % _GROUPS_PER_HELD_OUT == 0) == held_out
        ]
        self.clips = {
            kind: [
                read_mono_16k(recording.path) for recording in recordings if recording.kind == kind
            ]
            for kind in ("speech", "music")
        }
        self._excerpts = {
            kind: draw_excerpts(Clips.from_arrays(clips), _EXCERPT_S, seed)
            for kind, clips in self.clips.items()
        }

    def draw_excerpt(self, kind: str) -> Floats:
        """Draw 6.5 s at -26 dBFS. `kind` is "speech", "music" or "mixed"."""
        if kind == "mixed":
            music_gain = np.float32(10 ** self.rng.uniform(-0.7, 0))
            return normalise_level(
                self.draw_excerpt("speech") + music_gain * self.draw_excerpt("music"), -26
            )
        return normalise_level(next(self._excerpts[kind])[1], -26)

    def draw_excerpt_for_mode(self, is_acelp: bool) -> Floats:
        """Draw mostly speech if `is_acelp`, and otherwise mostly music."""
        probabilities = (0.9, 0.03, 0.07) if is_acelp else (0.06, 0.84, 0.1)
        return self.draw_excerpt(self.rng.choice(("speech", "music", "mixed"), p=probabilities))

    def draw_sweep(self) -> Floats:
        first_hz, last_hz = self.rng.uniform(50, 7900, 2)
        hz = np.linspace(first_hz, last_hz, round(_EXCERPT_S * RATE_HZ))
        return normalise_level(np.sin(np.cumsum(2 * np.pi * hz / RATE_HZ)).astype(np.float32), -16)

    def insert_pause(self, samples: Floats) -> Floats:
        """Return a copy of `samples` with 1 s replaced by noise at -100 to -60 dBFS."""
        start, paused = self.rng.integers(RATE_HZ, len(samples) - RATE_HZ), samples.copy()
        paused[start : start + RATE_HZ] = self.rng.normal(
            0, 10 ** self.rng.uniform(-5, -3), RATE_HZ
        )
        return paused

    def draw_encoder_options(self) -> dict[str, Any]:
        """Draw keywords for `PacketEncoder`.

        An `expected_loss` of 1e-4 selects independent packets without FEC.
        """
        kbps = self.rng.choice(
            _STEREO_CORE_KBPS if self.rng.random() < _STEREO_PROBABILITY else _KBPS
        )
        low_delay = self.rng.random() < _LOW_DELAY_PROBABILITY
        return {
            "kbps": kbps,
            "low_delay": low_delay,
            "cbr": low_delay and self.rng.random() < 0.4,
            "expected_loss": 1e-4 * (self.rng.random() < _INDEPENDENT_PROBABILITY),
        }

    def draw_encoder(self, is_acelp: bool, tables: Records) -> PacketEncoder:
        """Draw a forced-mode VBR encoder without CNG, which runs one trial per packet."""
        options = self.draw_encoder_options()
        options["cbr"] = False
        encoder = PacketEncoder(Forced(is_acelp), tables=tables, **options)
        encoder.encoders["core"]["config"]["allows_cng"] = False
        return encoder


def iterate_packets(encoder: PacketEncoder, samples: Floats) -> Iterator[None]:
    """Encode `samples`, yielding after each packet while the encoder's records still hold it."""
    for start in range(0, len(samples), encoder.packet_samples):
        if len(encoder.push(samples[start : start + encoder.packet_samples]).log):
            yield
