"""The layers' transforms and downmix ramp, against analytic results."""

import numpy as np
import pytest
import scipy.fft
from support import measure_snr_db

from codec.bitstream.framing import Layout
from codec.layers.downmix_ramp import BLOCKS_PER_S, interpolate_weights
from codec.layers.layer import HIGH_BAND_LAYER, HIGH_SAMPLES, LAYER, MAX_BINS, initialise_layers
from codec.layers.syntax import append_block, start_blocks
from codec.layers.transform import apply_forward_mdct, apply_inverse_mdct, triple_dst4

SIZES = ([256, 64, 64, 128, 512], [1024], [512, 256, 128, 64, 64], [64] * 16)


@pytest.mark.parametrize("size", [192, 384, 768, 1536, 3072])
def test_triple_dst4_matches_scipy(size):
    x, out = np.float32(np.random.default_rng(0).standard_normal(size)), np.zeros(size, "f")
    triple_dst4(out, x)
    np.testing.assert_allclose(out, scipy.fft.dst(x, 4, norm="ortho"), atol=2e-5)


def transform_round_trip(signal, input_factor, output_factor):
    """Forward and inverse MDCT of four packets with the block sizes in SIZES."""
    layers, out, packets = np.zeros(2, LAYER), np.zeros(HIGH_SAMPLES, "f"), []
    initialise_layers(layers, Layout(high_band=True))
    layer = layers[HIGH_BAND_LAYER]
    for number, sizes in enumerate(SIZES):
        start_blocks(layer)
        for size in sizes:
            append_block(layer, size)
        layer["overlap"], spectra = min(sizes[-1], 256), np.zeros(MAX_BINS, "f")
        apply_forward_mdct(
            spectra, np.float32(signal[number * input_factor * 1024 :]), layer, input_factor, False
        )
        apply_inverse_mdct(out, spectra, layer, output_factor)
        packets.append(out[: output_factor * 1024].copy())
    return np.concatenate(packets)


def test_mdct_reconstructs_across_block_size_changes():
    signal = np.random.default_rng(0).standard_normal(3 * 4400)
    assert measure_snr_db(signal[768 : 3 * 4096], transform_round_trip(signal, 3, 3)[768:]) > 110


@pytest.mark.parametrize(("rate_hz", "first_sample"), [(16_000, 0), (44_100, 1000)])
def test_downmix_ramp_is_piecewise_linear(rate_hz, first_sample):
    knots, actual = np.int32([0, 1, 1, -1, 0, -1]), np.zeros(4 * rate_hz // BLOCKS_PER_S, "f")
    interpolate_weights(actual, np.repeat(knots, 2)[1:-1], first_sample, rate_hz)
    blocks = (first_sample + np.arange(len(actual))) * BLOCKS_PER_S / rate_hz
    expected = np.interp(blocks - int(blocks[0]), np.arange(len(knots)), knots)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("hz", [100, 1000, 5000])
def test_inverse_mdct_at_48_khz_resamples(hz):
    low, high = np.arange(4400) / 16_000, (np.arange(3 * 4096) - 1) / 48_000
    resampled = 3**0.5 * transform_round_trip(np.sin(2 * np.pi * hz * low), 1, 3)
    assert measure_snr_db(np.sin(2 * np.pi * hz * high)[768:], resampled[768:]) > 70
