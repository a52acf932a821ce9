"""Buffers the input windows of the stereo and high-band layers, aligned with the core's packets."""

from typing import NamedTuple

import numpy as np

from codec.analysis.downmix import BLOCK_SAMPLES, DownmixSignals, SourceRateDownmixer
from codec.analysis.resampling import Resampler
from codec.bitstream.framing import HIGH_RATE_FACTOR, Layout, get_packet_samples
from smd.dsp.jit import Floats, Records, kernel
from smd.dsp.memory import copy_array
from smd.dsp.records import aligned_zeros, make_record_dtype
from smd.inputs import RATE_HZ, VISIBLE_SAMPLES

_HIGH_OVERLAP = Layout(high_band=True).layer_delay_samples
_SAMPLES_PER_WEIGHT = BLOCK_SAMPLES // 2
_STEREO, _HIGH = range(2)
_MAX_PACKET_SAMPLES = get_packet_samples(low_delay=False)


def get_window_samples(length: int, overlap: int) -> int:
    """Return the span from one `overlap` before a packet of `length` to half an `overlap` after."""
    return length + 3 * overlap // 2


# Room for a last frame.
_LOW_BAND_WINDOW_SAMPLES = (
    get_window_samples(_MAX_PACKET_SAMPLES, _MAX_PACKET_SAMPLES // 2) + VISIBLE_SAMPLES
)
LAYER_INPUT = make_record_dtype(
    (
        "low_band",
        np.float32,
        (2, _LOW_BAND_WINDOW_SAMPLES),
    ),  # row 0, the main channel, is filled by the encoder
    ("downmix_weights", np.int32, _MAX_PACKET_SAMPLES // _SAMPLES_PER_WEIGHT),
)
_SILENCE = np.zeros(
    HIGH_RATE_FACTOR * get_window_samples(_MAX_PACKET_SAMPLES, _HIGH_OVERLAP), np.float32
)


class LayerInputs(NamedTuple):
    """The layers' input for some packets. The high band's windows have a hop of one packet."""

    packets: Records = aligned_zeros(1, LAYER_INPUT)
    mid: Floats = _SILENCE
    side: Floats = _SILENCE  # in mono, one silent window for all packets


@kernel
def _copy_windows(inputs: Records, queue: Floats, hop: int, size: int) -> None:
    for index in range(len(inputs)):
        copy_array(inputs[index].low_band[1], queue[index * hop :][:size])


class _WindowBuffer:
    """Splits one channel of a layer into overlapping windows, with zero padding at the end."""

    def __init__(self, layout: Layout, layer: int) -> None:
        length, overlap = get_packet_samples(layout.low_delay), layout.max_overlaps[layer]
        scale = HIGH_RATE_FACTOR if layer == _HIGH else 1
        self.hop, self.window = scale * length, scale * get_window_samples(length, overlap)
        self._queue = np.zeros(0 if layer == _HIGH else overlap, np.float32)

    @property
    def ready_count(self) -> int:
        return max((len(self._queue) - self.window) // self.hop + 1, 0)

    def push(self, samples: Floats) -> None:
        self._queue = np.concatenate((self._queue, samples))

    def pop_windows(self, packet_count: int) -> Floats:
        samples, self._queue = self._queue, self._queue[packet_count * self.hop :]
        padding_count = (packet_count - 1) * self.hop + self.window - len(samples)
        return np.pad(samples, (0, padding_count)) if padding_count > 0 else samples


class LayerInputBuffer:
    """At unusual sample rates the resamplers are bursty, so the core waits for the layers."""

    def __init__(self, rate_hz: int, layout: Layout) -> None:
        self._weights_per_packet = get_packet_samples(layout.low_delay) // _SAMPLES_PER_WEIGHT
        self._weights, self._inputs = np.empty(0, np.int32), aligned_zeros(1, LAYER_INPUT)
        self._second = _WindowBuffer(layout, _STEREO)
        self._mono_downmixer = None if layout.stereo else SourceRateDownmixer(rate_hz)
        high_hz, lead_samples = HIGH_RATE_FACTOR * RATE_HZ, layout.delay_frames
        self._high_band = [
            (Resampler(rate_hz, high_hz, lead_samples=lead_samples), _WindowBuffer(layout, _HIGH))
            for _ in range(layout.high_band * (1 + layout.stereo))
        ]

    @property
    def ready_packet_count(self) -> int:
        """The second channel arrives with the main one, so only the high band can be late."""
        return (self._high_band[0][1] if self._high_band else self._second).ready_count

    def push(self, signals: DownmixSignals) -> None:
        channels = (self._mono_downmixer.push(signals),) if self._mono_downmixer else signals.source
        for (resampler, buffer), channel in zip(self._high_band, channels, strict=False):
            buffer.push(resampler.push(channel))
        if not self._mono_downmixer:
            self._second.push(signals.second)
            self._weights = np.concatenate((self._weights, signals.downmix_weights))

    def flush(self) -> None:
        for resampler, buffer in self._high_band:
            buffer.push(np.concatenate([resampler.flush(), resampler.tail]))
        self._weights = np.append(
            self._weights, self._weights[-1:].repeat(4 * _MAX_PACKET_SAMPLES // _SAMPLES_PER_WEIGHT)
        )

    def pop_packets(self, packet_count: int) -> LayerInputs:
        """Return the inputs of the next `packet_count` packets. The next call overwrites them."""
        if len(self._inputs) < packet_count:
            self._inputs = aligned_zeros(packet_count, LAYER_INPUT)
        inputs = self._inputs[:packet_count]
        weight_count = self._weights_per_packet
        second = self._second
        if not self._mono_downmixer:
            inputs["downmix_weights"][:, :weight_count] = self._weights[
                : packet_count * weight_count
            ].reshape(-1, weight_count)
            self._weights = self._weights[packet_count * weight_count :]
            _copy_windows(inputs, second.pop_windows(packet_count), second.hop, second.window)
        return LayerInputs(
            inputs, *(buffer.pop_windows(packet_count) for _, buffer in self._high_band)
        )
