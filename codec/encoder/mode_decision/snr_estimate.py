"""Estimates each mode's weighted SNR and the closed loop's margin without encoding, as EVS does.

EVS takes the transform's noise from the step size that the rate allows, and ACELP's from the
residual of long-term prediction. Here the estimates are fitted sums of those two features, of the
packet's temporal variation, and of how fast its spectrum and its pitch change.
"""

import math

import numpy as np

from codec.bitstream.framing import ACELP, MDCT, SUBFRAME_SAMPLES
from codec.core.envelope.spectrum import BAND_COUNT
from codec.core.state import HISTORY_SAMPLES
from codec.encoder.psychoacoustics.masking import estimate_bits
from smd.dsp.jit import Floats, Record, Records, kernel
from smd.dsp.lanes import LANES, exp2, reduce_sum, splat
from smd.dsp.memory import alloc_floats, load
from smd.dsp.vectors import dot
from smd.inputs import FRAME_SAMPLES, RATE_HZ

KBPS_PER_FRAME_BIT = RATE_HZ / FRAME_SAMPLES / 1000
ESTIMATOR_PARAMS = np.dtype(  # weights of the features
    [("snrs_db", np.float32, (2, LANES)), ("margin_db", np.float32, LANES)]
)


@kernel
def _estimate_water_filling_snr_db(psy_frame: Record, log2_nmr: float) -> float:
    signal = noise = splat(1e-9)
    for band in range(0, BAND_COUNT, LANES):
        log2_smrs = load(psy_frame.log2_smrs, band) - log2_nmr
        signal += exp2(log2_smrs)
        noise += exp2(min(log2_smrs, 0))
    return 10 * math.log10(reduce_sum(signal) / reduce_sum(noise))


@kernel
def _measure_spectral_change(previous: Record, current: Record, band_count: int) -> float:
    change = splat(0)
    for band in range(0, band_count, LANES):
        change += min(abs(load(current.log2_smrs, band) - load(previous.log2_smrs, band)), 3)
    return float(reduce_sum(change)) / band_count


@kernel
def _measure_pitch_glide(frame: Record) -> float:
    """From 0 to 1. A gliding pitch smears a transform's harmonics; a jump is a new note."""
    octaves = abs(math.log2(frame.pitch_lag[1] / frame.pitch_lag[0]))
    voicing = frame.pitch_correlation[0] * frame.pitch_correlation[1]
    return float(voicing * min(octaves / 0.02, 1.0) * (octaves < 0.15))


@kernel
def compute_estimator_features(features: Floats, core: Record, frames: Records) -> None:
    """Fill the zeroed `features` for the packet in `core.input`, whose analysis is `frames`."""
    psy_frames, log2_nmr = core.input.psy_frames, core.trial.target_log2_nmr
    features[0] = 1
    for k in range(len(frames)):
        features[2] += _estimate_water_filling_snr_db(psy_frames[k + 1], log2_nmr) / len(frames)
        previous, current = psy_frames[k], psy_frames[k + 1]
        features[1] += _measure_spectral_change(previous, current, BAND_COUNT) / len(frames)
        features[5] += _measure_spectral_change(previous, current, BAND_COUNT // 4) / len(frames)
        features[6] += _measure_pitch_glide(frames[k]) / len(frames)
        for half in range(1, 3):
            unpredicted = 1.02 - frames[k].pitch_correlation[half] ** 2
            features[3] -= 10 * math.log10(unpredicted) / (2 * len(frames))
    count, mean, mean_db = len(frames) * FRAME_SAMPLES // SUBFRAME_SAMPLES, 0.0, 0.0
    for index in range(count):
        x = core.input.signal[HISTORY_SAMPLES + index * SUBFRAME_SAMPLES :]
        energy = dot(x[:SUBFRAME_SAMPLES], x) + 1e-9
        mean += energy / count
        mean_db += 10 * math.log10(energy) / count
    features[4] = min(10 * math.log10(mean) - mean_db, 6.0)


@kernel
def estimate_kbps(core: Record) -> float:
    return estimate_bits(core.input.entropy_bits, core.trial.target_log2_nmr) * KBPS_PER_FRAME_BIT


@kernel
def estimate_snrs_db(
    estimator: Record, core: Record, frames: Records
) -> tuple[float, float, float]:
    """ACELP's SNR, the MDCT's SNR and the closed loop's margin, all in dB."""
    features, snrs_db = alloc_floats(LANES), estimator.snrs_db
    compute_estimator_features(features, core, frames)
    margin_db = dot(features, estimator.margin_db)
    return dot(features, snrs_db[ACELP]), dot(features, snrs_db[MDCT]), margin_db
