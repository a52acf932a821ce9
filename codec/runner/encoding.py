"""Encodes an audio file to a stream."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from codec.api.deciders import DeciderChoice
from codec.api.encoding import Encoder
from codec.api.label_decider import bind_to_recording, list_label_files
from codec.api.packet_log import Summary
from codec.bitstream.container.tag_block import TagLimitError, Tags
from codec.io.audio.metadata.names import drop_loudness_tags, override_tags
from codec.io.audio.reading import open_audio
from codec.runner.file_task import FileTask
from smd.dsp.jit import Floats
from smd.errors import InputError

_LOG_INTERVAL_BYTES = 2**16  # stream bytes between writes of the log


class EncodeReport(NamedTuple):
    summary: Summary
    channel_count: int
    clipped_samples: int
    cpu_s: float


def _iter_encoded_chunks(
    encoder: Encoder, blocks: Iterable[Floats]
) -> Iterator[tuple[bytes, bool]]:
    for block in blocks:
        yield encoder.push(block), False
    yield encoder.flush(), True


def encode_file(
    task: FileTask,
    *,
    decider: DeciderChoice,
    tags: Tags | None = None,
    copy_tags: bool = True,
    **options: Any,
) -> EncodeReport:
    """`options` are those of `codec.encode`. `tags` override those of the input file."""
    task = replace(task, protected_paths=(*task.protected_paths, *list_label_files(decider)))
    assert task.output_path
    start_cpu_s = time.process_time()
    with (
        task.open_output(task.output_path) as stream,
        task.open_log() as write_log,
        open_audio(task.input_path) as audio,
        task.track_progress(audio.downmixed_blocks, audio.frame_count) as blocks,
    ):
        decider = bind_to_recording(decider, task.input_path, audio.rate_hz, audio.frame_count)
        source_tags = audio.read_tags() if copy_tags else {}
        if audio.downmix_gains or audio.channel_count > (options.get("channels") or 2):
            source_tags = drop_loudness_tags(source_tags)  # a downmix changes the level
        tags = override_tags(source_tags, tags or {})
        try:
            encoder = Encoder(audio.rate_hz, decider=decider, keep_log=True, tags=tags, **options)
        except TagLimitError as error:
            raise InputError(
                f"{error}; remove one with --tag NAME=, or all with --no-tags"
            ) from None
        header = encoder.push(np.empty((0, min(audio.channel_count, 2)), np.float32))
        summary, logged_bytes = Summary.from_header(encoder.header), 0
        summary.tags, summary.tag_bytes = encoder.tags, encoder.tag_bytes
        summary.stream_bytes = stream.write(header)
        for data, is_last in _iter_encoded_chunks(encoder, blocks):
            summary.stream_bytes += stream.write(data)
            stream.flush()
            if is_last or summary.stream_bytes > logged_bytes + _LOG_INTERVAL_BYTES:
                log, logged_bytes = encoder.take_log(), summary.stream_bytes
                summary.add(log)
                write_log(log)
    summary.frames = encoder.intake.frames
    cpu_s = time.process_time() - start_cpu_s
    return EncodeReport(summary, audio.channel_count, encoder.intake.clipped_samples, cpu_s)
