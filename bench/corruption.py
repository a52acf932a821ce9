"""Flips bits in bare packets, and prints the table of corrupt packets in docs/calls.md.

An error is detected if the receiver's output is exactly that for a loss of the same packet. An
undetected error is a burst if the output exceeds BURST_RATIO times the clean call's peak so far.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import cycle, product
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from common import format_table, publish_tables

import codec

SAMPLE_PATH = Path(__file__).parents[1] / "samples" / "stereo-programme.flac"
CLIP_STARTS_S, CLIP_DURATION_S = (0.5, 4.5), 2  # speech, then music
SENDER_OPTIONS: tuple[dict[str, Any], ...] = (
    {},
    {"cbr": True},
    {"expected_loss": 0.5},
    {"dtx": True},
)
# By row: the bits flipped per packet, and the minimum number of trials per call.
ERROR_CONDITIONS = {"One bit": (1, 1_000), "Two bits": (2, 3_000)}
BURST_RATIO = 4
TABLE_INDEX = 1  # among the tables of docs/calls.md

type Packet = bytes | None


class Call:
    """The packets of one clip, and a receiver for them."""

    def __init__(self, samples: np.ndarray, rate_hz: int, low_delay: bool, **options: Any) -> None:
        sender = codec.PacketSender(rate_hz, low_delay=low_delay, **options)
        self.packets = sender.push(samples) + sender.flush()
        self._receiver = codec.PacketReceiver(rate_hz, low_delay)
        self.running_peaks = np.maximum.accumulate(abs(self.receive_packets({})).max(axis=1))

    def receive_packets(self, replacements: Mapping[int, Packet]) -> np.ndarray:
        """The output, of shape (packets, values), with `replacements` at their packet indices."""
        self._receiver.reset()
        packets = (replacements.get(index, packet) for index, packet in enumerate(self.packets))
        return np.array([self._receiver.push(packet).ravel() for packet in packets])


def make_calls() -> Iterator[Call]:
    programme, programme_rate_hz = soundfile.read(SAMPLE_PATH, dtype="float32")
    for start_s, rate_hz, channels, low_delay, options in product(
        CLIP_STARTS_S, (16_000, 48_000), (1, 2), (False, True), SENDER_OPTIONS
    ):
        clip = programme[round(start_s * programme_rate_hz) :][
            : CLIP_DURATION_S * programme_rate_hz
        ]
        samples = soxr.resample(clip, programme_rate_hz, rate_hz)
        yield Call(samples, rate_hz, low_delay, channels=channels, **options)


def flip_bits(packet: bytes, bit_count: int, rng: np.random.Generator) -> bytes:
    bit_indices = rng.choice(8 * len(packet), bit_count, replace=False).tolist()
    return (int.from_bytes(packet) ^ sum(1 << index for index in bit_indices)).to_bytes(len(packet))


def run_trials(
    call: Call, bit_count: int, min_trials: int, rng: np.random.Generator
) -> Counter[str]:
    """Count "Trials", "Undetected" and "Bursts". The call's first packet stays intact.

    For speed, one pass corrupts every second packet. Only if its output differs from that for
    losing those packets is each error repeated alone.
    """
    sent = [(index, packet) for index, packet in enumerate(call.packets) if packet][1:]
    batches = cycle(
        (batch, call.receive_packets({index: None for index, _ in batch}))
        for batch in (sent[::2], sent[1::2])
    )
    counts = Counter[str]()
    while counts["Trials"] < min_trials:
        batch, concealed = next(batches)
        corrupt = {index: flip_bits(packet, bit_count, rng) for index, packet in batch}
        counts["Trials"] += len(corrupt)
        if np.array_equal(call.receive_packets(corrupt), concealed):
            continue
        for index, packet in corrupt.items():
            actual = call.receive_packets({index: packet})
            if not np.array_equal(actual, call.receive_packets({index: None})):
                counts["Undetected"] += 1
                counts["Bursts"] += any(abs(actual).max(axis=1) > BURST_RATIO * call.running_peaks)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", type=Path, metavar="PAGE", help="replace this page's table too")
    page = parser.parse_args().write
    rng, totals = np.random.default_rng(0), {name: Counter[str]() for name in ERROR_CONDITIONS}
    for call in make_calls():
        for name, (bit_count, min_trials) in ERROR_CONDITIONS.items():
            totals[name] += run_trials(call, bit_count, min_trials, rng)
    columns = "Trials", "Undetected", "Bursts"
    rows = [[name, *(f"{counts[key]:,}" for key in columns)] for name, counts in totals.items()]
    publish_tables([format_table(["Error", *columns], rows)], page, TABLE_INDEX)


if __name__ == "__main__":
    main()
