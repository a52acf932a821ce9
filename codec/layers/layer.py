"""The record that both layers use: MDCT blocks, whose spectra are parameterised band by band.

The stereo layer codes one channel, the side below the crossover. The high-band layer codes the mid
and, in stereo, the side. Sizes count samples at 16 kHz, and the high band's transforms are three
times as long, so a bin has the same width in both.

A layer's buffers start `max_overlap` samples before the packet. Its blocks start half as far back,
so its last window ends with the packet, and its output is delayed by `max_overlap`.
"""

import numpy as np

from codec.bitstream.framing import HIGH_RATE_FACTOR, Layout, get_packet_samples
from smd.dsp.jit import Record, Records, kernel
from smd.dsp.lanes import LANE_INDICES, Lanes
from smd.dsp.memory import load
from smd.dsp.records import make_record_dtype
from smd.inputs import SEGMENT_SAMPLES

STEREO_LAYER, HIGH_BAND_LAYER = range(2)
MIN_BLOCK_SIZE = 64
MAX_BLOCKS = SEGMENT_SAMPLES // MIN_BLOCK_SIZE
LOW_SAMPLES = SEGMENT_SAMPLES + SEGMENT_SAMPLES // 2  # a packet and the largest overlap
HIGH_SAMPLES = HIGH_RATE_FACTOR * LOW_SAMPLES
MAX_BINS = HIGH_RATE_FACTOR * SEGMENT_SAMPLES

# In bins of the longest block, 7.8125 Hz each. In shorter blocks, some low bands are empty.
CROSSOVER_BIN = 928  # the resampler to 16 kHz is flat up to this bin
_LOW_EDGES = (0, 12, 20, 28, 40, 52, 68, 88, 112, 144, 184, 232, 296, 376, 472, 592, 736, 928, 1024)
_HIGH_EDGES = (CROSSOVER_BIN, 1024, 1136, 1264, 1408, 1600, 1808, 2048, 2304, 2560)
MAX_BANDS = len(_LOW_EDGES) - 1
BAND_EDGES = np.array(
    [_LOW_EDGES, np.pad(_HIGH_EDGES, (0, len(_LOW_EDGES) - len(_HIGH_EDGES)), "edge")]
)
BAND_COUNTS = np.array([MAX_BANDS, len(_HIGH_EDGES) - 1])

# A band's parameters. A side is the other channel times a complex weight, plus a residual. The
# level is the residual's, and the resolution sets its step size, or is 0 for noise substitution.
IN_PHASE, QUADRATURE, LEVEL, RESOLUTION = range(4)
WEIGHT_STEPS = 32  # per pi radians: a weight is the tangent of an angle, so +-1 is exact
LEVELS_PER_OCTAVE = 2  # of the mean square
RESOLUTION_OFFSET = 4
SILENT_LEVEL = -100  # the level of an uncoded band
PARAMETER_RANGES = np.array([(-15, 15), (-15, 15), (SILENT_LEVEL + 1, 24), (0, 28)])
_WEIGHTS = np.tan(np.arange(-15, 16) * np.pi / WEIGHT_STEPS).astype(np.float32)
_UNIT_RMS_INDEX = 160  # of RMS 1 in _RMS_TABLE, which covers all levels and step sizes
_RMS_TABLE = 2 ** ((np.arange(200) - _UNIT_RMS_INDEX) / LEVELS_PER_OCTAVE / 2)
LAYER_PREDICTED, LAYER_KEY, LAYER_ABSENT = range(3)  # coding types

_BANDS = make_record_dtype(
    ("values", np.int32, (4, MAX_BANDS)),
    ("deltas", np.int32, (4, MAX_BANDS)),  # each value's quantised prediction residual
)
_BLOCK = make_record_dtype(
    ("bands", _BANDS, 2),  # by channel
    ("offset", np.int64),  # from the first block's start
    ("size", np.int64),
    ("overlap", np.int64),  # with the previous block
)
LAYER = make_record_dtype(
    ("blocks", _BLOCK, 1 + MAX_BLOCKS),  # first the previous packet's last, then this one's
    # By channel. From a block's first bin on, the coefficients of its coded bands are contiguous.
    ("coefficients", np.int32, (2, MAX_BINS)),
    # By channel: bands with a level, then bands with weights.
    ("coded_band_counts", np.int64, (2, 2)),
    ("layer_id", np.int64),  # STEREO_LAYER or HIGH_BAND_LAYER
    ("channel_count", np.int64),  # 0 if the stream lacks this layer
    ("packet_samples", np.int64),
    ("max_overlap", np.int64),
    ("coding_type", np.int64),
    ("level_step", np.int64),  # the quantiser step of level deltas
    ("block_end", np.int64),  # the index after the last block in use
    ("overlap", np.int64),  # with the next packet
)


def initialise_layers(layers: Records, layout: Layout) -> None:
    """Initialise two zeroed LAYER records for `layout`."""
    layers["layer_id"] = (STEREO_LAYER, HIGH_BAND_LAYER)
    layers["packet_samples"] = get_packet_samples(layout.low_delay)
    layers["channel_count"] = layout.stereo, layout.high_band * (1 + layout.stereo)
    layers["max_overlap"] = layers["overlap"] = layout.max_overlaps
    layers["blocks"]["bands"]["values"][..., LEVEL, :] = SILENT_LEVEL


@kernel
def get_rate_factor(layer: Record) -> int:
    """The layer's sample rate divided by 16 kHz."""
    return HIGH_RATE_FACTOR if layer.layer_id == HIGH_BAND_LAYER else 1


@kernel
def has_fixed_overlap(layer: Record) -> bool:
    """True in low delay, where the high-band layer reads the stereo layer's aliased overlap."""
    return bool(layer.max_overlap == MIN_BLOCK_SIZE)


@kernel
def is_side(layer: Record, channel: int) -> bool:
    return bool(layer.layer_id == STEREO_LAYER or channel == 1)


@kernel
def get_band_bins(layer: Record, block: Record, band: int) -> tuple[int, int]:
    """The start and end index of `band` in the packet's coefficients."""
    first, edges = HIGH_RATE_FACTOR * block.offset, BAND_EDGES[layer.layer_id]
    start, end = edges[band] * block.size, edges[band + 1] * block.size
    return first + start // SEGMENT_SAMPLES, first + end // SEGMENT_SAMPLES


@kernel
def get_band_mask(first: int, end: int) -> Lanes:
    """For 16 bins from `first`: 1 where the bin is below `end`. Bands are not multiples of 16."""
    return load(LANE_INDICES, 0) < end - first


@kernel
def get_first_bin(block: Record) -> int:
    return int(HIGH_RATE_FACTOR * block.offset)


@kernel
def dequantise_weight(value: int) -> float:
    return float(_WEIGHTS[len(_WEIGHTS) // 2 + value])


@kernel
def dequantise_level(level: int) -> float:
    """The mean square for the index `level`."""
    return float(_RMS_TABLE[_UNIT_RMS_INDEX + level] ** 2) if level > SILENT_LEVEL else 0.0


@kernel
def get_step_size(level: int, resolution: int) -> float:
    """At resolution 1, a step is three times the band's root mean square."""
    return float(
        _RMS_TABLE[_UNIT_RMS_INDEX + level + LEVELS_PER_OCTAVE * (RESOLUTION_OFFSET - resolution)]
    )
