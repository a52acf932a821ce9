"""A packet's segmental SNR: the mean in dB over its frames, in which silence counts as 0 dB."""

import math

from codec.core.state import HISTORY_SAMPLES
from codec.encoder.psychoacoustics.weighting_filter import (
    SHORT_LIFTER,
    SHORT_TAPS,
    WEIGHTING_TAPS,
    compute_weighting_filter,
    ensure_long_filter,
)
from smd.dsp.jit import Floats, Record, Records, kernel
from smd.dsp.lanes import LANES
from smd.dsp.memory import alloc_raw_floats, copy_array, load, store
from smd.dsp.vectors import add_scaled, apply_fir, dot
from smd.inputs import FRAME_SAMPLES

_ERROR_SAMPLES = WEIGHTING_TAPS + FRAME_SAMPLES


@kernel
def _compute_ratio_db(signal: Floats, error: Floats) -> float:
    return 10 * math.log10((dot(signal, signal) + 1e-9) / (dot(error, error) + 1e-9))


@kernel
def measure_snr_db(frames: Records, decoded: Floats) -> float:
    """Of `decoded`, the complete output for `frames`."""
    error, mean_db = alloc_raw_floats(FRAME_SAMPLES), 0.0
    for k in range(len(frames)):
        signal = frames[k].samples[:FRAME_SAMPLES]
        copy_array(error, signal)
        add_scaled(error, -1.0, decoded[k * FRAME_SAMPLES :])
        mean_db += _compute_ratio_db(signal, error) / len(frames)
    return mean_db


@kernel
def measure_weighted_snr_db(state: Record, packet_input: Record, uses_long_filter: bool) -> float:
    """Of `state.synthesis`, without enhancement, through the short W(z) or ACELP's long one."""
    error, short_taps, mean_db = alloc_raw_floats(_ERROR_SAMPLES), alloc_raw_floats(SHORT_TAPS), 0.0
    weighted_signal, signal = alloc_raw_floats(FRAME_SAMPLES), packet_input.signal
    weighted_error = alloc_raw_floats(FRAME_SAMPLES)
    for k in range(state.frame_count):
        psy_frame, start = packet_input.psy_frames[k + 1], HISTORY_SAMPLES + k * FRAME_SAMPLES
        taps = psy_frame.weighting[:] if uses_long_filter else short_taps
        if uses_long_filter:
            ensure_long_filter(psy_frame)
        else:
            compute_weighting_filter(short_taps, psy_frame.cepstrum, SHORT_LIFTER)
        apply_fir(weighted_signal, taps, signal, start, -1)
        for n in range(-len(taps), FRAME_SAMPLES, LANES):
            difference = load(signal, start + n) - load(state.synthesis, start + n)
            store(error, WEIGHTING_TAPS + n, difference)
        apply_fir(weighted_error, taps, error, WEIGHTING_TAPS, -1)
        mean_db += _compute_ratio_db(weighted_signal, weighted_error) / state.frame_count
    return mean_db
