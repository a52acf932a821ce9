"""Downmixes a channel layout to stereo, with fixed weights."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from smd.dsp.jit import Floats, kernel

# WAV's and FLAC's order, for a file or an array that states no layout.
_DEFAULT_LAYOUTS = {
    1: "FC",
    2: "FL FR",
    3: "FL FR FC",
    4: "FL FR BL BR",
    5: "FL FR FC BL BR",
    6: "FL FR FC LFE BL BR",
    7: "FL FR FC LFE BC SL SR",
    8: "FL FR FC LFE BL BR SL SR",
}
_HALF_POWER = 0.5**0.5
_FRONT_PAIRS = ("FL FR", "FLC FRC", "DL DR", "BIL BIR")
_SURROUND_PAIRS = (
    *("BL BR", "SL SR", "WL WR", "SDL SDR", "SSL SSR"),
    *("TFL TFR", "TBL TBR", "TSL TSR", "TTL TTR", "BFL BFR"),
)
# Left and right gains by FFmpeg's channel names, as in ITU-R BS.775. That leaves the LFE out, but
# a multitrack recorder may have a voice there. Any other channel counts as a centre.
_WEIGHTS: dict[str, tuple[float, float]] = {
    **{pair.split()[0]: (1, 0) for pair in _FRONT_PAIRS},
    **{pair.split()[1]: (0, 1) for pair in _FRONT_PAIRS},
    **{pair.split()[0]: (_HALF_POWER, 0) for pair in _SURROUND_PAIRS},
    **{pair.split()[1]: (0, _HALF_POWER) for pair in _SURROUND_PAIRS},
    **dict.fromkeys(("BC", "LFE", "LFE2"), (0.5, 0.5)),
    # Ambisonics becomes two cardioids that face left and right, as in RFC 8486, section 4.
    **dict.fromkeys((f"AMBI{acn}" for acn in range(2, 16)), (0, 0)),
    **dict.fromkeys(("AMBI0", "MID"), (0.5, 0.5)),
    **dict.fromkeys(("AMBI1", "SIDE"), (0.5, -0.5)),
    "FUMA_W": (_HALF_POWER, _HALF_POWER),  # Furse-Malham B-format stores W 3 dB down
    "N3D_Y": (0.5 / 3**0.5, -0.5 / 3**0.5),
}


@cache
def _build_matrix(speakers: tuple[str, ...]) -> Floats:
    """Return the gains of shape (len(speakers), 2), scaled so that no input can clip."""
    weights = np.array([_WEIGHTS.get(speaker, (_HALF_POWER, _HALF_POWER)) for speaker in speakers])
    return np.asarray(weights / (np.abs(weights).sum(axis=0).max() or 1), np.float32)


def get_downmix_matrix(channel_count: int, speakers: Sequence[str] | None) -> Floats | None:
    """The gains, of shape (channel_count, 2). None for mono, and for a left and right pair."""
    if channel_count == 1:
        return None
    matrix = _build_matrix(tuple(speakers or _DEFAULT_LAYOUTS[channel_count].split()))
    is_stereo = channel_count == 2 and matrix[0, 1] == matrix[1, 0] == 0
    return None if is_stereo else matrix


@kernel
def _apply_matrix(stereo: Floats, frames: Floats, matrix: Floats) -> None:
    """stereo += frames @ matrix. With BLAS, the rounding would depend on the chunk length."""
    for n in range(len(frames)):
        for channel in range(len(matrix)):
            stereo[n, 0] += frames[n, channel] * matrix[channel, 0]
            stereo[n, 1] += frames[n, channel] * matrix[channel, 1]


def downmix_to_stereo(frames: Floats, speakers: Sequence[str] | None = None) -> Floats:
    """`speakers` names each column of `frames`. Mono and stereo pass unchanged."""
    if (matrix := get_downmix_matrix(frames.shape[1], speakers)) is None:
        return frames
    stereo = np.zeros((len(frames), 2), np.float32)
    _apply_matrix(stereo, np.require(frames, requirements=["C", "W"]), matrix)
    return stereo
