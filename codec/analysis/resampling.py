"""Streaming sample rate conversion that preserves time alignment and has an exact output length."""

import math
from functools import cache

import numpy as np
import soxr

from codec.analysis.polyphase import PolyphaseFilter, get_half_length_s, is_simple_ratio
from smd.dsp.extrapolation import EXTRAPOLATION_S, extrapolate_backwards
from smd.dsp.jit import Floats

_EXTRAPOLATION_INPUT_S = 0.011  # a decoder's first packet is at least this long


def _needs_soxr(from_hz: int, to_hz: int, format_1: bool) -> bool:
    return format_1 or not is_simple_ratio(from_hz, to_hz)


class Resampler:
    """Returns ceil(n * to_hz / from_hz) samples for n inputs, for any chunking.

    It extrapolates the signal past both ends; otherwise a recording cut from a longer one would
    start and end with a click. The output begins with `lead_samples` from before the start, and
    `flush` stores those after the end in `tail`. `format_1` uses soxr with zero padding, as that
    format did. Unusual rates, such as 47,999 Hz, need soxr too. It works in blocks, so its output
    is late and bursty.
    """

    def __init__(
        self, from_hz: int, to_hz: int, *, lead_samples: int = 0, format_1: bool = False
    ) -> None:
        self._from_hz, self._to_hz, self._lead_samples = from_hz, to_hz, lead_samples
        self._soxr = self._polyphase = None
        if from_hz != to_hz and _needs_soxr(from_hz, to_hz, format_1):
            self._soxr = soxr.ResampleStream(from_hz, to_hz, 1)
        elif from_hz != to_hz:
            self._polyphase = PolyphaseFilter(from_hz, to_hz)
        self._edge_samples = 0 if format_1 else round(EXTRAPOLATION_S * from_hz)
        self._startup_samples = 1 if format_1 else round(_EXTRAPOLATION_INPUT_S * from_hz)
        self._history = self.tail = np.empty(0, np.float32)
        self._is_running = False
        self._input_count = self._output_count = self._discard_count = 0

    def push(self, samples: Floats, last_output_count: int | None = None) -> Floats:
        """Resample. To save time, outputs before the last `last_output_count` may be left 0."""
        self._input_count += len(samples)
        if not self._is_running:
            self._history = np.concatenate([self._history, samples])
            return (
                self._start_stream() if self._input_count >= self._startup_samples else samples[:0]
            )
        self._history = np.concatenate([self._history, samples[-self._edge_samples - 1 :]])[
            -self._edge_samples - 1 :
        ]
        return self._resample_block(samples, last_output_count)

    def flush(self) -> Floats:
        initial_output = self._history[:0] if self._is_running else self._start_stream()
        # soxr rounds its output length to nearest, so add enough zeros to round it up.
        suffix = np.zeros(self._edge_samples + self._from_hz // self._to_hz + 1, np.float32)
        extrapolate_backwards(
            suffix[len(suffix) - self._edge_samples :],
            self._history[: -self._edge_samples - 2 : -1].copy(),
        )
        remaining = np.concatenate(
            [initial_output, self._resample_block(suffix[::-1].copy(), is_last=True)]
        )
        excess_count = (
            self._output_count
            - self._lead_samples
            + -self._input_count * self._to_hz // self._from_hz
        )
        self.tail = remaining[len(remaining) - excess_count :]
        return remaining[: len(remaining) - excess_count]

    def _start_stream(self) -> Floats:
        """Prepend the extrapolation, whose length must be an integer at both sample rates."""
        period = self._from_hz // math.gcd(self._from_hz, self._to_hz)
        prefix_count = max(
            self._edge_samples, math.ceil(self._lead_samples * self._from_hz / self._to_hz)
        )
        prefix = np.zeros(prefix_count + -prefix_count % period, np.float32)
        extrapolate_backwards(
            prefix[len(prefix) - self._edge_samples :],
            self._history[: self._startup_samples],
        )
        self._discard_count = len(prefix) * self._to_hz // self._from_hz - self._lead_samples
        self._is_running = True
        return self._resample_block(np.concatenate([prefix, self._history]))

    def _resample_block(
        self, samples: Floats, last_output_count: int | None = None, *, is_last: bool = False
    ) -> Floats:
        if self._soxr:
            samples = self._soxr.resample_chunk(samples, is_last)
        elif self._polyphase:
            samples = self._polyphase.push(samples, last_output_count)
        discard_count = min(self._discard_count, len(samples))
        self._discard_count -= discard_count
        self._output_count += len(samples) - discard_count
        return samples[discard_count:]


@cache
def get_resampling_delay_s(from_hz: int, to_hz: int, *, format_1: bool = False) -> float:
    """Return the maximum delay of a `Resampler`. soxr does not report it, so it is measured."""
    if from_hz == to_hz:
        return 0.0
    if not _needs_soxr(from_hz, to_hz, format_1):
        return get_half_length_s(from_hz, to_hz)
    resampler = Resampler(from_hz, to_hz, format_1=format_1)
    silence = np.zeros(from_hz // 1000, np.float32)
    output_counts = np.cumsum([len(resampler.push(silence)) for _ in range(10_000)])
    next_input_counts = (np.arange(len(output_counts)) + 2) * len(silence)
    return float(np.max(next_input_counts / from_hz - output_counts / to_hz))
