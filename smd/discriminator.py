"""The interface between a codec and a discriminator."""

from typing import Protocol, runtime_checkable

from smd.dsp.jit import Records
from smd.inputs import NEWEST_ANALYSIS


@runtime_checkable
class Discriminator(Protocol):
    """Maps `smd.inputs.FRAME` records to decisions, causally and independently of chunking."""

    def reset(self, frames_per_decision: int) -> None:
        """Start a new stream, with `frames_per_decision` 4 or 1. Call this before `decide`."""

    def decide(self, frames: Records) -> Records:
        """Process the next `frames`: a multiple of `frames_per_decision`, possibly 0.

        Returns a structured array with one row per decision: a bool `is_speech`, then any scalar
        decision scores (cues). The encoder's log and `classify` show those under their field names.
        """


def get_analysis_version(decider: object) -> int:
    """Return the analysis version that `decider` requires: that of its model's training."""
    return getattr(decider, "analysis_version", NEWEST_ANALYSIS)
