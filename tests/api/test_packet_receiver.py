"""A receiver's output shape, and its handling of stray and corrupt packets."""

from functools import cache
from itertools import product

import golden_cases
import numpy as np
import pytest
import soxr
from signals import make_chord, make_vowel
from support import read_stereo_programme

import codec
from codec.api.packet_validation import PacketValidator
from codec.api.playback import Playback
from codec.bitstream.container.format import FORMAT_VERSION
from codec.bitstream.framing import Layout

RATE = 48_000
LAYOUTS = [Layout(*flags) for flags in product([False, True], repeat=3)]
MONO, STEREO = Layout(True, False, True), Layout(True, True, True)
SENDER_OPTIONS = {
    "acelp": {"decider": "acelp"},
    "mdct-cbr": {"decider": "mdct", "cbr": True},
    "fec": {"expected_loss": 0.5},
    "dtx": {"dtx": True},
    "smallest": {"kbps": 8, "cbr": True},
}


def send_samples(samples, layout, **options):
    sender = codec.PacketSender(
        RATE,
        low_delay=layout.low_delay,
        channels=1 + layout.stereo,
        bandwidth_khz=20 if layout.high_band else 8,
        **options,
    )
    packets = sender.push(samples) + sender.flush()
    assert Layout.from_toc(packets[0]) == layout
    return packets


@cache
def make_call(layout, options="acelp"):
    """Speech with the peak 0.15; with DTX, a pause follows."""
    samples = read_stereo_programme(0.4, 1.2)
    samples = 0.15 * samples / abs(samples).max()
    if options == "dtx":
        samples = np.concatenate([samples, np.zeros((RATE, 2))])
        samples += np.random.default_rng(0).normal(0, 1e-4, samples.shape)
    return send_samples(samples, layout, **SENDER_OPTIONS[options])


def receive_packets(packets, low_delay=True, **options):
    receiver = codec.PacketReceiver(RATE, low_delay, **options)
    return [receiver.push(packet) for packet in packets]


def decode_unvalidated(packets, layout):
    playback = Playback(layout, RATE, FORMAT_VERSION, has_toc=True)
    return playback.push([packet or b"" for packet in packets])


def flip_bit(packet, bit_index):
    return (int.from_bytes(packet) ^ 1 << int(bit_index)).to_bytes(len(packet))


@pytest.mark.parametrize("layout", [MONO, STEREO, Layout(True), Layout(True, True)])
@pytest.mark.parametrize(("channels", "shape"), [(1, (768,)), (2, (768, 2))])
def test_channels_fixes_shape_when_first_packet_is_lost(layout, channels, shape):
    packets = [None, *make_call(layout)[1:]]
    receiver = codec.PacketReceiver(RATE, True, channels=channels)
    blocks = [receiver.push(packet) for packet in packets]
    assert {block.shape for block in blocks} == {shape}
    assert receiver.flush().shape[1:] == shape[1:]
    expected = np.concatenate(receive_packets(packets)[1:]).reshape(-1, 1 + layout.stereo)
    if channels == 1:
        expected = expected.mean(axis=1, keepdims=True)
    assert abs(np.concatenate(blocks[1:]).reshape(-1, channels) - expected).max() < 1e-7


def test_following_packet_sets_shape_of_lost_first_packet():
    receiver = codec.PacketReceiver(RATE, True)
    assert receiver.push(None, following=make_call(STEREO)[1]).shape == (768, 2)


@pytest.mark.parametrize("options", [{"channels": 0}, {"channels": 3}, {"format": 1}])
def test_invalid_options_are_rejected(options):
    with pytest.raises(codec.InputError, match=next(iter(options))):
        codec.PacketReceiver(**options)


def list_stray_packets(layout):
    strays = [make_call(other)[5] for other in LAYOUTS if other != layout]
    return [*strays, *(bytes([first]) + b"not a packet" for first in range(0, 256, 32))]


@pytest.mark.parametrize("layout", [MONO, STEREO, Layout(True)])
def test_stray_packet_before_call_does_not_fix_layout(layout):
    packets = make_call(layout)
    expected = receive_packets(packets)
    after_loss = decode_unvalidated([None, *packets], layout)[768:].reshape(np.shape(expected))
    for stray in list_stray_packets(layout):
        receiver = codec.PacketReceiver(RATE, True)
        try:
            receiver.push(stray)
        except codec.InputError:
            assert not Layout.from_toc(stray).low_delay
        actual = [*map(receiver.push, packets)]
        assert np.array_equal(actual, expected) or np.array_equal(actual, after_loss)


@pytest.mark.parametrize("layout", [MONO, STEREO])
def test_stray_packet_during_call_is_concealed(layout):
    packets = make_call(layout)
    expected = np.concatenate(receive_packets([*packets[:9], None, *packets[10:]]))
    for stray in list_stray_packets(layout):
        actual = receive_packets([*packets[:9], stray, *packets[10:]])
        np.testing.assert_array_equal(np.concatenate(actual), expected)


def test_layout_switches_after_three_packets():
    blocks = receive_packets([*make_call(MONO)[:10], *make_call(STEREO)])
    assert [block.ndim for block in blocks[10:14]] == [1, 1, 2, 2]
    assert abs(np.concatenate(blocks[12:])).max() > 0.1


@pytest.mark.parametrize("options", SENDER_OPTIONS)
@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: f"{layout.toc:03b}")
def test_validator_accepts_clean_and_rejects_corrupt_packets(layout, options):
    packets = [packet for packet in make_call(layout, options) if packet]
    validator, rng = PacketValidator(layout), np.random.default_rng(0)
    assert all(map(validator.is_valid, packets))
    for index in rng.integers(len(packets), size=200):
        packet = packets[index]
        assert not validator.is_valid(flip_bit(packet, rng.integers(8 * len(packet))))
        assert validator.is_valid(packet)


@pytest.mark.parametrize("options", ["acelp", "mdct-cbr", "fec", "dtx"])
@pytest.mark.parametrize("layout", [STEREO, Layout()], ids=["stereo-16ms", "mono-64ms"])
def test_corrupt_packets_give_no_burst(layout, options):
    packets, rng = make_call(layout, options), np.random.default_rng(0)
    corruptions = [
        lambda packet: flip_bit(packet, 4 * len(packet)),
        lambda packet: packet[: len(packet) // 2],
        lambda packet: packet[:1] + rng.bytes(len(packet) - 1),
        lambda packet: packet + rng.bytes(3),
    ]
    for corrupt, phase in product(corruptions, range(3)):
        received = [p and corrupt(p) if n % 3 == phase else p for n, p in enumerate(packets)]
        assert abs(np.concatenate(receive_packets(received, layout.low_delay))).max() < 4 * 0.15


def test_fec_recovers_corrupt_packet_and_corrupt_fec_is_ignored():
    packets = make_call(MONO, "fec")

    def receive_tenth(packet, following):
        receiver = codec.PacketReceiver(RATE, True)
        receiver.push_all(packets[:10])
        return receiver.push(packet, following=following)

    recovered, concealed = receive_tenth(None, packets[11]), receive_tenth(None, None)
    assert not np.array_equal(recovered, concealed)
    np.testing.assert_array_equal(receive_tenth(flip_bit(packets[10], 99), packets[11]), recovered)
    np.testing.assert_array_equal(receive_tenth(None, flip_bit(packets[11], 30)), concealed)


@pytest.mark.parametrize("layout", [STEREO, Layout()], ids=["stereo-16ms", "mono-64ms"])
@pytest.mark.parametrize("dtx", [False, True])
def test_onsets_after_silence_are_unchanged(layout, dtx):
    blocks = [np.zeros(8_000), make_vowel(0.2), np.zeros(16_000), make_chord(0.2)]
    mono = soxr.resample(np.concatenate(blocks), 16_000, RATE)
    packets = send_samples(np.outer(0.9 * mono / abs(mono).max(), [1, 0.5]), layout, dtx=dtx)
    actual = np.concatenate(receive_packets(packets, layout.low_delay))
    np.testing.assert_array_equal(actual, decode_unvalidated(packets, layout))
    assert abs(actual).max() > 0.5


def test_validator_accepts_persistent_packets_without_checksum():
    with np.load(golden_cases.GOLDEN / "stream2-call-core.npz") as call:
        payloads = np.split(call["payload"], np.cumsum(call["sizes"]))
    stored = [payload.tobytes() for payload in payloads if len(payload)]
    layout = Layout.from_toc(stored[0])
    validator = PacketValidator(layout)
    assert all(map(validator.is_valid, [*stored, *make_call(layout)]))
    results = [*map(validator.is_valid, stored)]
    assert not results[0]
    assert all(results[-20:])
