"""One packet's input to a core encoder, and what its analysis found. No trial changes it."""

import numpy as np

from codec.core.state import BUFFER_SAMPLES, HISTORY_SAMPLES
from codec.encoder.dc_shelf import RESTORING_GAIN, apply_dc_shelf
from codec.encoder.dtx.vad import VAD_RESULT
from codec.encoder.psychoacoustics.masking import (
    NMR_STEP_COUNT,
    PSY_FRAME,
    compute_masking_threshold,
)
from codec.encoder.psychoacoustics.post_echo import POST_ECHO, find_level_drops
from smd.dsp.jit import Record, Records, kernel
from smd.dsp.memory import copy_array
from smd.dsp.records import make_record_dtype
from smd.dsp.vectors import add_scaled, compute_peak, fill_array
from smd.inputs import FRAME_SAMPLES, LOOKAHEAD_SAMPLES, SEGMENT_FRAMES

_PEAK_HALF_LIFE_FRAMES = 600
_MAX_CREST_DB = 15.0  # of a sample peak over the level of its frame

PACKET_INPUT = make_record_dtype(
    # The emphasised input, with the layout of the core state's buffers.
    ("signal", np.float32, BUFFER_SAMPLES + LOOKAHEAD_SAMPLES),
    ("psy_frames", PSY_FRAME, 1 + SEGMENT_FRAMES),  # the previous frame's, then the packet's
    # Perceptual entropy in bits per frame, by log2 NMR: of the core, and with the layers.
    ("entropy_bits", np.float32, NMR_STEP_COUNT),
    ("total_entropy_bits", np.float32, NMR_STEP_COUNT),
    ("dc_shelf_state", np.float32),
    ("sample_peak", np.float64),  # of the current passage, with a slow decay
    ("level_db", np.float64),  # of the loudest frame, in dBFS
    ("is_first", np.bool_),  # of the stream
    ("is_key", np.bool_),  # a key packet is due
    ("vad", VAD_RESULT),
    ("post_echo", POST_ECHO),
)


@kernel
def _load_signal(packet_input: Record, config: Record, frames: Records, frame_count: int) -> None:
    packet_samples, history = frame_count * FRAME_SAMPLES, HISTORY_SAMPLES
    signal = packet_input.signal[: history + len(frames) * FRAME_SAMPLES + LOOKAHEAD_SAMPLES]
    copy_array(signal, signal[packet_samples : packet_samples + history])
    for k in range(len(frames)):
        copy_array(signal[history + k * FRAME_SAMPLES :], frames[k].emphasised)
    if config.is_stereo:
        packet_input.dc_shelf_state = apply_dc_shelf(
            signal[history:], packet_samples, packet_input.dc_shelf_state, RESTORING_GAIN
        )
    find_level_drops(packet_input.post_echo, signal, packet_samples)


@kernel
def _measure_levels(packet_input: Record, frames: Records) -> None:
    peak = packet_input.sample_peak * 0.5 ** (len(frames) / _PEAK_HALF_LIFE_FRAMES)
    peak = min(peak, 10 ** ((packet_input.vad.passage_db + _MAX_CREST_DB) / 20))
    level_db = frames[0].level_db
    for frame in frames:
        peak = max(peak, compute_peak(frame.samples[:FRAME_SAMPLES]))
        level_db = max(level_db, frame.level_db)
    packet_input.sample_peak, packet_input.level_db = peak, level_db


@kernel
def load_packet_input(
    packet_input: Record, config: Record, frames: Records, frame_count: int
) -> None:
    """Advance to the packet of the first `frame_count` of `frames`. The others are look-ahead."""
    _load_signal(packet_input, config, frames, frame_count)
    _measure_levels(packet_input, frames[:frame_count])
    psy_frames, entropy_bits = packet_input.psy_frames[:], packet_input.entropy_bits
    copy_array(psy_frames, psy_frames[frame_count : frame_count + 1])
    fill_array(entropy_bits, 0)
    for k in range(frame_count):
        compute_masking_threshold(psy_frames[k:], frames[k], config.tuning, config.curves)
        add_scaled(entropy_bits, 1 / frame_count, psy_frames[k + 1].entropy_bits)
    copy_array(packet_input.total_entropy_bits, entropy_bits)
    if packet_input.is_first:
        copy_array(psy_frames, psy_frames[1:2])
