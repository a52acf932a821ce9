"""The pitch gain and pulse gain quantisers, and the error gain of the pitch loop."""

import numpy as np

from codec.bitstream import core_cdfs
from smd.dsp.jit import Record, kernel

PITCH_GAINS = np.array([0, 0.22, 0.38, 0.52, 0.65, 0.78, 0.89, 0.995, 1.11, 1.25, 1.5], np.float32)
STEPS_PER_OCTAVE = 2.5
MIN_LOG2_GAIN = -20
PULSE_GAINS = (2.0 ** (MIN_LOG2_GAIN + np.arange(58) / STEPS_PER_OCTAVE)).astype(np.float32)
PULSE_GAINS[0] = 0
NOISE_PER_GAIN = 0.35  # without pulses, the gain sets the level of noise
_PASSBAND_RIPPLE = 1.055  # of the widest pitch filter, which a short lag passes twice per subframe
_DEFAULT_GAIN_INDEX = 32
_COUNT_CONTEXTS = np.array([0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3])


@kernel
def get_pitch_gain_cdf(state: Record) -> int:
    return int(core_cdfs.PITCH_GAIN + 1 + state.acelp.pitch_gain_index)


@kernel
def get_pulse_gain_context(state: Record, pulse_count: int) -> tuple[int, int]:
    """The CDF index and the predicted gain index for a subframe with `pulse_count` pulses."""
    if state.acelp.pulse_gain_index < 0:
        return core_cdfs.PULSE_GAIN + (pulse_count > 0), _DEFAULT_GAIN_INDEX
    # A packet's first gain depends less on the previous packet, which may be lost.
    if state.acelp.pulse_count < 0:
        predicted = (3 * state.acelp.pulse_gain_index + _DEFAULT_GAIN_INDEX + 2) // 4
        return core_cdfs.PULSE_GAIN + 2 + (pulse_count > 0), predicted
    previous_count = state.acelp.pulse_count
    context = 4 * _COUNT_CONTEXTS[min(previous_count, 10)] + _COUNT_CONTEXTS[min(pulse_count, 10)]
    return core_cdfs.PULSE_GAIN + 4 + context, state.acelp.pulse_gain_index


@kernel
def update_pitch_error_gain(state: Record, subframe: Record) -> None:
    """Track the power gain that the pitch loop has applied to an error, such as a lost packet's."""
    filter_gain = _PASSBAND_RIPPLE if subframe.pitch_filter == 0 else 1.0
    gain = PITCH_GAINS[subframe.pitch_gain_index] * filter_gain
    state.acelp.pitch_error_gain = min(1 + state.acelp.pitch_error_gain * gain**2, 1e6)
