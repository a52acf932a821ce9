"""Encoding to the .smc format, for arrays and streams."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from codec.api.arguments import validate_arguments
from codec.api.deciders import DeciderChoice
from codec.api.encoder_base import EncoderBase
from codec.api.packet_log import Summary
from codec.api.streaming import split_input
from codec.bitstream.container.format import Header, StreamWriter
from codec.bitstream.container.tag_block import Tags, pack_tags, validate_tags
from codec.limits import DEFAULT_DECIDER
from smd.dsp.jit import Records


class Encoder(EncoderBase):
    """Encodes to the bytes of an .smc file, incrementally. Options as for `encode`."""

    _has_container = True

    @validate_arguments(options_of=EncoderBase)
    def __init__(
        self,
        rate: int,
        kbps: float | None = None,
        decider: DeciderChoice = DEFAULT_DECIDER,
        low_delay: bool = False,
        *,
        tags: Mapping[str, str | bytes] | None = None,
        **options: Any,
    ) -> None:
        self.tags = validate_tags(tags)
        super().__init__(rate, kbps, decider, low_delay, **options)

    def _configure_stream(self, source_channels: int) -> None:
        super()._configure_stream(source_channels)
        tag_block = pack_tags(self.header, self.tags)
        self.tag_bytes = len(tag_block)
        self._writer = StreamWriter(self.header, tag_block)

    def push(self, samples: ArrayLike) -> bytes:
        """Encode `samples`, (frames,) or (frames, channels), and return the new bytes, if any."""
        packets = self._push(samples)
        # Write the header as soon as the channel count is known: it gives a decoder its output
        # shape.
        return self._writer.push(packets) if self.intake.channels else b""

    def flush(self) -> bytes:
        """End the stream, and return its remaining bytes."""
        return self._writer.finish(self._flush(), self.intake.frames)


@dataclass(frozen=True, repr=False)
class Encoded:
    data: bytes  # the .smc file
    log: Records  # one record per decision
    header: Header
    frames: int
    clipped_samples: int  # input samples beyond full scale
    tags: Tags
    tag_bytes: int

    @property
    def summary(self) -> Summary:
        summary = Summary.from_header(self.header)
        summary.frames, summary.stream_bytes = self.frames, len(self.data)
        summary.tags, summary.tag_bytes = self.tags, self.tag_bytes
        summary.add(self.log)
        return summary

    def __repr__(self) -> str:
        summary = self.summary
        return f"<Encoded: {summary.duration_s:.2f} s at {summary.kbps:.2f} kbit/s>"


@validate_arguments(options_of=EncoderBase)
def encode(
    samples: ArrayLike,
    rate: int,
    kbps: float | None = None,
    decider: DeciderChoice = DEFAULT_DECIDER,
    low_delay: bool = False,
    *,
    tags: Mapping[str, str | bytes] | None = None,
    **options: Any,
) -> Encoded:
    """Encode `samples`: floats in +-1, or integers, of shape (frames,) or (frames, channels).

    `rate` is the sample rate in Hz. `kbps` is the mean bit rate of the whole stream, from 8 to 128;
    None selects a default for the source. `decider` is a name, a label file or an object with the
    `Discriminator` protocol. `low_delay` selects packets of 16 ms instead of 64. `tags` maps names
    to text, or to the bytes of an image file.

    Other options: `channels` and `bandwidth_khz` limit what is coded, `cbr` selects constant bit
    rate, `expected_loss` is the packet loss fraction to protect against, `model` is a
    discriminator's model file, `stability` is for gru and `switch_penalty_db` for closed-loop.
    """
    options["keep_log"] = True
    encoder = Encoder(rate, kbps, decider, low_delay, tags=tags, **options)
    data = b"".join([*map(encoder.push, split_input(samples)), encoder.flush()])
    counts = encoder.intake.frames, encoder.intake.clipped_samples
    return Encoded(
        data, encoder.take_log(), encoder.header, *counts, encoder.tags, encoder.tag_bytes
    )
