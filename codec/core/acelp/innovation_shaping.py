"""Shapes the code vector to the spectrum that long-term prediction is likely to leave."""

import numpy as np

from codec.bitstream.framing import SUBFRAME_SAMPLES
from codec.core.acelp.gains import PITCH_GAINS
from codec.core.acelp.pitch import PITCH_FILTER_COUNT, QUARTER_LAGS
from codec.core.acelp.subframe import PADDED_SAMPLES
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANE_INDICES, LANES, shift_lanes_down, shift_lanes_up
from smd.dsp.lpc import apply_synthesis_filter
from smd.dsp.memory import alloc_floats, load, store
from smd.dsp.vectors import apply_fir

# Offsets of the rows of `shaping_taps`. The first three hold FIR taps: constant, scaled by the
# pitch gain, and added with the narrowest pitch filter. The others weight the LP cepstrum and its
# adjacent coefficients.
(
    _CONSTANT_TAPS,
    _PITCH_GAIN_TAPS,
    _NARROW_FILTER_TAPS,
    _CEPSTRUM_WEIGHTS,
    _NEIGHBOUR_WEIGHTS,
    _SHAPING_VALUES,
) = range(0, 6 * LANES, LANES)
SHAPING_FIELDS = (
    ("shaping_taps", np.float32, (_SHAPING_VALUES // LANES, LANES)),
    ("pitch_sharpening", np.float32, (2,)),  # a constant, and a factor of the pitch gain
)


@kernel
def compute_formant_taps(taps: Floats, tables: Record, lpc: Floats) -> None:
    """Write the 16 FIR `taps` that sharpen the formants of the LP filter `lpc`."""
    ramped, indices = alloc_floats(32), load(LANE_INDICES, 0)
    store(ramped, LANES, -indices * load(lpc, 0))
    apply_synthesis_filter(ramped, LANES, LANES, lpc)  # n c[n] is -n a[n] through 1 / A(z)
    cepstrum = load(ramped, LANES) / max(indices, 1)
    neighbours = shift_lanes_up(0, cepstrum) + shift_lanes_down(cepstrum, 0)
    weighted = cepstrum * load(tables.shaping_taps, _CEPSTRUM_WEIGHTS)
    store(taps, 0, weighted + neighbours * load(tables.shaping_taps, _NEIGHBOUR_WEIGHTS))


@kernel
def shape_innovation(out: Floats, tables: Record, subframe: Record, x: Floats) -> None:
    """Write the code vector `x` to `out` with pitch sharpening, if the lag is shorter than the
    subframe, and the shaping filter."""
    padded, taps, table = alloc_floats(PADDED_SAMPLES), alloc_floats(LANES), tables.shaping_taps
    gain, lag = PITCH_GAINS[subframe.pitch_gain_index], (QUARTER_LAGS[subframe.lag_index] + 2) >> 2
    is_narrow = gain > 0 and subframe.pitch_filter == PITCH_FILTER_COUNT - 1
    pitch_taps = gain * load(table, _PITCH_GAIN_TAPS) + int(is_narrow) * load(
        table, _NARROW_FILTER_TAPS
    )
    store(taps, 0, load(table, _CONSTANT_TAPS) + pitch_taps + load(subframe.formant_taps, 0))
    for n in range(0, SUBFRAME_SAMPLES, LANES):
        store(padded, SUBFRAME_SAMPLES + n, load(x, n))
    if gain > 0 and lag < SUBFRAME_SAMPLES:
        sharpening = tables.pitch_sharpening[0] + tables.pitch_sharpening[1] * gain
        for offset in range(PADDED_SAMPLES - LANES, SUBFRAME_SAMPLES, -LANES):
            store(padded, offset, load(padded, offset) + sharpening * load(padded, offset - lag))
    apply_fir(out, taps, padded, SUBFRAME_SAMPLES, -1)
