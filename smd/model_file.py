"""Model files: an .npz of float32 arrays and one JSON description. Nothing in one is executed."""

import json
import math
import warnings
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np

from smd.dsp.jit import Floats
from smd.errors import InputError
from smd.inputs import FIRST_ANALYSIS, NEWEST_ANALYSIS

FORMAT_VERSION = 1
MAX_MODEL_BYTES = 64 * 2**20  # both compressed and uncompressed
MAX_MAGNITUDE = 1e6  # of any element, so that products of a few cannot overflow a float32
DEFAULT_MODEL_DIRECTORY = Path(__file__).parent / "models"

_DESCRIPTION_NAME = "description.json"
_DESCRIPTION_TYPES = frozendict(
    {
        "kind": str,
        "feature_version": int,
        "analysis_version": int,
        "settings": dict,
        "training": dict,
    }
)
_MAX_ENTRIES = 256


@dataclass(frozen=True)
class Model:
    """A model's contents. The `get_` methods validate them, and raise InputError."""

    kind: str  # the discriminator's name
    feature_version: int
    arrays: dict[str, Floats]
    settings: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)  # informational: data and seed
    source: str = "the model"  # its name in error messages
    analysis_version: int = NEWEST_ANALYSIS

    def make_error(self, cause: str) -> InputError:
        return InputError(f"{self.source} is not a usable {self.kind} model: {cause}")

    def get_array(self, name: str, *shape: int | None) -> Floats:
        """Return a copy of the array `name`. In `shape`, None matches any non-zero length."""
        if name not in self.arrays:
            raise self.make_error(f"it has no array '{name}'")
        actual_shape = self.arrays[name].shape
        is_match = all(
            n > 0 and expected in (n, None)
            for n, expected in zip(actual_shape, shape, strict=False)
        )
        if len(actual_shape) != len(shape) or not is_match:
            raise self.make_error(
                f"'{name}' has shape {actual_shape}, not {shape}".replace("None", "any")
            )
        return np.array(self.arrays[name], np.float32, order="C")

    def get_number(self, name: str, minimum: float, maximum: float) -> float:
        value = self.settings.get(name)
        if not isinstance(value, int | float) or not minimum <= value <= maximum:
            raise self.make_error(
                f"setting '{name}' must be a number from {minimum:g} to {maximum:g}"
            )
        return float(value)

    def get_choice[Choice](self, name: str, choices: tuple[Choice, ...]) -> Choice:
        if self.settings.get(name) not in choices:
            raise self.make_error(f"setting '{name}' must be one of {', '.join(map(str, choices))}")
        return choices[choices.index(self.settings[name])]


def save_model(file: Path | IO[bytes], model: Model) -> None:
    """Write `model` to `file`. The output is deterministic."""
    description = {"format_version": FORMAT_VERSION} | {
        n: getattr(model, n) for n in _DESCRIPTION_TYPES
    }
    entries = {_DESCRIPTION_NAME: json.dumps(description, indent=1).encode()}
    for name, array in model.arrays.items():
        np.save(buffer := BytesIO(), np.asarray(array, "<f4", order="C"))
        entries[f"{name}.npy"] = buffer.getvalue()
    if sum(map(len, entries.values())) > MAX_MODEL_BYTES:
        raise InputError(f"the model would exceed the limit of {MAX_MODEL_BYTES >> 20} MiB")
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def load_model(path: Path | None, kind: str, feature_version: int) -> Model:
    """Read a model for the discriminator `kind`; if `path` is None, its default model."""
    model = _read_default_model(kind) if path is None else read_model(Path(path))
    if model.kind != kind:
        raise InputError(f"{model.source} is a model for {model.kind[:40]!r}, not for {kind!r}")
    if model.feature_version != feature_version:
        raise InputError(
            f"{model.source} was trained on version {model.feature_version} of the features, "
            f"and {kind} now computes version {feature_version}; train it again"
        )
    return model


def get_default_model_path(kind: str) -> Path:
    return DEFAULT_MODEL_DIRECTORY / f"{kind}.npz"


@cache
def _read_default_model(kind: str) -> Model:
    """Cached, because decompression takes as long as classifying 30 s of audio."""
    return read_model(get_default_model_path(kind))


def read_model(path: Path) -> Model:
    """Read a model of any kind."""
    try:
        entries = _read_entries(path)
        description = _parse_description(path, entries.pop(_DESCRIPTION_NAME, b"null"))
        arrays = {name.removesuffix(".npy"): _parse_array(name, entries[name]) for name in entries}
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror or error}") from error
    except (ValueError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = " ".join(str(error).split())[:200] or "it is truncated"
        raise InputError(f"{path} is not a model file, or is corrupt: {cause}") from error
    return Model(arrays=arrays, source=str(path), **description)


def _read_entries(path: Path) -> dict[str, bytes]:
    size_error = InputError(
        f"{path} exceeds the size limit for a model, {MAX_MODEL_BYTES >> 20} MiB"
    )
    if path.exists() and not path.is_file():  # a pipe or a device might never end
        raise ValueError("it is not a regular file")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise size_error
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
        if sum(entry.file_size for entry in entries) > MAX_MODEL_BYTES:
            raise size_error
        if len(entries) > _MAX_ENTRIES:
            raise ValueError(f"it has over {_MAX_ENTRIES} entries")
        # Other methods decompress without regard to the declared size.
        if {e.compress_type for e in entries} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise ValueError("its compression is not deflate")
        return {entry.filename: archive.open(entry).read(entry.file_size) for entry in entries}


def _parse_description(path: Path, text: bytes) -> dict[str, Any]:
    description = json.loads(text)
    if not isinstance(description, dict) or not isinstance(description.get("format_version"), int):
        raise ValueError(f"it has no {_DESCRIPTION_NAME} with a format version")
    if description["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"{path} has model format {description['format_version']}, and this version reads "
            f"format {FORMAT_VERSION}; upgrade smdcodec"
        )
    description.setdefault("analysis_version", FIRST_ANALYSIS)
    for name, expected_type in _DESCRIPTION_TYPES.items():
        if not isinstance(description.get(name), expected_type):
            raise ValueError(f"its description lacks '{name}'")
    if not FIRST_ANALYSIS <= description["analysis_version"] <= NEWEST_ANALYSIS:
        raise InputError(f"{path} needs an analysis that this version lacks; upgrade smdcodec")
    return {name: description[name] for name in _DESCRIPTION_TYPES}


def _parse_array(name: str, content: bytes) -> Floats:
    """Parse a .npy entry. Unlike `np.load`, this never allocates more than len(content)."""
    stream = BytesIO(content)
    try:
        with warnings.catch_warnings(action="error"):
            np.lib.format.read_magic(stream)
            shape, column_major, dtype = np.lib.format.read_array_header_1_0(stream)
    except Exception as error:  # NumPy propagates any exception of Python's parser
        raise ValueError(f"{name!r} is not a NumPy array") from error
    if dtype != "<f4" or column_major:
        raise ValueError(f"{name!r} is not float32 in row-major order")
    if min(shape, default=1) < 1 or len(content) - stream.tell() != 4 * math.prod(shape):
        raise ValueError(f"{name!r} does not have its declared size")
    array = np.frombuffer(content, "<f4", offset=stream.tell()).reshape(shape)
    if not (np.abs(array) <= MAX_MAGNITUDE).all():
        raise ValueError(f"{name!r} holds a value that is NaN or beyond {MAX_MAGNITUDE:g}")
    return array
