"""The record that every reader returns, and the errors that readers raise."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from codec.analysis.surround import downmix_to_stereo, get_downmix_matrix
from codec.bitstream.container.tag_block import Tags
from smd.dsp.jit import Floats
from smd.errors import InputError

BLOCK_FRAMES = 65_536
_CONVERSION_HINT = "convert it with: ffmpeg -i INPUT output.wav"


@dataclass(frozen=True)
class Audio:
    rate_hz: int
    channel_count: int
    frame_count: int | None  # if declared; only for progress display
    blocks: Iterator[Floats]  # float32, (frames, channels)
    channel_layout: tuple[str, ...] | None = None  # FFmpeg's name for each channel, if declared
    read_tags: Callable[[], Tags] = dict

    @property
    def downmix_gains(self) -> list[list[float]] | None:
        """The left and right gain of each channel, or None if no downmix is needed."""
        matrix = get_downmix_matrix(self.channel_count, self.channel_layout)
        return None if matrix is None else matrix.tolist()

    @property
    def downmixed_blocks(self) -> Iterator[Floats]:
        """The blocks in mono or stereo, downmixed according to `channel_layout`."""
        if not self.downmix_gains:
            return self.blocks
        return (downmix_to_stereo(block, self.channel_layout) for block in self.blocks)


# The recordings concatenated in one file. Each stays open until the next is requested.
type Parts = Generator[Audio]


def attach_tags(parts: Parts, read_tags: Callable[[], Tags]) -> Parts:
    with closing(parts):
        for part in parts:
            yield replace(part, read_tags=read_tags)


def _format_time_suffix(time_s: float | None, preposition: str) -> str:
    return "" if time_s is None else f" {preposition} {time_s:.3f} s"


def make_truncated_error(time_s: float | None = None) -> InputError:
    location = _format_time_suffix(time_s, "at")
    return InputError(
        f"the audio is truncated{location}; to use the available part, {_CONVERSION_HINT}"
    )


def make_corrupt_error(after_s: float | None = None) -> InputError:
    location = _format_time_suffix(after_s, "after")
    return InputError(
        f"the audio is corrupt{location}; to use the decodable part, {_CONVERSION_HINT}"
    )


def make_size_mismatch_error() -> InputError:
    return InputError("the file holds more than its header declares, as after a recorder crash")


def make_unknown_format_error() -> InputError:
    return InputError(f"not audio in a format that smdc reads; {_CONVERSION_HINT}")


def make_format_change_error(
    time_s: float, previous: tuple[int, int], current: tuple[int, int]
) -> InputError:
    """`previous` and `current` are each (rate_hz, channel_count)."""
    old, new = (
        f"{channel_count}-channel {rate_hz} Hz" for rate_hz, channel_count in (previous, current)
    )
    return InputError(
        f"the format changes from {old} to {new} at {time_s:.3f} s; encode the parts separately"
    )


def make_layout_change_error(time_s: float) -> InputError:
    return InputError(f"the channel layout changes at {time_s:.3f} s; encode the parts separately")


def concatenate_parts(parts: Parts) -> Audio:
    """Return `parts` as one recording. They must agree in rate, channel count and downmix."""
    first = next(parts)
    first_format = first.rate_hz, first.channel_count

    def iter_blocks() -> Iterator[Floats]:
        frame_count, part_number = 0, 1
        part: Audio | None = first
        while part:
            if (part.rate_hz, part.channel_count) != first_format:
                raise make_format_change_error(
                    frame_count / first.rate_hz, first_format, (part.rate_hz, part.channel_count)
                )
            if part.downmix_gains != first.downmix_gains:
                raise make_layout_change_error(frame_count / first.rate_hz)
            try:
                for block in part.blocks:
                    frame_count += len(block)
                    yield block
                part_number += 1
                part = next(parts, None)
            except InputError as error:
                location = f"in concatenated part {part_number}, " if part_number > 1 else ""
                raise InputError(f"{location}{error}") from None

    return replace(first, blocks=iter_blocks())
