"""Bare packets, for a transport that does its own framing and loss detection."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from codec.api.arguments import BytesLike, convert_to_bytes, validate_arguments
from codec.api.deciders import DeciderChoice
from codec.api.encoder_base import EncoderBase
from codec.api.packet_validation import PacketValidator
from codec.api.playback import FecSourcePacket, Playback, get_playback_delay_frames
from codec.api.streaming import StreamEndedError
from codec.bitstream.container.format import FORMAT_VERSION
from codec.bitstream.container.reader import LOST_PACKET
from codec.bitstream.framing import MAX_PACKET_BYTES, Layout
from codec.limits import DEFAULT_DECIDER, check_rate
from smd.dsp.jit import Floats
from smd.errors import InputError
from smd.inputs import RATE_HZ
from smd.registry import DISCRIMINATORS

_LAYOUT_SWITCH_PACKETS = 3
_WARMUP_S = 0.3
_warmed_up_keys: set[tuple[object, ...]] = set()


def _claim_warmup(*key: object) -> bool:
    """Return True on the first call with `key` in this process."""
    is_new = key not in _warmed_up_keys
    _warmed_up_keys.add(key)
    return is_new


class PacketSender(EncoderBase):
    """Encodes to bare packets, for a transport that does its own framing. Options as for `encode`.

    Each packet is independently decodable. `kbps` and `expected_loss` may be set between any two
    packets. With `dtx`, most packets of an inactive period are None, and need not be transmitted.
    The constructor compiles all required kernels, so that no `push` blocks on compilation.
    """

    _has_container = False

    @validate_arguments(options_of=EncoderBase)
    def __init__(
        self,
        rate: int,
        kbps: float | None = None,
        decider: DeciderChoice = DEFAULT_DECIDER,
        low_delay: bool = False,
        *,
        dtx: bool = False,
        **options: Any,
    ) -> None:
        self._dtx = bool(dtx)
        super().__init__(rate, kbps, decider, low_delay, **options)
        # Warm up with a built-in decider: a user's decider must receive only the call's frames.
        warmup_decider = (
            decider if isinstance(decider, str) and decider in DISCRIMINATORS else "acelp"
        )
        if _claim_warmup(PacketSender, self.rate, warmup_decider):
            for channels in range(1, 4):
                warmup = PacketSender(self.rate, decider=warmup_decider)
                warmup.push(np.zeros((round(_WARMUP_S * self.rate), channels), np.float32))
                warmup.flush()

    def push(self, samples: ArrayLike) -> list[bytes | None]:
        """Encode `samples`, (frames,) or (frames, channels), and return the completed packets."""
        return [packet or None for packet in self._push(samples)]

    def flush(self) -> list[bytes | None]:
        """End the stream, padding with silence, and return the remaining packets."""
        return [packet or None for packet in self._flush()]


def _convert_to_packet(packet: BytesLike | None) -> bytes:
    if type(packet) is not bytes:
        packet = LOST_PACKET if packet is None else convert_to_bytes(packet)
    if len(packet) > MAX_PACKET_BYTES:
        raise InputError(f"a packet has at most {MAX_PACKET_BYTES} bytes, not {len(packet)}")
    return packet


def _convert_channels(samples: Floats, channels: int | None) -> Floats:
    if channels in (None, samples.ndim):
        return samples
    return np.stack([samples, samples], axis=1) if channels == 2 else samples.mean(axis=1)


class PacketReceiver:
    """Decodes the packets of a `PacketSender` with the same `low_delay`, to any sample `rate`.

    `channels` fixes the output shape: `(frames,)` for 1 and `(frames, 2)` for 2. By default the
    shape follows the packets, and is mono before the first. Corrupt packets, and isolated packets
    of another layout, are concealed as lost. The constructor compiles all required kernels.
    """

    @validate_arguments()
    def __init__(
        self, rate: int = RATE_HZ, low_delay: bool = False, *, channels: int | None = None
    ) -> None:
        if channels not in (None, 1, 2):
            raise InputError(f"channels must be 1, 2 or None, not {channels}")
        self.rate, self._low_delay, self._channels = check_rate(rate), bool(low_delay), channels
        if _claim_warmup(PacketReceiver, self.rate):
            PacketValidator(Layout()).is_valid(b"\0")
            for layout in Layout(), Layout(stereo=True, high_band=True):
                warmup = Playback(layout, self.rate, FORMAT_VERSION, has_toc=True)
                warmup.push([LOST_PACKET] * 4)
                warmup.flush()
        self.reset()

    def reset(self) -> None:
        """Begin a new stream."""
        self._get_validator = cache(PacketValidator)
        self._start_playback(Layout(self._low_delay))
        self._candidate_layout, self._candidate_count = self._layout, 0
        self._previous_clipped_samples = 0
        self.has_ended = False

    def _start_playback(self, layout: Layout) -> None:
        self._layout, self._packet_count = layout, 0
        self._playback = Playback(layout, self.rate, FORMAT_VERSION, has_toc=True)

    @property
    def delay_samples(self) -> int:
        """The output delay in frames, which is filled with leading silence: 0 for mono at 16 kHz.

        It depends on the packets' layout, so it is final only after the first packet.
        """
        return get_playback_delay_frames(self._layout, self.rate)

    @property
    def clipped_samples(self) -> int:
        return self._previous_clipped_samples + self._playback.clipped_samples

    def push(self, packet: BytesLike | None, *, following: BytesLike | None = None) -> Floats:
        """Decode `packet`, or conceal it if it is None, and return one packet duration of samples.

        `following` is the next packet. Its FEC payload, if any, replaces a missing `packet`. It
        must still be pushed afterwards.
        """
        if self.has_ended:
            raise StreamEndedError
        packet = _convert_to_packet(packet)
        if not self._accept_packet(packet):
            following = _convert_to_packet(following)
            if not self._packet_count:
                self._guess_layout(following or packet)
            is_usable = self._get_valid_layout(following) == self._layout
            packet = FecSourcePacket(following) if is_usable else LOST_PACKET
        return _convert_channels(self._playback.push([packet]), self._channels)

    def push_all(self, packets: Sequence[BytesLike | None]) -> Floats:
        """Decode `packets` to the channel count of the last. None or empty marks a lost packet."""
        blocks = [self.push(packet) for packet in packets]
        channels = self._channels or 1 + self._layout.stereo
        blocks.append(np.empty(0, np.float32))
        return np.concatenate([_convert_channels(block, channels) for block in blocks])

    def flush(self) -> Floats:
        """End the stream, and return the buffered samples."""
        if self.has_ended:
            raise StreamEndedError
        self.has_ended = True
        return _convert_channels(self._playback.flush(), self._channels)

    def _get_valid_layout(self, packet: bytes) -> Layout | None:
        """None if `packet` is missing or corrupt."""
        layout = Layout.from_toc(packet) if packet else None
        return layout if layout and self._get_validator(layout).is_valid(packet) else None

    def _accept_packet(self, packet: bytes) -> bool:
        """Return whether to decode `packet`, and switch to its layout if necessary.

        The layout switches after as many consecutive packets as the current one has had, or after
        `_LAYOUT_SWITCH_PACKETS`. So a stray packet neither fixes the layout nor interrupts a call.
        """
        if (layout := self._get_valid_layout(packet)) is None:
            return False
        if layout != self._candidate_layout:
            self._candidate_layout, self._candidate_count = layout, 0
        self._candidate_count += 1
        if layout != self._layout:
            if self._candidate_count < min(self._packet_count, _LAYOUT_SWITCH_PACKETS):
                return False
            if layout.low_delay != self._low_delay:
                if self._packet_count and self._candidate_count < _LAYOUT_SWITCH_PACKETS:
                    return False
                raise InputError(f"this packet needs a receiver with low_delay={layout.low_delay}")
            self._previous_clipped_samples = self.clipped_samples
            self._start_playback(layout)
        self._packet_count += 1
        return True

    def _guess_layout(self, packet: bytes) -> None:
        """Before the first valid packet, take the layout from the unverified TOC of `packet`."""
        layout = Layout.from_toc(packet) if packet else self._layout
        if layout != self._layout and layout.low_delay == self._low_delay:
            self._start_playback(layout)
