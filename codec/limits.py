"""User-visible defaults and limits. The CLI's help imports this module, so it imports no NumPy."""

from smd.errors import InputError

DEFAULT_DECIDER = "gru"
WIDEBAND_KBPS, FULL_BAND_KBPS, STEREO_KBPS = 16.4, 24.4, 48.0  # default bit rates
MIN_KBPS, MAX_KBPS = 8.0, 128.0
MIN_BANDWIDTH_KHZ, MAX_BANDWIDTH_KHZ = 8, 20
MIN_RATE_HZ, MAX_RATE_HZ = 8_000, 192_000
MAX_CHANNELS = 8
MAX_TAGS, MAX_TAG_BYTES = 1_000, 16 * 2**20


def check_kbps(kbps: float) -> None:
    if not MIN_KBPS <= kbps <= MAX_KBPS:
        hint = f" (did you mean {kbps / 1000:g}?)" if MIN_KBPS <= kbps / 1000 <= MAX_KBPS else ""
        raise InputError(
            f"the bit rate must be {MIN_KBPS:g} to {MAX_KBPS:g} kbit/s, not {kbps:g}{hint}"
        )


def check_bandwidth(bandwidth_khz: float) -> None:
    if not MIN_BANDWIDTH_KHZ <= bandwidth_khz <= MAX_BANDWIDTH_KHZ:
        raise InputError(
            f"the bandwidth must be {MIN_BANDWIDTH_KHZ} to {MAX_BANDWIDTH_KHZ} kHz, "
            f"not {bandwidth_khz:g}"
        )


def check_rate(rate_hz: float) -> int:
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ or rate_hz % 1:
        raise InputError(
            f"the sample rate must be an integer from {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz, "
            f"not {rate_hz:g}"
        )
    return int(rate_hz)


def check_expected_loss(loss_fraction: float) -> None:
    if not 0 <= loss_fraction <= 1:
        raise InputError(
            f"expected_loss must be a fraction from 0 to 1 (0.05 for 5%), not {loss_fraction:g}"
        )
