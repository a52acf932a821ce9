"""The 48 kHz training excerpts, and their round trip with tables under training."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from codec.analysis.preprocessing import Preprocessor
from codec.bitstream.framing import FULL_BAND_KHZ
from codec.encoder.packet_encoder import PacketEncoder
from codec.layers.decoder import PacketDecoder
from codec.training.metrics import FULL_RATE_HZ
from smd.dsp.jit import Floats
from smd.registry import load_discriminator

RATES_KBPS = {
    "speech": (13.2, 16.4, 24.4, 32),
    "music": (24, 32, 48, 64, 96),
    "mixed": (24, 32, 48),
}


class Item(NamedTuple):
    kind: str
    kbps: float
    samples: Floats  # (frames, channels), at 48 kHz


def scale_to_rms(samples: Floats, dbfs: float) -> Floats:
    """Scale `samples` to an RMS level of `dbfs`, or less if the peak would exceed 0.9."""
    gain = min(10 ** (dbfs / 20) / np.sqrt(np.mean(samples**2)), 0.9 / abs(samples).max())
    return np.asarray(gain * samples, np.float32)


def read_clips(directory: Path, kind: str) -> list[Floats]:
    """Read the first 8 s of each FLAC file in `directory`/`kind`, at -26 dBFS."""
    paths = sorted((directory / kind).glob("*.flac"))
    return [
        scale_to_rms(soundfile.read(path, 8 * FULL_RATE_HZ, always_2d=True)[0], -26)
        for path in paths
    ]


def mix_speech_and_music(speech: Floats, music: Floats, *, alternate: bool) -> Floats:
    """Alternate every 2 s if `alternate`; otherwise add the music 10 dB below the speech."""
    speech, music = speech[: len(music)], music[: len(speech)]
    if alternate:
        return np.where(np.arange(len(music))[:, None] // (2 * FULL_RATE_HZ) % 2, music, speech)
    return scale_to_rms(speech + 0.316 * music, -26)


class FullBandDataset:
    """A directory from bench/corpus/full_band.py: speech/ in mono and music/ in stereo."""

    def __init__(self, directory: Path, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self._clips = {kind: read_clips(directory, kind) for kind in ("speech", "music")}

    def _draw_excerpt(self, kind: str, seconds: float) -> Floats:
        clip = self._clips[kind][self.rng.integers(len(self._clips[kind]))]
        size = int(seconds * FULL_RATE_HZ)
        return clip[self.rng.integers(len(clip) - size + 1) :][:size]

    def draw_item(self, kind: str, seconds: float, kbps: float | None = None) -> Item:
        if kind == "mixed":
            parts = self._draw_excerpt("speech", seconds), self._draw_excerpt("music", seconds)
            samples = mix_speech_and_music(*parts, alternate=self.rng.random() < 0.5)
        else:
            samples = self._draw_excerpt(kind, seconds)
        return Item(kind, kbps or float(self.rng.choice(RATES_KBPS[kind])), samples)


def create_encoder(item: Item, **options: Any) -> PacketEncoder:
    options |= {"source_hz": FULL_RATE_HZ, "bandwidth_khz": FULL_BAND_KHZ}
    stereo = item.samples.shape[1] == 2
    return PacketEncoder(load_discriminator("gru"), kbps=item.kbps, stereo=stereo, **options)


def round_trip_item(item: Item, **options: Any) -> tuple[Floats, np.ndarray]:
    """Return the decoded samples and the packet log. `options` go to `PacketEncoder`."""
    encoder, preprocessor = create_encoder(item, **options), Preprocessor(FULL_RATE_HZ)
    parts = (
        encoder.push(preprocessor.push(item.samples), preprocessor.downmix_signals),
        encoder.flush(preprocessor),
    )
    payload = np.concatenate([part.payload for part in parts])
    log = np.concatenate([part.log for part in parts])
    decoder = PacketDecoder(encoder.layout, tables=encoder.tables)
    decoded = decoder.decode(payload, np.pad(log["bits"] // 8, (0, 1)))[0]
    return decoded[encoder.layout.delay_frames :][: len(item.samples)].reshape(
        item.samples.shape
    ), log
