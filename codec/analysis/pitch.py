"""Open-loop pitch estimation, once per half frame, on the weighted signal at 8 kHz."""

import numpy as np

from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANES, reduce_argmax, splat, sqrt, take_even_lanes, where
from smd.dsp.memory import alloc_floats, alloc_raw_floats, copy_array, load, store
from smd.dsp.records import make_record_dtype
from smd.dsp.vectors import apply_fir, dot
from smd.inputs import FRAME_SAMPLES, LP_ORDER

_HALF_FRAME_SAMPLES = FRAME_SAMPLES // 4  # a half frame at 8 kHz
_LAG_COUNT = 144
_MAX_LAG = 159
_HISTORY_SAMPLES = 160
_LAGS = (_MAX_LAG - np.arange(_LAG_COUNT)).astype(np.float32)  # descending, in memory order
# Avoids pitch multiples.
_SHORT_LAG_BIAS = (1 - 0.06 * np.log2(_LAGS / _LAGS.min())).astype(np.float32)
_CONTINUITY_BONUS = 0.15
_WEIGHTING = (0.92 ** np.arange(LP_ORDER + 1)).astype(np.float32)
_LOW_PASS = np.convolve(0.7 ** np.arange(8), [1, 3, 4, 3, 1]).astype(np.float32)
_RESIDUAL_SAMPLES = LANES + FRAME_SAMPLES
_SEARCH_SAMPLES = _LAG_COUNT + _HALF_FRAME_SAMPLES

PITCH_STATE = make_record_dtype(
    ("weighted", np.float32, _HISTORY_SAMPLES + 2 * _HALF_FRAME_SAMPLES),
    ("residual_tail", np.float32, LANES),
    # Sums over the previous half frame: the correlation window spans two.
    ("products", np.float32, _LAG_COUNT),
    ("delayed_energies", np.float32, _LAG_COUNT),
    ("energy", np.float32),
    ("lag", np.float32),
    ("correlation", np.float32),
    ("gain", np.float32),
)


@kernel
def _weight_and_decimate(state: Record, emphasised: Floats, lpc: Floats) -> None:
    taps = alloc_floats(32)
    residual = alloc_floats(_RESIDUAL_SAMPLES)
    low_passed = alloc_floats(FRAME_SAMPLES)
    for k in range(LP_ORDER + 1):
        taps[k] = lpc[k] * _WEIGHTING[k]
    copy_array(residual, state.residual_tail)
    apply_fir(
        residual[LANES:], taps[: LP_ORDER + 1], emphasised, len(emphasised) - FRAME_SAMPLES, -1
    )
    copy_array(state.residual_tail, residual[FRAME_SAMPLES:])
    apply_fir(low_passed, _LOW_PASS, residual, LANES, -1)
    copy_array(state.weighted, state.weighted[2 * _HALF_FRAME_SAMPLES :])
    for n in range(0, 2 * _HALF_FRAME_SAMPLES, LANES):
        store(
            state.weighted,
            _HISTORY_SAMPLES + n,
            take_even_lanes(load(low_passed, 2 * n), load(low_passed, 2 * n + LANES)),
        )


@kernel
def _compute_sliding_energies(sums: Floats, history: Floats) -> None:
    """Set sums[k] to the energy of the half frame at history[k], by pairwise summation."""
    for n in range(0, _SEARCH_SAMPLES, LANES):
        store(sums, n, load(history, n) * load(history, n))
    stride = _HALF_FRAME_SAMPLES // 2
    while stride:
        for n in range(0, _LAG_COUNT + stride - 1, LANES):
            store(sums, n, load(sums, n) + load(sums, n + stride))
        stride //= 2


@kernel
def _compute_cross_correlation(products: Floats, current: Floats, history: Floats) -> None:
    for k in range(0, _LAG_COUNT, 3 * LANES):  # samples 16 apart reuse the same loads
        a = b = c = splat(0)
        for pair in range(_HALF_FRAME_SAMPLES // 2):
            n = pair + (pair & -LANES)
            early, late = current[np.uint64(n)], current[np.uint64(n + LANES)]
            second, third = load(history, k + n + LANES), load(history, k + n + 2 * LANES)
            a += early * load(history, k + n) + late * second
            b += early * second + late * third
            c += early * third + late * load(history, k + n + 3 * LANES)
        store(products, k, a)
        store(products, k + LANES, b)
        store(products, k + 2 * LANES, c)


@kernel
def _search_lag(state: Record, start: int) -> None:
    """Update the state's lag, correlation and gain with the half frame at weighted[start]."""
    products, energies = alloc_raw_floats(_LAG_COUNT), alloc_raw_floats(_SEARCH_SAMPLES)
    correlations = alloc_raw_floats(_LAG_COUNT)
    current = state.weighted[start : start + _HALF_FRAME_SAMPLES]
    history = state.weighted[start - _MAX_LAG :]
    _compute_cross_correlation(products, current, history)
    _compute_sliding_energies(energies, history)
    half_energy = dot(current, current)
    energy, state.energy = half_energy + state.energy, half_energy
    best_scores, best_lags = splat(-2), splat(_MAX_LAG)
    for k in range(0, _LAG_COUNT, LANES):
        product = load(products, k) + load(state.products, k)
        delayed_energy = load(energies, k) + load(state.delayed_energies, k) + 1e-12
        store(state.products, k, load(products, k))
        store(state.delayed_energies, k, load(energies, k))
        correlation = product / sqrt(delayed_energy * (energy + 1e-12))
        store(products, k, product)
        store(energies, k, delayed_energy)
        store(correlations, k, correlation)
        lags = load(_LAGS, k)
        proximity = max(1 - abs(2 * lags - state.lag) / (0.4 * lags), 0)
        bonus = _CONTINUITY_BONUS * state.correlation**2 * proximity
        scores = correlation * (load(_SHORT_LAG_BIAS, k) + bonus)
        best_lags = where(scores > best_scores, lags, best_lags)
        best_scores = max(scores, best_scores)
    best_index = _MAX_LAG - int(best_lags[reduce_argmax(best_scores)])
    peak, offset = correlations[best_index], 0.0
    if 0 < best_index < _LAG_COUNT - 1:
        left, right = correlations[best_index - 1], correlations[best_index + 1]
        curvature = left - 2 * peak + right
        if curvature < 0:
            offset = min(max(0.5 * (left - right) / curvature, -0.5), 0.5)
    state.lag = 2 * (_MAX_LAG - best_index - offset)
    state.correlation = min(max(peak, 0.0), 1.0)
    state.gain = min(max(products[best_index] / energies[best_index], 0.0), 2.0)


@kernel
def track_pitch(state: Record, frame: Record, emphasised: Floats) -> None:
    """Fill the pitch fields of `frame`. `emphasised` ends with the look-ahead.

    The first half of this frame was the previous frame's look-ahead, so its pitch is already known.
    """
    _weight_and_decimate(state, emphasised, frame.lpc)
    for half in range(3):
        if half > 0:
            _search_lag(state, _HISTORY_SAMPLES + (half - 1) * _HALF_FRAME_SAMPLES)
        frame.pitch_lag[half] = state.lag
        frame.pitch_correlation[half] = state.correlation
        frame.ltp_gain[half] = state.gain
