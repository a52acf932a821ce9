"""Arranges a classifier's parameters so that a kernel can evaluate 16 candidates at once."""

import numpy as np

from smd.dsp.jit import Floats
from smd.dsp.lanes import LANES


def transpose_to_lanes(candidates: np.ndarray, padding_prefix: tuple[float, ...]) -> Floats:
    """Rearrange `candidates` (rows, columns) as (ceil(rows / 16), columns, 16): one row per lane.

    The last group is padded with rows that consist of `padding_prefix` followed by zeros.
    """
    padding = np.zeros((-len(candidates) % LANES, candidates.shape[1]))
    padding[:, : len(padding_prefix)] = padding_prefix
    groups = np.concatenate([candidates, padding]).reshape(-1, LANES, candidates.shape[1])
    return np.ascontiguousarray(groups.swapaxes(1, 2), np.float32)
