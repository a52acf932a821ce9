"""Computes `smd.inputs.FRAME` records from 16 kHz samples."""

import math

import numpy as np

from codec.analysis.dc_removal import (
    DC_FILTER_STATE,
    HISTORY_SAMPLES,
    SETTLING_SAMPLES,
    TAIL_SAMPLES,
    add_dc_to_padding,
    estimate_initial_dc,
    filter_block,
)
from codec.analysis.pitch import PITCH_STATE, track_pitch
from smd.dsp.fft import compute_power_spectrum
from smd.dsp.jit import Floats, Record, Records, kernel
from smd.dsp.lanes import LANES, reduce_sum, splat
from smd.dsp.lpc import compute_lpc
from smd.dsp.lsf import lpc_to_lsf
from smd.dsp.memory import alloc_raw_floats, copy_array, load, store
from smd.dsp.records import aligned_zeros, make_record_dtype
from smd.dsp.vectors import dot
from smd.inputs import (
    BIN_HZ,
    FIRST_ANALYSIS,
    FRAME,
    FRAME_SAMPLES,
    LOOKAHEAD_SAMPLES,
    LP_ORDER,
    NEWEST_ANALYSIS,
    RATE_HZ,
    SPECTRUM_BINS,
    VISIBLE_SAMPLES,
)

_WINDOW_SAMPLES = HISTORY_SAMPLES
_ENERGY_FLOOR = 1e-12
_MIN_DC_SAMPLES = 32  # a shorter input is a click, not DC, even if it is constant
_NO_SAMPLES = np.empty(0, np.float32)


def _make_lp_window() -> Floats:
    """A unit-energy window that peaks in the frame's last quarter, where the LSFs apply."""
    rise = np.sin(np.pi / 2 * (np.arange(320) + 0.5) / 320) ** 2
    fall = np.cos(np.pi / 2 * (np.arange(192) + 0.5) / 192) ** 1.5
    window = np.concatenate([rise, fall])
    return np.asarray(window / np.linalg.norm(window), np.float32)


def _make_band_weights(low_hz: float, high_hz: float) -> Floats:
    frequencies_hz = np.arange(SPECTRUM_BINS) * BIN_HZ
    in_band = (frequencies_hz >= low_hz) & (frequencies_hz <= high_hz)
    return np.asarray(in_band / in_band.sum(), np.float32)


WINDOW = _make_lp_window()
# A bandwidth expansion of 40 Hz, and a -45 dB noise floor that keeps float32 well conditioned.
LAG_WINDOW = np.exp(-0.5 * (2 * np.pi * 40 / RATE_HZ * np.arange(LP_ORDER + 1)) ** 2)
LAG_WINDOW = (LAG_WINDOW + 3e-5 * (np.arange(LP_ORDER + 1) == 0)).astype(np.float32)
_LOW_BAND, _HIGH_BAND = _make_band_weights(100, 1270), _make_band_weights(4400, 6400)

_STATE = make_record_dtype(
    ("measurement_filter", DC_FILTER_STATE),
    ("coder_filter", DC_FILTER_STATE),  # used for the first SETTLING_SAMPLES
    ("pending_samples", np.float32, VISIBLE_SAMPLES),  # input that does not yet complete a frame
    ("pitch", PITCH_STATE),
    ("position", np.int64),
    ("input_length", np.int64),  # the maximum int64 until it is known
    ("tail_samples", np.float64),
    ("group", np.int64),
    ("ahead", np.int64),
    ("held_count", np.int64),
    ("with_lsf", bool),
)


@kernel
def _analyse_frame(state: Record, block: Floats, frame: Record) -> None:
    filter_block(state.measurement_filter, block)
    samples, emphasised = state.measurement_filter.samples, state.measurement_filter.emphasised
    visible = emphasised[_WINDOW_SAMPLES - VISIBLE_SAMPLES :]
    if state.position <= SETTLING_SAMPLES:
        filter_block(state.coder_filter, block)
        copy_array(frame.samples, state.coder_filter.samples)
        copy_array(
            frame.emphasised, state.coder_filter.emphasised[_WINDOW_SAMPLES - VISIBLE_SAMPLES :]
        )
    else:
        copy_array(frame.samples, samples)
        copy_array(frame.emphasised, visible)
    frame.offset[0] = frame.emphasised[LOOKAHEAD_SAMPLES] - visible[LOOKAHEAD_SAMPLES]
    frame.offset[1] = frame.emphasised[-1] - visible[-1]
    windowed = alloc_raw_floats(_WINDOW_SAMPLES)
    for n in range(0, _WINDOW_SAMPLES, LANES):
        store(windowed, n, load(emphasised, n) * load(WINDOW, n))
    compute_power_spectrum(frame.power, windowed)
    frame.lp_error = compute_lpc(frame.lpc, windowed, LAG_WINDOW)
    if state.with_lsf:
        lpc_to_lsf(frame.lsf, frame.lpc)
    track_pitch(state.pitch, frame, emphasised)

    energy = dot(samples[:FRAME_SAMPLES], samples)
    frame.level_db = 10 * math.log10(max(energy / FRAME_SAMPLES, _ENERGY_FLOOR))
    low, high = dot(frame.power, _LOW_BAND), dot(frame.power, _HIGH_BAND)
    frame.tilt_db = 10 * math.log10((low + _ENERGY_FLOOR) / (high + _ENERGY_FLOOR))
    crossings = splat(0)
    for n in range(0, FRAME_SAMPLES, LANES):
        crossings += (load(visible, n) > 0) * (1 - (load(visible, n + 1) > 0))
    frame.zero_crossings = reduce_sum(crossings)


@kernel
def _initialise_history(state: Record, scratch_frame: Record) -> None:
    """Estimate the initial DC, and analyse one discarded frame to fill the history."""
    if state.measurement_filter.tracks_offset:
        if state.input_length >= _MIN_DC_SAMPLES:
            padding_count = state.position - state.input_length
            add_dc_to_padding(
                state.pending_samples, state.pending_samples[0], padding_count, state.tail_samples
            )
        certain_dc, estimated_dc = estimate_initial_dc(state.pending_samples)
        state.coder_filter.dc_offset = state.measurement_filter.dc_offset = estimated_dc
        state.coder_filter.drift = certain_dc - estimated_dc
    _analyse_frame(state, state.pending_samples[:LOOKAHEAD_SAMPLES], scratch_frame)


@kernel
def _analyse_samples(
    states: Records, held_frames: Records, samples: Floats, frames: Records
) -> int:
    """Return the number of `frames` to output. `frames` must have capacity for one more."""
    state, input_count, frame_count = states[0], 0, states[0].held_count
    copy_array(frames, held_frames[:frame_count])
    while input_count < len(samples):
        is_first = state.position < VISIBLE_SAMPLES
        fill_count = (
            state.position if is_first else (state.position - LOOKAHEAD_SAMPLES) % FRAME_SAMPLES
        )
        needed_count = (VISIBLE_SAMPLES if is_first else FRAME_SAMPLES) - fill_count
        copy_count = min(needed_count, len(samples) - input_count)
        copy_array(
            state.pending_samples[fill_count:], samples[input_count : input_count + copy_count]
        )
        input_count += copy_count
        state.position += copy_count
        if copy_count == needed_count:
            block = state.pending_samples[LOOKAHEAD_SAMPLES * is_first :][:FRAME_SAMPLES]
            if is_first:
                _initialise_history(state, frames[frame_count])
            elif state.position > state.input_length:
                offset = state.measurement_filter.dc_offset + state.measurement_filter.drift
                add_dc_to_padding(
                    block, offset, state.position - state.input_length, state.tail_samples
                )
            _analyse_frame(state, block, frames[frame_count])
            frame_count += 1
    complete_count = max(frame_count - state.ahead, 0) // state.group * state.group
    state.held_count = frame_count - complete_count
    copy_array(held_frames, frames[complete_count:frame_count])
    return int(complete_count + state.ahead) if complete_count else 0


class Analyser:
    """The streaming analysis. Frame k is ready once 256 k + 384 samples have been pushed.

    `push` returns a multiple of `group` records followed by `ahead` look-ahead records, which the
    next result repeats; or else none. Only the coder reads `lsf`, so `with_lsf=False` may leave it
    unset. `version` is `smd.discriminator.get_analysis_version` of the records' consumer.
    """

    def __init__(
        self,
        group: int = 1,
        ahead: int = 0,
        *,
        with_lsf: bool = True,
        version: int = NEWEST_ANALYSIS,
    ) -> None:
        self._states = aligned_zeros(1, _STATE)
        self._states["group"], self._states["ahead"] = group, ahead
        self._states["with_lsf"], self._states["input_length"] = with_lsf, np.iinfo(np.int64).max
        for field in ("measurement_filter", "coder_filter"):
            self._states[field]["tracks_offset"] = version > FIRST_ANALYSIS
        self._held_frames = np.empty(group + ahead, FRAME)

    def push(self, samples: Floats) -> Records:
        """Analyse contiguous float32 `samples` at 16 kHz, and return the completed records."""
        frames = np.empty(len(self._held_frames) + len(samples) // FRAME_SAMPLES + 1, FRAME)
        return frames[: _analyse_samples(self._states, self._held_frames, samples, frames)]

    def ending(self, length: int, count: int, tail: Floats = _NO_SAMPLES) -> Floats:
        """Return `count` padding samples to push after `length` input samples: `tail`, then zeros.

        Zeros would cause a step if the input has DC, so the analysis adds the DC to the padding.
        """
        if not self._states["measurement_filter"]["tracks_offset"][0]:
            return np.zeros(count, np.float32)
        self._states["input_length"] = length
        self._states["tail_samples"] = TAIL_SAMPLES * bool(len(tail))
        return np.pad(tail, (0, count))[:count]


def analyse_signal(samples: np.ndarray, version: int = NEWEST_ANALYSIS) -> Records:
    """Return the records of all complete frames of 16 kHz `samples`, with silence as look-ahead."""
    analyser = Analyser(version=version)
    padding = analyser.ending(len(samples), LOOKAHEAD_SAMPLES)
    return analyser.push(np.concatenate([samples, padding], dtype=np.float32))
