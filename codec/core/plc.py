"""Packet loss concealment (PLC): pitch repetition for speech, linear prediction for music."""

import math

from codec.core.acelp.pitch import MAX_LAG, MIN_LAG
from codec.core.de_emphasis import de_emphasise
from codec.core.envelope.interpolation import interpolate_lpc
from codec.core.mdct.block import get_mdct_offset_samples
from codec.core.mdct.transform import fold_boundary
from codec.core.noise import RANDOM_SIGNS, draw_noise_offset
from codec.core.plc_recovery import start_loss_recovery
from codec.core.state import HISTORY_SAMPLES
from codec.core.transitions import rebuild_excitation
from smd.dsp.extrapolation import compute_burg_lpc
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANE_INDICES, LANES, exp2
from smd.dsp.lpc import apply_synthesis_filter
from smd.dsp.memory import alloc_doubles, alloc_floats, copy_array, load, store
from smd.dsp.vectors import add_scaled, dot, fill_array, scale_array
from smd.inputs import FRAME_SAMPLES, SEGMENT_SAMPLES

# The encoder also conceals a NO_DATA packet and continues from that state, so these constants are
# part of the format.
_NO_DATA_MATCH_SAMPLES, _HALF_LIFE_SAMPLES = 176, 1200
# The next ACELP packet predicts from concealed excitation, where too low a level is the safer
# error.
_EXCITATION_ATTENUATION = 0.5

# The remaining constants may be tuned.
_MATCH_SAMPLES = 80
_MIN_HALF_LIFE_SAMPLES = 160
_NOISELESS_VOICING = 0.65  # no noise above this: between a vowel's harmonics it is worse than buzz
_MUSIC_ORDER, _MUSIC_HALF_LIFE_SAMPLES = 128, 3000
_MUSIC_TAPS = _MUSIC_ORDER + 1
_EXTRAPOLATION_SAMPLES = HISTORY_SAMPLES + 2 * SEGMENT_SAMPLES


@kernel
def _estimate_pitch(history: Floats, match_samples: int) -> tuple[int, float, float]:
    """Match the last `match_samples` of `history` with earlier ones. Returns the best lag in
    samples, its normalised correlation, and the recent energy over the lagged energy."""
    start = len(history) - match_samples
    recent = history[start:]
    best_lag, best_correlation = MAX_LAG, 0.0
    for lag in range(MIN_LAG, MAX_LAG + 1):
        earlier = history[start - lag : len(history) - lag]
        correlation = dot(recent, earlier) / math.sqrt(dot(earlier, earlier) + 1e-20)
        if correlation > best_correlation:
            best_lag, best_correlation = lag, correlation
    energy = dot(recent, recent) + 1e-20
    earlier = history[start - best_lag : len(history) - best_lag]
    voicing = min(best_correlation / math.sqrt(energy), 1.0)
    return best_lag, voicing, energy / (dot(earlier, earlier) + 1e-20)


@kernel
def _merge_enhancement(state: Record, count: int) -> None:
    """Add the first `count` samples of the enhancement to the synthesis, and clear it."""
    add_scaled(state.synthesis[:count], 1.0, state.enhancement)
    fill_array(state.enhancement, 0)


@kernel
def _finish_concealment(state: Record) -> None:
    """Fold the concealed signal where a following MDCT packet overlaps it, hold the LSFs, and start
    recovery."""
    packet_samples = state.frame_count * FRAME_SAMPLES
    fold_boundary(
        state.synthesis,
        HISTORY_SAMPLES + packet_samples + packet_samples // 4,
        state.mdct.overlap,
        1,
    )
    copy_array(state.lsfs[state.frame_count], state.lsfs[0])
    start_loss_recovery(state)


@kernel
def _repeat_pitch_period(
    state: Record, lag: int, voicing: float, noise_fraction: float, half_life: float
) -> None:
    """Repeat the last `lag` samples of the excitation at the gain `voicing`, and add noise with
    `noise_fraction` of their energy. Both decay with `half_life`, in samples."""
    packet_samples = state.frame_count * FRAME_SAMPLES
    lpc, excitation = alloc_floats(32), state.acelp.excitation
    state.acelp.is_damped = False
    interpolate_lpc(lpc, state, 0, 0.0)
    rebuild_excitation(state, lpc)
    recent = excitation[HISTORY_SAMPLES - lag + lag % LANES : HISTORY_SAMPLES]
    noise_level = math.sqrt(dot(recent, recent) / len(recent) * noise_fraction)
    for n in range(0, packet_samples + packet_samples // 2, LANES):
        fade = 0.5 ** (min(n + LANES, lag) / half_life) * (voicing if n < lag else 1.0)
        repeated = fade * load(excitation, HISTORY_SAMPLES + n - lag)
        store(excitation, HISTORY_SAMPLES + n, repeated)
        noise = noise_level * 0.5 ** (n / half_life) * load(RANDOM_SIGNS, draw_noise_offset(state))
        store(state.synthesis, HISTORY_SAMPLES + n, repeated + noise)
    apply_synthesis_filter(
        state.synthesis, HISTORY_SAMPLES, packet_samples + packet_samples // 2, lpc
    )
    scale_array(
        excitation[
            HISTORY_SAMPLES + packet_samples - MAX_LAG - LANES - 1 : HISTORY_SAMPLES
            + packet_samples
        ],
        _EXCITATION_ATTENUATION,
    )
    _finish_concealment(state)


@kernel
def conceal_no_data(state: Record) -> None:
    """Conceal a NO_DATA packet, identically in the encoder and the decoder."""
    _merge_enhancement(state, HISTORY_SAMPLES)
    lag, voicing, _ = _estimate_pitch(state.synthesis[:HISTORY_SAMPLES], _NO_DATA_MATCH_SAMPLES)
    _repeat_pitch_period(state, lag, voicing, 1 - voicing**2, _HALF_LIFE_SAMPLES)


@kernel
def conceal_speech(state: Record) -> None:
    """Conceal a loss after ACELP. A decaying vowel continues to decay at its measured rate."""
    _merge_enhancement(state, HISTORY_SAMPLES)
    history = alloc_floats(HISTORY_SAMPLES)
    copy_array(history, state.synthesis[:HISTORY_SAMPLES])
    de_emphasise(history, 0.0)
    lag, voicing, energy_ratio = _estimate_pitch(history, _MATCH_SAMPLES)
    decay_rate = max(-0.5 * math.log2(energy_ratio), 0.0) * voicing / max(lag, _MATCH_SAMPLES)
    half_life = max(1 / (1 / _HALF_LIFE_SAMPLES + decay_rate), _MIN_HALF_LIFE_SAMPLES)
    _repeat_pitch_period(
        state, lag, voicing, max(1 - (voicing / _NOISELESS_VOICING) ** 2, 0.0), half_life
    )


@kernel
def _extrapolate_signal(x: Floats, start: int, end: int, state: Record) -> None:
    """Fill x[start:end] from x[:start] with a noise-driven linear predictor, whose order is high
    enough to continue each partial."""
    taps, signal = alloc_doubles(_MUSIC_TAPS), alloc_doubles(_EXTRAPOLATION_SAMPLES)
    for n in range(start):
        signal[n] = x[n]
    noise_level, noise_index = math.sqrt(compute_burg_lpc(taps, signal[:start])), 0
    for n in range(start, end):
        noise_index = noise_index + 1 if (n - start) % FRAME_SAMPLES else draw_noise_offset(state)
        value = noise_level * RANDOM_SIGNS[noise_index]
        for k in range(1, _MUSIC_TAPS):
            value -= taps[k] * signal[n - k]
        signal[n] = x[n] = value
    # Force a decay, because in a long loss the predictor is repeatedly fitted to its own output.
    before, after = x[start - FRAME_SAMPLES : start], x[start : start + FRAME_SAMPLES]
    energy_ratio = max(dot(after, after) / (dot(before, before) + 1e-20), 1.0)
    decay_rate = 1 / _MUSIC_HALF_LIFE_SAMPLES + math.log2(energy_ratio) / (2 * FRAME_SAMPLES)
    for n in range(start, end, LANES):
        store(x, n, load(x, n) * exp2(-decay_rate * (load(LANE_INDICES, 0) + (n - start))))


@kernel
def conceal_music(state: Record) -> None:
    """Conceal a loss after the MDCT. The previous packet coded the first quarter of this one, and
    the extrapolation cancels the time-domain aliasing there."""
    mdct_offset = get_mdct_offset_samples(state)
    overlap = state.mdct.overlap
    synthesis = state.synthesis
    boundary, aliased = HISTORY_SAMPLES + mdct_offset, alloc_floats(FRAME_SAMPLES)
    _merge_enhancement(state, boundary)
    start = boundary - overlap // 2
    copy_array(aliased, synthesis[start:boundary])
    _extrapolate_signal(synthesis, start, HISTORY_SAMPLES + 6 * mdct_offset, state)
    fold_boundary(synthesis, boundary, overlap, 1)
    copy_array(synthesis[start:], aliased[: overlap // 2])
    fold_boundary(synthesis, boundary, overlap, -1)
    fill_array(state.acelp.excitation, 0)
    _finish_concealment(state)
