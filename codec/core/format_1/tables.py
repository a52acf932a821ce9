"""Expresses the fixed parameters of format 1 as table data, so that it shares the kernels."""

import numpy as np

from codec.bitstream import core_cdfs, pulse_cdfs
from codec.core.stored_tables import FORMAT_1_TABLES, FORMAT_2_TABLES


def convert_format_1_tables() -> dict[str, np.ndarray]:
    """The arrays that `build_tables` needs. Those of tools that format 1 lacks are zero."""
    arrays = {name: np.zeros_like(array) for name, array in FORMAT_2_TABLES.items()}
    arrays |= FORMAT_1_TABLES
    arrays["is_format_1"] = np.array(True)
    # The innovation has a fixed tilt and fixed pitch sharpening.
    arrays["pulse_colours"][0, :2], arrays["pulse_repeats"][0] = (1, -0.33), 0.6
    # All block sizes have the same step shape.
    arrays["envelope_powers"][:], arrays["step_curves"][:] = 36, FORMAT_1_TABLES["step_curve"]
    arrays["postfilter_pitch_filter"] = np.array(0)  # the widest
    for layer in "first", "second", "third":
        arrays[f"mixer_{layer}"] = FORMAT_1_TABLES[f"texture_{layer}"]
    padding = (0, pulse_cdfs.CDF_COUNT - core_cdfs.CDF_COUNT), (0, 0)  # CDFs that it never selects
    for name in "frequencies", "costs":
        arrays[name] = np.pad(FORMAT_1_TABLES[name], padding, "edge")
    return arrays
