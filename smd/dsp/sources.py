"""Identifies the source files that this process has imported, for the kernel cache.

A kernel compiles in callees, constants and tables from any file of its package or of `smd`. Each
package records the status of its files before it imports them, so that a later edit is detected.
"""

import hashlib
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property


def _scan_files(directory: str, excluded: Collection[str] = ()) -> Iterator[os.DirEntry[str]]:
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "__pycache__" or entry.name in excluded:
                continue
            if entry.is_dir():
                yield from _scan_files(entry.path)
            elif entry.is_file():
                yield entry


@dataclass
class _SourceTree:
    directory: str
    excluded: Collection[str] = ()

    def __post_init__(self) -> None:
        self._status_at_import = self._get_status()

    def _get_status(self) -> dict[str, tuple[int, ...]]:
        """Empty if the files cannot be listed."""
        try:
            stats = {file.path: file.stat() for file in _scan_files(self.directory, self.excluded)}
        except OSError:
            return {}
        return {path: (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats.items()}

    @cached_property
    def _digest(self) -> bytes:
        digest = hashlib.sha256()
        for path in sorted(self._status_at_import):
            with open(path, "rb") as file:
                digest.update(os.fsencode(path.removeprefix(self.directory)))
                digest.update(hashlib.sha256(file.read()).digest())
        return digest.digest()

    def get_digest(self) -> bytes | None:
        try:
            digest = self._digest  # before the status, which then covers the time of reading
        except OSError:
            return None
        status = self._get_status()
        return digest if status and status == self._status_at_import else None


_packages: dict[str, tuple[_SourceTree, dict[str, _SourceTree]]] = {}


def register_package(name: str, init_file: str, above_kernels: Collection[str] = ()) -> None:
    """Call this from `__init__.py`. Only kernels inside the subpackages `above_kernels` may depend
    on them, so that editing those does not invalidate the others."""
    directory = os.path.dirname(init_file)
    if name not in _packages:  # a reload does not refresh the submodules
        upper_trees = {
            subpackage: _SourceTree(os.path.join(directory, subpackage))
            for subpackage in above_kernels
        }
        _packages[name] = _SourceTree(directory, above_kernels), upper_trees


def get_source_digest(module_name: str) -> str | None:
    """The hash of all files that a kernel in `module_name` can depend on.

    None if the module is outside the registered packages, or a file has changed since the import.
    """
    package, _, submodule = module_name.partition(".")
    if package not in _packages:
        return None
    trees = [_packages[name][0] for name in dict.fromkeys(("smd", package))]
    upper_trees = _packages[package][1]
    if submodule.partition(".")[0] in upper_trees:
        trees += upper_trees.values()
    combined = hashlib.sha256()
    for tree in trees:
        if (digest := tree.get_digest()) is None:
            return None
        combined.update(digest)
    return combined.hexdigest()
