"""The layers' constants. `python -m codec.training.tuner` chose the values in tuning.json.

Levels are log2 of powers. The relative NMR is log2 NMR less what the passage's level explains:
about 0 at medium rates, and higher at low ones.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np

from smd.dsp.jit import Records

TUNING_FILE = Path(__file__).with_name("tuning.json")

TUNING = np.dtype(
    [
        (name, np.float32)
        for name in (
            # The mask: the squared step of a band.
            "step_offset",
            "step_tilt",  # from the lowest band to the highest
            "step_curvature",  # in the middle
            "step_slope",  # per unit of relative NMR
            "speech_offset",  # to the relative NMR, when the core is ACELP
            "side_offset",  # for the high side, over the high mid
            "masker_power",  # how far the step follows the band's level
            "weaker_channel_weight",  # how far the masker is the weaker channel, not the mean
            "dip_weight",  # for a block's quietest part, which prevents pre-echo
            "tonality_weight",  # for a band whose energy lies in a few peaks
            "floor",  # under the passage's level; a weaker band is omitted
            "side_floor",  # the same for a side, under its main channel
            # Distortion weights: log2 of the bits that a squared error of one unit costs.
            "level_distortion_weight",
            "level_weight_nmr_slope",  # per unit of relative NMR
            "level_weight_tilt",
            "level_weight_energy_slope",  # per level of the band
            "resolution_distortion_weight",
            "prediction_distortion_weight",  # by the residual's bits
            "image_distortion_weight",  # by the stereo image
            # Quantising.
            "noise_bias",  # to the level of a band that is not coded
            "noise_tonality_weight",  # how much tonal peaks lower that level
            "coarse_level_nmr",  # the relative NMR at which levels take double steps
            "rd_lambda",  # in squared steps
            "min_peak_energy",  # in squared steps; smaller ones add nothing to a band's benefit
            "min_band_benefit",
            # Block switching: costs beside the temporal variation, in log2 units times cells.
            "block_cost",
            "block_cost_slope",  # per unit of relative NMR
            "size_cost",  # per cell of a long block
            "overlap_cost",
            "forward_masking",  # log2 of the fraction of a cell's energy that the next inherits
        )
    ],
    align=True,
)


@cache
def load_default_tuning() -> Records:
    """For the stereo layer, then for the high band."""
    values = json.loads(TUNING_FILE.read_text("utf-8"))
    return np.array(
        [tuple(values[name][n] for name in TUNING.names or ()) for n in range(2)], TUNING
    )
