"""The per-frame analysis record, and its shared use by the coder and the discriminator."""

import sys

import numpy as np
import pytest
from scipy.signal import lfilter
from signals import RATE, make_time_axis
from support import make_tone, read_programme, split_randomly

from codec.analysis import frames as analysis
from codec.analysis.frames import Analyser, analyse_signal
from codec.analysis.pitch import track_pitch
from codec.deciders.fixed import Forced
from codec.encoder.dtx.comfort_noise import fit_comfort_noise
from codec.encoder.dtx.stationarity import update_spectra
from codec.encoder.mode_decision.closed_loop import measure_trial_distortion
from codec.encoder.packet_encoder import PacketEncoder
from smd.dsp.fft import compute_power_spectrum
from smd.dsp.lpc import compute_lpc
from smd.dsp.lsf import lpc_to_lsf
from smd.inputs import BIN_HZ, FRAME, PRE_EMPHASIS
from smd.registry import load_discriminator


@pytest.mark.parametrize("hz", [55, 80, 123, 220, 400])
def test_pitch_of_harmonic_tone(hz):
    samples = sum(np.sin(2 * np.pi * hz * k * make_time_axis(0.5)) / k for k in range(1, 9)) / 10
    frames = analyse_signal(samples)[4:-1]
    np.testing.assert_allclose(frames["pitch_lag"], RATE / hz, rtol=0.01)
    assert frames["pitch_correlation"].min() > 0.9
    np.testing.assert_allclose(frames["ltp_gain"], 1, atol=0.15)


def test_level_spectrum_tilt_and_crossings_of_tones():
    low, high = (analyse_signal(make_tone(hz=hz))[10] for hz in (500, 5000))
    assert low["level_db"] == pytest.approx(10 * np.log10(0.5**2 / 2), abs=0.05)
    assert [frame["power"].argmax() * BIN_HZ for frame in (low, high)] == [500, 5000]
    assert [low["zero_crossings"], high["zero_crossings"]] == pytest.approx([8, 80], abs=1)
    assert low["tilt_db"] > 40 > -40 > high["tilt_db"]


def test_lp_analysis_recovers_known_filter_despite_dc():
    predictor, excitation = [1, -1.2, 0.8], np.random.default_rng(0).normal(0, 0.01, 4 * RATE)
    samples = lfilter([1], np.convolve(predictor, [1, -PRE_EMPHASIS]), excitation)
    frames = analyse_signal(samples + 0.2)[60:-1]
    np.testing.assert_allclose(frames["lpc"].mean(0), np.pad(predictor, (0, 14)), atol=0.04)
    assert frames["lp_error"].mean() == pytest.approx(0.01**2, rel=0.1)


def test_records_are_independent_of_chunking():
    samples, analyser = read_programme(4, 6), Analyser()
    parts = [analyser.push(chunk) for chunk in split_randomly(samples, np.random.default_rng(0))]
    for field in FRAME.names:
        np.testing.assert_array_equal(
            np.concatenate(parts)[field], analyse_signal(samples)[:-1][field]
        )


# These analyse other signals. The closed loop takes spectra of its trials, and CNG fits LSFs to a
# mean of records. The VAD takes spectra of what the records lack: the side channel, the high band
# and the lowest frequencies.
EXCLUDED_KERNELS = {measure_trial_distortion, fit_comfort_noise, update_spectra}


def find_reachable_kernels(function):
    """The kernels that a kernel calls, directly or not."""
    source = function.py_func
    callees = {
        source.__globals__.get(name)
        for name in source.__code__.co_names
        if hasattr(source.__globals__.get(name), "py_func")
    }
    callees -= EXCLUDED_KERNELS
    return callees.union(*map(find_reachable_kernels, callees))


@pytest.mark.parametrize("decider", ["fuchs", "gru"])
def test_encoder_analyses_input_once(decider):
    """Of the kernels that an encode calls, only the analyser's reaches the analysis stages."""
    called_kernels = set()

    def record_kernels(frame, event, _):
        if event == "call":
            called_kernels.update(
                v
                for name in frame.f_code.co_names
                if hasattr(v := frame.f_globals.get(name), "py_func")
            )

    encoder = PacketEncoder(load_discriminator(decider), kbps=13.2)
    encoder.push(read_programme(0, 1))
    sys.setprofile(record_kernels)
    encoder.push(read_programme(1, 2))
    sys.setprofile(None)
    stages = {compute_lpc, lpc_to_lsf, compute_power_spectrum, track_pitch}
    assert stages <= find_reachable_kernels(analysis._analyse_samples)
    assert len(called_kernels) >= 3
    assert {
        kernel for kernel in called_kernels if stages & {kernel, *find_reachable_kernels(kernel)}
    } == {analysis._analyse_samples}


def test_coder_and_decider_share_records():
    class ZeroingDecider(Forced):
        def decide(self, frames):
            frames["emphasised"] = 0
            return super().decide(frames)

    encoder = PacketEncoder(ZeroingDecider(True), kbps=13.2, low_delay=True)
    assert abs(encoder.push(read_programme(0, 1)).decoded).max() < 1e-3
