"""Offsets to log2 of a subframe's rate-distortion lambda, for what its frame's mask cannot see.

Lambda is the weighted squared error that one bit is worth, so a negative offset gives less noise.
"""

import math

from codec.bitstream.framing import SUBFRAME_SAMPLES
from codec.core.acelp.gains import PITCH_GAINS
from smd.dsp.jit import Record, kernel
from smd.dsp.lanes import LANES
from smd.dsp.memory import alloc_floats
from smd.dsp.vectors import dot

_USUAL_RESIDUAL_BITS = 100.0


@kernel
def compute_pitch_lambda_offset(tuning: Record, subframe: Record, search: Record) -> float:
    """Where long-term prediction (LTP) works well, the pulses also serve the following periods."""
    gain, y = PITCH_GAINS[subframe.pitch_gain_index], search.pitch_response
    energy = dot(search.target, search.target) + 1e-20
    residual_energy = energy + gain * (gain * dot(y, y) - 2 * dot(y, search.target))
    residual_ratio = min(max(residual_energy / search.rd_lambda / _USUAL_RESIDUAL_BITS, 0.1), 10.0)
    offset = tuning.prediction_lambda_weight * math.log2(max(residual_energy / energy, 0.01))
    offset += tuning.pitch_gain_lambda_weight * gain
    return float(offset + tuning.residual_lambda_weight * math.log2(residual_ratio))


@kernel
def _compute_log2_ratio(numerator: float, denominator: float) -> float:
    return min(max(math.log2((numerator + 1e-12) / (denominator + 1e-12)), -3.0), 3.0)


@kernel
def compute_temporal_lambda_offset(
    tuning: Record, packet_input: Record, frame: Record, start: int, index: int
) -> float:
    """For pitch pulses, onsets and decays, which are shorter than the mask's window.

    The subframe has `index` within `frame`, and starts at `start` in the input's signal.
    """
    energies = alloc_floats(LANES)
    for n in range(5):
        samples = packet_input.signal[start + (n - 2) * SUBFRAME_SAMPLES :][:SUBFRAME_SAMPLES]
        energies[n] = dot(samples, samples)
    previous, current, following = energies[0] + energies[1], energies[2], energies[3] + energies[4]
    weights, correlations = tuning.temporal_lambda_weights, frame.pitch_correlation
    offset = weights[0] * _compute_log2_ratio(4 * current, previous + following)
    offset += weights[1] * _compute_log2_ratio(following, previous)
    offset += weights[2] * (correlations[index // 2 + 1] - 0.5)
    offset += weights[3] * (correlations[index // 2] - 0.5)
    amplitude = math.sqrt(previous + current + following)
    log2_level = 2 * _compute_log2_ratio(amplitude, packet_input.sample_peak / 2)
    return float(offset + weights[4] * log2_level)
