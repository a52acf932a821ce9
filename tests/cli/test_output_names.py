"""A rejected or misread output name writes nothing, and the message names the cause."""

import os
import shlex
from pathlib import Path

import pytest
import soundfile
from support import make_tone

import codec
from codec.cli import main


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples = make_tone(seconds=0.2)
    for name in "a.wav", "b.wav", "z.wav":
        soundfile.write(name, samples, 16_000)
    for name in "x.smc", "y.smc", "z.smc":
        Path(name).write_bytes(codec.encode(samples, 16_000).data)
    Path("notes.md").write_text("Not audio.\n")
    Path("empty.opus").touch()
    Path("dangling").symlink_to("nowhere/file")
    Path("loop").symlink_to("loop")


def read_tree():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("command_line", "expected_error"),
    [
        ("decode x.smc cut.smc", "cannot write .smc files; write .wav, .flac or .aiff"),
        ("decode x.smc -o cut.smc", "cannot write .smc files"),
        ("decode x.smc out.mov", "cannot write .mov files"),
        ("decode x.smc out.flac --float", "cannot hold floats"),
        ("decode x.smc y.smc out.wav", "name a directory with -o"),
        ("decode x.smc y.smc b.wav", "name a directory with -o"),
        ("decode x.smc y.smc -o out.flac", "need an output directory"),
        ("encode a.wav a.opus", "cannot write .opus files; write .smc"),
        ("encode - a.opus", "cannot write .opus files; write .smc"),
        ("encode a.wav -o a.MP3", "cannot write .mp3 files; write .smc"),
        ("encode a.wav a.wma", "write .smc"),
        ("encode a.wav empty.opus", "if it is the output"),
        ("encode a.wav notes.md", "not audio"),
        ("encode out.smc a.wav b.wav", "out.smc: No such file"),
        ("encode a.wav b.wav out", "name a directory with -o"),
        ("encode a.wav b.wav x.smc --force", "name a directory with -o"),
        ("encode out.smc a.wav", "name it last"),
        ("encode missing.wav -o out/", "missing.wav: No such file"),
        ("encode a.wav b.wav -o out --log notes.md/logs", "notes.md is a file"),
        ("encode a.wav b.wav -o out --log log.json", "need an output directory"),
        ("encode --log a.wav b.wav --force", "cannot write .wav files; write .csv or .json"),
        ("encode a.wav dangling --log log.csv", "there is no directory"),
        ("encode a.wav loop --log log.csv", "symbolic links"),
        (f"encode a.wav {'x' * 300}.smc --log log.csv", "name too long"),
        ("encode - out/", "name a file"),
        ("classify a.wav out.wav --format csv", "cannot write .wav files"),
        ("classify a.wav notes.md --format csv", "not audio"),
        ("classify a.wav out.csv --plot out.doc", "name a .png"),
        ("segment a.wav b.wav show.cue --format cue", "name a directory with -o"),
        ("features a.wav out.json", "write .csv or .npz"),
        ("features a.wav b.wav -o out.csv", "need an output directory"),
        ("info x.smc log.csv", "name it with --log"),
        ("info x.smc --log y.smc --force", "cannot write .smc files"),
        ("compare a.wav report.html --csv out.csv", "name it with --report"),
        ("compare --csv a.wav b.wav --force", "cannot write .wav files"),
        ("compare a.wav --csv out --figures out", "both a file and a directory"),
        ("overhead a.wav --csv out.csv --figures notes.md/charts", "notes.md is a file"),
        ("overhead a.wav --report out/", "name a file"),
    ],
    ids=lambda value: value[:40],
)
def test_invalid_output_name_writes_nothing(command_line, expected_error, capsys):
    before = read_tree()
    assert main(command_line.split()) == 1
    output = capsys.readouterr()
    [message] = [line for line in output.err.splitlines() if not line.startswith("Compiling")]
    assert expected_error in message
    assert (output.out, read_tree()) == ("", before)


@pytest.mark.parametrize(
    ("command_line", "expected_error", "expected"),
    [
        ("encode a.wav missing.wav -o out", "missing.wav: No such file", {"out", "out/a.smc"}),
        ("encode missing.wav a.wav", "missing.wav: No such file", {"a.smc"}),
        ("encode a.wav b.wav missing.wav", "missing.wav: No such file", {"a.smc", "b.smc"}),
        ("encode a.wav nowhere/c.wav b.wav", "c.wav: No such file", {"a.smc", "b.smc"}),
        ("encode z.wav a.wav", "z.smc already exists", {"a.smc"}),
        ("decode z.smc x.smc", "z.wav already exists", {"x.wav"}),
        ("decode missing.smc x.smc", "missing.smc: No such file", {"x.wav"}),
        ("features missing.wav a.wav", "missing.wav: No such file", {"a.features.csv"}),
        ("overhead a.wav missing.wav -d mdct --csv o.csv", "missing.wav: No such", {"o.csv"}),
    ],
)
def test_batch_continues_after_missing_input_or_existing_output(
    command_line, expected_error, expected, capsys
):
    before = read_tree()
    assert main([*command_line.split(), "-j1", "-q"]) == 1
    [message] = capsys.readouterr().err.splitlines()
    assert expected_error in message
    after = read_tree()
    assert {str(path) for path in after.keys() - before} == expected
    assert before.items() <= after.items()


def test_batch_does_not_overwrite_input_of_other_task(capsys):
    before = read_tree()
    Path("b.smc").symlink_to("z.wav")
    assert main(["encode", "b.wav", "z.wav", "--force", "-j1"]) == 1
    assert "b.smc is an input" in capsys.readouterr().err
    assert Path("z.wav").read_bytes() == before[Path("z.wav")]


def test_info_continues_after_missing_input(capsys):
    assert main(["info", "x.smc", "missing.smc"]) == 1
    output = capsys.readouterr()
    assert output.out.startswith("x.smc: 0.20 s")
    assert "missing.smc: No such file" in output.err


def test_read_only_directory_is_rejected_before_any_output(monkeypatch, capsys):
    Path("locked").mkdir()
    monkeypatch.setattr(os, "access", lambda path, _: path != Path("locked"))  # root may write
    before = read_tree()
    assert main(["overhead", "a.wav", "--csv", "out.csv", "--report", "locked/out.html"]) == 1
    assert "locked: the directory is read-only" in capsys.readouterr().err
    assert read_tree() == before


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("encode a.wav out/", {"out", "out/a.smc"}),
        ("encode a.wav --log logs/", {"a.smc", "logs", "logs/a.csv"}),
        ("encode a.wav .", {"a.smc"}),
        ("encode a.wav b.wav -o 13.2", {"13.2", "13.2/a.smc", "13.2/b.smc"}),
        ("decode x.smc out/", {"out", "out/x.wav"}),
        ("features a.wav table", {"table"}),
    ],
)
def test_output_name_resolves_to_expected_paths(command_line, expected):
    before = read_tree()
    assert main([*command_line.split(), "-j1"]) == 0
    assert {str(path) for path in read_tree().keys() - before} == expected


@pytest.mark.parametrize(
    ("command_line", "expected_error"),
    [
        ("encode a.wav --kbps 16", "did you mean --bitrate?"),
        ("encode a.wav --overwrite", "did you mean --force?"),
        ("decode x.smc --strat=1", "did you mean --start?"),
        ("encode a.wav -o ''", "not an empty string"),
    ],
)
def test_usage_error_names_cause(command_line, expected_error, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(shlex.split(command_line))
    assert expected_error in capsys.readouterr().err
