"""Formats a stream's `Summary` and tags as text."""

from codec.io.output import format_table
lazy from codec.api.packet_log import Summary
lazy from codec.bitstream.container.tag_block import Tags

_MAX_TAG_CHARACTERS = 300
# Spaces and joiners for which `str.isprintable` is false.
_SAFE_NONPRINTABLES = "\xa0\u200c\u200d\u3000"


def _format_percentage(part: float, total: float) -> str:
    return f"{100 * part / total if total else 0:.1f}%"


def format_count(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_totals(summary: Summary) -> str:
    size = format_count(summary.stream_bytes, "byte")
    size += f" ({summary.tag_bytes:,} of tags)" * bool(summary.tag_bytes)
    return f"{summary.duration_s:.2f} s, {size}, {summary.kbps:.2f} kbit/s"


def format_mode_table(summary: Summary) -> str:
    """Format the duration and bits of each mode, and the bits spent on switching."""
    total_bits = summary.audio_bits
    rows = [["", "seconds", "time", "bits", "size", "kbit/s"]]
    for mode, seconds in summary.mode_seconds.items():
        bits = summary.mode_bits[mode]
        time_cells = f"{seconds:.2f}", _format_percentage(seconds, summary.duration_s)
        kbps = f"{bits / seconds / 1000:.2f}" if seconds else ""
        rows.append(
            [mode.upper(), *time_cells, f"{bits:,}", _format_percentage(bits, total_bits), kbps]
        )
    container_bits = summary.container_bits
    rows.append(
        [
            "container",
            "",
            "",
            f"{container_bits:,}",
            _format_percentage(container_bits, total_bits),
            "",
        ]
    )
    transition_bits = summary.field_bits["transition_bits"]
    switches = format_count(summary.switches, "switch", "switches")
    transition_percentage = _format_percentage(transition_bits, total_bits)
    cost = f"{format_count(transition_bits, 'bit')} ({transition_percentage} of the size)"
    layer_bits = {
        "stereo": summary.field_bits["stereo_bits"],
        "high band": summary.field_bits["high_band_bits"],
    }
    layer_percentages = [
        f"{name} {_format_percentage(bits, total_bits)}"
        for name, bits in layer_bits.items()
        if bits
    ]
    layer_line = ""
    if layer_percentages:
        layer_line = f"\nlayers, as fractions of the size: {', '.join(layer_percentages)}"
    return f"{format_table(rows)}{switches}, with {cost} spent on switching{layer_line}"


def format_field_table(summary: Summary) -> str:
    field_bits = {name.removesuffix("_bits"): bits for name, bits in summary.field_bits.items()}
    field_bits |= {"container": summary.container_bits, "total": summary.audio_bits}
    rows = [
        [name.replace("_", " "), f"{bits:,}", _format_percentage(bits, field_bits["total"])]
        for name, bits in field_bits.items()
    ]
    return format_table([["field", "bits", "size"], *rows]).rstrip()


def format_channels_and_bandwidth(summary: Summary) -> str:
    return f"{'stereo' if summary.channels == 2 else 'mono'} up to {summary.bandwidth_khz} kHz"


def _format_tag_value(value: str | bytes) -> str:
    """Format a tag `value` as one line, with terminal control characters escaped."""
    if isinstance(value, bytes):
        return f"(a picture of {format_count(len(value), 'byte')})"
    characters = (
        character
        if character.isprintable() or character in _SAFE_NONPRINTABLES
        else ascii(character)[1:-1]
        for character in value[:_MAX_TAG_CHARACTERS]
    )
    return "".join(characters) + f"... ({len(value):,} characters)" * (
        len(value) > _MAX_TAG_CHARACTERS
    )


def format_tags(tags: Tags) -> str:
    return "".join(f"{name}={_format_tag_value(value)}\n" for name, value in tags.items())
