"""The sample format of output files."""

from typing import NamedTuple

import numpy as np

from smd.dsp.jit import Floats


class SampleFormat(NamedTuple):
    """The rate, channel count and sample type (float32 or int16) of an output file."""

    rate_hz: int
    channel_count: int
    as_float: bool


def convert_to_pcm16(samples: Floats) -> np.ndarray:
    scaled = samples * np.float32(2**15)
    return np.asarray(np.minimum(np.rint(scaled, out=scaled), 2**15 - 1, out=scaled), "<i2")
