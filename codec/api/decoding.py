"""Incremental decoding of .smc streams."""

from collections.abc import Iterable, Iterator

import numpy as np

from codec.api.arguments import BytesLike, convert_to_bytes, validate_arguments
from codec.api.loss_simulation import LossyChannel
from codec.api.packet_log import PacketLog, Summary
from codec.api.playback import Playback, decode_packets, get_playback_delay_frames
from codec.api.streaming import BLOCK_SAMPLES, StreamEndedError
from codec.bitstream.container.chain import ChainReader, PacketBatch
from codec.bitstream.container.format import CrcPacket, Header
from codec.bitstream.container.reader import Corruption
from codec.bitstream.container.seeking import SeekPoint
from codec.bitstream.container.tag_block import Tags
from codec.bitstream.framing import get_key_interval, get_packet_samples
from codec.layers.decoder import PacketDecoder
from smd.dsp.jit import Floats, Records

_NO_SAMPLES = np.empty(0, np.float32)
_NO_FRAMES = np.empty((0, 2), np.float32)


class Decoder:
    """Decodes the bytes of an .smc stream, or of concatenated streams, incrementally.

    It decodes each packet on arrival, and raises `InputError` for corruption within half a second.
    With `live=False`, audio is buffered until its CRC has passed. `salvage` buffers too, but
    conceals corruption and lists it in `damage`. `packet_loss` drops that fraction of the packets,
    in bursts of mean length `loss_burst` (1: independent losses). `loss_seed` seeds the pattern.
    """

    @validate_arguments()
    def __init__(
        self,
        *,
        live: bool = True,
        salvage: bool = False,
        packet_loss: float = 0,
        loss_burst: float = 1,
        loss_seed: int = 0,
    ) -> None:
        self._live, self._salvage, self._packet_loss = live, salvage, packet_loss
        self._loss_burst, self._loss_seed = loss_burst, loss_seed
        self.reset()

    def reset(self) -> None:
        """Begin a new stream."""
        self._reader = ChainReader(live=self._live, salvage=self._salvage)
        self._playback: Playback | None = None  # of the current stream
        self._stream_start = 0  # in frames
        self.clipped_samples = 0
        self._lossy_channel = LossyChannel(self._packet_loss, self._loss_burst, self._loss_seed)
        self._has_ended = False
        self.frames = 0  # output so far

    def start_at(self, place: SeekPoint, stream_start: int, *, after_noise: bool) -> None:
        """Start at the seek point `place`, in a stream whose first frame is `stream_start`.

        `after_noise` initialises the decoder's history with loud noise, for a convergence check.
        """
        header = place.header
        self._reader.start_at(place, stream_start / header.rate_hz)
        self.frames = self._stream_start = stream_start
        if packet_number := place.group_number * get_key_interval(header.low_delay):
            self._playback = self._make_playback(header)
            self.frames += self._playback.start_at(packet_number, after_noise=after_noise)

    @property
    def rate(self) -> int | None:
        """The source's sample rate, once the header has arrived."""
        return self._reader.header.rate_hz if self._reader.header else None

    @property
    def channels(self) -> int | None:
        """1 or 2, once the header has arrived."""
        return self._reader.header.channels if self._reader.header else None

    @property
    def tags(self) -> Tags | None:
        """Text and pictures by name, once they have arrived. Only the first stream's are kept."""
        return self._reader.tags

    @property
    def packet_decoder(self) -> PacketDecoder | None:
        """The packet decoder of the current stream."""
        return self._playback.decoder if self._playback else None

    @property
    def delay_samples(self) -> int:
        """The maximum number of output frames buffered in live mode: 0 for mono at 16 kHz."""
        header = self._reader.header
        return (
            get_playback_delay_frames(header.layout, header.rate_hz, header.version)
            if header
            else 0
        )

    @property
    def dropped_packets(self) -> int:
        return self._lossy_channel.dropped_packets

    @property
    def damage(self) -> list[Corruption]:
        return self._reader.damage

    def push(self, data: BytesLike) -> Floats:
        """Decode `data`, any number of bytes, and return the new samples, if any."""
        if self._has_ended:
            raise StreamEndedError
        return self._decode_batches(
            self._reader.push(data if type(data) is bytes else convert_to_bytes(data))
        )

    def flush(self) -> Floats:
        """End the stream, and return the remaining samples. Only this call detects truncation."""
        if self._has_ended:
            raise StreamEndedError
        self._has_ended = True
        return self._decode_batches(self._reader.flush())

    def blocks(
        self, chunks: Iterable[BytesLike], block_samples: int = BLOCK_SAMPLES
    ) -> Iterator[Floats]:
        """Push all `chunks` and flush. `block_samples`, at 16 kHz, bounds each block."""
        yield from map(
            self._decode_batch, _read_bounded_batches(self._reader, chunks, block_samples)
        )
        self._has_ended = True

    def _decode_batches(self, batches: list[PacketBatch]) -> Floats:
        if len(batches) == 1:
            return self._decode_batch(batches[0])
        if not batches:
            return _NO_FRAMES if self.channels == 2 else _NO_SAMPLES
        return np.concatenate([*map(self._decode_batch, batches)])

    def _make_playback(self, header: Header) -> Playback:
        is_live = self._live and not self._salvage
        return Playback(header.layout, header.rate_hz, header.version, has_toc=False, live=is_live)

    def _decode_batch(self, batch: PacketBatch) -> Floats:
        stream, header, packets, ends_stream, unverified_count = batch
        if not self._playback:
            self._playback, self._stream_start = self._make_playback(header), self.frames
        playback, previous_clipped_samples = self._playback, self._playback.clipped_samples
        if self._packet_loss:
            packets = self._lossy_channel.transmit_packets(packets, is_last=ends_stream)
            unverified_count = max(unverified_count - len(self._lossy_channel.pending_packets), 0)
        samples = playback.push(packets, unverified_count)
        if ends_stream:
            assert stream.frames is not None
            samples = np.concatenate([samples, playback.flush()])
            samples = samples[: max(self._stream_start + stream.frames - self.frames, 0)]
            self._playback = None
        self.frames += len(samples)
        self.clipped_samples += playback.clipped_samples - previous_clipped_samples
        return samples


def _read_bounded_batches(
    reader: ChainReader, chunks: Iterable[BytesLike], block_samples: int = BLOCK_SAMPLES
) -> Iterator[PacketBatch]:
    """Yield all packets in `chunks`, in batches of at most `block_samples` 16 kHz samples."""

    def split_batches(batches: list[PacketBatch]) -> Iterator[PacketBatch]:
        for stream, header, packets, ends_stream, unverified_count in batches:
            max_packets = block_samples // get_packet_samples(header.low_delay)
            for start in range(0, max(len(packets), 1), max_packets):
                remaining_count = max(len(packets) - start - max_packets, 0)
                is_last = ends_stream and not remaining_count
                yield PacketBatch(
                    stream,
                    header,
                    packets[start : start + max_packets],
                    is_last,
                    max(unverified_count - remaining_count, 0),
                )

    for chunk in chunks:
        yield from split_batches(reader.push(convert_to_bytes(chunk)))
    yield from split_batches(reader.flush())


class StreamInspector:
    """Recovers the encoder's bit accounting from a stream, which stores no scores or SNRs."""

    summary: Summary

    def read_logs(self, chunks: Iterable[BytesLike]) -> Iterator[Records]:
        """Yield the log in blocks. `summary` is complete once the iterator is exhausted."""
        packet_log, total_summary = None, None
        reader = ChainReader(live=False, salvage=False)
        for stream, header, packets, ends_stream, _ in _read_bounded_batches(reader, chunks):
            if not packet_log:
                packet_log = PacketLog(header, has_container=True)
                stream_summary = Summary.from_header(header)
                decoder = PacketDecoder(header.layout, version=header.version)
            records = decode_packets(decoder, packets)[1]
            records["has_crc"] = [type(packet) is CrcPacket for packet in packets]
            packet_log.add(records)
            log = packet_log.take_records(ends_stream=ends_stream)
            log["time_s"] += stream.start_s
            stream_summary.add(log)
            yield log
            if ends_stream:
                stream_summary.frames = stream.frames or 0
                stream_summary.stream_bytes = stream.bytes_read
                stream_summary.tags, stream_summary.tag_bytes = stream.tags or {}, stream.tag_bytes
                self.summary = total_summary = (
                    total_summary.merge(stream_summary) if total_summary else stream_summary
                )
                packet_log = None
