"""Seeded fuzzing: any input gives a valid result or an `InputError`. `make fuzz` checks bounds."""

import os
from contextlib import suppress
from functools import cache
from itertools import product

import numpy as np
import pytest
from support import GOLDEN, make_audio_file, read_programme, read_stereo_programme, split_randomly

import codec
from codec.api.label_decider import LabelDecider
from codec.api.playback import FecSourcePacket, decode_packets
from codec.bitstream.container.format import StreamWriter
from codec.bitstream.container.reader import StreamReader
from codec.bitstream.framing import MAX_PACKET_BYTES, Layout
from codec.deciders.fixed import Forced
from codec.io.audio import read_mono_16k
from codec.io.labels import writing
from codec.io.labels.reading import parse_labels
from codec.io.labels.segments import Segment
from codec.layers.decoder import PacketDecoder
from smd.inputs import FRAME

CASES = int(os.environ.get("SMDC_FUZZ_CASES", 600))
_SNIPPETS = [
    b"\0",
    b"\xff" * 4,
    b"\xb7",
    b"\0SMC-END",
    b'"',
    b",",
    b"\n",
    b"[",
    b"1e99",
    b"-",
    b":",
]


def generate_cases(originals):
    """Yield (rng, original) for each case. The seed is the case's index."""
    for index in range(CASES):
        yield np.random.default_rng(index), originals[index % len(originals)]


def call_or_none(function, *args, **kwargs):
    """Return the result, or None for an `InputError`. Tests must also bound the rejections."""
    with suppress(codec.InputError):
        return function(*args, **kwargs)
    return None


def mutate_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.geometric(0.5)):
        offset, source = rng.integers(len(data) + 1, size=2)
        size = int(2 ** rng.uniform(0, 9))
        match rng.integers(6):
            case 0 if offset < len(data):
                data[offset] ^= 1 << rng.integers(8)
            case 1:
                data[offset : offset + size] = rng.bytes(size)
            case 2:
                del data[offset : offset + size]
            case 3:
                data[offset:offset] = data[source : source + size]
            case 4:
                data[offset : offset + rng.integers(5)] = _SNIPPETS[rng.integers(len(_SNIPPETS))]
            case _:
                del data[offset:]
    return bytes(data)


def unpack_stream(encoded):
    return encoded.header, StreamReader(live=False, salvage=False).push(encoded.data)


@cache
def make_packet_streams():
    """(header, packets) for both formats, framings and rate modes, all transitions and layers."""
    streams = []
    for kbps, low_delay, cbr in product([8, 32], [False, True], [False, True]):
        decider = Forced([1, 1, 0, 0, 1, 0])
        streams.append(
            unpack_stream(
                codec.encode(read_programme(4.5, 5.6), 16_000, kbps, decider, low_delay, cbr=cbr)
            )
        )
    for low_delay, channels, khz in (False, 2, 20), (True, 2, 20), (False, 1, 20), (True, 2, 8):
        options = {"low_delay": low_delay, "channels": channels, "bandwidth_khz": khz}
        streams.append(
            unpack_stream(codec.encode(read_stereo_programme(3.7, 4.3), 48_000, 40, **options))
        )
    noise = np.random.default_rng(0).normal(0, 1e-4, (24_000, 2))
    pause = np.concatenate([read_stereo_programme(3.7, 4), noise])
    streams.append(
        unpack_stream(codec.encode(pause, 48_000, 40, low_delay=True, expected_loss=0.2))
    )
    streams.append(
        unpack_stream(codec.encode(read_programme(4.5, 5.6), 16_000, 32, expected_loss=0.5))
    )
    for path in sorted(GOLDEN.glob("stream1-both-*.smc")):
        reader = StreamReader(live=False, salvage=False)
        packets = reader.push(path.read_bytes())
        streams.append((reader.header, packets))
    return streams


class Format1Writer(StreamWriter):
    """Format 1 has no sync headers."""

    def _write_sync_header(self):
        return b""


def pack_stream(header, packets):
    writer = Format1Writer if header.version == 1 else StreamWriter
    return writer(header).finish(packets, header.count_source_frames(len(packets)))


@pytest.mark.filterwarnings("ignore:the stream has ended")
def test_fuzz_container():
    for rng, original in generate_cases([pack_stream(*stream) for stream in make_packet_streams()]):
        data = mutate_bytes(original, rng)
        decoder, accepted = codec.Decoder(live=rng.random() < 0.5), False
        with suppress(codec.InputError):
            for chunk in split_randomly(data, rng):
                decoder.push(chunk)
            decoder.flush()
            accepted = True
        assert accepted == (data == original)
        if data[:16] == original[:16]:
            samples, _ = codec.decode(data, salvage=True)
            assert len(samples) <= 3072 * 2 * len(data)
            assert np.all(np.abs(samples) <= 1)


def test_fuzz_packets():
    """Corrupt packets in a valid container, so that no CRC rejects them before the decoder."""
    for rng, (header, packets) in generate_cases(make_packet_streams()):
        corrupt_fraction = rng.choice([0.1, 0.5, 1])
        corruptions = [
            lambda packet, rng: mutate_bytes(packet, rng)[:1000] or b"\0",
            lambda _, rng: rng.bytes(int(1000 ** rng.random())),
            lambda _, rng: (
                rng.bytes(2) + bytes([rng.choice([255, 1, 128])] * int(rng.integers(998)))
            ),
            lambda packet, rng: packet[: rng.integers(len(packet))] + bytes(1),
        ]
        corrupt_packet = corruptions[rng.integers(len(corruptions))]
        packets = [
            corrupt_packet(packet, rng) if rng.random() < corrupt_fraction else packet
            for packet in packets
        ]
        header = header._replace(low_delay=header.low_delay != (rng.random() < 0.1), packet_bytes=0)
        samples, _ = codec.decode(pack_stream(header, packets), packet_loss=rng.choice([0, 0.2]))
        assert len(samples) == header.count_source_frames(len(packets))
        assert np.all(np.abs(samples) <= 1)  # also fails for NaN


def test_fuzz_decoder_state():
    """Each case is a corrupt packet and the next two, decoded in the earlier cases' state."""
    rng = np.random.default_rng(0)
    decoders = [
        (PacketDecoder(h.layout, version=h.version), packets)
        for h, packets in make_packet_streams()
    ]
    for index in range(CASES * 50):
        decoder, packets = decoders[index % len(decoders)]
        first = index // len(decoders) * 3 % (len(packets) - 2)
        corrupt = mutate_bytes(packets[first], rng)[:1275]
        case = [
            FecSourcePacket(corrupt) if index % 11 == 0 else corrupt,
            *packets[first + 1 : first + 3],
        ]
        assert np.isfinite(decode_packets(decoder, case)[0]).all()


def test_fuzz_receiver():
    """Corrupt packets, also as the `following` packet of a lost one."""
    sender = codec.PacketSender(48_000, 64, low_delay=True, expected_loss=0.3)
    packets = sender.push(read_stereo_programme(3.9, 4.15))
    for rng, _ in generate_cases([None]):
        receiver = codec.PacketReceiver(48_000, low_delay=True)
        for packet in packets:
            packet = mutate_bytes(packet, rng) if rng.random() < 0.5 else packet
            received = packet if rng.random() < 0.7 else None
            samples = call_or_none(receiver.push, received, following=packet)
            if samples is None:
                assert len(packet) > MAX_PACKET_BYTES or not Layout.from_toc(packet).low_delay
            else:
                assert len(samples) == 768
                assert np.all(np.abs(samples) <= 1)


def test_fuzz_encoder():
    """Spliced extreme signals with random settings. Each case is a full encode, so few run."""
    for index in range(CASES // 10):
        rng = np.random.default_rng(index)
        rate, channels = int(rng.choice([8_000, 16_000, 22_050, 48_000])), rng.integers(1, 3)
        pieces = []
        for size in rng.integers(1, rate // 8, 4):
            phases = np.arange(size)[:, None] * rng.uniform(0, np.pi, channels)
            shapes = (
                np.sin(phases),
                np.sign(np.sin(phases)),
                rng.uniform(-1, 1, phases.shape),
                0 * phases + 1,
            )
            pieces.append(shapes[rng.integers(4)] * rng.choice([0, 1e-6, 1e-3, 1], channels))
        samples = np.concatenate(pieces)
        options = {"low_delay": rng.random() < 0.5, "cbr": rng.random() < 0.3}
        options["expected_loss"] = rng.choice([0, 0, 0.5])
        decider = str(rng.choice(["gru", "closed-loop"]))
        data = codec.encode(samples, rate, 8 * 16 ** rng.random(), decider, **options).data
        decoded, _ = codec.decode(data)
        assert decoded.size == samples.size
        assert np.all(np.abs(decoded) <= 1)


def parse_segments(data):
    return parse_labels(data).get_segments(None, 16_000)


def test_fuzz_labels():
    segments = [Segment(n * 0.75, n * 0.75 + 1, n % 2 == 0) for n in range(8)]
    texts = [
        writing.format_audacity(segments),
        writing.format_textgrid(segments),
        writing.format_segment_table(segments, {}),
        'start;end;label\r\n0;"1,5";speech\r\n1,5;2;music\r\n' * 3,
        '{"segments": [{"start": 0, "end": 1.5, "label": "speech"}, {"time": 2, "mode": "mdct"}]}',
    ]
    originals = [text.encode(encoding) for text in texts for encoding in ("utf-8", "utf-16")]
    assert all(map(parse_segments, originals))
    accepted_count = 0
    for rng, original in generate_cases(originals):
        if (segments := call_or_none(parse_segments, mutate_bytes(original, rng))) is None:
            continue
        assert all(0 <= segment.start_s <= segment.end_s < np.inf for segment in segments)
        decider = LabelDecider(segments)
        decider.reset(4)
        assert len(decider.decide(np.empty(8, FRAME))) == 2
        accepted_count += 1
    assert accepted_count >= CASES // 20


def test_fuzz_wav_headers(tmp_path):
    stereo, path = read_programme(5, 5.05).reshape(-1, 2), tmp_path / "case.wav"
    formats = ("PCM_16", "WAV"), ("FLOAT", "WAVEX"), ("PCM_24", "RF64"), ("ULAW", "WAV")
    originals = [make_audio_file(stereo, 16_000, *audio_format) for audio_format in formats]
    accepted_count = 0
    for rng, original in generate_cases(originals):
        path.write_bytes(mutate_bytes(original[:120], rng) + original[120:])
        if (samples := call_or_none(read_mono_16k, path)) is not None:
            assert np.isfinite(samples).all()
            accepted_count += len(samples) > 0
    assert accepted_count >= CASES // 20
