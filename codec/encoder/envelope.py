"""Chooses which frames get LSFs of their own, and quantises those."""

import math

import numpy as np

from codec.core.envelope.interpolation import SLOT_COUNT, SLOT_WEIGHT_SCALE, SLOT_WEIGHTS
from codec.core.envelope.quantiser import (
    CLASS_COUNT,
    DEVIATION_STEPS_PER_OCTAVE,
    LSF_STEPS,
    MIN_GAP,
    NYQUIST,
    PREDICTOR_INPUT_COUNT,
    PREDICTOR_SCALE,
    RESOLUTION_COUNT,
    ROOT_SCALE,
    dequantise_lsf,
    gather_predictor_inputs,
    predict_lsf,
)
from codec.encoder.rd_quantiser import quantise_rd_signed
from smd.dsp.jit import Floats, Ints, Record, Records, kernel
from smd.dsp.lanes import (
    Lanes,
    exp2,
    log2,
    reduce_argmax,
    reduce_sum,
    shift_lanes_down,
    shift_lanes_up,
    splat,
    sqrt,
)
from smd.dsp.memory import alloc_floats, alloc_ints, load, store
from smd.inputs import LP_ORDER

_SET_BITS = 26.0
_RESOLUTIONS_PER_LAMBDA_DOUBLING = 0.41  # of the lambda scale
_SET_COUNTS = np.bitwise_count(np.arange(len(SLOT_WEIGHTS)))  # by pattern
_SLOT_VALUES = SLOT_COUNT * LP_ORDER
_TOLERANCES = 1 + np.arange(LP_ORDER, dtype=np.float32) / 30  # of an error, towards the treble
# For ACELP and for the MDCT. ACELP needs the closer envelope.
_FRAME_WEIGHTS = np.array(
    [(SLOT_WEIGHTS / SLOT_WEIGHT_SCALE) ** power for power in (6, 2)], np.float32
)


@kernel
def get_frame_lsfs(frame: Record) -> Lanes:
    return load(frame.lsf, 0) * (NYQUIST / np.pi)


@kernel
def _compute_set_targets(sets: Floats, frames: Records, pattern: int, mode: int) -> None:
    """Set each transmitted LSF set in `sets` to the mean of the frames interpolated from it."""
    for slot in range(1, len(frames) + 1):
        if pattern >> (slot - 1) & 1:
            mean, weight = splat(0), 0.0
            for k in range(len(frames)):
                frame_weight = _FRAME_WEIGHTS[mode, pattern, k + 1, slot]
                mean, weight = (
                    mean + frame_weight * get_frame_lsfs(frames[k]),
                    weight + frame_weight,
                )
            store(sets, slot * LP_ORDER, mean / weight)


@kernel
def compute_lsf_distortion(lsf: Lanes, error: Lanes) -> float:
    """The weighted squared `error` of `lsf`, which approximates the spectral distortion with more
    weight on low frequencies."""
    below, above = lsf - shift_lanes_up(0, lsf), shift_lanes_down(lsf, NYQUIST) - lsf
    sensitivity = 1 / max(below, 2 * MIN_GAP) + 1 / max(above, 2 * MIN_GAP)
    error = error / load(_TOLERANCES, 0)
    return float(reduce_sum(error * error * sensitivity)) / 1920


@kernel
def _measure_interpolation_distortion(sets: Floats, frame: Record, slot_weights: Ints) -> float:
    error = lsf = get_frame_lsfs(frame)
    for slot in range(SLOT_COUNT):
        error -= slot_weights[slot] / SLOT_WEIGHT_SCALE * load(sets, slot * LP_ORDER)
    return compute_lsf_distortion(lsf, error)


@kernel
def _classify_lsfs(
    tables: Record, is_key: int, target: Ints, previous: Ints, resolution: int
) -> int:
    inputs, bits = alloc_ints(PREDICTOR_INPUT_COUNT), splat(0)
    for index in range(LP_ORDER):
        gather_predictor_inputs(inputs, target, previous, index)
        predicted = splat(0)
        for n in range(PREDICTOR_INPUT_COUNT):
            predicted += inputs[n] * load(tables.lsf_predictors[is_key, index], n * CLASS_COUNT)
        gap = max(predicted * (1 / PREDICTOR_SCALE) - inputs[1], MIN_GAP)
        error = ROOT_SCALE * (sqrt(gap) - math.sqrt(max(target[index] - inputs[1], MIN_GAP)))
        variance = exp2(
            load(tables.lsf_spreads[is_key], index * CLASS_COUNT) * (2 / DEVIATION_STEPS_PER_OCTAVE)
        )
        variance += LSF_STEPS[resolution, index] ** 2 / 12
        bits += 0.5 * log2(variance) + 0.72 * error * error / variance
    return int(reduce_argmax(-bits))


@kernel
def quantise_lsfs(
    lsf_set: Record, tables: Record, lsf: Ints, previous: Ints, error_bits: float
) -> None:
    """Replace the target `lsf` by its quantised value. An error of a step costs `error_bits`."""
    is_key, resolution = int(lsf_set.is_key), lsf_set.resolution
    lsf_set.class_index = _classify_lsfs(tables, is_key, lsf, previous, resolution)
    for index in range(LP_ORDER):
        root, cdf_index = predict_lsf(tables, lsf, previous, index, lsf_set)
        gap = lsf[index] - (lsf[index - 1] if index else 0)
        steps = (ROOT_SCALE * math.sqrt(max(gap, MIN_GAP)) - root) / LSF_STEPS[resolution, index]
        lsf_set.residuals[index] = quantise_rd_signed(tables, cdf_index, steps, error_bits)
        dequantise_lsf(lsf, index, root, lsf_set)


@kernel
def _choose_pattern(
    tuning: Record, state: Record, frames: Records, entropy_bits: Floats, lambda_scale: float
) -> tuple[int, int]:
    """Return the interpolation pattern and the resolution, and put the targets in `state.lsfs`.

    A frame's distortion counts in proportion to its `entropy_bits`.
    """
    sets, mode = alloc_floats(_SLOT_VALUES), state.packet.mode
    store(sets, 0, load(state.lsfs, 0))
    weights = tuning.lsf_distortion_weights
    if len(frames) == 1:
        weights = tuning.low_delay_lsf_distortion_weights
    best, best_bits = 0, math.inf
    for pattern in range(int(state.packet.is_key), 1 << len(frames)):
        bits = _SET_BITS * _SET_COUNTS[pattern]
        if bits < best_bits:
            _compute_set_targets(sets, frames, pattern, mode)
        for k in range(len(frames)):
            if bits >= best_bits:
                break
            weight = weights[mode] * (10 + entropy_bits[k]) / lambda_scale
            distortion = _measure_interpolation_distortion(
                sets, frames[k], SLOT_WEIGHTS[pattern, k + 1]
            )
            bits += weight * math.log2(1 + distortion)
        if bits < best_bits:
            best, best_bits = pattern, bits
    _compute_set_targets(sets, frames, best, mode)
    mean_bits = 10.0
    for k in range(len(frames)):
        store(state.lsfs, (k + 1) * LP_ORDER, load(sets, (k + 1) * LP_ORDER))
        mean_bits += entropy_bits[k] / len(frames)
    ideal = tuning.resolutions[mode] - tuning.resolution_slopes[mode] * math.log2(mean_bits / 30)
    resolution = round(ideal + _RESOLUTIONS_PER_LAMBDA_DOUBLING * math.log2(lambda_scale))
    return best, min(max(resolution, 0), RESOLUTION_COUNT - 1)


@kernel
def quantise_envelope(
    envelope: Record,
    tuning: Record,
    tables: Record,
    state: Record,
    frames: Records,
    entropy_bits: Floats,
    lambda_scale: float,
) -> None:
    """Fill `envelope` and `state.lsfs` for `frames`, each with its perceptual `entropy_bits`."""
    envelope.pattern, envelope.resolution = _choose_pattern(
        tuning, state, frames, entropy_bits, lambda_scale
    )
    previous, error_bits = 0, tuning.lsf_error_bits[state.packet.mode] / lambda_scale
    for slot in range(1, len(frames) + 1):
        if envelope.pattern >> (slot - 1) & 1:
            lsf_set = envelope.sets[slot]
            lsf_set.is_key = state.packet.is_key and previous == 0
            lsf_set.resolution = envelope.resolution
            quantise_lsfs(lsf_set, tables, state.lsfs[slot], state.lsfs[previous], error_bits)
            previous = slot
