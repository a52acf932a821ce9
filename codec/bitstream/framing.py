"""Modes, packet lengths and delays, in samples at 16 kHz."""

from typing import NamedTuple

from smd.inputs import FRAME_SAMPLES, LOOKAHEAD_SAMPLES, SEGMENT_SAMPLES

ACELP, MDCT = 0, 1
MODE_NAMES = ("acelp", "mdct")
MAX_PACKET_BYTES = 1275
SUBFRAME_SAMPLES = 64
_KEY_INTERVAL_SAMPLES = 8192
WIDEBAND_KHZ, FULL_BAND_KHZ = 8, 20
HIGH_RATE_FACTOR = 3  # the high band is coded at 48 kHz
TOC_BITS = 3
# A bare packet, read as one integer, is 1 modulo CHECKSUM_MODULUS. No power of two is a multiple of
# the modulus, so every single-bit error changes the remainder.
CHECKSUM_BITS, CHECKSUM_MODULUS = 5, 29


class Layout(NamedTuple):
    """A packet's framing, and the layers that it holds in addition to the core."""

    low_delay: bool = False
    stereo: bool = False
    high_band: bool = False

    @property
    def max_overlaps(self) -> tuple[int, int]:
        """The largest window overlap of the stereo and the high-band layer, in samples at 16 kHz,
        or 0 for an absent layer."""
        stereo, high = (64, 64) if self.low_delay else (512, 256)
        return stereo * self.stereo, high * self.high_band

    @property
    def layer_delay_samples(self) -> int:
        """Each layer transforms the finished output of the preceding stage, which adds a delay of
        one overlap.

        In low delay both layers always have the same window, so their delays do not add.
        """
        return max(self.max_overlaps) if self.low_delay else sum(self.max_overlaps)

    @property
    def rate_factor(self) -> int:
        """The layers' output sample rate divided by the core's."""
        return HIGH_RATE_FACTOR if self.high_band else 1

    @property
    def delay_frames(self) -> int:
        """The layers' delay at their output rate. A sample at 16 kHz is aligned with the middle one
        of three at 48 kHz."""
        return self.rate_factor * self.layer_delay_samples + self.rate_factor // 2

    @property
    def toc(self) -> int:
        """The table of contents (TOC): a bare packet's first bits, which replace the header."""
        return self.low_delay << 2 | self.stereo << 1 | self.high_band

    @classmethod
    def from_toc(cls, packet: bytes) -> Layout:
        return cls(*(bool(packet[0] & 0x80 >> bit) for bit in range(TOC_BITS)))


def get_packet_samples(low_delay: bool) -> int:
    return FRAME_SAMPLES if low_delay else SEGMENT_SAMPLES


def get_lookahead_frames(low_delay: bool) -> int:
    """The frames after a packet that the MDCT's windows extend into. The decider never sees
    them."""
    return 0 if low_delay else 2


def get_delay_samples(low_delay: bool) -> int:
    """The algorithmic delay: the input needed to produce the packet that holds the first sample."""
    return (
        get_packet_samples(low_delay)
        + get_lookahead_frames(low_delay) * FRAME_SAMPLES
        + LOOKAHEAD_SAMPLES
    )


def get_key_interval(low_delay: bool) -> int:
    """The distance in packets between key packets, which parse without their predecessors."""
    return _KEY_INTERVAL_SAMPLES // get_packet_samples(low_delay)
