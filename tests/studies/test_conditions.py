"""Constant rate, packet loss, swept options, label deciders and confidence intervals."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import stats
from signals import write_corpus
from support import read_programme
from test_studies import CLIP, RATE, index_rows, run_compare, run_smdc

import codec
from codec.deciders.fixed import Forced
from codec.studies.compare.differences import compute_mean_interval
from codec.studies.evaluate.evaluated_deciders import EvaluatedDecider, decide_segments
from codec.studies.opus import OPUS_DECIDERS, OpusDecider, find_libopus

FAST_OPTIONS = ("--metrics", "none", "-j", "1", "-q")


@pytest.fixture
def labelled_recordings(tmp_path, monkeypatch):
    """Two recordings with the same file name and opposite labels."""
    monkeypatch.chdir(tmp_path)
    for subdirectory, start_s, label in (("", 1, "speech"), ("sub", 6, "music")):
        for root in ("in", "labels"):
            Path(root, subdirectory).mkdir()
        soundfile.write(
            Path("in", subdirectory, "take.wav"), read_programme(start_s, start_s + 1), RATE
        )
        Path("labels", subdirectory, "take.csv" if subdirectory else "Take.TXT").write_text(
            f"0,1,{label}\n"
        )


@pytest.mark.parametrize("low_delay", [False, True])
def test_compare_cbr_with_loss_matches_encode_and_decode(low_delay):
    study = run_compare(deciders="mdct", cbr=True, packet_loss=[0, 0.1], low_delay=low_delay)
    encoded = codec.encode(CLIP, RATE, decider="mdct", cbr=True, low_delay=low_delay)
    for row in study.totals[::2]:
        decoded, _ = codec.decode(encoded.data, packet_loss=row["packet_loss"])
        signal, noise = (np.square(x.reshape(-1, 256)).mean(1) for x in (CLIP, CLIP - decoded))
        expected_db = np.mean(10 * np.log10(signal / noise)[signal > 10**-6.8])
        assert row["received_snr_db"] == pytest.approx(expected_db, abs=0.01)
        assert row["kbps"] == pytest.approx(encoded.summary.kbps)
    assert "CBR, 10% lost, there is no clear difference in received SNR" in study.findings()[1]


def test_overhead_cbr_costs_snr_but_no_bits():
    study = codec.overhead(read_programme(25, 28), RATE, cbr=True, deciders="mdct", periods_ms=[64])
    assert [row["extra_bits"] for row in study.directions] == [0, 0]
    assert study.sweep[0]["weighted_snr_change_db"] < 0 < study.sweep[0]["total_percent"]


def test_compare_sweep_leaves_reference_unchanged(tmp_path):
    sweeps = {"switch_penalty_db": [3, 1000], "stability": [0, 1]}
    study = run_compare(deciders="gru", figures=tmp_path, figure_format="pdf", **sweeps)
    rows, default_rows = index_rows(study.totals), index_rows(run_compare(deciders="gru").totals)
    assert rows["closed-loop"]["snr_db"] == default_rows["closed-loop"]["snr_db"]
    for name, decider, option in (
        ("closed-loop, penalty 3 dB", "closed-loop", {"switch_penalty_db": 3}),
        ("gru, stability 1", "gru", {"stability": 1}),
    ):
        log = codec.encode(CLIP, RATE, decider=decider, **option).log
        assert rows[name]["acelp_percent"] == pytest.approx(100 * np.mean(log["mode"] == "acelp"))
        assert option.items() <= rows[name].items()
    assert [path.name[:13] for path in study.figures] == ["compare-lead-", "compare-trade"]
    assert all(path.read_bytes().startswith(b"%PDF") for path in study.figures)
    with pytest.raises(codec.InputError, match="already exists"):
        run_compare(figures=tmp_path, figure_format="pdf")


@pytest.mark.parametrize(
    ("text", "values"),
    [("0,5", [0.5]), ("0,25", [0.25]), ("0,0.5,1", [0, 0.5, 1]), ("0, 1", [0, 1])],
)
def test_stability_option_parses_lists_and_decimal_commas(
    labelled_recordings, capsys, text, values
):
    argv = "compare", "in/take.wav", "-d", "gru", "--stability", text, "--json"
    totals = json.loads(run_smdc(capsys, *argv, *FAST_OPTIONS)[1])["totals"]
    assert [row["stability"] for row in totals[:-1]] == values


def test_label_directory_decider_matches_each_recording(labelled_recordings, capsys):
    rows = codec.compare("in", deciders="labels", metrics=(), workers=1).files[::2]
    assert [row["acelp_percent"] for row in rows] == [0, 100]
    assert (
        run_smdc(capsys, "encode", "in/sub/take.wav", "in/take.wav", "-d", "labels", "-j1")[0] == 0
    )
    for directory, mode in (("in", "acelp"), ("in/sub", "mdct")):
        samples, _ = soundfile.read(f"{directory}/take.wav")
        assert (
            Path(directory, "take.smc").read_bytes()
            == codec.encode(samples, RATE, decider=mode).data
        )
    argv = "encode", "in", "-d", "labels", "-j1", "-f"
    assert "take.csv is an input" in run_smdc(capsys, *argv, "--log", "labels")[2]
    Path("labels/sub/take.csv").unlink()
    status, _, err = run_smdc(capsys, *argv)
    assert status == 1
    assert "has no labels for in/sub/take.wav" in err


@pytest.mark.parametrize(
    ("argv", "expected_message"),
    [
        ("encode in -d labels/Take.TXT", "describes one recording"),
        ("compare in -d labels/Take.TXT", "describes one recording"),
        ("compare in/take.wav in/sub/take.wav -d labels/sub", "could be for"),
        ("classify in -d labels", "is a directory"),
        ("compare in --switch-penalty 1,5", "write 1.5 for one value"),
        ("compare in --packet-loss 101", "0 to 100"),
        ("compare in --figure-format pdf", "needs --figures"),
    ],
)
def test_invalid_label_and_study_options_are_rejected(
    labelled_recordings, capsys, argv, expected_message
):
    status, _, err = run_smdc(capsys, *argv.split(), "-q")
    assert status
    assert expected_message in err
    assert err.count("\n") == 1


@pytest.mark.skipif(not find_libopus(), reason="needs libopus")
@pytest.mark.parametrize("low_delay", [False, True])
def test_opus_decider_matches_in_compare_and_evaluate(low_delay):
    rows = index_rows(run_compare(deciders=OPUS_DECIDERS, low_delay=low_delay).totals)
    decisions = decide_segments([EvaluatedDecider(kind) for kind in OPUS_DECIDERS], [CLIP])
    for kind, expected in zip(OPUS_DECIDERS, decisions, strict=True):
        is_speech = codec.classify(CLIP, RATE, OpusDecider(kind), low_delay).is_speech
        assert rows[kind]["acelp_percent"] == pytest.approx(100 * is_speech.mean())
        by_segment = (is_speech[3::4] if low_delay else is_speech)[: len(expected)]
        assert np.mean(by_segment == expected) > 0.95  # the coder's analysis has no DC
    assert decisions[0].any()
    assert not np.array_equal(*decisions)


def test_mean_interval_matches_t_test(report):
    values = np.random.default_rng(0).normal(1, 2, 9)
    actual = compute_mean_interval(values, np.full(9, 3.0))
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (actual["low"], actual["high"]) == pytest.approx(expected)
    lead, total = report.study.differences[0], report.study.totals[0]
    assert lead["low"] < lead["lead"] < lead["high"]
    assert lead["lead"] == pytest.approx(total["gain_db"])


def test_evaluate_custom_and_label_deciders(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", seconds=2)
    for path in corpus.rglob("*.wav"):
        path.with_suffix(".txt").write_text(f"0\t2\t{path.relative_to(corpus).parts[0]}\n")
    custom_decider = Forced(True)
    for music_percent in (0, 100):  # one object's scores must not be cached for another
        deciders = {"custom": custom_decider, "labels": corpus}
        evaluation = codec.evaluate(corpus, deciders, workers=1, resume=tmp_path / "cache")
        custom_scores, label_scores = (row["percent"] for row in evaluation.results)
        assert custom_scores == {"speech": 100 - music_percent, "music": music_percent, "SvM": 50}
        assert label_scores["SvM"] == 100
        custom_decider = Forced(False)
    [lead] = evaluation.differences
    assert (lead["percent"]["SvM"], lead["interval"]["SvM"]) == (50, (50, 50))
    assert "against custom" in str(evaluation)
