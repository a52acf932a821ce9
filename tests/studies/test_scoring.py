"""Silence never raises a score, and all deciders are scored on the same clips."""

import math

import numpy as np
import pytest
from scipy.signal import resample_poly
from support import read_programme
from test_studies import RATE, index_rows, run_compare

from codec.studies import perceptual
from codec.studies.compare import method
from codec.studies.perceptual import METRICS, ClipScore, compute_score, score_clip

SPEECH = read_programme(0.5, 2.5)
NOISE = np.random.default_rng(0).standard_normal(len(SPEECH), np.float32)
DECODED = SPEECH + 0.003 * NOISE
SILENCES = {"zeros": 0 * NOISE, "hiss at -80 dBFS": 1e-4 * NOISE, "DC": 0 * NOISE + 0.01}


@pytest.fixture(params=METRICS)
def metric(request):
    pytest.importorskip(request.param)
    return request.param


@pytest.mark.parametrize("kind", SILENCES)
def test_score_excludes_silent_channel_or_clip(metric, kind):
    silence = SILENCES[kind]
    assert math.isnan(compute_score(metric, silence, silence))
    stereo_score = compute_score(metric, np.c_[silence, SPEECH], np.c_[silence, DECODED])
    assert stereo_score == pytest.approx(compute_score(metric, SPEECH, DECODED))


def test_score_and_weight_ignore_long_silence(metric):
    short, long = (
        score_clip(metric, *(np.pad(x, (0, seconds * RATE)) for x in (SPEECH, DECODED)))
        for seconds in (1, 12)
    )
    assert long == pytest.approx(short)
    assert 1 < long.active_s <= 2


def test_score_is_level_independent_for_quiet_clips(metric):
    moderate, quiet = (compute_score(metric, gain * SPEECH, gain * DECODED) for gain in (0.3, 0.03))
    assert quiet == pytest.approx(moderate, rel=0.03)


@pytest.mark.parametrize("gain", [0, 1e-4, math.nan])
def test_silent_or_invalid_decode_scores_minimum(metric, gain):
    result = score_clip(metric, SPEECH, gain * SPEECH)
    assert (result.value, result.has_failed) == (METRICS[metric].min_score, True)
    assert result.active_s == score_clip(metric, SPEECH, DECODED).active_s


def test_unscorable_reference_is_excluded():
    pytest.importorskip("pesq")
    cello = read_programme(5, 9)
    assert math.isnan(compute_score("pesq", cello, cello))
    assert math.isnan(compute_score("pesq", cello, 0 * cello))


def test_clip_unscored_in_one_run_is_excluded_from_all():
    scores = {
        "a": [ClipScore(4, 10), ClipScore(math.nan, 0)],
        "b": [ClipScore(3, 10), ClipScore(5, 10)],
    }
    sums = method._sum_scores("pesq", scores)
    assert [sums[name]["scores"]["pesq"] for name in "ab"] == [[40, 10], [30, 10]]


def test_unscorable_decode_lowers_its_deciders_mean(monkeypatch):
    def fail_first_call(reference, decoded):
        calls.append(None)
        return math.nan if len(calls) == 1 else 4.0

    calls = []
    monkeypatch.setitem(METRICS, "pesq", perceptual.Metric("PESQ-WB", fail_first_call))
    monkeypatch.setattr(method, "list_installed_metrics", lambda: ["pesq"])
    study = run_compare(read_programme(0, 20), deciders="mdct", metrics="pesq")
    failed, intact = study.totals
    assert (failed["pesq"], intact["pesq"]) == pytest.approx((2.5, 4), abs=0.15)
    assert failed["pesq_scored_s"] == intact["pesq_scored_s"] > 18
    assert (failed["pesq_failed_clips"], intact["pesq_failed_clips"]) == (1, 0)
    assert study.differences[0]["lead"] == pytest.approx(failed["pesq"] - intact["pesq"])
    assert "count as 1 in PESQ-WB: 1 for mdct." in study.findings()[0]


def test_total_packet_loss_scores_minimum(metric):
    [row] = run_compare(SPEECH, deciders=(), metrics=metric, packet_loss=1).totals
    assert row[metric] == METRICS[metric].min_score


def test_compare_ignores_silent_channel(monkeypatch):
    def record_level(reference, decoded):
        levels.append(reference.std())
        return 3.0

    levels, speech = [], resample_poly(SPEECH, 3, 1)
    monkeypatch.setitem(METRICS, "json", perceptual.Metric("", record_level, is_full_band=True))
    study = method.compare(np.c_[speech, 0 * speech], 3 * RATE, deciders=(), metrics="json")
    assert index_rows(study.totals)["closed-loop"]["json"] == pytest.approx(3)
    assert levels == pytest.approx([speech.std()], rel=0.05)
