"""Converts input samples to the codec's main channel: float32 within +-1, mono, at 16 kHz."""

import numpy as np
from numpy.typing import ArrayLike

from codec.analysis.downmix import BLOCK_SAMPLES, Downmixer, DownmixSignals, DownmixWeightEstimator
from codec.analysis.resampling import Resampler, get_resampling_delay_s
from codec.analysis.surround import downmix_to_stereo
from codec.limits import MAX_CHANNELS, check_rate
from smd.dsp.jit import Floats, Ints, kernel
from smd.errors import InputError
from smd.inputs import FIRST_ANALYSIS, NEWEST_ANALYSIS, RATE_HZ

_FLOAT32 = np.dtype(np.float32)
_NO_SAMPLES = np.empty(0, np.float32)
_TAIL_BLOCKS = 2
_NO_DOWNMIX_SIGNALS = DownmixSignals((_NO_SAMPLES,))


@kernel
def count_clipped_samples(samples: Floats) -> int:
    """Count the `samples` that are beyond +-1 or NaN."""
    count = np.int32(0)  # twice as fast as int64
    for n in range(len(samples)):
        count = np.int32(count + np.int32(not abs(samples[n]) <= np.float32(1)))
    return int(count)


def count_channels(shape: tuple[int, ...]) -> int:
    channels = shape[1] if len(shape) == 2 else 1
    if len(shape) not in (1, 2) or not 1 <= channels <= MAX_CHANNELS:
        raise InputError(
            f"samples must have the shape (frames,) or (frames, channels), with 1 to "
            f"{MAX_CHANNELS} channels, not {shape}"
        )
    return channels


def _convert_to_float32(samples: ArrayLike) -> Floats:
    """Scale integers so that their type's range is +-1, as in soundfile and scipy.io.wavfile."""
    array = np.asarray(samples)
    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.require(array, _FLOAT32, ["C", "A", "W"])
    if array.dtype.kind not in "iu" or array.itemsize > 4:
        raise InputError(f"samples must be floats, or integers of 8 to 32 bits, not {array.dtype}")
    full_scale = np.float32(2 ** (8 * array.itemsize - 1))
    floats: Floats = np.multiply(array, 1 / full_scale, dtype=_FLOAT32, order="C")
    return floats - np.float32(1) if array.dtype.kind == "u" else floats


class Preprocessor:
    """Converts chunks of shape (frames,) or (frames, channels). The first sets the channel count.

    With `main_only`, the second channel is not computed, and `downmix_signals` is invalid.
    `analysis_version` 1 resamples as stream format 1 did.
    """

    def __init__(
        self, rate_hz: float, analysis_version: int = NEWEST_ANALYSIS, *, main_only: bool = False
    ) -> None:
        self.rate_hz, self._main_only = check_rate(rate_hz), main_only
        self.channels = 0
        self.frames = 0  # input so far
        self.clipped_samples = 0
        self.downmix_signals = _NO_DOWNMIX_SIGNALS  # of the last push
        self.tail = _NO_SAMPLES  # after `flush`: the main channel's fading extrapolation
        self._weight_estimator: DownmixWeightEstimator | None = None
        self._downmixer = Downmixer(RATE_HZ)
        self._format_1 = analysis_version == FIRST_ANALYSIS
        self._resamplers = [
            Resampler(self.rate_hz, RATE_HZ, format_1=self._format_1)
            for _ in range(2 * (rate_hz != RATE_HZ))
        ]

    @property
    def delay_s(self) -> float:
        """The maximum delay. The downmix adds none, since its blocks align with the frames."""
        return get_resampling_delay_s(self.rate_hz, RATE_HZ, format_1=self._format_1)

    @property
    def duration_s(self) -> float:
        return self.frames / self.rate_hz

    def push(self, chunk: ArrayLike) -> Floats:
        """Return the main channel's new 16 kHz samples, and set `downmix_signals`."""
        if type(chunk) is np.ndarray and chunk.dtype is _FLOAT32 and chunk.flags.carray:
            samples = chunk
        else:
            samples = _convert_to_float32(chunk)
        if samples.ndim != 1 or self.channels != 1:
            self._update_channel_count(samples.shape)
        interleaved = samples.ravel()
        if clipped_count := count_clipped_samples(interleaved):
            interleaved = self._clip_samples(interleaved, clipped_count)
        self.frames += len(samples)
        if self._weight_estimator:
            if self.channels > 2:
                interleaved = downmix_to_stereo(interleaved.reshape(-1, self.channels)).ravel()
            return self._resample_and_downmix(*self._weight_estimator.push(interleaved))
        if self._resamplers:
            self.downmix_signals = DownmixSignals((interleaved,))
            return self._resamplers[0].push(interleaved)
        return interleaved

    def flush(self) -> Floats:
        remainders = [resampler.flush() for resampler in self._resamplers] or [_NO_SAMPLES] * 2
        tails = [resampler.tail for resampler in self._resamplers] or [_NO_SAMPLES] * 2
        if not self._weight_estimator:
            self.downmix_signals, self.tail = _NO_DOWNMIX_SIGNALS, tails[0]
            return remainders[0]
        sample_count = self._downmixer.pending_sample_count + len(remainders[0])
        weights = self._weight_estimator.flush(_TAIL_BLOCKS)
        mid, side = map(np.concatenate, zip(remainders, tails, strict=True))
        main, second = self._downmixer.push(mid, side, weights)
        self.downmix_signals = DownmixSignals((_NO_SAMPLES, _NO_SAMPLES), second, weights)
        self.tail = main[sample_count:]
        return main[:sample_count]

    def _resample_and_downmix(self, mid: Floats, side: Floats, weights: Ints) -> Floats:
        source = mid, side
        if self._resamplers:
            # At weight 0 the side is unused. Only the last block's weight is still unknown.
            is_side_unused = self._main_only and not (
                weights.any() or self._downmixer.pending_weights.any()
            )
            mid = self._resamplers[0].push(mid)
            side = self._resamplers[1].push(
                side, last_output_count=BLOCK_SAMPLES if is_side_unused else None
            )
        main, second = self._downmixer.push(mid, side, weights)
        self.downmix_signals = DownmixSignals(source, second, weights)
        return main

    def _update_channel_count(self, shape: tuple[int, ...]) -> None:
        channels = count_channels(shape)
        if shape == (0,):
            return
        if not self.channels:
            self.channels = channels
            self._weight_estimator = DownmixWeightEstimator(self.rate_hz) if channels > 1 else None
        elif channels != self.channels:
            raise InputError(f"the number of channels changed from {self.channels} to {channels}")

    def _clip_samples(self, interleaved: Floats, clipped_count: int) -> Floats:
        finite = np.isfinite(interleaved)
        if not finite.all():
            index = int(finite.argmin())
            frame_index = self.frames + index // self.channels
            value = "NaN" if np.isnan(interleaved[index]) else "infinite"
            raise InputError(
                f"sample {frame_index} (at {frame_index / self.rate_hz:.3f} s) is {value}"
            )
        self.clipped_samples += clipped_count
        return interleaved.clip(-1, 1)
