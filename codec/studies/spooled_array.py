"""An append-only array for signals that are read repeatedly but may not fit in memory."""

import hashlib
import math
import os
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

from codec.api.streaming import BLOCK_SAMPLES
from smd.dsp.jit import Floats
from smd.inputs import RATE_HZ

_MAX_MEMORY_BYTES = 2**22


class SpooledArray:
    """Rows of one dtype and shape, such as audio frames.

    Above 4 MB they move to a temporary file.
    """

    def __init__(self, rate_hz: int = RATE_HZ) -> None:
        self.rate_hz = rate_hz
        self._file = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115
        self._length = 0
        self._row_dtype: np.dtype[np.generic] = np.dtype(np.float32)

    def __len__(self) -> int:
        return self._length

    @property
    def channels(self) -> int:
        return math.prod(self._row_dtype.shape)

    def extend(self, blocks: Iterable[np.ndarray]) -> None:
        self._file.seek(0, os.SEEK_END)
        for block in filter(len, blocks):
            self._row_dtype = np.dtype((block.dtype, block.shape[1:]))
            self._file.write(block.tobytes())
            self._length += len(block)

    def read(self, indices: range) -> np.ndarray:
        row_bytes = self._row_dtype.itemsize
        self._file.seek(row_bytes * indices.start)
        return np.frombuffer(bytearray(self._file.read(row_bytes * len(indices))), self._row_dtype)

    def iter_blocks(self, indices: range | None = None) -> Iterator[np.ndarray]:
        indices = range(len(self)) if indices is None else indices
        for start in range(0, len(indices), BLOCK_SAMPLES):
            yield self.read(indices[start : start + BLOCK_SAMPLES])

    def compute_digest(self, indices: range | None = None) -> str:
        digest = hashlib.sha256(f"{self.rate_hz} {self._row_dtype}".encode())
        for block in self.iter_blocks(indices):
            digest.update(block.data)
        return digest.hexdigest()

    def close(self) -> None:
        self._file.close()


def compute_levels_db(blocks: Iterable[Floats], step_samples: int) -> Floats:
    """Return the level in dBFS per `step_samples` samples. Only the last block may end mid-step."""
    powers = [
        np.square(np.pad(block, (0, -len(block) % step_samples))).reshape(-1, step_samples).mean(1)
        for block in blocks
    ]
    return np.asarray(10 * np.log10(np.concatenate(powers) + 1e-12), np.float32)
