"""Plays a stream on the audio device."""

from collections.abc import Callable
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from codec.api.excerpts import Excerpt
from codec.api.reading import make_source, read_stream_metadata
from codec.bitstream.container.reader import Corruption
from codec.bitstream.container.seeking import RandomAccessBytes
from codec.bitstream.framing import MODE_NAMES
from codec.io.files import open_input
from codec.io.playback import AudioPlayer
from codec.runner.decoding import suggest_salvage

_BLOCK_SAMPLES = 2_048  # the interval between position reports


class PlaybackPosition(NamedTuple):
    time_s: float
    mode: str
    duration_s: float | None  # unknown on a pipe


def play_file(
    path: Path,
    start_s: float | None,
    end_s: float | None,
    *,
    salvage: bool,
    on_position: Callable[[PlaybackPosition], None],
) -> list[Corruption]:
    with open_input(path) as file, suggest_salvage(salvage):
        source = make_source(file)
        duration_s = (
            read_stream_metadata(source, salvage=True).duration_s
            if isinstance(source, RandomAccessBytes)
            else None
        )
        excerpt = Excerpt(source, start_s, end_s, block_samples=_BLOCK_SAMPLES, salvage=salvage)
        first_block = next(blocks := iter(excerpt))
        rate_hz, mode = excerpt.decoder.rate, ""
        assert rate_hz

        def report_position(frame_count: int, mode: str) -> None:
            on_position(PlaybackPosition((start_s or 0) + frame_count / rate_hz, mode, duration_s))

        with closing(AudioPlayer(rate_hz, first_block.ndim)) as player:
            for block in chain([first_block], blocks):
                if decoder := excerpt.decoder.packet_decoder:
                    mode = MODE_NAMES[decoder.mode]
                player.play(block, mode)
                report_position(player.played_frame_count, player.label or mode)
            player.finish()
            report_position(excerpt.frames, mode)
    return excerpt.damage
