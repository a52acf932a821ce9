"""Indices of the CDFs that format 2 adds to the core's, for the algebraic codebook."""

from codec.bitstream import core_cdfs

DENSITY_COUNT = 15  # not counting density 0, which has no pulses
MAX_RUN_LENGTH = core_cdfs.SYMBOL_COUNT - 1
# By density, the longest run that fits, and whether a pulse precedes the run.
RUN_LENGTH = core_cdfs.CDF_COUNT
MAGNITUDE = RUN_LENGTH + DENSITY_COUNT * MAX_RUN_LENGTH * 2  # by density, and whether the run was 0
CDF_COUNT = MAGNITUDE + DENSITY_COUNT * 2
