"""W(z): the minimum-phase filter with |W|^2 = c / mask, which starts at 1 and whitens the mask.

ACELP searches through a long one, which follows the harmonics. The weighted SNR takes a short one,
which follows only the formants, as is usual.
"""

import math

import numpy as np

from smd.dsp.fft import real_fft
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANES, exp2, reverse_lanes, shift_lanes_down
from smd.dsp.memory import alloc_floats, alloc_raw_floats, copy_array, load, store
from smd.dsp.vectors import add_scaled, apply_fir, dot
from smd.inputs import SPECTRUM_BINS

WEIGHTING_TAPS, SHORT_TAPS = 128, 32
_RAMPED_SAMPLES = LANES + WEIGHTING_TAPS
_TAPS = np.arange(WEIGHTING_TAPS)
_RECIPROCALS = (1 / np.maximum(_TAPS, 1)).astype(np.float32)


def _make_lifter(taps: int, width: float) -> Floats:
    """Maps the cepstrum of log2 powers to k c[k], tapered so that W(z) decays within `taps`."""
    taper = np.exp(-((_TAPS / width) ** 2)) * np.clip(4 * (1 - _TAPS / taps), 0, 1)
    return np.asarray(-_TAPS * np.log(2) / 512 * taper, np.float32)


LONG_LIFTER, SHORT_LIFTER = _make_lifter(WEIGHTING_TAPS, 95), _make_lifter(SHORT_TAPS, 16)
_TAIL_TAPS, _MAX_TAIL_ENERGY = 32, 0.015
_DAMPING = (-_TAPS / 150).astype(np.float32)  # log2 of gamma^n, per doubling of the tail's energy


@kernel
def compute_cepstrum(cepstrum: Floats, log_mask: Floats) -> float:
    """Fill `cepstrum` from the 256 bins of `log_mask`, and return log2 c."""
    mirrored, re, im = alloc_raw_floats(512), alloc_raw_floats(256), alloc_raw_floats(256)
    copy_array(mirrored, log_mask)
    mirrored[SPECTRUM_BINS] = log_mask[SPECTRUM_BINS - 1]
    for k in range(0, SPECTRUM_BINS, LANES):
        store(mirrored, 512 - LANES - k, reverse_lanes(load(mirrored, k + 1)))
    real_fft(re, im, mirrored)
    copy_array(cepstrum, re[:WEIGHTING_TAPS])
    return float(re[0]) / 512


@kernel
def compute_weighting_filter(taps: Floats, cepstrum: Floats, lifter: Floats) -> None:
    """Fill `taps` by the recursion n w[n] = sum of k c[k] w[n - k]."""
    ramped, sums, contribution = (
        alloc_floats(_RAMPED_SAMPLES),
        alloc_floats(WEIGHTING_TAPS),
        alloc_raw_floats(WEIGHTING_TAPS),
    )
    for n in range(0, len(taps), LANES):
        store(ramped, LANES + n, load(cepstrum, n) * load(lifter, n))
    for first in range(0, len(taps), LANES):
        pending, next_coefficients = load(sums, first), load(ramped, LANES + 1)
        for n in range(first, first + LANES):  # each tap depends on the previous one
            tap = taps[n] = pending[0] * _RECIPROCALS[n] if n else np.float32(1)
            pending = shift_lanes_down(pending, 0) + tap * next_coefficients
        later_sums = sums[first + LANES : len(taps)]
        apply_fir(
            contribution[: len(later_sums)], taps[first : first + LANES], ramped, 2 * LANES, -1
        )
        add_scaled(later_sums, 1.0, contribution)


@kernel
def damp_impulse_response(taps: Floats) -> None:
    """Replace W(z) by W(z / gamma) if its response has not decayed. Truncating it could put zeros
    outside the unit circle, where a search would accumulate an error that it cannot measure."""
    tail = taps[WEIGHTING_TAPS - _TAIL_TAPS :]
    excess = math.log2(max(dot(tail, tail) / _MAX_TAIL_ENERGY, 1.0))
    for n in range(0, WEIGHTING_TAPS, LANES):
        store(taps, n, load(taps, n) * exp2(excess * load(_DAMPING, n)))


@kernel
def ensure_long_filter(psy_frame: Record) -> None:
    """Compute `psy_frame.weighting` at its first use, since only ACELP needs it."""
    if not psy_frame.has_weighting:
        compute_weighting_filter(psy_frame.weighting, psy_frame.cepstrum, LONG_LIFTER)
        damp_impulse_response(psy_frame.weighting)
        psy_frame.has_weighting = True
