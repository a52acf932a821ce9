"""The deterministic noise source of both modes, identical in the encoder and the decoder."""

import numpy as np

from smd.dsp.jit import Record, kernel
from smd.inputs import SEGMENT_SAMPLES

_OFFSET_COUNT = 2048


def generate_hash_sequence(count: int) -> np.ndarray:
    """`count` pseudo-random 16-bit integers. No library's generator may be part of the format."""
    mixed = np.arange(1, count + 1, dtype=np.uint32)
    for _ in range(3):
        mixed = (mixed ^ mixed >> 15) * np.uint32(2654435761)
    return mixed >> 16


RANDOM_SIGNS = np.where(
    generate_hash_sequence(_OFFSET_COUNT + SEGMENT_SAMPLES) >> 15, np.float32(1), np.float32(-1)
)


@kernel
def compute_packet_seed(packet_number: int, generator: int) -> int:
    """The seed of noise generator number `generator`. Format 2 reseeds for every packet, so that a
    decoder can start at any key packet."""
    mixed = (3 * packet_number + generator + 1) & 0xFFFFFFFF
    for _ in range(3):
        mixed = (mixed ^ mixed >> 15) * 0x2C1B3C6D & 0xFFFFFFFF
    return mixed


@kernel
def draw_noise_offset(state: Record) -> int:
    """Advance `state.seed`, and return an offset in RANDOM_SIGNS with at least 1024 values after
    it."""
    state.seed = (state.seed * 1664525 + 1013904223) & 0xFFFFFFFF
    return int(state.seed >> 16) % _OFFSET_COUNT
