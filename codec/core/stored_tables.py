"""The arrays that define the stream formats. `codec.training` generates them; a test hashes them.

Parsing depends on them, so they are stored and not recomputed from floats at import.
"""

from pathlib import Path

import numpy as np


def _load_arrays(name: str) -> dict[str, np.ndarray]:
    with np.load(Path(__file__).with_name(name)) as file:
        return dict(file)


FORMAT_1_TABLES = _load_arrays("tables.npz")
FORMAT_2_TABLES = FORMAT_1_TABLES | _load_arrays("core_2.npz")  # replaces most arrays
LAYER_TABLES = _load_arrays("layer_rows.npz")  # the layers' CDFs, new in format 2
