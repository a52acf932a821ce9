"""The coding tools, each against an analytic result or a reference implementation."""

from itertools import product

import numpy as np
import pytest
import scipy.fft
from scipy.signal import lfilter
from signals import read_sample

from codec.analysis.frames import analyse_signal
from codec.bitstream import core_cdfs, range_coder
from codec.core.acelp.pitch import apply_fractional_delay
from codec.core.acelp.pulses import (
    SEED_COUNT,
    SEED_INCREMENTS,
    SEED_MULTIPLIERS,
    build_code_vector,
    code_pulses,
    get_initial_seed,
)
from codec.core.acelp.subframe import SUBFRAME
from codec.core.de_emphasis import de_emphasise
from codec.core.envelope.quantiser import LSF_SET, MIN_GAP, NYQUIST, code_lsfs
from codec.core.envelope.spectrum import BAND_COUNT, LOG2_SCALE, compute_log_envelope
from codec.core.mdct import entropy_model
from codec.core.mdct.block import BLOCK
from codec.core.mdct.transform import dst4, fold_boundary
from codec.core.mdct.trellis import NEXT_STATE, dequantise_index
from codec.core.packet import initialise_states
from codec.core.state import CORE_STATE
from codec.core.tables import load_default_tables
from codec.encoder.acelp.beam_search import search_beam
from codec.encoder.envelope import quantise_lsfs
from codec.encoder.mdct.trellis_search import quantise_coefficients
from codec.encoder.psychoacoustics.weighting_filter import (
    LONG_LIFTER,
    SHORT_LIFTER,
    SHORT_TAPS,
    WEIGHTING_TAPS,
    compute_cepstrum,
    compute_weighting_filter,
    damp_impulse_response,
)
from smd.inputs import PRE_EMPHASIS

TABLES = load_default_tables()[0]


def generate_noise(size, seed=0):
    return np.random.default_rng(seed).standard_normal(size).astype(np.float32)


def create_writer():
    coder = np.zeros(1, range_coder.CODER)[0]
    range_coder.start_writing(coder)
    return coder


def create_reader(writer):
    packet = np.zeros(range_coder.get_written_bytes(writer), np.uint8)
    range_coder.finish_writing(writer, packet)
    reader = create_writer()
    range_coder.start_reading(reader, packet)
    return reader


@pytest.mark.parametrize("seed", range(20))
def test_range_coder_round_trips_numbers_within_reported_size(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 200)
    cdf_indices = rng.integers(core_cdfs.CDF_COUNT, size=count).tolist()
    numbers = np.minimum(rng.zipf(1.5, count) - 1, range_coder.MAX_NUMBER).tolist()
    writer = create_writer()
    for cdf_index, number in zip(cdf_indices, numbers, strict=True):
        range_coder.code_number(writer, TABLES, cdf_index, number)
    reader = create_reader(writer)
    assert [
        range_coder.code_number(reader, TABLES, cdf_index, 0) for cdf_index in cdf_indices
    ] == numbers
    assert reader["cost"] == writer["cost"]


def test_cdfs_are_normalised_and_strictly_increasing():
    assert (TABLES["cdfs"][:, -1] == 2**15).all()
    assert (np.diff(TABLES["cdfs"].astype(int)) > 0).all()


def test_de_emphasis_matches_lfilter():
    x = generate_noise(256)
    expected = lfilter([1], [1, -PRE_EMPHASIS], x, zi=[0.5 * PRE_EMPHASIS])[0]
    de_emphasise(x, 0.5)
    np.testing.assert_allclose(x, expected, atol=1e-5)


@pytest.mark.parametrize("is_key", [0, 1])
def test_lsf_round_trip_is_ordered_and_accurate(is_key):
    targets = np.int32(
        analyse_signal(read_sample("speech_male_it"))["lsf"][100:300:2] * NYQUIST / np.pi
    )
    previous, errors = targets[0], []
    for target in targets:
        written, read, writer = target.copy(), np.zeros_like(target), create_writer()
        sets = np.zeros(2, LSF_SET)
        sets["is_key"] = is_key
        quantise_lsfs(sets[0], TABLES, written, previous, 100.0)
        code_lsfs(writer, TABLES, np.zeros_like(target), previous, 0, sets[0])
        code_lsfs(create_reader(writer), TABLES, read, previous, 0, sets[1])
        np.testing.assert_array_equal(read, written)
        assert np.diff([0, *read, NYQUIST]).min() >= MIN_GAP
        previous = read
        errors.append(read - target)
    assert np.std(errors) < 30


def test_log_envelope_matches_lp_spectrum():
    states, envelope = np.zeros(1, CORE_STATE), np.zeros(BAND_COUNT, np.int32)
    initialise_states(states, True)
    state = states[0]
    errors_db = []
    for frame in analyse_signal(read_sample("speech_male_it"))[100:300:10]:
        state["lsfs"][1] = frame["lsf"] * NYQUIST / np.pi
        compute_log_envelope(envelope, TABLES, state, 0, 1)
        response = np.fft.rfft(frame["lpc"], 4 * BAND_COUNT)[1::2]
        errors_db.append(3.0103 * envelope / LOG2_SCALE + 20 * np.log10(abs(response)))
    assert np.mean(np.abs(errors_db)) < 0.5


@pytest.mark.parametrize("size", [64, 128, 256, 512, 1024])
def test_dst4_matches_scipy(size):
    x, out = generate_noise(size), np.zeros(size, np.float32)
    dst4(out, x)
    np.testing.assert_allclose(out, scipy.fft.dst(x, 4, norm="ortho"), atol=1e-5)


@pytest.mark.parametrize("overlap", [64, 128, 256, 512])
def test_fold_preserves_energy_and_unfold_cancels_aliasing(overlap):
    x = generate_noise(1024)
    folded = x.copy()
    fold_boundary(folded, 512, overlap, 1)
    assert abs(folded - x).max() > 0.5
    assert folded @ folded == pytest.approx(x @ x, rel=1e-5)
    fold_boundary(folded, 512, overlap, -1)
    np.testing.assert_allclose(folded, x, atol=1e-5)


def test_mdct_concentrates_tone_energy():
    x, spectrum = np.float32(np.cos(np.pi * 100.3 / 512 * np.arange(1024) + 1)), np.zeros(512, "f")
    fold_boundary(x, 256, 512, 1)
    fold_boundary(x, 768, 512, 1)
    dst4(spectrum, x[256:768])
    assert np.sum(spectrum[97:104] ** 2) > 0.999 * np.sum(spectrum**2)


def test_trellis_quantiser_gain_over_scalar_quantiser():
    x, indices = 40 * generate_noise(1024), np.zeros(1024, np.int32)
    quantise_coefficients(indices, x, 0.0)
    state, values = 0, []
    for index in indices.tolist():
        values.append(np.sign(index) * dequantise_index(abs(index), state))
        state = NEXT_STATE[state, index % 2]
    gain_db = 10 * np.log10(2**2 / 12 / np.mean((x - values) ** 2))  # each state's step is 2
    assert 0.9 < gain_db < 1.53


@pytest.mark.parametrize("quarter_lag", [128, 133, 402, 1003])
def test_fractional_delay_shifts_tone(quarter_lag):
    x, out = np.float32(np.sin(0.7 * np.arange(600))), np.zeros(16, np.float32)
    apply_fractional_delay(out, x, 400, quarter_lag, 0)
    np.testing.assert_allclose(
        out, np.sin(0.7 * (400 + np.arange(16) - quarter_lag / 4)), atol=0.01
    )


def build_reference_code_vector(pulses, seed, depth):
    values = []
    for pulse, increment, multiplier in zip(
        pulses.tolist(), SEED_INCREMENTS.tolist(), SEED_MULTIPLIERS.tolist(), strict=True
    ):
        values.append(pulse + depth * (2 * (seed * multiplier % SEED_COUNT) / SEED_COUNT - 1))
        seed = (seed + pulse * increment) % SEED_COUNT
    return np.array(values)


def create_random_subframe(seed):
    subframe, density = np.zeros(1, SUBFRAME)[0], 1 + seed % 15
    subframe["pulses"] = np.round(2 ** (density / 3 - 3) * generate_noise(64, seed) ** 3)
    subframe["density"], subframe["pulse_count"] = density, abs(subframe["pulses"]).sum()
    return subframe


@pytest.mark.parametrize("seed", range(30))
def test_pulses_round_trip_and_dither_matches_reference(seed):
    written, read, writer = (
        create_random_subframe(seed),
        create_random_subframe(99),
        create_writer(),
    )
    state, values = np.zeros(1, CORE_STATE)[0], np.zeros(64, np.float32)
    code_pulses(writer, TABLES, np.zeros(1, CORE_STATE)[0], written)
    code_pulses(create_reader(writer), TABLES, state, read)
    np.testing.assert_array_equal(read["pulses"], create_random_subframe(seed)["pulses"])
    build_code_vector(values, TABLES, state, read)
    depth = TABLES["dither_depths"][written["density"]] * written["pulses"].any()
    expected = build_reference_code_vector(
        written["pulses"], get_initial_seed(state, written), depth
    )
    np.testing.assert_allclose(values, expected, atol=1e-4)


@pytest.mark.parametrize(("seed", "pole"), list(product(range(3), (0.5, -0.8))))
def test_beam_search_recovers_known_pulses(seed, pole):
    expected, actual = np.int32(np.round(0.7 * generate_noise(64, seed))), np.zeros(64, np.int32)
    impulse = np.float32(5 * pole ** np.arange(64))
    target = np.convolve(build_reference_code_vector(expected, 77, 0.3), impulse)[
        :64
    ] + 0.5 * generate_noise(64, 9)
    search_beam(actual, np.float32(target), impulse, 77, 0.3, (1.0, 0.0))
    np.testing.assert_array_equal(actual, expected)


def test_dithered_search_gain_over_scalar_quantiser():
    actual, impulse, errors = np.zeros(64, np.int32), np.eye(1, 64, dtype=np.float32)[0], []
    for seed in range(60):
        search_beam(actual, 9 * generate_noise(64, seed), impulse, seed + 1, 0.5, (0.0, 0.0))
        errors.append(
            9 * generate_noise(64, seed) - build_reference_code_vector(actual, seed + 1, 0.5)
        )
    assert 0.7 < 10 * np.log10(1 / 12 / np.mean(np.square(errors))) < 1.53


@pytest.mark.parametrize("seed", range(8))
def test_entropy_model_matches_integer_arithmetic(seed):
    """Any floating-point rounding could make parsing differ between CPUs."""
    rng, block, states = np.random.default_rng(seed), np.zeros(1, BLOCK)[0], np.zeros(2, CORE_STATE)
    block["size"], block["level"], block["envelope"] = 256, 9 * seed, rng.integers(-900, 900, 64)
    states["mdct"]["block_size"] = 512
    for name in "previous_magnitudes_q3", "mean_magnitudes_q3":
        states["mdct"][name] = rng.integers(2 + 2**seed * 7, size=1024)
    actual, inputs = np.zeros(256, np.float32), np.zeros(entropy_model.INPUT_VALUES, np.float32)
    context = np.zeros(entropy_model.CONTEXT_VALUES, np.float32)
    entropy_model.select_coefficient_cdfs(np.zeros(256, np.int32), actual, TABLES, states[0], block)
    entropy_model.compute_block_inputs(inputs, context, states[1], block)
    for first in range(0, 256, entropy_model.BATCH_SIZE):
        entropy_model.compute_batch_inputs(inputs, context, first, 256)
        integers = inputs.reshape(-1, entropy_model.BATCH_SIZE).astype(int)
        np.testing.assert_array_equal(integers.ravel(), inputs)
        assert (abs(TABLES["prior_first"]) @ abs(integers)).max() < 2**24
        hidden = np.clip(TABLES["prior_first"].astype(int) @ integers >> 8, 0, 511)
        outputs = TABLES["prior_second"].astype(int) @ np.vstack([hidden, integers[0]]) >> 12
        np.testing.assert_array_equal(
            actual[first:][:64], np.clip(outputs, 0, entropy_model.PRIOR_COUNT - 1)
        )
    assert 511 * abs(TABLES["prior_second"]).sum() < 2**24


@pytest.mark.parametrize(
    ("size", "lifter", "error"),
    [(WEIGHTING_TAPS, LONG_LIFTER, 2e-3), (SHORT_TAPS, SHORT_LIFTER, 0.02)],
)
def test_weighting_filter_of_all_pole_mask_equals_predictor(size, lifter, error):
    predictor, taps, cepstrum = np.array([1, -0.9, 0.4]), np.zeros(size, "f"), np.zeros(128, "f")
    log_mask = np.float32(5 - 2 * np.log2(abs(np.fft.rfft(predictor, 512)[:256])))
    assert compute_cepstrum(cepstrum, log_mask) == pytest.approx(5, abs=1e-3)
    compute_weighting_filter(taps, cepstrum, lifter)
    np.testing.assert_allclose(taps, np.pad(predictor, (0, size - 3)), atol=error)


def test_damping_makes_comb_mask_filter_minimum_phase():
    taps, cepstrum = np.zeros((2, WEIGHTING_TAPS), np.float32)
    compute_cepstrum(cepstrum, np.float32(8 * np.cos(2 * np.pi * 28 * np.arange(256) / 512)))
    compute_weighting_filter(taps, cepstrum, LONG_LIFTER)
    assert abs(np.roots(taps)).max() > 1
    damp_impulse_response(taps)
    assert abs(np.roots(taps)).max() < 1
