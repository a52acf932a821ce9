"""The paths and output options for one file. Tasks stream their data, in constant memory."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from codec.io.files import PIPE, format_path
from codec.io.output import open_output, open_text_output
from codec.runner.progress import progress_bar
lazy from codec.io.rows import RowWriter
lazy from smd.dsp.jit import Records


@dataclass(frozen=True)
class FileTask:
    input_path: Path
    output_path: Path | None  # if None, the result is returned as text
    auxiliary_path: Path | None = None  # a log or a plot
    force: bool = False
    protected_paths: tuple[Path, ...] = ()  # other inputs, such as a label file or a model
    show_progress: bool = False
    output_may_be_original: bool = False  # audio output under a derived name

    def open_output(self, path: Path) -> AbstractContextManager[BinaryIO]:
        return open_output(path, inputs=self._get_input_paths(), **self.get_overwrite_options(path))

    def get_overwrite_options(self, path: Path) -> dict[str, Any]:
        """Return the keywords of `check_output` that determine whether `path` may be replaced."""
        if self.output_may_be_original and path == self.output_path:
            hint = "it may be the original, so name the output, or another directory with -o"
            return {"exists_hint": hint}
        return {"force": self.force}

    def open_text_output(self, path: Path) -> AbstractContextManager[TextIO]:
        return open_text_output(path, force=self.force, inputs=self._get_input_paths())

    def _get_input_paths(self) -> tuple[Path, ...]:
        if self.input_path != PIPE:
            self.input_path.stat()  # report a missing input before any output error
        return self.input_path, *self.protected_paths

    def track_progress[Block: Sized](
        self, blocks: Iterable[Block], total: int | None
    ) -> AbstractContextManager[Iterator[Block]]:
        """Yield `blocks` unchanged, and advance a progress bar towards `total` by their lengths."""

        def iter_blocks() -> Generator[Block]:
            with progress_bar(
                format_path(self.input_path), total, show=self.show_progress
            ) as advance:
                for block in blocks:
                    yield block
                    advance(len(block))

        return closing(iter_blocks())

    @contextmanager
    def open_log(self) -> Iterator[Callable[[Records], None]]:
        """Yield a function that appends rows to the log, if any: JSON for `.json`, or else CSV."""
        if not self.auxiliary_path:
            yield lambda _: None
            return
        as_json = self.auxiliary_path.suffix.lower() == ".json"
        with self.open_text_output(self.auxiliary_path) as file:
            writer = RowWriter(file, as_json=as_json)
            yield writer.write
            writer.finish()
            file.write("\n" * as_json)
