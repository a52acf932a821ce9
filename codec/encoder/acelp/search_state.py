"""The buffers that a subframe's searches share."""

import numpy as np

from codec.bitstream.framing import SUBFRAME_SAMPLES
from codec.core.acelp.subframe import PADDED_SAMPLES
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.records import make_record_dtype
from smd.dsp.vectors import apply_fir

SEARCH_STATE = make_record_dtype(
    ("target", np.float32, SUBFRAME_SAMPLES),  # the weighted error if the excitation were zero
    ("impulse", np.float32, PADDED_SAMPLES),  # of W(z) / A(z)
    ("pitch_response", np.float32, SUBFRAME_SAMPLES),
    ("residual", np.float32, SUBFRAME_SAMPLES),
    ("residual_target", np.float32, SUBFRAME_SAMPLES),  # the residual after `residual_taps`
    ("residual_taps", np.float32, 2),
    ("start", np.int64),  # in the state's buffers
    ("residual_weight", np.float32),  # of the error in that domain, beside the weighted one
    ("residual_error_ratio", np.float32),
    ("lag_bit_weight", np.float32),
    ("pitch_gain", np.float32),  # of the best prediction so far, unquantised
    ("pitch_benefit_bits", np.float32),
    ("rd_lambda", np.float32),  # the weighted error that one bit is worth
)


@kernel
def filter_excitation(response: Floats, search: Record, excitation: Floats) -> None:
    """Set `response` to a subframe of `excitation` convolved with the search's impulse response."""
    apply_fir(response, excitation[:SUBFRAME_SAMPLES], search.impulse, SUBFRAME_SAMPLES, -1)
