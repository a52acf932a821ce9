"""The layers' MDCT, at 16 or 48 kHz.

Both rates use the same window, so a block's spectrum at 16 kHz is the lowest third of that at 48
kHz. The core's band and the high band therefore join without a crossover filter.
"""

import numpy as np

from codec.bitstream.framing import HIGH_RATE_FACTOR
from codec.core.mdct.transform import (
    apply_post_twiddle,
    apply_pre_twiddle,
    compute_twiddles,
    compute_windows,
    dst4,
    fold_with_window,
)
from codec.layers.layer import HIGH_SAMPLES, MIN_BLOCK_SIZE
from smd.dsp.fft import MAX_POINTS, compute_phasors, fft
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANE_INDICES, LANES, reverse_lanes
from smd.dsp.memory import alloc_raw_floats, copy_array, load, store
from smd.dsp.vectors import fill_array

_MIN_HIGH_BLOCK_SIZE = HIGH_RATE_FACTOR * MIN_BLOCK_SIZE
_LOW_WINDOWS = compute_windows(MIN_BLOCK_SIZE, 1)
_HIGH_WINDOWS = compute_windows(_MIN_HIGH_BLOCK_SIZE, 1)
_TWIDDLE_RE, _TWIDDLE_IM = compute_twiddles(_MIN_HIGH_BLOCK_SIZE)
_POINTS = 3 * MAX_POINTS
# The twiddle factors of a radix-3 stage into transforms of n points are at [n : 2 n].
_RADIX_3_POSITIONS = np.arange(1, 2 * MAX_POINTS + 1) / 2 ** np.floor(
    np.log2(np.arange(1, 2 * MAX_POINTS + 1))
)
_RADIX_3_RE, _RADIX_3_IM = compute_phasors(np.roll(_RADIX_3_POSITIONS - 1, 1) / 3)
_SIN_60 = 3**0.5 / 2
_ALTERNATING_SIGNS = 1 - 2 * (LANE_INDICES % 2)


@kernel
def _apply_radix_3_stage(re: Floats, im: Floats, third: int) -> None:
    """Decimation in frequency, in place: afterwards, the DFT of third j gives the outputs 3 k +
    j."""
    for n in range(0, third, LANES):
        a_re, b_re, c_re = load(re, n), load(re, third + n), load(re, 2 * third + n)
        a_im, b_im, c_im = load(im, n), load(im, third + n), load(im, 2 * third + n)
        store(re, n, a_re + b_re + c_re)
        store(im, n, a_im + b_im + c_im)
        mean_re, mean_im = a_re - 0.5 * (b_re + c_re), a_im - 0.5 * (b_im + c_im)
        difference_re, difference_im = _SIN_60 * (b_im - c_im), _SIN_60 * (c_re - b_re)
        w_re, w_im = load(_RADIX_3_RE, third + n), load(_RADIX_3_IM, third + n)
        y_re, y_im = mean_re + difference_re, mean_im + difference_im
        store(re, third + n, y_re * w_re - y_im * w_im)
        store(im, third + n, y_re * w_im + y_im * w_re)
        w_re, w_im = w_re * w_re - w_im * w_im, 2 * w_re * w_im
        y_re, y_im = mean_re - difference_re, mean_im - difference_im
        store(re, 2 * third + n, y_re * w_re - y_im * w_im)
        store(im, 2 * third + n, y_re * w_im + y_im * w_re)


@kernel
def _interleave_thirds(out: Floats, x: Floats, third: int) -> None:
    a, b, c = x, x[third:], x[2 * third :]
    for k in range(third):
        out[np.uint64(3 * k)] = a[k]
        out[np.uint64(3 * k + 1)] = b[k]
        out[np.uint64(3 * k + 2)] = c[k]


@kernel
def triple_dst4(out: Floats, x: Floats) -> None:
    """The orthonormal DST-IV of 192 to 3072 samples."""
    re = alloc_raw_floats(_POINTS)
    im = alloc_raw_floats(_POINTS)
    z_re = alloc_raw_floats(_POINTS)
    z_im = alloc_raw_floats(_POINTS)
    third = len(x) // 6
    apply_pre_twiddle(re, im, x, _TWIDDLE_RE, _TWIDDLE_IM)
    _apply_radix_3_stage(re, im, third)
    for offset in range(0, 3 * third, third):
        fft(z_re[offset:], z_im[offset:], re[offset : offset + third], im[offset : offset + third])
    _interleave_thirds(re, z_re, third)
    _interleave_thirds(im, z_im, third)
    apply_post_twiddle(out[: len(x)], re, im, _TWIDDLE_RE, _TWIDDLE_IM)


@kernel
def _dct4(out: Floats, x: Floats) -> None:
    reversed_x = alloc_raw_floats(1024)
    for n in range(0, len(x), LANES):
        store(reversed_x, len(x) - LANES - n, reverse_lanes(load(x, n)))
    dst4(out, reversed_x[: len(x)])
    for n in range(0, len(x), LANES):
        store(out, n, load(out, n) * load(_ALTERNATING_SIGNS, 0))


@kernel
def _fold_layer_boundary(
    x: Floats, layer: Record, rate_factor: int, offset: int, overlap: int, direction: int
) -> None:
    boundary = rate_factor * (layer.max_overlap // 2 + offset)
    if rate_factor == 1:
        fold_with_window(_LOW_WINDOWS, x, boundary, overlap, direction)
    else:
        fold_with_window(_HIGH_WINDOWS, x, boundary, rate_factor * overlap, direction)


@kernel
def apply_forward_mdct(
    spectra: Floats, signal: Floats, layer: Record, rate_factor: int, quadrature: bool
) -> None:
    """Write each block's spectrum to `spectra`, at three times the block's offset. `rate_factor` is
    1 for a `signal` at 16 kHz, or 3.

    `quadrature`, at 16 kHz only, selects cosines in place of the sines. The two together form a
    complex spectrum.
    """
    folded, direction = alloc_raw_floats(HIGH_SAMPLES), -1 if quadrature else 1
    copy_array(folded, signal[: rate_factor * (layer.max_overlap + layer.packet_samples)])
    _fold_layer_boundary(folded, layer, rate_factor, layer.packet_samples, layer.overlap, direction)
    for block in layer.blocks[1 : layer.block_end]:
        _fold_layer_boundary(folded, layer, rate_factor, block.offset, block.overlap, direction)
    for block in layer.blocks[1 : layer.block_end]:
        start = rate_factor * (layer.max_overlap // 2 + block.offset)
        out = spectra[HIGH_RATE_FACTOR * block.offset :]
        x = folded[start:][: rate_factor * block.size]
        if quadrature:
            _dct4(out, x)
        elif rate_factor == 1:
            dst4(out, x)
        else:
            triple_dst4(out, x)


@kernel
def apply_inverse_mdct(signal: Floats, spectra: Floats, layer: Record, rate_factor: int) -> None:
    """The inverse of `apply_forward_mdct`. `signal` holds the previous packet's aliased overlap on
    entry, and starts with the output on return."""
    half_overlap = rate_factor * layer.max_overlap // 2
    copy_array(signal, signal[rate_factor * layer.packet_samples :][:half_overlap])
    for block in layer.blocks[1 : layer.block_end]:
        out = signal[half_overlap + rate_factor * block.offset :]
        x = spectra[HIGH_RATE_FACTOR * block.offset :][: rate_factor * block.size]
        if rate_factor == 1:
            dst4(out, x)
        else:
            triple_dst4(out, x)
        _fold_layer_boundary(signal, layer, rate_factor, block.offset, block.overlap, -1)


@kernel
def unfold_end(out: Floats, signal: Floats, layer: Record) -> None:
    """Write the overlap that `apply_inverse_mdct` left aliased at 16 kHz. A transform with the same
    window cancels that aliasing, so it gives the same spectra as from fully reconstructed samples.
    """
    half = layer.overlap // 2
    fill_array(out[half : layer.overlap], 0)
    copy_array(out, signal[layer.packet_samples : layer.packet_samples + half])
    _fold_layer_boundary(out, layer, 1, 0, layer.overlap, -1)
