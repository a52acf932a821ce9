import numpy as np
import pytest
import scipy.linalg
import scipy.signal

from smd.dsp import lanes, memory
from smd.dsp.fft import compute_power_spectrum, fft
from smd.dsp.jit import kernel
from smd.dsp.lpc import apply_synthesis_filter, apply_synthesis_filter_pair, compute_lpc
from smd.dsp.lsf import lpc_to_lsf, lsf_to_lpc
from smd.dsp.vectors import apply_fir, multiply_matrices


def make_noise(size, seed=0):
    return np.random.default_rng(seed).standard_normal(size).astype(np.float32)


def make_zeros(size):
    return np.zeros(size, np.float32)


def make_stable_lpc(order, seed):
    rng = np.random.default_rng(seed)
    angles = (np.arange(order // 2) + rng.uniform(0.1, 0.9, order // 2)) * 2 * np.pi / order
    poles = rng.uniform(0.6, 0.97, order // 2) * np.exp(1j * angles)
    return np.poly([*poles, *poles.conj()]).real.astype(np.float32)


@kernel
def compute_log2_and_exp2(out, x):
    memory.store(out, 0, lanes.log2(memory.load(x, 0)))
    memory.store(out, 16, lanes.exp2(memory.load(out, 0)))
    return lanes.reduce_argmax(memory.load(x, 0))


def test_lanes_log2_exp2_and_argmax():
    x, out = np.exp(8 * make_noise(16)), make_zeros(32)
    assert compute_log2_and_exp2(out, x) == x.argmax()
    np.testing.assert_allclose(out[:16], np.log2(x), atol=1e-5)
    np.testing.assert_allclose(out[16:], x, rtol=1e-5)


@kernel
def select_smallest_of_columns(out, x):
    smallest = lanes.select_smallest_half(
        memory.load_strided(x, 0, 2), memory.load_strided(x, 1, 2)
    )
    memory.store(out, 0, lanes.get_source_indices(smallest))
    memory.store(out, 16, lanes.log2_q4(smallest))


@pytest.mark.parametrize("seed", range(10))
def test_select_smallest_half_of_strided_loads(seed):
    x, out = np.exp(4 * make_noise(32, seed)), make_zeros(32)
    select_smallest_of_columns(out, x)
    indices, columns = out[:16].astype(int), np.r_[x[::2], x[1::2]]
    assert set(indices) == set(np.argsort(columns)[:16])
    np.testing.assert_allclose(out[16:], 16 * np.log2(columns[indices]) - 1.2, atol=1.25)


def test_synthesis_filter_pair_matches_single_filter():
    paired = make_noise(160).reshape(2, 80)
    separate = make_noise(160).reshape(2, 80)
    lpc = make_stable_lpc(16, 0)
    apply_synthesis_filter_pair(*paired, 16, 64, lpc)
    for x in separate:
        apply_synthesis_filter(x, 16, 64, lpc)
    np.testing.assert_allclose(paired, separate, rtol=1e-4, atol=1e-4)


def test_apply_fir_convolution_and_matrix_product():
    x, taps, out = make_noise(200), make_noise(7, 1), make_zeros(80)
    apply_fir(out, taps, x, 10, -1)
    np.testing.assert_allclose(out, np.convolve(x, taps)[10:90], atol=1e-5)
    matrix = make_noise(7 * 80)
    apply_fir(out, taps, matrix, 0, 80)
    np.testing.assert_allclose(out, taps @ matrix.reshape(7, 80), atol=1e-5)


@pytest.mark.parametrize("count", [32, 96])
def test_apply_fir_long_filters(count):
    x, taps, out = make_noise(400), make_noise(count, 1), make_zeros(128)
    apply_fir(out, taps, x, 100, -1)
    np.testing.assert_allclose(out, np.convolve(x, taps)[100:228], atol=1e-4)
    apply_fir(out, taps, x, 3, 1)
    np.testing.assert_allclose(out, np.correlate(x, taps)[3:131], atol=1e-4)


def test_multiply_matrices_matches_numpy():
    rows, matrix, out = make_noise(8 * 7), make_noise(7 * 32, 1).reshape(7, 32), make_zeros(8 * 32)
    multiply_matrices(out, rows, matrix)
    np.testing.assert_allclose(out.reshape(8, 32), rows.reshape(8, 7) @ matrix, atol=1e-5)


@pytest.mark.parametrize("points", [32, 64, 128, 256, 512])
def test_fft_matches_numpy(points):
    re = make_noise(points)
    im = make_noise(points, 1)
    out_re = make_zeros(points)
    out_im = make_zeros(points)
    fft(out_re, out_im, re, im)
    np.testing.assert_allclose(out_re + 1j * out_im, np.fft.fft(re + 1j * im), atol=1e-4)


def test_power_spectrum_matches_numpy():
    x, power = make_noise(512), make_zeros(256)
    compute_power_spectrum(power, x)
    np.testing.assert_allclose(power, abs(np.fft.rfft(x)[:256]) ** 2, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("order", [10, 16])
def test_compute_lpc_solves_normal_equations(order):
    x = scipy.signal.lfilter([1], make_stable_lpc(order, 1), make_noise(512)).astype(np.float32)
    lpc = make_zeros(order + 1)
    error = compute_lpc(lpc, x, np.ones(order + 1, np.float32))
    r = np.correlate(x.astype(float), x.astype(float), "full")[511 : 512 + order]
    np.testing.assert_allclose(lpc[1:], scipy.linalg.solve_toeplitz(r[:-1], -r[1:]), atol=1e-4)
    assert error == pytest.approx(r @ lpc, rel=1e-4)


def test_synthesis_filter_uses_history():
    lpc, x = make_stable_lpc(16, 2), make_noise(100)
    expected = scipy.signal.lfilter([1], lpc, x)
    x[:36] = expected[:36]
    apply_synthesis_filter(x, 36, 64, lpc)
    np.testing.assert_allclose(x, expected, atol=1e-4)


@pytest.mark.parametrize("order", [10, 16])
@pytest.mark.parametrize("seed", range(5))
def test_lsf_matches_polynomial_roots(order, seed):
    lpc, lsf = make_stable_lpc(order, seed), make_zeros(order)
    lpc_to_lsf(lsf, lpc)
    padded = np.append(lpc, 0).astype(float)
    angles = np.angle([*np.roots(padded + padded[::-1]), *np.roots(padded - padded[::-1])])
    np.testing.assert_allclose(lsf, np.sort(angles[(angles > 1e-6) & (angles < 3.1415)]), atol=1e-3)
    if order == 16:
        reconstructed = make_zeros(17)
        lsf_to_lpc(reconstructed, lsf)
        np.testing.assert_allclose(reconstructed, lpc, atol=5e-3)
