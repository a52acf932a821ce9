"""Transitions between the modes.

ACELP codes a packet's own samples. The MDCT's blocks are offset by a quarter of a packet, so that
the overlap with the next packet lies wholly past this one's end and every packet decodes at once.

MDCT to ACELP: the aliased overlap is discarded. ACELP starts from fully reconstructed samples and
rebuilds its adaptive codebook from them.

ACELP to MDCT: a transition block covers the first quarter. Its left edge has no overlap and so no
aliasing. Its basis functions are all zero there, and it is added to the zero-input response (ZIR)
of ACELP's synthesis filter, so the output is continuous.
"""

import numpy as np

from codec.core.envelope.interpolation import interpolate_lpc
from codec.core.state import HISTORY_SAMPLES, HISTORY_SUBFRAMES
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANES, splat
from smd.dsp.lpc import apply_synthesis_filter
from smd.dsp.memory import alloc_floats, copy_array, load, store
from smd.dsp.vectors import apply_fir
from smd.inputs import LP_ORDER

_ZIR_SAMPLES = 64
_ZIR_WINDOW = (np.cos(np.pi / 2 * np.arange(_ZIR_SAMPLES) / _ZIR_SAMPLES) ** 2).astype(np.float32)
_FILTER_SAMPLES = LP_ORDER + _ZIR_SAMPLES


@kernel
def compute_history_residual(state: Record, lpc: Floats) -> None:
    """Set the excitation history to the residual of the synthesis history through the filter
    `lpc`."""
    apply_fir(
        state.acelp.excitation[LP_ORDER:HISTORY_SAMPLES],
        lpc[: LP_ORDER + 1],
        state.synthesis,
        LP_ORDER,
        -1,
    )


@kernel
def rebuild_excitation(state: Record, lpc: Floats) -> None:
    """Run `compute_history_residual`, and reset ACELP's other memories."""
    compute_history_residual(state, lpc)
    state.acelp.pitch_error_gain = 0
    for index in range(HISTORY_SUBFRAMES):
        state.postfilter.residual_energies[index] = 0
        store(state.postfilter.band_energies, index * LANES, splat(0))


@kernel
def add_zir(signal: Floats, state: Record, sign: float) -> None:
    """Add `sign` times the windowed ZIR of the previous LP filter to `signal`, at the packet's
    start."""
    lpc, x = alloc_floats(32), alloc_floats(_FILTER_SAMPLES)
    interpolate_lpc(lpc, state, 0, 0.0)
    copy_array(x, state.synthesis[HISTORY_SAMPLES - LP_ORDER : HISTORY_SAMPLES])
    apply_synthesis_filter(x, LP_ORDER, _ZIR_SAMPLES, lpc)
    for n in range(0, _ZIR_SAMPLES, LANES):
        zir = sign * load(x, LP_ORDER + n) * load(_ZIR_WINDOW, n)
        store(signal, HISTORY_SAMPLES + n, load(signal, HISTORY_SAMPLES + n) + zir)
