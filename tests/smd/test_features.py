"""Each of the papers' feature equations, against worked values or a naive reference."""

import numpy as np
import pytest
from scipy.linalg import solve_toeplitz
from scipy.signal import freqz, lfilter
from signals import make_chord, make_time_axis
from support import read_programme

from codec.analysis.frames import analyse_signal
from smd.dsp.activity import INACTIVE_FRAME, SCORED_FRAME, UNSCORED_FRAME
from smd.dsp.jit import kernel
from smd.dsp.memory import store
from smd.dsp.voicing import (
    compute_pitch_contour,
    compute_speech_merit,
    compute_voicing_parameters,
    compute_voicing_strength,
)
from smd.el_maleh import features as el_maleh
from smd.el_maleh.crossings import (
    compute_lp_crossing_ratio,
    count_higher_order_crossings,
    count_zero_crossings,
)
from smd.fuchs import features as fuchs
from smd.fuchs.long_term import compute_moving_average, compute_moving_variance
from smd.fuchs.plp import compute_plp_cepstra
from smd.inputs import FIRST_ANALYSIS, FRAME

RAMP = (25 - np.arange(25)) / (25 * 26 / 2)  # equation 4


@kernel
def store_cepstra(out, power):
    store(out, 0, compute_plp_cepstra(power))


def compute_naive_lpc(autocorrelation, order):
    return np.r_[1, -solve_toeplitz(autocorrelation[:order], autocorrelation[1 : order + 1])]


def compute_naive_plp(power):
    hz = np.arange(256) * 31.25
    power = power / abs(freqz([1, -0.72], worN=hz, fs=16_000)[1]) ** 2
    loudness = []
    for centre in np.linspace(0, 6 * np.arcsinh(8000 / 600), 21)[1:-1]:
        d = 6 * np.arcsinh(hz / 600) - centre
        weights = 10 ** np.min([0 * d, d + 0.5, -2.5 * (d - 0.5)], axis=0)
        f2 = (600 * np.sinh(centre / 6)) ** 2
        equal_loudness = (f2 / (f2 + 1.6e5)) ** 2 * (f2 + 1.44e6) / (f2 + 9.61e6)
        loudness.append((equal_loudness * np.sum(weights * power, where=weights >= 1e-3)) ** 0.33)
    loudness = [loudness[0], *loudness, loudness[-1]]
    lpc = compute_naive_lpc(np.fft.ifft(loudness + loudness[-2:0:-1]).real, 16)
    return np.fft.irfft(-2 * np.log(abs(np.fft.rfft(lpc, 4096))))[1:17]


@pytest.mark.parametrize("gain", [1, 1e-3])
def test_plp_cepstra_match_naive_reference_at_any_level(gain):
    cepstra = np.empty(16, np.float32)
    for power in analyse_signal(read_programme(3, 7))["power"][5::20]:
        store_cepstra(cepstra, power * np.float32(gain**2))
        assert cepstra == pytest.approx(compute_naive_plp(power), abs=1e-3)


def test_voicing_parameters_and_equation_1():
    frame = np.zeros(1, FRAME)[0]
    frame["pitch_correlation"], frame["pitch_lag"] = (0, 0.6, 0.65), (100, 110, 91)
    frame["tilt_db"], frame["zero_crossings"] = 30, 43
    assert compute_voicing_parameters(frame) == pytest.approx((0.5, 0.2, 1, 0.25), abs=1e-6)
    assert compute_voicing_strength(0.5, 0.2, 1.0, 0.25) == pytest.approx(0.49)


@pytest.mark.parametrize(
    ("step", "contour"),
    [(0, 0), (0.99, 0), (1, 0.5), (1.99, 0.5), (2, 1), (19.9, 1), (20, 0.5), (24.9, 0.5), (25, 0)],
)
def test_pitch_contour_equation_6(step, contour):
    assert (
        compute_pitch_contour(100.0 + step, 100.0)
        == compute_pitch_contour(100.0 - step, 100.0)
        == contour
    )


def test_speech_merit_equation_7():
    assert compute_speech_merit(0.5, 0.8, 0.25, 0.5) == pytest.approx(0.4)
    assert compute_speech_merit(0.49, 0.8, 0.25, 0.5) == pytest.approx(0.15)


def test_moving_statistics_equations_2_to_5_and_8():
    history = np.random.default_rng(0).normal(1, 2, (90, 16)).astype(np.float32)
    ring = np.zeros((25, 16), np.float32)
    for k in range(len(history)):
        ring[k % 25] = history[k]
        recent = history[k::-1][:25]
        window = RAMP[: len(recent)] / RAMP[: len(recent)].sum()
        mean = window @ recent
        variance = np.mean(window @ (recent - mean) ** 2)
        assert compute_moving_variance(ring.ravel(), k) == pytest.approx(variance, abs=1e-5)
        assert compute_moving_average(ring[:, 0].copy(), k) == pytest.approx(mean[0], abs=1e-5)


def test_fuchs_features_match_naive_reference():
    frames = analyse_signal(read_programme(21, 22) + make_chord(1))[2:-1]
    rows, frame_types = fuchs.FuchsFeatures().push(frames)
    assert (frame_types == SCORED_FRAME).all()
    correlation, stability, tilt, crossings = np.transpose(
        [*map(compute_voicing_parameters, frames)]
    )
    voicing = (2 * correlation + stability + tilt + crossings) / 5
    lags = frames["pitch_lag"][:, 1].astype(float)
    contour = np.array([*map(compute_pitch_contour, lags, np.roll(lags, 1), strict=False)])
    merit = np.where(voicing >= 0.5, correlation * contour, (1 - correlation) * (1 - tilt))
    cepstra = np.array([compute_naive_plp(power) for power in frames["power"][:-26:-1]])
    variance = np.mean(RAMP @ (cepstra - RAMP @ cepstra) ** 2)
    expected = [*cepstra[0], voicing[-1], np.log(variance + 1e-4), RAMP @ merit[:-26:-1]]
    assert rows[-1] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("drop_db", "initial_type", "final_type"),
    [
        (10, SCORED_FRAME, SCORED_FRAME),
        (25, UNSCORED_FRAME, SCORED_FRAME),
        (60, INACTIVE_FRAME, INACTIVE_FRAME),
    ],
)
def test_weak_frames_are_scored_one_second_after_level_drop(drop_db, initial_type, final_type):
    samples = make_chord(3) * np.where(make_time_axis(3) < 1, 1, 10 ** (-drop_db / 20))
    frame_types = fuchs.FuchsFeatures().push(analyse_signal(samples))[1]
    assert set(frame_types[66:120]) == {initial_type}
    assert set(frame_types[130:-1]) == {final_type}


def count_naive_crossings(signal, frame=160):
    return np.count_nonzero(np.diff(signal[-frame - 1 :] < 0))


def test_zero_crossings_of_known_signals():
    tone = np.float32(np.sin(2 * np.pi * (np.arange(176) + 0.5) / 16))
    counts = np.empty(6, np.float32)
    count_higher_order_crossings(
        counts, np.float32(np.sin(2 * np.pi * (np.arange(176) + 0.3) / 16))
    )
    assert count_zero_crossings(tone) == 20
    assert counts.tolist() == [20] * 6  # differencing keeps a tone's frequency
    assert compute_lp_crossing_ratio(tone, np.float32([1, 0])) == 1
    assert compute_lp_crossing_ratio(np.zeros(176, np.float32), np.float32([1, -0.9])) == 0


def test_decimation_filter_passband_and_stopband():
    hz, response = freqz(el_maleh.LOW_PASS, fs=16_000)
    gain_db = 20 * np.log10(abs(response))
    assert abs(gain_db[hz <= 3400]).max() < 0.1
    assert gain_db[hz >= 4250].max() < -50


def test_el_maleh_features_match_naive_reference():
    samples = read_programme(4, 6) + np.random.default_rng(0).normal(0, 0.005, 32_000)
    frames = analyse_signal(samples, FIRST_ANALYSIS)  # whose records keep no offset for the coder
    rows, frame_types = el_maleh.ElMalehFeatures().push(frames)
    wideband = np.r_[frames["samples"][0, :128], frames["samples"][:, 128:].ravel()]
    narrowband = np.r_[np.zeros(80), lfilter(el_maleh.LOW_PASS, 1, wideband.astype(float))[::2]]
    assert len(rows) == np.count_nonzero(frame_types == SCORED_FRAME) == 100
    for frame_index, row in enumerate(rows):
        window_samples = narrowband[160 * frame_index :][:240]
        windowed = window_samples * np.hamming(240)
        lpc = compute_naive_lpc(
            np.correlate(windowed, windowed, "full")[239:], 10
        ) * 0.994 ** np.arange(11)
        roots = np.r_[*(np.roots(np.r_[lpc, 0] + sign * np.r_[0, lpc[::-1]]) for sign in (1, -1))]
        lsf = np.sort(np.angle(roots[roots.imag > 1e-6]))
        hoc = [count_naive_crossings(np.diff(window_samples, stages)) for stages in range(1, 7)]
        ratio = min(
            count_naive_crossings(window_samples)
            / count_naive_crossings(lfilter(lpc, 1, window_samples)),
            1,
        )
        actual = {name: row[columns] for name, columns in el_maleh.FEATURE_SETS.items()}
        assert actual["lsf"] == pytest.approx(lsf, abs=2e-3)
        assert actual["dlsf"] == pytest.approx(np.diff(lsf), abs=2e-3)
        assert actual["lsf-hoc"] == pytest.approx([*hoc, *lsf], abs=2e-3)
        assert actual["lsf-zcr"] == pytest.approx([*lsf, ratio], rel=0.05)
