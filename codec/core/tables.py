"""The record of trained tables that the coding kernels read. `codec.training` generates them."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from codec.bitstream import call_cdfs
from codec.bitstream.container.format import FORMAT_VERSION
from codec.bitstream.core_cdfs import SYMBOL_COUNT
from codec.bitstream.pulse_cdfs import DENSITY_COUNT
from codec.core.acelp.innovation_shaping import SHAPING_FIELDS
from codec.core.acelp.pitch import SHORT_FILTER
from codec.core.acelp.postfilter import POSTFILTER_LAYER, POSTFILTER_NETWORK
from codec.core.envelope.quantiser import CLASS_COUNT, PREDICTOR_INPUT_COUNT
from codec.core.envelope.spectrum import BAND_COUNT, LSF_GRID_POINTS
from codec.core.format_1.tables import convert_format_1_tables
from codec.core.mdct.block import STEP_FIELDS
from codec.core.mdct.entropy_model import PRIOR_NETWORK
from codec.core.mdct.fill_network import FILL_NETWORK
from codec.core.stored_tables import FORMAT_2_TABLES, LAYER_TABLES
from smd.dsp.jit import Records
from smd.dsp.records import aligned_zeros, make_record_dtype
from smd.inputs import LP_ORDER

_PARAMETER_FIELDS = (
    *SHAPING_FIELDS,
    *STEP_FIELDS,
    *PRIOR_NETWORK,
    *FILL_NETWORK,
    ("dither_depths", np.float32, (1 + DENSITY_COUNT,)),
    ("is_format_1", np.bool_, ()),  # selects the syntax in `codec.core.format_1`
    # The second bank is for the first LSF set of a key packet.
    ("lsf_predictors", np.int32, (2, LP_ORDER, PREDICTOR_INPUT_COUNT, CLASS_COUNT)),
    ("lsf_spreads", np.int32, (2, LP_ORDER, CLASS_COUNT)),
    ("log_distances", np.int16, (LSF_GRID_POINTS, BAND_COUNT)),  # too large for a kernel constant
)
_STORED_NAMES = frozendict(shaping_taps="pulse_colours", pitch_sharpening="pulse_repeats")
TABLES = make_record_dtype(
    *_PARAMETER_FIELDS,
    ("postfilter_layers", POSTFILTER_LAYER, len(POSTFILTER_NETWORK)),
    ("postfilter_pitch_filter", np.int64),  # index of the interpolator for adjacent pitch periods
    ("costs", np.uint16, (call_cdfs.CDF_COUNT, SYMBOL_COUNT)),
    ("cdfs", np.uint16, (call_cdfs.CDF_COUNT, SYMBOL_COUNT + 1)),
)


def build_tables(
    core: Mapping[str, np.ndarray], layers: Mapping[str, np.ndarray] = LAYER_TABLES
) -> Records:
    """A one-element array of TABLES. The keys of `core` and `layers` are the stored array names
    of FORMAT_2_TABLES and LAYER_TABLES."""
    tables = aligned_zeros(1, TABLES)
    for name, *_ in _PARAMETER_FIELDS:
        tables[name] = core[_STORED_NAMES.get(name, name)]
    for layer, (name, *_) in zip(tables["postfilter_layers"][0], POSTFILTER_NETWORK, strict=True):
        weights = np.asarray(core[name])
        layer["weights"][: weights.size] = weights.ravel()
        layer["input_count"], layer["output_count"] = weights[:-1].shape
    tables["postfilter_pitch_filter"] = core.get("postfilter_pitch_filter", SHORT_FILTER)
    frequencies = np.vstack([core["frequencies"], layers["frequencies"], call_cdfs.FREQUENCIES])
    tables["cdfs"][0, :, 1:] = np.cumsum(frequencies, axis=1)
    tables["costs"] = np.vstack([core["costs"], layers["costs"], call_cdfs.COSTS])
    return tables


@cache
def load_default_tables(version: int = FORMAT_VERSION) -> Records:
    return build_tables(convert_format_1_tables() if version == 1 else FORMAT_2_TABLES)
