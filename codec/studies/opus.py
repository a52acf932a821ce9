"""ctypes bindings to libopus, a baseline for measurements. The codec does not depend on it."""

import ctypes
import ctypes.util
import os
import weakref
from ctypes import POINTER, byref, c_char_p, c_int, c_void_p
from functools import cache
from typing import Any

import numpy as np

from smd.dsp.jit import Floats, Records
from smd.errors import InputError
from smd.evaluation.trials import Flags
from smd.inputs import FRAME_SAMPLES, LOOKAHEAD_SAMPLES, RATE_HZ

LIBRARY_VARIABLE = "SMDC_LIBOPUS"
OPUS, OPUS_ENCODER = OPUS_DECIDERS = ("opus", "opus-encoder")
APPLICATION_AUDIO = 2049
SET_BITRATE = 4002
SET_COMPLEXITY = 4010
CLASSIFIER_HOP_SAMPLES = 320
_ENCODER_BPS = 24_400  # a rate at which Opus uses both SILK and CELT
_MAX_PACKET_BYTES = 1275
_GET_VOICE_RATIO = 11019  # 100 x (1 - the probability of music), or -1 in leading silence
# The return type, then the argument types. The last argument of opus_encoder_ctl is variadic.
_SIGNATURES: dict[str, list[Any]] = {
    "opus_get_version_string": [c_char_p],
    "opus_encoder_create": [c_void_p, c_int, c_int, c_int, POINTER(c_int)],
    "opus_encoder_destroy": [None, c_void_p],
    "opus_encoder_ctl": [c_int, c_void_p, c_int],
    "opus_encode_float": [c_int, c_void_p, c_void_p, c_int, c_void_p, c_int],
}


def find_libopus() -> str | None:
    """The library that SMDC_LIBOPUS names, or else the system's, if it has one."""
    return os.environ.get(LIBRARY_VARIABLE) or ctypes.util.find_library("opus")


@cache
def load_libopus(name: str | None = None) -> ctypes.CDLL:
    name = name or find_libopus()
    if name is None:
        raise InputError(f"libopus is not installed; install it, or name it in {LIBRARY_VARIABLE}")
    try:
        library = ctypes.CDLL(name)
        for function, (result, *arguments) in _SIGNATURES.items():
            getattr(library, function).restype = result
            getattr(library, function).argtypes = arguments
    except (OSError, AttributeError) as error:
        raise InputError(f"cannot load {name} as libopus: {error}") from None
    return library


def get_opus_version(library: ctypes.CDLL) -> str:
    return str(library.opus_get_version_string().decode().removeprefix("libopus "))


def _check_status(status: int) -> int:
    if status < 0:
        raise InputError(f"libopus returned error code {status}")
    return status


class OpusEncoder:
    """A libopus encoder at maximum complexity. `set` and `get` call opus_encoder_ctl."""

    def __init__(
        self,
        library: ctypes.CDLL,
        application: int = APPLICATION_AUDIO,
        *,
        rate_hz: int = RATE_HZ,
        channels: int = 1,
    ) -> None:
        status = c_int()
        self._library = library
        self.state = library.opus_encoder_create(rate_hz, channels, application, byref(status))
        _check_status(status.value)
        weakref.finalize(self, library.opus_encoder_destroy, self.state)
        self.set(SET_COMPLEXITY, 10)

    def set(self, request: int, value: int) -> None:
        _check_status(self._library.opus_encoder_ctl(self.state, request, c_int(value)))

    def get(self, request: int) -> int:
        value = c_int()
        _check_status(self._library.opus_encoder_ctl(self.state, request, byref(value)))
        return value.value

    def encode(self, frame: Floats, max_bytes: int) -> bytes:
        """Encode one `frame`: contiguous float32, of a length that Opus supports."""
        packet = ctypes.create_string_buffer(max_bytes)
        arguments = frame.ctypes.data, len(frame), packet, max_bytes
        size = _check_status(self._library.opus_encode_float(self.state, *arguments))
        return packet.raw[:size]


class OpusClassifier:
    """Opus's speech/music classifier. With a 2-byte packet limit, the encoder only analyses.

    An encoder that produces real packets adds hysteresis: it reads a bound on the probability that
    favours its current mode. `kind` "opus-encoder" selects that.
    """

    def __init__(self, library: ctypes.CDLL, kind: str = OPUS) -> None:
        self._encoder, self._max_bytes = OpusEncoder(library), 2
        if kind == OPUS_ENCODER:
            self._encoder.set(SET_BITRATE, _ENCODER_BPS)
            self._max_bytes = _MAX_PACKET_BYTES

    def push(self, samples: Floats) -> Flags:
        """Return is_speech for each complete 20 ms of 16 kHz `samples`.

        The remainder is dropped.
        """
        is_speech = np.empty(len(samples) // CLASSIFIER_HOP_SAMPLES, bool)
        framed = np.ascontiguousarray(
            samples[: len(is_speech) * CLASSIFIER_HOP_SAMPLES], np.float32
        )
        for index, frame in enumerate(framed.reshape(-1, CLASSIFIER_HOP_SAMPLES)):
            self._encoder.encode(frame, self._max_bytes)
            is_speech[index] = self._encoder.get(_GET_VOICE_RATIO) > 50
        return is_speech


class OpusDecider:
    """OpusClassifier as a decider. Each decision is its last one within the codec's look-ahead."""

    def __init__(self, kind: str) -> None:
        self.kind, self.version = (
            kind,
            get_opus_version(load_libopus()),
        )  # part of the cache key

    def reset(self, frames_per_decision: int) -> None:
        self._classifier = OpusClassifier(load_libopus(), self.kind)
        self._frames_per_decision = frames_per_decision
        self._pending: Floats | None = None
        self._is_speech = False

    def decide(self, frames: Records) -> Records:
        decisions = np.empty(len(frames) // self._frames_per_decision, [("is_speech", bool)])
        frame_samples = frames["samples"]
        if self._pending is None and len(frames):
            self._pending = frame_samples[0, :LOOKAHEAD_SAMPLES]
        decision_samples = self._frames_per_decision * FRAME_SAMPLES
        for index, new_samples in enumerate(
            frame_samples[:, LOOKAHEAD_SAMPLES:].reshape(-1, decision_samples)
        ):
            samples = np.concatenate([self._pending, new_samples])
            is_speech = self._classifier.push(samples)
            self._pending = samples[len(is_speech) * CLASSIFIER_HOP_SAMPLES :]
            decisions[index] = self._is_speech = (
                is_speech[-1] if len(is_speech) else self._is_speech
            )
        return decisions
