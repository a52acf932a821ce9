"""Validates a user's own decider before its results reach the compiled encoder."""

import numpy as np

from smd.discriminator import Discriminator, get_analysis_version
from smd.dsp.jit import Records
from smd.errors import InputError


class ValidatedDecider:
    """Wraps `discriminator`, and raises InputError if it violates the protocol."""

    def __init__(self, discriminator: object) -> None:
        if not isinstance(discriminator, Discriminator) or isinstance(discriminator, type):
            is_class = isinstance(discriminator, type)
            kind = "a class" if is_class else f"a value of type {type(discriminator).__name__}"
            raise InputError(
                "a decider is a name, a label file, or an object with reset(frames_per_decision) "
                f"and decide(frames), not {kind}"
            )
        self._discriminator = discriminator
        self.analysis_version = get_analysis_version(discriminator)

    def reset(self, frames_per_decision: int) -> None:
        self._frames_per_decision = frames_per_decision
        self._discriminator.reset(frames_per_decision)

    def decide(self, frames: Records) -> Records:
        decisions = np.array(self._discriminator.decide(frames))
        if decisions.dtype == np.bool_ or not (decisions.size or decisions.dtype.names):
            decisions = decisions.astype([("is_speech", np.bool_)])
        kinds = {name: decisions.dtype[name].kind for name in decisions.dtype.names or ()}
        if kinds.get("is_speech") != "b":
            raise InputError("decide() must return bools, or records with a bool is_speech")
        if any(kind not in "biuf" for kind in kinds.values()):
            raise InputError("the cues that decide() returns must be single numbers")
        if decisions.shape != (expected := len(frames) // self._frames_per_decision,):
            raise InputError(
                f"decide() must return {expected} decisions, not shape {decisions.shape}"
            )
        return decisions
