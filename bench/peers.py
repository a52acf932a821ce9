"""Opus and AMR-WB through ctypes, with their delay removed."""

import ctypes
import ctypes.util
from ctypes import c_void_p
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from codec.studies.opus import APPLICATION_AUDIO, OpusEncoder, load_libopus
from smd.dsp.jit import Floats
from smd.inputs import RATE_HZ

AMR_WB_KBPS = (6.6, 8.85, 12.65, 14.25, 15.85, 18.25, 19.85, 23.05, 23.85)
MAX_PACKET_BYTES = 1500
_RATE_TOLERANCE = 0.01  # relative
_SET_BITRATE, _SET_BANDWIDTH, _SET_VBR_CONSTRAINT, _GET_LOOKAHEAD = 4002, 4008, 4020, 4027
_SET_FEC, _SET_EXPECTED_LOSS, _SET_SIGNAL, _SET_PREDICTION_DISABLED = 4012, 4014, 4024, 4042
_APPLICATIONS = {"audio": APPLICATION_AUDIO, "VoIP": 2048}
_SIGNALS = {"auto": -1000, "voice": 3001, "music": 3002}
_WIDEBAND, FULL_BAND, ANY_BAND = 1103, 1105, -1000


class Opus(NamedTuple):
    """Complexity 10 and unconstrained variable rate."""

    rate_hz: int = RATE_HZ
    channels: int = 1
    frame_ms: int = 60
    bandwidth: int = _WIDEBAND
    expected_loss_percent: int = 0
    fec: bool = False
    application: str = "audio"
    signal: str = "auto"
    inter_frame_prediction: bool = True

    @property
    def frame_samples(self) -> int:
        return self.rate_hz * self.frame_ms // 1000

    def create_encoder(self, kbps: float) -> OpusEncoder:
        encoder = OpusEncoder(
            load_libopus(),
            _APPLICATIONS[self.application],
            rate_hz=self.rate_hz,
            channels=self.channels,
        )
        encoder.set(_SET_SIGNAL, _SIGNALS[self.signal])
        encoder.set(_SET_PREDICTION_DISABLED, not self.inter_frame_prediction)
        encoder.set(_SET_BITRATE, round(1000 * kbps))
        encoder.set(_SET_BANDWIDTH, self.bandwidth)
        encoder.set(_SET_VBR_CONSTRAINT, 0)
        encoder.set(_SET_EXPECTED_LOSS, self.expected_loss_percent)
        encoder.set(_SET_FEC, self.fec)
        return encoder

    def encode(self, samples: Floats, kbps: float) -> list[bytes]:
        encoder = self.create_encoder(kbps)
        padding = encoder.get(_GET_LOOKAHEAD)
        padding += -(len(samples) + padding) % self.frame_samples
        padded = np.pad(samples.ravel(), (0, padding * self.channels))
        frames = padded.reshape(-1, self.frame_samples, self.channels)
        return [encoder.encode(frame, MAX_PACKET_BYTES) for frame in frames]

    def decode(self, packets: list[bytes], overhead_only: bool = False) -> Floats:
        """Return interleaved samples. An empty packet is lost; with `fec`, the next one replaces
        it.

        With `overhead_only`, libopus rejects each call immediately, which times the calls alone.
        """
        opus, size = load_libopus(), 0 if overhead_only else self.frame_samples
        opus.opus_decoder_create.restype = c_void_p
        decoder = c_void_p(opus.opus_decoder_create(self.rate_hz, self.channels, None))
        out = np.empty((len(packets), self.frame_samples * self.channels), np.float32)
        addresses = range(out.ctypes.data, out.ctypes.data + out.nbytes, out.strides[0])
        for current, next_packet, address in zip(
            packets, [*packets[1:], b""], addresses, strict=True
        ):
            use_fec = self.fec and not current
            packet = next_packet if use_fec else current
            opus.opus_decode_float(decoder, packet, len(packet), c_void_p(address), size, use_fec)
        opus.opus_decoder_destroy(decoder)
        return out.ravel()[self.channels * self.create_encoder(16).get(_GET_LOOKAHEAD) :]

    def find_request_kbps(self, items: list[Floats], kbps: float) -> float:
        """Return the bitrate setting at which the mean payload of `items` is `kbps`."""
        seconds = sum(map(len, items)) / self.rate_hz

        def measure_ratio(request: float) -> float:
            size = sum(len(packet) for item in items for packet in self.encode(item, request))
            return 8 * size / seconds / 1000 / kbps

        request = kbps
        for _ in range(2):
            request /= measure_ratio(request)
        if abs(measure_ratio(request) - 1) < _RATE_TOLERANCE:
            return request
        # Near the rate at which Opus changes from SILK to CELT, those steps oscillate.
        return float(brentq(lambda each: measure_ratio(each) - 1, kbps / 2, 2 * kbps, xtol=0.02))


def round_trip_amr_wb(samples: Floats, kbps: float) -> tuple[Floats, float]:
    """Return the decoded samples at the highest mode up to `kbps`, and that mode's bitrate."""
    frame_samples, delay_samples = 320, 95
    mode = int(np.searchsorted(AMR_WB_KBPS, kbps, "right")) - 1
    encoder_library = ctypes.CDLL(ctypes.util.find_library("vo-amrwbenc"))
    decoder_library = ctypes.CDLL(ctypes.util.find_library("opencore-amrwb"))
    encoder_library.E_IF_init.restype = decoder_library.D_IF_init.restype = c_void_p
    encoder, decoder = c_void_p(encoder_library.E_IF_init()), c_void_p(decoder_library.D_IF_init())
    padded = np.pad(samples, (0, -len(samples) % frame_samples + frame_samples))
    pcm, packet = np.round(padded * 32767).astype(np.int16), ctypes.create_string_buffer(64)
    for frame in pcm.reshape(-1, frame_samples):
        encoder_library.E_IF_encode(encoder, mode, c_void_p(frame.ctypes.data), packet, 0)
        decoder_library.D_IF_decode(decoder, packet, c_void_p(frame.ctypes.data), 0)
    encoder_library.E_IF_exit(encoder)
    decoder_library.D_IF_exit(decoder)
    return pcm[delay_samples:].astype(np.float32) / 32767, AMR_WB_KBPS[mode]
