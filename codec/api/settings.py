"""Selects the default bit rate, channel count and bandwidth for a source."""

from typing import NamedTuple

from codec.bitstream.framing import FULL_BAND_KHZ, WIDEBAND_KHZ
from codec.limits import FULL_BAND_KBPS, STEREO_KBPS, WIDEBAND_KBPS
from smd.inputs import RATE_HZ

# Below this bit rate, CBR packets of 16 ms are too small to include a high band.
_MIN_HIGH_BAND_CBR_KBPS = 9.6


class CodingSettings(NamedTuple):
    kbps: float
    channels: int
    bandwidth_khz: float


def choose_settings(
    rate_hz: int,
    source_channels: int,
    is_low_delay_cbr: bool,
    kbps: float | None = None,
    channels: int | None = None,
    bandwidth_khz: float | None = None,
) -> CodingSettings:
    """Replace each None by its default. The source limits `channels` and `bandwidth_khz`."""
    channels = min(channels or 2, source_channels)
    if bandwidth_khz is None:
        is_too_small = is_low_delay_cbr and kbps is not None and kbps < _MIN_HIGH_BAND_CBR_KBPS
        bandwidth_khz = WIDEBAND_KHZ if is_too_small else FULL_BAND_KHZ
    bandwidth_khz = min(bandwidth_khz, max(rate_hz, RATE_HZ) / 2000)
    mono_kbps = FULL_BAND_KBPS if bandwidth_khz > WIDEBAND_KHZ else WIDEBAND_KBPS
    default_kbps = STEREO_KBPS if channels == 2 else mono_kbps
    return CodingSettings(float(kbps or default_kbps), channels, float(bandwidth_khz))
