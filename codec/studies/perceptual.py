"""Perceptual scores of decoded audio, by the packages of the `metrics` extra.

The packages reward silence: they score a silent or very quiet reference near their maximum, and
return NaN or ignore the level for a silent decode. `score_clip` corrects both.
"""

import math
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d
lazy from visqol import VisqolApi

from smd.dsp.activity import SILENCE_DB
from smd.dsp.jit import Floats
from smd.inputs import FRAME_SAMPLES, RATE_HZ
lazy from codec.training.metrics import compute_pesq, compute_zimtohrli, resample_to_full_band

_SILENCE_POWER = 10 ** (SILENCE_DB / 10)
_MIN_SCORING_POWER = 10 ** (-30 / 10)  # below -30 dBFS, Zimtohrli and ViSQOL ignore more errors
_MARGIN_FRAMES = 32  # 0.5 s of silence is scored on each side of an active frame


def _measure_pesq(original: Floats, decoded: Floats) -> float:
    return compute_pesq(original, decoded)


def _measure_zimtohrli(original: Floats, decoded: Floats) -> float:
    return compute_zimtohrli(original, decoded)


@cache
def _load_visqol() -> Any:
    api = VisqolApi()
    api.create(mode="speech", use_lattice_model=False)
    return api


def _measure_visqol(original: Floats, decoded: Floats) -> float:
    signals = original.astype(np.float64), decoded.astype(np.float64)
    try:
        with np.errstate(invalid="ignore"):  # decoded silence
            return float(_load_visqol().measure_from_arrays(*signals, RATE_HZ).vnsim)
    except ValueError:  # it found no active patch
        return math.nan


class Metric(NamedTuple):
    title: str
    measure: Callable[[Floats, Floats], float]
    is_full_band: bool = False  # it takes all channels at 48 kHz, not one at 16 kHz
    min_score: float = 1.0


METRICS = {  # keyed by the name of the module that each requires
    "pesq": Metric("PESQ-WB", _measure_pesq),  # a mean opinion score, for speech
    "zimtohrli": Metric("Zimtohrli", _measure_zimtohrli, is_full_band=True),  # a mean opinion score
    "visqol": Metric("ViSQOL", _measure_visqol, min_score=0.0),  # the similarity, from 0 to 1
}


def list_installed_metrics() -> list[str]:
    return [name for name in METRICS if find_spec(name)]


class ClipScore(NamedTuple):
    value: float  # NaN if the metric cannot score the reference
    active_s: float  # the reference's non-silent duration, which is the weight in a mean
    has_failed: bool = False  # a decoded channel was silent or unscorable, and got `min_score`


_UNSCORED = ClipScore(math.nan, 0.0)


def _compute_frame_powers(samples: Floats, frame_samples: int) -> np.ndarray:
    """Return each frame's variance, so DC counts as silence. A partial last frame is mirrored."""
    padded = np.pad(samples, (0, -len(samples) % frame_samples), "symmetric")
    return np.asarray(padded.reshape(-1, frame_samples).var(axis=1, dtype=np.float64))


def _run_metric(metric: Metric, reference: Floats, decoded: Floats, rate_hz: int) -> float:
    if metric.is_full_band:
        reference, decoded = (
            resample_to_full_band(reference, rate_hz),
            resample_to_full_band(decoded, rate_hz),
        )
    return metric.measure(reference, decoded)


def _score_channel(metric: Metric, reference: Floats, decoded: Floats, rate_hz: int) -> ClipScore:
    frame_samples = FRAME_SAMPLES * rate_hz // RATE_HZ
    powers = _compute_frame_powers(reference, frame_samples)
    is_active = powers > _SILENCE_POWER
    if not is_active.any():
        return _UNSCORED
    active_s = float(is_active.repeat(frame_samples)[: len(reference)].sum() / rate_hz)
    gain = math.sqrt(max(_MIN_SCORING_POWER / powers[is_active].mean(), 1))
    is_scored = maximum_filter1d(is_active, 2 * _MARGIN_FRAMES + 1).repeat(frame_samples)
    reference, decoded = (
        gain * signal[is_scored[: len(signal)]] for signal in (reference, decoded)
    )
    if _compute_frame_powers(decoded, frame_samples).max() > _SILENCE_POWER:
        value = _run_metric(metric, reference, decoded, rate_hz)
        if math.isfinite(value):
            return ClipScore(value, active_s)
    if math.isfinite(_run_metric(metric, reference, reference, rate_hz)):
        return ClipScore(metric.min_score, active_s, has_failed=True)
    return _UNSCORED  # such as music in which PESQ finds no utterance


def score_clip(
    metric: str, reference: Floats, decoded: Floats, rate_hz: int = RATE_HZ
) -> ClipScore:
    """Score a time-aligned clip of 1 to about 20 s. Higher is better; a shorter clip scores NaN.

    Each channel is weighted by its non-silent duration in `reference`, so a silent one has no
    effect. Long silences are removed, and a quiet channel is amplified in both signals.
    """
    if len(reference) < rate_hz:
        return _UNSCORED
    channels = zip(
        *(signal.reshape(len(signal), -1).T for signal in (reference, decoded)), strict=True
    )
    scores = [
        _score_channel(METRICS[metric], source, output, rate_hz) for source, output in channels
    ]
    if not (scores := [score for score in scores if score.active_s]):
        return _UNSCORED
    values, durations_s, failures = zip(*scores, strict=True)
    mean = float(np.average(values, weights=durations_s))
    return ClipScore(mean, max(durations_s), any(failures))


def compute_score(metric: str, reference: Floats, decoded: Floats, rate_hz: int = RATE_HZ) -> float:
    """Return only the `value` of `score_clip`."""
    return score_clip(metric, reference, decoded, rate_hz).value
