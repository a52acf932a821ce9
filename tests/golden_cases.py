"""The cases of the golden streams of format 2. Running this file wrote them; do not rerun it."""

from itertools import pairwise, product

import numpy as np
import soxr
from support import GOLDEN, read_stereo_programme

import codec
from codec.bitstream.accounting import BIT_FIELDS
from codec.deciders.fixed import Forced

LAYERS = {
    "core": (16_000, {"channels": 1, "bandwidth_khz": 8, "kbps": 12}),
    "stereo": (16_000, {"channels": 2, "bandwidth_khz": 8, "kbps": 26}),
    "high": (48_000, {"channels": 1, "bandwidth_khz": 20, "kbps": 20}),
    "both": (44_100, {"channels": 2, "bandwidth_khz": 20, "kbps": 40}),
}
RATE_MODES = {"vbr": {}, "cbr": {"cbr": True}, "copies": {"expected_loss": 0.4}}
STREAMS = ["-".join(combination) for combination in product(LAYERS, ("64ms", "16ms"), RATE_MODES)]
CALLS = "core", "both"
EXPECTED = GOLDEN / "stream2-decoded.npz"
EXCERPT_S = 1.1, 1.5


def subsample_output(samples, rate):
    """Keep a few hundred of the `samples`."""
    return samples.ravel()[:: rate // 400 * samples.ndim + 1]


def decode_golden_stream(name):
    """Decode in full, with packet loss and as an excerpt; add each packet's bits by field."""
    data = (GOLDEN / f"stream2-{name}.smc").read_bytes()
    outputs = {
        "whole": codec.decode(data),
        "lossy": codec.decode(data, packet_loss=0.15),
        "excerpt": codec.decode(data, *EXCERPT_S),
    }
    bits = np.int16([codec.info(data)[1][field] for field in BIT_FIELDS])
    return {variant: subsample_output(*decoded) for variant, decoded in outputs.items()} | {
        "bits": bits
    }


def decode_golden_call(layers):
    """Every seventh packet is lost."""
    with np.load(GOLDEN / f"stream2-call-{layers}.npz") as call:
        payloads = np.split(call["payload"], np.cumsum(call["sizes"]))
    packets = [payload.tobytes() if n % 7 != 6 else b"" for n, payload in enumerate(payloads)]
    receiver = codec.PacketReceiver(LAYERS[layers][0], low_delay=True)
    decoded = [
        receiver.push(packet or None, following=next_packet or None)
        for packet, next_packet in pairwise(packets)
    ]
    return subsample_output(np.concatenate(decoded), LAYERS[layers][0])


def make_input(rate):
    """Speech, background noise, and then a transition from speech to music."""
    noise = np.random.default_rng(0).normal(0, 1e-4, (28_800, 2))
    parts = read_stereo_programme(0.5, 1), noise, read_stereo_programme(3.7, 4.5)
    return soxr.resample(np.concatenate(parts), 48_000, rate)


def write_golden_files():
    expected = {}
    for name in STREAMS:
        layers, framing, rate_mode = name.split("-")
        rate, options = LAYERS[layers]
        mode_pattern = np.repeat([1, 0, 1, 1, 1, 1, 0, 1, 0, 0], 12 if framing == "16ms" else 3)
        options = options | RATE_MODES[rate_mode] | {"low_delay": framing == "16ms"}
        encoded = codec.encode(
            make_input(rate), rate, decider=Forced(mode_pattern), tags={"title": name}, **options
        )
        (GOLDEN / f"stream2-{name}.smc").write_bytes(encoded.data)
        expected |= {
            f"{name}-{variant}": actual for variant, actual in decode_golden_stream(name).items()
        }
    for layers in CALLS:
        rate, options = LAYERS[layers]
        sender = codec.PacketSender(rate, low_delay=True, expected_loss=0.4, dtx=True, **options)
        packets = [packet or b"" for packet in sender.push(make_input(rate))]
        payload, sizes = np.frombuffer(b"".join(packets), np.uint8), [*map(len, packets)]
        np.savez(GOLDEN / f"stream2-call-{layers}.npz", payload=payload, sizes=sizes)
        expected[f"call-{layers}"] = decode_golden_call(layers)
    np.savez_compressed(EXPECTED, **expected)


if __name__ == "__main__":
    write_golden_files()
