import os
from pathlib import Path

import pytest
import soundfile
from distributed import LocalCluster
from support import read_programme

import codec
from codec.cli import main
from codec.io.output import escape_csv_cell, open_output, remove_temporary_files
from codec.runner.batch import run_batch

CLIPS = {
    "a.wav": read_programme(0, 1),
    "deep/b é.FLAC": read_programme(5, 6),
    "deep/c.aiff": read_programme(9, 11),
}


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("corpus/deep").mkdir(parents=True)
    for name, samples in CLIPS.items():
        soundfile.write(f"corpus/{name}", samples, 16_000)
    for name in "bad.wav", "._a.wav", "notes.txt":
        Path("corpus", name).write_text("not audio")


def check_encoding(capsys, *options):
    assert main(["encode", "corpus", "-o", "out", "--log", "logs", *options]) == 1
    stderr = capsys.readouterr().err.splitlines()
    assert [line for line in stderr if line.startswith("smdc:")] == stderr[-1:]
    assert "bad.wav: not audio" in stderr[-1]
    for name, samples in CLIPS.items():
        stream = Path("out", name).with_suffix(".smc").read_bytes()
        assert stream == codec.encode(samples, 16_000).data
        assert Path("logs", name).with_suffix(".csv").read_text().startswith("time_s,mode")
    assert sum(path.is_file() for path in Path("out").rglob("*")) == len(CLIPS)


def test_parallel_batch_continues_after_invalid_file(capsys):
    check_encoding(capsys, "--jobs", "2")
    os.chdir("corpus/deep")  # reused workers must change directory too
    assert not run_batch(os.stat, ["c.aiff", "../a.wav"], workers=2).failures


def test_batch_runs_on_dask_cluster(capsys):
    loopback_options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback_options) as cluster:
        Path("corpus").rename("../moved")  # the workers keep the old working directory
        Path("elsewhere").mkdir()
        os.chdir("elsewhere")
        Path("../../moved").rename("corpus")
        check_encoding(capsys, "--scheduler", cluster.scheduler_address)
        batch_result = run_batch(
            lambda _: os.getpid(), range(8), scheduler=cluster.scheduler_address
        )
        assert {pid for _, pid in batch_result.completed} <= {
            w.pid for w in cluster.workers.values()
        }


def test_skip_existing_and_directory_decode(capsys):
    Path("corpus/bad.wav").unlink()
    assert main(["encode", "corpus", "out", "-j1"]) == 0
    Path("out/a.smc").unlink()
    original_inode = Path("out/deep/c.smc").stat().st_ino
    assert main(["encode", "corpus", "out", "--skip-existing"]) == 0
    assert "Skipped 2 of 3" in capsys.readouterr().err
    assert Path("out/deep/c.smc").stat().st_ino == original_inode
    assert main(["decode", "out", "-j1"]) == 0
    for name, samples in CLIPS.items():
        assert soundfile.info(Path("out", name).with_suffix(".wav")).frames == len(samples)


def test_classify_batch_prints_tables_or_writes_files(capsys):
    assert main(["classify", "corpus", "-j1", "-d", "mdct"]) == 1
    assert capsys.readouterr().out.count("music") == len(CLIPS)
    assert main(["classify", "corpus/deep", "-j1", "-d", "mdct", "--format", "audacity"]) == 0
    assert main(["classify", "corpus/deep/c.aiff", "c.txt", "-d", "mdct"]) == 0
    assert Path("c.txt").read_text() == Path("corpus/deep/c.txt").read_text()
    assert Path("corpus/deep/c.txt").read_text() == "0.000000\t2.000000\tmusic\n"


def test_batch_output_paths_do_not_collide(capsys):
    soundfile.write("corpus/deep/c.wav", read_programme(0, 1), 16_000)
    assert main(["encode", "corpus/deep", "-o", "out", "-j1"]) == 0
    assert sorted(os.listdir("out")) == ["b é.smc", "c.aiff.smc", "c.wav.smc"]
    soundfile.write("c.wav", read_programme(0, 1), 16_000)
    assert main(["encode", "c.wav", "corpus/deep/c.wav", "-o", "out", "--force"]) == 1
    assert "would both be written" in capsys.readouterr().err


def test_remove_temporary_files_affects_only_given_paths():
    with open_output(Path("kept")), pytest.raises(FileNotFoundError), open_output(Path("killed")):
        remove_temporary_files([Path("killed")])
    assert sorted(os.listdir()) == ["corpus", "kept"]


def test_csv_cells_escape_formulas():
    assert [*map(escape_csv_cell, ["=1+1.wav", "a=1.wav"])] == ["'=1+1.wav", "a=1.wav"]
