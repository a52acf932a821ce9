"""Compares a run's mode decisions with the closed loop's and with labels."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import itemgetter

import numpy as np

from codec.api.label_decider import LabelDecider
from codec.bitstream.framing import MODE_NAMES
from codec.io.labels.segments import Segment
from codec.studies.accumulators import Accumulators, Row, sum_where
from codec.studies.decider_set import REFERENCE
from codec.studies.encode_session import EncodeRun
from smd.dsp.jit import Floats
from smd.evaluation.trials import Flags
from smd.inputs import FRAME_SAMPLES, RATE_HZ

_PASSAGE_COUNT = 8
_MAX_GAP_S = 0.2  # of agreement inside a passage
_MAX_PASSAGE_S = 4.0


def _compute_snr_loss_db(run: EncodeRun, closed_loop: EncodeRun) -> Floats:
    return np.asarray(closed_loop.log["weighted_snr_db"] - run.log["weighted_snr_db"])


def measure_agreement(run: EncodeRun, closed_loop: EncodeRun, is_active: Flags) -> Accumulators:
    """Accumulate the confusion matrix, regret and weighted SNR loss over the active packets."""
    modes, reference_modes, reference_scores = (
        run.log["mode"],
        closed_loop.log["mode"],
        closed_loop.decision_scores,
    )
    differs = is_active & (modes != reference_modes)
    acelp_lead_db = reference_scores["acelp_lead_db"]
    confusion = np.bincount((2 * modes + reference_modes)[is_active], minlength=4)
    return {
        "confusion": confusion.reshape(2, 2).tolist(),  # by the run's mode, then the closed loop's
        "regret_db": sum_where(
            np.where(closed_loop.is_acelp, acelp_lead_db, -acelp_lead_db), differs
        ),
        "lost_db": sum_where(_compute_snr_loss_db(run, closed_loop), differs),
    }


def _group_packets(flags: Flags, packet_s: float) -> Iterator[np.ndarray]:
    """Yield the indices of the set `flags`, split by _MAX_GAP_S and _MAX_PASSAGE_S."""
    indices = np.flatnonzero(flags)
    gap_indices = np.flatnonzero((np.diff(indices) - 1) * packet_s > _MAX_GAP_S) + 1
    for group in np.split(indices, gap_indices) if len(indices) else ():
        part_indices = (group - group[0]) * packet_s // _MAX_PASSAGE_S
        yield from np.split(group, np.flatnonzero(np.diff(part_indices)) + 1)


def find_disagreements(
    name: str, run: EncodeRun, closed_loop: EncodeRun, is_active: Flags, packet_s: float
) -> Iterator[Row]:
    """Yield a row per passage in which the modes differ, with the worse run's weighted SNR loss."""
    lost_db, differs = (
        _compute_snr_loss_db(run, closed_loop),
        is_active & (run.is_acelp != closed_loop.is_acelp),
    )
    for mode, mode_name in enumerate(MODE_NAMES):
        for packets in _group_packets(differs & (run.log["mode"] == mode), packet_s):
            sum_db = float(lost_db[packets].sum())
            yield {
                "decider": name,
                "start_s": round(int(packets[0]) * packet_s, 3),
                "end_s": round(int(packets[-1] + 1) * packet_s, 3),
                "mode": mode_name,
                "worse": name if sum_db > 0 else REFERENCE,
                "lost_db": abs(sum_db) / len(packets),
                "lost_db_s": abs(sum_db) * packet_s,
            }


def select_costliest_passages(passages: Iterable[Row]) -> list[Row]:
    """Select equally many `passages` per decider, so that a poor one does not fill the list."""
    by_decider: dict[str, list[Row]] = {}
    get_cost = itemgetter("lost_db_s")
    for passage in passages:
        by_decider.setdefault(passage["decider"], []).append(passage)
    selected = (
        passage
        for decider_passages in by_decider.values()
        for passage in heapq.nlargest(
            -(-_PASSAGE_COUNT // len(by_decider)), decider_passages, get_cost
        )
    )
    return sorted(selected, key=get_cost, reverse=True)


def map_labels_to_packets(
    labels: Sequence[Segment], packet_count: int, packet_s: float
) -> tuple[Flags, Flags]:
    """Return two arrays of `packet_count` flags: labelled as speech, and covered by any label."""
    decider, packet_frames = LabelDecider(labels), round(packet_s * RATE_HZ / FRAME_SAMPLES)
    decider.reset(packet_frames)
    is_speech = decider.decide(np.empty(packet_count * packet_frames, []))["is_speech"]
    centres_s, is_labelled = (
        (np.arange(packet_count) + 0.5) * packet_s,
        np.zeros(packet_count, bool),
    )
    starts_s = sorted(label.start_s for label in labels)
    for start_s, end_s, _ in labels:
        if end_s == start_s:  # a point label lasts until the next label
            next_index = np.searchsorted(starts_s, start_s, "right")
            end_s = starts_s[next_index] if next_index < len(starts_s) else np.inf
        is_labelled[slice(*centres_s.searchsorted([start_s, end_s]))] = True
    return is_speech, is_labelled


def measure_accuracy(
    is_acelp: Flags, is_speech: Flags, is_counted: Flags, packet_s: float
) -> Accumulators:
    """Accumulate accuracy and reaction time against the labels `is_speech`.

    A label change counts as followed if the decider is correct at some time in both the segment
    before it and the segment after it.
    """
    is_correct = is_acelp == is_speech
    segments = np.split(is_correct, np.flatnonzero(np.diff(is_speech)) + 1)
    delays = [
        int(segment.argmax())
        for previous, segment in pairwise(segments)
        if previous.any() and segment.any()
    ]
    return {
        "labelled": int(is_counted.sum()),
        "right": int((is_correct & is_counted).sum()),
        "changes": len(segments) - 1,
        "followed": len(delays),
        "reaction_s": sum(delays) * packet_s,
    }
