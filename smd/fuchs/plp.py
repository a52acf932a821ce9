"""Perceptual linear prediction cepstra (Hermansky, 1990) from the analysis's power spectrum."""

import numpy as np

from smd.dsp.jit import Floats, kernel
from smd.dsp.lanes import (
    LANE_INDICES,
    LANES,
    Lanes,
    exp2,
    log2,
    reduce_sum,
    shift_lanes_down,
    splat,
)
from smd.dsp.lpc import solve_levinson
from smd.dsp.memory import alloc_floats, load, store
from smd.dsp.pre_emphasis import compute_pre_emphasis_power
from smd.dsp.vectors import apply_fir
from smd.inputs import BIN_HZ, RATE_HZ, SPECTRUM_BINS

CEPSTRUM_ORDER = 16
_BAND_COUNT = 19  # 21 from 0 Hz to the Nyquist frequency, minus the two duplicated edge bands
_LOUDNESS_EXPONENT = 0.33
_RELATIVE_FLOOR = 1e-9  # of the total power, so that the cepstra do not depend on the level


def _make_band_weights() -> Floats:
    """Return (bands, bins) critical-band weights, with equal loudness and de-emphasis."""
    hz = np.arange(SPECTRUM_BINS) * BIN_HZ
    centres = np.linspace(0, 6 * np.arcsinh(RATE_HZ / 2 / 600), _BAND_COUNT + 2)[1:-1, None]
    bark_offsets = 6 * np.arcsinh(hz / 600) - centres
    masking = 10 ** np.minimum(0, np.minimum(bark_offsets + 0.5, -2.5 * (bark_offsets - 0.5)))
    masking[masking < 1e-3] = 0
    f2 = (600 * np.sinh(centres / 6)) ** 2
    loudness = (f2 / (f2 + 1.6e5)) ** 2 * (f2 + 1.44e6) / (f2 + 9.61e6)
    emphasis = compute_pre_emphasis_power(hz)
    return np.asarray(masking * loudness / emphasis, np.float32)


def _make_autocorrelation_matrix() -> Floats:
    """Return the inverse real DFT of the bands as a matrix, with both edge bands duplicated."""
    padded = np.pad(np.eye(_BAND_COUNT), ((0, 0), (1, 1)), mode="edge")
    return np.ascontiguousarray(np.fft.irfft(padded)[:, : 2 * LANES], np.float32)


_WEIGHTS, _TO_AUTOCORRELATION = _make_band_weights(), _make_autocorrelation_matrix()
_FIRST_BIN = (_WEIGHTS > 0).argmax(axis=1) // LANES * LANES
_END_BIN = SPECTRUM_BINS - (_WEIGHTS[:, ::-1] > 0).argmax(axis=1)


@kernel
def lpc_to_cepstra(lpc: Floats) -> Lanes:
    """c1 to c16 of 1 / A(z). The sequence n c[n] is the response of 1 / A(z) to -n a[n]."""
    orders, taps = load(LANE_INDICES, 0) + 1, load(lpc, 1)
    filter_state, scaled = -orders * taps, splat(0)
    for _ in range(CEPSTRUM_ORDER):
        scaled = shift_lanes_down(scaled, filter_state)
        filter_state = shift_lanes_down(filter_state, 0) - filter_state[0] * taps
    return scaled / orders


@kernel
def compute_plp_cepstra(power: Floats) -> Lanes:
    """Return c1 to c16 for the `power` (SPECTRUM_BINS,) of an analysis record."""
    bands, autocorrelation, lpc = alloc_floats(32), alloc_floats(32), alloc_floats(17)
    for band in range(_BAND_COUNT):
        sums = splat(0)
        for k in range(_FIRST_BIN[band], _END_BIN[band], LANES):
            sums += load(power, k) * load(_WEIGHTS, band * SPECTRUM_BINS + k)
        bands[band] = reduce_sum(sums)
    floor = _RELATIVE_FLOOR * reduce_sum(load(bands, 0) + load(bands, LANES)) + 1e-25
    for k in range(0, 2 * LANES, LANES):
        store(bands, k, exp2(_LOUDNESS_EXPONENT * log2(load(bands, k) + floor)))
    apply_fir(autocorrelation, bands[:_BAND_COUNT], _TO_AUTOCORRELATION, 0, 2 * LANES)
    solve_levinson(lpc, autocorrelation)
    return lpc_to_cepstra(lpc)
