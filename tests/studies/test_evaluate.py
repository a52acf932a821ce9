"""`smdc evaluate`: scores, the result cache, Opus's classifier and the papers' experiments."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from distributed import LocalCluster
from matplotlib.image import imread
from signals import RATE, read_sample, write_corpus
from support import GOLDEN, read_programme

import codec
from codec.cli import main
from codec.io.audio import read_mono_16k
from codec.studies.evaluate.evaluated_deciders import EvaluatedDecider, decide_segments
from codec.studies.opus import find_libopus
from smd.evaluation.metrics import score_discriminator
from smd.model_file import get_default_model_path
from smd.training.corpus import CLASSES


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_evaluate(capsys):
    def run(line, status=0):
        assert main(["evaluate", "corpus", "--json", *line.split()]) == status
        printed, run.messages = capsys.readouterr()
        return json.loads(printed or "null")

    return run


def test_evaluate_streamed_files_match_whole_arrays(run_evaluate):
    corpus = write_corpus(Path("corpus"))
    soundfile.write(corpus / "music/stereo.flac", np.c_[2 * [read_sample("music_sung")]].T, 22_050)
    soundfile.write(corpus / "music/empty.wav", np.zeros(0), RATE)
    clips = [[read_mono_16k(p) for p in sorted(corpus.glob(f"{k}/**/*.*"))] for k in CLASSES]
    (corpus / "speech/bad.wav").write_text("not audio")
    printed = run_evaluate("-d fuchs -j 1", status=1)
    (result,) = printed["results"]
    assert "bad.wav: not audio" in run_evaluate.messages
    assert printed["recordings"] == {"speech": 4, "music": 8}
    assert result["percent"] == score_discriminator(
        lambda x: codec.classify(x, RATE, "fuchs").is_speech, *clips
    )
    assert result["interval"].keys() >= {"SvM", "SabM", "SoM"}
    for measure, (low, high) in result["interval"].items():
        assert low <= result["percent"][measure] <= high


@pytest.mark.parametrize("low_delay", [False, True])
def test_evaluated_deciders_match_encoder_modes(low_delay):
    samples, names = read_programme(3, 8), ("el-maleh", "snr-estimate", "mdct")
    deciders = [EvaluatedDecider(name, low_delay=low_delay) for name in names]
    for name, actual in zip(
        names, decide_segments(deciders, np.array_split(samples, 7)), strict=True
    ):
        modes = codec.encode(samples, RATE, decider=name, low_delay=low_delay).log["mode"]
        assert np.array_equal(actual, (modes[3::4] if low_delay else modes)[:78] == "acelp")


@pytest.mark.skipif(not find_libopus(), reason="needs libopus")
@pytest.mark.parametrize("name", ["speech_male_it", "music_cello"])
def test_opus_classifier_separates_speech_and_music(name):
    (is_speech,) = decide_segments([EvaluatedDecider("opus")], [read_sample(name)])
    assert np.mean(is_speech[16:] == name.startswith("speech")) > 0.9


def test_evaluate_short_clips_give_only_svm(capsys):
    write_corpus(Path("corpus"), seconds=2)
    assert main(["evaluate", "corpus", "-d", "ACELP", "-j1"]) == 0
    printed = capsys.readouterr()
    assert printed.out.splitlines()[1].split() == [
        "acelp",
        "100.00",
        "0.00",
        "50.00",
        "(50.0-50.0)",
        "-",
        "-",
    ]
    assert "no SabM: each class needs a recording with 3 s" in printed.err


def test_evaluate_resume_reuses_only_valid_entries(run_evaluate):
    def read_inodes():
        return {path: path.stat().st_ino for path in Path("cache").iterdir()}

    write_corpus(Path("corpus"), seconds=2)
    shutil.copy(get_default_model_path("el-maleh"), "my.npz")
    first, inodes = run_evaluate("--model my.npz --resume cache -j 1"), read_inodes()
    assert first["results"][0]["decider"] == "el-maleh (my.npz)"
    corrupt_path = next(iter(inodes))
    corrupt_path.write_text("[1")
    del inodes[corrupt_path]
    assert run_evaluate("--model my.npz --resume cache -j 1") == first
    assert read_inodes().items() > inodes.items()
    assert len(read_inodes()) == 10
    shutil.copy(GOLDEN / "model1-el-maleh-qgc.npz", "my.npz")
    assert run_evaluate("--model my.npz --resume cache -j 1") != first


def test_evaluate_workers_and_cluster_match_serial(run_evaluate):
    write_corpus(Path("corpus"), seconds=3)
    serial = run_evaluate("-d el-maleh -j 1")
    assert run_evaluate("-d el-maleh -j 2") == serial
    loopback_options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback_options) as cluster:
        assert run_evaluate(f"-d el-maleh --scheduler {cluster.scheduler_address}") == serial


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("--train corpus", "--train needs --paper"),
        ("--paper fuchs --low-delay", "--low-delay does not go with --paper"),
        (
            f"-d el-maleh --model {get_default_model_path('fuchs')}",
            "is for 'fuchs', which is not being",
        ),
        ("-d mdct --libopus none.so", "none.so as libopus"),
        ("--paper fuchs", "each class needs a recording with 8 s"),
    ],
)
def test_evaluate_rejects_invalid_options(run_evaluate, line, expected_message):
    write_corpus(Path("corpus"), seconds=3)
    assert run_evaluate(line, status=1) is None
    assert expected_message in run_evaluate.messages


def test_fuchs_paper_tables_and_figures(run_evaluate):
    write_corpus(Path("corpus"))
    accuracy, trade_offs = run_evaluate("--paper fuchs --train corpus --figures out")
    assert len(accuracy["columns"]) == 9
    assert min(accuracy["rows"]["Average"]) > 80
    long_window, short_window = (trade_offs["rows"][name][-2:] for name in ("LTC-12", "LTC-1"))
    assert long_window[0] < short_window[0]  # reactivity
    assert long_window[1] > short_window[1]  # stability
    assert [imread(path).std() > 0.05 for path in Path("out").iterdir()] == [True, True]


def test_el_maleh_paper_tables(run_evaluate):
    write_corpus(Path("corpus"), seconds=5)
    rows = [
        f"music/{genre}/{name}.wav,{genre}"
        for genre in ("cello", "sung")
        for name in ("first", "last")
    ]
    Path("corpus/manifest.csv").write_text("\n".join(["file,genre_or_language", *rows]))
    tables = run_evaluate("--paper el-maleh --train corpus")
    assert [table["title"][:7] for table in tables[:6]] == [f"Table {n}" for n in range(1, 7)]
    assert tables[0]["rows"]
    assert all(bayes < nearest for bayes, nearest, *_ in tables[0]["rows"].values())
    assert [*tables[1]["rows"]] == ["Music", "cello", "sung", "Average"]
    assert min(tables[5]["rows"]["Average"]) > max(tables[6]["rows"]["none"]) > 70
    split = run_evaluate("--paper el-maleh")
    assert [*split[3]["rows"]] == ["InGroup", "OutGroup", "Average"]
