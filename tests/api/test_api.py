import warnings
from itertools import product

import numpy as np
import pytest
from support import (
    SAMPLES,
    make_tone,
    measure_level_db,
    measure_snr_db,
    read_programme,
    split_randomly,
)

import codec
from codec.bitstream.accounting import BIT_FIELDS
from codec.deciders.fixed import Forced
from codec.encoder.mode_decision.registry import DECIDERS
from smd.registry import DISCRIMINATORS

FRAMINGS = pytest.mark.parametrize("low_delay", [False, True])


@FRAMINGS
def test_encode_switches_at_programme_boundaries(low_delay):
    log = codec.encode(read_programme(), 16_000, low_delay=low_delay).log
    is_speech = log["mode"] == "acelp"
    is_steady = (log["time_s"] % 5 > 0.75) & (log["time_s"] % 5 < 4.9)
    assert np.mean(is_speech[is_steady] == (log["time_s"][is_steady] // 5 % 2 == 0)) > 0.98
    assert 5 <= log["switched"].sum() <= 9


@pytest.mark.parametrize("decider", DECIDERS)
def test_log_and_info_account_for_all_bits(decider):
    samples = read_programme(4.5, 5.6)
    for kbps, low_delay, cbr in product([8, 13.2, 32], [False, True], [False, True]):
        encoded = codec.encode(samples, 16_000, kbps, decider, low_delay, cbr=cbr)
        decoded, rate = codec.decode(encoded.data)
        assert (len(decoded), rate) == (len(samples), 16_000)
        assert measure_snr_db(samples, decoded) > 2
        log = encoded.log
        assert np.array_equal(sum(log[name] for name in BIT_FIELDS), log["bits"])
        assert log["bits"].sum() + log["container_bits"].sum() == 8 * len(encoded.data)
        assert not cbr or len(set(log["bits"])) == 1
        summary, recovered = codec.info(encoded.data)
        assert summary == encoded.summary
        for name in "time_s", "mode", "switched", "bits", "container_bits", *BIT_FIELDS:
            assert np.array_equal(recovered[name], log[name])


@FRAMINGS
@pytest.mark.parametrize("cbr", [False, True])
def test_encode_meets_target_bit_rate(low_delay, cbr):
    for kbps in 8, 16.4, 32:
        encoded = codec.encode(read_programme(1, 9), 16_000, kbps, low_delay=low_delay, cbr=cbr)
        assert 0.85 * kbps < len(encoded.data) / 1000 <= (1.01 if cbr else 1.05) * kbps


@FRAMINGS
@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100, 192_000])
def test_decode_preserves_length(rate, low_delay):
    boundary_lengths = [rate * 1024 // 16_000 + step for step in (-1, 0, 1, 2)]
    for length in 0, 1, 2, 255, 256, 257, 1023, 1024, 1025, 8192, *boundary_lengths:
        encoded = codec.encode(np.full(length, 0.1), rate, low_delay=low_delay)
        decoded, decoded_rate = codec.decode(encoded.data)
        assert (len(decoded), decoded_rate) == (length, rate)
        decisions = codec.classify(np.zeros(length), rate, low_delay=low_delay).cues
        assert 0 <= len(encoded.log) - len(decisions) <= (rate > 16_000)  # the layers' delay


@FRAMINGS
@pytest.mark.parametrize("decider", ["acelp", "mdct"])
def test_decode_preserves_impulses_at_both_ends(decider, low_delay):
    for length in 255, 256, 257, 1023, 1024, 1025:
        samples = np.zeros(length)
        samples[[8, -9]] = 0.5
        decoded, _ = codec.decode(codec.encode(samples, 16_000, 32, decider, low_delay).data)
        assert (decoded[:100].argmax(), decoded[::-1][:100].argmax()) == (8, 8)
        assert min(decoded[[8, -9]]) > 0.1


@pytest.mark.parametrize("rate", [8_000, 44_100])
def test_resampled_output_is_time_aligned(rate):
    samples = make_tone(rate, hz=313) * np.hanning(rate)
    assert (
        measure_snr_db(samples, codec.decode(codec.encode(samples, rate, 32, "mdct").data)[0]) > 20
    )


@pytest.mark.parametrize("seed", range(12))
def test_streaming_matches_whole_array_api(seed):
    rng = np.random.default_rng(seed)
    rate, channels = int(rng.choice([16_000, 16_000, 8_000, 44_100])), rng.integers(1, 3)
    samples = np.c_[read_programme(3, 8), read_programme(13, 18)][: rng.integers(80_000), :channels]
    decider_options = {"decider": DISCRIMINATORS[seed % 3], "low_delay": seed % 2 == 1}
    encoder_options = {**decider_options, "kbps": rng.uniform(8, 32), "cbr": rng.random() < 0.3}
    expected = codec.encode(samples, rate, **encoder_options)
    decoded, _ = codec.decode(expected.data)
    cues = codec.classify(samples, rate, **decider_options).cues
    assert np.array_equal(cues["is_speech"], expected.log["mode"][: len(cues)] == "acelp")

    encoder, decoder = codec.Encoder(rate, keep_log=True, **encoder_options), codec.Decoder()
    classifier = codec.Classifier(rate, **decider_options)
    for _ in range(2):
        data = b"".join([*map(encoder.push, split_randomly(samples, rng)), encoder.flush()])
        assert data == expected.data
        assert np.array_equal(encoder.take_log(), expected.log)
        blocks = [*map(decoder.push, split_randomly(data, rng)), decoder.flush()]
        assert np.array_equal(np.concatenate([decoded[:0], *filter(len, blocks)]), decoded)
        decisions = [*map(classifier.push, split_randomly(samples, rng)), classifier.flush()]
        assert np.array_equal(np.concatenate(decisions), cues)
        for stream in encoder, decoder, classifier:
            with pytest.raises(codec.InputError, match="reset"):
                stream.flush()
            stream.reset()


@pytest.mark.parametrize("size", [1, 160, 4097])
def test_push_copies_reused_input_buffer(size):
    noise = np.random.default_rng(0).normal(0, 0.1, 4097 * 2 // size * size).astype("f")
    encoder = codec.Encoder(16_000)
    classifier = codec.Classifier(16_000)
    buffer = np.empty(size, "f")
    data, decisions = [], []
    for buffer[:] in noise.reshape(-1, size):
        data.append(encoder.push(buffer))
        decisions += classifier.push(buffer).tolist()
    assert b"".join(data) + encoder.flush() == codec.encode(noise, 16_000).data
    assert decisions + classifier.flush().tolist() == codec.classify(noise, 16_000).cues.tolist()


@FRAMINGS
@pytest.mark.parametrize("rate", [16_000, 48_000])
def test_delay_samples_bounds_end_to_end_delay(rate, low_delay):
    encoder, decoder = codec.Encoder(rate, low_delay=low_delay), codec.Decoder()
    classifier, delays, decision_count = codec.Classifier(rate, low_delay=low_delay), [], 0
    for chunk in np.outer(make_tone(rate), [1, 1]).reshape(-1, 16, 2):
        decoder.push(encoder.push(chunk))
        delays.append(encoder.intake.frames - decoder.frames)
        decision_count += len(classifier.push(chunk))
        assert (
            encoder.intake.frames
            < decision_count * classifier.decision_s * rate + classifier.delay_samples - 0.5
        )
    assert max(delays) < encoder.delay_samples
    if rate == 16_000:
        assert max(delays) + 16 == encoder.delay_samples == (448 if low_delay else 2176)
        assert codec.Encoder(rate, low_delay=low_delay).delay_samples == (
            384 if low_delay else 1664
        )


def test_encode_accepts_soundfile_dtypes_and_layouts():
    samples = read_programme(5, 6)
    int16 = (samples * 2**15).astype(np.int16)
    read_only = np.frombuffer(samples.tobytes(), np.float32)
    expected = codec.encode(samples, 16_000).data
    for equivalent in (
        int16,
        int16.astype(">i2"),
        int16.astype(np.int32) << 16,
        samples.astype(float),
        samples.tolist(),
        samples[:, None],
        np.repeat(samples, 2)[::2],
        np.array([int16, int16]).T,
        read_only,
    ):
        assert codec.encode(equivalent, 16_000, channels=1).data == expected
    assert (
        codec.encode(np.full(99, 192, np.uint8), 8_000).data == codec.encode([0.5] * 99, 8_000).data
    )


@pytest.mark.parametrize("decider", ["acelp", "mdct"])
def test_encode_clips_beyond_full_scale(decider):
    for samples in (
        make_tone(peak=1),
        np.sign(make_tone()),
        make_tone(peak=1.5),
        make_tone(peak=1e30),
    ):
        with warnings.catch_warnings(action="error"):
            encoded = codec.encode(samples, 16_000, 24, decider)
            decoded, _ = codec.decode(encoded.data)
        assert encoded.clipped_samples == np.sum(np.abs(samples) > 1)
        assert np.abs(decoded).max() <= 1
        assert measure_snr_db(samples.clip(-1, 1), decoded) > 10


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"samples": np.zeros((2, 100_000))}, r"\(frames, channels\).*not \(2, 100000\)"),
        ({"samples": np.zeros((4, 2, 2))}, "shape"),
        ({"samples": np.zeros(4, complex)}, "complex"),
        ({"samples": [1, 2, 3]}, "int64"),
        ({"samples": "speech.wav"}, "shape"),
        ({"samples": np.r_[np.zeros(70_000), np.nan]}, "sample 70000 .* NaN"),
        ({"rate": 16}, "sample rate"),
        ({"rate": 16_000.5}, "an integer"),
        ({"kbps": 13_200}, "did you mean 13.2"),
        ({"kbps": np.nan}, "8 to 128"),
        ({"channels": 6}, "1, 2 or None"),
        ({"bandwidth_khz": 12_000}, "8 to 20 kHz"),
        ({"decider": "fuch"}, "neither a label file nor a decider .*fuchs"),
        ({"decider": 3}, "an object with"),
        ({"decider": "mdct", "model": "x.npz"}, "model option applies only"),
        ({"decider": "fuchs", "stability": 1}, "stability option applies only"),
        ({"decider": "closed-loop", "switch_penalty_db": np.nan}, "penalty must be"),
    ],
)
def test_encode_error_names_invalid_argument(overrides, message):
    with pytest.raises(codec.InputError, match=message):
        codec.encode(**{"samples": np.zeros(100), "rate": 16_000, **overrides})


class LevelDecider:
    def __init__(self, extra_count=0):
        self.extra_count = extra_count

    def reset(self, frames_per_decision):
        self.step = frames_per_decision

    def decide(self, frames):
        level = np.append(frames["level_db"][:: self.step], np.zeros(self.extra_count))
        return np.rec.fromarrays([level > -40, level], names="is_speech,level_db")


def test_encode_accepts_custom_forced_and_label_deciders():
    samples = np.r_[np.zeros(2048), make_tone()[:2048]]
    log = codec.encode(samples, 16_000, decider=LevelDecider()).log
    assert log["mode"].tolist() == ["mdct", "mdct", "acelp", "acelp"]
    assert log["level_db"][-1] == pytest.approx(-9, abs=0.5)
    with pytest.raises(codec.InputError, match="must return 0 decisions"):
        codec.encode(samples, 16_000, decider=LevelDecider(extra_count=1))
    assert codec.encode(samples, 16_000, decider=Forced([1, 0])).summary.switches == 3

    log = codec.encode(read_programme(0, 12), 16_000, decider=SAMPLES / "programme.txt").log
    assert log["time_s"][log["switched"]].tolist() == [4.992, 9.984]
    classification = codec.classify(read_programme(3, 12), 16_000)
    log = codec.encode(read_programme(3, 12), 16_000, decider=classification.segments).log
    assert np.array_equal(log["mode"] == "acelp", classification.is_speech)
    with pytest.raises(codec.InputError, match="only while coding"):
        codec.classify(samples, 16_000, "closed-loop")


def test_switch_penalty_and_stability_reduce_switches():
    def count_switches(samples, **options):
        return codec.encode(samples, 16_000, **options).summary.switches

    clip = read_programme(3, 8)
    assert count_switches(clip, decider="closed-loop") > 0
    assert count_switches(clip, decider="closed-loop", switch_penalty_db=1000) == 0
    alternating = np.c_[
        read_programme(1, 4).reshape(-1, 4000), read_programme(6, 9).reshape(-1, 4000)
    ].ravel()
    assert count_switches(alternating, stability=1) < count_switches(alternating, stability=0)


@FRAMINGS
def test_receiver_conceals_loss_and_reconverges(low_delay):
    sender = codec.PacketSender(16_000, low_delay=low_delay)
    packets = sender.push(read_programme(5, 9)) + sender.flush()
    receiver = codec.PacketReceiver(16_000, low_delay)
    clean = np.concatenate([*map(receiver.push, packets)])
    assert measure_snr_db(read_programme(5, 9), clean[:64_000]) > 8
    receiver.reset()
    size = len(clean) // len(packets)
    packets[20_480 // size] = None
    lossy = np.concatenate([*map(receiver.push, packets)])
    assert np.array_equal(lossy[:20_480], clean[:20_480])
    gap = slice(20_480, 20_480 + size)
    assert -15 < measure_level_db(lossy[gap]) - measure_level_db(clean[gap]) < 3
    assert measure_snr_db(clean[36_480:], lossy[36_480:]) > 15


@FRAMINGS
def test_salvage_recovers_within_one_second(low_delay):
    encoded = codec.encode(read_programme(3, 9), 16_000, low_delay=low_delay)
    clean, _ = codec.decode(encoded.data)
    corrupt = bytearray(encoded.data)
    corrupt[6000:6010] = bytes(10)
    with pytest.raises(codec.InputError, match="corrupt"):
        codec.decode(corrupt)
    salvaged, _ = codec.decode(corrupt, salvage=True)
    ends = np.cumsum(encoded.log["bits"] + encoded.log["container_bits"]) // 8
    corrupt_index = round(16_000 * encoded.log["time_s"][ends.searchsorted(6000)])
    assert len(salvaged) == len(clean)
    assert np.array_equal(salvaged[: corrupt_index - 8192], clean[: corrupt_index - 8192])
    assert measure_snr_db(clean[corrupt_index + 16_000 :], salvaged[corrupt_index + 16_000 :]) > 15


def test_offline_smoothing_does_not_reduce_accuracy():
    causal, offline = (codec.classify(read_programme(), 16_000, offline=o) for o in (False, True))
    expected_is_speech = (causal.time_s + 0.032) // 5 % 2 == 0
    assert np.sum(offline.is_speech != expected_is_speech) <= np.sum(
        causal.is_speech != expected_is_speech
    )
    assert len(offline.segments) == 6
    with pytest.raises(codec.InputError, match="gru"):
        codec.classify(read_programme(0, 1), 16_000, "fuchs", offline=True)
