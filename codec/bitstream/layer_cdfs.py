"""Indices of the layers' CDFs. They follow the core's, and are new in format 2."""

from codec.bitstream import core_cdfs, pulse_cdfs

CDF_COUNT = pulse_cdfs.CDF_COUNT


def _allocate_cdfs(count: int) -> int:
    """Reserve `count` consecutive CDFs and return the first index."""
    global CDF_COUNT
    CDF_COUNT += count
    return CDF_COUNT - count


# The layers code three channels: the low-band side, the high-band mid and the high-band side.
CHANNEL_COUNT, SIZE_CLASS_COUNT = 3, 5
CODING_TYPE = _allocate_cdfs(2 * 2)  # by layer and framing
CLIP_LEVEL = _allocate_cdfs(1)
DOWNMIX_WEIGHTS = _allocate_cdfs(1)
LEVEL_STEP = _allocate_cdfs(2)  # by layer
SPLIT = _allocate_cdfs(2 * 2 * SIZE_CLASS_COUNT)  # by layer, framing and size
OVERLAP = _allocate_cdfs(2 * SIZE_CLASS_COUNT)  # by layer and size
# By channel: for the levels, then for the prediction weights.
BAND_COUNT = _allocate_cdfs(CHANNEL_COUNT * 2)
# By layer and complex part; then in a key packet's first block, or by size and neighbour.
PREDICTION = _allocate_cdfs(2 * 2 * (1 + 3 * 3))
# After a reset, the first band or a later one; otherwise by size and neighbour.
LEVEL_CONTEXTS = 2 + SIZE_CLASS_COUNT * 3
LEVEL = _allocate_cdfs(CHANNEL_COUNT * 3 * LEVEL_CONTEXTS)  # also by channel and level step
RESOLUTION = _allocate_cdfs(CHANNEL_COUNT * 4 * 4)  # by channel, predicted value and neighbour
RESOLUTION_CONTEXTS = 16
# Also by layer.
COEFFICIENT = _allocate_cdfs(2 * RESOLUTION_CONTEXTS * core_cdfs.NEIGHBOUR_CONTEXTS * 2)
