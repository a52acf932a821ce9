"""Decodes packets to output samples: time-aligned, resampled and clipped to full scale."""

import math
from collections.abc import Sequence

import numpy as np

from codec.analysis.preprocessing import count_clipped_samples
from codec.analysis.resampling import Resampler, get_resampling_delay_s
from codec.bitstream.container.format import (
    FORMAT_VERSION,
    MAX_UNVERIFIED_PEAK_RATIO,
    MIN_VERIFIED_PEAK,
)
from codec.bitstream.container.reader import LOST_PACKET
from codec.bitstream.framing import MAX_PACKET_BYTES, Layout, get_packet_samples
from codec.layers.decoder import PacketDecoder
from smd.dsp.jit import Floats, Records
from smd.dsp.vectors import compute_peak
from smd.inputs import RATE_HZ

_SIZE_TABLE = np.arange(MAX_PACKET_BYTES + 1, dtype=np.int32)


class FecSourcePacket(bytes):
    """Replaces a lost packet with the bytes of the next one, which may carry its FEC payload."""


def decode_packets(decoder: PacketDecoder, packets: Sequence[bytes]) -> tuple[Floats, Records]:
    payload = np.frombuffer(bytearray().join(packets), np.uint8)
    size = len(payload)
    if len(packets) == 1 and type(packets[0]) is not FecSourcePacket and size < len(_SIZE_TABLE):
        return decoder.decode(payload, _SIZE_TABLE[size : size + 1])  # a view avoids an allocation
    sizes = [-len(packet) if type(packet) is FecSourcePacket else len(packet) for packet in packets]
    return decoder.decode(payload, np.array(sizes, np.int32))


def get_playback_delay_frames(layout: Layout, rate_hz: int, version: int = FORMAT_VERSION) -> int:
    """Return the maximum number of frames at `rate_hz` that a `Playback` buffers."""
    coded_hz = RATE_HZ * layout.rate_factor
    filter_s = get_resampling_delay_s(coded_hz, rate_hz, format_1=version == 1)
    return math.ceil(round((layout.delay_frames / coded_hz + filter_s) * rate_hz, 6))


def get_playback_delay_s(layout: Layout, rate_hz: int) -> float:
    return get_playback_delay_frames(layout, rate_hz) / rate_hz


class _OutputFifo:
    """Starts with `delay_frames` of silence, so that each packet yields one packet duration."""

    def __init__(self, layout: Layout, rate_hz: int, delay_frames: int) -> None:
        self.pending_samples = np.zeros(
            (delay_frames, 2) if layout.stereo else delay_frames, np.float32
        )
        # RATE_HZ ticks per frame.
        self._packet_ticks = get_packet_samples(layout.low_delay) * rate_hz
        self._remainder_ticks = 0

    def push(self, samples: Floats, packet_count: int) -> Floats:
        negated_frame_count, self._remainder_ticks = divmod(
            self._remainder_ticks - packet_count * self._packet_ticks, RATE_HZ
        )
        buffered = np.concatenate((self.pending_samples, samples))
        self.pending_samples = buffered[-negated_frame_count:]
        return buffered[:-negated_frame_count]


class _UnverifiedAudioBuffer:
    """Delays audio that is far louder than all verified audio, until its CRC has passed."""

    def __init__(self) -> None:
        self._pending_blocks: list[Floats] = []
        self._packet_count, self._verified_peak = 0, 0.0
        self._unverified_peaks: dict[int, float] = {}  # those above it, by packet index

    def push(
        self, samples: Floats, peak: float, packet_count: int, unverified_count: int
    ) -> Floats:
        """Return the audio that may be played, given the `samples` of `packet_count` new packets.

        `peak` is their maximum magnitude. The CRC of the latest `unverified_count` packets is
        pending.
        """
        first_index, self._packet_count = self._packet_count, self._packet_count + packet_count
        if peak > self._verified_peak:
            self._unverified_peaks.update(
                enumerate(map(compute_peak, samples.reshape(packet_count, -1)), first_index)
            )
        if not self._unverified_peaks:
            return samples
        verified_count = self._packet_count - unverified_count
        for index in [index for index in self._unverified_peaks if index < verified_count]:
            self._verified_peak = max(self._verified_peak, self._unverified_peaks.pop(index))
        peak_limit = max(MAX_UNVERIFIED_PEAK_RATIO * self._verified_peak, MIN_VERIFIED_PEAK)
        loud_indices = (
            index
            for index, packet_peak in self._unverified_peaks.items()
            if packet_peak > peak_limit
        )
        pending_packet_count = self._packet_count - next(loud_indices, self._packet_count)
        pending_frames = pending_packet_count * len(samples) // packet_count
        buffered = (
            np.concatenate([*self._pending_blocks, samples]) if self._pending_blocks else samples
        )
        self._pending_blocks = [buffered[-pending_frames:]] if pending_frames else []
        return buffered[: len(buffered) - pending_frames]


class Playback:
    """Decodes one stream to `rate_hz`. With `live`, packets arrive before their CRCs.

    A file's output is aligned with its input. The output of bare packets (`has_toc`) starts with
    the whole delay as silence, and then has a constant rate, as an audio device requires.
    """

    def __init__(
        self, layout: Layout, rate_hz: int, version: int, *, has_toc: bool, live: bool = False
    ) -> None:
        self._decoder = PacketDecoder(layout, has_toc=has_toc, version=version)
        coded_hz = RATE_HZ * layout.rate_factor
        self._unverified_buffer = _UnverifiedAudioBuffer() if live else None
        self._layer_delay_frames = layout.delay_frames
        self._frames_to_discard = layout.delay_frames  # they precede the start of the signal
        self._resamplers = [
            Resampler(coded_hz, rate_hz, format_1=version == 1)
            for _ in range((1 + layout.stereo) * (coded_hz != rate_hz))
        ]
        self._rates_hz = coded_hz, rate_hz
        delay_frames = get_playback_delay_frames(layout, rate_hz) if has_toc else 0
        self._fifo = _OutputFifo(layout, rate_hz, delay_frames) if delay_frames else None
        self.clipped_samples = 0

    @property
    def decoder(self) -> PacketDecoder:
        return self._decoder

    def start_at(self, packet_number: int, *, after_noise: bool) -> int:
        """Start at the key packet `packet_number`. Return the index of the first output frame.

        The resamplers start at a common period of both rates, so their phase is that of a full
        decode.
        """
        self._decoder.start_at(packet_number, after_noise=after_noise)
        coded_hz, rate_hz = self._rates_hz
        first_frame = packet_number * self._decoder.packet_frames
        alignment_frames = -first_frame % (coded_hz // math.gcd(coded_hz, rate_hz))
        self._frames_to_discard += alignment_frames
        return (first_frame + alignment_frames) * rate_hz // coded_hz

    def push(self, packets: Sequence[bytes], unverified_count: int = 0) -> Floats:
        """Decode `packets`; an empty one is lost. The last `unverified_count` await a CRC."""
        samples = decode_packets(self._decoder, packets)[0]
        peak, decoded = compute_peak(samples.ravel()), samples
        if self._unverified_buffer and packets:
            samples = self._unverified_buffer.push(samples, peak, len(packets), unverified_count)
        if samples is not decoded or peak > 1 or self._resamplers or self._frames_to_discard:
            samples = self._postprocess_block(samples, is_last=False)  # rare at 16 and 48 kHz
        return self._fifo.push(samples, len(packets)) if self._fifo else samples

    def flush(self) -> Floats:
        """Return the delayed output. The layers' tail needs PLC, which a file's length cuts off."""
        delay_frames = self._layer_delay_frames
        tail = decode_packets(self._decoder, [LOST_PACKET] * bool(delay_frames))[0][:delay_frames]
        samples = self._postprocess_block(tail, is_last=True)
        return np.concatenate([self._fifo.pending_samples, samples]) if self._fifo else samples

    def _postprocess_block(self, samples: Floats, *, is_last: bool) -> Floats:
        if self._frames_to_discard:
            discarded, samples = np.split(samples, [self._frames_to_discard])
            self._frames_to_discard -= len(discarded)
        if self._resamplers:
            samples = self._resample_block(samples, is_last)
        if clipped_count := count_clipped_samples(samples.ravel()):
            self.clipped_samples += clipped_count
            return samples.clip(-1, 1)
        return samples

    def _resample_block(self, samples: Floats, is_last: bool) -> Floats:
        channels = []
        for resampler, channel in zip(self._resamplers, np.atleast_2d(samples.T), strict=True):
            converted = resampler.push(np.ascontiguousarray(channel))
            channels.append(
                np.concatenate([converted, resampler.flush()]) if is_last else converted
            )
        return np.stack(channels, axis=1) if samples.ndim == 2 else channels[0]
