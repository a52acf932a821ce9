"""The discriminators by name. Importing this module loads none of them."""

from importlib import import_module
from pathlib import Path
from typing import Any

from smd.errors import InputError
lazy from smd.discriminator import Discriminator

_CLASSES = frozendict(
    {
        "gru": ("smd.gru.discriminator", "Recurrent"),
        "fuchs": ("smd.fuchs.discriminator", "Fuchs"),
        "el-maleh": ("smd.el_maleh.discriminator", "ElMaleh"),
    }
)
DISCRIMINATORS = tuple(_CLASSES)


def load_discriminator(name: str, model: Path | None = None, **options: Any) -> Discriminator:
    """Create the discriminator `name`, with its default model unless `model` is given."""
    if name not in _CLASSES:
        raise InputError(f"no discriminator is called {name!r}; choose {', '.join(DISCRIMINATORS)}")
    module, class_name = _CLASSES[name]
    discriminator: Discriminator = getattr(import_module(module), class_name)(model, **options)
    return discriminator
