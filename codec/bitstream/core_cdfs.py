"""Indices of the core's cumulative distribution functions (CDFs). Each CDF has 16 symbols.

A constant is the first index of a group of CDFs, and the syntax adds a context to it.
"""

SYMBOL_COUNT = 16
CDF_COUNT = 0


def _allocate_cdfs(count: int) -> int:
    """Reserve `count` consecutive CDFs and return the first index."""
    global CDF_COUNT
    CDF_COUNT += count
    return CDF_COUNT - count


PACKET_TYPE = _allocate_cdfs(2)  # by framing
MODE_CHANGE = _allocate_cdfs(2)

LSF_DEVIATION_CONTEXTS = 16
LSF_PATTERN = _allocate_cdfs(8)  # by framing, mode and key flag
LSF_RESOLUTION = _allocate_cdfs(4)  # by framing and mode
LSF_CLASS = _allocate_cdfs(4)  # by mode and key flag
LSF_RESIDUAL = _allocate_cdfs(LSF_DEVIATION_CONTEXTS)

DAMPED = _allocate_cdfs(1)
PITCH_GAIN = _allocate_cdfs(17)  # by the previous pitch gain
PITCH_FILTER = _allocate_cdfs(4)  # by pitch gain
LAG_STEP = _allocate_cdfs(5)  # by the previous pitch gain
LAG_RANGE = _allocate_cdfs(1)
PULSE_COUNT = _allocate_cdfs(17 * 2)  # by the previous count or density, and voicing
# A packet's first, or by the previous and the current pulse count.
PULSE_GAIN = _allocate_cdfs(4 + 4 * 4)
PULSE = _allocate_cdfs(20 * 4 * 2)  # format 1 only: by density, neighbours and last-pulse flag
ENERGY_DEFICIT = _allocate_cdfs(9)  # by the previous frame's deficit
POSTFILTER_BYPASS = _allocate_cdfs(1)

BLOCK_SPLIT = _allocate_cdfs(2 * 5)  # by framing and size
BLOCK_OVERLAP = _allocate_cdfs(2 * 5)
BLOCK_GAIN = _allocate_cdfs(1 + 5)  # after a reset, or by size class
BLOCK_LEVEL = _allocate_cdfs(1 + 5)
CODED_BANDWIDTH = _allocate_cdfs(17)  # by the bandwidth that the envelope predicts
FILL_LEVEL = _allocate_cdfs(2 * 17)  # by framing and the band's previous level
# In format 2, the entropy model's prior replaces the history and envelope contexts together.
NEIGHBOUR_CONTEXTS, HISTORY_CONTEXTS, ENVELOPE_CONTEXTS, SIZE_CONTEXTS = 10, 7, 8, 3
COEFFICIENT = _allocate_cdfs(
    SIZE_CONTEXTS * ENVELOPE_CONTEXTS * HISTORY_CONTEXTS * NEIGHBOUR_CONTEXTS * 2
)
