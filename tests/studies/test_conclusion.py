"""A finding claims only what its intervals and tables support."""

import csv
import json
import re

import numpy as np
import pytest
import soundfile
from support import read_programme
from test_studies import CLIP, RATE, index_rows, run_compare

import codec
from codec.studies.compare.conclusion import format_conclusion
from codec.studies.compare.differences import compute_differences, compute_mean_interval
from codec.studies.encode_session import Setting
from codec.studies.opus import OPUS_DECIDERS, find_libopus

BASELINE = np.array([4.0, 3.5, 4.2, 3.8])  # the closed loop's score on each recording
JITTER = np.array([0.01, -0.01, 0.02, -0.02])
NO_DIFFERENCE = "there is no clear difference in Zimtohrli between"


def build_conclusion(leads, recording_indices=range(4), kbps=None, pesq_leads=None):
    """`leads` has each decider's Zimtohrli minus the closed loop's, by recording."""
    names = [*leads, "closed-loop"]
    scores = {
        name: {
            metric: (BASELINE + lead_table.get(name, 0))[[*recording_indices]]
            for metric, lead_table in (("zimtohrli", leads), ("pesq", pesq_leads or {}))
        }
        for name in names
    }
    recordings = [
        {
            name: {"weighted_snr_db": 9, "active_packets": 1}
            | {"scores": {metric: [values[index], 1] for metric, values in lead_table.items()}}
            for name, lead_table in scores.items()
        }
        for index in range(len(recording_indices))
    ]
    common = {"weighted_snr_db": 9, "gain_db": 0, "cpu_s": 1, "agreement_percent": 90}
    totals = [
        common
        | {"decider": name, "kbps": (kbps or {}).get(name, 9), "switches_per_min": index}
        | {metric: values.mean() for metric, values in scores[name].items()}
        for index, name in enumerate(names)
    ]
    return format_conclusion(
        Setting(9, False), totals, [*compute_differences(recordings)], ["truth"]
    )


def test_conclusion_recommends_significant_leader():
    conclusion = build_conclusion({"a": 0.1 - JITTER, "b": 0.3 + JITTER})
    assert (
        "use b: it is clearly ahead in Zimtohrli, at +0.200 against a (95% interval" in conclusion
    )
    assert "b has the highest Zimtohrli in the table, 4.175." in conclusion


@pytest.mark.parametrize(
    ("leads", "recording_indices", "expected"),
    [
        ({"a": 0.2 + JITTER}, [0], "a and closed-loop. An interval needs two"),
        ({"a": 0.2 + JITTER}, [0, 0, 0], "a and closed-loop. An interval needs two"),
        ({"a": 0.2, "b": 0.205 + JITTER}, range(4), "b and a. b is clearly ahead of closed-loop"),
        ({"a": 0.0003 + JITTER / 1000}, range(4), "a and closed-loop."),
        ({"a": 0.3, "b": -0.1 + 30 * JITTER}, range(4), "a and b. a is clearly ahead of closed"),
        ({"a": 0, "b": 0}, range(4), "a, b and closed-loop. a, b and closed-loop tie for the"),
    ],
    ids=["one recording", "copies", "close", "below the precision", "erratic third", "tie"],
)
def test_conclusion_recommends_nothing_without_significant_lead(leads, recording_indices, expected):
    conclusion = build_conclusion(leads, recording_indices)
    assert f"{NO_DIFFERENCE} {expected}" in conclusion
    assert not re.search(r"\b(use|best|prefers)\b", conclusion)


@pytest.mark.parametrize("name", ["mdct", "truth"])
def test_highest_score_covers_whole_table(name):
    conclusion = build_conclusion({"a": 0.2 + JITTER, name: 0.4})
    assert "among the automatic deciders, use a" in conclusion
    assert re.findall(r"(\S+) has the highest", conclusion) == [name]


def test_lead_at_higher_rate_gives_no_recommendation():
    conclusion = build_conclusion({"a": 0.2 + JITTER}, kbps={"a": 10})
    assert "its rate may explain that: 10.00 kbit/s, against 9.00" in conclusion
    assert "use a" not in conclusion


@pytest.mark.parametrize(("spread", "is_significant"), [(1, True), (20, False)])
def test_secondary_claims_require_significance(spread, is_significant):
    lead = 0.1 + spread * JITTER
    conclusion = build_conclusion(
        {"a": 0.5, "b": 0, "acelp": 0, "mdct": lead}, pesq_leads={"b": lead}
    )
    assert ("PESQ-WB prefers b" in conclusion) == is_significant
    assert ("The better single mode is mdct" in conclusion) == is_significant


@pytest.mark.parametrize("weights", [[100, 1], [100, 1, 1, 1, 1, 1], [9, 5, 3, 2, 1]])
def test_interval_coverage_with_unequal_weights(weights):
    samples = np.random.default_rng(0).normal(size=(2000, len(weights)))
    intervals = [compute_mean_interval(values, np.array(weights, float)) for values in samples]
    assert np.mean([row["low"] < 0 < row["high"] for row in intervals]) > 0.935


def test_single_recording_has_no_recommendation_or_interval():
    study = run_compare(deciders=["gru", "el-maleh"])
    assert "there is no clear difference in weighted SNR" in study.findings()[0]
    assert "no interval" in study.make_charts()[0].panels[0].y.heading


def test_overhead_break_even_requires_significant_cost():
    def get_finding(samples):
        return codec.overhead(samples, RATE, deciders=(), periods_ms=()).findings()[0]

    finding = get_finding(read_programme(5, 6.152))  # one switch in each direction
    assert "do not show a clear cost" in finding
    assert "must gain" not in finding
    assert "must gain" in get_finding(read_programme(0, 30))


@pytest.mark.skipif(not find_libopus(), reason="needs libopus")
@pytest.mark.parametrize("run_study", [codec.compare, codec.overhead])
def test_outputs_distinguish_opus_decisions_from_opus_codec(run_study, tmp_path):
    paths = [tmp_path / "first.wav", tmp_path / "second.wav"]
    soundfile.write(paths[0], CLIP[: 3 * RATE], RATE)
    soundfile.write(paths[1], CLIP[-RATE:], RATE)
    options = {"metrics": ()} if run_study is codec.compare else {"periods_ms": ()}
    options |= {"csv": tmp_path / "tables.csv", "report": tmp_path / "page.html", "workers": 1}
    study = run_study(paths, deciders=OPUS_DECIDERS, **options)
    assert "not the Opus codec" in study.findings()[0]

    bare_name = re.compile(r"\bopus(-encoder)?+(?! decisions in smdcodec)")
    explanation = "The figures for opus and opus-encoder are"
    page = re.sub(r"[\w+/]{100,}", "", (tmp_path / "page.html").read_text())  # without base64
    series = [r[p.series] for chart in study.make_charts() for p in chart.panels for r in p.rows]
    assert "opus-encoder decisions in smdcodec" in str(study)
    for text in (" ".join(str(study).split()), page, " ".join(series)):
        assert not bare_name.search(text.replace(explanation, ""))

    data = json.loads(json.dumps(study.as_dict()))
    assert index_rows(data["files"]).keys() >= set(OPUS_DECIDERS)
    rows = [row for name in study.table_names for row in data[name]]
    rows += csv.DictReader((tmp_path / "tables.csv").read_text().splitlines())
    for row in rows:
        is_opus = not {row.get("decider"), row.get("against")}.isdisjoint(OPUS_DECIDERS)
        assert ("not the Opus codec" in row.get("note", "")) == is_opus
