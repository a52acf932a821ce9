"""The test sets and loss conditions of calls.py, and the search for Opus's best setting."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from peers import Opus

from codec.api.loss_simulation import draw_loss_pattern
from codec.studies.perceptual import compute_score
from smd.dsp.jit import Floats


class LossCondition(NamedTuple):
    loss_fraction: float
    mean_burst_packets: int = 1

    def draw_losses(self, packet_count: int, seed: int) -> np.ndarray:
        return draw_loss_pattern(packet_count, self.loss_fraction, self.mean_burst_packets, seed)


LOSS_CONDITIONS = {
    "No loss": LossCondition(0),
    "3%": LossCondition(0.03),
    "10%": LossCondition(0.1),
    "10%, in bursts of 3": LossCondition(0.1, 3),
}
_EXPECTED_LOSS_PERCENTS = (0, 3, 10, 25, 50)
_FINALIST_COUNT = 3


class ItemSet(NamedTuple):
    title: str
    items: list[Floats]
    metric: str
    rate_hz: int
    kbps: float
    search_stride: int  # the search scores every nth item, and only its finalists on all

    def score_item(self, index: int, decoded: Floats) -> float:
        item = self.items[index]
        decoded = decoded.ravel()[: item.size].reshape(item.shape)
        return compute_score(self.metric, item, decoded, self.rate_hz)

    def compute_payload_kbps(self, streams: Sequence[Sequence[bytes]]) -> float:
        byte_count = sum(len(packet) for packets in streams for packet in packets)
        return 8 * byte_count * self.rate_hz / sum(map(len, self.items)) / 1000


class OpusResult(NamedTuple):
    setting: Opus
    mean_score: float
    payload_kbps: float


def _list_search_steps(
    condition: LossCondition, start: Opus, allow_fec: bool
) -> Iterator[list[dict[str, Any]]]:
    """Each step lists alternative changes to the best setting so far."""
    yield [{"signal": "voice"}, {"signal": "music"}]
    yield [{"application": "VoIP"}]
    if condition.loss_fraction:
        if allow_fec:  # only SILK has FEC
            yield [{"fec": True}, {"fec": True, "signal": "voice"}]
        # With an expected loss of 0, libopus sends no FEC.
        yield [{"expected_loss_percent": each} for each in _EXPECTED_LOSS_PERCENTS[start.fec :]]
        yield [{"inter_frame_prediction": False}]
    yield [{"frame_ms": 10}]


def find_best_opus(item_set: ItemSet, base: Opus, allow_fec: bool) -> list[OpusResult]:
    """For each loss condition, the best setting by one pass of coordinate ascent from `base`."""

    @cache
    def encode_items(setting: Opus, stride: int) -> list[tuple[bytes, ...]]:
        items = item_set.items[::stride]
        request_kbps = setting.find_request_kbps(items, item_set.kbps)
        return [tuple(setting.encode(item, request_kbps)) for item in items]

    @cache  # by the packets, since many settings give identical streams
    def score_stream(
        decoder: Opus, packets: tuple[bytes, ...], index: int, condition: LossCondition
    ) -> float:
        losses = zip(packets, condition.draw_losses(len(packets), index), strict=True)
        received = [b"" if is_lost else packet for packet, is_lost in losses]
        return item_set.score_item(index, decoder.decode(received))

    def score_setting(setting: Opus, condition: LossCondition, stride: int) -> float:
        decoder = base._replace(frame_ms=setting.frame_ms, fec=setting.fec)
        scores = [
            score_stream(decoder, packets, stride * index, condition)
            for index, packets in enumerate(encode_items(setting, stride))
        ]
        return float(np.mean(scores))

    results = []
    for condition in LOSS_CONDITIONS.values():
        score_subset = partial(score_setting, condition=condition, stride=item_set.search_stride)
        score_all = partial(score_setting, condition=condition, stride=1)
        percent = max(round(100 * condition.loss_fraction), _EXPECTED_LOSS_PERCENTS[base.fec])
        candidates = [base._replace(expected_loss_percent=percent)]
        for changes in _list_search_steps(condition, base, allow_fec):
            best = max(candidates, key=score_subset)
            candidates += [best._replace(**change) for change in changes]
        by_score = {score_subset(setting): setting for setting in reversed(candidates)}
        finalists = [by_score[each] for each in sorted(by_score, reverse=True)[:_FINALIST_COUNT]]
        best = max(finalists, key=score_all)
        payload_kbps = item_set.compute_payload_kbps(encode_items(best, 1))
        results.append(OpusResult(best, score_all(best), payload_kbps))
    return results


def describe_setting(setting: Opus) -> str:
    """Return the text of a table cell for `setting`."""
    parts = [setting.application, f"{setting.frame_ms} ms", f"{setting.expected_loss_percent}%"]
    parts += [f"signal {setting.signal}"] * (setting.signal != "auto")
    parts += ["FEC"] * setting.fec + ["no prediction"] * (not setting.inter_frame_prediction)
    return ", ".join(parts)
