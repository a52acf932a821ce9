"""Bit accounting: the categories that a packet's bits are counted in, and the log record."""

import numpy as np

from smd.dsp.jit import Record, kernel

COST_PER_BIT = 1024  # symbol costs are integers in 1/1024 bit
(
    HEADER_CATEGORY,
    ENVELOPE_CATEGORY,
    PITCH_CATEGORY,
    GAIN_CATEGORY,
    PULSE_CATEGORY,
    SPECTRUM_CATEGORY,
    NOISE_CATEGORY,
    TRANSITION_CATEGORY,
    STEREO_CATEGORY,
    HIGH_BAND_CATEGORY,
) = range(10)
CATEGORY_COUNT = 10
BIT_FIELDS = (
    "header_bits",
    "envelope_bits",
    "pitch_bits",
    "gain_bits",
    "pulse_bits",
    "spectrum_bits",
    "noise_bits",
    "transition_bits",
    "stereo_bits",
    "high_band_bits",
    "redundancy_bits",
    "padding_bits",
)

PACKET_LOG = np.dtype(
    [
        ("mode", np.uint8),
        ("switched", np.bool_),
        ("bits", np.int32),
        *((name, np.int32) for name in BIT_FIELDS),
        ("coarseness", np.float32),  # log2 of the target noise-to-mask ratio
        ("snr_db", np.float32),
        ("weighted_snr_db", np.float32),
        ("is_dtx_skipped", np.bool_),  # a CNG packet that DTX need not transmit
        ("has_crc", np.bool_),  # a loud onset, for which the container adds a packet CRC
    ],
    align=True,
)


@kernel
def _round_category_bits(coder: Record, category: int) -> int:
    """The cost of `category` in whole bits. Rounding the cumulative sum keeps the categories'
    rounding errors from adding up."""
    preceding_cost = COST_PER_BIT // 2
    for earlier in range(category):
        preceding_cost += coder.costs[earlier]
    return int(
        (preceding_cost + coder.costs[category]) // COST_PER_BIT - preceding_cost // COST_PER_BIT
    )


@kernel
def log_bits(log_record: Record, coder: Record, size_bytes: int, has_fec: bool) -> None:
    """Fill the bit columns of the PACKET_LOG record `log_record` from the costs in `coder`. The
    rest of `size_bytes` counts as redundancy if the packet `has_fec`, and otherwise as padding."""
    log_record.bits = 8 * size_bytes
    log_record.header_bits = _round_category_bits(coder, HEADER_CATEGORY)
    log_record.envelope_bits = _round_category_bits(coder, ENVELOPE_CATEGORY)
    log_record.pitch_bits = _round_category_bits(coder, PITCH_CATEGORY)
    log_record.gain_bits = _round_category_bits(coder, GAIN_CATEGORY)
    log_record.pulse_bits = _round_category_bits(coder, PULSE_CATEGORY)
    log_record.spectrum_bits = _round_category_bits(coder, SPECTRUM_CATEGORY)
    log_record.noise_bits = _round_category_bits(coder, NOISE_CATEGORY)
    log_record.transition_bits = _round_category_bits(coder, TRANSITION_CATEGORY)
    log_record.stereo_bits = _round_category_bits(coder, STEREO_CATEGORY)
    log_record.high_band_bits = _round_category_bits(coder, HIGH_BAND_CATEGORY)
    remaining_bits = log_record.bits - (coder.counted_cost + COST_PER_BIT // 2) // COST_PER_BIT
    log_record.redundancy_bits = remaining_bits * has_fec
    log_record.padding_bits = remaining_bits * (not has_fec)
