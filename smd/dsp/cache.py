"""Stores compiled kernels between runs.

An entry is one file: a checksum, then the pickled machine code. Its name holds the hashes of the
sources, the signature and the compiler settings, so there is no index to keep consistent. An entry
that is missing or fails its checksum is recompiled, and one that cannot be written is dropped.
"""

import hashlib
import os
import pickle
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
import scipy
from numba.core import caching, config, serialize
from numba.core.compiler import CompileResult

from smd.dsp.sources import get_source_digest

_SUFFIX = ".nbc"
_NAME_DIGITS = 20  # of each hash; the checksum covers them in full
_CHECKSUM_BYTES = 32


def _describe_compiler(codegen: Any) -> str:
    """NumPy and SciPy compute constants. Worker processes differ in their thread counts."""
    versions = [library.__version__ for library in (numba, llvmlite, np, scipy)]
    settings = {
        name: value
        for name, value in sorted(vars(config).items())
        if name.isupper() and "CACHE" not in name and "THREAD" not in name
    }
    return repr((sys.version, sys.flags.optimize, versions, codegen.magic_tuple(), settings))


def _compute_checksum(key: tuple[str, str], payload: bytes) -> bytes:
    return hashlib.sha256("".join(key).encode() + payload).digest()


def _write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        temporary_path.write_bytes(data)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


class KernelCache(caching.NullCache):
    """Replaces a dispatcher's own cache, which watches only the function's file."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function

    def _list_directories(self) -> list[Path]:
        """NUMBA_CACHE_DIR if it is writable; else also __pycache__ and the user's cache."""
        arguments = self._function, self._function.__code__.co_filename
        if locator := caching.UserProvidedCacheLocator.from_function(*arguments):
            return [Path(locator.get_cache_path())]
        locator_classes = [caching.UserProvidedCacheLocator] if config.CACHE_DIR else []
        locator_classes += caching.InTreeCacheLocator, caching.UserWideCacheLocator
        return [
            Path(locator_class(*arguments).get_cache_path()) for locator_class in locator_classes
        ]

    def _compute_key(self, signature: Any, codegen: Any) -> tuple[str, str] | None:
        """The hashes of the sources and of the variant, or None if the kernel is not cacheable."""
        source_digest = get_source_digest(self._function.__module__)
        if source_digest is None or self._function.__closure__:
            return None
        variant = self._function.__code__.co_firstlineno, [*map(str, signature)]
        description = f"{variant}{_describe_compiler(codegen)}"
        return source_digest, hashlib.sha256(description.encode()).hexdigest()

    def _format_name(self, *hashes: str) -> str:
        module = self._function.__module__.rpartition(".")[2]
        return "-".join(
            [f"{module}.{self._function.__name__}", *(h[:_NAME_DIGITS] for h in hashes)]
        )

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """This omits numba's `target_context.refresh()`, which takes a third of a warm start."""
        if (key := self._compute_key(signature, target_context.codegen())) is None:
            return None
        for directory in self._list_directories():
            with suppress(OSError):
                entry = (directory / (self._format_name(*key) + _SUFFIX)).read_bytes()
                payload = entry[_CHECKSUM_BYTES:]
                if entry[:_CHECKSUM_BYTES] == _compute_checksum(key, payload):
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        key = self._compute_key(signature, result.codegen)
        if key is None or result.library.has_dynamic_globals:  # addresses within this process
            return
        payload = serialize.dumps(result._reduce())
        entry = _compute_checksum(key, payload) + payload
        for directory in self._list_directories():
            with suppress(OSError):
                self._remove_stale_entries(directory, source_digest=key[0])
                _write_atomically(directory / (self._format_name(*key) + _SUFFIX), entry)
                return

    def _remove_stale_entries(self, directory: Path, source_digest: str) -> None:
        for path in directory.glob(f"{self._format_name()}-*{_SUFFIX}"):
            if not path.name.startswith(self._format_name(source_digest)):
                with suppress(OSError):
                    os.unlink(path)
