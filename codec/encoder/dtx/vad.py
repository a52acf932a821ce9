"""Voice activity detection (VAD): the level of the current passage, and which packets are inactive.

Only stationary noise far under the programme's peak is inactive. Anything else that stays soft is
a new passage, and the masks and the rate control follow that passage's own level.
`bench/worst_cases.py`, run on training audio, prints the scores that the constants were set by.
"""

import numpy as np

from codec.bitstream.framing import HIGH_RATE_FACTOR, MDCT
from codec.encoder.dtx.comfort_noise import fit_comfort_noise, update_noise_spectrum
from codec.encoder.dtx.stationarity import (
    STATIONARITY,
    buffer_frame,
    measure_tonality,
    update_spectra,
)
from smd.dsp.jit import Floats, Record, Records, kernel
from smd.dsp.records import make_record_dtype
from smd.inputs import FRAME_SAMPLES, RATE_HZ

# Levels are in dBFS, and margins in dB under the peak or the passage's level.
_MIN_LEVEL_DB = -62.0
_INITIAL_LEVEL_DB, _DTX_MIN_PEAK_DB = -35.0, -18.0  # a call may start with noise alone
_SOFT_MARGIN_DB, _SETTLED_MARGIN_DB = 15.0, 3.0  # where the fast decay starts and stops
_SLOW_DECAY_DB_PER_S, _FAST_DECAY_DB_PER_S = 0.3, 80.0
_HOLD_S = 0.25  # of soft foreground, before the fast decay
# The weight of other sound in that duration. A gap between words is seldom three times as long.
# With DTX only foreground starts a passage, so that a noisy room stays cheap.
_BACKGROUND_WEIGHTS = (0.3, -0.3)
_VOICED_CORRELATION = 0.85
_SILENCE_DB, _SILENCE_MARGIN_DB = -66.0, 20.0
_USUAL_SAMPLE_PEAK = 0.1  # the floors of audibility fall with a programme that is softer

# Noise is inactive after the hangover at the first margin, or after a longer time at the second.
_HANGOVER_FRAMES, _LONG_HANGOVER_FRAMES = 17, 40
_NOISE_MARGINS_DB, _DTX_NOISE_MARGIN_DB = (33.0, 28.0), 20.0
_TONE_HANGOVER_FRAMES, _DRIFT_HANGOVER_FRAMES = 4, 11
# log2 rises of a band: the first makes one packet active, and the second restarts the hangover.
_MAX_NOISE_RISE, _ONSET_RISE = 2.2, 3.6
# Pairs are for entering the inactive state and for staying in it.
_MAX_TONALITIES, _MAX_FIT_ERRORS_DB, _LEVEL_HYSTERESIS_DB = (3.0, 4.0), (2.5, 3.3), (0.0, 5.0)

VAD = make_record_dtype(
    ("stationarity", STATIONARITY),
    ("soft_duration_s", np.float64),
    ("stationary_frame_count", np.int64),
    ("is_inactive", np.bool_),
)
VAD_RESULT = make_record_dtype(
    ("peak_db", np.float64),  # the peak of the packets' levels, which decays slowly
    ("passage_db", np.float64),  # the same within the current passage
    ("passage_fall_db", np.float64),  # of `passage_db` in this packet, at the start of a passage
    ("is_foreground", np.bool_),  # tonal, voiced or music: no gap between words, however soft
    ("is_dtx_background", np.bool_),  # with DTX, it has been far under the passage for a while
    ("is_cng", np.bool_),  # the packet is comfort noise
)


@kernel
def _count_stationary_frames(vad: Record, config: Record, result: Record, rise: float) -> int:
    tonality = measure_tonality(vad.stationarity, config)
    result.is_foreground = tonality > _MAX_TONALITIES[int(vad.is_inactive)]
    count = 0 if rise > _ONSET_RISE else vad.stationary_frame_count + 1
    if result.is_foreground:
        count = min(count, _HANGOVER_FRAMES - _TONE_HANGOVER_FRAMES)
    if vad.stationarity.has_drifted:
        count = min(count, _HANGOVER_FRAMES - _DRIFT_HANGOVER_FRAMES)
    return int(count)


@kernel
def _is_inactive(vad: Record, packet_input: Record, has_dtx: bool, peak_db: float) -> bool:
    """The long hangover goes by the peak, so that noise is found after a soft passage too."""
    margin_db, long_margin_db = _NOISE_MARGINS_DB
    if has_dtx:
        margin_db = long_margin_db = _DTX_NOISE_MARGIN_DB
    passage_db = packet_input.vad.passage_db
    max_level_db = max(passage_db - margin_db, min(_SILENCE_DB, passage_db - _SILENCE_MARGIN_DB))
    if vad.stationary_frame_count > _LONG_HANGOVER_FRAMES:
        max_level_db = max(peak_db - long_margin_db, _SILENCE_DB)
    max_level_db += _LEVEL_HYSTERESIS_DB[int(vad.is_inactive)]
    is_stationary = vad.stationary_frame_count > _HANGOVER_FRAMES
    return bool(is_stationary and packet_input.level_db < max_level_db)


@kernel
def _track_levels(
    vad: Record, result: Record, level_db: float, duration_s: float, weight: float
) -> None:
    """`weight` is how far this packet, if it is soft, counts towards a new passage."""
    is_noise = vad.stationary_frame_count > _HANGOVER_FRAMES
    margin_db = _SETTLED_MARGIN_DB if vad.soft_duration_s > _HOLD_S else _SOFT_MARGIN_DB
    if level_db > result.passage_db - margin_db:
        vad.soft_duration_s = 0.0
    elif is_noise:
        vad.soft_duration_s = min(vad.soft_duration_s, 0.5 * _HOLD_S)
    else:
        vad.soft_duration_s = max(vad.soft_duration_s + weight * duration_s, 0.0)
    min_level_db = max(level_db, _MIN_LEVEL_DB)
    decay_db = 0.0 if is_noise else _SLOW_DECAY_DB_PER_S * duration_s
    result.peak_db = max(result.peak_db - decay_db, min_level_db)
    result.passage_db = max(result.passage_db - decay_db, min_level_db)
    max_fall_db = _FAST_DECAY_DB_PER_S * duration_s if vad.soft_duration_s > _HOLD_S else 0.0
    result.passage_fall_db = min(result.passage_db - min_level_db, max_fall_db)
    result.passage_db -= result.passage_fall_db


@kernel
def run_vad(
    core: Record, frames: Records, side: Floats, high: tuple[Floats, Floats], mode: int
) -> None:
    """Set `core.input.vad` for the packet of `frames`, which is likely to take `mode`.

    `side` is the second channel at 16 kHz from the packet's start. `high` has the mid and the side
    at 48 kHz, up to the packet's end. A stream without that layer ignores them.
    """
    vad, packet_input, config, has_dtx = core.vad, core.input, core.config, core.config.has_dtx
    result, stationarity = packet_input.vad, vad.stationarity
    if packet_input.is_first:
        result.peak_db = result.passage_db = _INITIAL_LEVEL_DB
    peak_db = max(result.peak_db, _DTX_MIN_PEAK_DB) if has_dtx else result.peak_db
    is_soft = packet_input.level_db < max(peak_db - _SOFT_MARGIN_DB, _MIN_LEVEL_DB)
    stationarity.floor_gain = min(packet_input.sample_peak / _USUAL_SAMPLE_PEAK + 1e-4, 1.0) ** 2
    was_cng, result.is_cng = result.is_cng, config.allows_cng and is_soft
    if not is_soft:  # which spares most packets the spectra
        stationarity.frame_count = vad.stationary_frame_count = 0
        vad.is_inactive = result.is_foreground = False
    for k in range(len(frames)):
        buffer_frame(stationarity, config, frames[k].samples[:], side[k * FRAME_SAMPLES :])
        if is_soft:
            end = len(high[0]) - (len(frames) - 1 - k) * HIGH_RATE_FACTOR * FRAME_SAMPLES
            rise = update_spectra(stationarity, config, frames[k], high[0][:end], high[1][:end])
            vad.stationary_frame_count = _count_stationary_frames(vad, config, result, rise)
            vad.is_inactive = _is_inactive(vad, packet_input, has_dtx, peak_db)
            result.is_cng &= vad.is_inactive and rise < _MAX_NOISE_RISE
            is_restart = vad.stationary_frame_count <= 1 or stationarity.has_drifted
            update_noise_spectrum(core.cng, frames[k], is_restart)
    max_error_db = _MAX_FIT_ERRORS_DB[int(was_cng)]
    if result.is_cng and fit_comfort_noise(core.cng, stationarity.floor_gain) > max_error_db:
        result.is_cng, result.is_foreground = False, True
    result.is_foreground |= mode == MDCT
    for frame in frames:
        voicing = min(frame.pitch_correlation[0], frame.pitch_correlation[1])
        result.is_foreground |= voicing > _VOICED_CORRELATION
    level_db, duration_s = packet_input.level_db, len(frames) * FRAME_SAMPLES / RATE_HZ
    weight = 1.0 if result.is_foreground else _BACKGROUND_WEIGHTS[int(has_dtx)]
    _track_levels(vad, result, level_db, duration_s, weight)
    is_distant = level_db < result.passage_db - _DTX_NOISE_MARGIN_DB
    has_lasted = stationarity.frame_count > _HANGOVER_FRAMES
    result.is_dtx_background = has_dtx and is_distant and has_lasted
