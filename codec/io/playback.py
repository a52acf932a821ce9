"""Plays samples on the default audio device."""

import os
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from queue import Empty, Full, Queue

import miniaudio
import numpy as np

from smd.dsp.jit import Floats
from smd.errors import InputError

# By default, miniaudio falls back on a null device that discards the audio.
_BACKENDS = ("WASAPI", "COREAUDIO", "SNDIO", "AUDIO4", "OSS", "PULSEAUDIO", "ALSA")
_PERIOD_MS, _PERIOD_COUNT = 50, 3
_MAX_QUEUED_BLOCKS = 3
_POLL_INTERVAL_S, _TIMEOUT_S = 0.05, 5


class NoDeviceError(InputError):
    pass


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """Discard file descriptor 2, where ALSA prints several lines for each missing device."""
    sys.stderr.flush()
    saved_descriptor = os.dup(2)
    with open(os.devnull, "wb") as null_file:
        os.dup2(null_file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved_descriptor, 2)
        os.close(saved_descriptor)


class AudioPlayer:
    """The device's thread reads from a bounded queue, so `play` blocks at the playback rate."""

    def __init__(self, rate_hz: int, channel_count: int) -> None:
        # `label` is that of the last block passed to the device.
        self.played_frame_count, self.label = 0, ""
        self._blocks: Queue[tuple[Floats, str] | None] = Queue(_MAX_QUEUED_BLOCKS)
        self._rate_hz, self._channel_count = rate_hz, channel_count
        self._is_done = threading.Event()
        try:
            with _suppress_stderr():
                self._device = miniaudio.PlaybackDevice(
                    miniaudio.SampleFormat.FLOAT32,
                    channel_count,
                    rate_hz,
                    _PERIOD_MS,
                    callback_periods=_PERIOD_COUNT,
                    backends=[miniaudio.Backend[name] for name in _BACKENDS],
                    app_name="smdc",
                )
                next(callback := self._generate_buffers())
                self._device.start(callback)
        except miniaudio.MiniaudioError:
            raise NoDeviceError("no audio device could be opened") from None

    def play(self, samples: Floats, label: str) -> None:
        self._enqueue_block((samples, label))

    def finish(self) -> None:
        """Wait for the end of playback. Trailing silence flushes the device's buffer."""
        frame_count = (_PERIOD_COUNT + 2) * _PERIOD_MS * self._rate_hz // 1000
        self._enqueue_block((np.zeros((frame_count, self._channel_count), np.float32), ""))
        self._enqueue_block(None)
        for _ in self._iter_polls():
            if self._is_done.wait(_POLL_INTERVAL_S):
                return

    def close(self) -> None:
        self._is_done.set()
        self._device.close()

    def _enqueue_block(self, item: tuple[Floats, str] | None) -> None:
        for _ in self._iter_polls():
            with suppress(Full):
                return self._blocks.put(item, timeout=_POLL_INTERVAL_S)

    def _iter_polls(self) -> Iterator[int]:
        """Yield once per poll, and raise on timeout: miniaudio can miss a device's removal."""
        yield from takewhile(
            lambda _: self._device.running, range(round(_TIMEOUT_S / _POLL_INTERVAL_S))
        )
        raise InputError("the audio device has stopped")

    def _generate_buffers(self) -> Generator[bytes, int]:
        """The device callback: receives a frame count, and yields up to that many frames.

        miniaudio pads a short result with silence.
        """
        frame_bytes, pending = 4 * self._channel_count, b""
        requested_frames = yield b""
        while not self._device.running:  # `start` blocks until the first callback returns
            requested_frames = yield b""
        while True:
            while len(pending) < requested_frames * frame_bytes and not self._is_done.is_set():
                with suppress(Empty):
                    if item := self._blocks.get(timeout=_POLL_INTERVAL_S):
                        pending, self.label = pending + item[0].tobytes(), item[1]
                    else:
                        self._is_done.set()
            output, pending = (
                pending[: requested_frames * frame_bytes],
                pending[requested_frames * frame_bytes :],
            )
            self.played_frame_count += len(output) // frame_bytes
            requested_frames = yield output
