"""Detects corrupt bare packets, so that a receiver conceals them instead of decoding them."""

import numpy as np

from codec.bitstream.framing import Layout
from codec.layers.decoder import PacketDecoder

_MAX_UNCHECKED_PACKETS = 16  # consecutive; more show that the sender adds no checksum


class PacketValidator:
    """Validates the packets of one `layout`.

    The checksum detects every single-bit error. Most other errors also desynchronise the range
    decoder, so that the symbols do not end where the bytes do. The checksum is optional in the
    format: packets without one get only the termination check, and are accepted until a packet has
    one.
    """

    def __init__(self, layout: Layout) -> None:
        self._parser = PacketDecoder(layout, has_toc=True)
        self._expects_checksum, self._unchecked_count = False, 0

    def is_valid(self, packet: bytes) -> bool:
        has_checksum, is_terminated = self._parser.verify_packet(
            np.frombuffer(bytearray(packet), np.uint8)
        )
        is_unchecked = is_terminated and not has_checksum
        self._unchecked_count = self._unchecked_count + 1 if is_unchecked else 0
        self._expects_checksum |= has_checksum and not is_terminated
        self._expects_checksum &= self._unchecked_count < _MAX_UNCHECKED_PACKETS
        return has_checksum or (is_terminated and not self._expects_checksum)
