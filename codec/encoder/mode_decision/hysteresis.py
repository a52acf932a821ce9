"""Hysteresis for in-loop decisions: the trend of the recent margins, and the cost of a switch.

It needs no look-ahead, since the trend predicts the margins of the following packets.
"""

import numpy as np

from codec.bitstream.framing import ACELP, MDCT
from smd.dsp.jit import Record, kernel

_MAX_MARGIN_DB = 100.0

HYSTERESIS_PARAMS = np.dtype(
    [
        ("bias_db", np.float32),
        ("smoothing_factor", np.float32),  # of the trend, per packet
        ("max_trend_db", np.float32),
        ("trend_packets", np.float32),  # for how long the trend is expected to hold
        ("switch_db_per_kbps", np.float32, 2),  # by the mode that is left
    ]
)


@kernel
def update_trend_db(params: Record, trend_db: float, margin_db: float) -> float:
    bounded_db = min(max(margin_db, -params.max_trend_db), params.max_trend_db)
    return float(trend_db + params.smoothing_factor * (bounded_db - trend_db))


@kernel
def apply_hysteresis(
    params: Record, trend_db: float, margin_db: float, previous_mode: int, kbps: float
) -> float:
    """Return `margin_db` plus the trend's worth and a transition's cost, which grows with `kbps`.

    `previous_mode` is -1 at the start of a stream.
    """
    margin_db += params.bias_db + params.trend_packets * trend_db
    if previous_mode in (ACELP, MDCT):
        margin_db += (
            params.switch_db_per_kbps[previous_mode] * kbps * (1 if previous_mode == ACELP else -1)
        )
    return min(max(margin_db, -_MAX_MARGIN_DB), _MAX_MARGIN_DB)
