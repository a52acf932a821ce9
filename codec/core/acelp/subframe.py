"""One subframe's parameters."""

import numpy as np

from codec.bitstream.framing import SUBFRAME_SAMPLES
from smd.dsp.lanes import LANES
from smd.dsp.records import make_record_dtype

PADDED_SAMPLES = 2 * SUBFRAME_SAMPLES  # a subframe of zeros, then the signal
# The post-filter's source signals extend MARGIN_SAMPLES past both ends of the subframe.
SOURCE_COUNT, MARGIN_SAMPLES = 4, LANES
SOURCE_SAMPLES = SUBFRAME_SAMPLES + 2 * MARGIN_SAMPLES

SUBFRAME = make_record_dtype(
    ("pulses", np.int32, SUBFRAME_SAMPLES),
    ("lpc", np.float32, 2 * LANES),
    ("formant_taps", np.float32, LANES),
    ("sources", np.float32, (SOURCE_COUNT, SOURCE_SAMPLES)),
    ("lag_index", np.int64),
    ("pitch_filter", np.int64),
    ("pitch_gain_index", np.int64),
    ("density", np.int64),  # about 2 log2 of the expected pulse count
    ("pulse_count", np.int64),
    ("pulse_gain_index", np.int64),
    ("energy_deficit", np.int64),
)
