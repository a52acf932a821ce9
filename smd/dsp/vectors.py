"""Products and filters on float32 arrays whose length is a multiple of 16."""

import numpy as np

from smd.dsp.jit import Floats, kernel
from smd.dsp.lanes import LANES, reduce_argmax, reduce_sum, splat, take_even_lanes, take_odd_lanes
from smd.dsp.memory import load, store


@kernel
def dot(a: Floats, b: Floats) -> float:
    """The inner product over the length of `a`."""
    sums = splat(0)
    for n in range(0, len(a), LANES):
        sums += load(a, n) * load(b, n)
    return float(reduce_sum(sums))


@kernel
def compute_peak(x: Floats) -> float:
    """Return max(abs(x))."""
    peaks = splat(0)
    for n in range(0, len(x), LANES):
        peaks = max(abs(load(x, n)), peaks)
    return float(peaks[reduce_argmax(peaks)])


@kernel
def add_scaled(out: Floats, gain: float, x: Floats) -> None:
    """out += gain * x, over the length of `out`."""
    for n in range(0, len(out), LANES):
        store(out, n, load(out, n) + gain * load(x, n))


@kernel
def fill_array(out: Floats, value: float) -> None:
    for n in range(0, len(out), LANES):
        store(out, n, splat(value))


@kernel
def _apply_fir_paired(out: Floats, taps: Floats, x: Floats, start: int, stride: int) -> None:
    """`apply_fir` with taps 16 apart sharing their loads, which are a long filter's bottleneck."""
    for n in range(0, len(out), 4 * LANES):
        a = b = c = d = splat(0)
        for pair in range(len(taps) // 2):
            k = pair + (pair & -LANES) + LANES * (stride < 0)
            first_tap = splat(taps[np.uint64(k)])
            second_tap = splat(taps[np.uint64(k + stride * LANES)])
            offset = start + k * stride + n
            second, third = load(x, offset + LANES), load(x, offset + 2 * LANES)
            a = a + first_tap * load(x, offset) + second_tap * second
            b = b + first_tap * second + second_tap * third
            fourth = load(x, offset + 3 * LANES)
            c = c + first_tap * third + second_tap * fourth
            d = d + first_tap * fourth + second_tap * load(x, offset + 4 * LANES)
        store(out, n, a)
        store(out, n + LANES, b)
        store(out, n + 2 * LANES, c)
        store(out, n + 3 * LANES, d)


@kernel
def apply_fir(out: Floats, weights: Floats, rows: Floats, start: int, stride: int) -> None:
    """out[n] = sum of weights[k] * rows.flat[start + k * stride + n]. Any number of weights.

    A stride of len(out) makes this a vector-matrix product, -1 an FIR filter and +1 a correlation.
    """
    if abs(stride) == 1 and len(weights) % (2 * LANES) == len(out) % (4 * LANES) == 0:
        _apply_fir_paired(out, weights, rows, start, stride)
        return
    unrolled_length = len(out) // (4 * LANES) * (4 * LANES)
    for n in range(0, unrolled_length, 4 * LANES):  # four accumulators hide the latency
        a = b = c = d = splat(0)
        for k in range(len(weights)):
            weight, offset = splat(weights[k]), start + k * stride + n
            a += weight * load(rows, offset)
            b += weight * load(rows, offset + LANES)
            c += weight * load(rows, offset + 2 * LANES)
            d += weight * load(rows, offset + 3 * LANES)
        store(out, n, a)
        store(out, n + LANES, b)
        store(out, n + 2 * LANES, c)
        store(out, n + 3 * LANES, d)
    for n in range(unrolled_length, len(out), LANES):
        a = splat(0)
        for k in range(len(weights)):
            a += weights[k] * load(rows, start + k * stride + n)
        store(out, n, a)


@kernel
def multiply_matrices(out: Floats, rows: Floats, matrix: Floats) -> None:
    """out = rows @ matrix.

    `out` and `rows` are flat. Their row count is a multiple of 4, since four rows share each load.
    """
    inner_size, width = matrix.shape
    for row in range(0, len(out) // width, 4):
        p, q = rows[row * inner_size :], rows[(row + 1) * inner_size :]
        r, s = rows[(row + 2) * inner_size :], rows[(row + 3) * inner_size :]
        for n in range(0, width, LANES):
            a = b = c = d = splat(0)
            for k in range(inner_size):
                x = load(matrix, k * width + n)
                a, b, c, d = a + p[k] * x, b + q[k] * x, c + r[k] * x, d + s[k] * x
            store(out, row * width + n, a)
            store(out, (row + 1) * width + n, b)
            store(out, (row + 2) * width + n, c)
            store(out, (row + 3) * width + n, d)


@kernel
def mix_rows(out: Floats, matrix: Floats, rows: Floats, width: int) -> None:
    """out = matrix @ rows. `out` and `rows` are flat, with rows of `width` elements."""
    for row in range(len(matrix)):
        apply_fir(out[row * width : (row + 1) * width], matrix[row], rows, 0, width)


@kernel
def scale_array(x: Floats, gain: float) -> None:
    for n in range(0, len(x), LANES):
        store(x, n, gain * load(x, n))


@kernel
def sum_pairs(x: Floats, count: int) -> None:
    """Sum adjacent pairs in place until x[:count] holds the sums of `count` equal blocks."""
    length = len(x)
    while length > count:
        length //= 2
        for n in range(0, length, LANES):
            a, b = load(x, 2 * n), load(x, 2 * n + LANES)
            store(x, n, take_even_lanes(a, b) + take_odd_lanes(a, b))
