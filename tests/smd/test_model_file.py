"""Model format 1: files that must always load, and files that must be rejected."""

import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from signals import run_discriminator
from support import GOLDEN, read_programme
from test_fuzz import generate_cases, mutate_bytes

from codec.analysis.frames import analyse_signal
from smd.errors import InputError
from smd.inputs import FIRST_ANALYSIS, NEWEST_ANALYSIS
from smd.model_file import MAX_MODEL_BYTES, Model, get_default_model_path, read_model, save_model
from smd.registry import DISCRIMINATORS, load_discriminator

MODELS = {
    GOLDEN / "model1-fuchs.npz": "fuchs",
    GOLDEN / "model1-el-maleh-qgc.npz": "el-maleh",
    GOLDEN / "model1-el-maleh-prototypes.npz": "el-maleh",
}
FUCHS = next(iter(MODELS))


def read_zip(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def make_zip(entries, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return file.getvalue()


def make_npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def replace_entry(name, content):
    return make_zip(read_zip(FUCHS) | {name: content})


def replace_description(**changes):
    description = json.loads(read_zip(FUCHS)["description.json"])
    description["settings"] |= changes.pop("settings", {})
    return replace_entry("description.json", json.dumps(description | changes))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_golden_model_decisions(path):
    expected = json.loads((GOLDEN / "model1-decisions.json").read_text())[path.name]
    actual = run_discriminator(load_discriminator(MODELS[path], path), read_programme(2, 14))[
        "is_speech"
    ]
    assert actual.tolist() == [letter == "S" for letter in expected]


def test_analysis_version_default_and_limit(tmp_path):
    assert read_model(FUCHS).analysis_version == FIRST_ANALYSIS
    for name in DISCRIMINATORS:
        assert load_discriminator(name).analysis_version == NEWEST_ANALYSIS
    save_model(tmp_path / "m.npz", replace(read_model(FUCHS), analysis_version=NEWEST_ANALYSIS + 1))
    with pytest.raises(InputError, match="upgrade smdcodec"):
        read_model(tmp_path / "m.npz")


@pytest.mark.parametrize("name", DISCRIMINATORS)
def test_default_models_size_and_training_metadata(name):
    assert get_default_model_path(name).stat().st_size < 500_000
    assert read_model(get_default_model_path(name)).training["recordings"]["speech"] > 100


def test_model_round_trip(tmp_path):
    model = Model("fuchs", 7, {"a": np.arange(6.0).reshape(2, 3).T}, {"k": 3}, {"by": "ü"})
    save_model(tmp_path / "m.npz", model)
    loaded = read_model(tmp_path / "m.npz")
    assert replace(loaded, arrays={}, source=model.source) == replace(model, arrays={})
    assert loaded.get_array("a", 3, None).tolist() == model.arrays["a"].tolist()
    assert np.load(tmp_path / "m.npz")["a"].tolist() == model.arrays["a"].tolist()


WEIGHTS = np.full((2, 2), 0.5, np.float32)
INVALID_MODELS = {
    "is not a model file": lambda: b"",
    "or is corrupt": lambda: FUCHS.read_bytes()[:-200],
    "has no description.json": lambda: make_zip({"a.npy": make_npy(WEIGHTS)}),
    "has model format 2": lambda: replace_description(format_version=2),
    "is a model for 'gru'": lambda: replace_description(kind="gru"),
    "version 99 of the features": lambda: replace_description(feature_version=99),
    "lacks 'training'": lambda: replace_description(training=None),
    "'hold' must be a number": lambda: replace_description(settings={"hold": float("nan")}),
    "'variant' must be one of": lambda: replace_description(settings={"variant": ["stc"]}),
    "'long_means' has shape": lambda: replace_description(settings={"features": "long-term"}),
    "is not float32": lambda: replace_entry("long_weights.npy", make_npy(np.array([print]))),
    "NaN": lambda: replace_entry("long_weights.npy", make_npy(WEIGHTS * np.nan)),
    "is not positive": lambda: replace_entry("long_weights.npy", make_npy(-WEIGHTS)),
    "its declared size": lambda: replace_entry(
        "long_weights.npy",
        make_npy(WEIGHTS).replace(b"(2, 2), }" + b" " * 9, b"(2, 2000000000), }"),
    ),
    "not deflate": lambda: make_zip(read_zip(FUCHS), zipfile.ZIP_BZIP2),
    "exceeds the size limit": lambda: make_zip(
        {"a.npy": bytes(MAX_MODEL_BYTES + 1)}, zipfile.ZIP_DEFLATED
    ),
}


@pytest.mark.parametrize("message", INVALID_MODELS)
def test_invalid_model_is_rejected_with_message(tmp_path, message):
    (tmp_path / "bad.npz").write_bytes(INVALID_MODELS[message]())
    with pytest.raises(InputError, match=f"bad.npz.*{message}"):
        load_discriminator("fuchs", tmp_path / "bad.npz")


def test_missing_file_or_directory_is_rejected(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load_discriminator("fuchs", tmp_path / "none.npz")
    with pytest.raises(InputError, match="not a regular file"):
        load_discriminator("fuchs", tmp_path)


def mutate_model(path, entries, rng):
    """Corrupt the archive, or one entry while keeping the archive's checksums valid."""
    name = rng.choice([*entries])
    match rng.integers(4):
        case 0:
            return mutate_bytes(path.read_bytes(), rng)
        case 1:
            return make_zip(entries | {name: mutate_bytes(entries[name], rng)})
        case 2 if name.endswith(".npy"):
            array = np.load(io.BytesIO(entries[name]))
            array = array[tuple(slice(rng.choice([None, None, None, 1, 0])) for _ in array.shape)]
            scale = rng.choice([0, -1, 1e-40, 1e-6, 1e3]) * rng.random(array.shape)
            return make_zip(entries | {name: make_npy(np.float32(scale * array))})
    description = json.loads(entries["description.json"])
    values = [None, [], {}, "", "stc", "dlsf", "3-nn", "qgc", True, 0, -1, 0.5, 9999, 1e99, 10**400]
    part = description["settings"] if rng.random() < 0.8 else description
    part[rng.choice([*part])] = values[rng.integers(len(values))]
    return make_zip(entries | {"description.json": json.dumps(description)})


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_fuzzed_models_are_rejected_or_give_finite_scores(tmp_path):
    frames, loaded_count, rejected_count = analyse_signal(read_programme(1, 1.3))[:16], 0, 0
    kinds = MODELS | {
        get_default_model_path(name): name for name in set(DISCRIMINATORS) - {*MODELS.values()}
    }
    for rng, (path, entries) in generate_cases([(path, read_zip(path)) for path in kinds]):
        (tmp_path / "m.npz").write_bytes(mutate_model(path, entries, rng))
        try:
            discriminator = load_discriminator(kinds[path], tmp_path / "m.npz")
        except InputError:
            rejected_count += 1
            continue
        loaded_count += 1
        discriminator.reset(4)
        assert np.isfinite(discriminator.decide(frames).tolist()).all()
    assert loaded_count > 0.03 * rejected_count > 0
