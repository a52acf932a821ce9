"""A packet's temporal envelope, which sets its blocks' step sizes and its last overlap."""

import math

from codec.core.envelope.interpolation import interpolate_lpc
from codec.core.mdct.block import get_mdct_offset_samples, get_min_block_size, get_size_class
from codec.core.state import HISTORY_SAMPLES
from codec.encoder.psychoacoustics.post_echo import get_level_drop
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANES, exp2, log2
from smd.dsp.memory import alloc_floats, load, store
from smd.dsp.vectors import apply_fir, dot
from smd.inputs import FRAME_SAMPLES, LOOKAHEAD_SAMPLES, LP_ORDER

CELL_COUNT = 80  # of 32 samples, laid out like the state's buffers
_CELL_SAMPLES = 32
_MIN_ENERGY_RATIO = 1e-6  # to the loudest cell, or an attack out of silence would take all bits


@kernel
def measure_cells(
    energies: Floats, exposures: Floats, tuning: Record, state: Record, signal: Floats
) -> None:
    """Fill `energies` with the LP residual's mean square in each cell, and `exposures` with how
    audible noise would be there."""
    lpc, residual = alloc_floats(32), alloc_floats(FRAME_SAMPLES)
    mdct_offset = get_mdct_offset_samples(state)
    end = HISTORY_SAMPLES + 6 * mdct_offset + LOOKAHEAD_SAMPLES * (state.frame_count > 1)
    level = peak = 0.0
    for start in range(HISTORY_SAMPLES - FRAME_SAMPLES, end, FRAME_SAMPLES):
        nearest = (start - HISTORY_SAMPLES - mdct_offset + FRAME_SAMPLES // 2) // FRAME_SAMPLES
        interpolate_lpc(lpc, state, min(max(nearest, 0), state.frame_count - 1), 1.0)
        count = min(end - start, FRAME_SAMPLES)
        apply_fir(residual[:count], lpc[: LP_ORDER + 1], signal, start, -1)
        for n in range(0, count, _CELL_SAMPLES):
            energy = dot(residual[n : n + _CELL_SAMPLES], residual[n:]) / _CELL_SAMPLES + 1e-12
            level = energy + tuning.forward_masking * (level - energy)
            energies[(start + n) // _CELL_SAMPLES] = level
            peak = max(peak, level)
    for n in range(0, CELL_COUNT, LANES):
        store(
            exposures,
            n,
            exp2(-tuning.exposure_power * log2(load(energies, n) + _MIN_ENERGY_RATIO * peak)),
        )


@kernel
def compute_log_step(
    tuning: Record, exposures: Floats, start: int, size: int, margin: int
) -> float:
    """log2 step^2 at an NMR of 1, for a block whose window extends `margin` samples past its ends.

    Its noise spreads over the whole window, so the quietest part dominates. That prevents pre-echo.
    """
    exposure = weights = 0.0
    for cell in range((start - margin) // _CELL_SAMPLES, (start + size + margin) // _CELL_SAMPLES):
        centre = cell * _CELL_SAMPLES + _CELL_SAMPLES // 2
        weight = min((min(centre - start, start + size - centre) + margin) / (2 * margin + 1), 1.0)
        exposure += weight * exposures[cell]
        weights += weight
    log_level = -math.log2(exposure / weights) / tuning.exposure_power
    return float(
        tuning.step_offset
        + tuning.level_power * log_level
        + tuning.size_step_slope * (get_size_class(size) - 3)
    )


@kernel
def choose_end_overlap(tuning: Record, state: Record, energies: Floats, post_echo: Record) -> int:
    """The widest overlap, but for an attack or a level drop: the next block is at least as long."""
    mdct_offset = get_mdct_offset_samples(state)
    boundary, overlap = (HISTORY_SAMPLES + 5 * mdct_offset) // _CELL_SAMPLES, 2 * mdct_offset
    while overlap > get_min_block_size(state):
        previous = rise = 0.0
        width = overlap // _CELL_SAMPLES
        for cell in range(boundary - width // 2, boundary + width):
            previous = max(0.9 * previous, energies[cell - 3])
            rise = max(rise, energies[cell] / previous)
        drop = get_level_drop(
            post_echo, 5 * mdct_offset - overlap // 2, 5 * mdct_offset + overlap // 2
        )
        if rise < tuning.attack_ratio and drop == 0:
            break
        overlap //= 2
    return overlap
