"""Resolves the `decider` argument: a built-in name, labels, or the user's own object."""

import os
from pathlib import Path
from typing import Any

from codec.encoder.mode_decision.registry import (
    DECIDERS,
    Decider,
    InLoopDecider,
    check_options,
    create_builtin_decider,
    get_decider_name,
)
from smd.errors import InputError
lazy from codec.api.label_decider import LabelDecider
lazy from codec.api.label_directory import LabelDirectory
lazy from codec.deciders.validated import ValidatedDecider
lazy from codec.io.labels.reading import read_labels
lazy from codec.io.labels.recordings import LabelFile
lazy from codec.io.labels.segments import Segment
lazy from smd.discriminator import Discriminator

type DeciderChoice = "str | Path | list[Segment] | Decider"


def make_decider(choice: DeciderChoice, **options: Any) -> Decider:
    """`choice` is a name from DECIDERS, a label file or directory, segments, or a decider itself.

    The options are `model`, `stability` and `switch_penalty_db`; None means the default.
    """
    name = get_decider_name(choice)
    options = {option: value for option, value in options.items() if value is not None}
    check_options(options, [name])
    if name:
        return create_builtin_decider(name, **options)
    if isinstance(choice, str | Path):
        return LabelDecider(_open_labels(Path(choice)))
    if isinstance(choice, list):
        return LabelDecider(choice)
    return choice if isinstance(choice, InLoopDecider | LabelDecider) else ValidatedDecider(choice)


def make_discriminator(choice: DeciderChoice, **options: Any) -> Discriminator:
    """`make_decider` for use outside the encoder, where an in-loop decider cannot run."""
    decider = make_decider(choice, **options)
    if not isinstance(decider, Discriminator):
        raise InputError("this decider works only while coding; see its decisions in encode's log")
    return decider


def _open_labels(path: Path) -> LabelFile | LabelDirectory:
    if not os.path.exists(path):  # which may be a misspelt name
        names = ", ".join(DECIDERS)
        raise InputError(f"{str(path)!r} is neither a label file nor a decider ({names})")
    return LabelDirectory(path) if path.is_dir() else read_labels(path)
