"""Scores each LTP scale and FEC setting by bitrate and packet loss, for codec/encoder/fec.py."""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import soxr

from codec.api.loss_simulation import LossyChannel
from codec.api.playback import decode_packets
from codec.core.acelp.decoder import LTP_SCALES
from codec.deciders.fixed import Forced
from codec.encoder.fec import NO_FEC
from codec.encoder.packet_encoder import PacketEncoder
from codec.io.audio import read_mono_16k
from codec.layers.decoder import PacketDecoder
from codec.training.metrics import FULL_RATE_HZ, compute_pesq, compute_zimtohrli
from smd.dsp.jit import Floats
from smd.evaluation.trials import Clips, draw_excerpts, normalise_level
from smd.inputs import RATE_HZ
from smd.training.corpus import list_recordings

_KBPS = (9.6, 13.2, 16.4, 24.4, 48)
_LOSS_FRACTIONS = (0.01, 0.03, 0.1, 0.2)
# (index into LTP_SCALES, log2 NMR offset of the FEC payload)
_FEC_SETTINGS = {
    "speech": [(1, NO_FEC), (2, NO_FEC), (1, 4.0), (1, 2.5), (1, 1.5)],
    "music": [(1, NO_FEC), (1, 5.0), (1, 3.0)],
}


def _compute_score(kind: str, reference: Floats, decoded: Floats) -> float:
    if kind == "speech":
        return compute_pesq(reference, decoded)
    resampled = soxr.resample(np.c_[reference, decoded], RATE_HZ, FULL_RATE_HZ)
    return compute_zimtohrli(*np.hsplit(resampled, 2))


def _score_under_loss(
    kind: str, item: Floats, seed: int, kbps: float, setting: tuple[int, float]
) -> list[float]:
    encoder = PacketEncoder(Forced(kind == "speech"), kbps=kbps, low_delay=True, has_toc=True)
    fec = encoder.encoders["core"]["fec"]
    fec["ltp_scale_index"], fec["nmr_offsets"] = setting
    encoded = encoder.push(item)
    packets = [
        bytes(each) for each in np.split(encoded.payload, encoded.log["bits"].cumsum()[:-1] // 8)
    ]
    scores = []
    for loss_fraction in _LOSS_FRACTIONS:
        received = LossyChannel(loss_fraction, seed=seed).transmit_packets(packets, is_last=True)
        decoded = decode_packets(PacketDecoder(encoder.layout, has_toc=True), received)[0]
        scores.append(_compute_score(kind, item[: len(decoded)], decoded))
    return scores


def print_scores(corpus: Path, item_count: int, seed: int) -> None:
    print("kind, kbit/s, LTP scale, FEC NMR offset, then the score at losses of", *_LOSS_FRACTIONS)
    for kind, settings in _FEC_SETTINGS.items():
        paths = [each.path for each in list_recordings(corpus) if each.kind == kind]
        source = draw_excerpts(Clips.from_arrays([*map(read_mono_16k, paths)]), 6.0, seed)
        items = [normalise_level(next(source)[1], -26) for _ in range(item_count)]
        for kbps, setting in product(_KBPS, settings):
            scores = [
                _score_under_loss(kind, item, n, kbps, setting) for n, item in enumerate(items)
            ]
            print(kind, kbps, LTP_SCALES[setting[0]], setting[1], *np.mean(scores, axis=0).round(2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m codec.training.protection", description=__doc__)
    parser.add_argument("corpus", type=Path, help="a directory with speech/ and music/")
    parser.add_argument("--items", type=int, default=10, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print_scores(arguments.corpus, arguments.items, arguments.seed)
