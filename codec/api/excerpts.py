"""Decodes a time range to the same samples as a full decode, at a cost that follows its length."""

import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from codec.api.decoding import Decoder
from codec.api.spooling import spool_pipe
from codec.api.streaming import BLOCK_SAMPLES
from codec.bitstream.container.reader import Corruption
from codec.bitstream.container.seeking import (
    RandomAccessBytes,
    SeekPoint,
    StreamIndex,
    index_streams,
)
from codec.bitstream.container.tag_block import Tags
from codec.bitstream.framing import get_key_interval, get_packet_samples
from smd.dsp.jit import Floats
from smd.errors import InputError
from smd.inputs import RATE_HZ

READ_BYTES = 16_384
_SEEK_BYTES, _SEEK_SAMPLES = 2_048, 8_192  # limit the decoding past the end time
_GROUP_S = get_key_interval(False) * get_packet_samples(False) / RATE_HZ  # in both framings
_FIRST_PRE_ROLL_S, _PRE_ROLL_GROWTH = 0.25, 3
# If the pre-roll exceeds both limits, decoding from the start of the stream is likely cheaper.
_MAX_PRE_ROLL_S, _MAX_PRE_ROLL_FRACTION = 3, 0.05
_CONVERGENCE_SNR_DB = 60  # the documented accuracy is 40 dB
_MIN_IDENTICAL_SAMPLES = 1_000  # this many are not equal by chance


def check_time_range(start_s: float | None, end_s: float | None) -> None:
    for name, time_s in ("start", start_s), ("end", end_s):
        if not 0 <= (time_s or 0) < 1e12:
            raise InputError(f"the {name} must be a time from 0 s on, not {time_s}")
    if end_s is not None and end_s < (start_s or 0):
        raise InputError(f"the end, at {end_s:g} s, is before the start, at {start_s:g} s")


def _read_chunks_from(source: RandomAccessBytes, offset: int, chunk_bytes: int) -> Iterator[bytes]:
    """Yield chunks from `offset` to the end of the data, which may be beyond `source.size`."""
    while chunk := source.read(offset, chunk_bytes):
        offset += len(chunk)
        yield chunk


def _has_converged(samples: Floats, other: Floats) -> bool:
    error = np.linalg.norm(samples - other) if samples.shape == other.shape else math.inf
    return bool(error <= np.linalg.norm(samples) * 10 ** (-_CONVERGENCE_SNR_DB / 20))


class _ConvergenceDecoder:
    """A FIFO of the second decoder's output, for comparison with the first's."""

    def __init__(self, blocks: Iterator[Floats]) -> None:
        self._blocks, self._pending_blocks = blocks, list[Floats]()

    def read(self, frame_count: int) -> Floats:
        while sum(map(len, self._pending_blocks)) < frame_count:
            if (block := next(self._blocks, None)) is None:
                break
            self._pending_blocks.append(block)
        samples, remaining = np.split(np.concatenate(self._pending_blocks), [frame_count])
        self._pending_blocks = [remaining]
        return samples


class Excerpt:
    """Iterates over the samples of `source` from `start_s` to `end_s`, in one block or more.

    It seeks if it can, and otherwise decodes up to `start_s`. `options` are those of `Decoder`.
    """

    def __init__(
        self,
        source: RandomAccessBytes | Iterable[bytes],
        start_s: float | None = None,
        end_s: float | None = None,
        *,
        block_samples: int = BLOCK_SAMPLES,
        **options: Any,
    ) -> None:
        check_time_range(start_s, end_s)
        self._source, self._start_s, self._end_s = source, start_s or 0, end_s
        self._block_samples = block_samples if end_s is None else min(block_samples, _SEEK_SAMPLES)
        self._options = {"live": not isinstance(source, RandomAccessBytes), **options}
        self.decoder = Decoder(**self._options)
        self.frames = self.clipped_samples = 0  # output so far
        self._tags: Tags = {}

    @property
    def tags(self) -> Tags:
        """Available after the first block, for a pipe or a full decode. Seeking skips the tags."""
        return self._tags or self.decoder.tags or {}

    @property
    def damage(self) -> list[Corruption]:
        """The corruption before `end_s`; any found by reading ahead is excluded."""
        end_s = math.inf if self._end_s is None else self._end_s
        return [damage for damage in self.decoder.damage if damage.time_s < end_s]

    def __iter__(self) -> Iterator[Floats]:
        is_full_range = not self._start_s and self._end_s is None
        for block in self._decode_blocks():
            self.frames += len(block)
            if is_full_range:
                self.clipped_samples = self.decoder.clipped_samples
            elif self.decoder.clipped_samples:
                self.clipped_samples += int(np.count_nonzero(abs(block) == 1))
            yield block

    def _decode_blocks(self) -> Iterator[Floats]:
        source = self._source
        # The simulated loss pattern starts at the first packet, so it rules out seeking.
        can_seek = self._start_s and not self._options.get("packet_loss")
        with ExitStack() as cleanup:
            if can_seek and not isinstance(source, RandomAccessBytes):
                spool = cleanup.enter_context(TemporaryFile())
                salvage = self._options.get("salvage", False)
                source, self._tags = spool_pipe(source, spool, self._start_s, salvage=salvage)
            if isinstance(source, RandomAccessBytes):
                if can_seek and (streams := index_streams(source)):
                    yield from self._seek(source, streams)
                    return
                source = _read_chunks_from(
                    source, 0, READ_BYTES if self._end_s is None else _SEEK_BYTES
                )
            blocks = self._trim_blocks(
                self.decoder, self.decoder.blocks(source, self._block_samples)
            )
            yield from (block for block in blocks if block is not None)

    def _seek(self, source: RandomAccessBytes, streams: list[StreamIndex]) -> Iterator[Floats]:
        """Yield the range's blocks, with a pre-roll that is long enough for convergence.

        ACELP's adaptive codebook memory can outlast any fixed pre-roll. So a second decoder starts
        later, with loud noise as its history. If the outputs differ, both restart from an earlier
        point.
        """
        rate_hz, stream_start = streams[0].header.rate_hz, 0
        first_frame = round(self._start_s * rate_hz)
        for stream in streams:
            stream_end = stream_start + (stream.tail_reader.frames or 0)
            if stream is streams[-1] or first_frame < stream_end:
                break
            stream_start = stream_end

        def start_decoder(
            seek_point: SeekPoint, after_noise: bool
        ) -> tuple[Decoder, Iterator[Floats | None]]:
            decoder = Decoder(**self._options)
            decoder.start_at(seek_point, stream_start, after_noise=after_noise)
            chunks = _read_chunks_from(source, seek_point.byte, _SEEK_BYTES)
            blocks = decoder.blocks(chunks, min(self._block_samples, _SEEK_SAMPLES))
            return decoder, self._trim_blocks(decoder, blocks, self.frames)

        stream_offset_s, pre_roll_s = (first_frame - stream_start) / rate_hz, _FIRST_PRE_ROLL_S
        while True:
            near_point = stream.find_seek_point(
                max(int((stream_offset_s - pre_roll_s) / _GROUP_S), 0)
            )
            far_point = stream.find_seek_point(
                max(near_point.group_number - math.ceil(pre_roll_s / _GROUP_S), 0)
            )
            self.decoder, blocks = start_decoder(far_point, after_noise=False)
            second_decoder, second_blocks = start_decoder(near_point, after_noise=True)
            second_output = (
                _ConvergenceDecoder(block for block in second_blocks if block is not None)
                if far_point.group_number
                else None
            )
            # Alignment to the resampler's period may move the first frame past the pre-roll.
            if (not second_output or second_decoder.frames <= first_frame) and (
                yield from self._yield_while_converged(blocks, second_output)
            ):
                return
            pre_roll_s *= _PRE_ROLL_GROWTH
            if pre_roll_s > max(_MAX_PRE_ROLL_S, _MAX_PRE_ROLL_FRACTION * stream_offset_s):
                pre_roll_s += stream_offset_s

    def _yield_while_converged(
        self, blocks: Iterator[Floats | None], second_output: _ConvergenceDecoder | None
    ) -> Generator[Floats, None, bool]:
        """Yield `blocks` while they match `second_output`. Return whether all of them did."""
        is_synchronised = False  # until then both conceal, and would match
        for block in blocks:
            packet_decoder = self.decoder.packet_decoder
            # Saturated outputs would match.
            if second_output and packet_decoder and packet_decoder.is_unstable:
                return False
            if second_output and block is not None and len(block):
                if not (
                    is_synchronised
                    and _has_converged(block, other := second_output.read(len(block)))
                ):
                    return False
                if np.count_nonzero(block) > _MIN_IDENTICAL_SAMPLES and np.array_equal(
                    block, other
                ):
                    second_output = None  # the initial state has no effect any more
            if block is not None:
                yield block
            is_synchronised = (
                is_synchronised or not packet_decoder or packet_decoder.is_synchronised
            )
        return True

    def _trim_blocks(
        self, decoder: Decoder, blocks: Iterator[Floats], skipped_frames: int = 0
    ) -> Iterator[Floats | None]:
        """Trim `blocks` to the time range. Yield None for a block that ends before `start_s`."""
        first_frame = 0
        for block in blocks:
            assert decoder.rate
            block_start = decoder.frames - len(block)
            first_frame = round(self._start_s * decoder.rate)
            end_frame = math.inf if self._end_s is None else round(self._end_s * decoder.rate)
            in_range = slice(
                max(first_frame + skipped_frames - block_start, 0),
                int(min(end_frame - block_start, len(block))),
            )
            yield block[in_range] if decoder.frames >= first_frame else None
            if decoder.frames >= end_frame:
                return
        if decoder.rate and decoder.frames < first_frame:
            raise InputError(
                f"the start, at {self._start_s:g} s, is past the end of the stream, "
                f"which lasts {decoder.frames / decoder.rate:.3f} s"
            )
