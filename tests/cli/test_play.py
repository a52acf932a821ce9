"""`smdc play` on real ALSA and PulseAudio devices, which these tests set up for themselves."""

import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from ctypes.util import find_library
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from support import SMDC, read_programme, read_stereo_programme, restore_default_sigint

import codec

needs_alsa = pytest.mark.skipif(not find_library("asound"), reason="no ALSA")


@pytest.fixture(autouse=True)
def no_devices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("alsa.conf").touch()
    monkeypatch.setenv("ALSA_CONFIG_PATH", str(tmp_path / "alsa.conf"))
    monkeypatch.setenv("PULSE_SERVER", f"unix:{tmp_path}/none")
    for name in "HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME":
        monkeypatch.setenv(name, str(tmp_path))
    Path("my show.smc").write_bytes(codec.encode(read_programme(0, 20), 16_000).data)


@pytest.fixture
def pulse_server(monkeypatch):
    """A server with one null sink, which consumes audio in real time."""
    if not (shutil.which("pulseaudio") and shutil.which("parec")):
        pytest.skip("no PulseAudio")
    with TemporaryDirectory() as directory:  # a socket's path must be short
        socket = Path(directory, "socket")
        monkeypatch.setenv("PULSE_SERVER", f"unix:{socket}")
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={directory}/none")
        monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", f"unix:path={directory}/none")
        modules = (
            "module-null-sink rate=16000 channels=1 format=float32le norewinds=1",
            f"module-native-protocol-unix auth-anonymous=1 socket={socket}",
        )
        options = "-n", "--exit-idle-time=-1", "--use-pid-file=no", "--realtime=no"
        command = ["pulseaudio", *options, *(f"--load={module}" for module in modules)]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
            while not socket.exists():
                assert server.poll() is None
                time.sleep(0.02)
            yield server
            server.kill()


def run_play(*argv, **options):
    return subprocess.run([*SMDC, "play", *argv], capture_output=True, timeout=200, **options)


@contextmanager
def start_player(stderr=subprocess.PIPE):
    command = [*SMDC, "play", "my show.smc", "--start", "1"]
    with subprocess.Popen(command, stderr=stderr, preexec_fn=restore_default_sigint) as player:
        try:
            yield player
        finally:
            player.kill()


@needs_alsa
@pytest.mark.parametrize("is_stereo_pipe", [False, True])
def test_play_sends_exact_samples_to_alsa(is_stereo_pipe):
    Path("alsa.conf").write_text(
        'pcm.default { type file file "recorded" slave.pcm { type null } }'
    )
    if is_stereo_pipe:
        data = codec.encode(read_stereo_programme(3, 5), 44_100).data
        result, expected = run_play("-", input=data), codec.decode(data)[0].ravel()
    else:
        result = run_play("my show.smc", "--start", "0:02", "--end", "9")
        expected = codec.decode("my show.smc", 2, 9)[0]
        first, *_, switch, last = result.stderr.decode().splitlines()
        assert re.fullmatch(r"0:02.\d / 0:20.0  ACELP", first)
        assert re.fullmatch(r"0:0[56].\d / 0:20.0  MDCT", switch)
        assert last == "0:09.0 / 0:20.0  MDCT"
    assert result.returncode == 0, result.stderr
    assert np.array_equal(np.trim_zeros(np.fromfile("recorded", "f")), np.trim_zeros(expected))


def test_play_sends_all_samples_to_pulseaudio(pulse_server):
    record_command = [
        "parec",
        "-d",
        "null.monitor",
        "--format=float32le",
        "--rate=16000",
        "--channels=1",
    ]
    with (
        open("recorded", "wb") as file,
        subprocess.Popen([*record_command, "--latency-msec=20"], stdout=file) as recorder,
    ):
        try:
            result = run_play("my show.smc", "--start", "6", "--end", "7", "--quiet")
            time.sleep(0.2)
        finally:
            recorder.terminate()
    assert (result.returncode, result.stderr) == (0, b"")
    recorded, expected = np.fromfile("recorded", "f"), codec.decode("my show.smc", 6, 7)[0]
    assert np.array_equal(
        recorded[recorded != 0], expected[expected != 0]
    )  # a busy machine may underrun


def test_play_stops_on_sigint(pulse_server):
    master_fd, slave_fd = pty.openpty()
    with start_player(slave_fd) as player:
        os.close(slave_fd)
        terminal_output = b""
        while b"\r0:01.5" not in terminal_output and terminal_output.count(b"\r0:0") < 8:
            terminal_output += os.read(master_fd, 999)
        player.send_signal(signal.SIGINT)
        assert player.wait(timeout=10) == 130
    terminal_output += os.read(master_fd, 9_999)
    assert re.search(rb"(\r0:0\d.\d / 0:20.0  ACELP )+\r\nsmdc: interrupted\r\n\Z", terminal_output)


def test_play_fails_when_device_disconnects(pulse_server):
    with start_player() as player:
        while b"ACELP" not in (line := player.stderr.readline()):
            assert line
        pulse_server.kill()
        assert player.wait(timeout=15) == 1
        assert b"the audio device has stopped" in player.stderr.read()


@needs_alsa
def test_play_without_device_suggests_valid_pipeline():
    result = run_play("my show.smc", "--start", "0:19")
    [line] = result.stderr.decode().splitlines()
    assert (result.returncode, "no audio device" in line) == (1, True)
    argv = shlex.split(re.search(r": smdc (decode .*) \| aplay", line)[1])
    assert len(subprocess.check_output([*SMDC, *argv])) == 80 + 2 * 16_000
