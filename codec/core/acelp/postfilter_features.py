"""The post-filter network's input features, and the filter bank of its 16 bands."""

import numpy as np

from codec.bitstream.framing import SUBFRAME_SAMPLES
from codec.core.acelp.gains import PITCH_GAINS, PULSE_GAINS
from codec.core.acelp.pitch import QUARTER_LAGS
from codec.core.acelp.subframe import MARGIN_SAMPLES
from codec.core.state import HISTORY_SUBFRAMES
from smd.dsp.fft import compute_phasors
from smd.dsp.jit import Floats, Record, Records, kernel
from smd.dsp.lanes import LANES, Lanes, log2, reduce_sum, reverse_lanes, shift_lanes_up, splat, sqrt
from smd.dsp.memory import alloc_floats, alloc_raw_floats, load, store
from smd.dsp.vectors import multiply_matrices

# Offsets in the feature vector. First come rows with a value per band: log ratios of band energy to
# residual energy, correlations with the adjacent pitch periods, and LSF spacings.
(
    _LEVEL,
    _RECENT_LEVEL,
    _PREVIOUS_PERIOD_LEVEL,
    _NEXT_PERIOD_LEVEL,
    _PREVIOUS_CORRELATION,
    _NEXT_CORRELATION,
    _LSF_GAPS,
    _SCALARS,
    FEATURE_COUNT,
) = range(0, 9 * LANES, LANES)
# Then scalars: eight log ratios and eight linear values.
(
    _PREVIOUS_ENERGY,
    _NEXT_ENERGY,
    _RECENT_ENERGY,
    _PULSE_ENERGY,
    _CODED_ENERGY,
    _PULSE_COUNT,
    _NEXT_PULSE_COUNT,
    _LAG,
) = range(8)
(
    _PITCH_GAIN,
    _NEXT_PITCH_GAIN,
    _IS_VOICED,
    _PITCH_FILTER,
    _IS_NOISE,
    _ENERGY_DEFICIT,
    _KNOWN_PERIODS,
    _IS_LAST,
) = range(_SCALARS + 8, FEATURE_COUNT)

BAND_TAPS = 2 * LANES
_OFFSETS = np.arange(BAND_TAPS) - LANES
_CYCLES = np.outer(_OFFSETS, np.arange(LANES) + 0.5) / BAND_TAPS
_TAPER = np.cos(np.pi * _OFFSETS / BAND_TAPS)[:, None]
# The second halves of the even and the odd analysis filter of each band. The centre tap counts
# twice.
_HALF_TAPER = (_TAPER / np.where(_OFFSETS == 0, 16, 8)[:, None])[LANES:]
_BAND_RE, _BAND_IM = (
    np.asarray(part * _HALF_TAPER, "f") for part in compute_phasors(_CYCLES[LANES:])
)
# Three sources, each with a row of bands per 16 samples.
_SPECTRUM_VALUES = 3 * SUBFRAME_SAMPLES
# Zero-phase filters, one per band, whose sum is a unit impulse.
BAND_FILTERS = np.ascontiguousarray((np.cos(2 * np.pi * _CYCLES) * _TAPER / LANES).T, np.float32)


@kernel
def _compute_log_ratio(a: Lanes, b: Lanes) -> Lanes:
    return 0.25 * max(min(log2((a + 1e-15) / (b + 1e-15)), 8), -10)


@kernel
def _compute_band_spectra(re: Floats, im: Floats, sources: Floats) -> None:
    """Write the complex band values of the first three `sources` to `re` and `im`."""
    evens, odds = alloc_raw_floats(_SPECTRUM_VALUES), alloc_raw_floats(_SPECTRUM_VALUES)
    for offset in range(0, _SPECTRUM_VALUES, LANES):
        source = sources[offset // SUBFRAME_SAMPLES]
        centre = MARGIN_SAMPLES + LANES // 2 + offset % SUBFRAME_SAMPLES
        later, earlier = load(source, centre), reverse_lanes(load(source, centre + 1 - LANES))
        store(evens, offset, later + earlier)
        store(odds, offset, later - earlier)
    multiply_matrices(re, evens, _BAND_RE)
    multiply_matrices(im, odds, _BAND_IM)


@kernel
def compute_postfilter_features(
    features: Floats, state: Record, subframes: Records, index: int
) -> None:
    """Write the FEATURE_COUNT inputs of subframe number `index`. They are level-invariant."""
    subframe, slot = subframes[index], HISTORY_SUBFRAMES + index
    re, im = alloc_raw_floats(_SPECTRUM_VALUES), alloc_raw_floats(_SPECTRUM_VALUES)
    _compute_band_spectra(re, im, subframe.sources)
    energy = previous_energy = next_energy = previous_product = next_product = splat(0)
    for n in range(0, SUBFRAME_SAMPLES, LANES):
        x_re, x_im = load(re, n), load(im, n)
        previous_re, previous_im = load(re, SUBFRAME_SAMPLES + n), load(im, SUBFRAME_SAMPLES + n)
        next_re, next_im = load(re, 2 * SUBFRAME_SAMPLES + n), load(im, 2 * SUBFRAME_SAMPLES + n)
        energy += x_re * x_re + x_im * x_im
        previous_energy += previous_re * previous_re + previous_im * previous_im
        next_energy += next_re * next_re + next_im * next_im
        previous_product += x_re * previous_re + x_im * previous_im
        next_product += x_re * next_re + x_im * next_im
    store(state.postfilter.band_energies, slot * LANES, energy)
    residual_energy = state.postfilter.residual_energies[slot]
    recent_energy = splat(0)
    recent_residual = 0.0
    for history_slot in range(index, slot + 1):
        recent_energy += load(state.postfilter.band_energies, history_slot * LANES)
        recent_residual += state.postfilter.residual_energies[history_slot]
    store(features, _LEVEL, _compute_log_ratio(energy, splat(residual_energy)))
    store(features, _RECENT_LEVEL, _compute_log_ratio(recent_energy, splat(recent_residual)))
    store(
        features,
        _PREVIOUS_PERIOD_LEVEL,
        _compute_log_ratio(previous_energy, splat(residual_energy)),
    )
    store(features, _NEXT_PERIOD_LEVEL, _compute_log_ratio(next_energy, splat(residual_energy)))
    store(
        features, _PREVIOUS_CORRELATION, previous_product / sqrt(energy * previous_energy + 1e-30)
    )
    store(features, _NEXT_CORRELATION, next_product / sqrt(energy * next_energy + 1e-30))
    lsf = load(state.lsfs, (1 + index // 4) * LANES)
    store(features, _LSF_GAPS, 2 * _compute_log_ratio(lsf - shift_lanes_up(0, lsf), splat(450)))

    ratios, next_index = alloc_floats(LANES), min(index + 1, len(subframes) - 1)
    ratios[_PREVIOUS_ENERGY] = state.postfilter.residual_energies[slot - 1]
    ratios[_NEXT_ENERGY] = state.postfilter.residual_energies[HISTORY_SUBFRAMES + next_index]
    ratios[_RECENT_ENERGY] = recent_residual / (HISTORY_SUBFRAMES + 1)
    ratios[_PULSE_ENERGY] = PULSE_GAINS[subframe.pulse_gain_index] ** 2
    ratios[_CODED_ENERGY] = reduce_sum(energy) / LANES
    ratios[_PULSE_COUNT] = residual_energy * (subframe.pulse_count + 0.5) / 8
    ratios[_NEXT_PULSE_COUNT] = residual_energy * (subframes[next_index].pulse_count + 0.5) / 8
    ratios[_LAG] = (
        residual_energy
        * (QUARTER_LAGS[subframe.lag_index] / 400 if subframe.pitch_gain_index else 1) ** 2
    )
    store(features, _SCALARS, _compute_log_ratio(load(ratios, 0), splat(residual_energy)))
    features[_PITCH_GAIN] = PITCH_GAINS[subframe.pitch_gain_index]
    features[_NEXT_PITCH_GAIN] = PITCH_GAINS[subframes[next_index].pitch_gain_index]
    features[_IS_VOICED] = subframe.pitch_gain_index > 0
    features[_PITCH_FILTER] = subframe.pitch_filter / 2 if subframe.pitch_gain_index else 0
    features[_IS_NOISE] = subframe.pulse_count == 0
    features[_ENERGY_DEFICIT] = subframe.energy_deficit / 4 if subframe.pulse_count else 0
    decoded_samples = (len(subframes) - index - 0.5) * SUBFRAME_SAMPLES  # the rest is extrapolated
    features[_KNOWN_PERIODS] = (
        min(decoded_samples * 4 / QUARTER_LAGS[subframe.lag_index], 1.5)
        if subframe.pitch_gain_index
        else 1
    )
    features[_IS_LAST] = next_index == index
