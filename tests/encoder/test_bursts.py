"""No signal, setting or loss makes the output much louder than the input."""

from itertools import product

import numpy as np
import pytest
from scipy.signal import chirp
from signals import RATE, make_time_axis, make_vowel, read_sample
from support import measure_level_db, measure_snr_db

import codec

DECIDERS = ("gru", "mdct", "acelp", "closed-loop", "snr-estimate")
# The encoder rejects a trial above 2.05 times the input's peak, since a square wave without its
# upper harmonics comes near 2. The check ignores inaudible amplitudes and cannot see the overlap
# with the next packet, so the output's bound is higher. docs/architecture.md gives both.
MAX_PEAK_RATIO = 2.5


def scale_to_peak(samples, peak):
    return np.float32(samples * peak / abs(samples).max())


def make_sines(seconds, *frequencies_hz):
    return sum(np.sin(2 * np.pi * hz * make_time_axis(seconds)) for hz in frequencies_hz)


def make_siren(seconds, hz, sweeps_per_s):
    modulation = 1 + 0.4 * np.sin(2 * np.pi * sweeps_per_s * make_time_axis(seconds))
    return np.sin(2 * np.pi * np.cumsum(hz * modulation) / RATE)


def encode_and_decode(samples, **options):
    return codec.decode(codec.encode(samples, RATE, **options).data)[0]


@pytest.mark.parametrize(
    ("samples", "kbps", "decider", "low_delay", "cbr"),
    [
        (0.02 * make_sines(0.25, 3000), 8, "mdct", True, True),
        (0.00015 * make_sines(1, 171, 120), 13.2, "gru", True, True),
        (scale_to_peak(make_vowel(2), 0.0003), 16.4, "closed-loop", False, True),
        (0.1 * make_siren(2, 1000, 3), 8, "gru", True, False),
    ],
    ids=["sine", "faint tones", "faint vowel", "make_siren"],
)
def test_burst_regressions(samples, kbps, decider, low_delay, cbr):
    decoded = encode_and_decode(samples, kbps=kbps, decider=decider, low_delay=low_delay, cbr=cbr)
    assert abs(decoded).max() < MAX_PEAK_RATIO * abs(samples).max()
    assert measure_snr_db(samples, decoded) > 3


def test_synthetic_signals_do_not_overshoot_at_any_level_or_setting():
    for seed in range(400):
        rng = np.random.default_rng(seed)
        seconds, hz = rng.uniform(0.25, 0.8), 40 * 140 ** rng.random()
        shapes = (
            make_sines(seconds, hz),
            make_sines(seconds, hz, hz * rng.uniform(0.3, 1))
            * (make_time_axis(seconds) * 7 % 1 < 0.5),
            np.sign(make_sines(seconds, hz)),
            make_siren(seconds, hz, rng.uniform(0.5, 6)),
            make_vowel(seconds),
        )
        samples = scale_to_peak(shapes[seed % 5], 10 ** rng.uniform(-4.3, -0.45))
        samples = np.pad(samples, rng.integers(3000, size=2) * rng.integers(2, size=2))
        decoded = encode_and_decode(
            samples,
            kbps=rng.choice([8, 8, 9.6, 13.2, 16.4, 24.4, 32]),
            decider=str(rng.choice(DECIDERS)),
            low_delay=rng.random() < 0.5,
            cbr=rng.random() < 0.5,
        )
        assert abs(decoded).max() < MAX_PEAK_RATIO * abs(samples).max(), seed


@pytest.mark.parametrize("decider", DECIDERS)
@pytest.mark.parametrize("kbps", [8, 13.2, 32])
def test_signalling_tones_and_sweeps_keep_level_and_snr(kbps, decider):
    keys = [make_sines(0.1, *pair) for pair in product((697, 941), (1209, 1633))]
    dialling = np.concatenate([np.pad(key, (0, 1600)) for key in keys])
    signals = (
        dialling,
        make_sines(0.8, 350, 440),
        make_sines(0.8, 2100),
        chirp(make_time_axis(2), 100, 2, 7000),
    )
    for signal, low_delay, cbr in product(signals, [False, True], [False, True]):
        samples = scale_to_peak(signal, 0.2)
        decoded = encode_and_decode(
            samples, kbps=kbps, decider=decider, low_delay=low_delay, cbr=cbr
        )
        assert measure_snr_db(samples, decoded) > 3
        is_lowest_rate = kbps == 8 and low_delay and cbr  # each tone's start takes several packets
        assert measure_level_db(decoded) == pytest.approx(
            measure_level_db(samples), abs=2.5 + 1.5 * is_lowest_rate
        )


def receive_with_losses(packets, lost, low_delay):
    receiver = codec.PacketReceiver(low_delay=low_delay)
    return receiver.push_all([b"" if n in lost else packet for n, packet in enumerate(packets)])


@pytest.mark.parametrize("low_delay", [False, True])
def test_single_loss_in_vowel_has_no_burst(low_delay):
    sender = codec.PacketSender(RATE, low_delay=low_delay)
    packets = sender.push(scale_to_peak(make_vowel(3), 0.1)) + sender.flush()
    for lost in range(len(packets)):
        assert abs(receive_with_losses(packets, {lost}, low_delay)).max() < 0.2


@pytest.mark.parametrize("low_delay", [False, True])
@pytest.mark.parametrize("name", ["speech_female_en", "speech_male_it", "music_sung"])
def test_real_clips_stay_under_twice_their_peak_with_losses(name, low_delay):
    rng, samples = np.random.default_rng(0), scale_to_peak(read_sample(name), 0.1)
    for kbps, decider in product([8, 24.4], ["gru", "acelp"]):
        sender = codec.PacketSender(RATE, kbps, decider, low_delay)
        packets = sender.push(samples) + sender.flush()
        for _ in range(4):
            lost = set(np.flatnonzero(rng.random(len(packets)) < 0.05))
            assert abs(receive_with_losses(packets, lost, low_delay)).max() < 0.2
