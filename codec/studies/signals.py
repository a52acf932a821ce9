"""The signals of one recording: the encoder's input, its main channel and the reference."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import chain

import numpy as np

from codec.analysis.downmix import SourceRateDownmixer
from codec.analysis.preprocessing import Preprocessor
from codec.analysis.resampling import Resampler
from codec.api.settings import choose_settings
from codec.api.streaming import BLOCK_SAMPLES
from codec.bitstream.framing import HIGH_RATE_FACTOR, WIDEBAND_KHZ
from codec.layers.downmix_ramp import BLOCKS_PER_S, interpolate_weights
from codec.studies.spooled_array import SpooledArray
from smd.dsp.jit import Floats
from smd.inputs import RATE_HZ

_DOWNMIX_BLOCK_SAMPLES = RATE_HZ // BLOCKS_PER_S


class RecordingSignals(ExitStack):
    """Holds the audio until the context exits. `channels` and `bandwidth_khz` are upper limits.

    `source` is the encoder's input, and `main` the 16 kHz mono downmix that the core codes.
    `original` is the reference for decoded audio: `source` within the limits, independent of the
    bit rate.
    """

    def __init__(self, rate_hz: int, channels: int | None, bandwidth_khz: float | None) -> None:
        super().__init__()
        self.preprocessor, self._limits = Preprocessor(rate_hz), (channels, bandwidth_khz)
        self.main = self._create_array(RATE_HZ)
        self._downmix_weights = self._create_array(BLOCKS_PER_S)
        self.source = self._create_array(self.preprocessor.rate_hz)

    def _create_array(self, rate_hz: int) -> SpooledArray:
        return self.enter_context(closing(SpooledArray(rate_hz)))

    def read(self, blocks: Iterable[np.ndarray]) -> None:
        """Store the source's `blocks`, each (frames,) or (frames, channels), and their downmix."""
        preprocessor = self.preprocessor
        for block in blocks:
            self._append_main(preprocessor.push(block))
            if (preprocessor.rate_hz, preprocessor.channels) != (RATE_HZ, 1):
                self.source.extend([block])
        self._append_main(preprocessor.flush())
        if not len(self.source):
            self.source = self.main
        _, self.channels, self.bandwidth_khz = choose_settings(
            preprocessor.rate_hz, preprocessor.channels, False, None, *self._limits
        )
        self.rate_factor = HIGH_RATE_FACTOR if self.bandwidth_khz > WIDEBAND_KHZ else 1

    def _append_main(self, main: Floats) -> None:
        self.main.extend([main])
        self._downmix_weights.extend(
            [self.preprocessor.downmix_signals.downmix_weights.reshape(-1, 2)]
        )

    @property
    def duration_s(self) -> float:
        return len(self.main) / RATE_HZ

    @property
    def sample_ratio(self) -> int:
        """The number of samples in `original`, over all channels, per sample of `main`."""
        return self.channels * self.rate_factor

    @cached_property
    def original(self) -> SpooledArray:
        if self.sample_ratio == 1:
            return self.main
        original = self._create_array(self.rate_factor * RATE_HZ)
        resamplers = [
            Resampler(self.source.rate_hz, original.rate_hz) for _ in range(self.channels)
        ]
        for channels in self._iter_source_channels():
            original.extend(
                [_interleave_channels(map(Resampler.push, resamplers, channels, strict=False))]
            )
        original.extend([_interleave_channels(map(Resampler.flush, resamplers))])
        return original

    def _iter_source_channels(self) -> Iterator[list[Floats]]:
        preprocessor, downmixer = (
            Preprocessor(self.source.rate_hz),
            SourceRateDownmixer(self.source.rate_hz),
        )
        for _ in chain(
            map(preprocessor.push, self.source.iter_blocks()),
            map(Preprocessor.flush, [preprocessor]),
        ):
            if self.channels == 2:
                mid, side = preprocessor.downmix_signals.source
                yield [mid + side, mid - side]
            else:
                yield [downmixer.push(preprocessor.downmix_signals)]

    def mix_to_main(self, stereo: SpooledArray) -> Iterator[Floats]:
        """Downmix decoded 16 kHz `stereo` with the source's weights; new ones might differ."""
        weights_per_block = BLOCK_SAMPLES // _DOWNMIX_BLOCK_SAMPLES
        for index, block in enumerate(stereo.iter_blocks()):
            ends = self._downmix_weights.read(
                range(index * weights_per_block, (index + 1) * weights_per_block)
            )
            weight, (left, right) = np.empty(len(block), np.float32), block.T
            interpolate_weights(weight, ends.astype(np.int32).ravel(), 0, RATE_HZ)
            yield (left + right + weight * (left - right)) / 2


def _interleave_channels(channels: Iterable[Floats]) -> Floats:
    """Return (frames, channels), or (frames,) for mono, clipped to [-1, 1]."""
    frames = np.stack([*channels], axis=1).clip(-1, 1)
    return np.asarray(frames if frames.shape[1] > 1 else frames[:, 0])
