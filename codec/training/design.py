"""Format 2's small tables, computed from the constants that `core_tuner` wrote to design.json."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from codec.bitstream.pulse_cdfs import DENSITY_COUNT
from codec.core.envelope.spectrum import BAND_COUNT, LOG2_SCALE
from codec.core.mdct.block import SIZE_CLASS_COUNT
from codec.encoder.psychoacoustics.masking import compute_noise_curve
from smd.dsp.lanes import LANES
from smd.inputs import RATE_HZ

DESIGN_FILE = Path(__file__).with_name("design.json")
DESIGN: dict[str, Any] = json.loads(DESIGN_FILE.read_text("utf-8"))


def _build_shaping_filters(design: dict[str, Any]) -> np.ndarray:
    """Return the FIR components of the innovation shaping filter, of shape (5, LANES)."""
    filters = np.zeros((5, LANES), np.float32)
    filters[0, 0] = 1
    for row, name in enumerate(("colour", "colour_by_gain", "colour_if_narrow")):
        filters[row, 1 : 1 + len(design[name])] = design[name]
    filters[3, 1:] = np.interp(np.arange(1, LANES), (1, 5, 12), design["formant_lifts"])
    filters[4] = -design["formant_treble"] * filters[3]
    return filters


def build_design_tables(design: dict[str, Any] = DESIGN) -> dict[str, np.ndarray]:
    """Return the arrays by stored name."""
    depth_at_six_pulses, exponent, max_depth = design["dither"]
    depths = np.minimum(
        depth_at_six_pulses * 2 ** (exponent * (np.arange(DENSITY_COUNT + 1) / 2 - 2.8)), max_depth
    )
    log2_size_ratios = np.arange(SIZE_CLASS_COUNT) - 3
    band_centres = (np.arange(BAND_COUNT) + 0.5) / BAND_COUNT
    exponents = np.round(64 * np.polyval(design["envelope_power"][::-1], log2_size_ratios))
    curves = [
        compute_noise_curve(band_centres * RATE_HZ / 2, design["step_curve"], exponent_q6 / 64)
        for exponent_q6 in exponents
    ]
    tilts = design["step_tilt_by_size"] * np.outer(log2_size_ratios, band_centres - 0.4)
    return {
        "pulse_colours": _build_shaping_filters(design),
        "pulse_repeats": np.array(design["repeats"], np.float32),
        "dither_depths": np.asarray(depths * (np.arange(DENSITY_COUNT + 1) > 0), np.float32),
        "envelope_powers": exponents.astype(np.int32),
        "step_curves": np.round(LOG2_SCALE * (curves + tilts)).astype(np.int32),
        "step_growth": np.array(max(design["step_growth"], 0), np.float32),
        "is_format_1": np.array(False),
    }
