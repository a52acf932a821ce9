"""Decodes a stream to an audio file, or reads its summary or metadata."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

from codec.api.decoding import StreamInspector
from codec.api.excerpts import Excerpt
from codec.api.packet_log import Summary
from codec.api.reading import (
    StreamMetadata,
    make_source,
    read_chunks,
    read_first_tags,
    read_stream_metadata,
    scan_stream,
)
from codec.bitstream.container.format import CorruptStreamError
from codec.bitstream.container.reader import Corruption
from codec.bitstream.container.seeking import RandomAccessBytes
from codec.io.audio.metadata.pictures import detect_picture_format
from codec.io.audio.writers.pcm import SampleFormat
from codec.io.audio.writing import write_audio
from codec.io.files import open_input
from codec.runner.file_task import FileTask


class DecodeReport(NamedTuple):
    frame_count: int
    rate_hz: int
    channel_count: int
    clipped_samples: int
    dropped_packets: int
    corruptions: list[Corruption]
    unwritten_tags: list[str]


@contextmanager
def suggest_salvage(salvage: bool) -> Iterator[None]:
    try:
        yield
    except CorruptStreamError as error:
        hint = "" if salvage else "; --salvage decodes the intact parts"
        raise CorruptStreamError(f"{error}{hint}") from None


def _count_excerpt_frames(
    metadata: StreamMetadata, start_s: float | None, end_s: float | None
) -> int:
    end_s = metadata.duration_s if end_s is None else min(end_s, metadata.duration_s)
    return round((end_s - (start_s or 0)) * metadata.rate)


def decode_file(
    task: FileTask,
    start_s: float | None,
    end_s: float | None,
    *,
    salvage: bool,
    as_float: bool,
    **loss_options: Any,
) -> DecodeReport:
    """Decode `task.input_path` from `start_s` to `end_s`. `loss_options` simulate packet loss."""
    assert task.output_path
    with (
        task.open_output(task.output_path) as output,
        open_input(task.input_path) as file,
        suggest_salvage(salvage),
    ):
        source, frame_count, tags, tag_corruptions = (
            make_source(file),
            None,
            None,
            list[Corruption](),
        )
        if isinstance(source, RandomAccessBytes):
            if start_s or end_s is not None:
                frame_count = _count_excerpt_frames(
                    read_stream_metadata(source, salvage=True), start_s, end_s
                )
                tags, tag_corruptions = read_first_tags(source)
            else:  # verify first, since output to a pipe cannot be undone
                frame_count = scan_stream(source, salvage=salvage).frames
        if tag_corruptions and not salvage:
            raise CorruptStreamError(str(tag_corruptions[0]._replace(concealed_s=0)))
        excerpt = Excerpt(source, start_s, end_s, salvage=salvage, **loss_options)
        with task.track_progress(excerpt, frame_count) as blocks:
            first_block = next(blocks)
            decoder = excerpt.decoder
            assert decoder.rate
            tags = tags or excerpt.tags
            sample_format = SampleFormat(decoder.rate, first_block.ndim, as_float)
            write_audio(output, task.output_path, chain([first_block], blocks), sample_format, tags)
    return DecodeReport(
        excerpt.frames,
        sample_format.rate_hz,
        sample_format.channel_count,
        excerpt.clipped_samples,
        decoder.dropped_packets,
        [*dict.fromkeys(tag_corruptions + excerpt.damage)],
        [
            name
            for name, value in tags.items()
            if isinstance(value, bytes) and not detect_picture_format(value)
        ],
    )


def inspect_file(task: FileTask) -> Summary:
    inspector = StreamInspector()
    with task.open_log() as write_log, open_input(task.input_path) as file:
        source = make_source(file)
        size = source.size if isinstance(source, RandomAccessBytes) else None
        with task.track_progress(read_chunks(source), size) as chunks:
            for log in inspector.read_logs(chunks):
                write_log(log)
    return inspector.summary


def probe_file(task: FileTask) -> StreamMetadata:
    with open_input(task.input_path) as file:
        return read_stream_metadata(make_source(file))
