"""The algebraic codebook search: a subframe's pulse gain and density, and then its pulses.

Both gains are quantised before the pulses are placed, so that the pulses compensate for the
rounding. It would otherwise leave noise some 25 dB under the strongest harmonics, whatever the
rate. All energies here are divided by lambda, so they are in bits.
"""

import math

import numpy as np

from codec.bitstream.framing import SUBFRAME_SAMPLES
from codec.bitstream.pulse_cdfs import DENSITY_COUNT
from codec.core.acelp.gains import PITCH_GAINS, PULSE_GAINS, STEPS_PER_OCTAVE
from codec.core.acelp.innovation_shaping import shape_innovation
from codec.core.acelp.pulses import (
    EXPECTED_PULSES,
    build_code_vector,
    get_density_cdf,
    get_initial_seed,
)
from codec.core.acelp.subframe import PADDED_SAMPLES
from codec.core.mdct.transform import dst4
from codec.encoder.acelp.beam_search import search_beam
from codec.encoder.acelp.gain_search import quantise_pulse_gain
from codec.encoder.rd_quantiser import quantise_rd_symbol
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANES, log2, reduce_sum, splat
from smd.dsp.memory import alloc_floats, copy_array, load, store
from smd.dsp.vectors import add_scaled, apply_fir, dot, scale_array, sum_pairs

_SIZE = SUBFRAME_SAMPLES
_NOISE_VARIANCE = 0.5 / math.log(2)  # per sample, where one more bit would remove an error of 1
_TAPS = np.arange(32)[:, None]
_PHASES = np.pi * _TAPS * (np.arange(LANES) + 0.5) / LANES
_BAND_PROBES = np.hstack([np.cos(_PHASES), np.sin(_PHASES)]) * np.cos(np.pi * _TAPS / 64) ** 2
_BAND_PROBES = _BAND_PROBES.astype(np.float32)
_SQUARE_RATIO = 1.3  # a mean magnitude m comes with a mean square of m + 1.3 m^2
_RETRY_RATIO, _RETRY_OFFSET = 2.0, 10  # a count so far above the expected one repeats the search
# The 16 bands are too wide for a filter with sharper resonances than speech gives it.
_MAX_LOG_ENERGY, _RESONANCE_WEIGHT = 6.0, 0.4
_MAX_PULSES = 250  # beyond this the gain rises


@kernel
def _estimate_gaussian_code(target: Floats, impulse: Floats) -> tuple[float, float]:
    """The variance and the bits of the best white random excitation, from 16 bands of both."""
    spectrum, probes = alloc_floats(_SIZE), alloc_floats(32)
    dst4(spectrum, target)
    for k in range(0, _SIZE, LANES):
        store(spectrum, k, load(spectrum, k) * load(spectrum, k) * (LANES / _SIZE))
    sum_pairs(spectrum, LANES)
    apply_fir(probes, impulse[:32], _BAND_PROBES, 0, 32)
    gains = load(probes, 0) * load(probes, 0) + load(probes, LANES) * load(probes, LANES)
    energy = dot(impulse, impulse)
    gains *= LANES * energy / reduce_sum(gains)
    variance, weights = 0.0, gains
    for _ in range(4):  # Fisher's scoring, for the likeliest variance
        variance = reduce_sum(weights * (load(spectrum, 0) - _NOISE_VARIANCE)) / reduce_sum(
            weights * gains
        )
        variance = max(variance, 0.0) + 0.02 * dot(target, target) / (_SIZE * energy) + 1e-20
        total_gains = gains + _NOISE_VARIANCE / variance
        weights = gains / total_gains * (total_gains[0] / total_gains) * total_gains[0]
    return variance, 0.5 * _SIZE / LANES * reduce_sum(
        log2(1 + gains * (variance / _NOISE_VARIANCE))
    )


@kernel
def _estimate_pulse_count(variance: float, gain: float) -> float:
    """The number of pulses of `gain` whose subframe has `variance`."""
    return (
        _SIZE * (math.sqrt(1 + 4 * _SQUARE_RATIO * variance / gain**2) - 1) / (2 * _SQUARE_RATIO)
        + 1e-6
    )


@kernel
def _choose_density(
    tuning: Record, tables: Record, state: Record, subframe: Record, count: float
) -> None:
    ideal = max(tuning.density_terms[0] + tuning.density_terms[1] * math.log2(count), 1.0)
    cdf_index, error_bits = (
        get_density_cdf(state, subframe.pitch_gain_index > 0),
        tuning.density_error_bits,
    )
    best = quantise_rd_symbol(tables, cdf_index, 1 + DENSITY_COUNT, ideal, error_bits * (count + 3))
    subframe.density = max(best, 1)


@kernel
def _choose_gain_and_density(
    subframe: Record,
    tuning: Record,
    tables: Record,
    state: Record,
    code: tuple[float, float],
    impulse: Floats,
    error_scale: float,
) -> None:
    """Set the pulse gain and the density from `code`, the result of `_estimate_gaussian_code`.

    In theory the step is the same at any rate, when measured through the search's filter with
    noise in place of the later pulses.
    """
    (variance, bits), terms = code, tuning.step_terms
    log_filter = bits / (0.5 * _SIZE) + math.log2(_NOISE_VARIANCE / variance)
    log_energy = math.log2(dot(impulse, impulse))
    log_step = 2 + terms[0] + terms[1] * log_filter + terms[2] * log_energy
    log_step += terms[3] * math.log2((min(bits, 200.0) + 2) / 30)
    gain = 2 ** (0.5 * (log_step - _RESONANCE_WEIGHT * max(log_energy - _MAX_LOG_ENERGY, 0.0)))
    gain = max(gain, math.sqrt(variance) / 3.5)  # or there would be too many pulses
    count = int(_estimate_pulse_count(variance, gain)) + 1
    subframe.pulse_gain_index = quantise_pulse_gain(
        tables, state, count, gain * error_scale, tuning.step_error_bits * (count / 6) ** 0.5
    )
    gain = PULSE_GAINS[subframe.pulse_gain_index] / error_scale
    _choose_density(tuning, tables, state, subframe, _estimate_pulse_count(variance, gain))


@kernel
def _search_pulse_tree(
    subframe: Record,
    tuning: Record,
    tables: Record,
    state: Record,
    target: Floats,
    impulse: Floats,
    error_scale: float,
) -> None:
    response, terms = alloc_floats(_SIZE), tuning.pulse_cost_terms
    add_scaled(response, PULSE_GAINS[subframe.pulse_gain_index] / error_scale, impulse)
    mean = EXPECTED_PULSES[subframe.density] / _SIZE
    laplacian_bits = -math.log2((math.sqrt(1 + mean**2) - 1) / mean)
    slope = max(terms[0] * laplacian_bits + terms[1] * (laplacian_bits - 4), 0.0)
    rate_costs = slope, float(terms[2] * laplacian_bits / (1 + mean))
    seed, depth = get_initial_seed(state, subframe), tables.dither_depths[subframe.density]
    search_beam(subframe.pulses, target, response, seed, float(depth), rate_costs)
    counts = splat(0)
    for n in range(0, _SIZE, LANES):
        counts += abs(load(subframe.pulses, n))
    subframe.pulse_count = reduce_sum(counts)


@kernel
def _refine_gain(
    subframe: Record,
    tuning: Record,
    tables: Record,
    state: Record,
    target: Floats,
    padded_impulse: Floats,
    error_scale: float,
) -> None:
    """Quantise the gain again, for the pulses that were found."""
    values, y = alloc_floats(_SIZE), alloc_floats(_SIZE)
    build_code_vector(values, tables, state, subframe)
    apply_fir(y, values, padded_impulse, _SIZE, -1)
    product = max(dot(y, target), 0.0)
    gain = product / (dot(y, y) + 1e-20)
    error_bits, ideal = (
        tuning.gain_error_weight * gain * product,
        tuning.gain_boost * gain * error_scale,
    )
    subframe.pulse_gain_index = quantise_pulse_gain(
        tables, state, subframe.pulse_count, ideal, error_bits
    )


@kernel
def search_pulses(
    subframe: Record, tuning: Record, search: Record, tables: Record, state: Record
) -> None:
    """Set the subframe's pulses and, if there are any, their gain."""
    target, padded = alloc_floats(_SIZE), alloc_floats(PADDED_SAMPLES)
    impulse, error_scale = padded[_SIZE:], math.sqrt(search.rd_lambda)
    copy_array(target, search.target)
    add_scaled(target, -PITCH_GAINS[subframe.pitch_gain_index], search.pitch_response)
    scale_array(target, 1 / error_scale)
    shape_innovation(impulse, tables, subframe, search.impulse[_SIZE:])
    code = _estimate_gaussian_code(target, impulse)
    subframe.pulse_count = 0
    if code[1] > tuning.min_pulse_bits:
        _choose_gain_and_density(subframe, tuning, tables, state, code, impulse, error_scale)
        for retries in range(2, -1, -1):
            _search_pulse_tree(subframe, tuning, tables, state, target, impulse, error_scale)
            count, expected = subframe.pulse_count, EXPECTED_PULSES[subframe.density]
            if not retries or count < min(_RETRY_RATIO * expected + _RETRY_OFFSET, _MAX_PULSES):
                break
            if count >= _MAX_PULSES:
                rise = 1 + int(STEPS_PER_OCTAVE * math.log2(count / _MAX_PULSES))
                subframe.pulse_gain_index = min(
                    subframe.pulse_gain_index + rise, len(PULSE_GAINS) - 1
                )
            _choose_density(tuning, tables, state, subframe, float(min(count, _MAX_PULSES)))
    if subframe.pulse_count:
        _refine_gain(subframe, tuning, tables, state, target, padded, error_scale)
    else:
        subframe.density = 0
        for n in range(0, _SIZE, LANES):
            store(subframe.pulses, n, splat(0))
