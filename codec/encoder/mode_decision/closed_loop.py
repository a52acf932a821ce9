"""The closed loop's criterion: each trial's predicted perceptual distortion, and its bits.

A margin is ACELP's advantage over the MDCT, in dB of that distortion. It is worth about as many
bits as the same margin in SNR.
"""

import math

import numpy as np

from codec.bitstream.framing import ACELP, MDCT
from codec.core.state import HISTORY_SAMPLES
from codec.encoder.mode_decision.perceptual_distortion import (
    DISTORTION_STATE,
    FEATURE_COUNT,
    measure_distortion,
)
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.memory import alloc_floats, copy_array
from smd.dsp.records import make_record_dtype
from smd.dsp.vectors import add_scaled, dot
from smd.inputs import FRAME_SAMPLES, RATE_HZ, SEGMENT_SAMPLES

METRIC_NAMES = ("zimtohrli", "pesq")
_METRIC_COUNT = len(METRIC_NAMES)
_DB_PER_RELATIVE_CHANGE = 10 / math.log(10)  # for a small change
_MEMORY_FRAMES = 2.0 * RATE_HZ / FRAME_SAMPLES
_DECODED_SAMPLES = FRAME_SAMPLES + SEGMENT_SAMPLES

CLOSED_LOOP_PARAMS = np.dtype(
    [
        # From the distortion features to the loss in each metric.
        ("weights", np.float32, (_METRIC_COUNT, FEATURE_COUNT)),
        ("pesq_weight", np.float32),  # Zimtohrli has the rest
        ("db_per_kbps", np.float32),
        ("transition_fraction", np.float32),  # of the bits of a first MDCT packet
    ]
)
CLOSED_LOOP_STATE = make_record_dtype(
    ("distortion_states", DISTORTION_STATE, 2),  # by mode, after its latest trial
    ("distortions", np.float32, (2, _METRIC_COUNT)),  # of those trials, per frame
    ("kbps", np.float32, 2),
    ("distortion_sum", np.float64),  # over the previous frames, with exponential forgetting
    ("distortion_frames", np.float64),  # the frame count, likewise
)


@kernel
def measure_trial_distortion(
    loop: Record, params: Record, state: Record, signal: Floats, mode: int
) -> None:
    """Set `loop.distortions[mode]` for the trial in `state`, with its enhancement, against the
    input `signal`. The distortion state of `mode` must be that of the previous packet."""
    start = HISTORY_SAMPLES - FRAME_SAMPLES
    end = HISTORY_SAMPLES + state.frame_count * FRAME_SAMPLES
    decoded, features = alloc_floats(_DECODED_SAMPLES), alloc_floats(FEATURE_COUNT)
    copy_array(decoded, state.synthesis[start:end])
    add_scaled(decoded[: end - start], 1.0, state.enhancement[start:])
    measure_distortion(features, loop.distortion_states[mode], signal[start:end], decoded)
    for metric in range(_METRIC_COUNT):
        loop.distortions[mode, metric] = dot(features, params.weights[metric]) / state.frame_count


@kernel
def _blend_metrics(params: Record, distortions: Floats) -> float:
    return float(distortions[0] + params.pesq_weight * (distortions[1] - distortions[0]))


@kernel
def compute_closed_loop_margin_db(
    loop: Record, params: Record, previous_mode: int, frame_count: int
) -> float:
    """The margin, as if neither trial had needed a transition. `previous_mode` is -1 at the start.

    A saved bit goes to other packets, and removes a fixed fraction of their distortion. So a
    distortion is relative to the recent mean, and a pause, with little, gets the cheaper mode.
    """
    acelp, mdct = (
        _blend_metrics(params, loop.distortions[ACELP]),
        _blend_metrics(params, loop.distortions[MDCT]),
    )
    forgetting = 1 - frame_count / _MEMORY_FRAMES
    loop.distortion_sum = forgetting * loop.distortion_sum + frame_count * 0.5 * (acelp + mdct)
    loop.distortion_frames = forgetting * loop.distortion_frames + frame_count
    distortion_db = (
        _DB_PER_RELATIVE_CHANGE
        * (mdct - acelp)
        / (loop.distortion_sum / loop.distortion_frames + 1e-6)
    )
    mdct_kbps = loop.kbps[MDCT] * (1 - params.transition_fraction * (previous_mode != MDCT))
    return float(distortion_db + params.db_per_kbps * (mdct_kbps - loop.kbps[ACELP]))
