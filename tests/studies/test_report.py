"""The HTML report: its embedded data, and its behaviour in a browser."""

import base64
import io
import json
import re

import numpy as np
import pytest
import soundfile
from support import measure_snr_db, read_programme

import codec
from codec.studies.report import excerpts

RATE = 16_000
CLIP = read_programme(2, 8)


def read_timelines(page):
    blocks = re.findall(r'class="recording">(.*?)</script>', page.read_text("utf-8"))
    return [json.loads(block) for block in blocks]


def decode_clip(recording, key):
    return soundfile.read(io.BytesIO(base64.b64decode(recording["clips"][key])), dtype="float32")[0]


def test_report_embeds_each_version_and_its_modes(tmp_path):
    codec.compare(CLIP, RATE, deciders="fuchs", metrics=(), report=tmp_path / "page.html")
    [recording] = read_timelines(tmp_path / "page.html")
    [view] = recording["views"]
    original, *versions = (
        decode_clip(recording, key) for key in recording["excerpts"][0]["clips"][0]
    )
    assert np.array_equal(original, CLIP)
    assert [lane["name"] for lane in view["lanes"]] == ["fuchs", "closed-loop"]
    for lane, version in zip(view["lanes"], versions, strict=True):
        encoded = codec.encode(CLIP, RATE, decider=lane["name"])
        assert np.abs(version - codec.decode(encoded.data)[0]).max() <= 2**-15
        mode_curve = np.frombuffer(base64.b64decode(lane["acelp"]["bytes"]), np.uint8)
        assert np.array_equal(mode_curve == 255, encoded.log["mode"] == "acelp")


def test_small_audio_budget_keeps_listed_passages(open_page, tmp_path, monkeypatch):
    monkeypatch.setattr(excerpts, "LOSSLESS_BUDGET_S", 1)
    monkeypatch.setattr(excerpts, "COMPRESSED_BUDGET_S", 5 * 7)  # 7 s in five versions
    monkeypatch.setattr(excerpts, "MAX_RECORDINGS", 1)
    samples, path = read_programme(0, 12), tmp_path / "page.html"
    soundfile.write(tmp_path / "a.wav", np.zeros(RATE), RATE)
    soundfile.write(tmp_path / "b.wav", samples, RATE)
    options = {"kbps": [9, 20], "deciders": "acelp", "metrics": (), "workers": 1}
    study = codec.compare(tmp_path, report=path, **options)
    [recording] = read_timelines(path)
    intervals = [(excerpt["start_s"], excerpt["end_s"]) for excerpt in recording["excerpts"]]
    assert sum(end - start for start, end in intervals) < 7.001
    for kbps in (9, 20):
        passage = next(row for row in study.passages if row["target_kbps"] == kbps)
        assert any(
            start <= passage["start_s"] < passage["end_s"] <= end for start, end in intervals
        )
    start, end = (round(seconds * RATE) for seconds in intervals[0])
    for original, *_ in recording["excerpts"][0]["clips"]:
        assert measure_snr_db(samples[start:end], decode_clip(recording, original)) > 15

    page = open_page(path)
    silent_s = next(s for s in np.arange(0, 12, 0.5) if not any(a <= s <= b for a, b in intervals))
    page.evaluate(f"player.seek({silent_s})")
    page.keyboard.press("Space")
    assert page.evaluate("[player.isPlaying, player.position]") == [False, silent_s]
    page.click("#next-audio")
    assert page.is_enabled("#play")
    page.click("#listen")
    assert page.is_hidden("#start-abx")  # a blind test requires lossless audio


def test_player_seeks_switches_versions_and_recordings(open_page, report):
    page, study = open_page(report.path), report.study
    assert page.inner_text(".finding") == study.findings()[0]
    assert page.text_content("#recording option").endswith(report.markup_name)
    assert page.locator("img").count() == 2  # the charts
    canvas = page.locator("canvas").first
    canvas.click(position={"x": canvas.bounding_box()["width"] / 4, "y": 20})
    assert float(page.inner_text("#position").split()[0]) == pytest.approx(1.5, abs=0.02)
    page.click("#play")
    page.wait_for_function("() => player.position > 1.7")
    page.keyboard.press("1")
    page.wait_for_function("() => starts.length == 2")
    first, second = page.evaluate("starts")
    assert first["offset"] == pytest.approx(1.5, abs=0.02)
    assert second["offset"] - first["offset"] == pytest.approx(second["when"] - first["when"])
    decoded, _ = codec.decode(codec.encode(CLIP, RATE, 12, "acelp").data)
    played = [first["sample"], second["sample"]]
    assert played == pytest.approx([CLIP[50_000], decoded[50_000]], abs=1e-4)
    page.keyboard.press("Space")
    assert page.inner_text("#play") == "Play"

    page.select_option("#setting", index=1)
    assert "20 kbit/s" in page.inner_text(".setting:visible h2")
    page.click(".files:visible tbody tr:last-child")
    assert page.inner_text("#position") == "0.00 / 2.00 s"
    page.click(".setting:visible tr[data-passage]")
    passage = next(row for row in study.passages if row["target_kbps"] == 20)
    assert page.input_value("#recording") == passage["file"]
    assert page.evaluate("player.position") == passage["start_s"]


def test_overhead_report_draws_lanes_and_zooms(open_page, tmp_path):
    codec.overhead(CLIP, RATE, deciders="fuchs", periods_ms=[64], report=tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    assert "a switch costs" in page.inner_text(".finding")
    get_colour = """fraction => {
        const canvas = document.querySelectorAll("canvas")[1];
        return [...canvas.getContext("2d").getImageData(fraction * canvas.width, 3, 1, 1).data];
    }"""
    acelp, mdct = [213, 94, 0, 255], [0, 114, 178, 255]
    assert [page.evaluate(get_colour, fraction) for fraction in (0.2, 0.9)] == [acelp, mdct]
    page.click("#zoom-in")  # to the first 3 s, which are speech
    assert page.evaluate(get_colour, 0.9) == acelp
