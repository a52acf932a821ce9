"""The rate loop: repeats trials until one fits the packet's budget and does not overshoot.

At constant rate (CBR) it then searches for the best trial that fills the budget. A 64 ms packet
takes about two trials, since ACELP steers its subframes by a plan; a 16 ms one takes up to eight.
"""

import math

import numpy as np

from codec.bitstream.accounting import COST_PER_BIT, PULSE_CATEGORY, SPECTRUM_CATEGORY
from codec.bitstream.framing import ACELP
from codec.bitstream.range_coder import append_symbols, start_writing
from codec.encoder.acelp.subframe_budget import (
    FRAME_SIDE_BITS,
    NO_STEERING,
    PLANNED_STEERING,
    SURPLUS_STEERING,
)
from codec.encoder.psychoacoustics.masking import estimate_bits, find_log2_nmr
from codec.encoder.rate_control.bit_reservoir import SIDE_BITS, estimate_entropy_per_bit
from codec.encoder.rate_control.overshoot import measure_overshoot
from codec.encoder.snr import measure_weighted_snr_db
from codec.encoder.trial import RESULT_SLOT, SPARE_SLOT, encode_trial, get_budget_ratio
from smd.dsp.jit import Record, Records, kernel
from smd.dsp.memory import copy_array

NMR_PER_HALVING = 3.0  # the rise of log2 NMR that roughly halves a packet's size
# Shrinking a trial that is too large.
_MAX_TRIALS, _TRIALS_BEFORE_LAMBDA_SCALING = 8, 3
_MAX_SIDE_FRACTION = 0.65  # of the budget; beyond it, only a higher lambda can help
_RESERVE_BITS = 8.0
# Filling a CBR packet, in ratios of its budget. With planned steering the targets are lower, so
# that the first trial often fits, and each further trial accepts less.
_MIN_FILL_TRIALS = 4
_FILL_TARGET, _MIN_FILL_RATIO = 0.99, 0.985
_PLANNED_INITIAL_TARGET, _PLANNED_FILL_TARGET = 0.96, 0.97
_PLANNED_MIN_FILL_RATIOS = (0.92, 0.85, 0.75, 0.0)
_CBR_MIN_ENTROPY_RATIOS = (0.0, 0.8)  # by mode: a stale envelope would waste the bits
_OVERSHOOT_PENALTY = 1000.0
_MAX_FREE_ERROR_RATIO = 0.5  # of the input's amplitude
# Fallbacks for a trial that overshoots.
_NO_FALLBACK, _NO_ENHANCEMENT, _SILENCE, _NO_DATA = range(4)
_MIN_NO_DATA_OVERSHOOT = 1.2  # NO_DATA degrades the following packets too
_SILENCE_LOG2_NMR = 60.0


@kernel
def plan_cbr_packet(
    trial: Record, reservoir: Record, packet_input: Record, frame_count: int, mode: int
) -> None:
    """Set the budget, the initial NMR and the steering. `mode` is the packet's likely mode."""
    trial.steering = PLANNED_STEERING if frame_count > 1 else SURPLUS_STEERING
    trial.min_entropy_ratios[0], trial.min_entropy_ratios[1] = _CBR_MIN_ENTROPY_RATIOS
    trial.max_bits = 8 * reservoir.packet_bytes
    frame_bits = reservoir.frame_bits * (_PLANNED_INITIAL_TARGET if frame_count > 1 else 1.0)
    entropy_bits = (frame_bits - SIDE_BITS) * estimate_entropy_per_bit(reservoir, mode)
    trial.target_log2_nmr = find_log2_nmr(packet_input.total_entropy_bits, entropy_bits)


@kernel
def get_charged_bits(coder: Record, trial: Record) -> float:
    """What a trial costs the stream: at constant rate, the whole budget."""
    return float(coder.cost / COST_PER_BIT if trial.steering == NO_STEERING else trial.max_bits)


@kernel
def _step_log2_nmr(log2_nmr: float, excess: float, lower_bound: float, upper_bound: float) -> float:
    """The next value for a trial that is `excess` times too large, strictly between the bounds.

    It is rounded to the log's float32, so that replaying the log gives the same packets.
    """
    log2_nmr += min(max(NMR_PER_HALVING * math.log2(excess), -3.0), 6.0)
    if not lower_bound < log2_nmr < upper_bound:
        log2_nmr = 0.5 * (lower_bound + upper_bound)
    return float(np.float32(log2_nmr))


@kernel
def _compute_planned_excess(budget_ratio: float, packet_input: Record, log2_nmr: float) -> float:
    """The `excess` for `_step_log2_nmr`, corrected by the slope of this packet's entropy."""
    finer_bits = estimate_bits(packet_input.entropy_bits, log2_nmr - 0.5)
    coarser_bits = estimate_bits(packet_input.entropy_bits, log2_nmr + 0.5)
    halvings = math.log2((finer_bits + FRAME_SIDE_BITS) / (coarser_bits + FRAME_SIDE_BITS))
    exponent = 1 / (NMR_PER_HALVING * max(halvings, 0.08))
    return float((budget_ratio / _PLANNED_FILL_TARGET) ** exponent)


@kernel
def _needs_lambda_scaling(coder: Record, trial: Record, trial_count: int) -> bool:
    """Whether the side information is what keeps the packet too large."""
    side_cost = coder.cost - coder.costs[SPECTRUM_CATEGORY] - coder.costs[PULSE_CATEGORY]
    is_side_heavy = side_cost > _MAX_SIDE_FRACTION * COST_PER_BIT * trial.max_bits
    return bool(trial_count > (_TRIALS_BEFORE_LAMBDA_SCALING if is_side_heavy else _MAX_TRIALS))


@kernel
def _shrink_to_budget(
    coders: Records,
    tables: Record,
    states: Records,
    core: Record,
    frames: Records,
    mode: int,
    log2_nmr: float,
) -> tuple[float, float, int]:
    """Raise `log2_nmr`, and then lambda, until a trial fits; at worst it is NO_DATA.

    Returns that trial's log2 NMR, the highest one known not to fit, and the number of trials.
    """
    trial, slot, lower_bound, count = core.trial, RESULT_SLOT + mode, -math.inf, 1
    trial.reserve_bits = _RESERVE_BITS
    while not encode_trial(coders, tables, states, core, trial, frames, mode, log2_nmr, slot):
        budget_ratio, lower_bound = get_budget_ratio(coders[slot], trial), log2_nmr
        excess = budget_ratio / (1 - 0.01 * count)
        if trial.steering == PLANNED_STEERING and count <= 2:
            log2_nmr += trial.nmr_drift  # continue from where ACELP has steered itself
            lower_bound = -math.inf if trial.nmr_drift else lower_bound
            excess = _compute_planned_excess(budget_ratio, core.input, log2_nmr)
            trial.reserve_bits += _RESERVE_BITS
        elif _needs_lambda_scaling(coders[slot], trial, count):
            trial.lambda_scale *= 1.3 ** (count - _TRIALS_BEFORE_LAMBDA_SCALING)
            lower_bound = -math.inf
        else:  # a tone's bits fall far more slowly than usual, so the steps grow
            excess **= max(count - 2, 1) ** 2
        log2_nmr = _step_log2_nmr(log2_nmr, excess, lower_bound, math.inf)
        count += 1
    return log2_nmr, lower_bound, count


@kernel
def _score_trial(coder: Record, state: Record, core: Record) -> float:
    """ACELP's weighted SNR. An MDCT packet's SNR would miss the part that it codes ahead, so its
    bits count instead, unless they went on side information and left the signal out."""
    overshoot, error_ratio = measure_overshoot(state, core.input)
    score = get_budget_ratio(coder, core.trial) - 2 * max(error_ratio - _MAX_FREE_ERROR_RATIO, 0.0)
    if state.packet.mode == ACELP:
        score = measure_weighted_snr_db(state, core.input, True)
    return score - _OVERSHOOT_PENALTY if overshoot > 1 else score


@kernel
def _is_filled(budget_ratio: float, trial: Record, fill_count: int) -> bool:
    """Whether a trial needs no further search, after `fill_count` attempts to fill the budget."""
    if trial.steering == PLANNED_STEERING:
        return budget_ratio >= _PLANNED_MIN_FILL_RATIOS[min(fill_count, 3)]
    return bool(trial.steering == NO_STEERING or budget_ratio >= _MIN_FILL_RATIO)


@kernel
def _fill_budget(
    coders: Records,
    tables: Record,
    states: Records,
    core: Record,
    frames: Records,
    mode: int,
    shrunk: tuple[float, float, int],
) -> float:
    """Continue from `shrunk`, the result of `_shrink_to_budget`, towards the full budget.

    The best trial that fits stays in the mode's slot, and its log2 NMR is returned.
    """
    (log2_nmr, lower_bound, trial_count), trial, slot = shrunk, core.trial, RESULT_SLOT + mode
    best_log2_nmr = upper_bound = log2_nmr
    best_score = _score_trial(coders[slot], states[slot], core)
    max_ratio = budget_ratio = get_budget_ratio(coders[slot], trial)
    for index in range(max(_MAX_TRIALS - trial_count, _MIN_FILL_TRIALS)):
        excess = budget_ratio / _FILL_TARGET
        if trial.steering == PLANNED_STEERING:
            excess = _compute_planned_excess(budget_ratio, core.input, log2_nmr)
        log2_nmr = _step_log2_nmr(log2_nmr, excess, lower_bound, upper_bound)
        fits = encode_trial(coders, tables, states, core, trial, frames, mode, log2_nmr, SPARE_SLOT)
        budget_ratio = get_budget_ratio(coders[SPARE_SLOT], trial)
        if fits:
            upper_bound, max_ratio = log2_nmr, max(max_ratio, budget_ratio)
            score = _score_trial(coders[SPARE_SLOT], states[SPARE_SLOT], core)
            if score > best_score:
                best_log2_nmr, best_score = log2_nmr, score
                copy_array(states[slot:], states[SPARE_SLOT : SPARE_SLOT + 1])
                start_writing(coders[slot])
                append_symbols(coders[slot], coders[SPARE_SLOT])
        else:
            lower_bound = log2_nmr
        if _is_filled(max_ratio, trial, index + 1):
            break
    return best_log2_nmr


@kernel
def run_rate_loop(
    coders: Records,
    tables: Record,
    states: Records,
    core: Record,
    frames: Records,
    mode: int,
    nmr_offset: float,
) -> float:
    """Encode the packet into RESULT_SLOT + `mode`, and return the log2 NMR that it took.

    The search starts at `core.trial`'s target plus `nmr_offset`. A trial that overshoots is
    repeated without enhancement, then as silence, and last as NO_DATA, since the filter memory can
    ring loudly through a poor envelope. The one with the least overshoot is kept.
    """
    trial, slot = core.trial, RESULT_SLOT + mode
    target = float(np.float32(trial.target_log2_nmr + nmr_offset))
    best, min_overshoot = _NO_FALLBACK, math.inf
    for attempt in range(_NO_DATA + 2):
        allows_no_data = min_overshoot > _MIN_NO_DATA_OVERSHOOT or best == _NO_DATA
        is_last = attempt > (_NO_DATA if allows_no_data else _SILENCE)
        fallback = best if is_last else attempt
        trial.enhancement_disabled = fallback >= _NO_ENHANCEMENT
        trial.lambda_scale = math.inf if fallback == _NO_DATA else 1.0
        log2_nmr = _SILENCE_LOG2_NMR if fallback == _SILENCE else target
        shrunk = _shrink_to_budget(coders, tables, states, core, frames, mode, log2_nmr)
        log2_nmr = shrunk[0] + trial.nmr_drift
        if not _is_filled(get_budget_ratio(coders[slot], trial), trial, 0):
            log2_nmr = _fill_budget(coders, tables, states, core, frames, mode, shrunk)
        overshoot = measure_overshoot(states[slot], core.input)[0]
        if overshoot < min_overshoot:
            best, min_overshoot = fallback, overshoot
        if overshoot <= 1 or is_last:
            break
    return log2_nmr
