"""A soft passage gets the quality that it has alone, and only stationary noise is comfort noise."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.signal import butter, lfilter, resample_poly, sosfilt
from signals import RATE, make_chord, read_sample, scale_to_level
from support import make_tone, measure_level_db, measure_snr_db, read_stereo_programme

import codec

FULL_RATE = 48_000
SETTLING_S = 0.5


def load_speech(level_dbfs, rate=RATE, duration_s=4):
    speech = read_sample("speech_female_en")[: duration_s * RATE]
    return scale_to_level(resample_poly(speech, rate // RATE, 1), level_dbfs)


def encode_and_decode(samples, rate=RATE, **options):
    encoded = codec.encode(samples, rate, **options)
    return codec.decode(encoded.data)[0], encoded.log


def transmit_with_dtx(samples, rate=RATE, low_delay=True, decider="gru"):
    sender = codec.PacketSender(rate, 24.4, decider, low_delay=low_delay, dtx=True)
    packets = sender.push(samples) + sender.flush()
    receiver = codec.PacketReceiver(rate, low_delay=low_delay)
    decoded = np.concatenate([*map(receiver.push, packets), receiver.flush()])
    return decoded[receiver.delay_samples :][: len(samples)], packets


def assert_coded_as_alone(loud, soft, rate):
    alone, alone_log = encode_and_decode(soft, rate)
    joined, joined_log = encode_and_decode(np.concatenate([loud, soft]), rate)
    start = round(SETTLING_S * rate)
    # The DC filter's response to the cut is inaudible, but outlasts the settling time.
    signals = np.stack([soft, alone, joined[len(loud) :]])
    reference, alone, joined = sosfilt(butter(2, 20, "high", fs=rate, output="sos"), signals, 1)
    expected_snr_db = measure_snr_db(reference[start:], alone[start:])
    assert measure_snr_db(reference[start:], joined[start:]) > expected_snr_db - 2
    assert joined_log["bits"][-len(alone_log) :].sum() > 0.8 * alone_log["bits"].sum()


@pytest.mark.parametrize("name", ["music_cello", "music_electronic", "speech_male_it"])
def test_soft_clip_after_loud_speech_is_coded_as_alone(name):
    assert_coded_as_alone(
        load_speech(-16), scale_to_level(read_sample(name)[: 5 * RATE], -56), RATE
    )


def test_soft_stereo_music_after_loud_music_is_coded_as_alone():
    loud, soft = (
        scale_to_level(read_stereo_programme(4, 8), -20),
        scale_to_level(read_stereo_programme(12, 16), -54),
    )
    assert_coded_as_alone(loud, soft, FULL_RATE)


@pytest.mark.parametrize("hz", [35, 55, 7600, 9000, 15_000])
def test_soft_sine_after_speech_is_not_comfort_noise(hz):
    sine = scale_to_level(make_tone(FULL_RATE, 3, hz), -42)
    samples = np.concatenate([load_speech(-20, FULL_RATE), sine])
    assert measure_snr_db(sine, encode_and_decode(samples, FULL_RATE)[0][-len(sine) :]) > 22
    assert measure_snr_db(sine, transmit_with_dtx(samples, FULL_RATE)[0][-len(sine) :]) > 15


@pytest.mark.parametrize("hz", [55, 1000, 9000])
def test_vad_detects_sine_in_side_channel(hz):
    """The main channel holds only noise, so the sine is visible in the side alone."""
    noise = np.random.default_rng(0).normal(0, 10 ** (-55 / 20), 7 * FULL_RATE)
    mid, side = np.pad(load_speech(-20, FULL_RATE), (0, 3 * FULL_RATE)) + noise, 0 * noise
    side[4 * FULL_RATE :] = scale_to_level(make_tone(FULL_RATE, 3, hz), -58)
    decoded, _ = encode_and_decode(np.column_stack([mid + side, mid - side]), FULL_RATE)
    decoded_side, start = (decoded[:, 0] - decoded[:, 1]) / 2, 5 * FULL_RATE
    assert measure_snr_db(side[start:], decoded_side[start:]) > 8


@pytest.mark.parametrize("low_delay", [False, True])
@pytest.mark.parametrize("name", ["music_cello", "speech_male_it"])
def test_dtx_transmits_source_30_db_under_speaker(name, low_delay):
    loud, soft = load_speech(-20), scale_to_level(read_sample(name)[: 5 * RATE], -50)
    decoded, packets = transmit_with_dtx(np.concatenate([loud, soft]), low_delay=low_delay)
    alone, _ = transmit_with_dtx(soft, low_delay=low_delay)
    start = round(SETTLING_S * RATE)
    assert None not in packets[len(packets) // 2 :]
    expected_snr_db = measure_snr_db(soft[start:], alone[start:])
    assert measure_snr_db(soft[start:], decoded[len(loud) + start :]) > expected_snr_db - 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("level_dbfs", [-50, -60, -75])
def test_white_noise_pause_costs_under_1_kbps(level_dbfs, seed):
    samples = scale_to_level(np.random.default_rng(seed).normal(size=24 * RATE), level_dbfs)
    samples[: 4 * RATE] += load_speech(-20)
    log = codec.encode(samples, RATE).log
    assert log["bits"][log["time_s"] >= 5].sum() < 19_000
    packets = transmit_with_dtx(samples)[1]
    assert 8 * sum(map(len, filter(None, packets[5 * len(packets) // 24 :]))) < 19_000


def test_noise_after_soft_passage_becomes_comfort_noise():
    samples = scale_to_level(np.random.default_rng(0).normal(size=12 * RATE), -62)
    samples[: 4 * RATE] += load_speech(-20)
    samples[4 * RATE : 7 * RATE] += scale_to_level(read_sample("music_cello")[: 3 * RATE], -52)
    log = codec.encode(samples, RATE).log
    assert log["bits"][log["time_s"] >= 9][:-1].sum() < 3 * 1000


def measure_octave_levels_db(samples):
    """Shape (octaves, seconds), from 125 Hz to 7 kHz."""
    edges_hz = pairwise([125, 250, 500, 1000, 2000, 4000, 7000])
    bands = [sosfilt(butter(4, band, "band", fs=RATE, output="sos"), samples) for band in edges_hz]
    return 10 * np.log10(np.square(bands).reshape(len(bands), -1, RATE).mean(axis=2))


@pytest.mark.parametrize("dtx", [False, True])
@pytest.mark.parametrize("rumble_gain", [0, 6])
def test_fan_noise_keeps_octave_levels(rumble_gain, dtx):
    """An LP envelope cannot follow the dip between the rumble and the hiss."""
    hiss, rumble = np.random.default_rng(0).normal(size=(2, 12 * RATE))
    hiss = lfilter(*butter(1, 400, "high", fs=RATE), lfilter([1], [1, -0.7], hiss))
    rumble = sosfilt(butter(3, 60, fs=RATE, output="sos"), rumble)
    samples = scale_to_level(hiss / hiss.std() + rumble_gain / 3 * rumble / rumble.std(), -50)
    samples[: 4 * RATE] += load_speech(-20)
    code = (lambda x: transmit_with_dtx(x, low_delay=False)) if dtx else encode_and_decode
    errors_db = measure_octave_levels_db(code(samples)[0]) - measure_octave_levels_db(samples)
    assert abs(errors_db[:, 5:]).max() < 3


def test_comfort_noise_follows_falling_background():
    samples = scale_to_level(np.random.default_rng(0).normal(size=9 * RATE), -52)
    samples[6 * RATE :] *= 0.05
    samples[: 4 * RATE] += load_speech(-20)
    decoded, interval = transmit_with_dtx(samples)[0], slice(round(6.3 * RATE), 7 * RATE)
    assert measure_level_db(decoded[interval]) == pytest.approx(
        measure_level_db(samples[interval]), abs=3
    )


@pytest.mark.parametrize("decider", ["acelp", "mdct"])
def test_coding_noise_falls_after_level_drop(decider):
    """From 8 to 32 ms after a cut, at six offsets in a packet."""
    changes_db = []
    for cut in range(16_384, 17_408, 200):
        samples = scale_to_level(make_chord(2), -20)
        samples[cut:] *= 0.003
        error = np.diff(encode_and_decode(samples, kbps=24.4, decider=decider)[0] - samples)
        before, after = error[cut - 1024 : cut - 512], error[cut + 128 : cut + 512]
        changes_db.append(measure_level_db(after) - measure_level_db(before))
    assert np.mean(changes_db) < -20


def test_end_of_input_is_no_level_drop():
    samples = scale_to_level(make_chord(2), -20)[:30_000]
    bits = codec.encode(samples, RATE, 24.4).log["bits"]
    padded_bits = codec.encode(np.pad(samples, (0, 4096)), RATE, 24.4).log["bits"]
    assert bits.sum() < padded_bits[: len(bits)].sum() - 200


def test_dtx_limits_rate_of_non_stationary_background():
    rng = np.random.default_rng(0)
    envelope = np.repeat(rng.lognormal(0, 1.2, 120), RATE // 10)
    samples = scale_to_level(envelope * rng.normal(size=len(envelope)), -60)
    samples[: 4 * RATE] += load_speech(-20)
    _, packets = transmit_with_dtx(samples, decider="acelp")  # music would keep its rate
    sizes = [len(packet or b"") for packet in packets[313:]]
    assert 0.1 < 8 * np.mean(sizes) / 16 / 24.4 < 0.4
