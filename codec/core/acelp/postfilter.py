"""ACELP's post-filter, which a small trained network controls in each subframe.

A minimum-error search attenuates the weak bands and leaves noise between the harmonics. The network
weights four sources in 16 bands: the excitation itself (a formant post-filter), its previous and
its next pitch period (a pitch post-filter), and noise.
"""

import math

import numpy as np

from codec.bitstream.framing import SUBFRAME_SAMPLES
from codec.core.acelp.gains import NOISE_PER_GAIN, PULSE_GAINS
from codec.core.acelp.pitch import QUARTER_LAGS, apply_fractional_delay
from codec.core.acelp.postfilter_features import (
    BAND_FILTERS,
    BAND_TAPS,
    FEATURE_COUNT,
    compute_postfilter_features,
)
from codec.core.acelp.subframe import MARGIN_SAMPLES, SOURCE_COUNT, SOURCE_SAMPLES
from codec.core.noise import RANDOM_SIGNS, draw_noise_offset
from codec.core.state import HISTORY_SAMPLES, HISTORY_SUBFRAMES, MAX_SUBFRAMES
from smd.dsp.jit import Floats, Record, Records, kernel
from smd.dsp.lanes import LANES
from smd.dsp.memory import alloc_raw_floats, copy_array, load, store
from smd.dsp.records import make_record_dtype
from smd.dsp.vectors import add_scaled, apply_fir, dot, fill_array, multiply_matrices, scale_array

OUTPUT_COUNT = SOURCE_COUNT * LANES
MAX_WEIGHT = 2.0
_PACKET_FEATURES = MAX_SUBFRAMES * FEATURE_COUNT
_ALL_TAPS = SOURCE_COUNT * BAND_TAPS
ENERGY_DEFICIT_LEVELS = 8
ENERGY_DEFICIT_STEP_DB = 0.9
_EXTRAPOLATED_SAMPLES = 352  # the last pitch period is repeated this far past the packet


_MAX_HIDDEN_UNITS = 64
_MAX_LAYER_VALUES = (FEATURE_COUNT + 1) * _MAX_HIDDEN_UNITS
# Name, type and shape of the stored array of each layer. A layer's last row is its bias.
POSTFILTER_NETWORK = (
    ("mixer_first", np.float32, (FEATURE_COUNT + 1, 32)),
    ("mixer_second", np.float32, (32 + 1, 32)),
    ("mixer_third", np.float32, (32 + 1, OUTPUT_COUNT)),
)
# One layer in the tables. Its shape is data, because the formats' networks differ in width.
POSTFILTER_LAYER = make_record_dtype(
    ("weights", np.float32, _MAX_LAYER_VALUES),  # (input_count + 1, output_count), flattened
    ("input_count", np.int64),
    ("output_count", np.int64),
)


@kernel
def estimate_residual_rms(subframe: Record, excitation: Floats) -> float:
    """The RMS of the encoder's LP residual, estimated from the decoded `excitation`."""
    if subframe.pulse_count == 0:
        return float(NOISE_PER_GAIN * PULSE_GAINS[subframe.pulse_gain_index])
    coded = math.sqrt(dot(excitation[:SUBFRAME_SAMPLES], excitation) / SUBFRAME_SAMPLES)
    return float(coded * math.exp(subframe.energy_deficit * (ENERGY_DEFICIT_STEP_DB / 8.686)))


@kernel
def _get_quarter_lag(subframe: Record) -> int:
    """The pitch period in quarter samples, or the subframe's length if it is unvoiced."""
    return (
        int(QUARTER_LAGS[subframe.lag_index]) if subframe.pitch_gain_index else 4 * SUBFRAME_SAMPLES
    )


@kernel
def _gather_sources(
    subframe: Record, state: Record, index: int, noise_level: float, pitch_filter: int
) -> None:
    """Fill `subframe.sources` for subframe number `index`, with noise of RMS `noise_level`."""
    first, sources = HISTORY_SAMPLES + index * SUBFRAME_SAMPLES - MARGIN_SAMPLES, subframe.sources
    copy_array(sources[0], state.acelp.excitation[first : first + SOURCE_SAMPLES])
    apply_fractional_delay(
        sources[1], state.acelp.excitation, first, _get_quarter_lag(subframe), pitch_filter
    )
    apply_fractional_delay(
        sources[2], state.acelp.excitation, first, -_get_quarter_lag(subframe), pitch_filter
    )
    noise_offset = draw_noise_offset(state)
    copy_array(sources[3], RANDOM_SIGNS[noise_offset : noise_offset + SOURCE_SAMPLES])
    scale_array(sources[3], noise_level)


@kernel
def _apply_dense_layer(outputs: Floats, inputs: Floats, layer: Record, count: int) -> None:
    """outputs = softsign(inputs @ weights + bias), flattened, for `count` subframes."""
    size, width, weights = layer.input_count, layer.output_count, layer.weights
    multiply_matrices(
        outputs[: count * width], inputs, weights[: size * width].reshape(size, width)
    )
    for index in range(count):
        for n in range(0, width, LANES):
            y = load(outputs, index * width + n) + load(weights, size * width + n)
            store(outputs, index * width + n, y / (1 + abs(y)))


@kernel
def _mix_sources(out: Floats, sources: Floats, weights: Floats) -> None:
    """Write the sum of `sources` to `out`, each filtered by its 16 band `weights`."""
    taps, filtered = alloc_raw_floats(_ALL_TAPS), alloc_raw_floats(SUBFRAME_SAMPLES)
    multiply_matrices(taps, weights, BAND_FILTERS)
    fill_array(out, 0.0)
    for source in range(SOURCE_COUNT):
        apply_fir(
            filtered, taps[source * BAND_TAPS :][:BAND_TAPS], sources, source * SOURCE_SAMPLES, 1
        )
        add_scaled(out, MAX_WEIGHT, filtered)


@kernel
def apply_postfilter(state: Record, tables: Record, subframes: Records) -> None:
    """Write the post-filter's excitation into `state.enhancement`, for the LP synthesis filter."""
    excitation, count, last = state.acelp.excitation, len(subframes), subframes[len(subframes) - 1]
    end, pitch_filter = HISTORY_SAMPLES + count * SUBFRAME_SAMPLES, tables.postfilter_pitch_filter
    apply_fractional_delay(
        excitation[end : end + _EXTRAPOLATED_SAMPLES],
        excitation,
        end,
        _get_quarter_lag(last),
        pitch_filter,
    )
    for index in range(count):
        subframe = subframes[index]
        residual_rms = estimate_residual_rms(
            subframe, excitation[HISTORY_SAMPLES + index * SUBFRAME_SAMPLES :]
        )
        state.postfilter.residual_energies[HISTORY_SUBFRAMES + index] = residual_rms**2
        _gather_sources(subframe, state, index, residual_rms, pitch_filter)
    features, weights = alloc_raw_floats(_PACKET_FEATURES), alloc_raw_floats(_PACKET_FEATURES)
    for index in range(count):
        compute_postfilter_features(features[index * FEATURE_COUNT :], state, subframes, index)
    _apply_dense_layer(weights, features, tables.postfilter_layers[0], count)
    _apply_dense_layer(features, weights, tables.postfilter_layers[1], count)
    _apply_dense_layer(weights, features, tables.postfilter_layers[2], count)
    for index in range(count):
        start = HISTORY_SAMPLES + index * SUBFRAME_SAMPLES
        out = state.enhancement[start : start + SUBFRAME_SAMPLES]
        _mix_sources(out, subframes[index].sources, weights[index * OUTPUT_COUNT :])
