"""The algebraic codebook: signed pulses at any positions, plus a low-level dither.

Each pulse changes the seed of the dither after it. A choice of pulses therefore also selects one of
many noise sequences, and a search can take the one that matches the rest of the target. That makes
the pulses a tree code, which needs fewer bits for the same distortion.
"""

import numpy as np

from codec.bitstream import core_cdfs, pulse_cdfs
from codec.bitstream.framing import SUBFRAME_SAMPLES
from codec.bitstream.pulse_cdfs import DENSITY_COUNT, MAX_RUN_LENGTH
from codec.bitstream.range_coder import code_number, code_sign, code_symbol
from codec.core.noise import generate_hash_sequence
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANES, Lanes, floor, splat
from smd.dsp.memory import alloc_raw_ints, load, store

EXPECTED_PULSES = (2 ** (np.arange(DENSITY_COUNT + 1) / 2 - 0.25)).astype(np.float32)  # by density
SEED_COUNT = 4096  # small enough that the product of two seeds is exact in a float32
SEED_INCREMENTS, SEED_MULTIPLIERS = (
    (generate_hash_sequence(2 * SUBFRAME_SAMPLES) % SEED_COUNT | 1).astype(np.int32).reshape(2, -1)
)


@kernel
def get_density_cdf(state: Record, is_voiced: bool) -> int:
    return int(core_cdfs.PULSE_COUNT + 2 * (state.acelp.density + 1) + is_voiced)


@kernel
def code_pulses(coder: Record, tables: Record, state: Record, subframe: Record) -> None:
    """Write or read the density, and then each pulse with the run of zeros before it."""
    cdf_index, pulses = get_density_cdf(state, subframe.pitch_gain_index > 0), subframe.pulses
    state.acelp.density = subframe.density = code_symbol(coder, tables, cdf_index, subframe.density)
    for n in range(0, SUBFRAME_SAMPLES * coder.is_reading, LANES):
        store(pulses, n, splat(0))
    context, n, pulse_count, has_pulse = subframe.density - 1, 0, 0, False
    while context >= 0 and n < SUBFRAME_SAMPLES:
        run, max_run = 0, min(SUBFRAME_SAMPLES - n, MAX_RUN_LENGTH)
        while not coder.is_reading and run < max_run and pulses[np.uint64(n + run)] == 0:
            run += 1
        cdf_index = pulse_cdfs.RUN_LENGTH + 2 * (MAX_RUN_LENGTH * context + max_run - 1) + has_pulse
        run = min(code_symbol(coder, tables, cdf_index, run), max_run)
        n, has_pulse = n + run, run < max_run
        if has_pulse:
            position, cdf_index = np.uint64(n), pulse_cdfs.MAGNITUDE + 2 * context + (run == 0)
            magnitude = 1 + code_number(coder, tables, cdf_index, abs(pulses[position]) - 1)
            pulses[position] = code_sign(coder, magnitude, pulses[position])
            n, pulse_count = n + 1, pulse_count + magnitude
    subframe.pulse_count = pulse_count


@kernel
def get_initial_seed(state: Record, subframe: Record) -> int:
    """The subframe's first dither seed. It depends only on this packet, so a loss cannot change
    it."""
    return int(
        (state.acelp.dither_seed * 5 + subframe.pitch_gain_index * 613 + subframe.density * 89 + 1)
        % SEED_COUNT
    )


@kernel
def compute_dither(seeds: Lanes, multipliers: Lanes) -> Lanes:
    """Dither from -1 to 1, for `seeds` given as fractions of SEED_COUNT."""
    cycles = seeds * multipliers
    return 2 * (cycles - floor(cycles)) - 1


@kernel
def build_code_vector(out: Floats, tables: Record, state: Record, subframe: Record) -> int:
    """Write the subframe's pulses plus dither to `out`, and return the final seed."""
    seeds, seed = alloc_raw_ints(SUBFRAME_SAMPLES), get_initial_seed(state, subframe)
    for n in range(SUBFRAME_SAMPLES):
        seeds[n], seed = seed & (SEED_COUNT - 1), seed + subframe.pulses[n] * SEED_INCREMENTS[n]
    depth = tables.dither_depths[subframe.density] * (subframe.pulse_count > 0)
    for n in range(0, SUBFRAME_SAMPLES, LANES):
        store(
            out,
            n,
            load(subframe.pulses, n)
            + depth * compute_dither(load(seeds, n) * (1 / SEED_COUNT), load(SEED_MULTIPLIERS, n)),
        )
    return int(seed & (SEED_COUNT - 1))
