"""An optional clipping level for a packet's output.

The encoder checks the core's overshoot, but the layers add their own. On a square wave, whose crest
factor leaves no headroom, the sum can reach three times the input's peak.
"""

import math

from codec.bitstream import layer_cdfs
from codec.bitstream.range_coder import code_bits, code_symbol
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANES
from smd.dsp.memory import load, store

_CLIP_LEVEL_BITS, _STEPS_PER_OCTAVE, _MAX_CLIP_LEVEL = 5, 2, 2.0


@kernel
def code_clip_level(coder: Record, tables: Record, clip_level: float) -> float:
    """Write or read `clip_level`, and return it rounded up to the grid. Infinity means no
    clipping."""
    if not code_symbol(coder, tables, layer_cdfs.CLIP_LEVEL, int(clip_level < _MAX_CLIP_LEVEL)):
        return math.inf
    steps = (
        0 if coder.is_reading else int(_STEPS_PER_OCTAVE * math.log2(_MAX_CLIP_LEVEL / clip_level))
    )
    steps = code_bits(coder, _CLIP_LEVEL_BITS, min(steps, 2**_CLIP_LEVEL_BITS - 1))
    return float(_MAX_CLIP_LEVEL * 2 ** (-steps / _STEPS_PER_OCTAVE))


@kernel
def clip_samples(x: Floats, clip_level: float) -> None:
    for n in range(0, len(x), LANES):
        store(x, n, max(min(load(x, n), clip_level), -clip_level))
