"""Pipes ten hours of 48 kHz stereo through encode and decode, and prints their peak memory."""

import os
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import soundfile

HOURS, SMDC = 10, [sys.executable, "-m", "codec.cli"]
SAMPLE = Path(__file__).parents[1] / "samples/stereo-programme.flac"
_HEADER_BYTES, _UNKNOWN_SIZE = 44, b"\xff" * 4


def main() -> None:
    samples, rate = soundfile.read(SAMPLE, dtype="int16")
    soundfile.write(wav := BytesIO(), samples, rate, format="WAV")
    header, pcm = wav.getvalue()[:_HEADER_BYTES], wav.getvalue()[_HEADER_BYTES:]
    pipe, repeat_count = subprocess.PIPE, round(HOURS * 3600 * rate / len(samples))
    encoder = subprocess.Popen([*SMDC, "encode", "-", "-", "-q"], stdin=pipe, stdout=pipe)
    decoder = subprocess.Popen([*SMDC, "decode", "-", "-", "-q"], stdin=encoder.stdout, stdout=pipe)
    counter = subprocess.Popen(["wc", "-c"], stdin=decoder.stdout, stdout=pipe)
    with encoder.stdin as source:
        source.write(header[:4] + _UNKNOWN_SIZE + header[8:-4] + _UNKNOWN_SIZE)
        for _ in range(repeat_count):
            source.write(pcm)
    for name, process in ("encode", encoder), ("decode", decoder):
        _, status, usage = os.wait4(process.pid, 0)
        print(f"{name}: status {status}, {usage.ru_utime:.0f} s, {usage.ru_maxrss // 1024} MB")
    print(f"{int(counter.stdout.read()) - repeat_count * len(pcm)} bytes more than the samples")


if __name__ == "__main__":
    main()
