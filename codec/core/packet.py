"""The stages that both modes share: the packet header and the output stage."""

import numpy as np

from codec.bitstream import call_cdfs, core_cdfs
from codec.bitstream.accounting import HEADER_CATEGORY, TRANSITION_CATEGORY
from codec.bitstream.framing import get_packet_samples
from codec.bitstream.range_coder import code_symbol, set_bit_category
from codec.core.de_emphasis import de_emphasise
from codec.core.envelope.quantiser import NYQUIST
from codec.core.packet_types import INDEPENDENT_FEC, is_cng_type, is_key_type
from codec.core.plc_recovery import DAMPING_SAMPLES, limit_after_loss
from codec.core.state import HISTORY_SAMPLES, HISTORY_SUBFRAMES
from smd.dsp.jit import Floats, Record, Records, kernel
from smd.dsp.lanes import LANES, where
from smd.dsp.memory import copy_array, load, store
from smd.inputs import FRAME_SAMPLES, LP_ORDER

_SAME_MODE, _MODE_SWITCH, _STREAM_START, _AFTER_CNG = range(4)
_MAX_AMPLITUDE = 64.0
_MIN_AMPLITUDE = 1e-9


def initialise_states(states: Records, low_delay: bool, has_toc: bool = False) -> None:
    """Initialise zeroed CORE_STATE records. `has_toc` is true for bare packets."""
    states["packet_type_cdf"] = (
        call_cdfs.PACKET_TYPE if has_toc else core_cdfs.PACKET_TYPE + low_delay
    )
    # A receiver may join at any packet.
    states["plc"]["damping_samples_left"] = DAMPING_SAMPLES * has_toc
    states["frame_count"] = get_packet_samples(low_delay) // FRAME_SAMPLES
    states["lsfs"] = np.arange(1, LP_ORDER + 1) * NYQUIST // (LP_ORDER + 1)
    states["mdct"]["overlap"] = 64


@kernel
def code_header(
    coder: Record, tables: Record, state: Record, header_symbol: int, is_first: bool
) -> None:
    """Write or read the header, and set `state.packet`. `header_symbol` is the mode plus the packet
    type, and `is_first` marks the stream's first packet.

    Every packet holds the mode and its change flag, so that a loss cannot desynchronise them.
    """
    packet = state.packet
    header_symbol = code_symbol(coder, tables, state.packet_type_cdf, header_symbol)
    mode, packet_type = header_symbol & 1, min(header_symbol & ~1, INDEPENDENT_FEC)
    change = (
        _AFTER_CNG
        if is_cng_type(packet.packet_type) and not is_cng_type(packet_type)
        else _SAME_MODE
    )
    change = _STREAM_START if is_first else _MODE_SWITCH if mode != packet.mode else change
    change = code_symbol(coder, tables, core_cdfs.MODE_CHANGE + (state.frame_count == 1), change)
    packet.mode = mode
    packet.packet_type = packet_type
    packet.is_key = is_key_type(packet_type)
    state.acelp.is_damped = False
    packet.switched, packet.is_reset = change == _MODE_SWITCH, change != _SAME_MODE
    state.plc.is_synchronised |= packet.is_key or change == _STREAM_START
    if packet.switched:
        coder.category = TRANSITION_CATEGORY
    set_bit_category(coder, HEADER_CATEGORY)


@kernel
def _sanitise_samples(x: Floats, start: int, end: int) -> None:
    """Clamp x[start:end], and zero NaN from corrupt packets and values that would decay into slow
    denormals."""
    for n in range(start, end, LANES):
        value = load(x, n)
        store(
            x,
            n,
            where(abs(value) > _MIN_AMPLITUDE, max(min(value, _MAX_AMPLITUDE), -_MAX_AMPLITUDE), 0),
        )


@kernel
def finish_packet(state: Record, out: Floats) -> None:
    """De-emphasise the packet into `out`, and shift the state's buffers for the next one."""
    length = state.frame_count * FRAME_SAMPLES
    _sanitise_samples(state.synthesis, HISTORY_SAMPLES, HISTORY_SAMPLES + length)
    _sanitise_samples(state.enhancement, HISTORY_SAMPLES, HISTORY_SAMPLES + length)
    for n in range(0, length, LANES):
        store(
            out,
            n,
            load(state.synthesis, HISTORY_SAMPLES + n)
            + load(state.enhancement, HISTORY_SAMPLES + n),
        )
    de_emphasise(out[:length], state.last_output)
    limit_after_loss(state, out[:length])
    last = out[length - 1]
    state.last_output = last if abs(last) > _MIN_AMPLITUDE else 0
    state.plc.damping_samples_left = max(state.plc.damping_samples_left - length, 0)
    end = HISTORY_SAMPLES + length + length // 4
    copy_array(state.synthesis, state.synthesis[length:end])
    copy_array(state.enhancement, state.enhancement[length:end])
    copy_array(state.acelp.excitation, state.acelp.excitation[length : HISTORY_SAMPLES + length])
    subframe_count = 4 * state.frame_count
    copy_array(
        state.postfilter.band_energies,
        state.postfilter.band_energies[subframe_count : subframe_count + HISTORY_SUBFRAMES],
    )
    copy_array(
        state.postfilter.residual_energies,
        state.postfilter.residual_energies[subframe_count : subframe_count + HISTORY_SUBFRAMES],
    )
    copy_array(state.lsfs[0], state.lsfs[state.frame_count])
