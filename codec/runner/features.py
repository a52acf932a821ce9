"""Exports an audio file's features as a table."""

from typing import Any

import numpy as np

from codec.api.features import extract_feature_blocks
from codec.io.audio.reading import open_audio
from codec.io.rows import RowWriter, concatenate_records
from codec.runner.file_task import FileTask


def export_features(task: FileTask, *, output_format: str, spectrum: bool) -> None:
    """CSV is streamed. NPZ has one array per column, so all rows are buffered."""
    assert task.output_path
    with (
        open_audio(task.input_path) as audio,
        task.track_progress(audio.downmixed_blocks, audio.frame_count) as blocks,
    ):
        batches = extract_feature_blocks(blocks, audio.rate_hz, spectrum=spectrum)
        if output_format == "csv":
            with task.open_text_output(task.output_path) as text:
                writer = RowWriter(text, as_json=False)
                for rows in batches:
                    writer.write(rows)
        else:
            with task.open_output(task.output_path) as file:
                rows = concatenate_records([*batches])
                columns: dict[str, Any] = {name: rows[name] for name in rows.dtype.names or ()}
                np.savez(file, **columns)
