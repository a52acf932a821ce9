"""The packet encoder: both modes, their transitions, rate control and packet loss."""

from itertools import product

import numpy as np
import pytest
from scipy.signal import chirp, lfilter, stft
from signals import RATE, make_chord, make_time_axis, make_vowel, read_sample
from support import make_tone, measure_level_db, measure_snr_db, read_programme

from codec.bitstream.accounting import BIT_FIELDS
from codec.bitstream.framing import Layout, get_delay_samples, get_key_interval, get_packet_samples
from codec.deciders.fixed import Forced
from codec.encoder.packet_encoder import PacketEncoder, Packets
from codec.layers.decoder import PacketDecoder

framings = pytest.mark.parametrize("low_delay", [False, True], ids=["64ms", "16ms"])
modes = pytest.mark.parametrize("is_speech", [True, False], ids=["acelp", "mdct"])
PATTERNS = list(product([True, False], repeat=4))


def encode_samples(samples, is_speech, kbps=16.4, **options):
    encoder = PacketEncoder(Forced(is_speech), kbps=kbps, **options)
    parts = encoder.push(np.float32(samples)), encoder.flush()
    packets = Packets(*map(np.concatenate, zip(*parts, strict=True)))
    return packets._replace(decoded=packets.decoded[: len(samples)])


def decode_packets(packets, low_delay, lost=()):
    sizes = packets.log["bits"] // 8
    is_received = ~np.isin(np.arange(len(sizes)), lost)
    payload = packets.payload[np.repeat(is_received, sizes)]
    samples, log = PacketDecoder(Layout(low_delay)).decode(payload, sizes * is_received)
    return samples[: len(packets.decoded)], log


def measure_block_levels_db(samples, size):
    return np.array(
        [*map(measure_level_db, samples[: len(samples) // size * size].reshape(-1, size))]
    )


def make_white_noise(seconds, level=0.05):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE))


@framings
@pytest.mark.parametrize("cbr", [False, True])
def test_decoder_matches_encoder_for_every_mode_pattern(low_delay, cbr):
    samples = read_programme(4.5, 5.5)
    for pattern in PATTERNS:
        packets = encode_samples(samples, pattern, low_delay=low_delay, cbr=cbr)
        decoded, log = decode_packets(packets, low_delay)
        np.testing.assert_allclose(decoded, packets.decoded, atol=1e-6)
        for field in ("mode", "switched", *BIT_FIELDS):
            np.testing.assert_array_equal(log[field], packets.log[field])
        np.testing.assert_array_equal(sum(log[field] for field in BIT_FIELDS), log["bits"])
        assert log["padding_bits"].min() >= 0
        np.testing.assert_array_equal(log["switched"][1:], np.diff(log["mode"]) != 0)
        np.testing.assert_array_equal(log["transition_bits"] > 0, log["switched"])


@framings
def test_mode_transitions_have_no_click_or_level_dip(low_delay):
    samples, settled = make_chord(1.5), slice(4096, -2048)
    options = {"low_delay": low_delay, "log2_nmrs": np.full(100, -10.0)}  # equal quality

    def measure_max_error_db(decoded):
        return measure_block_levels_db((samples - decoded)[settled], 64).max()

    unswitched_db = max(
        measure_max_error_db(encode_samples(samples, m, **options).decoded) for m in (True, False)
    )
    for pattern in PATTERNS:
        decoded = encode_samples(samples, pattern, **options).decoded
        assert measure_max_error_db(decoded) < unswitched_db + 5
        change_db = measure_block_levels_db(decoded[settled], 128) - measure_block_levels_db(
            samples[settled], 128
        )
        assert abs(change_db).max() < 1.5


@framings
def test_declared_delay_equals_measured_delay(low_delay):
    delay, samples = get_delay_samples(low_delay), read_programme(0, 1)
    assert delay == (384 if low_delay else 1664)
    encoder = PacketEncoder(Forced(False), kbps=16.4, low_delay=low_delay)
    assert len(encoder.push(samples[: delay - 1]).decoded) == 0
    assert len(encoder.push(samples[delay - 1 : delay]).decoded) == get_packet_samples(low_delay)


@framings
def test_mode_switch_in_silence_outputs_no_stale_memory(low_delay):
    samples = np.concatenate([8 * make_vowel(0.6), np.zeros(RATE)])
    count = len(samples) // get_packet_samples(low_delay)
    for first, switch_index in product([True, False], range(count // 3, count, count // 12)):
        pattern = [first] * switch_index + [not first] * 3 + [first] * count
        decoded = encode_samples(samples, pattern, low_delay=low_delay).decoded
        assert measure_block_levels_db(decoded[round(0.8 * RATE) :], 320).max() < -70


@framings
@modes
@pytest.mark.parametrize("kbps", [8, 32])
def test_sweep_does_not_overshoot(low_delay, is_speech, kbps):
    samples = 0.5 * chirp(make_time_axis(10), 50, 10, 7900)
    decoded = encode_samples(samples, is_speech, kbps, low_delay=low_delay).decoded
    assert measure_block_levels_db(decoded, 320).max() < measure_level_db(samples) + 3
    assert measure_snr_db(samples, decoded) > 10


@modes
def test_fast_sweep_at_lowest_cbr(is_speech):
    samples = 0.3 * chirp(make_time_axis(3), 50, 3, 7900)
    decoded = encode_samples(samples, is_speech, 8, low_delay=True, cbr=True).decoded
    assert measure_block_levels_db(decoded, 320).max() < measure_level_db(samples) + 3
    assert measure_snr_db(samples, decoded) > 10


@framings
@modes
def test_harmonic_tones_do_not_overshoot(low_delay, is_speech):
    rng = np.random.default_rng(0)
    for hz in rng.uniform(300, 1200, 12):
        harmonics = np.arange(1, 7500 // hz)
        partials = np.sin(2 * np.pi * hz * np.outer(make_time_axis(1), harmonics))
        samples = 0.1 * partials @ harmonics ** -rng.uniform(1, 3) + make_white_noise(1, 1e-4)
        decoded = encode_samples(samples, is_speech, low_delay=low_delay).decoded
        assert measure_block_levels_db(decoded, 320).max() < measure_level_db(samples) + 3


def test_acelp_snr_is_not_limited_by_gain_quantisation():
    samples = 0.3 * chirp(make_time_axis(3), 200, 3, 3000)
    assert (
        measure_snr_db(samples[RATE:-RATE], encode_samples(samples, True, 32).decoded[RATE:-RATE])
        > 38
    )


def test_acelp_preserves_faint_background_level():
    samples, pause = make_white_noise(3, 1e-3), slice(RATE + 2000, 2 * RATE)
    samples[:RATE] += make_vowel(1)
    decoded = encode_samples(samples, True, 13.2).decoded
    assert measure_level_db(decoded[pause]) == pytest.approx(
        measure_level_db(samples[pause]), abs=1
    )


@pytest.mark.parametrize("silence_samples", range(8224, 9216, 96))
def test_mdct_noise_onset_has_no_spectral_holes(silence_samples):
    samples, onset = (
        np.pad(make_white_noise(0.5), (silence_samples, 0)),
        slice(silence_samples + 256, silence_samples + 768),
    )
    decoded = encode_samples(samples, False, 13.2).decoded
    input_spectrum, output_spectrum = (
        np.mean(abs(stft(x[onset], nperseg=32)[2][1:-1]) ** 2, 1) for x in (samples, decoded)
    )
    assert 10 * np.log10(output_spectrum / input_spectrum).min() > -3


@framings
@modes
@pytest.mark.parametrize("hz", [100, 400, 3000])
def test_steady_tone_level_is_preserved(low_delay, is_speech, hz):
    samples = make_tone(hz=hz, peak=1)
    decoded = encode_samples(samples, is_speech, low_delay=low_delay).decoded
    assert measure_level_db(decoded[4000:-2000]) == pytest.approx(
        measure_level_db(samples), abs=0.3
    )


@framings
@modes
def test_noise_spectrum_is_preserved(low_delay, is_speech):
    samples = make_white_noise(3)
    decoded = encode_samples(samples, is_speech, 9.6, low_delay=low_delay).decoded
    input_spectrum, output_spectrum = (
        np.mean(abs(stft(x, nperseg=64)[2][1:-1]) ** 2, 1) for x in (samples, decoded)
    )
    assert abs(10 * np.log10(output_spectrum / input_spectrum)).max() < 5


@framings
@modes
def test_castanets_have_no_pre_echo(low_delay, is_speech):
    samples, starts = make_white_noise(3, 1e-4), np.arange(4000, 44_000, 4321)
    for start in starts:
        samples[start : start + 400] += make_white_noise(0.025, 0.3) * np.exp(-np.arange(400) / 60)
    decoded = encode_samples(samples, is_speech, low_delay=low_delay).decoded
    for start in starts:  # backward masking covers a few milliseconds
        attack_db = measure_level_db(samples[start : start + 64])
        assert measure_level_db(decoded[start - 480 : start - 160]) < attack_db - 45
        assert measure_level_db(decoded[start - 160 : start - 80]) < attack_db - 20


@framings
@modes
def test_snr_rises_with_rate(low_delay, is_speech):
    samples = read_sample("speech_male_it" if is_speech else "music_cello")[: 4 * RATE]
    snrs_db = [
        encode_samples(samples, is_speech, kbps, low_delay=low_delay).log["snr_db"].mean()
        for kbps in (8, 9.6, 13.2, 16.4, 24.4, 32)
    ]
    assert snrs_db[0] > 7
    assert np.diff(snrs_db).min() > 0.5


def make_hard_signals(seconds):
    rng, count = np.random.default_rng(1), round(seconds * RATE)
    bursts = np.repeat(10 ** rng.uniform(-6, 0, count // 80), 80)
    return {
        "noise": rng.uniform(-1, 1, count),
        "bursts": rng.uniform(-1, 1, count) * bursts,
        "square": np.sign(np.sin(2 * np.pi * 400.3 * make_time_axis(seconds))),
        "crescendo": rng.uniform(-1, 1, count) * np.logspace(-4, 0, count),
        "hops": np.sin(np.cumsum(np.repeat(rng.uniform(0, np.pi, count // 200), 200))),
    }


@framings
@pytest.mark.parametrize("pattern", [[True], [False], [True, False]])
def test_hard_signals_fit_lowest_cbr(low_delay, pattern):
    for samples in make_hard_signals(1).values():
        packets = encode_samples(samples, pattern, 7.5, low_delay=low_delay, cbr=True)
        assert set(packets.log["bits"]) == {120 if low_delay else 480}
        np.testing.assert_allclose(
            decode_packets(packets, low_delay)[0], packets.decoded, atol=1e-5
        )


@framings
@modes
def test_vbr_bounds_size_and_saves_bits_in_silence(low_delay, is_speech):
    for samples in make_hard_signals(8).values():
        assert (
            8 * len(encode_samples(samples, is_speech, 8, low_delay=low_delay).payload)
            < 1.04 * 64_000
        )
    speech = read_sample("speech_female_en")
    assert 8 * len(
        encode_samples(speech, is_speech, 13.2, low_delay=low_delay).payload
    ) == pytest.approx(13_200 * len(speech) / RATE, rel=0.05)
    for floor in (0, 1e-4):
        samples = make_white_noise(10, floor)
        samples[RATE : 2 * RATE] += speech[:RATE]
        assert (
            8 * len(encode_samples(samples, is_speech, 13.2, low_delay=low_delay).payload)
            < 0.45 * 132_000
        )


@framings
@pytest.mark.parametrize("pattern", [[True], [False], [True] * 5 + [False] * 6])
def test_packet_loss_has_no_burst_and_recovers_by_second_key_packet(low_delay, pattern):
    packets = encode_samples(
        read_sample("speech_female_en")[: 3 * RATE], pattern, low_delay=low_delay
    )
    clean, size, interval = (
        packets.decoded,
        get_packet_samples(low_delay),
        get_key_interval(low_delay),
    )
    for lost in range(0, 3 * interval, 3 if low_delay else 1):
        decoded = decode_packets(packets, low_delay, [lost])[0]
        assert abs(decoded).max() < 2.5 * abs(clean).max()
        recovered_start = (lost // interval + 2) * interval * size
        assert measure_snr_db(clean[recovered_start:], decoded[recovered_start:]) > 25


@framings
def test_plc_continues_tone_and_fades_out(low_delay):
    size, packets = (
        get_packet_samples(low_delay),
        encode_samples(make_tone(seconds=3, hz=220), False, low_delay=low_delay),
    )
    decoded = decode_packets(packets, low_delay, range(8192 // size, 1000))[0]
    assert measure_snr_db(packets.decoded[8192:8448], decoded[8192:8448]) > 10
    assert measure_level_db(decoded[-RATE:]) < -60


def test_replayed_log2_nmrs_give_identical_packets():
    first = encode_samples(read_programme(3, 7), [True] * 30 + [False] * 40)
    replayed = encode_samples(
        read_programme(3, 7), [True] * 30 + [False] * 40, 8, log2_nmrs=first.log["coarseness"]
    )
    np.testing.assert_array_equal(replayed.payload, first.payload)


def test_decoder_with_mismatched_state_is_stable_on_tone():
    samples = make_tone(seconds=4, hz=3000)
    packets = encode_samples(samples, True, low_delay=True)
    decoder = PacketDecoder(Layout(low_delay=True))
    decoder.start_at(0, after_noise=True)
    decoded = decoder.decode(packets.payload, packets.log["bits"] // 8)[0]
    assert measure_snr_db(samples[-RATE:], decoded[: len(samples)][-RATE:]) > 15


@modes
def test_faint_rumble_between_words_has_no_dropouts(is_speech):
    for seed in range(6):
        hiss = np.random.default_rng(seed).normal(size=3 * RATE)
        samples = lfilter([1], np.poly([0.98, 0.6]), hiss)
        samples = 1e-3 * samples / samples.std() + make_vowel(3) * (make_time_axis(3) % 0.5 < 0.25)
        decoded = encode_samples(samples, is_speech, 13.2).decoded
        assert (
            measure_block_levels_db(decoded, 512) - measure_block_levels_db(samples, 512)
        ).min() > -15
