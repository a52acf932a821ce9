"""Extrapolates a signal past its ends, so that no filter or transform sees a discontinuity."""

import math

import numpy as np

from smd.dsp.jit import Floats, kernel
from smd.dsp.memory import alloc_doubles, copy_array

EXTRAPOLATION_S = 0.012
_MAX_SAMPLES = 2400  # EXTRAPOLATION_S at 192 kHz
_ORDER, _MAX_TAPS = 32, 256
# Relative to the energy. Without it the predictor would fit the rounding errors of a pure tone.
_NOISE_FLOOR = 1e-9
_MAX_OVERSHOOT = 1.3
_FADE_FRACTION = 0.3


@kernel
def compute_burg_lpc(lpc: np.ndarray, x: np.ndarray) -> float:
    """Compute A(z) of `x` by Burg's method, which needs no window and is symmetric in time.

    `lpc` must be zeroed, and receives up to len(x)

    3 coefficients after the leading 1. Returns the mean square of the prediction error.
    """
    forward, backward = alloc_doubles(_MAX_SAMPLES), alloc_doubles(_MAX_SAMPLES)
    copy_array(forward, x)
    copy_array(backward, x)
    previous_lpc, energy_floor, error_power, lpc[0] = alloc_doubles(_MAX_TAPS), 1e-30, 0.0, 1
    for order in range(1, min(len(lpc) - 1, len(x) // 3) + 1):
        forward_error = forward[order : len(x)]
        backward_error = backward
        correlation = 0.0
        energy = energy_floor
        for n in range(len(forward_error)):
            correlation += forward_error[n] * backward_error[n]
            energy += forward_error[n] * forward_error[n] + backward_error[n] * backward_error[n]
        reflection = -2 * correlation / energy
        energy_floor = max(energy_floor, _NOISE_FLOOR * energy)
        error_power = energy * (1 - reflection**2) / (2 * len(forward_error))
        for n in range(len(forward_error)):
            forward_error[n], backward_error[n] = (
                forward_error[n] + reflection * backward_error[n],
                backward_error[n] + reflection * forward_error[n],
            )
        copy_array(previous_lpc, lpc)
        for k in range(1, order + 1):
            lpc[k] += reflection * previous_lpc[order - k]
    return float(error_power)


@kernel
def extrapolate_backwards(out: Floats, x: Floats) -> None:
    """Fill `out` with the samples that precede `x`, by linear prediction.

    To extrapolate forwards, pass both arrays reversed. The result is damped to _MAX_OVERSHOOT times
    the peak of the adjacent input. It also fades out, because the encoder's and the decoder's
    predictions diverge with distance.
    """
    count, lpc, buffer = len(out), alloc_doubles(64), alloc_doubles(4800)
    known, max_amplitude, decay = buffer[count : count + min(len(x), count + 1)], 1e-30, 0.0
    for n in range(len(known)):
        known[n], max_amplitude = x[n], max(max_amplitude, _MAX_OVERSHOOT * abs(x[n]))
    compute_burg_lpc(lpc[: _ORDER + 1], known)
    for n in range(count - 1, -1, -1):
        for k in range(1, _ORDER + 1):
            buffer[n] -= lpc[k] * buffer[n + k]
        if abs(buffer[n]) > max_amplitude:
            decay = max(decay, math.log(abs(buffer[n]) / max_amplitude) / (count - n) ** 2)
    for n in range(count):
        fade = math.cos(math.pi / 2 * min((count - n) / (_FADE_FRACTION * count), 1.0)) ** 2
        out[n] = buffer[n] * fade * math.exp(-decay * (count - n) ** 2)
