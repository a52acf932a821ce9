"""Deciders that ignore the signal: a forced mode or pattern."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from smd.dsp.jit import Records

_DECISION = np.dtype([("is_speech", np.bool_)])


class ScheduledDecider:
    """A discriminator whose decisions depend only on their index."""

    def reset(self, frames_per_decision: int) -> None:
        self._frames_per_decision = frames_per_decision
        self._decision_count = 0

    def decide(self, frames: Records) -> Records:
        first = self._decision_count
        self._decision_count += len(frames) // self._frames_per_decision
        return self._is_speech(np.arange(first, self._decision_count)).view(_DECISION)

    def _is_speech(self, indices: NDArray[np.int64]) -> NDArray[np.bool_]:
        raise NotImplementedError


class Forced(ScheduledDecider):
    """ACELP where `is_speech`, else MDCT: one bool, or a pattern of decisions that repeats."""

    def __init__(self, is_speech: ArrayLike) -> None:
        self._pattern = np.array(is_speech, np.bool_, ndmin=1)

    def _is_speech(self, indices: NDArray[np.int64]) -> NDArray[np.bool_]:
        return self._pattern[indices % len(self._pattern)]
