"""Input blocking and the end-of-stream error, shared by the encoders and the classifier."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from codec.analysis.preprocessing import Preprocessor, count_channels
from codec.api.arguments import convert_to_array
from smd.errors import InputError

BLOCK_SAMPLES = 65_536  # the analysis of one block fits in the CPU cache


class StreamEndedError(InputError):
    def __init__(self) -> None:
        super().__init__("this stream has been flushed; call reset() to begin another")


def split_into_blocks(samples: np.ndarray) -> Iterator[np.ndarray]:
    """Yield `samples` in blocks of BLOCK_SAMPLES; an empty array gives one empty block."""
    for start in range(0, max(len(samples), 1), BLOCK_SAMPLES):
        yield samples[start : start + BLOCK_SAMPLES]


def split_input(samples: ArrayLike) -> Iterator[np.ndarray]:
    """Validate the shape of `samples`, and split them so that conversion uses little memory."""
    array = convert_to_array(samples)
    count_channels(array.shape)
    return split_into_blocks(array)


def get_total_delay_frames(delay_s: float, preprocessor: Preprocessor) -> int:
    """Return `delay_s` plus the delay of `preprocessor`, in frames at the source's sample rate."""
    return math.ceil(round((delay_s + preprocessor.delay_s) * preprocessor.rate_hz, 6))
