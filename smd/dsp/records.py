"""Structured records whose arrays start on cache lines, so that no vector load straddles two."""

from typing import Any

import numpy as np

from smd.dsp.jit import Records

_CACHE_LINE_BYTES = 64


def make_record_dtype(*fields: tuple[Any, ...]) -> np.dtype[Any]:
    """Return a padded structured dtype. Each field is (name, type[, shape]), as for `np.dtype`."""
    packed = np.dtype(list(fields))
    names, offsets, end = list(packed.names or ()), [], 0
    for name in names:
        size = packed[name].itemsize
        end += -end % (_CACHE_LINE_BYTES if size >= _CACHE_LINE_BYTES else 8)
        offsets.append(end)
        end += size
    formats, size = [packed[name] for name in names], end + -end % _CACHE_LINE_BYTES
    layout: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": size}
    padded: np.dtype[Any] = np.dtype(layout, align=True)
    return padded


def aligned_zeros(count: int, dtype: np.dtype[Any]) -> Records:
    """Return `count` zeroed records of `dtype`, starting on a cache line."""
    memory = np.zeros(count * dtype.itemsize + _CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(count, dtype, memory.data, offset=-memory.ctypes.data % _CACHE_LINE_BYTES)
