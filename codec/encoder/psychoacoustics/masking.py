"""The core's psychoacoustic model: each frame's masking threshold and perceptual entropy.

The allowed noise is the threshold, or mask, times the noise-to-mask ratio (NMR). The rate control
sets log2 NMR, which the log calls `coarseness`, and nothing else.
"""

from collections.abc import Sequence

import numpy as np

from codec.core.envelope.spectrum import BAND_COUNT
from codec.encoder.psychoacoustics.weighting_filter import WEIGHTING_TAPS, compute_cepstrum
from smd.dsp.jit import Floats, Record, Records, kernel
from smd.dsp.lanes import LANE_INDICES, LANES, Lanes, log2, reduce_sum, reverse_lanes, splat
from smd.dsp.memory import alloc_raw_floats, copy_array, load, store
from smd.dsp.pre_emphasis import compute_pre_emphasis_power
from smd.dsp.records import make_record_dtype
from smd.dsp.vectors import apply_fir, dot, scale_array, sum_pairs
from smd.inputs import BIN_HZ, FRAME_SAMPLES, SPECTRUM_BINS

MIN_LOG2_NMR = -30  # the entropy is tabulated for each integer log2 NMR from here
NMR_STEP_COUNT = 2 * LANES
_PADDED_BINS = SPECTRUM_BINS + 2 * LANES

_FREQUENCIES_HZ = np.arange(SPECTRUM_BINS) * BIN_HZ


def interpolate_log_frequency(
    frequencies_hz: np.ndarray, knots_hz: Sequence[float], knots: Sequence[float]
) -> np.ndarray:
    """Interpolate linearly between `knots` at `knots_hz`, on a logarithmic axis."""
    return np.asarray(np.interp(np.log(np.maximum(frequencies_hz, 1)), np.log(knots_hz), knots))


def compute_noise_curve(
    frequencies_hz: np.ndarray, knots: Sequence[float], power: float
) -> np.ndarray:
    """log2 of a coder's noise where the emphasised spectrum is 1. The noise follows the spectrum
    before emphasis to this `power`, offset by log2 `knots` at eight fixed frequencies."""
    knots_hz = (62, 250, 600, 1200, 2200, 3800, 5800, 7940)
    emphasis = compute_pre_emphasis_power(frequencies_hz)
    offsets = interpolate_log_frequency(frequencies_hz, knots_hz, knots)
    return np.asarray(offsets + (1 - power) * np.log2(emphasis))


_CURVE_NAMES = (
    "detail_powers",
    "voiced_detail_powers",
    "formant_weights",
    "valley_weights",
    "band_powers",
    "voiced_weights",
)
MASKING_CURVES = make_record_dtype(  # the tuning's knots, interpolated to each bin
    *((name, np.float32, SPECTRUM_BINS) for name in (*_CURVE_NAMES, "offsets")),
    ("smoothing", np.float32, 17),
)


def initialise_curves(curves: Record, tuning: Record) -> None:
    for name in _CURVE_NAMES:
        curves[name] = interpolate_log_frequency(
            _FREQUENCIES_HZ, (50, 200, 600, 2000, 7000), tuning[name]
        )
    curves["offsets"] = compute_noise_curve(
        _FREQUENCIES_HZ, tuning["mask_curve"], tuning["spectrum_power"]
    )
    smoothing = np.exp(-abs(np.arange(-8, 9)) / tuning["smoothing_bins"])
    curves["smoothing"] = smoothing / smoothing.sum()


# All levels are log2 of powers.
_TREND_SMOOTHING, _TREND_STRIDE = np.full(7, 1 / 7, np.float32), 5  # over 1 kHz
# Floors for the spectrum: -93 dBFS, and 27 dB under a bin's neighbours.
_FLOOR, _VALLEY_FLOOR = 2.0**-31, 0.0018
_MIN_PURE_TONE_GAIN = 10**2.9  # of linear prediction
_MAX_LEVEL_CHANGE = 4.0
SPECTRUM_MEAN_WEIGHTS = np.full(SPECTRUM_BINS, 1 / SPECTRUM_BINS, np.float32)
# Over the mask's mean. In a deeper notch of W(z), a tone could build up unweighted.
_MAX_PEAKS = np.interp(_FREQUENCIES_HZ, [60, 180], [2.0, 6.5]).astype(np.float32)

PSY_FRAME = make_record_dtype(
    ("weighting", np.float32, WEIGHTING_TAPS),  # the long W(z), if it `has_weighting`
    ("cepstrum", np.float32, WEIGHTING_TAPS),
    ("entropy_bits", np.float32, NMR_STEP_COUNT),
    ("levels", np.float32, SPECTRUM_BINS),  # of the smoothed spectrum
    ("log2_smrs", np.float32, BAND_COUNT),  # signal-to-mask ratios (SMR)
    ("log_level", np.float32),  # log2 of the mask after W(z)
    ("has_weighting", np.bool_),
)


@kernel
def _compute_soft_rate(excess: Lanes) -> Lanes:
    """About log2(1 + 2^excess)."""
    knee = min(max(excess + 3, 0), 6)
    return knee * knee * (1 / 12) + max(excess - 3, 0)


@kernel
def _smooth_spectrum(out: Floats, x: Floats, taps: Floats, stride: int) -> None:
    """Filter `x` over frequency with `taps` that are `stride` bins apart, mirrored at the ends."""
    padded = alloc_raw_floats(_PADDED_BINS)
    copy_array(padded[LANES:], x)
    store(padded, 0, reverse_lanes(load(x, 1)))
    store(padded, LANES + SPECTRUM_BINS, reverse_lanes(load(x, SPECTRUM_BINS - LANES)))
    apply_fir(out, taps, padded, LANES - len(taps) // 2 * stride, stride)


@kernel
def is_pure_tone(frame: Record) -> bool:
    return bool(dot(frame.power, SPECTRUM_MEAN_WEIGHTS) > _MIN_PURE_TONE_GAIN * frame.lp_error)


@kernel
def _compute_log_mask(
    log_mask: Floats,
    log2_smrs: Floats,
    psy_frames: Records,
    frame: Record,
    tuning: Record,
    curves: Record,
) -> None:
    """Fill `log_mask` and `log2_smrs` by bin. The mask follows the smoothed spectrum in part, and
    its harmonics less."""
    smooth, trend = alloc_raw_floats(SPECTRUM_BINS), alloc_raw_floats(SPECTRUM_BINS)
    levels = psy_frames[1].levels
    _smooth_spectrum(smooth, frame.power, curves.smoothing, 1)
    floor, sums = _FLOOR + 2**tuning.spreading * dot(smooth, SPECTRUM_MEAN_WEIGHTS), splat(0)
    for k in range(0, SPECTRUM_BINS, LANES):
        store(levels, k, log2(load(smooth, k) + floor))
    _smooth_spectrum(trend, levels, _TREND_SMOOTHING, _TREND_STRIDE)
    mean_level = dot(levels, SPECTRUM_MEAN_WEIGHTS)
    voicing = 0.5 * (frame.pitch_correlation[1] + frame.pitch_correlation[2])
    voicing *= not is_pure_tone(frame)  # which would otherwise mask itself
    for k in range(0, SPECTRUM_BINS, LANES):
        level = load(levels, k)
        fine = log2(load(frame.power, k) + _VALLEY_FLOOR * load(smooth, k) + 1e-14)
        detail = max(fine - level, tuning.min_detail)
        mask = load(curves.offsets, k) + tuning.spectrum_power * level
        mask += load(curves.detail_powers, k) * detail
        mask += voicing * load(curves.voiced_detail_powers, k) * (detail + 1)
        mask -= voicing * load(curves.voiced_weights, k)
        mask -= load(curves.formant_weights, k) * max(level - load(trend, k), 0)
        mask -= load(curves.valley_weights, k) * max(load(trend, k) - level, 0)
        mask += load(curves.band_powers, k) * (load(trend, k) - mean_level)
        rise = max(
            min(level - load(psy_frames[0].levels, k), _MAX_LEVEL_CHANGE), -_MAX_LEVEL_CHANGE
        )
        mask += tuning.level_change_weights[0] * rise + tuning.level_change_weights[1] * (
            abs(rise) - 1
        )
        store(log_mask, k, mask)
        store(log2_smrs, k, fine)
        sums += mask
    mean = reduce_sum(sums) / SPECTRUM_BINS
    for k in range(0, SPECTRUM_BINS, LANES):
        store(log_mask, k, min(load(log_mask, k), mean + load(_MAX_PEAKS, k)))
        store(log2_smrs, k, load(log2_smrs, k) - load(log_mask, k))


@kernel
def _tabulate_entropy(psy_frame: Record) -> None:
    """Reverse water-filling: half a bit per sample for each doubling of signal over noise."""
    fine = coarse = splat(0)
    for band in range(BAND_COUNT):
        excess = psy_frame.log2_smrs[band] - (load(LANE_INDICES, 0) + MIN_LOG2_NMR)
        fine += _compute_soft_rate(excess)
        coarse += _compute_soft_rate(excess - LANES)
    store(psy_frame.entropy_bits, 0, 0.5 * FRAME_SAMPLES / BAND_COUNT * fine)
    store(psy_frame.entropy_bits, LANES, 0.5 * FRAME_SAMPLES / BAND_COUNT * coarse)


@kernel
def add_band_entropy(
    entropy_bits: Floats, log2_smr: float, slope: float, bin_count: int, fixed_bits: float
) -> None:
    """Add the entropy of a layer's band, whose `log2_smr` falls by `slope` per unit of log2 NMR."""
    for step in range(0, NMR_STEP_COUNT, LANES):
        excess = log2_smr - slope * (load(LANE_INDICES, 0) + (MIN_LOG2_NMR + step))
        bits = 0.5 * bin_count * _compute_soft_rate(excess) + fixed_bits * min(
            max(1 + excess / 16, 0), 1
        )
        store(entropy_bits, step, load(entropy_bits, step) + bits)


@kernel
def compute_masking_threshold(
    psy_frames: Records, frame: Record, tuning: Record, curves: Record
) -> None:
    """Fill `psy_frames[1]` for `frame`. `psy_frames[0]` is the previous frame's."""
    log_mask, log2_smrs, psy_frame = (
        alloc_raw_floats(SPECTRUM_BINS),
        alloc_raw_floats(SPECTRUM_BINS),
        psy_frames[1],
    )
    _compute_log_mask(log_mask, log2_smrs, psy_frames, frame, tuning, curves)
    psy_frame.log_level, psy_frame.has_weighting = (
        compute_cepstrum(psy_frame.cepstrum, log_mask),
        False,
    )
    sum_pairs(log2_smrs, BAND_COUNT)
    scale_array(log2_smrs[:BAND_COUNT], BAND_COUNT / SPECTRUM_BINS)
    copy_array(psy_frame.log2_smrs, log2_smrs[:BAND_COUNT])
    _tabulate_entropy(psy_frame)


@kernel
def estimate_bits(entropy_bits: Floats, log2_nmr: float) -> float:
    position = min(max(log2_nmr - MIN_LOG2_NMR, 0.0), NMR_STEP_COUNT - 1.001)
    step = int(position)
    finer, coarser = entropy_bits[step], entropy_bits[step + 1]
    return float(finer + (position - step) * (coarser - finer))


@kernel
def find_log2_nmr(entropy_bits: Floats, bits: float) -> float:
    """The log2 NMR at which `entropy_bits` gives `bits`: the inverse of `estimate_bits`."""
    for step in range(1, NMR_STEP_COUNT):
        if entropy_bits[step] < bits:
            drop = max(entropy_bits[step - 1] - entropy_bits[step], 1e-6)
            return float(MIN_LOG2_NMR + step - min((bits - entropy_bits[step]) / drop, 1.0))
    return MIN_LOG2_NMR + NMR_STEP_COUNT - 1.0
