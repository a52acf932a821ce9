"""The MDCT as two orthogonal steps: fold the signal at each block boundary, then a DST-IV."""

import numpy as np

from smd.dsp.fft import MAX_POINTS, compute_phasors, fft
from smd.dsp.jit import Floats, kernel
from smd.dsp.lanes import LANES, interleave_lanes, reverse_lanes, take_even_lanes, take_odd_lanes
from smd.dsp.memory import alloc_raw_floats, load, store


def _index_size_table(min_size: int) -> tuple[np.ndarray, np.ndarray]:
    """A table holds the n values for size n at [n : 2 n]. Returns each entry's n and its index
    among them."""
    positions = np.arange(min_size * 32)
    sizes = min_size * 2 ** np.floor(np.log2(np.maximum(positions / min_size, 1)))
    return sizes, positions - sizes


def compute_twiddles(min_block_size: int) -> tuple[Floats, Floats]:
    """Real and imaginary twiddle factors for five block sizes from `min_block_size` up.

    A block needs half as many as it has samples. They are applied twice, and include the square
    root of the orthonormal scale.
    """
    halves, index = _index_size_table(min_block_size // 2)
    re, im = compute_phasors((index + 1 / 8) / (4 * halves))
    return np.float32(halves**-0.25) * re, np.float32(halves**-0.25) * im


def compute_windows(min_overlap: int, steepness: float) -> Floats:
    """Rising window halves for five overlaps from `min_overlap` up: the sine window at `steepness`
    0, and the Vorbis window at 1."""
    sizes, index = _index_size_table(min_overlap // 2)
    phases = (index + 0.5) / sizes
    warped = (1 - steepness) * phases + steepness * np.sin(np.pi / 2 * phases) ** 2
    return np.asarray(np.sin(np.pi / 2 * warped), np.float32)


_TWIDDLE_RE, _TWIDDLE_IM = compute_twiddles(64)
# Slightly steeper than a sine, for less far-off leakage from strong partials.
_WINDOWS = compute_windows(64, 0.2)


@kernel
def fold_with_window(
    windows: Floats, x: Floats, boundary: int, overlap: int, direction: int
) -> None:
    """Rotate the pairs of samples that mirror each other about index `boundary`, over `overlap`
    samples. `direction` is 1 to fold and -1 to unfold."""
    middle = overlap + overlap // 2
    for n in range(0, overlap // 2, LANES):
        large = load(windows, middle + n)
        small = direction * reverse_lanes(load(windows, middle - LANES - n))
        left, right = reverse_lanes(load(x, boundary - LANES - n)), load(x, boundary + n)
        store(x, boundary - LANES - n, reverse_lanes(large * left + small * right))
        store(x, boundary + n, large * right - small * left)


@kernel
def fold_boundary(x: Floats, boundary: int, overlap: int, direction: int) -> None:
    """`fold_with_window` with the core's windows."""
    fold_with_window(_WINDOWS, x, boundary, overlap, direction)


@kernel
def apply_pre_twiddle(
    re: Floats, im: Floats, x: Floats, twiddle_re: Floats, twiddle_im: Floats
) -> None:
    """A DST-IV is a complex FFT of half the size between two multiplications by twiddle factors."""
    size, half = len(x), len(x) // 2
    for n in range(0, half, LANES):
        b = take_even_lanes(load(x, 2 * n), load(x, 2 * n + LANES))
        a = reverse_lanes(
            take_odd_lanes(load(x, size - 2 * n - 2 * LANES), load(x, size - 2 * n - LANES))
        )
        w_re, w_im = load(twiddle_re, half + n), load(twiddle_im, half + n)
        store(re, n, a * w_re - b * w_im)
        store(im, n, a * w_im + b * w_re)


@kernel
def apply_post_twiddle(
    out: Floats, re: Floats, im: Floats, twiddle_re: Floats, twiddle_im: Floats
) -> None:
    half = len(out) // 2
    for n in range(0, half, LANES):
        a, b = load(re, n), load(im, n)
        w_re, w_im = load(twiddle_re, half + n), load(twiddle_im, half + n)
        store(re, n, a * w_re - b * w_im)
        store(im, n, a * w_im + b * w_re)
    for n in range(0, half, LANES):
        even, odd = load(re, n), reverse_lanes(load(im, half - LANES - n))
        store(out, 2 * n, interleave_lanes(even, odd))
        store(
            out,
            2 * n + LANES,
            reverse_lanes(interleave_lanes(reverse_lanes(odd), reverse_lanes(even))),
        )


@kernel
def dst4(out: Floats, x: Floats) -> None:
    """The orthonormal DST-IV of 64 to 1024 samples, which is its own inverse."""
    re, im, half = alloc_raw_floats(MAX_POINTS), alloc_raw_floats(MAX_POINTS), len(x) // 2
    z_re, z_im = alloc_raw_floats(MAX_POINTS), alloc_raw_floats(MAX_POINTS)
    apply_pre_twiddle(re, im, x, _TWIDDLE_RE, _TWIDDLE_IM)
    fft(z_re, z_im, re[:half], im[:half])
    apply_post_twiddle(out[: len(x)], z_re, z_im, _TWIDDLE_RE, _TWIDDLE_IM)
