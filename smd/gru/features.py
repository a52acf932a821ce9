"""The recurrent network's input features: ten rows of 16 per frame, each of order 1.

Rows  Contents
0, 1  32 band levels, relative to the recent level
2, 3  their deltas from the previous frame
4     16 band levels, relative to their noise floors
5     the fine spectrum's correlation with that of 2 and of 6 frames ago, in 8 blocks of 500 Hz
6     per block, the depth of the harmonics and the direction of their glide
7     per block, the strength of the stationary partials and their correlation with the frame
8     the envelope in steps of 2 ms up to the end of the look-ahead, and the residual's moments
9     pitch, level, and Fuchs's voicing strength, pitch contour and speech merit

Levels are in bels. Only the near-silence feature depends on the absolute level.
"""

import numpy as np

from smd.dsp.dc_offset import copy_without_dc
from smd.dsp.jit import Floats, Record, Records, kernel
from smd.dsp.lanes import (
    LANE_INDICES,
    LANES,
    Lanes,
    log2,
    reduce_sum,
    splat,
    sqrt,
    take_even_lanes,
    take_odd_lanes,
    where,
)
from smd.dsp.memory import alloc_floats, load, store
from smd.dsp.records import aligned_zeros, make_record_dtype
from smd.dsp.vectors import apply_fir
from smd.dsp.voicing import (
    compute_pitch_contour,
    compute_speech_merit,
    compute_voicing_parameters,
    compute_voicing_strength,
)
from smd.inputs import FRAME_SAMPLES, LOOKAHEAD_SAMPLES

FEATURE_VERSION = 1
INPUT_COUNT = 10 * LANES

_BELS_PER_OCTAVE = float(np.log10(2))
_EPSILON = 1e-13
_FINE_BINS = 8 * LANES  # up to 4 kHz
_FINE_PADDED = _FINE_BINS + 2 * LANES
_HISTORY_FRAMES = 8
_DYNAMIC_RANGE_BELS = 6.0  # band levels are floored this far below the recent level
_FLOOR_RISE_BELS = 0.012  # per frame
_STATIONARY_SMOOTHING_FACTOR = 0.1  # a time constant of about 160 ms
_LOCAL_MEAN = (np.array([1, 2, 3, 3, 3, 2, 1]) / 15).astype(np.float32)
_WAVEFORM_SAMPLES = LANES + FRAME_SAMPLES  # including the LP filter's history
_PRODUCT_COUNT = 2 * _FINE_BINS

FEATURE_STATE = make_record_dtype(
    ("fine", np.float32, (_HISTORY_FRAMES, _FINE_PADDED)),  # ring buffer of zero-padded spectra
    ("fine_energies", np.float32, (_HISTORY_FRAMES, LANES)),
    ("stationary", np.float32, _FINE_BINS),
    ("previous_bands", np.float32, 2 * LANES),
    ("noise_floors", np.float32, LANES),
    ("recent_bels", np.float32),
    ("previous_lag", np.float32),
    ("frame_count", np.int64),
)


@kernel
def _sum_pairs(a: Lanes, b: Lanes) -> Lanes:
    """Return the sums of adjacent lanes of `a`, then of `b`."""
    return take_even_lanes(a, b) + take_odd_lanes(a, b)


@kernel
def _sum_quads(x: Floats, start: int) -> Lanes:
    low = _sum_pairs(load(x, start), load(x, start + LANES))
    return _sum_pairs(low, _sum_pairs(load(x, start + 2 * LANES), load(x, start + 3 * LANES)))


@kernel
def _sum_octets(x: Floats, start: int) -> Lanes:
    return _sum_pairs(_sum_quads(x, start), _sum_quads(x, start + 4 * LANES))


@kernel
def _compute_block_means(x: Floats) -> Lanes:
    """Return the mean of each block of 16 in `x` (256,)."""
    return _sum_pairs(_sum_octets(x, 0), _sum_octets(x, 8 * LANES)) * (1 / LANES)


@kernel
def _to_bels(power: Lanes) -> Lanes:
    return log2(power + _EPSILON) * _BELS_PER_OCTAVE


@kernel
def _softsign(x: Lanes) -> Lanes:
    return x / (1 + abs(x))


@kernel
def _compute_band_features(out: Floats, state: Record, power: Floats) -> None:
    """Rows 0 to 4. Eight bands each are 62, 125, 250 and 500 Hz wide."""
    low = _sum_pairs(load(power, 0), _sum_pairs(load(power, LANES), load(power, 2 * LANES)))
    high = _sum_pairs(_sum_quads(power, 3 * LANES), _sum_octets(power, 7 * LANES))
    level = _to_bels(splat(reduce_sum(low + high)))[0]
    # The recent level rises within a syllable, and falls by at most 10 dB/s.
    level_delta = level - state.recent_bels
    state.recent_bels += (
        level_delta
        if state.frame_count == 0
        else max(0.03 * level_delta, 0.3 * level_delta, -0.016)
    )
    state.recent_bels = max(state.recent_bels, level - 1)
    floor_bels = state.recent_bels - _DYNAMIC_RANGE_BELS
    for offset, band_powers in ((0, low), (LANES, high)):
        bands = max(_to_bels(band_powers), floor_bels)
        previous = load(state.previous_bands, offset) if state.frame_count else bands
        store(out, offset, bands - (state.recent_bels - 2.5))
        store(out, 2 * LANES + offset, 3 * _softsign(bands - previous))
        store(state.previous_bands, offset, bands)
    wide_bands = max(_to_bels(_sum_pairs(low, high)), floor_bels)
    noise_floors = load(state.noise_floors, 0) if state.frame_count else wide_bands
    noise_floors = max(
        noise_floors + min(0.35 * (wide_bands - noise_floors), _FLOOR_RISE_BELS), floor_bels
    )
    store(state.noise_floors, 0, noise_floors)
    store(out, 4 * LANES, wide_bands - noise_floors - 1)


@kernel
def _compute_fine_spectrum(fine: Floats, power: Floats) -> None:
    """Fill `fine` with the log spectrum minus its local mean: harmonics without the envelope."""
    logs, means = alloc_floats(_FINE_PADDED), alloc_floats(_FINE_BINS)
    for k in range(0, _FINE_BINS + LANES, LANES):
        store(logs, LANES + k, _to_bels(load(power, k)))
    store(logs, 0, splat(logs[LANES]))
    apply_fir(means, _LOCAL_MEAN, logs, LANES - len(_LOCAL_MEAN) // 2, 1)
    for k in range(0, _FINE_BINS, LANES):
        store(fine, LANES + k, min(max(load(logs, LANES + k) - load(means, k), -0.8), 1.5))


@kernel
def _compute_harmonic_features(out: Floats, state: Record, power: Floats) -> None:
    """Rows 5 to 7."""
    current = state.frame_count % _HISTORY_FRAMES
    previous = (state.frame_count - 1) % _HISTORY_FRAMES
    lag_2 = (state.frame_count - 2) % _HISTORY_FRAMES
    lag_6 = (state.frame_count - 6) % _HISTORY_FRAMES
    _compute_fine_spectrum(state.fine[current], power)
    lag_products = alloc_floats(_PRODUCT_COUNT)
    glide_products = alloc_floats(_PRODUCT_COUNT)
    stationary_products = alloc_floats(_PRODUCT_COUNT)
    for k in range(0, _FINE_BINS, LANES):
        offset = LANES + k
        fine, stationary = load(state.fine[current], offset), load(state.stationary, k)
        slope = load(state.fine[previous], offset - 1) - load(state.fine[previous], offset + 1)
        store(lag_products, k, fine * load(state.fine[lag_2], offset))
        store(lag_products, _FINE_BINS + k, fine * load(state.fine[lag_6], offset))
        store(glide_products, k, fine * fine)
        store(glide_products, _FINE_BINS + k, fine * slope)
        store(stationary_products, k, stationary * stationary)
        store(stationary_products, _FINE_BINS + k, fine * stationary)
        stationary += _STATIONARY_SMOOTHING_FACTOR * (fine - stationary)
        store(state.stationary, k, stationary * (abs(stationary) > 1e-6))  # avoids denormals
    glide_means = _compute_block_means(glide_products)
    store(state.fine_energies[current], 0, glide_means + 0.01)
    energies, lagged_energies = alloc_floats(32), alloc_floats(32)
    store(energies, 0, glide_means + 0.01)
    store(energies, 8, glide_means + 0.01)
    store(lagged_energies, 0, load(state.fine_energies[lag_2], 0))
    store(lagged_energies, 8, load(state.fine_energies[lag_6], 0))
    energy, is_lower_half = load(energies, 0), load(LANE_INDICES, 0) < 8
    store(
        out,
        5 * LANES,
        2 * _compute_block_means(lag_products) / sqrt(energy * (load(lagged_energies, 0) + 0.01)),
    )
    store(out, 6 * LANES, where(is_lower_half, 8 * sqrt(energy) - 3, 2 * glide_means / energy))
    stationary_means = _compute_block_means(stationary_products)
    store(
        out,
        7 * LANES,
        where(
            is_lower_half,
            10 * sqrt(abs(stationary_means)) - 2,
            4 * _softsign(stationary_means / energy),
        ),
    )


@kernel
def _compute_waveform_features(out: Floats, state: Record, frame: Record) -> None:
    """Row 8. The spectrum's window attenuates the newest samples, where an onset first appears."""
    residual, squares = alloc_floats(FRAME_SAMPLES), alloc_floats(FRAME_SAMPLES)
    centred = alloc_floats(_WAVEFORM_SAMPLES)
    copy_without_dc(centred, frame, LOOKAHEAD_SAMPLES - LANES, True)
    apply_fir(residual, frame.lpc, centred, LANES, -1)
    moment_1 = moment_2 = moment_3 = moment_4 = splat(0)
    for n in range(0, FRAME_SAMPLES, LANES):
        x, error = load(centred, LANES + n), load(residual, n)
        store(squares, n, x * x)
        error = max(abs(error), 1e-7)
        moment_1 += error
        moment_2 += error * error
        moment_3 += error * error * error
        moment_4 += error * error * error * error
    means = _compute_block_means(squares)
    mean = reduce_sum(means) / LANES
    store(
        out, 8 * LANES, 2 * max(_to_bels(_sum_pairs(means, means)) - _to_bels(splat(2 * mean)), -2)
    )
    variance = reduce_sum(moment_2) / FRAME_SAMPLES
    ratios = alloc_floats(LANES)
    ratios[0] = reduce_sum(moment_1) ** 2 / (FRAME_SAMPLES**2 * variance) * 1.7
    ratios[1] = reduce_sum(moment_3) / (FRAME_SAMPLES * variance * np.sqrt(variance)) / 1.6
    ratios[2] = reduce_sum(moment_4) / (FRAME_SAMPLES * variance * variance) / 3
    ratios[3] = np.sqrt((mean + _EPSILON) / (variance + _EPSILON)) / 3
    store(out, 8 * LANES + 8, 1.5 * log2(max(load(ratios, 0), 0.1)))


@kernel
def _compute_pitch_features(out: Floats, state: Record, frame: Record) -> None:
    """Row 9, and the end of row 8."""
    lags, correlations = frame.pitch_lag, frame.pitch_correlation
    correlation, stability, tilt, crossings = compute_voicing_parameters(frame)
    voicing = compute_voicing_strength(correlation, stability, tilt, crossings)
    contour = compute_pitch_contour(lags[1], state.previous_lag)
    row = out[8 * LANES + 12 :]
    row[0], row[1], row[2] = 2 * voicing - 1, 2 * contour - 1, 2 * stability - 1
    row[3] = 3 * compute_speech_merit(voicing, correlation, tilt, contour)
    for half in (1, 2):
        glide = lags[half] / lags[half - 1] - 1
        confidence = correlations[half] * correlations[half - 1]
        offset = 4 * half
        row[offset] = 5 * correlations[half] - 3
        row[offset + 1] = 3 * confidence * glide / (abs(glide) + 0.01) * (abs(glide) < 0.15)
        row[offset + 2] = 3 * confidence * 0.003 / (abs(glide) + 0.003)
        row[offset + 3] = 3 * frame.ltp_gain[half] - 2
    row[12] = 400 / (lags[2] + 60) - 2.5
    row[13] = frame.zero_crossings / 20 - 2
    row[14] = min(max(frame.tilt_db / 15, -3), 3)
    row[15] = min(max((-55 - frame.level_db) / 12, 0), 3)
    row[16] = max(3 - state.frame_count / 16, 0)  # the averages have not converged yet
    row[17] = min(max((frame.level_db / 10 - state.recent_bels) / 1.5 + 2, -3), 3)
    row[18] = 8 * min(abs(lags[1] / max(state.previous_lag, 1) - 1), 0.25) - 1
    row[19] = 2 * correlation - 1
    state.previous_lag = lags[1]


@kernel
def compute_frame_features(out: Floats, state: Record, frame: Record) -> None:
    """Fill `out` (INPUT_COUNT,) with the features of the stream's next `frame`."""
    _compute_band_features(out, state, frame.power)
    _compute_harmonic_features(out, state, frame.power)
    _compute_waveform_features(out, state, frame)
    _compute_pitch_features(out, state, frame)
    state.frame_count += 1


@kernel
def _compute_feature_rows(out: Floats, states: Records, frames: Records) -> None:
    for n in range(len(frames)):
        compute_frame_features(out[n], states[0], frames[n])


def compute_stream_features(frames: Records) -> Floats:
    """Return the features (len(frames), INPUT_COUNT) of a stream that starts with `frames`."""
    out = np.empty((len(frames), INPUT_COUNT), np.float32)
    _compute_feature_rows(out, aligned_zeros(1, FEATURE_STATE), frames)
    return out
