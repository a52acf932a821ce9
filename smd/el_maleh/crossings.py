"""El-Maleh's zero-crossing features. Each signal has 16 samples of history, then the frame."""

from smd.dsp.jit import Floats, kernel
from smd.dsp.lanes import LANES, reduce_sum, splat
from smd.dsp.memory import alloc_floats, copy_array, load, store
from smd.dsp.vectors import apply_fir

_MAX_SAMPLES = 256


@kernel
def count_zero_crossings(signal: Floats) -> float:
    """Count the frame's samples that differ in sign from the previous sample."""
    changes = splat(0)
    for n in range(LANES, len(signal), LANES):
        changes += abs((load(signal, n) < 0) - (load(signal, n - 1) < 0))
    return float(reduce_sum(changes))


@kernel
def count_higher_order_crossings(counts: Floats, signal: Floats) -> None:
    """Set counts[k] to the number of zero crossings after k + 1 stages of differencing."""
    differenced = alloc_floats(_MAX_SAMPLES)
    copy_array(differenced[1:], signal)
    for stage in range(len(counts)):
        for n in range(len(signal) - LANES, -1, -LANES):  # backwards, to work in place
            store(differenced, n + 1, load(differenced, n + 1) - load(differenced, n))
        counts[stage] = count_zero_crossings(differenced[1 : 1 + len(signal)])


@kernel
def compute_lp_crossing_ratio(signal: Floats, lpc: Floats) -> float:
    """LP-ZCR: the zero crossings of `signal` divided by those of its LP residual, at most 1."""
    residual = alloc_floats(_MAX_SAMPLES)
    apply_fir(residual[LANES : len(signal)], lpc, signal, LANES, -1)
    for k in range(len(lpc)):
        residual[LANES - 1] += lpc[k] * signal[LANES - 1 - k]
    return min(
        count_zero_crossings(signal) / max(count_zero_crossings(residual[: len(signal)]), 1.0), 1.0
    )
