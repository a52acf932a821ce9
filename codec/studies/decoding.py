"""Decodes an EncodeRun that kept its payload. Only one decoded signal is held at a time."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import pairwise, starmap

import numpy as np

from codec.api.loss_simulation import draw_loss_pattern
from codec.api.playback import Playback
from codec.api.streaming import BLOCK_SAMPLES
from codec.bitstream.container.format import FORMAT_VERSION
from codec.bitstream.container.reader import LOST_PACKET
from codec.bitstream.framing import get_packet_samples
from codec.studies.encode_session import EncodeRun, EncodeSession, Setting
from codec.studies.spooled_array import SpooledArray
from smd.dsp.jit import Floats


def _iter_received_packets(run: EncodeRun, setting: Setting) -> Iterator[list[bytes]]:
    """Yield the packets in blocks. Every run loses those that `decode` drops at this setting."""
    byte_offsets = np.append(0, (run.log["bits"] // 8).cumsum())
    is_lost = iter(draw_loss_pattern(len(run.log), setting.packet_loss))
    block_packets = BLOCK_SAMPLES // get_packet_samples(setting.low_delay)
    for start in range(0, len(run.log), block_packets):
        yield [
            LOST_PACKET if next(is_lost) else run.payload.read(byte_range).tobytes()
            for byte_range in starmap(
                range, pairwise(byte_offsets[start : start + block_packets + 1])
            )
        ]


@contextmanager
def _decode_like(
    session: EncodeSession, run: EncodeRun, reference: SpooledArray
) -> Iterator[SpooledArray]:
    """Decode `run` at the sample rate and length of `reference`."""
    playback = Playback(session.layout, reference.rate_hz, FORMAT_VERSION, has_toc=False)
    with closing(SpooledArray(reference.rate_hz)) as decoded:

        def append_samples(samples: Floats) -> None:
            decoded.extend([samples[: len(reference) - len(decoded)]])

        for packets in _iter_received_packets(run, session.setting):
            append_samples(playback.push(packets))
        append_samples(playback.flush())
        yield decoded


@contextmanager
def decode_run(session: EncodeSession, run: EncodeRun) -> Iterator[SpooledArray]:
    """Decode all channels and bands of `run`, aligned with `session.signals.original`."""
    with _decode_like(session, run, session.signals.original) as decoded:
        yield decoded


@contextmanager
def decode_main_channel(session: EncodeSession, run: EncodeRun) -> Iterator[SpooledArray]:
    """Decode `run` to 16 kHz mono, aligned with `session.signals.main`."""
    with (
        _decode_like(session, run, session.signals.main) as decoded,
        closing(SpooledArray()) as main,
    ):
        if session.layout.stereo:
            main.extend(session.signals.mix_to_main(decoded))
        yield main if session.layout.stereo else decoded
