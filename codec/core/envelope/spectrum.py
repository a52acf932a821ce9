"""The LP envelope in 64 bands. It is computed in integers, because the MDCT's CDFs depend on it."""

from codec.core.envelope.quantiser import NYQUIST
from codec.core.stored_tables import FORMAT_1_TABLES
from smd.dsp.jit import Ints, Record, kernel
from smd.dsp.memory import alloc_ints
from smd.inputs import LP_ORDER

BAND_COUNT = 64
LOG2_SCALE = 64  # logarithms are of powers, to base 2, in 1/64
LSF_GRID_POINTS = 512
_SUM_ROOT = FORMAT_1_TABLES["sum_root"]  # log cos^2(w / 2), of the root that P always has
_DIFFERENCE_ROOT = _SUM_ROOT[::-1].copy()
_LOG_SUM = FORMAT_1_TABLES["log_sum"]  # log(1 + 2^(-n / 8))


@kernel
def compute_log_envelope(
    envelope: Ints, tables: Record, state: Record, first: int, count: int
) -> None:
    """Write -log |A|^2 = -log(|P|^2 + |Q|^2) to `envelope`, for the mean LSFs of `count` frames
    from frame `first`."""
    p, q = alloc_ints(BAND_COUNT), alloc_ints(BAND_COUNT)
    for index in range(LP_ORDER):
        lsf = 0
        for frame in range(first, first + count):
            lsf += state.lsfs[frame + 1, index]
        distances = tables.log_distances[lsf // (count * NYQUIST // LSF_GRID_POINTS)]
        product = q if index % 2 else p
        for band in range(BAND_COUNT):
            product[band] += distances[band]
    for band in range(BAND_COUNT):
        a, b = p[band] + _SUM_ROOT[band], q[band] + _DIFFERENCE_ROOT[band]
        envelope[band] = -max(a, b) - _LOG_SUM[min(abs(a - b) >> 3, 63)]
