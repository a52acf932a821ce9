"""Tests whether the input is stationary noise, over the whole band and both channels.

Three running means of log2 power spectra cover it, each summed over the channels: the core's band,
the high band, and a finer one of the lowest 1 kHz, which separates a bass note from rumble.
"""

import math

import numpy as np

from codec.analysis.frames import WINDOW
from codec.bitstream.framing import HIGH_RATE_FACTOR
from codec.encoder.psychoacoustics.masking import SPECTRUM_MEAN_WEIGHTS
from smd.dsp.fft import compute_power_spectrum
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANES, log2, reduce_argmax, reduce_sum, splat
from smd.dsp.memory import alloc_raw_floats, copy_array, load, store
from smd.dsp.records import make_record_dtype
from smd.dsp.vectors import add_scaled, dot, fill_array, scale_array, sum_pairs
from smd.inputs import FRAME_SAMPLES, PRE_EMPHASIS, SPECTRUM_BINS

_WINDOW_SAMPLES = len(WINDOW)
_BUFFER_SAMPLES = _WINDOW_SAMPLES + LANES  # pre-emphasis reads one sample before the window
_DECIMATION = 8
_DECIMATED_SAMPLES = FRAME_SAMPLES // _DECIMATION
_BASS_INTERVAL_FRAMES, _BASS_WINDOW_FRAMES = 4, _WINDOW_SAMPLES // _DECIMATED_SAMPLES
_FIRST_HIGH_BIN, _HIGH_BINS = 70, 160  # 6.6 to 21.6 kHz
_HIGH_HOP_SAMPLES = HIGH_RATE_FACTOR * FRAME_SAMPLES // 2
_BASS_EMPHASIS = 1.0  # a difference, which weights the bass roughly as the hearing threshold does
_SMOOTHING_FACTOR = 0.12
_BASS_SMOOTHING_FACTORS = (0.8, 0.3)  # the first while the window still holds earlier sound
_MAX_DRIFT = 1.3  # log2, of the core spectrum's geometric mean
_POWER_FLOOR = 1e-10
_SETTLING_FRAMES = 10  # the mean of fewer spectra of noise has peaks that pass for tones
_MIN_TONE_POWER = 4e-6  # in its bin: that of a sine at -76 dBFS after the emphasis
_TONE_DISTANCE_BINS = 3  # to the nearest neighbour outside the window's main lobe
_BASS_TONE_OFFSET = 1.6  # log2; its mean is over fewer spectra, so noise has higher peaks

STATIONARITY = make_record_dtype(
    ("core_spectrum", np.float32, SPECTRUM_BINS),
    ("high_spectrum", np.float32, _HIGH_BINS),
    ("bass_spectrum", np.float32, SPECTRUM_BINS),
    ("decimated", np.float32, (2, _BUFFER_SAMPLES)),  # by channel
    ("side", np.float32, _BUFFER_SAMPLES),
    ("frame_count", np.int64),  # in the running means
    ("floor_gain", np.float64),  # scales the powers that count as inaudible
    ("reference_log_level", np.float64),
    ("has_drifted", np.bool_),  # from that level, in the last frame: a decay or a swell
)


@kernel
def _append_samples(buffer: Floats, samples: Floats) -> None:
    copy_array(buffer, buffer[len(samples) :])
    copy_array(buffer[len(buffer) - len(samples) :], samples)


@kernel
def _append_decimated(buffer: Floats, samples: Floats) -> None:
    """Block means suffice, since an aliased tone is still a tone."""
    means = alloc_raw_floats(FRAME_SAMPLES)
    copy_array(means, samples[:FRAME_SAMPLES])
    sum_pairs(means, _DECIMATED_SAMPLES)
    scale_array(means[:_DECIMATED_SAMPLES], 1 / _DECIMATION)
    _append_samples(buffer, means[:_DECIMATED_SAMPLES])


@kernel
def buffer_frame(state: Record, config: Record, main: Floats, side: Floats) -> None:
    """Call for every frame, analysed or not. Both channels are at 16 kHz; mono ignores `side`."""
    _append_decimated(state.decimated[0], main)
    if config.is_stereo:
        _append_decimated(state.decimated[1], side)
        _append_samples(state.side, side[:FRAME_SAMPLES])


@kernel
def _add_power_spectrum(power: Floats, signal: Floats, emphasis: float) -> None:
    """Of the last window of `signal`, after the filter 1 - `emphasis` z^-1."""
    windowed, spectrum = alloc_raw_floats(_WINDOW_SAMPLES), alloc_raw_floats(SPECTRUM_BINS)
    start = len(signal) - _WINDOW_SAMPLES
    for n in range(0, _WINDOW_SAMPLES, LANES):
        emphasised = load(signal, start + n) - emphasis * load(signal, start + n - 1)
        store(windowed, n, emphasised * load(WINDOW, n))
    compute_power_spectrum(spectrum, windowed)
    add_scaled(power, 1.0, spectrum)


@kernel
def _update_mean(
    log_spectrum: Floats, power: Floats, smoothing_factor: float, floor: float
) -> float:
    """Return the largest log2 rise of a band of 16 bins over its previous mean."""
    max_rise = -math.inf
    for k in range(0, len(log_spectrum), LANES):
        mean = load(log_spectrum, k)
        rises = log2(load(power, k) + floor) - mean
        max_rise = max(max_rise, reduce_sum(rises) / LANES)
        store(log_spectrum, k, mean + smoothing_factor * rises)
    return max_rise


@kernel
def update_spectra(
    state: Record, config: Record, frame: Record, high_mid: Floats, high_side: Floats
) -> float:
    """Add the frame that was buffered last, and return the largest log2 rise of any band.

    `high_mid` and `high_side` end with that frame.
    """
    power, floor = alloc_raw_floats(SPECTRUM_BINS), _POWER_FLOOR * state.floor_gain
    if state.frame_count % _BASS_INTERVAL_FRAMES == 0:
        fill_array(power, 0)
        for channel in range(1 + config.is_stereo):
            _add_power_spectrum(power, state.decimated[channel], _BASS_EMPHASIS)
        smoothing_factor = _BASS_SMOOTHING_FACTORS[int(state.frame_count > _BASS_WINDOW_FRAMES)]
        _update_mean(state.bass_spectrum[:], power, smoothing_factor, floor)
    state.frame_count += 1
    smoothing_factor = max(_SMOOTHING_FACTOR, 1.5 / (state.frame_count + 0.5))
    copy_array(power, frame.power)
    if config.is_stereo:
        _add_power_spectrum(power, state.side[:], PRE_EMPHASIS)
    max_rise = _update_mean(state.core_spectrum[:], power, smoothing_factor, floor)
    log_level = dot(state.core_spectrum[:], SPECTRUM_MEAN_WEIGHTS)
    state.has_drifted = abs(log_level - state.reference_log_level) > _MAX_DRIFT
    if state.has_drifted:
        state.reference_log_level = log_level
    if config.has_high_band:
        fill_array(power, 0)
        for channel in range(1 + config.is_stereo):
            signal = high_side if channel else high_mid
            _add_power_spectrum(power, signal[:-_HIGH_HOP_SAMPLES], PRE_EMPHASIS)
            _add_power_spectrum(power, signal, PRE_EMPHASIS)
        high_power = power[_FIRST_HIGH_BIN:]
        rise = _update_mean(state.high_spectrum[:], high_power, smoothing_factor, floor)
        max_rise = max(max_rise, rise)
    return max_rise if state.frame_count > 1 else 0.0


@kernel
def _find_max_prominence(log_spectrum: Floats, min_log_power: float) -> float:
    """log2 of a bin over its neighbours on the louder side, so that an edge is no peak."""
    near, far, prominences = _TONE_DISTANCE_BINS, _TONE_DISTANCE_BINS + 1, splat(0)
    last = len(log_spectrum) - LANES - far
    for first in range(far, last + LANES, LANES):
        k = min(first, last)
        below = load(log_spectrum, k - near) + load(log_spectrum, k - far)
        above = load(log_spectrum, k + near) + load(log_spectrum, k + far)
        peaks = load(log_spectrum, k)
        prominences = max(prominences, (peaks - 0.5 * max(below, above)) * (peaks > min_log_power))
    return float(prominences[reduce_argmax(prominences)])


@kernel
def measure_tonality(state: Record, config: Record) -> float:
    """The log2 prominence of the clearest audible tone. Noise gives about 1.5."""
    if state.frame_count < _SETTLING_FRAMES:
        return 0.0
    min_log_power = math.log2(_MIN_TONE_POWER * state.floor_gain)
    tonality = _find_max_prominence(state.bass_spectrum[:], min_log_power) - _BASS_TONE_OFFSET
    tonality = max(tonality, _find_max_prominence(state.core_spectrum[:], min_log_power))
    if config.has_high_band:
        tonality = max(tonality, _find_max_prominence(state.high_spectrum[:], min_log_power))
    return tonality
