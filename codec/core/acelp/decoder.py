"""An ACELP packet's syntax and synthesis. The encoder calls the same functions."""

import numpy as np

from codec.bitstream import core_cdfs
from codec.bitstream.accounting import (
    GAIN_CATEGORY,
    NOISE_CATEGORY,
    PITCH_CATEGORY,
    PULSE_CATEGORY,
    TRANSITION_CATEGORY,
)
from codec.bitstream.framing import SUBFRAME_SAMPLES
from codec.bitstream.range_coder import code_bits, code_signed, code_symbol, set_bit_category
from codec.core.acelp.gains import (
    NOISE_PER_GAIN,
    PITCH_GAINS,
    PULSE_GAINS,
    get_pitch_gain_cdf,
    get_pulse_gain_context,
    update_pitch_error_gain,
)
from codec.core.acelp.innovation_shaping import compute_formant_taps, shape_innovation
from codec.core.acelp.pitch import (
    PITCH_FILTER_COUNT,
    QUARTER_LAGS,
    apply_fractional_delay,
    code_lag,
)
from codec.core.acelp.postfilter import ENERGY_DEFICIT_LEVELS, apply_postfilter
from codec.core.acelp.pulses import build_code_vector, code_pulses
from codec.core.acelp.subframe import PADDED_SAMPLES
from codec.core.de_emphasis import de_emphasise
from codec.core.envelope.interpolation import interpolate_lpc
from codec.core.format_1.pulses import read_counted_pulses
from codec.core.noise import RANDOM_SIGNS as SIGNS
from codec.core.packet_types import INDEPENDENT
from codec.core.state import HISTORY_SAMPLES
from codec.core.transitions import compute_history_residual, rebuild_excitation
from smd.dsp.jit import Floats, Record, Records, kernel
from smd.dsp.lanes import LANES
from smd.dsp.lpc import apply_synthesis_filter, apply_synthesis_filter_pair
from smd.dsp.memory import alloc_floats, copy_array, load, store
from smd.dsp.vectors import add_scaled, compute_peak, fill_array
from smd.inputs import FRAME_SAMPLES

SUBFRAMES_PER_FRAME = FRAME_SAMPLES // SUBFRAME_SAMPLES
# Each subframe's position between the previous analysis window's centre (0) and this one's (1).
LSF_INTERPOLATION_WEIGHTS = np.array([0.4, 0.67, 0.92, 1.0], np.float32)
# See `compute_adaptive_vector`.
LTP_SCALES = np.array([1, 0.8, 0.6, 0.4], np.float32)
_MAX_RECOVERY_PITCH_GAIN = np.float32(0.95)
_MAX_EXCITATION = 64.0  # only corrupt packets approach this


@kernel
def _resets_prediction(state: Record) -> bool:
    """Whether no lag or gain is predicted from the previous packet, which long packets can
    afford."""
    return bool(state.packet.is_key or state.frame_count > 1)


@kernel
def start_acelp(
    coder: Record,
    tables: Record,
    state: Record,
    subframes: Records,
    is_damped: bool,
    ltp_scale_index: int,
) -> None:
    """Write or read `is_damped` and `ltp_scale_index`, and set each subframe's LP filter.

    No CDF may depend on an earlier packet, so that ACELP still parses after a loss.
    """
    state.acelp.is_damped = code_symbol(coder, tables, core_cdfs.DAMPED, int(is_damped)) > 0
    state.acelp.ltp_scale = 1
    if state.packet.packet_type >= INDEPENDENT:
        state.acelp.ltp_scale = LTP_SCALES[code_bits(coder, 2, ltp_scale_index)]
    state.acelp.is_damped |= state.plc.damping_samples_left > 0
    for index in range(len(subframes)):
        frame, subframe_index = divmod(index, SUBFRAMES_PER_FRAME)
        interpolate_lpc(
            subframes[index].lpc, state, frame, LSF_INTERPOLATION_WEIGHTS[subframe_index]
        )
    for first in range(0, len(subframes), SUBFRAMES_PER_FRAME):
        compute_formant_taps(subframes[first].formant_taps, tables, subframes[first + 1].lpc)
        for index in range(first + 1, first + SUBFRAMES_PER_FRAME):
            copy_array(subframes[index].formant_taps, subframes[first].formant_taps)
    state.acelp.pitch_gain_index = state.acelp.density = state.acelp.pulse_count = -1
    state.acelp.dither_seed = 0
    if state.packet.is_reset or _resets_prediction(state):
        state.acelp.lag_index = state.acelp.pulse_gain_index = -1
    if state.packet.is_reset:
        rebuild_excitation(state, subframes[0].lpc)
    elif state.packet.packet_type >= INDEPENDENT:  # the previous packet's filter may be lost
        compute_history_residual(state, subframes[0].lpc)


@kernel
def _is_transition_cost(state: Record) -> bool:
    """Whether the first lag and gain are coded absolutely only because the mode switched."""
    return bool(
        state.packet.switched and state.acelp.pulse_gain_index < 0 and not _resets_prediction(state)
    )


@kernel
def code_pitch(coder: Record, tables: Record, state: Record, subframe: Record) -> None:
    """Write or read the pitch gain of `subframe` and, unless that is 0, its lag and pitch
    filter."""
    set_bit_category(coder, GAIN_CATEGORY)
    gain_index = code_symbol(coder, tables, get_pitch_gain_cdf(state), subframe.pitch_gain_index)
    subframe.pitch_gain_index = min(gain_index, len(PITCH_GAINS) - 1)
    if gain_index:
        set_bit_category(
            coder, TRANSITION_CATEGORY if _is_transition_cost(state) else PITCH_CATEGORY
        )
        state.acelp.lag_index = code_lag(coder, tables, state, subframe.lag_index)
        cdf_index = core_cdfs.PITCH_FILTER + min(subframe.pitch_gain_index // 2, 3)
        pitch_filter = code_symbol(coder, tables, cdf_index, subframe.pitch_filter)
        subframe.pitch_filter = min(pitch_filter, PITCH_FILTER_COUNT - 1)
    subframe.lag_index = max(state.acelp.lag_index, 0)
    state.acelp.pitch_gain_index = subframe.pitch_gain_index
    set_bit_category(coder, PULSE_CATEGORY)


@kernel
def code_pulse_gain(coder: Record, tables: Record, state: Record, subframe: Record) -> None:
    set_bit_category(coder, TRANSITION_CATEGORY if _is_transition_cost(state) else GAIN_CATEGORY)
    cdf_index, predicted = get_pulse_gain_context(state, subframe.pulse_count)
    gain = predicted + code_signed(coder, tables, cdf_index, subframe.pulse_gain_index - predicted)
    subframe.pulse_gain_index = min(max(gain, 0), len(PULSE_GAINS) - 1)
    state.acelp.pulse_count = subframe.pulse_count
    state.acelp.pulse_gain_index = subframe.pulse_gain_index


@kernel
def get_energy_deficit_cdf(previous_level: int) -> int:
    return core_cdfs.ENERGY_DEFICIT + 1 + previous_level


@kernel
def code_energy_deficit(
    coder: Record, tables: Record, frame: Records, previous_level: int, level: int
) -> int:
    """Write or read `level`: the excitation's energy deficit against the LP residual, in the
    subframes of `frame` that have pulses.

    `previous_level` is -1 in a packet's first frame. Returns its value for the next frame.
    """
    pulse_count = 0
    for subframe in frame:
        pulse_count += subframe.pulse_count
    if pulse_count:
        set_bit_category(coder, NOISE_CATEGORY)
        previous_level = code_symbol(coder, tables, get_energy_deficit_cdf(previous_level), level)
        previous_level = min(previous_level, ENERGY_DEFICIT_LEVELS - 1)
    for subframe in frame:
        subframe.energy_deficit = max(previous_level, 0)
    return previous_level


@kernel
def code_postfilter_bypass(
    coder: Record, tables: Record, state: Record, subframes: Records, bypass: bool
) -> None:
    """Write or read `bypass`, which replaces the packet's enhancement with the zero-input response
    of the previous packet's."""
    set_bit_category(coder, NOISE_CATEGORY)
    if code_symbol(coder, tables, core_cdfs.POSTFILTER_BYPASS, int(bypass)):
        length = len(subframes) * SUBFRAME_SAMPLES
        fill_array(state.enhancement[HISTORY_SAMPLES : HISTORY_SAMPLES + length], 0)
        apply_synthesis_filter(state.enhancement, HISTORY_SAMPLES, length, subframes[0].lpc)


@kernel
def _compute_innovation_peak(subframe: Record, innovation: Floats) -> float:
    """The subframe's output peak from its `innovation` or noise alone, with zero filter memory."""
    x = alloc_floats(PADDED_SAMPLES)
    copy_array(x[SUBFRAME_SAMPLES:], innovation)
    if subframe.pulse_count == 0:
        add_scaled(x[SUBFRAME_SAMPLES:], NOISE_PER_GAIN, SIGNS)
    apply_synthesis_filter(x, SUBFRAME_SAMPLES, SUBFRAME_SAMPLES, subframe.lpc)
    de_emphasise(x, 0.0)
    return float(PULSE_GAINS[subframe.pulse_gain_index] * compute_peak(x))


@kernel
def compute_adaptive_vector(state: Record, subframe: Record, start: int) -> None:
    """Write the long-term prediction into the excitation at index `start`.

    The part that comes from the previous packet is multiplied by `ltp_scale`. The innovation makes
    up the difference, so an error in the history decays with each packet.
    """
    prediction = state.acelp.excitation[start : start + SUBFRAME_SAMPLES]
    quarter_lag = QUARTER_LAGS[subframe.lag_index]
    apply_fractional_delay(
        prediction, state.acelp.excitation, start, quarter_lag, subframe.pitch_filter
    )
    history_count = (
        HISTORY_SAMPLES + (quarter_lag >> 2) - start
        if start > HISTORY_SAMPLES
        else SUBFRAME_SAMPLES
    )
    for n in range(min(history_count, SUBFRAME_SAMPLES) * (state.acelp.ltp_scale < 1)):
        prediction[n] *= state.acelp.ltp_scale


@kernel
def build_excitation(tables: Record, state: Record, subframe: Record, start: int) -> None:
    """Write the subframe's excitation at index `start`, and copy it into the synthesis buffer for
    the LP synthesis filter."""
    prediction = state.acelp.excitation[start : start + SUBFRAME_SAMPLES]
    innovation = alloc_floats(SUBFRAME_SAMPLES)
    if subframe.pitch_gain_index:
        compute_adaptive_vector(state, subframe, start)
    state.acelp.dither_seed = build_code_vector(innovation, tables, state, subframe)
    shape_innovation(innovation, tables, subframe, innovation)
    pitch_gain = PITCH_GAINS[subframe.pitch_gain_index]
    pulse_gain = PULSE_GAINS[subframe.pulse_gain_index]
    if state.plc.damping_samples_left > 0:
        pitch_gain = min(pitch_gain, _MAX_RECOVERY_PITCH_GAIN)
    if state.plc.limiter_samples_left > 0:
        state.plc.innovation_peak = max(
            state.plc.innovation_peak, _compute_innovation_peak(subframe, innovation)
        )
    for n in range(0, SUBFRAME_SAMPLES, LANES):
        x = pitch_gain * load(prediction, n) + pulse_gain * load(innovation, n)
        x = max(min(x, _MAX_EXCITATION), -_MAX_EXCITATION)
        store(state.acelp.excitation, start + n, x)
        store(state.synthesis, start + n, x)
    update_pitch_error_gain(state, subframe)


@kernel
def decode_acelp(coder: Record, tables: Record, state: Record, subframes: Records) -> None:
    """Read and synthesise an ACELP packet after its envelope. `subframes` is scratch."""
    start_acelp(coder, tables, state, subframes, False, 0)
    deficit = -1
    for first in range(0, len(subframes), SUBFRAMES_PER_FRAME):
        for index in range(first, first + SUBFRAMES_PER_FRAME):
            subframe = subframes[index]
            code_pitch(coder, tables, state, subframe)
            if tables.is_format_1:
                read_counted_pulses(coder, tables, state, subframe)
            else:
                code_pulses(coder, tables, state, subframe)
            code_pulse_gain(coder, tables, state, subframe)
            build_excitation(tables, state, subframe, HISTORY_SAMPLES + index * SUBFRAME_SAMPLES)
        deficit = code_energy_deficit(
            coder, tables, subframes[first : first + SUBFRAMES_PER_FRAME], deficit, 0
        )
    apply_postfilter(state, tables, subframes)
    for index in range(len(subframes)):
        start, lpc = HISTORY_SAMPLES + index * SUBFRAME_SAMPLES, subframes[index].lpc
        apply_synthesis_filter_pair(
            state.synthesis, state.enhancement, start, SUBFRAME_SAMPLES, lpc
        )
    code_postfilter_bypass(coder, tables, state, subframes, False)
