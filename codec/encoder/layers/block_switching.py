"""Block switching for a layer: each block is as long as the temporal envelope stays flat."""

import math

import numpy as np

from codec.bitstream.framing import HIGH_RATE_FACTOR
from codec.core.mdct.block import get_size_class
from codec.layers.layer import HIGH_BAND_LAYER, MIN_BLOCK_SIZE, get_rate_factor
from codec.layers.syntax import append_block, start_blocks
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANES, exp2, log2
from smd.dsp.memory import alloc_floats, alloc_ints, alloc_raw_floats, copy_array, load, store
from smd.dsp.vectors import apply_fir, dot
from smd.inputs import RATE_HZ

CELL_COUNT = 32  # of the smallest block's size
FIRST_CELL = 4  # the one at which the packet's first block starts
_EXPOSURE_POWER = 0.66  # as in the core
# The fractions of energy that leak across the narrowest overlap, and a wide one.
_LOG_LEAK, _LOG_WIDE_LEAK = math.log2(0.03), math.log2(0.15)
_MAX_FORWARD_MASKING = 16.0  # beyond it, a level drop must end the block
_MARGIN_SAMPLES = 8
_HIGH_CELL_SAMPLES = HIGH_RATE_FACTOR * MIN_BLOCK_SIZE
_PADDED_SAMPLES = _HIGH_CELL_SAMPLES + 2 * _MARGIN_SAMPLES
_DIFFERENCE = np.array([0.5, -0.5], np.float32)


def _make_high_pass(cutoff_hz: float, taps: int) -> Floats:
    offsets, fraction = np.arange(taps) - taps // 2, 2 * cutoff_hz / HIGH_RATE_FACTOR / RATE_HZ
    low_pass = np.sinc(fraction * offsets) * np.kaiser(taps, 4.5)
    return np.asarray((offsets == 0) - low_pass / low_pass.sum(), np.float32)


_HIGH_PASS = _make_high_pass(8000, 15)


@kernel
def get_window_samples(layer: Record) -> int:
    """Of the layer's input, at its own rate."""
    return int(get_rate_factor(layer) * (layer.packet_samples + 3 * layer.max_overlap // 2))


@kernel
def _get_known_cells(layer: Record) -> tuple[int, int]:
    history_samples, end_samples = layer.max_overlap // 2, layer.packet_samples + layer.max_overlap
    return (
        FIRST_CELL - history_samples // MIN_BLOCK_SIZE,
        FIRST_CELL + end_samples // MIN_BLOCK_SIZE,
    )


@kernel
def _get_mirrored_sample(signal: Floats, n: int) -> float:
    """Sample `n`, with odd reflection at both ends so that they make no step."""
    nearest = min(max(n, 0), len(signal) - 1)
    return float(2 * signal[nearest] - signal[2 * nearest - n])


@kernel
def add_cell_energies(energies: Floats, signal: Floats, layer: Record) -> None:
    """Add the mean square of the layer's part of `signal`, tilted towards the treble."""
    edge, filtered, scale = (
        alloc_raw_floats(_PADDED_SAMPLES),
        alloc_raw_floats(_HIGH_CELL_SAMPLES),
        get_rate_factor(layer),
    )
    size, taps = (
        scale * MIN_BLOCK_SIZE,
        _HIGH_PASS[:] if layer.layer_id == HIGH_BAND_LAYER else _DIFFERENCE[:],
    )
    window, (first, last) = signal[: get_window_samples(layer)], _get_known_cells(layer)
    for cell in range(first, last):
        x, start = window, scale * layer.max_overlap // 2 + (cell - FIRST_CELL) * size
        if start < _MARGIN_SAMPLES or start + size + _MARGIN_SAMPLES > len(window):
            copy_array(edge[_MARGIN_SAMPLES:], window[start : start + size])
            for n in range(_MARGIN_SAMPLES):
                edge[n] = _get_mirrored_sample(window, start - _MARGIN_SAMPLES + n)
                edge[_MARGIN_SAMPLES + size + n] = _get_mirrored_sample(window, start + size + n)
            x, start = edge, _MARGIN_SAMPLES
        apply_fir(filtered[:size], taps, x, start - len(taps) // 2, 1)
        energies[cell] += dot(filtered[:size], filtered) / size


@kernel
def apply_forward_masking(energies: Floats, layer: Record, floor: float, fraction: float) -> None:
    """Each cell inherits `fraction` of the previous one's energy, up to a multiple of its own."""
    first, last = _get_known_cells(layer)
    level = energies[first]
    for cell in range(CELL_COUNT):
        index = min(max(cell, first), last - 1)
        following = max(energies[min(index + 1, last - 1)], energies[min(index + 2, last - 1)])
        max_level = _MAX_FORWARD_MASKING * max(energies[index], following)
        level = max(energies[index], min(fraction * level, max_level))
        energies[cell] = level
    for cell in range(CELL_COUNT):
        energies[cell] += floor


@kernel
def _compute_log_mean(values: Floats) -> float:
    total = np.float32(0)
    for value in values:
        total += value
    return float(math.log2(total / np.float32(len(values))))


@kernel
def _measure_variation(logs: Floats, log_mean: float) -> float:
    """The count times log2 of the arithmetic over the geometric mean: 0 if all are equal."""
    variation = 0.0
    for log in logs:
        variation += log_mean - log
    return variation


@kernel
def _compute_block_cost(
    energies: Floats, logs: Floats, layer: Record, first: int, width: int
) -> float:
    """The block's variation, with what the windows add: its noise extends into the preceding cells,
    and a loud cell after it raises the noise of the whole block."""
    end, overlap = first + width, min(width * MIN_BLOCK_SIZE, layer.max_overlap)
    log_mean = _compute_log_mean(energies[first:end]) if width > 1 else float(logs[first])
    cost = _measure_variation(logs[first:end], log_mean)
    cost += width * max(
        _LOG_LEAK + logs[end] - get_size_class(width * MIN_BLOCK_SIZE) - log_mean, 0.0
    )
    for log in logs[first - overlap // 2 // MIN_BLOCK_SIZE : first]:
        cost += max(_LOG_WIDE_LEAK + log_mean - log, 0.0)
    return float(cost)


@kernel
def measure_dip(energies: Floats, layer: Record, index: int) -> float:
    """log2 of how far the block's quiet parts, which expose its noise, lie under its mean."""
    block, exposures = layer.blocks[index], alloc_raw_floats(CELL_COUNT)
    start = FIRST_CELL + block.offset // MIN_BLOCK_SIZE
    start, end = start - block.overlap // 4 // MIN_BLOCK_SIZE, start + block.size // MIN_BLOCK_SIZE
    for cell in range(start & -LANES, end, LANES):
        store(exposures, cell, exp2(-_EXPOSURE_POWER * log2(load(energies, cell))))
    return -_compute_log_mean(exposures[start:end]) / _EXPOSURE_POWER - _compute_log_mean(
        energies[start:end]
    )


@kernel
def choose_blocks(
    layer: Record, energies: Floats, tuning: Record, relative_log2_nmr: float
) -> None:
    """Set the layer's blocks by merging upwards, and narrow the last overlap before an attack."""
    logs, count = alloc_raw_floats(CELL_COUNT), layer.packet_samples // MIN_BLOCK_SIZE
    for cell in range(0, CELL_COUNT, LANES):
        store(logs, cell, log2(load(energies, cell)))
    block_cost = 2 ** (tuning.block_cost + tuning.block_cost_slope * relative_log2_nmr)
    costs, widths, width = alloc_floats(CELL_COUNT), alloc_ints(CELL_COUNT), 1
    while width <= count:
        size = width * MIN_BLOCK_SIZE
        for index in range(0, count, width):
            cost = (
                _compute_block_cost(energies, logs, layer, FIRST_CELL + index, width) + block_cost
            )
            cost += tuning.size_cost * width * max(get_size_class(size) - 1, 0) ** 2
            must_merge = width == 1 or (index == 0 and size <= layer.overlap)
            halves_cost = math.inf if must_merge else costs[index] + costs[index + width // 2]
            costs[index] = min(cost, halves_cost)
            widths[index] = width if cost <= halves_cost else widths[index]
        width *= 2
    start_blocks(layer)
    index = 0
    while index < count:
        width = widths[index]
        append_block(layer, width * MIN_BLOCK_SIZE)
        index += width
    width = min(width, layer.max_overlap // MIN_BLOCK_SIZE)
    max_variation = block_cost * 2**tuning.overlap_cost
    while width > 1:
        start, end = FIRST_CELL + count - width // 2, FIRST_CELL + count + width
        if (
            _measure_variation(logs[start:end], _compute_log_mean(energies[start:end]))
            <= max_variation
        ):
            break
        width //= 2
    layer.overlap = width * MIN_BLOCK_SIZE
