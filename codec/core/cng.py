"""Comfort noise generation (CNG): noise with the background's spectral envelope and level."""

from codec.bitstream.accounting import NOISE_CATEGORY as NOISE_FIELD
from codec.bitstream.range_coder import code_bits, set_bit_category
from codec.core.envelope.interpolation import code_envelope, interpolate_lpc
from codec.core.noise import RANDOM_SIGNS, draw_noise_offset
from codec.core.state import HISTORY_SAMPLES
from smd.dsp.jit import Ints, Record, kernel
from smd.dsp.lanes import LANES
from smd.dsp.lpc import apply_synthesis_filter
from smd.dsp.memory import alloc_floats, copy_array, load, store
from smd.dsp.vectors import fill_array
from smd.inputs import FRAME_SAMPLES

LEVEL_BITS, LEVELS_PER_OCTAVE, MIN_LOG2_LEVEL = 7, 6, -22  # level 0 is silence


@kernel
def _synthesise_comfort_noise(state: Record, frame: int, length: int) -> None:
    """Generate `length` samples from the start of `frame`. The noise goes into the enhancement
    only, so the synthesis decays and nothing is predicted from the noise."""
    start, lpc = HISTORY_SAMPLES + frame * FRAME_SAMPLES, alloc_floats(32)
    interpolate_lpc(lpc, state, frame, 1.0)
    # A single sequence would repeat within seconds.
    first = draw_noise_offset(state)
    second = draw_noise_offset(state)
    for n in range(0, length, LANES):
        signs = load(RANDOM_SIGNS, first + n) * load(RANDOM_SIGNS, second + n)
        store(state.enhancement, start + n, state.cng_level * signs)
    fill_array(state.synthesis[start : start + length], 0)
    apply_synthesis_filter(state.synthesis, start, length, lpc)
    apply_synthesis_filter(state.enhancement, start, length, lpc)


@kernel
def _hold_envelope(state: Record) -> None:
    for frame in range(state.frame_count):
        copy_array(state.lsfs[frame + 1], state.lsfs[0])


@kernel
def code_cng_envelope(
    coder: Record, tables: Record, state: Record, envelope_params: Record
) -> None:
    """Write or read a SID packet's envelope. A CNG packet keeps the previous one."""
    if state.packet.is_key:
        code_envelope(coder, tables, state, envelope_params)
    else:
        _hold_envelope(state)


@kernel
def code_cng_levels(coder: Record, state: Record, levels: Ints) -> None:
    """Write or read one level index per frame, and synthesise that frame's noise."""
    set_bit_category(coder, NOISE_FIELD)
    for frame in range(state.frame_count):
        level = code_bits(coder, LEVEL_BITS, levels[frame])
        state.cng_level = 2.0 ** (MIN_LOG2_LEVEL + level / LEVELS_PER_OCTAVE) * (level > 0)
        _synthesise_comfort_noise(state, frame, FRAME_SAMPLES)


@kernel
def continue_cng(state: Record) -> None:
    """Continue comfort noise through a missing packet and the overlap of a following MDCT
    packet."""
    _hold_envelope(state)
    for frame in range(state.frame_count):
        overlap = state.frame_count * FRAME_SAMPLES // 4 * (frame == state.frame_count - 1)
        _synthesise_comfort_noise(state, frame, FRAME_SAMPLES + overlap)
