"""Detects a trial that is worse than silence, on which a search with very few bits can end.

The searches see neither noise filling nor a filter's zero-input response (ZIR), and at a very high
lambda they take whichever level is cheapest to send. So this checks the complete output.
"""

import math

from codec.bitstream.framing import MDCT
from codec.core.de_emphasis import de_emphasise
from codec.core.mdct.block import get_mdct_offset_samples
from codec.core.mdct.transform import fold_boundary
from codec.core.state import BUFFER_SAMPLES, HISTORY_SAMPLES
from smd.dsp.jit import Record, kernel
from smd.dsp.lanes import LANES
from smd.dsp.memory import alloc_floats, alloc_raw_floats, copy_array
from smd.dsp.vectors import add_scaled, compute_peak, dot
from smd.inputs import FRAME_SAMPLES

_ZIR_SAMPLES = 128  # before the packet: their ZIR is unavoidable, so they count as input
_MAX_PEAK_RATIO = 2.05  # a square wave without its upper harmonics comes near this
_MAX_ERROR_RATIO = 1.7  # of amplitudes; uncorrelated noise at the right level has 1.4
_MIN_AMPLITUDE = 3e-6
# Ratios to the passage's sample peak. The ZIR of a word is no reason to mute the gap after it.
_IGNORED_PEAK, _IGNORED_ERROR = 0.015, 0.003


@kernel
def measure_overshoot(state: Record, packet_input: Record) -> tuple[float, float]:
    """Return the overshoot of the trial in `state`, and its error's RMS over the input's.

    An overshoot above 1 means that the output's peak or its error exceeds its limit.
    """
    start = HISTORY_SAMPLES - _ZIR_SAMPLES
    end = HISTORY_SAMPLES + state.frame_count * FRAME_SAMPLES
    boundary, is_mdct = end + get_mdct_offset_samples(state), state.packet.mode == MDCT
    if is_mdct:  # the part that it codes ahead counts too, as it would decode before silence
        end = boundary + state.mdct.overlap // 2
    reference, decoded = alloc_raw_floats(BUFFER_SAMPLES), alloc_floats(BUFFER_SAMPLES)
    copy_array(reference[start:], packet_input.signal[start:end])
    copy_array(decoded[start:], state.synthesis[start : min(end, boundary)])
    add_scaled(decoded[start : min(end, boundary)], 1.0, state.enhancement[start:])
    if is_mdct:
        fold_boundary(decoded, boundary, state.mdct.overlap, -1)
    de_emphasise(reference[start:end], 0.0)  # the wrong filter state decays within 16 samples
    de_emphasise(decoded[start:end], 0.0)
    reference, decoded = reference[start:end], decoded[HISTORY_SAMPLES:end]
    sample_peak, reference_peak = packet_input.sample_peak, compute_peak(reference[LANES:])
    allowed_peak = reference_peak + _MIN_AMPLITUDE + _IGNORED_PEAK * sample_peak
    peak_ratio, error = compute_peak(decoded) / allowed_peak, decoded
    add_scaled(error, -1.0, reference[_ZIR_SAMPLES:])
    ignored_energy = len(error) * (_MIN_AMPLITUDE + _IGNORED_ERROR * sample_peak) ** 2
    error_ratio = math.sqrt(dot(error, error) / (dot(reference, reference) + ignored_energy))
    return max(peak_ratio / _MAX_PEAK_RATIO, error_ratio / _MAX_ERROR_RATIO), error_ratio
