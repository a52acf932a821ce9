"""Lowers the noise around an abrupt level drop, which the masks are too slow to follow.

Without this, noise that the loud sound masked lasts 20 to 40 ms into the soft one.
Offsets count samples at 16 kHz from the packet's start.
"""

import math

import numpy as np

from codec.core.state import HISTORY_SAMPLES
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANES
from smd.dsp.memory import copy_array
from smd.dsp.records import make_record_dtype
from smd.dsp.vectors import compute_peak, dot

_CELL_SAMPLES = 64
_HISTORY_CELLS, _CELL_COUNT = 16, 48  # the high band trails the core by up to 12 cells
# Each window is longer than most pitch periods. The sound must fill all the loud ones, since a
# click's own decay scores better without the extra bits.
_WINDOW_SAMPLES, _LOUD_WINDOW_COUNT = 160, 3
_MIN_ENERGY = 2.5e-8  # of a window: a drop to under -98 dBFS counts only that far
# log2 of the part of a drop that is ignored, by the rate: low rates cannot afford the bits.
_CHANNEL_KBPS, _IGNORED_DROPS = (9.6, 20.0), (10.0, 6.0)
_MAX_DROP = 6.0
_HALF_LIFE_SAMPLES = 16_000
# By how much each coder lowers log2 of its noise, for a log2 drop of 1.
ACELP_DROP_WEIGHT, MDCT_DROP_WEIGHT, LAYER_DROP_WEIGHT = 2.0, 1.6, 1.2

POST_ECHO = make_record_dtype(
    ("log2_drops", np.float32, _CELL_COUNT),  # at the start of each cell
    ("ignored_drop", np.float64),
    ("recent_drop", np.float64),  # adds to that, so that applause does not exhaust the bits
    ("has_input_ended", np.bool_),
    ("samples_left", np.int64),  # from the packet's start to that end
)


def configure_post_echo(state: Record, channel_kbps: float, is_cbr: bool) -> None:
    """At constant rate it is off, since the rest of the packet would lose those bits."""
    ignored_drop = np.interp(channel_kbps, _CHANNEL_KBPS, _IGNORED_DROPS)
    state["ignored_drop"] = math.inf if is_cbr else ignored_drop


def set_input_end(state: Record, samples_left: int) -> None:
    """The input ends `samples_left` after the next packet's start. That is no level drop, since
    the decoder discards what follows it."""
    state["has_input_ended"], state["samples_left"] = True, samples_left


@kernel
def _measure_energy(signal: Floats, start: int) -> float:
    window = signal[start : start + _WINDOW_SAMPLES]
    return dot(window, window)


@kernel
def find_level_drops(state: Record, signal: Floats, packet_samples: int) -> None:
    """`signal` has HISTORY_SAMPLES before the packet, and ends with the look-ahead."""
    if state.ignored_drop == math.inf:  # off, so all drops stay 0
        return
    drops, packet_cells = state.log2_drops, packet_samples // _CELL_SAMPLES
    state.recent_drop *= 0.5 ** (packet_samples / _HALF_LIFE_SAMPLES)
    state.recent_drop += compute_peak(drops[:LANES]) * packet_cells / LANES
    ignored_drop = state.ignored_drop + state.recent_drop
    copy_array(drops[:], drops[packet_cells:])
    end = len(signal)
    if state.has_input_ended:
        end = min(end, HISTORY_SAMPLES + state.samples_left)
        state.samples_left -= packet_samples
    for cell in range(_HISTORY_CELLS, _CELL_COUNT):
        start = HISTORY_SAMPLES + (cell - _HISTORY_CELLS) * _CELL_SAMPLES
        drops[cell] = 0.0
        if start + _WINDOW_SAMPLES <= end:
            loud_energy = math.inf
            for window in range(1, _LOUD_WINDOW_COUNT + 1):
                energy = _measure_energy(signal, start - window * _WINDOW_SAMPLES)
                loud_energy = min(loud_energy, energy)
            ratio = loud_energy / (_measure_energy(signal, start) + _MIN_ENERGY)
            drops[cell] = min(max(math.log2(ratio + 1e-9) - ignored_drop, 0.0), _MAX_DROP)


@kernel
def get_level_drop(state: Record, start: int, end: int) -> float:
    """The largest log2 drop from `start` to `end` inclusive, less the ignored part."""
    first, last = (start + _CELL_SAMPLES - 1) // _CELL_SAMPLES, end // _CELL_SAMPLES
    drop = 0.0
    for cell in range(_HISTORY_CELLS + first, _HISTORY_CELLS + last + 1):
        drop = max(drop, state.log2_drops[cell])
    return drop
