"""Formats times as timestamps, for label files and for the terminal."""


def format_timestamp(time_s: float, *, decimals: int = 3, always_hours: bool = False) -> str:
    """Format `time_s` as `m:ss.fff`, or as `h:mm:ss.fff` from one hour on.

    `decimals` is the number of fractional digits. `always_hours` gives WebVTT's `hh:mm:ss.fff`.
    """
    ticks_per_second = 10**decimals
    total_minutes, ticks = divmod(round(ticks_per_second * time_s), 60 * ticks_per_second)
    hours, minutes = divmod(total_minutes, 60)
    seconds = f"{ticks / ticks_per_second:0{decimals + 3}.{decimals}f}"
    if always_hours:
        return f"{hours:02}:{minutes:02}:{seconds}"
    return f"{hours}:{minutes:02}:{seconds}" if hours else f"{minutes}:{seconds}"
