"""Selects the coding mode from the network's probabilities, given the cost of a mode switch.

Costs are in frames: 1 is the loss from coding a frame of pure speech or music in the wrong mode.
The expected loss from staying in the current mode is accumulated with a floor of 0 (Page's CUSUM
test), and the mode changes when the sum exceeds the switch cost. A pause adds nothing and a mixture
little, so the mode persists through both; a clear onset switches within a few frames.
"""

from numbers import Real
from typing import NamedTuple

import numpy as np

from smd.dsp.jit import Floats, Record, kernel
from smd.errors import InputError
from smd.gru.network import INACTIVE, MUSIC, MUSIC_DOMINANT, SPEECH, SPEECH_DOMINANT
from smd.inputs import SEGMENT_FRAMES

DEFAULT_STABILITY = 0.5
_ONSET_FRAMES = 4  # ignored after silence, where almost any onset resembles a syllable
_COST_RANGE = 64.0  # from stability 0 to 1


class CusumParams(NamedTuple):
    """The defaults are from bench/tune_rule.py, on held-out speakers and artists.

    The field names are also the names of settings in model files.
    """

    to_speech_cost: float = 0.54
    to_music_cost: float = 1.27  # the ACELP-to-MDCT transition takes the most bits
    margin: float = 0.27  # CUSUM drift, subtracted from each frame's loss
    speech_leads_loss: float = 0.48  # of a speech-dominant mixture coded as music
    music_leads_loss: float = 0.32  # of a music-dominant mixture coded as speech

    def scale_costs(self, stability: float) -> CusumParams:
        if not isinstance(stability, Real) or not 0 <= stability <= 1:
            raise InputError(f"stability must be a number from 0 to 1, not {stability!r}")
        scale = _COST_RANGE ** (stability - DEFAULT_STABILITY)
        return self._replace(
            to_speech_cost=scale * self.to_speech_cost, to_music_cost=scale * self.to_music_cost
        )


HYSTERESIS_STATE = np.dtype(
    [
        *((name, np.float64) for name in (*CusumParams._fields, "accumulated_loss")),
        ("frame_count", np.int64),
        ("last_silent_frame", np.int64),  # a value of `frame_count`
        ("is_speech", bool),
    ],
    align=True,
)


def init_hysteresis(state: Record, params: CusumParams) -> None:
    for name, value in params._asdict().items():
        state[name] = value


@kernel
def update_hysteresis(state: Record, probabilities: Floats) -> None:
    """Update `state.is_speech` with one frame's class `probabilities`."""
    speech = probabilities[SPEECH] + state.speech_leads_loss * probabilities[SPEECH_DOMINANT]
    music = probabilities[MUSIC] + state.music_leads_loss * probabilities[MUSIC_DOMINANT]
    state.frame_count += 1
    if probabilities[INACTIVE] == 1:
        state.last_silent_frame, state.accumulated_loss = state.frame_count, 0.0
    if state.frame_count <= SEGMENT_FRAMES:  # no previous mode at the start of a stream
        state.is_speech = speech > music
    elif state.frame_count > state.last_silent_frame + _ONSET_FRAMES:
        loss = music - speech if state.is_speech else speech - music
        state.accumulated_loss = max(state.accumulated_loss + loss - state.margin, 0.0)
    if state.accumulated_loss > (state.to_music_cost if state.is_speech else state.to_speech_cost):
        state.is_speech, state.accumulated_loss = not state.is_speech, 0.0
