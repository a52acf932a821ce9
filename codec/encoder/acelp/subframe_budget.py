"""Steers the lambda of ACELP's subframes towards a packet's budget, as the rate loop requests."""

import math

from codec.bitstream.accounting import COST_PER_BIT
from codec.core.acelp.decoder import SUBFRAMES_PER_FRAME
from codec.encoder.psychoacoustics.masking import estimate_bits
from smd.dsp.jit import Floats, Record, Records, kernel
from smd.dsp.vectors import scale_array

# SURPLUS_STEERING, for 16 ms packets, gives later subframes the bits that earlier ones left. The
# reverse would degrade the packet's end, from which the next one predicts. PLANNED_STEERING, for
# 64 ms packets, corrects in both directions, so that the first trial fits and fills the budget.
NO_STEERING, SURPLUS_STEERING, PLANNED_STEERING = range(3)
FRAME_SIDE_BITS = 20.0  # in addition to a frame's perceptual entropy
_SURPLUS_FLOOR_BITS = 20.0
_PLAN_WEIGHT, _PLAN_FLOOR_BITS = 1.8, 50.0


@kernel
def get_unspent_bits(coder: Record, trial: Record) -> float:
    return float(max(trial.max_bits - coder.cost / COST_PER_BIT, 0.0))


@kernel
def _get_plannable_bits(coder: Record, trial: Record) -> float:
    return float(max(get_unspent_bits(coder, trial) - trial.reserve_bits, 0.0))


@kernel
def plan_subframe_bits(
    plan_bits: Floats, coder: Record, trial: Record, psy_frames: Records, log2_nmr: float
) -> None:
    """For PLANNED_STEERING, set `plan_bits[n]` to the bits for subframe n and all later ones, in
    proportion to their perceptual entropy. `psy_frames` are the packet's."""
    if trial.steering != PLANNED_STEERING:
        return
    total_bits = 0.0
    for index in range(len(plan_bits) - 1, -1, -1):
        entropy_bits = psy_frames[index // SUBFRAMES_PER_FRAME].entropy_bits
        total_bits += FRAME_SIDE_BITS + estimate_bits(entropy_bits, log2_nmr)
        plan_bits[index] = total_bits
    scale_array(plan_bits, _get_plannable_bits(coder, trial) / total_bits)


@kernel
def compute_steering_offset(
    coder: Record, trial: Record, tuning: Record, plan_bits: Floats, even_bits: float, index: int
) -> float:
    """The offset to log2 lambda for subframe `index`; a planned one adds to `trial.nmr_drift`.

    `plan_bits` has an entry for each subframe, and `even_bits` is an equal share of the budget.
    """
    if trial.steering == PLANNED_STEERING:
        available_bits = _get_plannable_bits(coder, trial) + _PLAN_FLOOR_BITS
        offset = _PLAN_WEIGHT * math.log2((plan_bits[index] + _PLAN_FLOOR_BITS) / available_bits)
        trial.nmr_drift += offset / len(plan_bits)
        return offset
    if trial.steering == SURPLUS_STEERING:
        needed_bits = even_bits * (len(plan_bits) - index)
        surplus_bits = max(get_unspent_bits(coder, trial) - needed_bits, 0.0)
        surplus = surplus_bits / (needed_bits + _SURPLUS_FLOOR_BITS)
        return float(-tuning.surplus_lambda_weight * math.log2(1 + surplus))
    return 0.0
