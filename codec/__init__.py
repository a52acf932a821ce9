"""A switched ACELP/MDCT codec for speech and music. docs/python.md documents these names."""

from smd.dsp.sources import register_package

# These are imported on first use, so that `smdc --help` does not load NumPy or numba.
lazy from codec.api.calls import PacketReceiver, PacketSender
lazy from codec.api.classifying import Classification, Classifier, classify
lazy from codec.api.decoding import Decoder
lazy from codec.api.encoding import Encoded, Encoder, encode
lazy from codec.api.features import features
lazy from codec.api.reading import decode, info, probe
lazy from codec.api.segmenting import segment
lazy from codec.studies.compare.method import compare
lazy from codec.studies.evaluate.method import evaluate
lazy from codec.studies.overhead.method import overhead
lazy from smd.errors import InputError

__all__ = [
    "Classification",
    "Classifier",
    "Decoder",
    "Encoded",
    "Encoder",
    "InputError",
    "PacketReceiver",
    "PacketSender",
    "classify",
    "compare",
    "decode",
    "encode",
    "evaluate",
    "features",
    "info",
    "overhead",
    "probe",
    "segment",
]
# No kernel depends on these packages (pyproject.toml enforces it), so edits recompile nothing.
ABOVE_KERNELS = ("api", "cli", "io", "runner", "studies", "training")
register_package(__name__, __file__, ABOVE_KERNELS)


def __dir__() -> list[str]:
    return __all__
