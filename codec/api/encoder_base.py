"""The base class of `Encoder` and `PacketSender`, which converts samples to packets."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from codec.analysis.preprocessing import Preprocessor
from codec.api.arguments import convert_to_array, validate_arguments
from codec.api.deciders import DeciderChoice, make_decider
from codec.api.label_decider import bind_to_recording, check_label_duration
from codec.api.packet_log import PacketLog
from codec.api.playback import get_playback_delay_s
from codec.api.settings import choose_settings
from codec.api.streaming import BLOCK_SAMPLES, StreamEndedError, get_total_delay_frames, split_input
from codec.bitstream.container.format import CrcPacket, Header, estimate_container_bits
from codec.bitstream.framing import get_delay_samples
from codec.encoder.packet_encoder import PacketEncoder, Packets
from codec.limits import (
    DEFAULT_DECIDER,
    check_bandwidth,
    check_expected_loss,
    check_kbps,
    check_rate,
)
from smd.discriminator import get_analysis_version
from smd.dsp.jit import Records
from smd.errors import InputError
from smd.inputs import RATE_HZ


class EncoderBase:
    _has_container: bool
    _dtx = False

    @validate_arguments()
    def __init__(
        self,
        rate: int,
        kbps: float | None = None,
        decider: DeciderChoice = DEFAULT_DECIDER,
        low_delay: bool = False,
        *,
        channels: int | None = None,
        bandwidth_khz: float | None = None,
        cbr: bool = False,
        expected_loss: float = 0,
        model: Path | str | None = None,
        stability: float | None = None,
        switch_penalty_db: float | None = None,
        keep_log: bool = False,
    ) -> None:
        if kbps is not None:
            check_kbps(kbps)
        check_expected_loss(expected_loss)
        if bandwidth_khz is not None:
            check_bandwidth(bandwidth_khz)
        if channels not in (None, 1, 2):
            raise InputError(f"channels must be 1, 2 or None, not {channels}")
        self.rate = check_rate(rate)
        self._requested_settings = kbps, channels and int(channels), bandwidth_khz
        self._expected_loss = float(expected_loss)
        self._low_delay, self._cbr = bool(low_delay), bool(cbr)
        unbound_decider = make_decider(
            decider, model=model, stability=stability, switch_penalty_db=switch_penalty_db
        )
        self._decider = bind_to_recording(unbound_decider, None, self.rate)
        self._keep_log = keep_log
        self.reset()

    def reset(self) -> None:
        """Begin a new stream with the same settings."""
        self.intake = Preprocessor(self.rate, get_analysis_version(self._decider))
        self._has_ended = False
        self._configure_stream(source_channels=1)

    def _configure_stream(self, source_channels: int) -> None:
        """Create the packet encoder: for mono at first, and again if the input is not mono."""
        kbps, channels, bandwidth_khz = choose_settings(
            self.rate, source_channels, self._low_delay and self._cbr, *self._requested_settings
        )
        self._source_channels, self._kbps = source_channels, kbps
        container_bits = estimate_container_bits(kbps, self._low_delay, self._cbr)
        self._packet_encoder = PacketEncoder(
            self._decider,
            kbps=kbps,
            low_delay=self._low_delay,
            cbr=self._cbr,
            container_bits=container_bits * self._has_container,
            has_toc=not self._has_container,
            expected_loss=self._expected_loss,
            dtx=self._dtx,
            source_hz=self.rate,
            stereo=channels == 2,
            bandwidth_khz=bandwidth_khz,
        )
        self.header = Header(
            self.rate,
            self._low_delay,
            int(self._packet_encoder.packet_bytes),
            channels,
            math.ceil(bandwidth_khz),
        )
        self._packet_log = PacketLog(self.header, has_container=self._has_container)
        if self._keep_log:
            empty_result = self._packet_encoder.push(np.empty(0, np.float32))
            self._packet_log.add(empty_result.log, empty_result.cues)

    @property
    def kbps(self) -> float:
        """The mean bit rate. A default is final once the first chunk has set the channel count."""
        return self._kbps

    @kbps.setter
    def kbps(self, kbps: float) -> None:
        self._set_rate_and_loss(kbps, self._expected_loss)
        self._requested_settings = self._kbps, *self._requested_settings[1:]

    @property
    def expected_loss(self) -> float:
        return self._expected_loss

    @expected_loss.setter
    def expected_loss(self, expected_loss: float) -> None:
        self._set_rate_and_loss(self._kbps, expected_loss)

    @validate_arguments()
    def _set_rate_and_loss(self, kbps: float, expected_loss: float) -> None:
        if self._has_container:
            raise InputError(
                "kbps and expected_loss are fixed; only a PacketSender can change them"
            )
        check_kbps(kbps)
        check_expected_loss(expected_loss)
        self._kbps, self._expected_loss = float(kbps), float(expected_loss)
        self._packet_encoder.set_rate_and_loss(self._kbps, self._expected_loss)

    @property
    def delay_samples(self) -> int:
        """The maximum end-to-end delay with a live decoder, in frames at the source's sample rate.

        Stereo increases it, so it is final once the first chunk has set the channel count.
        """
        delay_s = get_delay_samples(self._low_delay) / RATE_HZ
        delay_s += get_playback_delay_s(self.header.layout, self.rate)
        return get_total_delay_frames(delay_s, self.intake)

    def take_log(self) -> Records:
        """Return one log record per packet since the last call. Requires `keep_log=True`."""
        if not self._keep_log:
            raise InputError("there is no log; create the encoder with keep_log=True")
        return self._packet_log.take_records(ends_stream=self._has_ended)

    def _push(self, samples: ArrayLike) -> list[bytes]:
        if self._has_ended:
            raise StreamEndedError
        array = samples if type(samples) is np.ndarray else convert_to_array(samples)
        if array.ndim and len(array) > BLOCK_SAMPLES:  # bounds the layers' memory use
            return [packet for block in split_input(array) for packet in self._push(block)]
        main = self.intake.push(array)
        if self.intake.channels > self._source_channels:
            self._configure_stream(self.intake.channels)
        return self._split_payload(self._packet_encoder.push(main, self.intake.downmix_signals))

    def _flush(self) -> list[bytes]:
        if self._has_ended:
            raise StreamEndedError
        self._has_ended = True
        check_label_duration(self._decider, self.intake.duration_s)
        return self._split_payload(self._packet_encoder.flush(self.intake))

    def _split_payload(self, coded: Packets) -> list[bytes]:
        packet_count = len(coded.log)
        if not packet_count:
            return []
        if self._keep_log:
            self._packet_log.add(coded.log.copy(), coded.cues.copy())
        payload = coded.payload.tobytes()
        if packet_count == 1:
            return [CrcPacket(payload) if coded.log["has_crc"][0] else payload]
        end_offsets = (coded.log["bits"] // 8).cumsum().tolist()
        packets = [
            payload[start:end] for start, end in zip([0, *end_offsets], end_offsets, strict=False)
        ]
        for index in np.flatnonzero(coded.log["has_crc"]):
            packets[index] = CrcPacket(packets[index])
        return packets
