"""The end-to-end delay of low-delay mode, with the input pushed in small chunks."""

import numpy as np
import pytest
import soxr
from scipy.signal import butter, sosfilt
from support import measure_snr_db, read_stereo_programme

import codec

# High-pass filtered, since the codec shifts the phase of the lowest frequencies.
SIGNAL = sosfilt(
    butter(4, 150, "high", fs=48_000, output="sos"), read_stereo_programme(4.5, 5.1), axis=0
)
SOURCES = pytest.mark.parametrize(
    ("rate", "channels", "options"),
    [
        *(
            (rate, channels, {})
            for rate in (8_000, 11_025, 16_000, 32_000, 44_100, 48_000)
            for channels in (1, 2)
        ),
        (44_100, 2, {"bandwidth_khz": 8}),
        (48_000, 2, {"channels": 1}),
    ],
)


def make_input(rate, channels):
    samples = np.float32(soxr.resample(SIGNAL, 48_000, rate))
    return samples if channels == 2 else samples[:, 0]


def split_into_chunks(samples, rate):
    """Yield (end frame, chunk) for chunks of at most 0.25 ms."""
    step = rate // 4000
    return ((end, samples[end - step : end]) for end in range(step, len(samples) + 1, step))


@SOURCES
def test_call_has_constant_packet_rate_and_delay_within_32_ms(rate, channels, options):
    samples, receiver = make_input(rate, channels), codec.PacketReceiver(rate, low_delay=True)
    sender = codec.PacketSender(rate, 96, "mdct", low_delay=True, **options)
    send_times, blocks = [], []
    for input_count, chunk in split_into_chunks(samples, rate):
        for packet in sender.push(chunk):
            send_times.append(input_count)
            blocks.append(receiver.push(packet))
    packet_frames, step, lengths = 0.016 * rate, len(chunk), [*map(len, blocks)]
    assert np.ptp(send_times - packet_frames * np.arange(len(send_times))) < step + 1
    assert abs(np.cumsum(lengths) - packet_frames * np.arange(1, len(send_times) + 1)).max() < 0.999

    # The earliest playback start at which no packet is late.
    start = max(send_times - np.cumsum([0, *lengths[:-1]]))
    assert abs(start + receiver.delay_samples - sender.delay_samples) <= step + 3
    assert start + receiver.delay_samples < sender.delay_samples + step
    assert sender.delay_samples <= 0.032 * rate

    decoded = np.concatenate(blocks)[receiver.delay_samples :]
    expected = samples.mean(axis=1) if samples.ndim > decoded.ndim else samples
    early, on_time, late = (
        measure_snr_db(np.roll(expected, n, 0)[: len(decoded)], decoded) for n in (-1, 0, 1)
    )
    assert on_time > max(early, late, 15)


@SOURCES
def test_live_decoder_delay_matches_delay_samples(rate, channels, options):
    encoder, decoder = codec.Encoder(rate, low_delay=True, **options), codec.Decoder()
    output_count = max_delay = 0
    for input_count, chunk in split_into_chunks(make_input(rate, channels), rate):
        max_delay = max(max_delay, input_count - output_count)
        output_count += len(decoder.push(encoder.push(chunk)))
    assert encoder.delay_samples - len(chunk) - 4 <= max_delay < encoder.delay_samples + len(chunk)


@pytest.mark.parametrize("rate", [8_000, 44_100, 47_999])
@pytest.mark.parametrize("low_delay", [False, True])
def test_receiver_outputs_one_packet_duration_per_push(rate, low_delay):
    sender = codec.PacketSender(48_000, low_delay=low_delay)
    receiver = codec.PacketReceiver(rate, low_delay)
    packets = sender.push(SIGNAL) + sender.flush()
    packets[3] = None
    packet_frames = rate * (0.016 if low_delay else 0.064)
    assert all(abs(len(receiver.push(packet)) - packet_frames) < 1 for packet in packets)
    assert len(receiver.flush()) == receiver.delay_samples
