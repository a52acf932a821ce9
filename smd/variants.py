"""The papers' variants by name, the default first. Importing this module loads none of them."""

from numbers import Integral
from typing import Any

from smd.errors import InputError

FUCHS_VARIANTS = ("stc/ltc", "stc", "ltc")
FUCHS_FEATURES = ("both", "short-term", "long-term")
MAX_SEGMENTS = 10_000
MAX_MIXTURES = 64

EL_MALEH_FEATURES = ("lsf", "dlsf", "lsf-zcr", "lsf-hoc")
EL_MALEH_CLASSIFIERS = ("prototypes", "qgc", "1-nn", "3-nn")
EL_MALEH_SMOOTHING = ("vote", "with-delay", "without-delay", "none")

# For each option: its choices, or its maximum.
OPTIONS: frozendict[str, dict[str, tuple[str, ...] | int]] = frozendict(
    {
        "fuchs": {
            "features": FUCHS_FEATURES,
            "mixtures": MAX_MIXTURES,
            "variant": FUCHS_VARIANTS,
            "segments": MAX_SEGMENTS,
        },
        "el-maleh": {
            "features": EL_MALEH_FEATURES,
            "classifier": EL_MALEH_CLASSIFIERS,
            "smoothing": EL_MALEH_SMOOTHING,
        },
    }
)


def check_options(kind: str, **options: Any) -> None:
    for name, value in options.items():
        allowed = OPTIONS[kind][name]
        if isinstance(allowed, tuple):
            if value not in allowed:
                raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
        elif not isinstance(value, Integral) or not 1 <= int(value) <= allowed:
            raise InputError(f"{name} must be an integer from 1 to {allowed}, not {value!r}")
