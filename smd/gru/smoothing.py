"""Offline decisions for complete files: the mode sequence with the minimum total cost."""

import numpy as np

from smd.dsp.jit import Floats, Records, kernel
from smd.evaluation.trials import Flags

SWITCH_COST = 12.0  # in frames coded in the wrong mode
_MIXTURE_LOSS = 0.1


@kernel
def _run_viterbi(is_speech: Flags, margins: Floats) -> None:
    """The Viterbi algorithm for two states, which needs only the difference of their path metrics.

    `margins` has each step's gain for speech relative to music, and is overwritten.
    """
    for n in range(1, len(margins)):
        margins[n] += min(max(margins[n - 1], -SWITCH_COST), SWITCH_COST)
    for n in range(len(margins) - 1, -1, -1):
        is_unconstrained = n == len(margins) - 1 or abs(margins[n]) > SWITCH_COST
        is_speech[n] = margins[n] > 0 if is_unconstrained else is_speech[n + 1]


def smooth_decisions(rows: Records, frames_per_decision: int) -> Records:
    """Return a copy of a file's decisions `rows`, with `is_speech` recomputed non-causally."""
    mixture_bias = np.where(rows["is_speech"], _MIXTURE_LOSS, -_MIXTURE_LOSS)
    gains = rows["p_speech"] - rows["p_music"] + mixture_bias * rows["p_speech_over_music"]
    is_speech = np.empty(len(rows), bool)
    _run_viterbi(is_speech, (frames_per_decision * gains).astype(np.float32))
    smoothed = rows.copy()
    smoothed["is_speech"] = is_speech
    return smoothed
