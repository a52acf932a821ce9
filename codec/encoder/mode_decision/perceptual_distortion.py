"""The perceptual distortion features of decoded frames, which the closed loop weights and sums.

They follow two families of metrics. Zimtohrli compares the pattern of band levels over time and
frequency. PESQ compares loudness, and penalises added sound more than missing sound.
"""

import numpy as np

from smd.dsp.fft import compute_power_spectrum
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANES, Lanes, exp2, log2, reduce_sum, splat
from smd.dsp.memory import alloc_floats, load, store
from smd.dsp.pre_emphasis import compute_pre_emphasis_power
from smd.dsp.records import make_record_dtype
from smd.dsp.vectors import apply_fir, dot
from smd.inputs import BIN_HZ, FRAME_SAMPLES, RATE_HZ, SPECTRUM_BINS

WINDOW_SAMPLES = 2 * FRAME_SAMPLES
_REGION_COUNT = 4  # of 16 bands each
_BAND_COUNT = _REGION_COUNT * LANES
_PADDED_BAND_COUNT = _BAND_COUNT + LANES
# The first index of each kind of feature. The first five kinds have a value per region.
_PATTERN, _LEVEL, _LEVEL_SQUARED, _AUDIBLE, _ADDED, _FULL_BAND = range(
    0, 6 * _REGION_COUNT, _REGION_COUNT
)
FEATURE_COUNT = 2 * LANES

# The window falls steeply, so that a packet's end counts in its own mode decision.
_FALL_SAMPLES = 160
_RISE_SAMPLES = WINDOW_SAMPLES - _FALL_SAMPLES
_SHAPE = np.r_[
    np.hanning(2 * _RISE_SAMPLES)[:_RISE_SAMPLES], np.hanning(2 * _FALL_SAMPLES)[_FALL_SAMPLES:]
]
_WINDOW = (_SHAPE / np.linalg.norm(_SHAPE)).astype(np.float32)

_CORNER_HZ, _MAX_HZ = 400, 7250  # a high band would replace the rest
_CENTRES = (np.arange(_BAND_COUNT) + 0.7) / _BAND_COUNT * np.log1p(_MAX_HZ / _CORNER_HZ)


def _make_band_weights() -> Floats:
    """By bin and band. Bands are equally wide in log(f + corner), and the emphasis is undone."""
    hz = BIN_HZ * np.arange(SPECTRUM_BINS)[:, None]
    distance = (np.log1p(hz / _CORNER_HZ) - _CENTRES) / (_CENTRES[1] - _CENTRES[0])
    bands = np.exp(-0.5 * (distance / 0.6) ** 2) * (abs(distance) < 3)
    emphasis = compute_pre_emphasis_power(hz)
    return np.asarray(bands / bands.sum(axis=0) / emphasis, np.float32)


_BAND_WEIGHTS = _make_band_weights()
# Powers are relative to the loudest recent frame. Under these floors, levels no longer count.
_FLOORS_DB = np.interp(
    np.log(_CORNER_HZ * np.expm1(_CENTRES)),
    np.log([200, 1000, 2000, 3000, 4500]),
    [-31, -37, -45, -55, -63],
)
_LEVEL_FLOORS, _LOUDNESS_FLOOR = (10 ** (_FLOORS_DB / 10)).astype(np.float32), 4e-6
_PEAK_DECAY, _MIN_PEAK = 10 ** (-0.1 * FRAME_SAMPLES / RATE_HZ), 1e-6  # it falls by 1 dB a second
_BAND_FRACTIONS = (np.gradient(_CORNER_HZ * np.expm1(_CENTRES)) / (RATE_HZ / 2)).astype(np.float32)
_INITIAL_PEAK = 3e-4  # so that the noise before a first word is not taken for the programme
_DB_PER_DOUBLING = 3.0103
_SMOOTHING_FACTOR = 0.4  # of the local means, per frame
_FLAT_DB2 = 15.0  # a level variance under this counts as no pattern
_LOUDNESS_POWER, _MASKED_FRACTION = 0.23, 0.1
_NEIGHBOURS = np.full(3, 1 / 3, np.float32)

DISTORTION_STATE = make_record_dtype(
    # Local means by band, of the input's level in dB and of the error in that level.
    ("level", np.float32, _BAND_COUNT),
    ("level_variance", np.float32, _BAND_COUNT),
    ("error", np.float32, _BAND_COUNT),
    ("error_variance", np.float32, _BAND_COUNT),
    ("peak", np.float32),  # 0 before the first frame
)


@kernel
def _compute_band_powers(powers: Floats, x: Floats) -> None:
    windowed, spectrum = alloc_floats(WINDOW_SAMPLES), alloc_floats(SPECTRUM_BINS)
    for n in range(0, WINDOW_SAMPLES, LANES):
        store(windowed, n, load(x, n) * load(_WINDOW, n))
    compute_power_spectrum(spectrum, windowed)
    apply_fir(powers, spectrum, _BAND_WEIGHTS, 0, _BAND_COUNT)


@kernel
def _update_mean(mean: Floats, x: Floats) -> None:
    """Update `mean`, over time and neighbouring bands, with the frame `x`."""
    padded, smoothed = alloc_floats(_PADDED_BAND_COUNT), alloc_floats(_BAND_COUNT)
    for band in range(0, _BAND_COUNT, LANES):
        store(padded, band + 1, load(x, band))
    padded[0], padded[_BAND_COUNT + 1] = x[0], x[_BAND_COUNT - 1]
    apply_fir(smoothed, _NEIGHBOURS, padded, 0, 1)
    for band in range(0, _BAND_COUNT, LANES):
        store(
            mean,
            band,
            load(mean, band) + _SMOOTHING_FACTOR * (load(smoothed, band) - load(mean, band)),
        )


@kernel
def _update_variance(mean: Floats, variance: Floats, x: Floats) -> None:
    _update_mean(mean, x)
    squares = alloc_floats(_BAND_COUNT)
    for band in range(0, _BAND_COUNT, LANES):
        deviation = load(x, band) - load(mean, band)
        store(squares, band, deviation * deviation)
    _update_mean(variance, squares)


@kernel
def _compare_levels(features: Floats, state: Record, reference: Floats, decoded: Floats) -> None:
    levels, errors = alloc_floats(_BAND_COUNT), alloc_floats(_BAND_COUNT)
    for band in range(0, _BAND_COUNT, LANES):
        gains = 1 / (state.peak * load(_LEVEL_FLOORS, band))
        level = _DB_PER_DOUBLING * log2(1 + gains * load(reference, band))
        store(levels, band, level)
        store(errors, band, _DB_PER_DOUBLING * log2(1 + gains * load(decoded, band)) - level)
    _update_variance(state.level, state.level_variance, levels)
    _update_variance(state.error, state.error_variance, errors)
    for region in range(_REGION_COUNT):
        band = region * LANES
        error_variance = load(state.error_variance, band)
        total_variance = 2 * load(state.level_variance, band) + error_variance + _FLAT_DB2
        features[_PATTERN + region] += reduce_sum(error_variance / total_variance)
        error = load(errors, band)
        features[_LEVEL + region] += reduce_sum(abs(error))
        features[_LEVEL_SQUARED + region] += reduce_sum(error * error)


@kernel
def _compute_loudness(power: Lanes) -> Lanes:
    return exp2(_LOUDNESS_POWER * log2(power))


@kernel
def _compare_loudness(features: Floats, state: Record, reference: Floats, decoded: Floats) -> None:
    squares = added_sum = splat(0)
    for region in range(_REGION_COUNT):
        reference_power = load(reference, region * LANES) / state.peak + _LOUDNESS_FLOOR
        decoded_power = load(decoded, region * LANES) / state.peak + _LOUDNESS_FLOOR
        softer, louder = (
            _compute_loudness(min(reference_power, decoded_power)),
            _compute_loudness(max(reference_power, decoded_power)),
        )
        audible = max(louder - (1 + _MASKED_FRACTION) * softer, 0)
        added = audible * min(max(decoded_power / reference_power - 1.5, 0), 6)
        features[_AUDIBLE + region] += reduce_sum(audible)
        features[_ADDED + region] += reduce_sum(added)
        squares += audible * audible
        added_sum += added
    # Concentrated distortion is worse than the same amount spread over many frames.
    features[_FULL_BAND] += reduce_sum(squares) ** 0.5
    features[_FULL_BAND + 1] += reduce_sum(squares)
    features[_FULL_BAND + 2] += reduce_sum(added_sum) ** 2


@kernel
def measure_distortion(features: Floats, state: Record, reference: Floats, decoded: Floats) -> None:
    """Add to `features` those of each frame of `decoded` against `reference`.

    Both are emphasised, and start with one frame of history.
    """
    reference_powers, decoded_powers = alloc_floats(_BAND_COUNT), alloc_floats(_BAND_COUNT)
    for start in range(0, len(reference) - FRAME_SAMPLES, FRAME_SAMPLES):
        _compute_band_powers(reference_powers, reference[start:])
        _compute_band_powers(decoded_powers, decoded[start:])
        previous_peak = _PEAK_DECAY * state.peak if state.peak else _INITIAL_PEAK
        state.peak = max(previous_peak, dot(reference_powers, _BAND_FRACTIONS), _MIN_PEAK)
        _compare_levels(features, state, reference_powers, decoded_powers)
        _compare_loudness(features, state, reference_powers, decoded_powers)
