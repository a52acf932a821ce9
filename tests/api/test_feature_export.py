"""`codec.features` and `smdc features`."""

import numpy as np
import pytest
import soundfile
from support import make_tone, read_programme

import codec
from codec.analysis.frames import analyse_signal
from codec.cli import main
from smd.el_maleh import features as el_maleh
from smd.fuchs import features as fuchs


def test_features_of_resampled_tone():
    rows = codec.features(make_tone(48_000, 1.001, hz=250), 48_000, spectrum=True)
    assert rows["time_s"] == pytest.approx(0.016 * np.arange(63))
    steady = rows[10:-3]
    assert steady["level_db"] == pytest.approx(-9.03, abs=0.05)
    assert steady["pitch_lag_1"] == pytest.approx(64, abs=0.5)
    assert np.argmax([steady[f"power_db_{k}"][0] for k in range(256)]) == 8
    assert len(codec.features([], 16_000)) == 0


def test_feature_columns_match_classifier_inputs():
    samples = read_programme(0, 8)
    rows, frames = codec.features(samples, 16_000), analyse_signal(samples)
    for extractor, columns in (
        (fuchs.FuchsFeatures, {"fuchs_plp_1": 0, "fuchs_merit": fuchs.MERIT}),
        (
            el_maleh.ElMalehFeatures,
            {"el_maleh_lsf_1": el_maleh.LSF, "el_maleh_hoc_6": el_maleh.LSF - 1},
        ),
    ):
        expected, _ = extractor().push(frames)
        for name, index in columns.items():
            assert np.array_equal(rows[name][~np.isnan(rows[name])], expected[:, index])


def test_features_command_writes_csv_and_npz(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", read_programme(0, 1), 16_000)
    rows = codec.features(read_programme(0, 1), 16_000)
    assert main(["features", "a.wav", "a.npz"]) == main(["features", "a.wav"]) == 0
    table = np.genfromtxt(capsys.readouterr().out.splitlines(), delimiter=",", names=True)
    assert main(["features", ".", "-j1"]) == 0
    assert (tmp_path / "a.features.csv").exists()
    with np.load("a.npz") as arrays:
        assert tuple(arrays) == table.dtype.names == rows.dtype.names
        for name in set(arrays) - {"active"}:
            np.testing.assert_array_equal(arrays[name], rows[name])
            np.testing.assert_allclose(table[name], rows[name], atol=1e-4)
