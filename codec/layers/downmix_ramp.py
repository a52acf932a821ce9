"""Interpolation of the downmix weight, shared by the encoder's downmix and the decoder's upmix."""

from smd.dsp.jit import Floats, Ints, kernel

BLOCKS_PER_S = 125  # the weight changes linearly within each block of 8 ms


@kernel
def interpolate_weights(out: Floats, weights: Ints, first_sample: int, rate_hz: int) -> None:
    """Fill `out` with the weight of each sample from index `first_sample` on, at `rate_hz`.

    `weights` holds each block's start and end value, beginning with the block of `first_sample`.
    """
    phase = first_sample * BLOCKS_PER_S % rate_hz  # in 1 / rate_hz blocks
    index = offset = 0
    while offset < len(out):
        start, end = weights[index], weights[index + 1]
        count = -((phase - rate_hz) // BLOCKS_PER_S)  # samples left in this block
        block = out[offset : offset + count]
        block[:] = start
        if end != start:  # which is rare
            for n in range(len(block)):
                block[n] = start + (end - start) * (phase + n * BLOCKS_PER_S) / rate_hz
        index, offset, phase = index + 2, offset + count, phase + count * BLOCKS_PER_S - rate_hz
