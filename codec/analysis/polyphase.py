"""Sample rate conversion by a short linear-phase polyphase FIR filter, with a delay under 2 ms."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from smd.dsp.jit import Floats, Ints, kernel
from smd.dsp.lanes import LANES, splat
from smd.dsp.memory import load, store
from smd.inputs import RATE_HZ

_HALF_LENGTH_SAMPLES = 31  # at the lower rate; two filters then fit in 4 ms at any rate
_KAISER_BETA = 8.0  # 80 dB of stopband attenuation
_PASSBAND_FRACTION = 7250 / 8000  # of Nyquist: the core's band, up to the crossover
_CUTOFF_CYCLES = 0.87  # per half length: the distance from the passband edge to the cut-off
_MAX_PHASES = 1280


def is_simple_ratio(from_hz: int, to_hz: int) -> bool:
    """True for all common sample rates. Others would need a filter bank of many megabytes."""
    return to_hz // math.gcd(from_hz, to_hz) <= _MAX_PHASES


def _get_design_rate_hz(from_hz: int, to_hz: int) -> int:
    return max(min(from_hz, to_hz), RATE_HZ)


def get_half_length_s(from_hz: int, to_hz: int) -> float:
    """Return half the filter's length: an output depends on the inputs within this time of it."""
    return _HALF_LENGTH_SAMPLES / _get_design_rate_hz(from_hz, to_hz)


def compute_impulse_response(offsets_s: np.ndarray, from_hz: int, to_hz: int) -> np.ndarray:
    """Return a Kaiser-windowed sinc at the times `offsets_s`, with an unnormalised gain."""
    half_length_s, nyquist_hz = get_half_length_s(from_hz, to_hz), min(from_hz, to_hz) / 2
    cutoff_hz = min(_PASSBAND_FRACTION * nyquist_hz + _CUTOFF_CYCLES / half_length_s, nyquist_hz)
    window_argument = np.maximum(1 - (offsets_s / half_length_s) ** 2, 0)
    window = np.i0(_KAISER_BETA * np.sqrt(window_argument)) * (window_argument > 1e-9)
    return np.asarray(np.sinc(2 * cutoff_hz * offsets_s) * window)


class _FilterBank(NamedTuple):
    """The taps for one common period of the two sample rates.

    The outputs form groups of 16 consecutive samples, one per lane, so that all of a group's taps
    multiply the same input sample.
    """

    taps: Floats  # shape (groups, inputs, LANES)
    starts: Ints  # shape (groups, 2): each group's first input and first output
    input_count: int
    output_count: int
    history_count: int  # inputs needed before the period


@cache
def _design_filter_bank(from_hz: int, to_hz: int) -> _FilterBank:
    output_count = to_hz // math.gcd(from_hz, to_hz)
    output_count = math.lcm(output_count, LANES) if output_count < 4 * LANES else output_count
    # The last may overlap.
    first_outputs = np.minimum(np.arange(0, output_count, LANES), output_count - LANES)
    history_count = math.ceil(get_half_length_s(from_hz, to_hz) * from_hz)
    starts = first_outputs * from_hz // to_hz
    span = 2 * history_count + math.ceil((LANES - 1) * from_hz / to_hz) + 1
    input_s = (starts[:, None, None] + np.arange(span)[:, None] - history_count) / from_hz
    taps = compute_impulse_response(
        (first_outputs[:, None, None] + np.arange(LANES)) / to_hz - input_s, from_hz, to_hz
    )
    taps /= taps.sum(axis=1, keepdims=True)  # unit gain in each phase, so DC causes no ripple
    start_indices = np.stack([starts, first_outputs], axis=1).astype(np.int32)
    return _FilterBank(
        taps.astype(np.float32),
        start_indices,
        output_count * from_hz // to_hz,
        output_count,
        history_count,
    )


@kernel
def _apply_filter_bank(
    out: Floats,
    output_offset: int,
    x: Floats,
    taps: Floats,
    starts: Ints,
    input_count: int,
    output_count: int,
) -> None:
    """Fill `out[output_offset:-LANES]`. Four periods share each load of the taps."""
    for group in range(len(taps)):
        group_taps, first_input, first_output = taps[group], starts[group, 0], starts[group, 1]
        last_period = (len(out) - LANES - 1 - first_output) // output_count
        for p in range(
            max((output_offset - first_output - LANES) // output_count + 1, 0), last_period + 1, 4
        ):
            q, r, s = min(p + 1, last_period), min(p + 2, last_period), min(p + 3, last_period)
            xp, xq = x[first_input + p * input_count :], x[first_input + q * input_count :]
            xr, xs = x[first_input + r * input_count :], x[first_input + s * input_count :]
            a = b = c = d = splat(0)
            for k in range(len(group_taps)):
                row = load(group_taps, k * LANES)
                a = a + xp[k] * row
                b = b + xq[k] * row
                c = c + xr[k] * row
                d = d + xs[k] * row
            store(out, first_output + p * output_count, a)
            store(out, first_output + q * output_count, b)
            store(out, first_output + r * output_count, c)
            store(out, first_output + s * output_count, d)


class PolyphaseFilter:
    """Returns each output as soon as its last input has arrived. The initial history is zero."""

    def __init__(self, from_hz: int, to_hz: int) -> None:
        self._bank = _design_filter_bank(from_hz, to_hz)
        design_rate_hz = _get_design_rate_hz(from_hz, to_hz)
        # In ticks, a time unit in which both sample periods and the half length are integers.
        self._input_ticks, self._output_ticks = to_hz * design_rate_hz, from_hz * design_rate_hz
        self._half_length_ticks = _HALF_LENGTH_SAMPLES * from_hz * to_hz
        # And the period's inputs so far.
        self._history = np.zeros(self._bank.history_count, np.float32)
        # No ready output depends on it.
        self._padding = np.zeros(self._bank.taps.shape[1], np.float32)
        self._output_offset = 0  # within the period

    def push(self, samples: Floats, last_output_count: int | None = None) -> Floats:
        taps, starts, input_count, output_count, history_count = self._bank
        buffer = np.concatenate((self._history, samples, self._padding))
        output_offset = self._output_offset
        valid_count = len(self._history) + len(samples)
        ticks = (valid_count - history_count) * self._input_ticks - self._half_length_ticks
        ready_count = max(ticks // self._output_ticks + 1, output_offset)
        out, first = np.empty(ready_count + LANES, np.float32), output_offset
        if last_output_count and ready_count - last_output_count > output_offset:
            first = ready_count - last_output_count
            out[:first] = 0
        _apply_filter_bank(out, first, buffer, taps, starts, input_count, output_count)
        periods, self._output_offset = divmod(ready_count, output_count)
        self._history = buffer[periods * input_count : valid_count]
        return out[output_offset:ready_count]
