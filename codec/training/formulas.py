"""The closed-form tables of format 1. Format 2 shares all of them except the step curve."""

import numpy as np

from codec.bitstream.accounting import COST_PER_BIT
from codec.bitstream.range_coder import PROBABILITY_BITS
from codec.core.envelope.interpolation import SLOT_COUNT, SLOT_WEIGHT_SCALE
from codec.core.envelope.spectrum import BAND_COUNT, LOG2_SCALE, LSF_GRID_POINTS
from codec.core.format_1.pulses import MAX_PULSES
from codec.encoder.psychoacoustics.masking import compute_noise_curve
from smd.inputs import LP_ORDER, RATE_HZ, SEGMENT_FRAMES

_BAND_CENTRES_RAD = (np.arange(BAND_COUNT) + 0.5) * np.pi / BAND_COUNT
_STEP_KNOTS = (-0.3, -0.7, -0.6, 0.15, 1.1, 1.3, 1.7, 2.1)
_LSF_STEPS = (20, 29, 40, 56, 80, 112)  # by resolution; 50% larger at the highest LSF


def _compute_log_distances() -> np.ndarray:
    """Return log2 (2 cos w - 2 cos lsf)^2 by LSF grid point and band, smoothed over the band."""
    lsfs = (np.arange(LSF_GRID_POINTS) + 0.5) * np.pi / LSF_GRID_POINTS
    distance = 2 * np.cos(_BAND_CENTRES_RAD) - 2 * np.cos(lsfs)[:, None]
    smoothing = 2 * np.sin(_BAND_CENTRES_RAD) * 0.25 * np.pi / BAND_COUNT
    return np.asarray(LOG2_SCALE * np.log2(distance**2 + smoothing**2))


def _compute_lsf_interpolation_weights() -> np.ndarray:
    weights = np.zeros((2**SEGMENT_FRAMES, SLOT_COUNT, SLOT_COUNT))
    for pattern in range(len(weights)):
        coded_slots = [0, *(k + 1 for k in range(SEGMENT_FRAMES) if pattern >> k & 1)]
        for source in coded_slots:
            weights[pattern, :, source] = np.interp(
                range(SLOT_COUNT), coded_slots, np.equal(coded_slots, source)
            )
    return SLOT_WEIGHT_SCALE * weights


def compute_symbol_costs(frequencies: np.ndarray) -> np.ndarray:
    """Return the costs rounded up, with a margin for the range coder's loss of at most 0.02."""
    bits = PROBABILITY_BITS - np.log2(frequencies, dtype=np.float64)
    return np.asarray(np.ceil(bits * COST_PER_BIT + 0.05), np.uint16)


def compute_formula_tables() -> dict[str, np.ndarray]:
    centres_hz = _BAND_CENTRES_RAD / np.pi * RATE_HZ / 2
    exact = {
        "log_distances": _compute_log_distances(),
        "log_sum": LOG2_SCALE * np.log2(1 + 2 ** (-np.arange(64) / 8)),
        "lsf_shares": _compute_lsf_interpolation_weights(),
        "lsf_steps": np.outer(_LSF_STEPS, 1 + np.arange(LP_ORDER, dtype=np.float32) / 30),
        "quarter_octaves": 4 * np.log2(np.maximum(np.arange(MAX_PULSES + 1), 1)),
        "step_curve": LOG2_SCALE * compute_noise_curve(centres_hz, _STEP_KNOTS, 36 / 64),
        "sum_root": LOG2_SCALE * np.log2(np.cos(_BAND_CENTRES_RAD / 2) ** 2),
    }
    return {name: np.round(values).astype(np.int32) for name, values in exact.items()}
