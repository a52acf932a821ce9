"""Parses the channel layouts in file headers into one FFmpeg name per channel."""

import struct

from smd.errors import InputError

type ChannelLayout = tuple[str, ...]

UNASSIGNED = "NONE"
MAX_HEADER_BYTES = 1_024  # read limit for a chunk that declares a layout
FLAC_MASK_COMMENT = r"(?i)WAVEFORMATEXTENSIBLE_CHANNEL_MASK=0x([0-9a-f]+)"
_MASK_ORDER = "FL FR FC LFE BL BR FLC FRC BC SL SR TC TFL TFC TFR TBL TBC TBR"
_EXTENSIBLE = b"\xfe\xff"
_B_FORMAT_GUID_SUFFIX = bytes.fromhex("2107d3118644c8c1ca000000")
_OMITTED = "AMBI2"  # placeholder for each ambisonic component with zero downmix weight

# Core Audio's layout tags, without the channel count in their low 16 bits.
_USE_DESCRIPTIONS, _MID_SIDE, _B_FORMAT, _ACN_SN3D, _ACN_N3D = 0, 104, 107, 190, 191
_DISCRETE, _UNKNOWN = 147, 0xFFFF
_CORE_AUDIO_LABELS = frozendict(
    {
        **dict(enumerate(_MASK_ORDER.split(), 1)),
        **{33: "BL", 34: "BR", 35: "WL", 36: "WR", 37: "LFE2", 38: "DL", 39: "DR"},
        **{200: "FUMA_W", 201: _OMITTED, 202: "AMBI1", 203: _OMITTED, 204: "MID", 205: "SIDE"},
        **{206: "FL", 207: "FR", 208: "BIL", 209: "BIR", 301: "FL", 302: "FR"},
        **{2 << 16 | acn: f"AMBI{acn}" for acn in range(16)},
    }
)
_DESCRIPTION_BYTES = 20
_ALAC_ORDERS = frozendict(
    {
        3: "FC FL FR",
        4: "FC FL FR BC",
        5: "FC FL FR BL BR",
        6: "FC FL FR BL BR LFE",
        7: "FC FL FR BL BR BC LFE",
        8: "FC FLC FRC FL FR BL BR LFE",
    }
)


def _pad_layout(
    names: ChannelLayout, channel_count: int, filler: str = UNASSIGNED
) -> ChannelLayout:
    return (names + (filler,) * channel_count)[:channel_count]


def parse_channel_mask(mask: int, channel_count: int) -> ChannelLayout | None:
    """Parse a WAV or FLAC mask. Excess bits are ignored, and excess channels are unassigned."""
    names = tuple(name for bit, name in enumerate(_MASK_ORDER.split()) if mask >> bit & 1)
    is_mislabelled_stereo = channel_count == 2 and len(names) == 1
    return _pad_layout(names, channel_count) if names and not is_mislabelled_stereo else None


def _get_b_format_layout(channel_count: int) -> ChannelLayout:
    """The order is W, X, Y and then the higher components; two channels are W and Y."""
    names = ("FUMA_W", "AMBI1") if channel_count == 2 else ("FUMA_W", _OMITTED, "AMBI1")
    return _pad_layout(names, channel_count, _OMITTED)


def parse_wav_layout(format_chunk: bytes, channel_count: int) -> ChannelLayout | None:
    if not format_chunk.startswith(_EXTENSIBLE):
        return None
    if format_chunk[28:40] == _B_FORMAT_GUID_SUFFIX:
        return _get_b_format_layout(channel_count)
    return parse_channel_mask(int.from_bytes(format_chunk[20:24], "little"), channel_count)


def parse_core_audio_layout(
    chunk: bytes, channel_count: int, ffmpeg_layout: ChannelLayout | None
) -> ChannelLayout | None:
    """Parse the AudioChannelLayout `chunk` of CAF, AIFF or QuickTime.

    `ffmpeg_layout` is FFmpeg's result, which covers only loudspeaker layouts.
    """
    if len(chunk) < 12:
        return ffmpeg_layout
    (tag,) = struct.unpack_from(">H", chunk)
    if tag == _USE_DESCRIPTIONS:
        offsets = range(12, len(chunk), _DESCRIPTION_BYTES)
        labels = (int.from_bytes(chunk[offset : offset + 4]) for offset in offsets)
        names = tuple(_CORE_AUDIO_LABELS.get(label, UNASSIGNED) for label in labels)
        return _pad_layout(names, channel_count) if {*names} - {UNASSIGNED} else None
    if tag == _B_FORMAT:
        return _get_b_format_layout(channel_count)
    if tag in (_ACN_SN3D, _ACN_N3D):
        return _pad_layout(
            ("AMBI0", "AMBI1" if tag == _ACN_SN3D else "N3D_Y"), channel_count, _OMITTED
        )
    if tag == _MID_SIDE:
        return _pad_layout(("MID", "SIDE"), channel_count)
    if ffmpeg_layout or channel_count <= 2 or tag in (_DISCRETE, _UNKNOWN):
        return ffmpeg_layout
    raise InputError(
        f"its channel layout (Core Audio tag {tag}) is not supported; downmix it to stereo first"
    )


def get_alac_layout(channel_count: int) -> ChannelLayout | None:
    """Return the channel order of the ALAC bitstream, which libsndfile preserves."""
    order = _ALAC_ORDERS.get(channel_count)
    return tuple(order.split()) if order else None
