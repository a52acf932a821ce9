"""The packet decoder: the core, then each layer of the stream. Format 1 has no layers."""

import math

import numpy as np

from codec.bitstream.accounting import HEADER_CATEGORY, PACKET_LOG, log_bits
from codec.bitstream.container.format import FORMAT_VERSION
from codec.bitstream.framing import TOC_BITS, Layout, get_packet_samples
from codec.bitstream.range_coder import (
    CODER,
    code_bits,
    has_valid_checksum,
    is_terminated,
    set_bit_category,
    start_reading,
)
from codec.core.decoder import WORKSPACE, decode_core
from codec.core.noise import RANDOM_SIGNS, compute_packet_seed
from codec.core.packet import initialise_states
from codec.core.packet_types import INDEPENDENT, INDEPENDENT_FEC, KEY, is_cng_type
from codec.core.state import CORE_STATE, HISTORY_SAMPLES
from codec.core.tables import load_default_tables
from codec.layers.clipping import clip_samples, code_clip_level
from codec.layers.high_band import HIGH_BAND_STATE, render_high_band
from codec.layers.layer import (
    HIGH_BAND_LAYER,
    LAYER,
    STEREO_LAYER,
    has_fixed_overlap,
    initialise_layers,
)
from codec.layers.stereo import (
    DOWNMIX_BLOCK_SAMPLES,
    STEREO_STATE,
    code_downmix_weights,
    render_stereo,
)
from codec.layers.syntax import code_layer, finish_blocks, set_default_blocks, start_blocks
from codec.layers.synthesis import initialise_synthesis_state
from smd.dsp.extrapolation import EXTRAPOLATION_S, extrapolate_backwards
from smd.dsp.jit import Bytes, Floats, Ints, Record, Records, kernel
from smd.dsp.memory import alloc_floats, copy_array
from smd.dsp.records import aligned_zeros, make_record_dtype
from smd.dsp.vectors import fill_array
from smd.inputs import RATE_HZ, SEGMENT_SAMPLES

_EDGE_SAMPLES = round(EXTRAPOLATION_S * RATE_HZ)
_UNSTABLE_PEAK = 16
_DECODER = make_record_dtype(
    ("core", WORKSPACE),
    ("state", CORE_STATE),
    ("layers", LAYER, 2),
    ("stereo", STEREO_STATE),
    ("high_band", HIGH_BAND_STATE),
    ("coder", CODER),
    ("clip_level", np.float32),
    ("has_toc", np.bool_),
    ("has_started", np.bool_),
    ("packet_number", np.int64),
)


@kernel
def _parse_layers(decoder: Record, tables: Record, layers: Records, is_lost: bool) -> None:
    set_bit_category(decoder.coder, HEADER_CATEGORY)
    if decoder.has_toc and not is_lost:
        code_bits(decoder.coder, TOC_BITS, 0)
    if layers[STEREO_LAYER].channel_count + layers[HIGH_BAND_LAYER].channel_count:
        decoder.clip_level = math.inf if is_lost else code_clip_level(decoder.coder, tables, 0.0)
    weights = decoder.stereo.downmix_weights[
        : 2 * layers[STEREO_LAYER].packet_samples // DOWNMIX_BLOCK_SAMPLES
    ]
    if layers[STEREO_LAYER].channel_count and not is_lost:
        code_downmix_weights(decoder.coder, tables, weights)
    for n in range(len(weights) * is_lost):
        weights[n] = weights[-1]
    decoder.stereo.synthesis_state.is_synchronised &= not is_lost
    decoder.high_band.synthesis_state.is_synchronised &= not is_lost
    for layer in layers:
        if layer.channel_count:
            start_blocks(layer)
            if is_lost:
                set_default_blocks(layer)
            else:
                code_layer(decoder.coder, tables, layer)
            finish_blocks(layer)
    set_bit_category(decoder.coder, HEADER_CATEGORY)


@kernel
def _append_input(signal: Floats, samples: Floats, layer: Record) -> None:
    """Shift `signal` by one packet, keeping the layer's overlap, and append `samples`."""
    copy_array(signal, signal[layer.packet_samples : layer.packet_samples + layer.max_overlap])
    copy_array(signal[layer.max_overlap :], samples[: layer.packet_samples])


@kernel
def _extrapolate_start(signal: Floats, start: int) -> None:
    """Extrapolate `signal` backwards from index `start`. Resampling against zeros would click if a
    recording starts at full level."""
    edge = alloc_floats(_EDGE_SAMPLES)
    extrapolate_backwards(edge, signal[start : start + _EDGE_SAMPLES])
    fill_array(signal[:start], 0)
    copy_array(signal[max(start - _EDGE_SAMPLES, 0) :], edge[max(_EDGE_SAMPLES - start, 0) :])


@kernel
def _interleave_left_right(out: Floats, mid: Floats, side: Floats) -> None:
    for n in range(len(out) // 2):
        out[2 * n], out[2 * n + 1] = mid[n] + side[n], mid[n] - side[n]


@kernel
def _render_layers(decoder: Record, layers: Records, out: Floats) -> None:
    """Replace the core's output, at the start of `out`, with the output of all layers."""
    stereo, high = layers[STEREO_LAYER], layers[HIGH_BAND_LAYER]
    mid, side = alloc_floats(SEGMENT_SAMPLES), alloc_floats(SEGMENT_SAMPLES)
    copy_array(mid, out[: stereo.packet_samples])
    if stereo.channel_count:
        _append_input(decoder.stereo.main, mid, stereo)
        render_stereo(mid, side, decoder.stereo, stereo)
    if not high.channel_count:
        _interleave_left_right(out, mid, side)
        return
    stereo_delay = 0 if has_fixed_overlap(stereo) else stereo.max_overlap
    for channel, samples in enumerate((mid, side)):
        if has_fixed_overlap(stereo):
            copy_array(
                decoder.high_band.low_band[channel],
                samples[: high.max_overlap + high.packet_samples],
            )
        else:
            _append_input(decoder.high_band.low_band[channel], samples, high)
    for channel in range(0 if decoder.has_started else high.channel_count):
        _extrapolate_start(decoder.high_band.low_band[channel], high.max_overlap + stereo_delay)
    render_high_band(decoder.high_band, high)
    if stereo.channel_count:
        _interleave_left_right(out, decoder.high_band.full_band[0], decoder.high_band.full_band[1])
    else:
        copy_array(out, decoder.high_band.full_band[0][: len(out)])


@kernel
def _reseed_noise(decoder: Record) -> None:
    decoder.state.seed = compute_packet_seed(decoder.packet_number, 0)
    decoder.stereo.synthesis_state.seed = compute_packet_seed(decoder.packet_number, 1)
    decoder.high_band.synthesis_state.seed = compute_packet_seed(decoder.packet_number, 2)
    decoder.packet_number += 1


@kernel
def _seek_fec_payload(decoders: Records, tables: Record, next_packet: Bytes, out: Floats) -> bool:
    """Parse `next_packet`, which follows a lost one, with decoders[1]. Returns whether it has FEC;
    that decoder's range coder is then at the FEC payload."""
    copy_array(decoders[1:], decoders[:1])
    fec_parser = decoders[1]
    start_reading(fec_parser.coder, next_packet)
    _parse_layers(fec_parser, tables, fec_parser.layers[:], False)
    decode_core(fec_parser.core, fec_parser.coder, tables, fec_parser.state, False, out)
    return bool(fec_parser.state.packet.packet_type == INDEPENDENT_FEC)


@kernel
def _decode_packets(
    decoders: Records,
    table_array: Records,
    payload: Bytes,
    sizes: Ints,
    samples: Floats,
    log: Records,
) -> None:
    """The kernel of `PacketDecoder.decode`. It fills `samples` and `log`."""
    decoder = decoders[0]
    tables = table_array[0]
    offset = 0
    values_per_packet = len(samples) // max(len(sizes), 1)
    coder, state, layers = decoder.coder, decoder.state, decoder.layers[:]
    for index in range(len(sizes)):
        packet = payload[offset : offset + abs(sizes[index])]
        out = samples[index * values_per_packet : (index + 1) * values_per_packet]
        log_record = log[index]
        offset += len(packet)
        if not tables.is_format_1:  # whose noise generators run on across packets
            _reseed_noise(decoder)
        start_reading(coder, packet)
        is_lost = sizes[index] <= 0
        has_fec = sizes[index] < 0 and _seek_fec_payload(decoders, tables, packet, out)
        _parse_layers(decoder, tables, layers, is_lost)
        decode_core(
            decoder.core,
            decoders[int(has_fec)].coder,
            tables,
            state,
            is_lost and not has_fec,
            out,
        )
        decoder.stereo.synthesis_state.is_cng = decoder.high_band.synthesis_state.is_cng = (
            is_cng_type(state.packet.packet_type)
        )
        if layers[STEREO_LAYER].channel_count or layers[HIGH_BAND_LAYER].channel_count:
            _render_layers(decoder, layers, out)
            clip_samples(out, decoder.clip_level)
        decoder.has_started = True
        set_bit_category(coder, HEADER_CATEGORY)
        log_bits(
            log_record, coder, max(sizes[index], 0), state.packet.packet_type == INDEPENDENT_FEC
        )
        log_record.mode, log_record.switched = state.packet.mode, state.packet.switched
        log_record.coarseness = log_record.snr_db = log_record.weighted_snr_db = math.nan


@kernel
def _verify_packet(decoders: Records, table_array: Records, packet: Bytes) -> tuple[bool, bool]:
    decoder, tables, out = decoders[0], table_array[0], alloc_floats(SEGMENT_SAMPLES)
    coder, state = decoder.coder, decoder.state
    start_reading(coder, packet)
    _parse_layers(decoder, tables, decoder.layers[:], False)
    decode_core(decoder.core, coder, tables, state, False, out)
    has_valid_type = state.packet.packet_type > KEY  # the first two types occur only in files
    if state.packet.packet_type == INDEPENDENT_FEC:
        decode_core(decoder.core, coder, tables, state, False, out)
        has_valid_type = state.packet.packet_type == INDEPENDENT
    return has_valid_type and has_valid_checksum(coder), has_valid_type and is_terminated(coder)


class PacketDecoder:
    """Decodes each packet at once to `packet_frames` frames, delayed by `layout.delay_frames`.

    Any bytes are safe to decode. `has_toc` is true for bare packets, which start with their layout.
    """

    def __init__(
        self,
        layout: Layout,
        *,
        has_toc: bool = False,
        tables: Records | None = None,
        version: int = FORMAT_VERSION,
    ) -> None:
        self.packet_frames = layout.rate_factor * get_packet_samples(layout.low_delay)
        self._is_stereo = layout.stereo
        self._packet_values = self.packet_frames * (1 + layout.stereo)
        self._tables = load_default_tables(version) if tables is None else tables
        self._decoders = aligned_zeros(2, _DECODER)  # the second parses the next packet for FEC
        initialise_states(self._decoders["state"], layout.low_delay, has_toc)
        initialise_layers(self._decoders["layers"][0], layout)
        self._decoders["has_toc"] = has_toc
        initialise_synthesis_state(self._decoders["stereo"]["synthesis_state"])
        initialise_synthesis_state(self._decoders["high_band"]["synthesis_state"])

    @property
    def mode(self) -> int:
        """The mode of the latest packet."""
        return int(self._decoders["state"]["packet"]["mode"][0])

    @property
    def is_synchronised(self) -> bool:
        """Whether a key packet has arrived, with no loss since."""
        return bool(self._decoders["state"]["plc"]["is_synchronised"][0])

    @property
    def is_unstable(self) -> bool:
        """Whether the synthesis has diverged. On some pure tones, ACELP's pitch loop amplifies any
        error until it is clamped."""
        return bool(
            abs(self._decoders["state"]["synthesis"][0, :HISTORY_SAMPLES]).max() > _UNSTABLE_PEAK
        )

    def start_at(self, packet_number: int, *, after_noise: bool) -> None:
        """Start at key packet `packet_number`. With `after_noise` the history is loud noise, which
        shows how long the initial state affects the output."""
        self._decoders["packet_number"], state = packet_number, self._decoders["state"][0]
        for signal in state["synthesis"], state["acelp"]["excitation"]:
            signal[:HISTORY_SAMPLES] = after_noise * RANDOM_SIGNS[:HISTORY_SAMPLES]

    def decode(self, payload: Bytes, sizes: Ints) -> tuple[Floats, Records]:
        """Decode the packets concatenated in `payload`. Returns the samples, of shape (frames,) or
        (frames, 2), and a PACKET_LOG array.

        An entry of 0 in `sizes` marks a lost packet. So does a negative one, whose magnitude is the
        size of the next packet, supplied in its place for FEC.
        """
        samples = np.empty(len(sizes) * self._packet_values, np.float32)
        log = np.zeros(len(sizes), PACKET_LOG)
        if not payload.flags.writeable:  # or numba would compile everything a second time
            payload = payload.copy()
        _decode_packets(self._decoders, self._tables, payload, sizes, samples, log)
        return samples.reshape(-1, 2) if self._is_stereo else samples, log

    def verify_packet(self, packet: Bytes) -> tuple[bool, bool]:
        """Parse a bare packet. Returns whether it ends validly with a checksum, and without one.

        The result does not depend on earlier packets. This decoder's state is then invalid for
        playback.
        """
        return _verify_packet(self._decoders, self._tables, packet)
