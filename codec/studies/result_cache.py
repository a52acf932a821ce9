"""Caches results in a directory, as JSON, so that a later run can resume."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import joblib

from codec.io.output import open_text_output


@dataclass(frozen=True)
class ResultCache:
    """A `key` is any picklable object that covers everything the result depends on."""

    directory: Path

    @classmethod
    def from_directory(cls, directory: Path | str) -> ResultCache:
        Path(directory).mkdir(parents=True, exist_ok=True)
        return cls(Path(directory))

    def load_result[Result](self, key: object, constructor: Callable[..., Result]) -> Result | None:
        """Call `constructor` with the stored fields. Return None if they are missing or corrupt."""
        try:
            return constructor(*json.loads(self._get_path(key).read_bytes()))
        except FileNotFoundError, ValueError, TypeError:
            return None

    def store_result(self, key: object, fields: tuple[object, ...]) -> None:
        with open_text_output(self._get_path(key), force=True) as file:
            json.dump(fields, file)

    def _get_path(self, key: object) -> Path:
        return self.directory / f"{joblib.hash(key, 'sha1')}.json"
