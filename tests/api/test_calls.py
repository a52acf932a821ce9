"""PacketSender and PacketReceiver: packet loss, FEC, DTX and rate changes."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter, welch
from signals import RATE, make_chord, make_time_axis, read_sample
from support import (
    measure_level_db,
    measure_snr_db,
    read_programme,
    read_stereo_programme,
    split_randomly,
)

import codec
from codec.api.loss_simulation import draw_loss_pattern
from codec.bitstream.accounting import BIT_FIELDS
from codec.deciders.fixed import Forced

PACKET_SAMPLES = 256
FRAMINGS = pytest.mark.parametrize("low_delay", [False, True], ids=["64ms", "16ms"])


def send_samples(samples, kbps=24.4, decider="gru", low_delay=True, rate=RATE, **options):
    sender = codec.PacketSender(rate, kbps, decider, low_delay, **options)
    return sender.push(samples) + sender.flush()


def receive_packets(packets, lost=(), use_fec=False, low_delay=True, rate=RATE):
    receiver = codec.PacketReceiver(rate, low_delay)
    received = [None if index in lost else packet for index, packet in enumerate(packets)]
    next_packets = [*received[1:], None] if use_fec else [None] * len(received)
    blocks = [
        receiver.push(packet, following=next_packet)
        for packet, next_packet in zip(received, next_packets, strict=True)
    ]
    return np.concatenate(blocks)[receiver.delay_samples :]


def measure_kbps(packets, packet_ms=16):
    return 8 * sum(len(packet or b"") for packet in packets) / len(packets) / packet_ms


def get_packet_slice(first, count=1):
    return slice(first * PACKET_SAMPLES, (first + count) * PACKET_SAMPLES)


def find_loudest_packets(samples, count):
    levels = [
        measure_level_db(samples[get_packet_slice(n - 1, 6)])
        for n in range(8, len(samples) // PACKET_SAMPLES - 16, 8)
    ]
    return 8 + 8 * np.argsort(levels)[-count:]


@cache
def read_speech():
    return read_programme(0, 4)


def make_speech_with_pause(noise_db=-60, rate=RATE, channels=1, pole=0.8):
    """Speech for 2 s, background noise alone for 6 s, and speech again."""
    speech = read_speech()[: 2 * RATE] if rate == RATE else read_stereo_programme(0, 2)[:, 0]
    speech = np.concatenate([speech, np.zeros(6 * rate), speech])
    noise = lfilter([1], [1, -pole], np.random.default_rng(0).normal(size=(channels, len(speech))))
    return np.float32(speech + noise / noise.std() * 10 ** (noise_db / 20)).T.squeeze().copy()


def measure_band_levels_db(samples, rate=RATE):
    hz, power = welch(samples, rate, nperseg=rate // 50, axis=0)
    edges = [edge for edge in (100, 500, 1500, 3500, 7000, 11_000, 16_000) if edge < rate / 2]
    return 10 * np.log10(np.add.reduceat(power, np.searchsorted(hz, edges))[:-1].T)


@pytest.mark.parametrize("decider", ["acelp", "mdct"])
def test_receiver_starts_at_any_packet(decider):
    packets = send_samples(read_speech(), decider=decider)
    expected = receive_packets(packets)
    for first in find_loudest_packets(read_speech(), 8):
        actual = receive_packets(packets[first:])
        assert (
            measure_level_db(actual[get_packet_slice(0)])
            > measure_level_db(expected[get_packet_slice(first)]) - 15
        )
        assert (
            measure_snr_db(
                expected[get_packet_slice(first + 12, 4)], actual[get_packet_slice(12, 4)]
            )
            > 6
        )  # its noise filling differs


@pytest.mark.parametrize("decider", ["acelp", "mdct"])
def test_loss_error_decays_within_250_ms(decider):
    samples = np.concatenate([read_speech()[: 2 * RATE], make_chord(2)])
    packets = send_samples(samples, decider=decider)
    expected = receive_packets(packets)
    for index in *find_loudest_packets(samples[: 2 * RATE], 5), 150, 200:
        after = get_packet_slice(index + 16, 8)
        assert measure_snr_db(expected[after], receive_packets(packets, [index])[after]) > 25


@pytest.mark.parametrize(("decider", "hz"), [("acelp", [125]), ("mdct", [220, 590])])
def test_plc_continues_stationary_signal_in_phase(decider, hz):
    samples = np.float32(
        sum(0.05 / k * np.sin(2 * np.pi * f * k * make_time_axis(1)) for f in hz for k in (1, 2, 3))
    )
    decoded = receive_packets(send_samples(samples, 32, decider), [30])
    assert measure_snr_db(samples[get_packet_slice(30, 2)], decoded[get_packet_slice(30, 2)]) > 10


@FRAMINGS
@pytest.mark.parametrize("first_mode", [True, False], ids=["to-mdct", "to-acelp"])
@pytest.mark.parametrize("offset", [-1, 0, 1], ids=["before", "on", "after"])
@pytest.mark.parametrize("expected_loss", [0, 0.5])
def test_plc_at_mode_switch_preserves_level(low_delay, first_mode, offset, expected_loss):
    size = PACKET_SAMPLES if low_delay else 4 * PACKET_SAMPLES
    samples = np.float32(
        sum(0.05 / k * np.sin(2 * np.pi * 140 * k * make_time_axis(1.6)) for k in range(1, 20))
    )
    decider = Forced([first_mode] * 12 + [not first_mode] * 100)
    packets = send_samples(samples, 24.4, decider, low_delay, expected_loss=expected_loss)
    decoded = receive_packets(packets, [12 + offset], True, low_delay)
    levels_db = [
        measure_level_db(decoded[get_packet_slice(n)])
        for n in range(8 * size // PACKET_SAMPLES, 22 * size // PACKET_SAMPLES)
    ]
    assert (
        measure_level_db(samples) - 12
        < min(levels_db)
        < max(levels_db)
        < measure_level_db(samples) + 3
    )
    assert measure_snr_db(samples[20 * size : 24 * size], decoded[20 * size : 24 * size]) > 12


@pytest.mark.parametrize("cbr", [False, True])
@pytest.mark.parametrize("decider", ["acelp", "mdct"])
def test_fec_recovers_lost_packet_within_bit_rate(decider, cbr):
    samples = read_sample("speech_male_it" if decider == "acelp" else "music_cello")[: 8 * RATE]
    packets = send_samples(samples, 32, decider, expected_loss=0.2, cbr=cbr)
    assert measure_kbps(packets) < 32 * 1.05
    assert not cbr or {len(packet) for packet in packets} == {64}
    lost, expected = range(20, 240, 10), receive_packets(packets)
    gaps = np.concatenate([np.arange(len(expected))[get_packet_slice(index)] for index in lost])
    concealed, recovered = (receive_packets(packets, lost, use_fec) for use_fec in (False, True))
    assert measure_snr_db(expected[gaps], recovered[gaps]) > max(
        measure_snr_db(expected[gaps], concealed[gaps]) + 5, 8
    )


def test_following_packet_without_fec_is_ignored():
    packets = send_samples(read_speech())
    np.testing.assert_array_equal(
        receive_packets(packets, [40, 90], True), receive_packets(packets, [40, 90])
    )


def test_plc_preserves_stereo_image_and_high_band():
    samples = read_stereo_programme(4.2, 7.2)
    packets = send_samples(samples, 64, rate=48_000)
    lost = set(np.flatnonzero(draw_loss_pattern(len(packets), 0.1)).tolist())
    decoded = receive_packets(packets, lost, rate=48_000)[: len(samples)]
    for weights in [1, 1], [1, -1]:
        difference_db = measure_band_levels_db(decoded @ weights, 48_000) - measure_band_levels_db(
            samples @ weights, 48_000
        )
        assert abs(difference_db).max() < 3


@FRAMINGS
def test_file_with_expected_loss_has_fec(low_delay):
    encoded = codec.encode(read_speech(), RATE, 24.4, low_delay=low_delay, expected_loss=0.1)
    log = codec.info(encoded.data)[1]
    assert log["redundancy_bits"].sum() > 0.2 * log["bits"].sum()
    for field in BIT_FIELDS:
        np.testing.assert_array_equal(log[field], encoded.log[field])
    without_fec = codec.encode(read_speech(), RATE, 24.4, low_delay=low_delay)
    assert not without_fec.log["redundancy_bits"].any()
    lossy, unprotected = (
        codec.decode(each.data, packet_loss=0.1)[0] for each in (encoded, without_fec)
    )
    assert measure_snr_db(read_speech(), lossy) > measure_snr_db(read_speech(), unprotected) + 4
    decoder = codec.Decoder(packet_loss=0.1)
    blocks = [*map(decoder.push, split_randomly(encoded.data, np.random.default_rng(0)))]
    np.testing.assert_array_equal(np.concatenate([*blocks, decoder.flush()]), lossy)


@pytest.mark.parametrize(("rate", "channels"), [(RATE, 1), (48_000, 2)])
@pytest.mark.parametrize(("transport", "max_kbps"), [("file", 3), ("call", 6), ("dtx", 1)])
def test_cng_has_low_rate_and_matching_spectrum(transport, max_kbps, rate, channels):
    samples, pause = make_speech_with_pause(-60, rate, channels), slice(3 * rate, 7 * rate)
    if transport == "file":
        encoded = codec.encode(samples, rate)
        decoded, kbps = codec.decode(encoded.data)[0], encoded.log["bits"][47:110].mean() / 64
    else:
        packets = send_samples(samples, None, rate=rate, dtx=transport == "dtx")
        decoded, kbps = receive_packets(packets, rate=rate), measure_kbps(packets[188:438])
        assert (None in packets) == (transport == "dtx")
    assert kbps < max_kbps
    assert (
        abs(
            measure_band_levels_db(decoded[pause], rate)
            - measure_band_levels_db(samples[pause], rate)
        ).max()
        < 2
    )


def test_vad_detects_louder_stationary_noise():
    log = codec.encode(make_speech_with_pause(-48), RATE).log
    assert log["bits"][47:110].mean() / 64 < 3


def test_bits_saved_by_cng_go_to_speech():
    log = codec.encode(make_speech_with_pause(), RATE, 13.2).log
    assert log["bits"][log["time_s"] > 8].mean() / 64 > 1.2 * 13.2


def test_vad_keeps_quiet_music_passage_active():
    music = read_sample("music_cello")[: 4 * RATE]
    samples = np.concatenate([music / abs(music).max(), music / abs(music).max() / 100])
    for decoded in (
        codec.decode(codec.encode(samples, RATE, 32).data)[0],
        receive_packets(send_samples(samples, 32, dtx=True)),
    ):
        assert measure_snr_db(samples[5 * RATE :], decoded[5 * RATE : 8 * RATE]) > 12


@pytest.mark.parametrize("decider", ["acelp", "mdct"])
@pytest.mark.parametrize("delay", range(0, PACKET_SAMPLES, 64))
def test_dtx_preserves_onset(decider, delay):
    samples, onset = make_speech_with_pause(-50)[: 6 * RATE], 5 * RATE + delay
    samples[onset : onset + RATE // 2] += make_chord(0.5)
    packets = send_samples(samples, decider=decider, dtx=True)
    assert packets[onset // PACKET_SAMPLES - 8 : onset // PACKET_SAMPLES].count(None) >= 5
    start = slice(onset, onset + PACKET_SAMPLES)
    assert measure_snr_db(samples[start], receive_packets(packets)[start]) > 10


def test_dtx_digital_silence_has_low_rate_and_stays_silent():
    packets = send_samples(
        np.concatenate([read_speech()[:RATE], np.zeros(3 * RATE, "f")]), dtx=True
    )
    assert measure_kbps(packets[100:]) < 0.5
    assert abs(receive_packets(packets)[2 * RATE :]).max() < 1e-6


@pytest.mark.parametrize("cbr", [False, True])
@pytest.mark.parametrize("start_s", [0, 5], ids=["speech", "music"])
def test_kbps_setter_changes_bit_rate(cbr, start_s):
    samples, packets = read_programme(start_s, start_s + 4.5), []
    sender = codec.PacketSender(RATE, 32, low_delay=True, cbr=cbr)
    for kbps, chunk in zip([32, 12, 48], np.split(samples, 3), strict=True):
        sender.kbps = kbps
        packets += (new_packets := sender.push(chunk))
        assert sender.kbps == kbps
        assert measure_kbps(new_packets) == pytest.approx(kbps, rel=0.01 if cbr else 0.3)
    decoded = receive_packets(packets)
    for change_index in len(samples) // 3, 2 * len(samples) // 3:
        around = slice(change_index - 1024, change_index + 1024)
        assert measure_snr_db(samples[around], decoded[around]) > 5


def test_expected_loss_setter_switches_fec():
    sender = codec.PacketSender(RATE, 24.4, low_delay=True, keep_log=True)
    for expected_loss, chunk in zip(
        [0, 0.1, 0], np.split(read_speech()[: 3 * RATE], 3), strict=True
    ):
        sender.expected_loss = expected_loss
        sender.push(chunk)
        assert sender.take_log()["redundancy_bits"][1:].any() == (expected_loss > 0)


def test_setting_same_values_changes_no_packet():
    sender, packets = codec.PacketSender(RATE, 24.4, low_delay=True, expected_loss=0.1), []
    for chunk in split_randomly(read_speech(), np.random.default_rng(0)):
        sender.kbps, sender.expected_loss = 24.4, 0.1
        packets += sender.push(chunk)
    assert packets + sender.flush() == send_samples(read_speech(), expected_loss=0.1)


@pytest.mark.parametrize(
    ("name", "value"), [("kbps", 24_400), ("kbps", "8"), ("expected_loss", 10)]
)
def test_setter_rejects_invalid_value(name, value):
    sender = codec.PacketSender(RATE, 16.4)
    with pytest.raises(codec.InputError):
        setattr(sender, name, value)
    assert (sender.kbps, sender.expected_loss) == (16.4, 0)


def test_file_encoder_rejects_setters_and_dtx():
    with pytest.raises(codec.InputError, match="only a PacketSender"):
        codec.Encoder(RATE).kbps = 13.2
    with pytest.raises(codec.InputError, match="unknown option"):
        codec.Encoder(RATE, dtx=True)


def test_push_loads_no_kernel():
    script = """
import gc, numba, numpy as np, codec

def count_loaded():
    kind = numba.core.dispatcher.Dispatcher
    return sum(len(each.overloads) for each in gc.get_objects() if isinstance(each, kind))

for rate, shape, kind in (16_000, (160,), "f"), (44_100, (441, 2), "h"), (48_000, (480, 6), "d"):
    sender = codec.PacketSender(rate, low_delay=True, expected_loss=0.1, dtx=True)
    receiver, before = codec.PacketReceiver(rate, low_delay=True), count_loaded()
    for number in range(40):
        for packet in sender.push(np.random.default_rng(number).normal(0, 9, shape).astype(kind)):
            receiver.push(None if number == 20 else packet, following=packet)
    sender.flush(), receiver.flush()
    print(count_loaded() - before, end="")
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "000"


@pytest.mark.parametrize("kbps", [8, 9.6, 12])
def test_smallest_stereo_packets_include_core(kbps):
    samples = read_stereo_programme(12, 15)
    sender = codec.PacketSender(48_000, kbps, low_delay=True, cbr=True, keep_log=True)
    decoded = receive_packets(sender.push(samples), rate=48_000)
    assert sender.take_log()["envelope_bits"].all()  # a NO_DATA packet has none
    assert measure_level_db(decoded) > measure_level_db(samples) - 6


def test_tone_onset_after_loss_has_no_overshoot():
    for hz in np.random.default_rng(0).uniform(100, 7000, 20):
        samples = np.float32(
            0.2 * np.sin(2 * np.pi * hz * make_time_axis(0.8)) * (make_time_axis(0.8) % 0.48 < 0.3)
        )
        assert abs(receive_packets(send_samples(samples, decider="acelp"), [29])).max() < 2.5 * 0.2


def test_dtx_preserves_quiet_music():
    music = read_sample("music_cello")[: 3 * RATE]
    music *= 10 ** (-55 / 20) / music.std()
    assert measure_snr_db(music, receive_packets(send_samples(music, dtx=True))[: len(music)]) > 10


def test_tone_at_lowest_cbr_has_no_overshoot():
    for hz in np.random.default_rng(0).uniform(4000, 7000, 40):
        samples = np.float32(0.2 * np.sin(2 * np.pi * hz * make_time_axis(0.2)))
        assert abs(receive_packets(send_samples(samples, 8, cbr=True))).max() < 2.5 * 0.2
