"""Initialises the encoder's records, and feeds its packet loop from a stream of samples."""

from typing import NamedTuple

import numpy as np

from codec.analysis.downmix import DownmixSignals
from codec.analysis.frames import Analyser
from codec.analysis.layer_input import LayerInputBuffer, LayerInputs
from codec.analysis.preprocessing import Preprocessor
from codec.bitstream.accounting import PACKET_LOG
from codec.bitstream.framing import (
    MAX_PACKET_BYTES,
    WIDEBAND_KHZ,
    Layout,
    get_delay_samples,
    get_key_interval,
    get_lookahead_frames,
    get_packet_samples,
)
from codec.bitstream.range_coder import CODER
from codec.core.packet import initialise_states
from codec.core.state import CORE_STATE
from codec.core.tables import load_default_tables
from codec.encoder.config import initialise_config
from codec.encoder.fec import configure_fec
from codec.encoder.layers.packet import initialise_layer_encoder, set_layer_rate
from codec.encoder.layers.tuning import load_default_tuning
from codec.encoder.mode_decision.registry import Decider, InLoopDecider
from codec.encoder.mode_decision.selection import DECISION_SCORES, initialise_decision
from codec.encoder.packet_loop import ENCODER, encode_packets
from codec.encoder.psychoacoustics.post_echo import configure_post_echo, set_input_end
from codec.encoder.rate_control.bit_reservoir import get_initial_reservoir_bits, set_rate
from codec.encoder.trial import SLOT_COUNT
from codec.encoder.tuning import DEFAULT_TUNING, Constants
from codec.layers.layer import initialise_layers
from smd.discriminator import get_analysis_version
from smd.dsp.jit import Bytes, Floats, Records
from smd.dsp.records import aligned_zeros
from smd.inputs import FRAME_SAMPLES, RATE_HZ

_NO_LAYER_INPUTS = LayerInputs()
_NO_SAMPLES = np.empty(0, np.float32)


class Packets(NamedTuple):
    payload: Bytes  # the packets, concatenated
    log: Records  # a PACKET_LOG record per packet
    cues: Records  # the decider's mode and scores per packet
    decoded: Floats  # what the core's decoder will output, at 16 kHz


class PacketEncoder:
    """Encodes a stream into packets. Any chunking of the input gives the same bytes.

    `kbps` includes `container_bits`, the mean that a container adds to each packet. Bare packets
    have none, and start with a table of contents (`has_toc`). `stereo` and `bandwidth_khz` add
    layers, which need a `Preprocessor`'s signals at `source_hz`. With `dtx`, a packet that need
    not be transmitted has no bytes.

    For studies at equal quality, `log2_nmrs` replaces the rate control with a value per packet,
    such as the column `coarseness` of another run's log. `tables`, the layers' `tuning` and the
    core's `constants` are for training.
    """

    def __init__(
        self,
        decider: Decider,
        *,
        kbps: float,
        low_delay: bool = False,
        cbr: bool = False,
        container_bits: float = 0.0,
        has_toc: bool = False,
        expected_loss: float = 0.0,
        dtx: bool = False,
        source_hz: int = RATE_HZ,
        stereo: bool = False,
        bandwidth_khz: float = WIDEBAND_KHZ,
        log2_nmrs: np.ndarray | None = None,
        tables: Records | None = None,
        tuning: Records | None = None,
        constants: Constants = DEFAULT_TUNING,
    ) -> None:
        self.layout = layout = Layout(low_delay, stereo, bandwidth_khz > WIDEBAND_KHZ)
        self.packet_samples = get_packet_samples(low_delay)
        self.delay_samples = get_delay_samples(low_delay)
        self._is_cbr, self._container_bits, self._has_toc = cbr, container_bits, has_toc
        self._layer_tuning = load_default_tuning() if tuning is None else tuning
        self._log2_nmrs = log2_nmrs
        self._frames_per_packet = self.packet_samples // FRAME_SAMPLES
        self._lookahead_frames = get_lookahead_frames(low_delay)
        self._analyser = Analyser(
            self._frames_per_packet, self._lookahead_frames, version=get_analysis_version(decider)
        )
        has_layers = layout.layer_delay_samples > 0
        self._layer_buffer = LayerInputBuffer(source_hz, layout) if has_layers else None
        self._pending_samples = _NO_SAMPLES  # held until the layers' input is ready too
        self._input_count = self._packet_count = 0

        self.tables = load_default_tables() if tables is None else tables
        self.states = aligned_zeros(SLOT_COUNT, CORE_STATE)
        initialise_states(self.states, low_delay, has_toc)
        self.coders = np.zeros(SLOT_COUNT, CODER)
        self.encoders = aligned_zeros(1, ENCODER)
        encoder, core = self.encoders[0], self.encoders[0]["core"]
        encoder["lookahead_frames"] = self._lookahead_frames
        encoder["key_interval"] = get_key_interval(low_delay)
        encoder["replays_log"] = log2_nmrs is not None
        encoder["layer_encoder"]["toc"] = layout.toc if has_toc else -1
        initialise_config(core["config"], constants, layout, cbr=cbr, dtx=dtx)
        if has_layers:
            initialise_layers(encoder["layers"], layout)
            layer_encoder = encoder["layer_encoder"]
            initialise_layer_encoder(layer_encoder, self._layer_tuning, layout, bandwidth_khz)
        self.set_rate_and_loss(kbps, expected_loss)
        if not has_toc:  # a call's first seconds must not exceed its rate
            payload_kbps = kbps - container_bits / self.packet_samples * RATE_HZ / 1000
            initial_bits = get_initial_reservoir_bits(payload_kbps, stereo)
            encoder["reservoir"]["reservoir_bits"] = initial_bits

        self._discriminator, no_cues = None, np.zeros(0, DECISION_SCORES)
        if isinstance(decider, InLoopDecider):
            initialise_decision(core["decision"], decider, low_delay=low_delay, cbr=cbr)
        else:
            self._discriminator = decider
            decider.reset(self._frames_per_packet)
            no_cues = decider.decide(self._analyser.push(_NO_SAMPLES))
        self._no_packets = Packets(
            np.zeros(0, np.uint8), np.zeros(0, PACKET_LOG), no_cues, _NO_SAMPLES
        )

    def set_rate_and_loss(self, kbps: float, expected_loss: float) -> None:
        """Apply `kbps` and the fraction `expected_loss` from the next packet on."""
        encoder, channel_kbps = self.encoders[0], kbps / (1 + self.layout.stereo)
        packet_bits = 1000 * kbps * self.packet_samples / RATE_HZ - self._container_bits
        self.packet_bytes = int(packet_bits / 8) if self._is_cbr else 0
        set_rate(encoder["reservoir"], packet_bits / self._frames_per_packet, self.packet_bytes)
        configure_fec(encoder["core"]["fec"], expected_loss, channel_kbps, self._has_toc)
        configure_post_echo(encoder["core"]["input"]["post_echo"], channel_kbps, self._is_cbr)
        set_layer_rate(encoder["layer_encoder"], self._layer_tuning, kbps, self.layout.low_delay)

    def push(self, samples: Floats, signals: DownmixSignals | None = None) -> Packets:
        """Return the packets that `samples`, the main channel at 16 kHz, completes.

        `samples` is contiguous float32. The layers take the preprocessor's `signals` for it.
        """
        self._input_count += len(samples)
        if self._layer_buffer and signals:
            self._layer_buffer.push(signals)
            pending = np.concatenate([self._pending_samples, samples])
            packet_count = self._packet_count + self._layer_buffer.ready_packet_count
            max_input_count = packet_count * self.packet_samples + self.delay_samples - 1
            usable_count = max(max_input_count - self._input_count + len(pending), 0)
            samples, self._pending_samples = pending[:usable_count], pending[usable_count:]
        return self._encode_samples(samples)

    def flush(self, preprocessor: Preprocessor | None = None) -> Packets:
        """End the stream, with what `preprocessor` still holds and then silence."""
        remaining = tail = _NO_SAMPLES
        if preprocessor:
            remaining, tail = preprocessor.flush(), preprocessor.tail
            if self._layer_buffer:
                self._layer_buffer.push(preprocessor.downmix_signals)
                self._layer_buffer.flush()
        length = self._input_count + len(remaining)
        post_echo = self.encoders[0]["core"]["input"]["post_echo"]
        set_input_end(post_echo, length - self._packet_count * self.packet_samples)
        layer_delay = self.layout.layer_delay_samples * bool(length)
        padding_count = layer_delay + -(length + layer_delay) % self.packet_samples
        padding_count += self.delay_samples - self.packet_samples
        padding = self._analyser.ending(length, padding_count, tail)
        return self._encode_samples(np.concatenate([self._pending_samples, remaining, padding]))

    def _encode_samples(self, samples: Floats) -> Packets:
        frames = self._analyser.push(samples)
        if not len(frames):
            return self._no_packets
        frame_count = len(frames) - self._lookahead_frames
        count = frame_count // self._frames_per_packet
        self._packet_count += count
        cues = scores = np.zeros(count, DECISION_SCORES)
        if self._discriminator is not None:
            cues = self._discriminator.decide(frames[:frame_count])
            scores["is_speech"] = cues["is_speech"]
        payload, log = np.empty(count * MAX_PACKET_BYTES, np.uint8), np.zeros(count, PACKET_LOG)
        if self._log2_nmrs is not None:
            log["coarseness"], self._log2_nmrs = np.split(self._log2_nmrs, [count])
        inputs = self._layer_buffer.pop_packets(count) if self._layer_buffer else _NO_LAYER_INPUTS
        decoded = np.empty(frame_count * FRAME_SAMPLES, np.float32)
        state = self.encoders, self.coders, self.tables, self.states
        size = encode_packets(*state, frames, *inputs, scores, payload, log, decoded)
        return Packets(payload[:size], log, cues, decoded)
