"""The built-in deciders by name, and the options of each. Importing this loads none of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from smd.errors import InputError
from smd.registry import DISCRIMINATORS, load_discriminator
lazy from codec.deciders.fixed import Forced
lazy from smd.discriminator import Discriminator

# How the encoder selects a mode. OPEN_LOOP takes it from a discriminator outside the encoder.
OPEN_LOOP, SNR_ESTIMATE, SNR_LOOP, CLOSED_LOOP = range(4)
_IN_LOOP_METHODS = frozendict(
    {
        # Encodes both modes, and keeps the one with the better perceptual score for its bits.
        "closed-loop": CLOSED_LOOP,
        # Encodes both, and keeps the higher weighted segmental SNR, as AMR-WB+ and USAC do.
        "snr-loop": SNR_LOOP,
        # Predicts the closed loop's decision from the analysis, and encodes once.
        "snr-estimate": SNR_ESTIMATE,
    }
)
IN_LOOP_DECIDERS = tuple(_IN_LOOP_METHODS)
FORCED_DECIDERS = ("acelp", "mdct")
DECIDERS = (*DISCRIMINATORS, *IN_LOOP_DECIDERS, *FORCED_DECIDERS)
DECIDERS_BY_OPTION = frozendict(
    model=DISCRIMINATORS, stability=("gru",), switch_penalty_db=IN_LOOP_DECIDERS
)
MAX_PENALTY_DB = 1000


@dataclass(frozen=True)
class InLoopDecider:
    """A decider that needs the encoder's state, so the encoder runs it.

    `name` is one of IN_LOOP_DECIDERS. A change of mode must win by `switch_penalty_db`, in
    addition to the cost of its transition.
    """

    name: str
    switch_penalty_db: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.switch_penalty_db <= MAX_PENALTY_DB:
            raise InputError(
                f"the switch penalty must be 0 to {MAX_PENALTY_DB} dB, not {self.switch_penalty_db}"
            )

    @property
    def method(self) -> int:
        return _IN_LOOP_METHODS[self.name]


type Decider = Discriminator | InLoopDecider


def get_decider_name(choice: object) -> str | None:
    """The name in DECIDERS that `choice` spells, in any case and with - or _, or else None."""
    name = choice.lower().replace("_", "-") if isinstance(choice, str) else None
    return name if name in DECIDERS else None


def check_options(options: Iterable[str], decider_names: Iterable[str | None]) -> None:
    """Raise InputError unless each of `options` applies to one of `decider_names`."""
    names = set(decider_names)
    for option in options:
        if option not in DECIDERS_BY_OPTION:
            raise InputError(f"there is no option called {option!r}")
        if names.isdisjoint(DECIDERS_BY_OPTION[option]):
            description = option.removesuffix("_db").replace("_", " ")
            deciders = ", ".join(DECIDERS_BY_OPTION[option])
            raise InputError(f"the {description} option applies only to these deciders: {deciders}")


def create_builtin_decider(name: str, model: str | Path | None = None, **options: Any) -> Decider:
    """`name` is one of DECIDERS, and `check_options` has accepted its options."""
    if name in DISCRIMINATORS:
        return load_discriminator(name, None if model is None else Path(model), **options)
    if name in IN_LOOP_DECIDERS:
        return InLoopDecider(name, **options)
    return Forced(is_speech=name == "acelp")
