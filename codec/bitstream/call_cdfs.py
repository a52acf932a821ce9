"""The last CDF of the table, for bare packets. It is not trained, because its symbol depends on the
sender's options and not on the signal."""

import numpy as np

from codec.bitstream import layer_cdfs

PACKET_TYPE = layer_cdfs.CDF_COUNT  # of a bare packet
CDF_COUNT = PACKET_TYPE + 1

# The three packet types that a sender uses are equally likely, in either mode.
FREQUENCIES = np.array([[8] * 8 + [5448] * 6 + [8] * 2], np.uint16)
COSTS = np.where(FREQUENCIES == 8, 12_289, 2651).astype(np.uint16)
