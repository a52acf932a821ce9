"""The LSF quantiser: switched prediction in integer arithmetic.

Each LSF is predicted from the two below it and from the previous set, by one of 16 trained
predictors (a key packet has its own 16, which need no previous set). The quantised value is the
square root of the gap to the LSF below, so the set stays ordered and sharp formants get fine steps.
"""

import math

import numpy as np

from codec.bitstream import core_cdfs
from codec.bitstream.range_coder import code_signed, code_symbol
from codec.core.stored_tables import FORMAT_1_TABLES
from smd.dsp.jit import Ints, Record, kernel
from smd.dsp.lanes import LANES
from smd.dsp.memory import alloc_ints
from smd.dsp.records import make_record_dtype
from smd.inputs import LP_ORDER

NYQUIST = 8192  # LSFs are integers below this, so a unit is about 1 Hz
MIN_GAP = 24
CLASS_COUNT = LANES
PREDICTOR_INPUT_COUNT = 7
PREDICTOR_SCALE = 4096
ROOT_SCALE = 16  # a gap's square root is an integer in 1/16
DEVIATION_STEPS_PER_OCTAVE = 4
RESOLUTION_COUNT = 6
LSF_STEPS = FORMAT_1_TABLES["lsf_steps"]  # by resolution and LSF

LSF_SET = make_record_dtype(
    ("residuals", np.int32, LP_ORDER),
    ("class_index", np.int64),
    ("resolution", np.int64),
    ("is_key", np.bool_),  # not predicted from the previous set
)


@kernel
def gather_predictor_inputs(inputs: Ints, lsf: Ints, previous: Ints, index: int) -> None:
    """Write the inputs for lsf[index]: a constant, two lower LSFs and four of the `previous`
    set."""
    inputs[0] = NYQUIST // 8
    for distance in range(1, 3):
        inputs[distance] = lsf[index - distance] if index >= distance else 0
    for n in range(4):
        source = index - 2 + n
        inputs[3 + n] = previous[source] if 0 <= source < LP_ORDER else 0


@kernel
def predict_lsf(
    tables: Record, lsf: Ints, previous: Ints, index: int, lsf_set: Record
) -> tuple[int, int]:
    """The predicted square root of the gap below lsf[index], and the CDF index of its residual."""
    bank = int(lsf_set.is_key)
    class_index = lsf_set.class_index
    inputs = alloc_ints(PREDICTOR_INPUT_COUNT)
    gather_predictor_inputs(inputs, lsf, previous, index)
    predicted = 0
    for n in range(PREDICTOR_INPUT_COUNT):
        predicted += inputs[n] * tables.lsf_predictors[bank, index, n, class_index]
    # An integer square root: IEEE arithmetic rounds it the same way everywhere.
    root = int(math.sqrt(max(predicted // PREDICTOR_SCALE - inputs[1], MIN_GAP) * ROOT_SCALE**2))
    # The ratio of the class's standard deviation to the step, in quarter octaves, selects the CDF.
    spread = tables.lsf_spreads[bank, index, class_index] - 2 * lsf_set.resolution - 8 - index // 8
    return root, core_cdfs.LSF_RESIDUAL + min(max(spread, 0), core_cdfs.LSF_DEVIATION_CONTEXTS - 1)


@kernel
def dequantise_lsf(lsf: Ints, index: int, root: int, lsf_set: Record) -> None:
    """Set lsf[index] from the predicted `root` and the residual in `lsf_set`."""
    root = max(root + LSF_STEPS[lsf_set.resolution, index] * lsf_set.residuals[index], 0)
    below, upper_limit = lsf[index - 1] if index else 0, NYQUIST - MIN_GAP * (LP_ORDER - index)
    lsf[index] = min(below + max(root * root // ROOT_SCALE**2, MIN_GAP), upper_limit)


@kernel
def code_lsfs(
    coder: Record, tables: Record, lsf: Ints, previous: Ints, mode: int, lsf_set: Record
) -> None:
    """Write or read the set's class and residuals, and fill `lsf` from them."""
    cdf_index = core_cdfs.LSF_CLASS + 2 * mode + lsf_set.is_key
    lsf_set.class_index = code_symbol(coder, tables, cdf_index, lsf_set.class_index)
    for index in range(LP_ORDER):
        root, cdf_index = predict_lsf(tables, lsf, previous, index, lsf_set)
        lsf_set.residuals[index] = code_signed(coder, tables, cdf_index, lsf_set.residuals[index])
        dequantise_lsf(lsf, index, root, lsf_set)
