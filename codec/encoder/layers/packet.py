"""The layers' part of a packet. It is encoded before the core, and from the input alone, so it
is the same whichever mode the core takes."""

import math

import numpy as np

from codec.bitstream.accounting import COST_PER_BIT, HEADER_CATEGORY
from codec.bitstream.framing import ACELP, TOC_BITS, Layout
from codec.bitstream.range_coder import code_bits, reserve_checksum, set_bit_category, start_writing
from codec.core.packet_types import is_key_type
from codec.encoder.dc_shelf import REMOVING_GAIN, RESTORING_GAIN, apply_dc_shelf
from codec.encoder.layers.masking import LAYER_INPUT, Signals, compute_layer_masking
from codec.encoder.layers.quantiser import quantise_layer
from codec.encoder.psychoacoustics.masking import NMR_STEP_COUNT
from codec.layers.clipping import code_clip_level
from codec.layers.layer import (
    BAND_COUNTS,
    BAND_EDGES,
    HIGH_BAND_LAYER,
    LAYER_ABSENT,
    LAYER_KEY,
    LAYER_PREDICTED,
    STEREO_LAYER,
    get_rate_factor,
)
from codec.layers.stereo import DOWNMIX_BLOCK_SAMPLES, code_downmix_weights
from codec.layers.syntax import code_layer, finish_blocks
from smd.dsp.jit import Floats, Record, Records, kernel
from smd.dsp.lanes import LANES, reduce_argmax, reduce_sum, splat
from smd.dsp.memory import alloc_floats, copy_array, load
from smd.dsp.records import make_record_dtype
from smd.dsp.vectors import add_scaled, dot
from smd.inputs import FRAME_SAMPLES, RATE_HZ, SEGMENT_SAMPLES

_DB_PER_LOG2 = 10 * math.log10(2)
_USUAL_LOG_LOUDNESS, _USUAL_LOG2_NMR = -7.0, -8.0  # where the relative NMR is 0
_LEVEL_POWERS = (0.76, 0.62)  # by mode: the exponent with which the core's noise follows the level
_FRAME_OVER_PACKET_DB = 1.5  # the VAD's levels are those of each packet's loudest frame
# A packet further under the passage lowers the floor, though not to 16-bit rounding noise.
_FLOOR_MARGIN_DB, _MIN_FLOOR_REFERENCE_DB = 20.0, -33.0
_CNG_FLOOR_GAIN = 2.0**-7  # nothing masks the top band of comfort noise
_MIN_CORE_BITS, _MIN_CORE_FRACTION = (56, 104), 0.35  # the second bits are for a key packet
_MAX_TRIALS = 6
_FLAT_TOP_RATIO = 0.7  # a typical magnitude over the peak: 0.45 for noise, 1 for a square wave
_CLIP_HEADROOM = 1.4
_FIRST_PACKET_NMR_OFFSET = -4.0  # as in the core: a cut recording must start without a click
# Under these rates, by framing, a side scores best as weights alone, unless it dwarfs the main.
_MIN_RESIDUAL_KBPS, _LOW_RATE_SIDE_FLOOR = (19.0, 22.0), 6.0

LAYER_ENCODER = make_record_dtype(
    ("inputs", LAYER_INPUT, 2),  # by layer
    ("low_band_history", np.float32, (2, SEGMENT_SAMPLES // 2)),  # by channel
    ("dc_shelf_states", np.float32, 2),
    ("nmr_offsets", np.float32, 2),  # by layer: the relative NMR minus log2 NMR
    ("peak", np.float32),
    ("clip_level", np.float32),
    ("toc", np.int64),  # -1 in a container
    ("is_key_pending", np.bool_),
)


def initialise_layer_encoder(
    encoder: Record, tuning: Records, layout: Layout, bandwidth_khz: float
) -> None:
    """Fill a zeroed LAYER_ENCODER. `tuning` has a record for each layer."""
    inputs, overlaps = encoder["inputs"], np.array(layout.max_overlaps)
    inputs["tuning"] = tuning
    inputs["delay_samples"] = (overlaps[0], layout.layer_delay_samples) - overlaps // 2
    edges = BAND_EDGES[HIGH_BAND_LAYER, : BAND_COUNTS[HIGH_BAND_LAYER] + 1]
    edges_khz = edges * RATE_HZ / 2000 / SEGMENT_SAMPLES
    centres_khz = (edges_khz[:-1] + edges_khz[1:]) / 2
    inputs["band_count"][HIGH_BAND_LAYER] = np.count_nonzero(centres_khz < bandwidth_khz)


def set_layer_rate(encoder: Record, tuning: Records, kbps: float, low_delay: bool) -> None:
    is_low_rate = kbps < _MIN_RESIDUAL_KBPS[low_delay]
    side_floor = _LOW_RATE_SIDE_FLOOR if is_low_rate else tuning["side_floor"]
    encoder["inputs"]["tuning"]["side_floor"] = side_floor


@kernel
def _load_low_band(signals: Floats, encoder: Record, layer: Record, frames: Records) -> None:
    """Complete `signals`, of shape (2, samples). The side is predicted from the core's output, so
    the main channel is the core's input, and both get the same DC filter."""
    overlap, length, states = layer.max_overlap, layer.packet_samples, encoder.dc_shelf_states
    for k in range(len(frames)):
        copy_array(signals[0][overlap + k * FRAME_SAMPLES :], frames[k].samples)
    for channel, gain in enumerate((RESTORING_GAIN, REMOVING_GAIN)):
        signal, history = signals[channel], encoder.low_band_history[channel]
        new_samples = signal[overlap : length + overlap + overlap // 2]
        states[channel] = apply_dc_shelf(new_samples, length, states[channel], gain)
        copy_array(signal, history[:overlap])
        copy_array(history, signal[length : length + overlap])


@kernel
def _measure_peaks(encoder: Record, signals: Signals, count: int) -> None:
    """Set the peak and the clip level from the louder channel of the first `count` samples."""
    peaks = squares = cubes = splat(0)
    for n in range(0, count, LANES):
        louder = abs(load(signals[0], n)) + abs(load(signals[1], n))
        peaks = max(louder, peaks)
        squares += louder * louder
        cubes += louder * louder * louder
    encoder.peak = peaks[reduce_argmax(peaks)]
    is_flat = reduce_sum(cubes) > _FLAT_TOP_RATIO * encoder.peak * reduce_sum(squares) + 1e-20
    encoder.clip_level = _CLIP_HEADROOM * encoder.peak if is_flat else math.inf


@kernel
def load_layer_input(
    encoder: Record,
    layers: Records,
    packet_input: Record,
    source: Record,
    high: Signals,
    frames: Records,
) -> None:
    """Complete `source`, and extend `packet_input.level_db` to the whole band and both channels."""
    by_layer = (source.low_band[0], source.low_band[1]), high
    if layers[STEREO_LAYER].channel_count:
        _load_low_band(source.low_band, encoder, layers[STEREO_LAYER], frames)
    widest = layers[HIGH_BAND_LAYER if layers[HIGH_BAND_LAYER].channel_count else STEREO_LAYER]
    signals, count = by_layer[widest.layer_id], get_rate_factor(widest) * widest.packet_samples
    _measure_peaks(encoder, signals, count)
    start = get_rate_factor(widest) * widest.max_overlap
    main, side = signals[0][start:], signals[1][start:]
    energy = dot(main[:count], main) + dot(side[:count], side)
    packet_input.level_db = max(packet_input.level_db, 10 * math.log10(energy / count + 1e-20))


@kernel
def compute_layers_masking(
    encoder: Record, layers: Records, packet_input: Record, source: Record, high: Signals, mode: int
) -> None:
    """Add the layers to `packet_input.total_entropy_bits`. `mode` is the core's likely mode."""
    by_layer = (source.low_band[0], source.low_band[1]), high
    loudness_db = packet_input.vad.passage_db - _FRAME_OVER_PACKET_DB
    floor_db = max(packet_input.level_db + _FLOOR_MARGIN_DB, _MIN_FLOOR_REFERENCE_DB)
    log_loudness, log_floor = loudness_db / _DB_PER_LOG2, min(loudness_db, floor_db) / _DB_PER_LOG2
    level_offset = (1 - _LEVEL_POWERS[mode]) * (log_loudness - _USUAL_LOG_LOUDNESS)
    entropy_bits, post_echo = alloc_floats(NMR_STEP_COUNT), packet_input.post_echo
    for layer in layers:
        if layer.channel_count:
            layer_input, signals = encoder.inputs[layer.layer_id], by_layer[layer.layer_id]
            layer_input.log_loudness = log_loudness
            layer_input.floor = 2 ** (log_floor + layer_input.tuning.floor)
            mode_offset = layer_input.tuning.speech_offset * (mode == ACELP)
            offset = mode_offset - level_offset - _USUAL_LOG2_NMR
            encoder.nmr_offsets[layer.layer_id] = offset
            compute_layer_masking(entropy_bits, layer_input, layer, signals, offset, post_echo)
    packets_per_frame = FRAME_SAMPLES / layers[STEREO_LAYER].packet_samples
    add_scaled(packet_input.total_entropy_bits, packets_per_frame, entropy_bits)


@kernel
def _write_layers(
    coder: Record,
    tables: Record,
    encoder: Record,
    layers: Records,
    source: Record,
    coding_type: int,
) -> None:
    """Start the packet in `coder`, and write all that precedes the core."""
    start_writing(coder)
    if encoder.toc >= 0:
        code_bits(coder, TOC_BITS, encoder.toc)
        reserve_checksum(coder)
    if layers[STEREO_LAYER].channel_count + layers[HIGH_BAND_LAYER].channel_count:
        code_clip_level(coder, tables, encoder.clip_level)
    if layers[STEREO_LAYER].channel_count:
        weight_count = 2 * layers[STEREO_LAYER].packet_samples // DOWNMIX_BLOCK_SAMPLES
        code_downmix_weights(coder, tables, source.downmix_weights[:weight_count])
    for layer in layers:
        if layer.channel_count:
            layer.coding_type = coding_type
            if coding_type != LAYER_ABSENT:
                quantise_layer(encoder.inputs[layer.layer_id], tables, layer)
            code_layer(coder, tables, layer)
    set_bit_category(coder, HEADER_CATEGORY)


@kernel
def encode_layers(
    coder: Record, tables: Record, encoder: Record, layers: Records, core: Record, source: Record
) -> None:
    """Encode at the target NMR of `core.trial`, or at the lowest that leaves the core its part of
    the budget. If none does, the layers are absent, and their key packet is postponed."""
    trial, is_cng, is_first = core.trial, core.input.vad.is_cng, core.input.is_first
    inputs, log2_nmr = encoder.inputs, float(trial.target_log2_nmr)
    encoder.is_key_pending |= is_key_type(trial.packet_type)
    core_bits = _MIN_CORE_BITS[int(is_key_type(trial.packet_type) and not is_cng)]
    max_bits = trial.max_bits - max(core_bits, _MIN_CORE_FRACTION * trial.max_bits)
    # The high band replaces the stereo layer's top band, which only an abrupt start needs.
    is_replaced = layers[HIGH_BAND_LAYER].channel_count > 0 and not is_first
    inputs[STEREO_LAYER].band_count = BAND_COUNTS[STEREO_LAYER] - is_replaced
    for layer_input in inputs:
        layer_input.is_cng, layer_input.floor = is_cng, layer_input.floor * _CNG_FLOOR_GAIN**is_cng
    for attempt in range(_MAX_TRIALS * core.cng.is_held, _MAX_TRIALS + 1):
        coding_type = LAYER_KEY if encoder.is_key_pending else LAYER_PREDICTED
        coding_type = LAYER_ABSENT if attempt == _MAX_TRIALS else coding_type
        for index in range(2):
            inputs[index].relative_log2_nmr = min(log2_nmr + encoder.nmr_offsets[index], 24.0)
        inputs[STEREO_LAYER].relative_log2_nmr += _FIRST_PACKET_NMR_OFFSET * is_first
        _write_layers(coder, tables, encoder, layers, source, coding_type)
        excess = coder.cost / COST_PER_BIT / max(max_bits, 1.0)
        if excess <= 1:
            break
        log2_nmr += (attempt + 1) * (0.3 + 2.5 * math.log2(excess))
    encoder.is_key_pending &= coding_type == LAYER_ABSENT
    for layer in layers:
        if layer.channel_count:
            finish_blocks(layer)
