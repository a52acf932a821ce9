"""A beam search that chooses pulses in time order, and keeps the 16 best paths of their tree."""

import numpy as np

from codec.bitstream.framing import SUBFRAME_SAMPLES
from codec.core.acelp.pulses import SEED_COUNT, SEED_INCREMENTS, SEED_MULTIPLIERS, compute_dither
from smd.dsp.jit import Floats, Ints, kernel
from smd.dsp.lanes import (
    LANE_INDICES,
    LANES,
    floor,
    get_source_indices,
    reduce_argmax,
    select_smallest_half,
    splat,
    where,
)
from smd.dsp.memory import (
    alloc_floats,
    alloc_raw_floats,
    alloc_raw_ints,
    copy_array,
    load,
    load_strided,
    store,
)

_BRANCH_COUNT = 2 * LANES
_PATH_STRIDE = SUBFRAME_SAMPLES + LANES  # a path's errors, then its dither seed
_BEAM_SIZE = LANES * _PATH_STRIDE
_DOUBLE_BEAM_SIZE = 2 * _BEAM_SIZE
_SURVIVOR_SIZE, _CANDIDATE_SIZE = SUBFRAME_SAMPLES * LANES, SUBFRAME_SAMPLES * _BRANCH_COUNT
_MAX_PULSE = 1000
_SEED_INCREMENTS, _SEED_MULTIPLIERS = (
    (SEED_INCREMENTS / SEED_COUNT).astype(np.float32),
    SEED_MULTIPLIERS.astype(np.float32),
)


@kernel
def search_beam(
    pulses: Ints,
    target: Floats,
    response: Floats,
    seed: int,
    depth: float,
    rate_costs: tuple[float, float],
) -> None:
    """Set `pulses` to minimise |target - response * (pulses + depth * dither)|^2 plus their rate.

    `seed` starts the dither. `rate_costs` are per unit of a pulse's magnitude, and of its square.
    """
    paths, taps = alloc_raw_floats(_DOUBLE_BEAM_SIZE), alloc_floats(_PATH_STRIDE)  # double-buffered
    candidates, survivors = alloc_raw_floats(_CANDIDATE_SIZE), alloc_raw_ints(_SURVIVOR_SIZE)
    values, seeds = alloc_raw_floats(_BRANCH_COUNT), alloc_raw_floats(_BRANCH_COUNT)
    copy_array(taps[LANES:], response)
    for path in range(LANES):
        copy_array(paths[path * _PATH_STRIDE :], target)
    (slope, square_cost), first_tap = rate_costs, splat(response[0])
    curvature = first_tap * first_tap + square_cost
    doubled_tap, low_per_error, low_offset = (
        2 * first_tap,
        first_tap / curvature,
        0.5 * slope / curvature,
    )
    costs = where(load(LANE_INDICES, 0) < 1, 0, 1e12)
    path_seeds, path_errors = splat(seed / SEED_COUNT), splat(target[0])
    for n in range(SUBFRAME_SAMPLES):
        # Each path branches to the two magnitudes around its ideal one.
        noise = compute_dither(path_seeds, splat(_SEED_MULTIPLIERS[n]))
        error = path_errors - first_tap * depth * noise
        low = floor(min(max(abs(error) * low_per_error - low_offset, 0), _MAX_PULSE))
        gradient, sign = abs(error) * doubled_tap - slope, where(error < 0, -1, 1)
        costs = (costs + error * error) + low * (low * curvature - gradient)
        costs = select_smallest_half(
            costs, costs + ((curvature - gradient) + low * (2 * curvature))
        )
        store(survivors, n * LANES, get_source_indices(costs))
        for half in range(2):
            candidate = sign * (low + half)
            next_seeds = path_seeds + candidate * _SEED_INCREMENTS[n]
            store(candidates, n * _BRANCH_COUNT + half * LANES, candidate)
            store(values, half * LANES, candidate + depth * noise)
            store(seeds, half * LANES, next_seeds - floor(next_seeds))

        # Each survivor's error is its parent's, less the response to its own pulse.
        parents, children = paths[n % 2 * _BEAM_SIZE :], paths[(n + 1) % 2 * _BEAM_SIZE :]
        branches, start = survivors[n * LANES :], (n + 1) & -LANES
        for path in range(LANES):
            branch = np.uint32(branches[path])
            parent, value = branch % LANES * _PATH_STRIDE, splat(values[branch])
            for offset in range(0, SUBFRAME_SAMPLES, LANES):
                if offset >= start:
                    error = load(parents, parent + offset) - value * load(taps, LANES + offset - n)
                    store(children, path * _PATH_STRIDE + offset, error)
            children[path * _PATH_STRIDE + SUBFRAME_SAMPLES] = seeds[branch]
        path_errors = load_strided(children, n + 1, _PATH_STRIDE)
        path_seeds = load_strided(children, SUBFRAME_SAMPLES, _PATH_STRIDE)
    path = reduce_argmax(-costs)
    for n in range(SUBFRAME_SAMPLES - 1, -1, -1):
        branch = survivors[n * LANES + path]
        pulses[n], path = candidates[n * _BRANCH_COUNT + branch], branch % LANES
