"""The deciders of a study: their names, and one variant per value of a swept option."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from codec.api.deciders import DeciderChoice, make_decider
from codec.api.label_decider import LabelDecider
from codec.encoder.mode_decision.registry import (
    DECIDERS_BY_OPTION,
    Decider,
    check_options,
    get_decider_name,
)
from codec.io.files import format_path
from codec.io.labels.segments import Segment
from codec.studies.accumulators import Row
from codec.studies.opus import OPUS_DECIDERS, OpusDecider
from smd.errors import InputError
from smd.model_file import read_model
from smd.registry import DISCRIMINATORS

type Deciders = "DeciderChoice | Sequence[DeciderChoice] | Mapping[str, DeciderChoice]"
type Numbers = float | Sequence[float] | None
type Models = str | Path | Sequence[str | Path] | None

REFERENCE = "closed-loop"
DECIDER_KEYS = ("decider", "against", "worse")  # the columns that hold a decider's name
_VARIANT_FORMATS = frozendict(stability="stability {:g}", switch_penalty_db="penalty {:g} dB")


class SweepParameter(NamedTuple):
    family: str  # the decider's name without the variant's suffix
    option: str
    value: float


class DeciderSet(NamedTuple):
    deciders: dict[str, Decider]
    sweep_parameters: dict[str, SweepParameter]  # by name, for the deciders that have one
    label_decider_names: list[str]  # the deciders that read labels
    files: list[Path]  # the models and label files
    display_names: dict[str, str]  # see `get_display_names`


def get_display_names(deciders: Mapping[str, Decider]) -> dict[str, str]:
    """Names for the deciders whose rows could be mistaken for the Opus codec's results."""
    return {
        name: f"{name} decisions in smdcodec"
        for name, decider in deciders.items()
        if isinstance(decider, OpusDecider)
    }


def rename_deciders(rows: Iterable[Row], display_names: Mapping[str, str]) -> list[Row]:
    """Return copies of `rows` with `display_names` substituted in the DECIDER_KEYS columns."""
    return [
        row
        | {key: display_names[row[key]] for key in DECIDER_KEYS if row.get(key) in display_names}
        for row in rows
    ]


def to_sorted_unique(values: Numbers) -> list[float]:
    return [] if values is None else sorted(set(np.atleast_1d(np.array(values, float)).tolist()))


def get_built_in_name(choice: DeciderChoice) -> str | None:
    """Return the canonical name of a built-in or Opus decider, or None for any other `choice`."""
    name = choice.lower().replace("_", "-") if isinstance(choice, str) else None
    return name if name in OPUS_DECIDERS else get_decider_name(choice)


def _get_default_name(choice: DeciderChoice) -> str:
    if isinstance(choice, str | Path):
        return get_built_in_name(choice) or format_path(Path(choice))
    return "labels" if isinstance(choice, list) else type(choice).__name__


def name_deciders(choices: Deciders) -> dict[str, DeciderChoice]:
    """Return `choices` by name. A mapping keeps its keys, and a list of segments is one decider."""
    if isinstance(choices, Mapping):
        return dict(choices)
    choice_list: Sequence[Any] = choices if isinstance(choices, list | tuple) else [choices]
    if choice_list and all(isinstance(choice, Segment) for choice in choice_list):
        choice_list = [list(choice_list)]
    by_name = {_get_default_name(choice): choice for choice in choice_list}
    if any(
        by_name[_get_default_name(c)] is not c and not isinstance(c, str | Path)
        for c in choice_list
    ):
        raise InputError("two deciders have the same name; pass a dict that names each")
    return by_name


def read_model_kinds(models: Models) -> dict[Path, str]:
    """Return the discriminator name that each model file in `models` is for."""
    paths = [models] if isinstance(models, str | Path) else models or []
    kinds = {Path(path): read_model(Path(path)).kind for path in paths}
    for path, kind in kinds.items():
        if kind not in DISCRIMINATORS:
            raise InputError(f"{format_path(path)} is not a discriminator's model")
    return kinds


def _make_study_decider(choice: DeciderChoice, **options: Any) -> Decider:
    name = get_built_in_name(choice)
    return OpusDecider(name) if name in OPUS_DECIDERS else make_decider(choice, **options)


def make_decider_set(
    choices: Deciders, models: Models, *, with_reference: bool = False, **sweep_parameters: Numbers
) -> DeciderSet:
    """Build the deciders in `choices`, one per model, and one per value in `sweep_parameters`.

    An option with a single value keeps the decider's name. With `with_reference`, the closed loop
    is added with its default options, and any other value makes a separate variant of it.
    """
    requested: dict[str, tuple[DeciderChoice, Path | None]] = {
        name: (choice, None) for name, choice in name_deciders(choices).items()
    }
    if with_reference:
        requested.setdefault(REFERENCE, (REFERENCE, None))
    kinds = read_model_kinds(models)
    requested |= {f"{kind} ({format_path(path)})": (kind, path) for path, kind in kinds.items()}
    values = {
        option: option_values
        for option in sweep_parameters
        if (option_values := to_sorted_unique(sweep_parameters[option]))
    }
    check_options(values, {get_decider_name(choice) for choice, _ in requested.values()})
    decider_set = DeciderSet({}, {}, [], [*kinds], {})
    for name, (choice, model) in requested.items():
        option = next(
            (key for key in values if get_decider_name(choice) in DECIDERS_BY_OPTION[key]), ""
        )
        is_reference = with_reference and name == REFERENCE
        if is_reference or not option:
            decider_set.deciders[name] = _make_study_decider(choice, model=model)
        if isinstance(decider_set.deciders.get(name), LabelDecider):
            decider_set.label_decider_names.append(name)
            decider_set.files.extend([Path(choice)] if isinstance(choice, str | Path) else [])
        for value in values.get(option, ()):
            decider, variant = _make_study_decider(choice, model=model, **{option: value}), name
            if decider != decider_set.deciders[name] if is_reference else len(values[option]) > 1:
                variant = f"{name}, {_VARIANT_FORMATS[option].format(value)}"
            decider_set.deciders[variant] = decider
            decider_set.sweep_parameters[variant] = SweepParameter(name, option, value)
    return decider_set._replace(display_names=get_display_names(decider_set.deciders))
