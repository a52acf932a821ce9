"""The studies on stereo and full-band sources."""

import json

import numpy as np
import pytest
import soundfile
import soxr
from support import read_programme, read_stereo_programme
from test_report import decode_clip, read_timelines
from test_report_page import play_and_evaluate
from test_studies import FAST_OPTIONS, index_rows, run_smdc

import codec
from codec.deciders.fixed import Forced
from codec.io.labels.segments import Segment
from codec.studies import perceptual, study
from codec.studies.encode_session import EncodeSession
from codec.studies.report import excerpts
from codec.training.metrics import compute_zimtohrli

RATE = 48_000
STEREO = read_stereo_programme(3.36, 4.64)  # speech, then music: 20 packets, and one for the layers


def run_compare(samples=STEREO, rate=RATE, **options):
    return codec.compare(samples, rate, **{"metrics": (), "deciders": ()} | options)


@pytest.fixture
def logs(monkeypatch):
    """The packet log of every EncodeSession.encode call."""
    encode, packet_logs = EncodeSession.encode, []

    def encode_and_record(*arguments, **options):
        run = encode(*arguments, **options)
        packet_logs.append(run.log)
        return run

    monkeypatch.setattr(EncodeSession, "encode", encode_and_record)
    return packet_logs


@pytest.mark.parametrize(
    ("samples", "rate", "options", "expected_coding"),
    [
        (STEREO, RATE, {}, (48, 2, 20)),
        ((STEREO * 32_767).astype(np.int16), 44_100, {"cbr": True, "kbps": 32}, (32, 2, 20)),
        (STEREO[:, 0], 32_000, {"low_delay": True}, (24.4, 1, 16)),
        (STEREO[:, 0], RATE, {"low_delay": True, "cbr": True, "kbps": 8}, (8, 1, 8)),
        (np.tile(STEREO, 3), RATE, {"bandwidth_khz": 12}, (48, 2, 12)),
        (STEREO[::3], 16_000, {}, (48, 2, 8)),
        (STEREO, RATE, {"channels": 1, "bandwidth_khz": 8}, (16.4, 1, 8)),
    ],
)
def test_compare_runs_match_encode(logs, samples, rate, options, expected_coding):
    labels = [Segment(0, 0.64, True), Segment(0.64, 1.28, False)]
    rows = run_compare(samples, rate, deciders="gru", labels=labels, **options).totals
    for row, log in zip(rows, logs, strict=True):
        encoded = codec.encode(samples, rate, decider=row["decider"], **options)
        assert np.array_equal(log["bits"], encoded.log["bits"])
        assert np.array_equal(log["mode"] == 0, encoded.log["mode"] == "acelp")
        assert (row["target_kbps"], row["channels"], row["bandwidth_khz"]) == expected_coding
        assert row["kbps"] == pytest.approx(encoded.summary.kbps, rel=1e-4)
        assert row["label_changes"] == 1
        for layer in ("stereo", "high_band"):
            fraction = encoded.log[f"{layer}_bits"].sum() / 8 / len(encoded.data)
            assert row[f"{layer}_percent"] == pytest.approx(100 * fraction)


def test_zimtohrli_scores_all_channels_and_other_metrics_the_downmix(monkeypatch):
    pytest.importorskip("zimtohrli")
    metric_inputs = []
    wideband = perceptual.Metric("", lambda *pair: metric_inputs.extend(pair) or 1.0)
    monkeypatch.setitem(perceptual.METRICS, "json", wideband)
    [row] = run_compare(metrics=["zimtohrli", "json"], packet_loss=0.2).totals
    data = codec.encode(STEREO, RATE, decider="closed-loop").data
    decoded, _ = codec.decode(data, packet_loss=0.2)
    assert row["zimtohrli"] == pytest.approx(compute_zimtohrli(STEREO, decoded), abs=1e-4)
    for main, stereo in zip(metric_inputs, (STEREO, decoded), strict=True):
        expected = soxr.resample(stereo.mean(axis=1), RATE, 16_000)
        assert main[500:-500] == pytest.approx(expected[500:-500], abs=3e-3)


@pytest.mark.parametrize("gains", [(1, -1), (0.8, -1), (0, 1)])
def test_received_snr_of_antiphase_and_panned_stereo(gains):
    pytest.importorskip("zimtohrli")
    samples = STEREO[:, :1] * gains
    lossless, lossy = run_compare(samples, packet_loss=[0, 0.2], metrics="zimtohrli").totals
    assert lossless["received_snr_db"] == pytest.approx(lossless["snr_db"], abs=1)
    assert lossy["received_snr_db"] < lossless["received_snr_db"] - 1
    assert lossy["zimtohrli"] < lossless["zimtohrli"] > 4


def test_overhead_is_core_bits_relative_to_whole_stream(logs):
    result = codec.overhead(STEREO, RATE, deciders=(), periods_ms=[64])
    baselines, switched = logs[2:4], logs[-1]
    extra = {
        field: (
            switched[field] - np.choose(switched["mode"], [log[field] for log in baselines])
        ).sum()
        for field in ("bits", "stereo_bits", "high_band_bits")
    }
    core_bits = extra["bits"] - extra["stereo_bits"] - extra["high_band_bits"]
    assert core_bits != extra["bits"]
    [row] = result.sweep
    all_bits = 100 * core_bits / row["extra_percent"] + core_bits
    assert 1 < all_bits / switched["bits"].sum() < 1.03  # the container
    assert row["extra_percent"] / row["transition_percent"] == pytest.approx(
        core_bits / switched["transition_bits"].sum()
    )


def test_overhead_cbr_matches_encoded_stream():
    options = {"cbr": True, "low_delay": True}
    samples, pattern = STEREO[:24_576], Forced([True, False])
    [row] = codec.overhead(samples, RATE, deciders=pattern, periods_ms=(), **options).deciders
    summary = codec.encode(samples, RATE, decider=pattern, **options).summary
    assert row["switches"] == summary.switches == 32  # the last is in the layers' extra packet
    assert row["kbps"] == pytest.approx(summary.kbps)


@pytest.fixture
def mixed_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    soundfile.write("in/a.wav", STEREO, RATE)
    soundfile.write("in/b.wav", read_programme(1, 2), 16_000)


def test_mixed_directory_reports_coding_per_file(mixed_directory, capsys):
    def get_codings(*options):
        result = json.loads(run_smdc(capsys, "compare", "in", "--json", *FAST_OPTIONS, *options)[1])
        rows = [*result["files"][::2], result["totals"][0]]
        codings = [(row["target_kbps"], row["channels"], row["bandwidth_khz"]) for row in rows]
        return codings, result["findings"][0]

    codings, finding = get_codings()
    assert codings == [(48, 2, 20), (16.4, 1, 8), (None, None, None)]
    assert finding.startswith("At default rates, 64 ms")
    assert "1 as stereo up to 20 kHz at 48 kbit/s, 1 as mono up to 8 kHz at 16.4" in finding
    assert get_codings("-b", "32")[0] == [(32, 2, 20), (32, 1, 8), (32, None, None)]
    assert get_codings("--mono", "--bandwidth", "8")[0] == [(16.4, 1, 8)] * 3


def test_cache_key_covers_side_channel_limits_and_tuning(tmp_path, monkeypatch):
    def run_cached(samples=STEREO[-9600:], **options):
        return run_compare(samples, resume=tmp_path, **options).as_dict()

    assert run_cached() == run_cached()  # CPU times included
    run_cached(STEREO[-9600:, ::-1])
    run_cached(rate=44_100)
    run_cached(channels=1)
    run_cached(bandwidth_khz=12)
    monkeypatch.setattr(study, "load_default_tuning", lambda: "another")
    run_cached()
    assert len([*tmp_path.iterdir()]) == 6


@pytest.mark.parametrize("options", [{"channels": 3}, {"bandwidth_khz": 4}])
def test_compare_rejects_invalid_limits(options):
    with pytest.raises(codec.InputError, match="must be"):
        run_compare(**options)


def test_stereo_uses_more_of_the_audio_budget(monkeypatch):
    monkeypatch.setattr(excerpts, "LOSSLESS_BUDGET_S", 3)
    for limits, is_lossless in (({}, False), ({"channels": 1, "bandwidth_khz": 8}, True)):
        [excerpt] = excerpts.allocate_budgets(run_compare(**limits), decider_count=1)[0].excerpts
        assert excerpt == (0, 1.28, is_lossless)


def test_report_plays_coded_channels_and_sample_rate(mixed_directory, open_page, tmp_path):
    result = codec.compare("in", deciders=(), metrics=(), workers=1, report="page.html")
    decoded, _ = codec.decode(codec.encode(STEREO, RATE, decider="closed-loop").data)
    full_band, _ = read_timelines(tmp_path / "page.html")
    for key, expected in zip(full_band["excerpts"][0]["clips"][0], (STEREO, decoded), strict=True):
        assert np.abs(decode_clip(full_band, key) - expected).max() <= 2**-15

    page = open_page(tmp_path / "page.html")
    assert page.inner_text(".tick") == "20 kHz"
    assert page.inner_text("#recording-results h2") == "in/a.wav at 48 kbit/s, 64 ms packets"
    assert page.locator(".files td").all_inner_texts()[2:5] == ["2", "20", "48"]
    assert index_rows(result.files, "file")["in/b.wav"]["stereo_percent"] == 0
    format_script = (
        "[source.buffer.numberOfChannels, source.buffer.sampleRate, source.context.sampleRate]"
    )
    assert play_and_evaluate(page, "Space", format_script) == [2, RATE, RATE]
    page.click("#listen")
    page.click("#start-rating")
    page.wait_for_selector("#ratings input")
    right = play_and_evaluate(page, "0", "[...source.buffer.getChannelData(1).slice(50000, 50100)]")
    assert right == pytest.approx(STEREO[50_000:50_100, 1], abs=1e-4)
    page.click("#close-listening")
    page.select_option("#recording", index=1)
    page.focus("#recording")
    assert page.inner_text(".tick") == "8 kHz"
    assert play_and_evaluate(page, "Space", format_script) == [1, 16_000, 16_000]
