"""The configuration of a core encoder: set once per stream, and read-only in the kernels."""

import numpy as np

from codec.bitstream.framing import Layout
from codec.encoder.psychoacoustics.masking import MASKING_CURVES, initialise_curves
from codec.encoder.tuning import TUNING, Constants
from codec.layers.layer import CROSSOVER_BIN
from smd.dsp.jit import Record
from smd.dsp.records import make_record_dtype
from smd.inputs import SEGMENT_SAMPLES

# The high band has other block sizes than the core, so it reads a little past the crossover.
_CROSSOVER_MARGIN_BINS = 16

ENCODER_CONFIG = make_record_dtype(
    ("tuning", TUNING),
    ("curves", MASKING_CURVES),
    ("coded_bin_count", np.int64),  # of 1024; the high band replaces the others
    ("has_layers", np.bool_),
    ("is_stereo", np.bool_),
    ("has_high_band", np.bool_),
    ("has_dtx", np.bool_),
    ("allows_cng", np.bool_),  # not at constant rate, where the saved bits would become padding
)


def initialise_config(
    config: Record, constants: Constants, layout: Layout, *, cbr: bool, dtx: bool
) -> None:
    """Fill a zeroed ENCODER_CONFIG. `constants` has a value for each field of TUNING."""
    config["tuning"] = tuple(constants[name] for name in TUNING.names or ())
    initialise_curves(config["curves"], config["tuning"])
    config["coded_bin_count"] = (
        CROSSOVER_BIN + _CROSSOVER_MARGIN_BINS if layout.high_band else SEGMENT_SAMPLES
    )
    config["has_layers"], config["is_stereo"] = layout.stereo or layout.high_band, layout.stereo
    config["has_high_band"] = layout.high_band
    config["has_dtx"], config["allows_cng"] = dtx, dtx or not cbr
