import csv
import io
import json
import os
import pty
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numba import njit
from support import SMDC, make_audio_file, make_tone, read_programme, restore_default_sigint

import codec
from codec.cli import COMMANDS, main
from codec.cli.messages import report_compilation

CLIP = read_programme(3.5, 6.5)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("in.wav", CLIP, 16_000)


@pytest.fixture
def smdc(capsys):
    """A function that runs a command in process, checks its exit status and returns its output."""

    def run_command(command_line, status=0):
        try:
            result = main(command_line.split())
        except SystemExit as exit:
            result = exit.code
        captured = capsys.readouterr()
        assert result == status, captured.err
        return captured._replace(err=re.sub("Compiling for this machine.*\n", "", captured.err))

    return run_command


def read_files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_encode_decode_info_match_python_api(smdc):
    stderr = smdc("encode in.wav --bitrate 13,2 --log log.csv").err
    encoded = codec.encode(CLIP, 16_000, 13.2)
    assert Path("in.smc").read_bytes() == encoded.data
    for expected_text in (
        f"{encoded.summary.kbps:.2f} kbit/s",
        "ACELP",
        "MDCT",
        "on switching",
        "real time",
    ):
        assert expected_text in stderr
    rows = list(csv.DictReader(Path("log.csv").read_text().splitlines()))
    assert [row["mode"] for row in rows] == encoded.log["mode"].tolist()
    assert sum(int(row["bits"]) + int(row["container_bits"]) for row in rows) == 8 * len(
        encoded.data
    )

    assert f"{8 * len(encoded.data):,}  100.0%" in smdc("info in.smc --log log.json").out
    assert [row["bits"] for row in json.loads(Path("log.json").read_text())] == [
        int(row["bits"]) for row in rows
    ]
    summary = json.loads(smdc("info in.smc --json").out)
    assert sum(summary["field_bits"].values()) + summary["container_bits"] == 8 * len(encoded.data)

    for name, option, tolerance in (
        ("a.wav", "", 2**-15),
        ("a.FLAC", "", 2**-15),
        ("b.wav", "--float", 0),
    ):
        assert smdc(f"decode in.smc {name} --quiet {option}") == ("", "")
        assert np.abs(soundfile.read(name)[0] - codec.decode(encoded.data)[0]).max() <= tolerance
    assert soundfile.info("a.FLAC").format == "FLAC"


def test_encode_reports_downmix_band_limit_and_clipping(smdc):
    soundfile.write(
        "loud.wav", np.outer(make_tone(96_000, peak=1.5), [1, 1]), 96_000, "FLOAT", format="WAVEX"
    )
    assert "coded as stereo up to 20 kHz\n  input: clipped" in smdc("encode loud.wav both.smc").err
    stderr = smdc("encode loud.wav --mono --bandwidth 12k").err
    assert "downmixed 2 channels to mono, band-limited to 12 kHz, clipped" in stderr
    assert "clipped" in smdc("decode loud.smc out.wav").err
    decoded, rate = soundfile.read("out.wav", dtype="int16")
    assert (len(decoded), rate, decoded.max()) == (96_000, 96_000, 32767)
    assert np.abs(np.diff(decoded.astype(int))).max() < 2**13  # wraparound would jump by 2**16


@pytest.mark.parametrize("output", ["out.wav", "out.flac", "out.aiff", "out.wav --float"])
def test_surround_input_decodes_as_stereo(smdc, output):
    soundfile.write("six.wav", np.outer(make_tone(44_100), [1, 0, 0, 0, 0, 0]), 44_100)
    assert "downmixed 6 channels to stereo" in smdc("encode six.wav").err
    assert "format 2, stereo up to 20 kHz" in smdc("info six.smc").out
    smdc(f"decode six.smc {output}")
    decoded, rate = soundfile.read(output.split()[0])
    assert (decoded.shape, rate) == ((44_100, 2), 44_100)
    assert decoded[:, 0].std() > 50 * decoded[:, 1].std()


def test_commands_accept_zero_length_audio(smdc):
    soundfile.write("none.wav", [], 44_100)
    smdc("encode none.wav --log log.json")
    smdc("decode none.smc out.wav")
    assert soundfile.info("out.wav").frames == 0
    assert "without samples" in smdc("decode none.smc out.flac", 1).err
    smdc("decode none.smc out.aiff")
    assert soundfile.info("out.aiff").frames == 0
    assert json.loads(Path("log.json").read_text()) == []
    assert "0.00 s" in smdc("info none.smc").out
    assert json.loads(smdc("classify none.wav --format json").out)["segments"] == []


@pytest.mark.parametrize(
    ("command_line", "status", "expected_error"),
    [
        ("encode missing.wav", 1, "missing.wav: No such file"),
        ("encode nowhere/missing.wav", 1, "missing.wav: No such file"),
        ("encode empty.wav", 1, "empty.wav: the file is empty"),
        ("encode notes.txt", 1, "notes.txt: not audio"),
        ("encode nan.wav --log log.csv", 1, "is NaN"),
        ("encode in.wav good.smc", 1, "already exists; use --force"),
        ("encode nan.wav good.smc --force", 1, "is NaN"),
        ("encode in.wav in.wav --force", 1, "is an input"),
        ("encode in.wav -o link.wav --force", 1, "is an input"),
        ("encode in.wav --log in.wav --force", 1, "is an input"),
        ("encode in.wav -d labels.txt --log labels.txt --force", 1, "is an input"),
        ("encode in.wav x.smc --log x.smc", 1, "two outputs"),
        ("encode in.wav nowhere/x.smc", 1, "no directory nowhere"),
        ("encode in.wav --bitrate 256", 2, "8 to 128 kbit/s"),
        ("encode in.wav --bitrate fast", 2, "8 to 128 kbit/s"),
        ("encode in.wav --stability high", 2, "expected a number, not 'high'"),
        ("encode in.wav --decider magic", 1, "neither a label file nor a decider"),
        ("encode in.wav --decider notes.txt", 1, "notes.txt: line 1"),
        ("encode in.wav --model notes.txt", 1, "notes.txt"),
        ("encode in.wav --switch-penalty 1", 1, "applies only to"),
        ("encode in.wav --stability -5", 1, "stability"),
        ("encode", 2, "required"),
        ("transcode in.wav", 2, "invalid choice"),
        ("decode empty.wav out.wav", 1, "empty"),
        ("decode in.wav out.wav", 1, "did you mean encode"),
        ("decode cut.smc", 1, "truncated at byte 3000"),
        ("decode cut.smc -", 1, "--salvage"),
        ("decode good.smc good.smc --force", 1, "is an input"),
        ("decode good.smc out.mp3", 1, "write .wav, .flac or"),
        ("decode good.smc --packet-loss 120", 2, "0 to 100"),
        ("info cut.smc --log log.csv", 1, "truncated"),
        ("classify notes.txt", 1, "not audio"),
        ("classify nan.wav -o out.csv --plot out.png", 1, "is NaN"),
        ("classify in.wav --plot out.doc", 1, "name a .png"),
        ("classify in.wav --decider closed-loop", 1, "only while coding"),
        ("classify in.wav --decider fuchs --offline", 1, "gru"),
    ],
)
def test_error_prints_one_line_and_changes_no_file(smdc, command_line, status, expected_error):
    stream = codec.encode(CLIP, 16_000).data
    Path("good.smc").write_bytes(stream)
    Path("cut.smc").write_bytes(stream[:3000])
    Path("empty.wav").touch()
    Path("notes.txt").write_text("Remember the milk.\n")
    Path("labels.txt").write_text("0\t1\tspeech\n")
    Path("link.wav").symlink_to("in.wav")
    soundfile.write("nan.wav", np.r_[np.zeros(70_000), np.nan], 16_000, "FLOAT")
    before = read_files()
    out, err = smdc(command_line, status)
    assert expected_error in err
    assert (out, err.count("\n")) == ("", 1)
    assert read_files() == before


def test_second_audio_file_is_parsed_as_input(smdc):
    shutil.copy("in.wav", "other.wav")
    shutil.copy("in.wav", "take.001")
    smdc("encode in.wav other.wav --force --jobs 1")
    smdc("encode in.wav take.001 --force --jobs 1")
    files = read_files()
    assert files["other.wav"] == files["take.001"] == files["in.wav"]
    assert files["other.smc"] == files["take.smc"] == files["in.smc"]


def test_packet_loss_options_match_python_api(smdc):
    smdc("encode in.wav --low-delay --expected-loss 10%")
    data = codec.encode(CLIP, 16_000, low_delay=True, expected_loss=0.1).data
    assert Path("in.smc").read_bytes() == data != codec.encode(CLIP, 16_000, low_delay=True).data
    smdc("decode in.smc out.wav --float --packet-loss 10 --loss-burst 3 --loss-seed 4")
    decoded_with_loss, _ = codec.decode(data, packet_loss=0.1, loss_burst=3, loss_seed=4)
    assert np.array_equal(soundfile.read("out.wav", dtype="float32")[0], decoded_with_loss)
    assert "0 to 100" in smdc("encode in.wav --expected-loss 101", 2).err
    assert "bursts of 9" in smdc("decode in.smc x.wav --packet-loss 90 --loss-burst 2", 1).err


def test_decode_salvage_and_packet_loss(smdc):
    stream = codec.encode(CLIP, 16_000).data
    Path("good.smc").write_bytes(stream)
    Path("bad.smc").write_bytes(stream[:2500] + stream[2510:])
    assert "s concealed" in smdc("decode bad.smc --salvage --quiet").err
    assert "dropped" in smdc("decode good.smc --packet-loss 20% --float").err
    assert soundfile.info("bad.wav").frames == len(CLIP)
    decoded_with_loss, _ = soundfile.read("good.wav")
    assert np.array_equal(decoded_with_loss, codec.decode(stream, packet_loss=0.2)[0])
    assert not np.array_equal(decoded_with_loss, codec.decode(stream)[0])


@pytest.mark.parametrize("label_format", ["table", "audacity", "csv", "textgrid", "json"])
@pytest.mark.parametrize("framing", ["", "--low-delay"])
def test_encode_accepts_every_label_format(smdc, label_format, framing):
    Path("labels").write_text(smdc(f"classify in.wav --format {label_format} {framing}").out)
    smdc(f"encode in.wav --decider labels {framing}")
    encoded = codec.encode(CLIP, 16_000, low_delay=bool(framing))
    assert encoded.summary.switches > 0
    assert Path("in.smc").read_bytes() == encoded.data


@pytest.mark.parametrize("log", ["log.csv", "log.json"])
def test_encode_accepts_log_as_decider(smdc, log):
    smdc(f"encode in.wav a.smc --log {log}")
    smdc(f"encode in.wav b.smc --decider {log}")
    assert Path("a.smc").read_bytes() == Path("b.smc").read_bytes()


def test_classify_outputs_class_probabilities_and_plot(smdc):
    rows = list(csv.DictReader(io.StringIO(smdc("classify in.wav --format csv").out)))
    names = [name for name in rows[0] if name.startswith("p_")]
    assert len(names) == 4
    assert all(
        sum(float(row[name]) for name in names) == pytest.approx(1, abs=1e-3) for row in rows
    )
    assert (len(rows), rows[-1]["end_s"]) == (47, "3.0")
    shutil.copy("in.wav", "$a_b_c$.wav")  # must not be parsed as mathtext
    table = smdc("classify $a_b_c$.wav --offline --plot plot.svg").out
    assert all(name in table and name in Path("plot.svg").read_text() for name in names)


def test_help_does_not_import_numpy():
    script = f"""
import contextlib, sys
from codec.cli import main
for argv in [["--help"], *([name, "--help"] for name in {list(COMMANDS)})]:
    with contextlib.suppress(SystemExit):
        main(argv)
assert "numpy" not in sys.modules
"""
    captured = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert captured.count("usage: smdc") == 1 + len(COMMANDS)


def test_matplotlib_and_dask_are_imported_only_on_use():
    script = """
import sys
import codec.runner.classifying, codec.runner.segmenting
print(sorted({"matplotlib", "distributed", "joblib"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_report_compilation_prints_once(capsys):
    with report_compilation(quiet=False):
        assert njit(lambda: 1)() + njit(lambda: 2)() == 3
    assert capsys.readouterr().err.count("Compiling") == 1


def start_smdc(command_line, **options):
    codec.decode(codec.encode(CLIP, 16_000).data)  # fills the kernel cache for the child process
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*SMDC, *command_line.split()], **pipes | options)


def make_unsized_wav(samples):
    data = make_audio_file(samples)
    return data[:40] + b"\xff" * 4 + data[44:]


def test_pipeline_outputs_audio_before_end_of_input():
    with (
        start_smdc("encode - - -q") as encoder,
        start_smdc("decode - - -q", stdin=encoder.stdout) as decoder,
    ):
        encoder.stdin.write(make_unsized_wav(CLIP[:4000]))
        encoder.stdin.flush()
        first_bytes = decoder.stdout.read(80 + 2 * 2048)
        encoder.stdin.close()
        decoded, _ = soundfile.read(io.BytesIO(first_bytes + decoder.stdout.read()))
    assert (encoder.returncode, decoder.returncode) == (0, 0)
    expected, _ = codec.decode(codec.encode(CLIP[:4000], 16_000).data)
    assert np.allclose(decoded, expected, atol=2**-15)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_removes_temporary_files(signal_number):
    with start_smdc("encode - out.smc --log log.csv", preexec_fn=restore_default_sigint) as process:
        process.stdin.write(make_unsized_wav(CLIP))
        process.stdin.flush()
        while process.poll() is None and not any(f.stat().st_size for f in Path().glob(".smdc*")):
            time.sleep(0.01)
        process.send_signal(signal_number)
        assert (process.wait(), process.stderr.read()) == (130, b"smdc: interrupted\n")
    assert os.listdir() == ["in.wav"]


def test_interrupt_propagates_from_c_callback():
    script = """
import ctypes, signal, time
from codec.cli import interrupts
interrupts.install_handlers()
try:
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGTERM))()
    for _ in range(3000):
        time.sleep(0.01)
except KeyboardInterrupt:
    print("unwound")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("unwound\n", "")


@pytest.mark.parametrize("command_line", ["encode in.wav out.smc", "decode in.smc out.flac"])
def test_full_disk_removes_temporary_files(command_line):
    Path("in.smc").write_bytes(codec.encode(CLIP, 16_000).data)
    with start_smdc(
        command_line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))
    ) as process:
        stderr = process.communicate()[1].decode()
    assert (process.returncode, stderr.count("\n")) == (1, 1)
    assert command_line.split()[-1] in stderr
    assert sorted(os.listdir()) == ["in.smc", "in.wav"]


def test_broken_pipe_exits_without_message():
    with start_smdc("encode in.wav - --log log.csv") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
    assert os.listdir() == ["in.wav"]


def test_terminal_shows_progress_and_rejects_binary_output(smdc, monkeypatch):
    master_fd, slave_fd = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with (
        open(slave_fd, "w") as file,
        open(master_fd, "rb", 0) as display,
        monkeypatch.context() as patch,
    ):
        patch.setattr(sys, "stdout", file)
        assert "binary" in smdc("encode in.wav -", 1).err
        patch.setattr(sys, "stderr", file)
        smdc("encode in.wav")
        assert "━" in display.read(4096).decode(errors="replace")
