"""Analysis by synthesis, one subframe at a time, for the least weighted error plus rate cost."""

import math

import numpy as np

from codec.bitstream.framing import SUBFRAME_SAMPLES
from codec.bitstream.range_coder import get_symbol_bits
from codec.core.acelp.decoder import (
    LSF_INTERPOLATION_WEIGHTS,
    SUBFRAMES_PER_FRAME,
    build_excitation,
    code_energy_deficit,
    code_pitch,
    code_postfilter_bypass,
    code_pulse_gain,
    compute_adaptive_vector,
    get_energy_deficit_cdf,
    start_acelp,
)
from codec.core.acelp.gains import NOISE_PER_GAIN, get_pitch_gain_cdf
from codec.core.acelp.postfilter import (
    ENERGY_DEFICIT_LEVELS,
    ENERGY_DEFICIT_STEP_DB,
    apply_postfilter,
)
from codec.core.acelp.pulses import code_pulses
from codec.core.state import HISTORY_SAMPLES, MAX_SUBFRAMES
from codec.encoder.acelp.gain_search import quantise_pitch_gain, quantise_pulse_gain
from codec.encoder.acelp.lambda_adaptation import (
    compute_pitch_lambda_offset,
    compute_temporal_lambda_offset,
)
from codec.encoder.acelp.pitch_search import search_pitch
from codec.encoder.acelp.pulse_search import search_pulses
from codec.encoder.acelp.search_state import filter_excitation
from codec.encoder.acelp.subframe_budget import (
    compute_steering_offset,
    get_unspent_bits,
    plan_subframe_bits,
)
from codec.encoder.psychoacoustics.masking import is_pure_tone
from codec.encoder.psychoacoustics.post_echo import ACELP_DROP_WEIGHT, get_level_drop
from codec.encoder.psychoacoustics.weighting_filter import WEIGHTING_TAPS, ensure_long_filter
from codec.encoder.rd_quantiser import is_within_budget, quantise_rd_symbol
from smd.dsp.jit import Floats, Record, Records, kernel
from smd.dsp.lanes import LANES
from smd.dsp.lpc import apply_synthesis_filter
from smd.dsp.memory import alloc_floats, copy_array, load, store
from smd.dsp.vectors import add_scaled, apply_fir, dot
from smd.inputs import FRAME_SAMPLES, LP_ORDER, RATE_HZ, SEGMENT_SAMPLES

_LPC_TAPS = LP_ORDER + 1
_ERROR_SAMPLES = WEIGHTING_TAPS + SUBFRAME_SAMPLES
_LAMBDA_PER_NOISE = 2.2  # over the noise power that is allowed per sample
_DEFICIT_BIAS = 1.5  # in steps; without it, the post-filter leaves faint sound 1 dB too weak
_TONAL_DAMPING = (0.9 ** np.arange(WEIGHTING_TAPS)).astype(np.float32)  # W(z / 0.9), for pure tones
_MASK_LAG_SAMPLES = 192  # for which the mask still follows the sound before a level drop
_MAX_POSTFILTER_DROP = 1.0
_MAX_DAMPED_RESONANCE = 2 * math.pi * 300 / RATE_HZ  # radians


@kernel
def _prepare_search(
    search: Record, state: Record, lpc: Floats, weighting: Floats, signal: Floats
) -> None:
    """Compute the LP residual, the target and the impulse response at `search.start`."""
    start = search.start
    error, history_start = alloc_floats(_ERROR_SAMPLES), start - WEIGHTING_TAPS
    apply_fir(search.residual, lpc[:_LPC_TAPS], signal, start, -1)
    for n in range(0, WEIGHTING_TAPS, LANES):
        store(error, n, load(signal, history_start + n) - load(state.synthesis, history_start + n))
    copy_array(error[WEIGHTING_TAPS:], search.residual)
    apply_synthesis_filter(error, WEIGHTING_TAPS, SUBFRAME_SAMPLES, lpc)
    apply_fir(search.target, weighting, error, WEIGHTING_TAPS, -1)
    copy_array(search.impulse[SUBFRAME_SAMPLES:], weighting[:SUBFRAME_SAMPLES])
    apply_synthesis_filter(search.impulse, SUBFRAME_SAMPLES, SUBFRAME_SAMPLES, lpc)


@kernel
def _interpolate_weighting(
    weighting: Floats, psy_frames: Records, weight: float, is_tonal: bool
) -> float:
    """Set `weighting` to W(z) between the first two `psy_frames`, with `weight` on the second.

    Returns log2 of the mask after that filter.
    """
    previous, current = psy_frames[0], psy_frames[1]
    copy_array(weighting, current.weighting)
    add_scaled(weighting, weight - 1, current.weighting)
    add_scaled(weighting, 1 - weight, previous.weighting)
    for n in range(0, WEIGHTING_TAPS * is_tonal, LANES):
        store(weighting, n, load(weighting, n) * load(_TONAL_DAMPING, n))
    return float(previous.log_level + weight * (current.log_level - previous.log_level))


@kernel
def _search_subframe(
    subframe: Record,
    search: Record,
    tuning: Record,
    tables: Record,
    state: Record,
    open_loop_lag: float,
    lambda_scale: float,
) -> None:
    """Choose the subframe's lag, gains and pulses."""
    cdf_index = get_pitch_gain_cdf(state)
    ltp_bits = get_symbol_bits(tables, cdf_index, 2) - get_symbol_bits(tables, cdf_index, 0)
    ltp_bits += tuning.voicing_bits[int(state.frame_count == 1)]
    search.pitch_benefit_bits = -math.inf
    if dot(search.target, search.target) > (ltp_bits + 3) * search.rd_lambda:
        search_pitch(subframe, search, tuning, tables, state, open_loop_lag)
    has_ltp = search.pitch_benefit_bits > ltp_bits
    subframe.pitch_gain_index = quantise_pitch_gain(tuning, search, tables, state) if has_ltp else 0
    search.rd_lambda *= 2 ** compute_pitch_lambda_offset(tuning, subframe, search)
    if has_ltp and state.acelp.ltp_scale < 1:  # after the search, whose gain would cancel it
        compute_adaptive_vector(state, subframe, search.start)
        filter_excitation(search.pitch_response, search, state.acelp.excitation[search.start :])
    search_pulses(subframe, tuning, search, tables, state)
    if subframe.pulse_count == 0:
        gain = math.sqrt(dot(search.residual, search.residual) / SUBFRAME_SAMPLES) / NOISE_PER_GAIN
        error_bits = tuning.noise_error_bits / lambda_scale
        subframe.pulse_gain_index = quantise_pulse_gain(tables, state, 0, gain, error_bits)


@kernel
def _code_subframe(
    coder: Record, tables: Record, state: Record, subframe: Record, start: int
) -> None:
    """Write the subframe, and synthesise it at `start`."""
    code_pitch(coder, tables, state, subframe)
    code_pulses(coder, tables, state, subframe)
    code_pulse_gain(coder, tables, state, subframe)
    build_excitation(tables, state, subframe, start)
    apply_synthesis_filter(state.synthesis, start, SUBFRAME_SAMPLES, subframe.lpc)


@kernel
def _measure_deficit_db(search: Record, state: Record) -> float:
    """The energy of the LP residual over that of the coded excitation."""
    coded = state.acelp.excitation[search.start : search.start + SUBFRAME_SAMPLES]
    residual_energy, coded_energy = dot(search.residual, search.residual), dot(coded, coded)
    return 10 * math.log10((residual_energy + 1e-13) / (coded_energy + 1e-13))


@kernel
def _find_lowest_resonance(frames: Records) -> float:
    """The lowest second LSF of any frame with a pure tone, in radians, or else pi.

    On such a tone the LP filter rings far past a subframe.
    """
    lowest = math.pi
    for frame in frames:
        if is_pure_tone(frame):
            lowest = min(lowest, frame.lsf[1])
    return lowest


@kernel
def _needs_postfilter_bypass(state: Record, packet_input: Record) -> bool:
    """Whether the post-filter spoils a close match, as on tones, which its network misjudges, or
    would repeat the last loud pitch period after a level drop."""
    length = state.frame_count * FRAME_SAMPLES
    drop = get_level_drop(packet_input.post_echo, -SUBFRAME_SAMPLES, length - SUBFRAME_SAMPLES)
    reference = packet_input.signal[HISTORY_SAMPLES : HISTORY_SAMPLES + length]
    error = alloc_floats(SEGMENT_SAMPLES)[:length]
    copy_array(error, reference)
    add_scaled(error, -1.0, state.synthesis[HISTORY_SAMPLES:])
    unfiltered_energy = dot(error, error)
    add_scaled(error, -1.0, state.enhancement[HISTORY_SAMPLES:])
    is_spoilt = 1.7 * unfiltered_energy < min(dot(error, error), 0.07 * dot(reference, reference))
    return is_spoilt or drop > _MAX_POSTFILTER_DROP


@kernel
def _encode_subframes(
    coder: Record,
    tables: Record,
    state: Record,
    core: Record,
    trial: Record,
    frames: Records,
    log2_nmr: float,
    is_tonal: bool,
) -> None:
    """Search and write the subframes of `frames`, with an energy deficit after each frame."""
    tuning, packet_input, search = core.config.tuning, core.input, core.workspace.search
    weighting, deficit = alloc_floats(WEIGHTING_TAPS), -1
    plan_bits = alloc_floats(MAX_SUBFRAMES)[: len(frames) * SUBFRAMES_PER_FRAME]
    even_bits = get_unspent_bits(coder, trial) / len(plan_bits)
    plan_subframe_bits(plan_bits, coder, trial, packet_input.psy_frames[1:], log2_nmr)
    for k, frame in enumerate(frames):
        first, deficit_sum_db, pulsed_count = k * SUBFRAMES_PER_FRAME, 0.0, 0
        subframes = core.workspace.subframes[first : first + SUBFRAMES_PER_FRAME]
        for n, subframe in enumerate(subframes):
            offset, weight = (first + n) * SUBFRAME_SAMPLES, LSF_INTERPOLATION_WEIGHTS[n]
            search.start = start = HISTORY_SAMPLES + offset
            level = _interpolate_weighting(weighting, packet_input.psy_frames[k:], weight, is_tonal)
            level += compute_steering_offset(coder, trial, tuning, plan_bits, even_bits, first + n)
            level += compute_temporal_lambda_offset(tuning, packet_input, frame, start, n)
            level -= ACELP_DROP_WEIGHT * get_level_drop(
                packet_input.post_echo, offset - _MASK_LAG_SAMPLES, offset + SUBFRAME_SAMPLES
            )
            search.rd_lambda = _LAMBDA_PER_NOISE * 2 ** (level + log2_nmr)
            _prepare_search(search, state, subframe.lpc, weighting, packet_input.signal)
            lag = frame.pitch_lag[(n + 1) // 2]
            _search_subframe(subframe, search, tuning, tables, state, lag, trial.lambda_scale)
            _code_subframe(coder, tables, state, subframe, start)
            if subframe.pulse_count:
                deficit_sum_db += _measure_deficit_db(search, state)
                pulsed_count += 1
        target = deficit_sum_db / max(pulsed_count, 1) / ENERGY_DEFICIT_STEP_DB + _DEFICIT_BIAS
        error_bits = tuning.deficit_error_bits * pulsed_count / trial.lambda_scale
        cdf_index = get_energy_deficit_cdf(deficit)
        symbol = quantise_rd_symbol(tables, cdf_index, ENERGY_DEFICIT_LEVELS, target, error_bits)
        deficit = code_energy_deficit(coder, tables, subframes, deficit, symbol)


@kernel
def encode_acelp(
    coder: Record,
    tables: Record,
    state: Record,
    core: Record,
    trial: Record,
    frames: Records,
    log2_nmr: float,
) -> None:
    """Write the packet in `core.input` to `coder` after its envelope, and synthesise it into
    `state`. The post-filter runs only if the packet fits `trial.max_bits`."""
    frames = frames[: state.frame_count]
    subframes = core.workspace.subframes[: len(frames) * SUBFRAMES_PER_FRAME]
    resonance = _find_lowest_resonance(frames)
    is_tonal = resonance < math.pi
    is_damped = resonance < _MAX_DAMPED_RESONANCE or trial.enhancement_disabled
    start_acelp(coder, tables, state, subframes, is_damped, trial.ltp_scale_index)
    for psy_frame in core.input.psy_frames[: len(frames) + 1]:
        ensure_long_filter(psy_frame)
    _encode_subframes(coder, tables, state, core, trial, frames, log2_nmr, is_tonal)
    if not is_within_budget(coder, trial):
        return
    apply_postfilter(state, tables, subframes)
    for index, subframe in enumerate(subframes):
        start = HISTORY_SAMPLES + index * SUBFRAME_SAMPLES
        apply_synthesis_filter(state.enhancement, start, SUBFRAME_SAMPLES, subframe.lpc)
    bypass = is_tonal or trial.enhancement_disabled or _needs_postfilter_bypass(state, core.input)
    code_postfilter_bypass(coder, tables, state, subframes, bypass)
