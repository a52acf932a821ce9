"""The stereo and high-band layers, through the public API."""

from itertools import product

import numpy as np
import pytest
import soxr
from scipy.signal import butter, chirp, sosfilt, welch
from support import measure_level_db, measure_snr_db, read_stereo_programme, split_randomly

import codec
from codec.bitstream.accounting import BIT_FIELDS
from codec.deciders.fixed import Forced
from codec.training.metrics import compute_high_band_error_db, compute_stereo_image_error

RATE = 48_000
for_each_framing = pytest.mark.parametrize("low_delay", [False, True], ids=["64ms", "16ms"])
for_each_mode = pytest.mark.parametrize("decider", ["acelp", "mdct"])
VOICE = read_stereo_programme(0.5, 3)[:, 0]
# The DC removal filter shifts the phase of the lowest bass, which would lower the SNR.
MUSIC = sosfilt(
    butter(4, 150, "high", fs=RATE, output="sos"), read_stereo_programme(4.5, 7), axis=0
)


def round_trip(samples, rate=RATE, *arguments, **options):
    return codec.decode(codec.encode(samples, rate, *arguments, **options).data)[0]


def generate_noise(seconds, channels=None, level=0.05):
    shape = (round(seconds * RATE), channels) if channels else round(seconds * RATE)
    return np.random.default_rng(0).normal(0, level, shape)


def measure_spectral_change_db(source, decoded, size=256):
    (hz, reference), (_, actual) = (welch(x, RATE, nperseg=size) for x in (source, decoded))
    return hz, 10 * np.log10(actual / reference)


@pytest.mark.parametrize(
    ("rate", "channels", "expected"),
    [
        (16_000, 1, (1, 8, 16.4)),
        (8_000, 2, (2, 8, 48)),
        (22_050, 1, (1, 12, 24.4)),
        (44_100, 2, (2, 20, 48)),
        (96_000, 6, (2, 20, 48)),
    ],
)
def test_defaults_preserve_source_channels_and_bandwidth(rate, channels, expected):
    samples = soxr.resample(np.tile(read_stereo_programme(4, 8), (2, 3))[:, :channels], RATE, rate)
    encoded = codec.encode(samples, rate)
    summary, (decoded, decoded_rate) = codec.info(encoded.data)[0], codec.decode(encoded.data)
    assert (summary.channels, summary.bandwidth_khz) == expected[:2]
    assert summary.kbps == pytest.approx(expected[2], rel=0.05)
    assert (decoded.shape, decoded_rate) == ((len(samples), 2)[: expected[0]], rate)


def test_options_limit_channels_and_bandwidth():
    decoded = round_trip(generate_noise(1, 2), channels=1, bandwidth_khz=12.5)
    hz, change_db = measure_spectral_change_db(generate_noise(1, 2).mean(axis=1), decoded)
    assert abs(change_db[(hz > 0) & (hz < 12_000)]).max() < 4
    assert change_db[hz > 14_500].max() < -40


@for_each_framing
@pytest.mark.parametrize(("rate", "channels"), [(48_000, 1), (48_000, 2), (44_100, 2), (16_000, 2)])
def test_round_trip_preserves_length_and_alignment(rate, channels, low_delay):
    for frames in (0, 1, 2, 255, 767, 768, 769, 2304, 3071, 3072, 3073, 9000):
        times = np.arange(frames)[:, None] / rate
        samples = np.squeeze(
            0.3 * np.cos(2 * np.pi * times * [700, 1100][:channels]), 1 if channels == 1 else ()
        )
        decoded = round_trip(samples, rate, 96, "mdct", low_delay)
        assert decoded.shape == samples.shape
        assert not frames or measure_snr_db(samples, decoded) > 15


@for_each_framing
@pytest.mark.parametrize("rate", [16_000, 44_100, 48_000])
def test_chunking_does_not_change_bytes_or_samples(rate, low_delay):
    rng = np.random.default_rng(rate)
    samples = soxr.resample(read_stereo_programme(3, 5), RATE, rate)
    encoder, decoder = codec.Encoder(rate, low_delay=low_delay), codec.Decoder()
    data = b"".join([*map(encoder.push, split_randomly(samples, rng)), encoder.flush()])
    assert data == codec.encode(samples, rate, low_delay=low_delay).data
    chunks = [*map(decoder.push, split_randomly(data, rng)), decoder.flush()]
    streamed = np.concatenate([chunk for chunk in chunks if len(chunk)])
    np.testing.assert_array_equal(streamed, codec.decode(data)[0])


@for_each_framing
@pytest.mark.parametrize(("rate", "channels"), [(48_000, 1), (48_000, 2), (44_100, 2), (16_000, 2)])
def test_live_decoder_stays_within_declared_delay(rate, channels, low_delay):
    samples = soxr.resample(read_stereo_programme(0, 5), RATE, rate)[:, :channels]
    encoder = codec.Encoder(rate, low_delay=low_delay)
    decoder = codec.Decoder()
    output_count = 0
    delays = []
    for start in range(0, len(samples), 240):
        output_count += len(decoder.push(encoder.push(samples[start : start + 240])))
        delays.append(start + 240 - output_count)
    assert 0.6 * encoder.delay_samples < max(delays[:-1]) <= encoder.delay_samples


@for_each_framing
@pytest.mark.parametrize("cbr", [False, True])
@pytest.mark.parametrize("kbps", [8, 24, 128])
def test_layers_meet_total_bit_rate_and_log_sums_match(kbps, cbr, low_delay):
    encoded = codec.encode(read_stereo_programme(2, 10), RATE, kbps, low_delay=low_delay, cbr=cbr)
    log, read = encoded.log, codec.info(encoded.data)[1]
    assert 0.85 * kbps < encoded.summary.kbps <= 1.05 * kbps
    assert len(set(log["bits"])) == 1 or not cbr
    assert log["stereo_bits"].sum() > 0
    assert log["high_band_bits"].sum() > 0 or kbps == 8
    np.testing.assert_array_equal(sum(log[field] for field in BIT_FIELDS), log["bits"])
    assert (log["bits"] + log["container_bits"]).sum() == 8 * len(encoded.data)
    for field in (*BIT_FIELDS, "container_bits"):
        np.testing.assert_array_equal(read[field], log[field])


@pytest.mark.parametrize(
    ("samples", "max_kbps"), [(VOICE, 64), (MUSIC, 128)], ids=["speech", "music"]
)
def test_snr_increases_with_bit_rate(samples, max_kbps):
    rates_kbps = [kbps for kbps in (24, 32, 48, 64, 96, 128) if kbps <= max_kbps]
    assert (
        np.diff([measure_snr_db(samples, round_trip(samples, RATE, k)) for k in rates_kbps]).min()
        > 0.7
    )


@for_each_framing
@for_each_mode
@pytest.mark.parametrize(
    ("right_gain", "delay"), [(0, 0), (1, 0), (-1, 0), (-0.5, 0), (0.3, 0), (1, 24), (1, 480)]
)
def test_single_source_keeps_stereo_image(right_gain, delay, decider, low_delay):
    samples = np.c_[VOICE, right_gain * np.roll(VOICE, delay)]
    for stereo in samples, samples[:, ::-1]:
        decoded = round_trip(stereo, RATE, 32, decider, low_delay)
        assert measure_snr_db(stereo, decoded) > 9
        assert compute_stereo_image_error(stereo, decoded) < (0.3 if delay else 0.2)
        for reference, actual in zip(stereo.T, decoded.T, strict=True):
            assert (
                measure_level_db(actual) == pytest.approx(measure_level_db(reference), abs=1)
                or not reference.any()
            )
            assert reference.any() or measure_level_db(actual) < measure_level_db(VOICE) - 35


@for_each_framing
def test_polarity_change_causes_no_click(low_delay):
    left = 0.3 * np.sin(2 * np.pi * 330 * np.arange(2 * RATE) / RATE)
    polarity = np.cos(np.pi * np.clip((np.arange(2 * RATE) - 30_000) / 2000, 0, 1))
    samples = np.c_[left, left * polarity]
    assert abs(round_trip(samples, low_delay=low_delay) - samples)[2000:-2000].max() < 0.03


def test_silent_layer_uses_under_one_percent_of_bits():
    log = codec.encode(np.c_[VOICE, VOICE], RATE, 24).log
    assert log["stereo_bits"].sum() < 0.01 * log["bits"].sum()
    low_passed = soxr.resample(soxr.resample(VOICE, RATE, 14_000), 14_000, RATE)
    log = codec.encode(np.int16(np.round(32767 * low_passed)), RATE, 24).log
    assert log["high_band_bits"].sum() < 0.01 * log["bits"].sum()


@for_each_framing
@for_each_mode
@pytest.mark.parametrize("kbps", [16.4, 64])
def test_noise_spectrum_is_flat_across_crossover(kbps, decider, low_delay):
    hz, change_db = measure_spectral_change_db(
        generate_noise(3), round_trip(generate_noise(3), RATE, kbps, decider, low_delay)
    )
    assert np.ptp(change_db[(hz > 6000) & (hz < 10_000)]) < 3.5
    assert abs(change_db[(hz > 0) & (hz < 19_500)]).max() < 4


@pytest.mark.parametrize("right_gain", [1, 0])
def test_sweep_keeps_snr_across_crossover(right_gain):
    sweep = 0.3 * chirp(np.arange(3 * RATE) / RATE, 5000, 3, 19_000)
    decoded = round_trip(np.c_[sweep, right_gain * sweep])[:, 0]
    for reference, actual in zip(
        sweep.reshape(-1, 960)[1:-1], decoded.reshape(-1, 960)[1:-1], strict=True
    ):
        assert measure_snr_db(reference, actual) > 10


@for_each_framing
def test_mode_switch_does_not_degrade_high_band(low_delay):
    samples = MUSIC[:RATE, :1]
    steady, switching = (
        round_trip(samples, RATE, 32, Forced(pattern), low_delay) for pattern in ([0], [0, 0, 1, 1])
    )
    errors_db = [compute_high_band_error_db(samples, x[:, None]) for x in (steady, switching)]
    assert errors_db[1] < errors_db[0] + 0.25


@for_each_framing
def test_transients_have_no_pre_echo(low_delay):
    samples, starts = generate_noise(2, 2, 1e-5), np.arange(12_000, 90_000, 12_963)
    for start in starts:
        samples[start : start + 1200] += (
            generate_noise(0.025, 2, 0.2) * np.exp(-np.arange(1200) / 180)[:, None]
        )
    decoded = round_trip(samples, RATE, 48, "mdct", low_delay)
    for start in starts:
        attack_db = measure_level_db(samples[start : start + 192])
        assert measure_level_db(decoded[start - 1440 : start - 480]) < attack_db - 40
        assert measure_level_db(decoded[start - 96 : start + 384]) == pytest.approx(
            measure_level_db(samples[start - 96 : start + 384]), abs=3
        )


@pytest.mark.parametrize(("rate", "channels"), [(44_100, 1), (48_000, 1), (44_100, 2), (48_000, 2)])
def test_split_file_concatenates_without_click(rate, channels):
    times = np.arange(2 * rate)[:, None] / rate + [0, 0.0013][:channels]
    chord = 0.04 * sum(
        np.sin(2 * np.pi * hz * k * times) / k for hz in (220, 277, 330) for k in range(1, 7)
    )
    chord = chord[:, 0] if channels == 1 else chord
    unsplit_error = abs(round_trip(chord, rate) - chord)
    for cut in (rate, rate + 1234, rate - 4321):
        near = slice(cut - rate // 100, cut + rate // 100)
        concatenated = np.concatenate(
            [round_trip(chord[:cut], rate), round_trip(chord[cut:], rate)]
        )
        assert abs(concatenated - chord)[near].max() < 4 * unsplit_error[near].max()


@for_each_framing
def test_layers_recover_from_packet_loss_without_overshoot(low_delay):
    sender = codec.PacketSender(RATE, low_delay=low_delay)
    packets = sender.push(MUSIC) + sender.flush()
    receiver = codec.PacketReceiver(RATE, low_delay)
    clean = receiver.push_all(packets)[receiver.delay_samples :]
    assert measure_snr_db(MUSIC, clean[: len(MUSIC)]) > 8
    for lost in range(1, len(packets) // 3, 2):
        corrupted = [b"" if number == lost else packet for number, packet in enumerate(packets)]
        decoded = codec.PacketReceiver(RATE, low_delay).push_all(corrupted)[
            receiver.delay_samples :
        ]
        assert abs(decoded).max() < 2 * abs(MUSIC).max()
        assert measure_snr_db(MUSIC[-RATE:], decoded[len(MUSIC) - RATE : len(MUSIC)]) > 8


def test_receiver_rejects_wrong_framing():
    packet = codec.PacketSender(RATE, low_delay=True).push(MUSIC)[0]
    with pytest.raises(codec.InputError, match="low_delay=True"):
        codec.PacketReceiver(RATE).push(packet)


def test_synthetic_signals_have_bounded_overshoot():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        times = np.arange(RATE // 2)[:, None] / RATE
        hz = 50 * 380 ** rng.random(2) if seed % 2 else np.full(2, 50 * 380 ** rng.random())
        phases = 2 * np.pi * hz * (
            times + rng.choice([0, 0.003]) * np.sin(20 * times)
        ) + rng.uniform(0, 6, 2)
        samples = np.sign(np.sin(phases)) if seed % 5 == 0 else np.sin(phases)
        samples *= (
            (times * rng.choice([0, 7]) % 1 < 0.5)
            * 10 ** rng.uniform(-4, -0.5)
            * rng.choice([1, 1, 0.1], 2)
        )
        options = {"low_delay": rng.random() < 0.5, "cbr": rng.random() < 0.5}
        decoded = round_trip(samples, RATE, rng.choice([8, 13.2, 24, 48, 128]), **options)
        assert abs(decoded).max() < 2.5 * abs(samples).max(), seed


@pytest.mark.parametrize(("stereo", "low_delay"), list(product([False, True], repeat=2)))
def test_bit_error_keeps_live_decoder_peak_bounded(stereo, low_delay):
    rate = RATE if stereo else 16_000
    samples = soxr.resample(read_stereo_programme(2.5, 5)[:, : 1 + stereo], RATE, rate)
    data = codec.encode(0.1 * samples / abs(samples).max(), rate, low_delay=low_delay).data
    for bit in np.random.default_rng(0).integers(8 * 16, 8 * len(data), 30 if stereo else 150):
        corrupted, decoder, output_peak = bytearray(data), codec.Decoder(), 0.0
        corrupted[bit // 8] ^= 1 << bit % 8
        with pytest.raises(codec.InputError):  # noqa: PT012
            for start in range(0, len(data), 100):
                output_peak = abs(decoder.push(corrupted[start : start + 100])).max(
                    initial=output_peak
                )
            decoder.flush()
        assert output_peak < 0.4


@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_mono_downmix_of_antiphase_channels_keeps_high_band(rate):
    left = generate_noise(1)
    decoded = round_trip(np.c_[left, -left], rate, 64, channels=1)
    hz, change_db = measure_spectral_change_db(left, decoded)
    assert abs(change_db[(hz > 0) & (hz < 19_000)]).max() < 3
