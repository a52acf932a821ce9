"""The commands preserve the user's files, and report the files that they skip."""

import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import soundfile
from support import SMDC, make_audio_file, make_tone, read_programme

from codec.cli import main
from codec.io.output import open_output
from codec.runner.progress import progress_bar


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("takes").mkdir()
    soundfile.write("takes/a.wav", read_programme(0, 1), 16_000)
    assert main(["encode", "takes/a.wav", "-q"]) == 0


@pytest.mark.parametrize("force", [[], ["--force"]])
@pytest.mark.parametrize(
    "paths", ["takes/a.smc", "takes", "takes/a.smc -o takes", "takes -o takes"]
)
def test_decode_does_not_replace_original_under_derived_name(paths, force, capsys):
    original = Path("takes/a.wav").read_bytes()
    assert main(["decode", *paths.split(), *force]) == 1
    stderr = capsys.readouterr().err
    assert "name the output" in stderr
    assert "--force" not in stderr
    assert Path("takes/a.wav").read_bytes() == original
    assert main(["decode", "takes/a.smc", "takes/a.wav", "--force"]) == 0
    assert Path("takes/a.wav").read_bytes() != original


@pytest.mark.parametrize(
    "command_line",
    [
        "encode takes -o out",
        "decode takes -o out",
        "info takes",
        "classify takes",
        "compare takes -d mdct --metrics none",
        "overhead takes -d mdct",
        "evaluate corpus -d mdct -j1",
        "train corpus -d el-maleh --no-augment",
    ],
)
def test_directory_run_reports_skipped_files(command_line, capsys):
    for name in "b.xyz", "c.XYZ", "notes", ".hidden":
        Path("takes", name).touch()
    Path("corpus/music").mkdir(parents=True)
    Path("corpus/speech").symlink_to("../takes")
    soundfile.write("corpus/music/a.wav", read_programme(5, 10), 16_000)
    if "corpus" in command_line:
        soundfile.write("takes/a.wav", read_programme(0, 5), 16_000)
    assert main(command_line.split()) == 0
    assert "Skipped 4 files with an unsupported suffix: 2 .xyz, 1 " in capsys.readouterr().err


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440])
def test_temporary_file_inherits_mode_of_replaced_file(mode):
    Path("takes/a.smc").chmod(mode)
    with open_output(Path("takes/a.smc"), force=True) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == mode
    assert Path("takes/a.smc").stat().st_mode & 0o777 == mode


def test_arguments_after_double_dash_are_paths():
    Path("takes/a.wav").rename("-x.wav")
    assert main(["encode", "-q", "--", "-x.wav"]) == 0
    assert main(["decode", "--", "-x.smc", "--float"]) == 0
    assert soundfile.info("./--float").frames == 16_000


def test_progress_bar_does_not_interpret_markup(monkeypatch):
    terminal, name = io.StringIO(), "a:100:[red]{0}.wav"
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar(name, 1) as advance:
        advance(1)
    assert name in terminal.getvalue()


def test_sighup_removes_temporary_files(request):
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, previous_handler))
    command = [*SMDC, "encode", "-", "out.smc", "-q"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        while not [*Path().glob(".*.part")] and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGHUP)
        assert process.wait() == 130
    assert os.listdir() == ["takes"]


@pytest.mark.parametrize(
    "command_line", ["classify takes/b.wav --plot b.png", "encode takes -o out -j2"]
)
def test_resampling_prints_no_warnings_at_exit(command_line):
    Path("takes/b.wav").write_bytes(make_audio_file(make_tone(44_100), 44_100))
    result = subprocess.run([*SMDC, *command_line.split(), "-q"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
