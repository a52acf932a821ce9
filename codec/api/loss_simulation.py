"""Packet loss simulation: the loss pattern, and the packets that a decoder then receives."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from codec.api.playback import FecSourcePacket
from codec.bitstream.container.reader import LOST_PACKET
from smd.errors import InputError


class GilbertLossModel:
    """A two-state Markov chain (received, lost) whose stationary loss rate is `loss_fraction`.

    `mean_burst` is the mean burst length in packets, except that 1 means independent losses. The
    first packet is received, unless all are lost. The pattern does not depend on chunking.
    """

    def __init__(self, loss_fraction: float, mean_burst: float = 1, seed: int = 0) -> None:
        if not 0 <= loss_fraction <= 1:
            raise InputError(
                f"packet_loss must be a fraction from 0 to 1 (0.05 for 5%), not {loss_fraction}"
            )
        if not 1 <= mean_burst < math.inf:
            raise InputError(f"the mean loss burst must be 1 packet or more, not {mean_burst:g}")
        if seed < 0 or seed % 1:
            raise InputError(f"the seed must be a non-negative integer, not {seed}")
        p_loss_after_loss = (
            loss_fraction if mean_burst == 1 or loss_fraction == 1 else 1 - 1 / mean_burst
        )
        p_loss_after_arrival = (
            loss_fraction * (1 - p_loss_after_loss) / (1 - loss_fraction)
            if loss_fraction < 1
            else 1
        )
        if p_loss_after_arrival > 1:
            raise InputError(
                f"a loss rate of {loss_fraction:.0%} needs bursts of "
                f"{loss_fraction / (1 - loss_fraction):.3g} packets or more"
            )
        self._loss_probabilities = float(p_loss_after_arrival), float(p_loss_after_loss)
        self._next_probability = float(loss_fraction == 1)
        self._rng = np.random.default_rng(int(seed))

    def draw_losses(self, packet_count: int) -> NDArray[np.bool_]:
        """Return a mask of the next `packet_count` packets, True for each lost one."""
        lost = []
        for draw in self._rng.random(packet_count).tolist():
            lost.append(draw < self._next_probability)
            self._next_probability = self._loss_probabilities[lost[-1]]
        return np.array(lost, np.bool_)


def draw_loss_pattern(
    packet_count: int, loss_fraction: float, mean_burst: float = 1, seed: int = 0
) -> NDArray[np.bool_]:
    """Return a mask, True for each packet that `decode` drops with the same settings."""
    return GilbertLossModel(loss_fraction, mean_burst, seed).draw_losses(packet_count)


class LossyChannel:
    """Drops packets by a `GilbertLossModel`. A loss waits for the next packet's FEC payload."""

    def __init__(self, loss_fraction: float, mean_burst: float = 1, seed: int = 0) -> None:
        self._model = GilbertLossModel(loss_fraction, mean_burst, seed)
        self.pending_packets: list[bytes] = []
        self.dropped_packets = 0

    def transmit_packets(self, packets: Sequence[bytes], *, is_last: bool) -> list[bytes]:
        lost = self._model.draw_losses(len(packets))
        self.dropped_packets += int(lost.sum())
        sent = zip(packets, lost, strict=True)
        received = self.pending_packets + [
            LOST_PACKET if is_lost else packet for packet, is_lost in sent
        ]
        self.pending_packets = (
            [received.pop()] if received[-1:] == [LOST_PACKET] and not is_last else []
        )
        return [
            packet or FecSourcePacket(next_packet)
            for packet, next_packet in pairwise([*received, LOST_PACKET])
        ]
