"""The FFT for kernels, which cannot call SciPy's: 32 to 512 complex points."""

import numpy as np

from smd.dsp.jit import Floats, kernel
from smd.dsp.lanes import (
    LANES,
    Lanes,
    make_permutation,
    make_shuffle,
    reverse_lanes,
    splat,
    take_even_lanes,
    take_odd_lanes,
)
from smd.dsp.memory import alloc_raw_floats, load, store

MAX_POINTS = 512
_MAX_ROWS = MAX_POINTS // LANES


def compute_phasors(cycles: np.ndarray) -> tuple[Floats, Floats]:
    """Return the real and imaginary parts of exp(-2 pi i cycles), as float32."""
    angles = -2 * np.pi * cycles
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


_DFT_RE, _DFT_IM = compute_phasors(np.outer(np.arange(4), np.arange(LANES)) / LANES)
_TWIDDLE_RE, _TWIDDLE_IM = compute_phasors(
    np.outer(np.arange(_MAX_ROWS), np.arange(LANES)) / MAX_POINTS
)
_ROOT_RE, _ROOT_IM = compute_phasors(np.arange(MAX_POINTS) / MAX_POINTS)
_BIT_REVERSED = np.array([int(f"{row:05b}"[::-1], 2) for row in range(_MAX_ROWS)])

# A quad is four adjacent lanes. Shuffles within quads or of whole quads are fast on every CPU.
_QUAD_STARTS = np.arange(LANES) // 4 * 4
_unpack_low, _unpack_high, _unpack_low_pairs, _unpack_high_pairs = (
    make_shuffle(_QUAD_STARTS + np.tile(order, 4))
    for order in ((0, 16, 1, 17), (2, 18, 3, 19), (0, 1, 16, 17), (2, 3, 18, 19))
)
_broadcast_first_quad = make_permutation(np.arange(LANES) % 4)
_broadcast_upper_half = make_permutation(np.arange(LANES) | 8)
_COLUMNS = np.arange(MAX_POINTS // 4)
_QUAD_OFFSETS = np.asarray(
    _COLUMNS // LANES * 4 * LANES + _COLUMNS % 4 * LANES + _COLUMNS % LANES // 4 * 4, np.uint16
)
_QUAD_BUFFER_SIZE = MAX_POINTS + LANES


@kernel
def _multiply_complex(
    re: Lanes, im: Lanes, factor_re: Lanes, factor_im: Lanes
) -> tuple[Lanes, Lanes]:
    return re * factor_re - im * factor_im, re * factor_im + im * factor_re


@kernel
def _butterfly_quarters(x: Floats, n: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the sums and differences of the vectors len(x) / 2 apart, from offset `n`."""
    quarter = len(x) // 4
    a, b, c = load(x, n), load(x, n + quarter), load(x, n + 2 * quarter)
    d = load(x, n + 3 * quarter) if quarter >= LANES else _broadcast_upper_half(c)
    return a + c, b + d, a - c, b - d


@kernel
def _store_transposed(out: Floats, offset: int, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> None:
    """Store lane n of `a`, `b`, `c` and `d` as one quad, at `offset` + _QUAD_OFFSETS[n]."""
    ab_low, cd_low = _unpack_low(a, b), _unpack_low(c, d)
    ab_high, cd_high = _unpack_high(a, b), _unpack_high(c, d)
    store(out, offset, _unpack_low_pairs(ab_low, cd_low))
    store(out, offset + LANES, _unpack_high_pairs(ab_low, cd_low))
    store(out, offset + 2 * LANES, _unpack_low_pairs(ab_high, cd_high))
    store(out, offset + 3 * LANES, _unpack_high_pairs(ab_high, cd_high))


@kernel
def _compute_first_stage(out_re: Floats, out_im: Floats, re: Floats, im: Floats) -> None:
    """Fill each row of 16 outputs with a 16-point DFT of strided inputs, in two radix-4 steps."""
    quads_re = alloc_raw_floats(_QUAD_BUFFER_SIZE)
    quads_im = alloc_raw_floats(_QUAD_BUFFER_SIZE)
    row_count = len(re) // LANES
    for n in range(0, 4 * row_count, LANES):
        a_re, b_re, c_re, d_re = _butterfly_quarters(re, n)
        a_im, b_im, c_im, d_im = _butterfly_quarters(im, n)
        _store_transposed(quads_re, 4 * n, a_re + b_re, c_re + d_im, a_re - b_re, c_re - d_im)
        _store_transposed(quads_im, 4 * n, a_im + b_im, c_im - d_re, a_im - b_im, c_im + d_re)
    spacing = _MAX_ROWS // row_count
    for row in range(row_count):
        offset = _QUAD_OFFSETS[np.uint64(row)]
        y_re = _broadcast_first_quad(load(quads_re, offset))
        y_im = _broadcast_first_quad(load(quads_im, offset))
        for n in range(1, 4):
            offset = _QUAD_OFFSETS[np.uint64(n * row_count + row)]
            x_re = _broadcast_first_quad(load(quads_re, offset))
            x_im = _broadcast_first_quad(load(quads_im, offset))
            w_re, w_im = load(_DFT_RE, n * LANES), load(_DFT_IM, n * LANES)
            y_re, y_im = y_re + x_re * w_re - x_im * w_im, y_im + x_re * w_im + x_im * w_re
        offset, out_offset = row * spacing * LANES, _BIT_REVERSED[np.uint64(row * spacing)] * LANES
        y_re, y_im = _multiply_complex(
            y_re, y_im, load(_TWIDDLE_RE, offset), load(_TWIDDLE_IM, offset)
        )
        store(out_re, out_offset, y_re)
        store(out_im, out_offset, y_im)


@kernel
def _load_twiddled(re: Floats, im: Floats, offset: int, root_index: int) -> tuple[Lanes, Lanes]:
    root_re = splat(_ROOT_RE[np.uint64(root_index)])
    root_im = splat(_ROOT_IM[np.uint64(root_index)])
    return _multiply_complex(load(re, offset), load(im, offset), root_re, root_im)


@kernel
def _store_butterfly(x: Floats, first: int, second: int, a: Lanes, b: Lanes) -> None:
    store(x, first, a + b)
    store(x, second, a - b)


@kernel
def _apply_radix4_butterfly(re: Floats, im: Floats, a: int, stride: int, root_index: int) -> None:
    """Combine four rows in place, `stride` apart from offset `a`, in bit-reversed order."""
    b, c, d = a + stride, a + 2 * stride, a + 3 * stride
    (b_re, b_im), a_re, a_im = _load_twiddled(re, im, b, 2 * root_index), load(re, a), load(im, a)
    (c_re, c_im), (d_re, d_im) = (
        _load_twiddled(re, im, c, root_index),
        _load_twiddled(re, im, d, 3 * root_index),
    )
    _store_butterfly(re, a, c, a_re + b_re, c_re + d_re)
    _store_butterfly(im, a, c, a_im + b_im, c_im + d_im)
    _store_butterfly(re, b, d, a_re - b_re, c_im - d_im)
    _store_butterfly(im, b, d, a_im - b_im, d_re - c_re)


@kernel
def fft(out_re: Floats, out_im: Floats, re: Floats, im: Floats) -> None:
    """Compute the DFT of re + i im. After the first stage, butterflies combine rows of 16."""
    _compute_first_stage(out_re, out_im, re, im)
    stride = LANES
    if len(re) & (32 | 128 | 512):  # these sizes need one radix-2 stage
        for offset in range(0, len(re), 2 * LANES):
            _store_butterfly(
                out_re, offset, offset + LANES, load(out_re, offset), load(out_re, offset + LANES)
            )
            _store_butterfly(
                out_im, offset, offset + LANES, load(out_im, offset), load(out_im, offset + LANES)
            )
        stride *= 2
    while stride < len(re):
        roots_per_row, group_start = MAX_POINTS * LANES // (4 * stride), 0
        while group_start < len(re):
            for row in range(stride // LANES):
                _apply_radix4_butterfly(
                    out_re, out_im, group_start + row * LANES, stride, row * roots_per_row
                )
            group_start += 4 * stride
        stride *= 4


@kernel
def real_fft(re: Floats, im: Floats, x: Floats) -> None:
    """Compute the DFT of the 512 real samples `x`, in the 256 bins below the Nyquist frequency."""
    z_re, z_im = alloc_raw_floats(272), alloc_raw_floats(272)
    for n in range(0, 256, LANES):
        low, high = load(x, 2 * n), load(x, 2 * n + LANES)
        store(re, n, take_even_lanes(low, high))
        store(im, n, take_odd_lanes(low, high))
    fft(z_re, z_im, re, im)
    z_re[256], z_im[256] = z_re[0], z_im[0]
    for k in range(0, 256, LANES):
        a_re, a_im = load(z_re, k), load(z_im, k)
        b_re, b_im = reverse_lanes(load(z_re, 241 - k)), reverse_lanes(load(z_im, 241 - k))
        odd_re, odd_im = a_im + b_im, b_re - a_re
        w_re, w_im = load(_ROOT_RE, k), load(_ROOT_IM, k)
        x_re = a_re + b_re + odd_re * w_re - odd_im * w_im
        x_im = a_im - b_im + odd_re * w_im + odd_im * w_re
        store(re, k, 0.5 * x_re)
        store(im, k, 0.5 * x_im)


@kernel
def compute_power_spectrum(power: Floats, x: Floats) -> None:
    """Fill `power` (256,) with the squared magnitude of `real_fft` of `x` (512,)."""
    re, im = alloc_raw_floats(256), alloc_raw_floats(256)
    real_fft(re, im, x)
    for k in range(0, 256, LANES):
        store(power, k, load(re, k) * load(re, k) + load(im, k) * load(im, k))
