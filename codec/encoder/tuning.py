"""The core encoder's constants. `python -m codec.training.core_tuner` chose those in tuning.json.

No decoder reads them. Levels are log2 of powers.
"""

import json
from pathlib import Path

import numpy as np

TUNING_FILE = Path(__file__).with_name("tuning.json")
Constants = dict[str, float | list[float]]
DEFAULT_TUNING: Constants = json.loads(TUNING_FILE.read_text("utf-8"))

_NAMES = (
    # The mask. Lists run over 50, 200, 600, 2000 and 7000 Hz.
    "spectrum_power",  # exponents: of the smoothed spectrum,
    "detail_powers",  # of the harmonics above that,
    "voiced_detail_powers",  # and additionally in voiced frames
    "formant_weights",  # for peaks above the spectral trend
    "valley_weights",  # for valleys below it
    "band_powers",  # for the trend itself, over the mean level
    "level_change_weights",  # for a rise since the last frame, and for any change
    "voiced_weights",
    "mask_curve",  # see `compute_noise_curve`
    "smoothing_bins",
    "min_detail",
    "spreading",  # a floor, under the mean of the spectrum
    # Rate and envelope. Pairs are for ACELP and the MDCT.
    "peak_ratios",  # of a packet to the target
    "lsf_distortion_weights",
    "low_delay_lsf_distortion_weights",
    "resolutions",  # at 30 bits a frame
    "resolution_slopes",  # per doubling of those
    "lsf_error_bits",  # for a squared error of one step; likewise the other `error_bits`
    # ACELP's offsets to log2 lambda, per unit of each feature.
    "prediction_lambda_weight",
    "pitch_gain_lambda_weight",
    "residual_lambda_weight",
    "temporal_lambda_weights",  # see `compute_temporal_lambda_offset`
    "surplus_lambda_weight",
    # The pitch. Pairs are for long packets and for low delay.
    "voicing_bits",  # what LTP must save beyond its own bits
    "lag_bit_weights",  # a steady lag also makes the next ones cheaper
    "residual_error_ratio",  # the weight of the unweighted error, which sets the pulses' bits
    "residual_smoothing",  # a low-pass for that error
    "pitch_gain_boost",
    "pitch_error_weight",
    "max_pitch_error_bits",  # pulses correct the error of a strong prediction cheaply
    # The pulses.
    "step_terms",  # log2 of their squared gain; see `_choose_gain_and_density`
    "density_terms",
    "step_error_bits",
    "density_error_bits",  # per pulse
    "min_pulse_bits",
    "pulse_cost_terms",  # the rate cost of a pulse; see `_search_pulse_tree`
    "gain_boost",  # the gain with the least error sounds too weak
    "gain_error_weight",  # of the pulses' benefit, for a gain one step off
    "noise_error_bits",
    "deficit_error_bits",
    # The MDCT's blocks.
    "size_penalties",  # from 64 to 1024: long blocks sound worse than their SNR suggests
    "size_rate_scale",
    "size_treble_weight",
    "block_bits",
    "forward_masking",  # the fraction of a cell's energy that the next one inherits
    "exposure_power",  # noise in a cell is as audible as its energy to minus this power
    "level_power",  # a block's noise follows its level this far
    "attack_ratio",
    "size_step_slope",  # per doubling
    "step_offset",  # makes an NMR cost about as many bits as it does in ACELP
    # Its coefficients and noise.
    "block_error_bits",  # per frame, for the gain and the level
    "rd_lambda",  # in squared steps
    "rd_lambda_tilts",  # over frequency: a linear and a quadratic term
    "min_coded_magnitude",  # in sqrt(lambda); nothing is coded above the last such coefficient
    "prior_weights",  # of the entropy model, in the scale of the rate costs
    "slope_terms",  # the rate cost of each further step
    "nonzero_cost_terms",  # and that of a nonzero value
    "fill_gains",  # of the missing amplitude, by fill band
    "coded_deficit_weight",  # of the energy that coded coefficients lack
    "fill_error_bits",  # per frame
)
TUNING = np.dtype(
    [(name, np.float32, np.shape(DEFAULT_TUNING[name])) for name in _NAMES], align=True
)
