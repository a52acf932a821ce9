"""Every command that reads audio reads a stream as it reads the stream's decoded samples."""

import subprocess
from pathlib import Path

import pytest
from signals import write_corpus
from support import SMDC, read_programme, read_stereo_programme

import codec
from codec.cli import main
from smd.training.corpus import list_recordings


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parts = [codec.encode(read_stereo_programme(start, start + 1), 48_000).data for start in (3, 4)]
    Path("a.smc").write_bytes(b"".join(parts))
    assert main(["decode", "a.smc", "a.wav", "--float"]) == 0


@pytest.mark.parametrize(
    "command_line",
    [
        "encode IN -o OUT.smc",
        "classify IN OUT.csv",
        "segment IN OUT.csv",
        "features IN OUT.csv",
        "overhead IN -d mdct",
    ],
)
def test_stream_input_matches_decoded_file_input(command_line, capsys):
    results = []
    for extension in "smc", "wav":
        assert (
            main(command_line.replace("IN", f"a.{extension}").replace("OUT", extension).split())
            == 0
        )
        stdout = capsys.readouterr().out.replace(f"a.{extension}", "")
        results.append([stdout, *(path.read_bytes() for path in Path().glob(f"{extension}.*"))])
    assert results[0] == results[1] != [""]


def test_stream_input_from_pipe_and_truncated_file(capsys):
    data = Path("a.smc").read_bytes()
    assert (
        main(["classify", "a.wav"]) == main(["compare", "a.smc", "-d", "mdct", "--csv", "c"]) == 0
    )
    piped = subprocess.check_output([*SMDC, "classify", "-"], input=data)
    assert capsys.readouterr().out.startswith(piped.decode())
    Path("cut.smc").write_bytes(data[:-9])
    assert main(["classify", "cut.smc"]) == 1
    assert "smdc decode --salvage" in capsys.readouterr().err
    assert main(["encode", "a.smc", "--force"]) == 1
    assert Path("a.smc").read_bytes() == data


def test_directory_search_uses_streams_only_without_other_audio(capsys):
    corpus = write_corpus(Path("corpus"), seconds=1)
    recording_count = len(list_recordings(corpus))
    assert (
        main(["encode", "corpus", "-o", "coded", "-j1"]) == main(["encode", "corpus", "-j1"]) == 0
    )
    for name in "corpus", "coded":
        assert len(list_recordings(Path(name))) == recording_count
        assert main(["classify", name, "-o", f"{name}-labels", "--format=csv", "-j1"]) == 0
        assert len([*Path(f"{name}-labels").rglob("*.csv")]) == recording_count
    assert main(["evaluate", "coded"]) == 0


def test_decode_start_and_end_options(capsys):
    Path("b.smc").write_bytes(data := codec.encode(read_programme(0, 4), 16_000).data)
    assert main(["decode", "b.smc", "b.wav", "--start", "0:02,5", "--end", "3s"]) == 0
    assert "0.50 s" in capsys.readouterr().err
    subprocess.run(
        [*SMDC, "decode", "-", "c.wav", "--start=2.5", "--end=3"], input=data, check=True
    )
    assert Path("b.wav").stat().st_size == Path("c.wav").stat().st_size == 80 + 16_000
    assert main(["decode", "b.smc", "d.wav", "--start", "5"]) == 1
    assert "lasts 4.000 s" in capsys.readouterr().err
    assert not Path("d.wav").exists()
