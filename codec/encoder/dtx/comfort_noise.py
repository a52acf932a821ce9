"""Comfort noise generation (CNG): describes the background by an envelope and a level.

A silence insertion descriptor (SID) is a CNG packet with a new envelope.
"""

import math

import numpy as np

from codec.bitstream.accounting import HEADER_CATEGORY
from codec.bitstream.range_coder import set_bit_category, start_writing
from codec.core.cng import (
    LEVEL_BITS,
    LEVELS_PER_OCTAVE,
    MIN_LOG2_LEVEL,
    code_cng_envelope,
    code_cng_levels,
)
from codec.core.envelope.quantiser import NYQUIST
from codec.core.packet import code_header
from codec.encoder.envelope import compute_lsf_distortion, quantise_lsfs
from smd.dsp.fft import compute_power_spectrum
from smd.dsp.jit import Floats, Record, Records, kernel
from smd.dsp.lanes import LANES, reduce_sum, splat
from smd.dsp.lpc import solve_levinson
from smd.dsp.lsf import lpc_to_lsf
from smd.dsp.memory import alloc_floats, alloc_ints, alloc_raw_floats, copy_array, load, store
from smd.dsp.records import make_record_dtype
from smd.dsp.vectors import dot
from smd.inputs import LP_ORDER, SEGMENT_FRAMES, SPECTRUM_BINS

_SMOOTHING_FACTOR = 0.08  # of the mean spectrum, per frame, once it has enough frames
_MIN_POWER = 1e-15
# The envelope is too coarse for rumble under 60 Hz, and would spread it up to where it is heard.
_RUMBLE_BINS, _MAX_RUMBLE_RATIO = 2, 2.0
_DRIFT_DB, _DRIFT_DISTORTION = 2.0, 0.25
_DTX_UPDATE_FRAMES, _MIN_UPDATE_FRAMES = 32, (12, 28)  # in mono, and in stereo, which costs more
_DTX_REPEATED_FRAMES = 2  # the first SID of a pause may be lost
_RESOLUTION, _STEP_ERROR_BITS = 1, 12.0
# From a spectrum to its autocorrelation.
_COSINES = np.cos(np.pi / SPECTRUM_BINS * np.outer(range(LP_ORDER + 1), range(SPECTRUM_BINS)))
_COSINES[:, 0], _COSINES[:, -1] = 0.5, 1.5 * _COSINES[:, -1]
_COSINES = (_COSINES / SPECTRUM_BINS).astype(np.float32)
_WHITE_NOISE_RATIO = 1e-5
_FFT_SAMPLES = 2 * SPECTRUM_BINS
# From 62 Hz to 7.25 kHz. An error under a band's floor, in emphasised dBFS, is inaudible.
_OCTAVE_EDGES = np.array([2, 4, 8, 16, 32, 64, 128, 232])
_OCTAVE_FLOORS = SPECTRUM_BINS * 10 ** (np.array([-92, -97, -97, -97, -97, -97, -97]) / 10)
_LOWEST_OCTAVE_TOLERANCE_DB = 1.0  # the mean of two bins is less steady

CNG_STATE = make_record_dtype(
    ("spectrum", np.float32, SPECTRUM_BINS),  # a running mean
    ("frame_count", np.int64),  # in that mean
    ("lsfs", np.float32, LP_ORDER),  # of the mean, and likewise the next
    ("residual_power", np.float64),
    ("sid_power", np.float64),
    ("sid_age_frames", np.int64),  # since the last SID
    ("noise_frame_count", np.int64),  # since the last active packet
    ("is_held", np.bool_),  # this packet is CNG without a SID
)


@kernel
def update_noise_spectrum(cng: Record, frame: Record, is_restart: bool) -> None:
    """The first frames after a restart hold a word's end, so they get less weight."""
    cng.frame_count = 1 if is_restart else cng.frame_count + 1
    smoothing_factor = max(_SMOOTHING_FACTOR, 3 / (cng.frame_count + 2))
    for k in range(0, SPECTRUM_BINS, LANES):
        mean = load(cng.spectrum, k)
        store(cng.spectrum, k, mean + smoothing_factor * (load(frame.power, k) + _MIN_POWER - mean))
    for k in range(_RUMBLE_BINS):
        max_power = _MAX_RUMBLE_RATIO * cng.spectrum[_RUMBLE_BINS + 1]
        cng.spectrum[k] = min(cng.spectrum[k], max_power)


@kernel
def _measure_fit_error_db(cng: Record, lpc: Floats, floor_gain: float) -> float:
    """The largest level error of the envelope `lpc` in an octave band."""
    padded, response = alloc_floats(_FFT_SAMPLES), alloc_raw_floats(SPECTRUM_BINS)
    copy_array(padded, lpc)
    compute_power_spectrum(response, padded)
    max_error_db = 0.0
    for band in range(len(_OCTAVE_FLOORS)):
        modelled = measured = floor_gain * _OCTAVE_FLOORS[band]
        for k in range(_OCTAVE_EDGES[band], _OCTAVE_EDGES[band + 1]):
            modelled += cng.residual_power / (response[k] + _MIN_POWER)
            measured += cng.spectrum[k]
        error_db = abs(10 * math.log10(modelled / measured))
        max_error_db = max(max_error_db, error_db - _LOWEST_OCTAVE_TOLERANCE_DB * (band == 0))
    return max_error_db


@kernel
def fit_comfort_noise(cng: Record, floor_gain: float) -> float:
    """Fit an LP envelope to the noise spectrum, and return its largest error in dB.

    `floor_gain` scales the powers under which an error is inaudible.
    """
    correlations, lpc, radians = alloc_floats(32), alloc_floats(32), alloc_floats(LP_ORDER)
    for lag in range(LP_ORDER + 1):
        correlations[lag] = dot(cng.spectrum, _COSINES[lag])
    correlations[0] *= 1 + _WHITE_NOISE_RATIO
    cng.residual_power = solve_levinson(lpc[: LP_ORDER + 1], correlations)
    lpc_to_lsf(radians, lpc[: LP_ORDER + 1])
    store(cng.lsfs, 0, load(radians, 0) * (NYQUIST / np.pi))
    return _measure_fit_error_db(cng, lpc[: LP_ORDER + 1], floor_gain)


@kernel
def _needs_sid(core: Record, state: Record, is_new: bool) -> bool:
    """A SID is due at intervals, and when the noise has drifted from what the decoder holds."""
    cng, config = core.cng, core.config
    lsfs = load(cng.lsfs, 0)
    drift_db = abs(10 * math.log10(cng.residual_power / (cng.sid_power + _MIN_POWER)))
    distortion = compute_lsf_distortion(lsfs, lsfs - load(state.lsfs, 0))
    cng.sid_age_frames += state.frame_count
    is_due = cng.sid_age_frames >= _DTX_UPDATE_FRAMES if config.has_dtx else core.input.is_key
    may_update = cng.sid_age_frames >= _MIN_UPDATE_FRAMES[int(config.is_stereo)]
    if (
        is_new
        or is_due
        or (may_update and (drift_db > _DRIFT_DB or distortion > _DRIFT_DISTORTION))
    ):
        cng.sid_age_frames, cng.sid_power = 0, cng.residual_power
    return bool(cng.sid_age_frames == 0)


@kernel
def schedule_sid(core: Record, state: Record) -> None:
    """Set `core.cng.is_held` for a CNG packet that needs no SID."""
    cng, is_cng = core.cng, core.input.vad.is_cng
    is_new = cng.noise_frame_count <= _DTX_REPEATED_FRAMES * core.config.has_dtx
    cng.noise_frame_count = (cng.noise_frame_count + state.frame_count) * is_cng
    cng.is_held = is_cng and not _needs_sid(core, state, is_new)


@kernel
def _quantise_level(cng: Record, frame: Record, has_dtx: bool) -> int:
    """The level of `frame`, or the mean level with DTX, where the decoder holds it for long."""
    ratios = splat(0)
    for k in range(LANES, SPECTRUM_BINS, LANES):
        ratios += load(frame.power, k) / load(cng.spectrum, k)
    ratio = 1.0 if has_dtx else reduce_sum(ratios) / (SPECTRUM_BINS - LANES)
    octaves = 0.5 * math.log2(ratio * cng.residual_power + 1e-30) - MIN_LOG2_LEVEL
    return min(max(round(LEVELS_PER_OCTAVE * octaves), 0), 2**LEVEL_BITS - 1)


@kernel
def encode_cng(
    coder: Record, tables: Record, state: Record, core: Record, frames: Records, mode: int
) -> None:
    """Write a CNG or SID packet for `frames` to `coder`, and generate its noise into `state`."""
    start_writing(coder)
    code_header(coder, tables, state, core.trial.packet_type + mode, core.input.is_first)
    cng, envelope, levels = core.cng, core.workspace.envelope, alloc_ints(SEGMENT_FRAMES)
    if state.packet.is_key:
        envelope.pattern, envelope.resolution, lsf_set = 1, _RESOLUTION, envelope.sets[1]
        lsf_set.is_key, lsf_set.resolution = True, _RESOLUTION
        store(state.lsfs, LP_ORDER, load(cng.lsfs, 0))
        quantise_lsfs(lsf_set, tables, state.lsfs[1], state.lsfs[0], _STEP_ERROR_BITS)
    code_cng_envelope(coder, tables, state, envelope)
    for k in range(state.frame_count):
        levels[k] = _quantise_level(cng, frames[k], core.config.has_dtx)
    code_cng_levels(coder, state, levels)
    set_bit_category(coder, HEADER_CATEGORY)
