"""Runs several deciders on the same audio, and measures each against the closed loop."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from codec.api.arguments import validate_arguments
from codec.encoder.mode_decision.registry import DECIDERS, FORCED_DECIDERS, InLoopDecider
from codec.studies.accumulators import Accumulators, Row, merge_accumulators, sum_where
from codec.studies.compare import agreement
from codec.studies.compare.differences import RECEIVED_SNR
from codec.studies.compare.results import Comparison
from codec.studies.decider_set import REFERENCE, Deciders, Models, Numbers, make_decider_set
from codec.studies.decoding import decode_main_channel, decode_run
from codec.studies.encode_session import EncodeRun, EncodeSession, Setting
from codec.studies.perceptual import METRICS, ClipScore, list_installed_metrics, score_clip
from codec.studies.sources import Inputs, Labels, find_sources
from codec.studies.spooled_array import compute_levels_db
from codec.studies.study import Framing, Measurement, StudyMethod, make_settings, run_study
from smd.dsp.activity import SILENCE_DB
from smd.errors import InputError
from smd.inputs import FRAME_SAMPLES, RATE_HZ

_CLIP_SAMPLES = 10 * RATE_HZ  # the metrics are designed for clips, and memory grows with length
_PASSES_PER_METRIC = 10


def _score_clips(
    session: EncodeSession, runs: dict[str, EncodeRun], metric: str
) -> dict[str, list[ClipScore]]:
    """Return each run's `metric` score on each clip of 10 to 20 s."""
    signals, scores = session.signals, {name: list[ClipScore]() for name in runs}
    length, is_full_band = len(signals.main), METRICS[metric].is_full_band
    original = signals.original if is_full_band else signals.main
    rate_factor = original.rate_hz // RATE_HZ
    boundaries = np.linspace(0, length, max(length // _CLIP_SAMPLES, 1) + 1, dtype=int).tolist()
    cache: dict[tuple[int, str], ClipScore] = {}  # deciders that agree give the same samples
    for name, run in runs.items():
        with (decode_run if is_full_band else decode_main_channel)(session, run) as decoded:
            for start, end in pairwise(boundaries):
                clip = range(rate_factor * start, rate_factor * end)
                if (key := (start, decoded.compute_digest(clip))) not in cache:
                    pair = original.read(clip), decoded.read(clip)
                    cache[key] = score_clip(metric, *pair, original.rate_hz)
                scores[name].append(cache[key])
                session.advance(_PASSES_PER_METRIC * (end - start) / length)
    return scores


def _sum_scores(metric: str, scores: dict[str, list[ClipScore]]) -> dict[str, Accumulators]:
    """Per run: the sum of score times seconds, the seconds, and the number of failed clips.

    A clip that has no score in one run is excluded from all, so every mean covers the same clips.
    """
    is_common = np.all([[clip.active_s > 0 for clip in clips] for clips in scores.values()], axis=0)
    sums = {}
    for name, clips in scores.items():
        values, durations_s, failures = np.array(clips)[is_common].T
        sums[name] = {
            "scores": {metric: [float(values @ durations_s), float(durations_s.sum())]},
            "failed_clips": {metric: int(failures.sum())},
        }
    return sums


def _measure_received_snr(session: EncodeSession, run: EncodeRun) -> list[float]:
    """Return the sum of the decoded SNR in dB over the active frames, and their count."""
    signal_db = compute_levels_db(session.signals.main.iter_blocks(), FRAME_SAMPLES)
    is_active = signal_db > SILENCE_DB
    with decode_main_channel(session, run) as decoded:
        errors_db = session.compute_error_levels_db(decoded, FRAME_SAMPLES)
    return [sum_where(signal_db - errors_db, is_active), int(is_active.sum())]


def _find_costliest_passages(session: EncodeSession, runs: dict[str, EncodeRun]) -> list[Row]:
    """Select passages of disagreement. Forced modes count only if no other decider was run."""
    names = [name for name in runs if name not in (*FORCED_DECIDERS, REFERENCE)] or list(runs)
    # A last packet that is mostly padding has an unreliable SNR, and almost no audio.
    is_counted = session.is_active & (np.arange(len(session.is_active)) < session.full_packet_count)
    arguments = runs[REFERENCE], is_counted, session.setting.packet_s
    return agreement.select_costliest_passages(
        row for name in names for row in agreement.find_disagreements(name, runs[name], *arguments)
    )


@dataclass(frozen=True)
class _CompareMethod(StudyMethod):
    metrics: list[str]
    has_loss: bool  # at any setting

    def count_passes(self, setting: Setting) -> float:
        return len(self.deciders) * (1 + _PASSES_PER_METRIC * len(self.metrics))

    def measure_session(self, session: EncodeSession) -> Measurement:
        is_active, packet_s = session.is_active, session.setting.packet_s
        runs = {
            name: session.encode(decider, keep_payload=self.has_loss or bool(self.metrics))
            for name, decider in self.deciders.items()
        }
        scores = merge_accumulators(
            _sum_scores(metric, _score_clips(session, runs, metric)) for metric in self.metrics
        )
        if self.has_loss:
            snrs = {
                name: {"scores": {RECEIVED_SNR.key: _measure_received_snr(session, run)}}
                for name, run in runs.items()
            }
            scores = merge_accumulators([scores, snrs])
        sums = {
            name: session.accumulate_run(run)
            | {
                "cpu_s": run.cpu_s,
                "active_packets": int(is_active.sum()),
                "snr_db": sum_where(run.log["snr_db"], is_active),
                "weighted_snr_db": sum_where(run.log["weighted_snr_db"], is_active),
                "scores": {},
                "failed_clips": {},
            }
            | scores.get(name, {})
            | agreement.measure_agreement(run, runs[REFERENCE], is_active)
            for name, run in runs.items()
        }
        if session.labels:
            packet_count = session.source_packet_count
            is_speech, is_labelled = agreement.map_labels_to_packets(
                session.labels, packet_count, packet_s
            )
            arguments = is_speech, is_labelled & is_active[:packet_count], packet_s
            for name, run in runs.items():
                sums[name] |= agreement.measure_accuracy(run.is_acelp[:packet_count], *arguments)
        return Measurement(sums, _find_costliest_passages(session, runs))


def _check_metrics(metrics: str | Iterable[str] | None) -> list[str]:
    """Return the validated names in `metrics`, or all installed metrics for None."""
    if metrics is None:
        return list_installed_metrics()
    names = list(dict.fromkeys([metrics] if isinstance(metrics, str) else metrics))
    for name in names:
        if name not in METRICS:
            raise InputError(f"no metric is called {name!r}; choose {', '.join(METRICS)}")
        if name not in list_installed_metrics():
            raise InputError(f"{name} is not installed: pip install '.[metrics]'")
    return names


@validate_arguments(options_of=run_study)
def compare(
    inputs: Inputs,
    rate: int | None = None,
    *,
    kbps: Numbers = None,
    channels: int | None = None,
    bandwidth_khz: float | None = None,
    low_delay: Framing = False,
    cbr: bool = False,
    packet_loss: Numbers = 0,
    deciders: Deciders = DECIDERS,
    model: Models = None,
    stability: Numbers = None,
    switch_penalty_db: Numbers = None,
    labels: Labels = None,
    metrics: str | Iterable[str] | None = None,
    **options: Any,
) -> Comparison:
    """Encode files, directories, or samples at `rate` Hz, with each decider and the closed loop.

    `kbps` and `packet_loss`, a fraction from 0 to 1, are one value or a list, and `low_delay` may
    be "both". `channels`, `bandwidth_khz` and the default rate are as in `encode`.

    `deciders` is a list of what `encode` takes, or "opus", or a dict that names each. Each `model`
    adds a decider, and so does each value of `stability` and `switch_penalty_db`. `labels` is a
    label file, a directory of them, or segments. `metrics` selects from pesq, zimtohrli and visqol;
    the default is all that are installed.

    The other options are `report` and `csv`, output files; `figures`, a directory for the charts,
    and `figure_format`; `force`, to overwrite outputs; `resume`, a directory that caches results;
    `workers`, `scheduler` and `show_progress`.
    """
    decider_set = make_decider_set(
        deciders,
        model,
        with_reference=True,
        stability=stability,
        switch_penalty_db=switch_penalty_db,
    )
    reference = decider_set.deciders[REFERENCE]
    if not (isinstance(reference, InLoopDecider) and reference.name == REFERENCE):
        raise InputError(f"the name {REFERENCE} is reserved for the closed loop")
    settings = make_settings(kbps, low_delay, cbr, channels, bandwidth_khz, packet_loss)
    has_loss = any(setting.packet_loss for setting in settings)
    method = partial(_CompareMethod, metrics=_check_metrics(metrics), has_loss=has_loss)
    sources = find_sources(inputs, rate, labels)
    return run_study(method, Comparison, decider_set, sources, settings, **options)
