"""`compare` and `overhead`, on inputs with known results."""

import csv
import json
import math

import numpy as np
import pytest
import soundfile
from support import read_programme
from test_manual import ROOT, run_examples

import codec
from codec.cli import main
from codec.deciders.fixed import Forced
from codec.encoder.packet_encoder import PacketEncoder
from codec.io.labels.segments import Segment
from codec.studies import encode_session, perceptual
from codec.studies.accumulators import compute_standard_error, merge_accumulators
from codec.studies.compare import agreement
from codec.studies.spooled_array import SpooledArray

RATE = 16_000
CLIP = read_programme(3, 7)  # 2 s of speech, then 2 s of music
FAST_OPTIONS = ("--metrics", "none", "-d", "mdct", "-j", "1")
FRAMINGS = pytest.mark.parametrize("low_delay", [False, True])


def index_rows(rows, key="decider"):
    return {row[key]: row for row in rows}


def run_compare(samples=CLIP, **options):
    return codec.compare(samples, RATE, **{"metrics": ()} | options)


def drop_cpu_times(rows):
    return [row | {"cpu_s": None} for row in rows]


def run_smdc(capsys, *argv):
    try:
        status = main([str(argument) for argument in argv])
    except SystemExit as exit_error:
        status = exit_error.code
    return status, *capsys.readouterr()


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in/sub").mkdir(parents=True)
    soundfile.write("in/talk.wav", CLIP[: 2 * RATE], RATE)
    soundfile.write("in/sub/cello.flac", CLIP[-RATE:], RATE)
    return tmp_path


@FRAMINGS
def test_compare_rows_match_encode(low_delay):
    rows = index_rows(run_compare(low_delay=low_delay, kbps=13.2).totals)
    assert len(rows) == 8
    for name, row in rows.items():
        encoded = codec.encode(CLIP, RATE, 13.2, name, low_delay)
        assert row["kbps"] == pytest.approx(encoded.summary.kbps)
        assert row["switches"] == encoded.summary.switches
        assert row["transition_bits"] == encoded.log["transition_bits"].sum()
        assert row["cpu_s"] > 0


@FRAMINGS
def test_closed_loop_selects_better_trial_and_decodes(low_delay):
    encoded = codec.encode(CLIP, RATE, decider="closed-loop", low_delay=low_delay)
    log = encoded.log
    lead_db = log["acelp_lead_db"] * np.where(log["mode"] == "acelp", 1, -1)
    assert set(log["mode"]) == {"acelp", "mdct"}
    assert lead_db.min() >= 0
    decoded, _ = codec.decode(encoded.data)
    signal, noise = (np.square(x.reshape(-1, 256)).sum(axis=1) for x in (CLIP, CLIP - decoded))
    row = index_rows(run_compare(deciders=(), low_delay=low_delay).totals)["closed-loop"]
    assert row["snr_db"] == pytest.approx(np.mean(10 * np.log10(signal / noise)), abs=0.5)


def test_agreement_and_regret_match_naive_count():
    samples = read_programme(25, 27)
    pattern = [True, True, False]
    row = index_rows(run_compare(samples, deciders={"pattern": Forced(pattern)}).totals)["pattern"]
    log, reference_log = (
        codec.encode(samples, RATE, decider=d).log for d in (Forced(pattern), "closed-loop")
    )
    pairs = list(zip(log, reference_log, strict=True))
    for first in ("acelp", "mdct"):
        for second in ("acelp", "mdct"):
            fraction = np.mean([(a["mode"], b["mode"]) == (first, second) for a, b in pairs])
            assert row[f"{first}_for_{second}_percent"] == pytest.approx(100 * fraction)
    disagreements = [(a, b) for a, b in pairs if a["mode"] != b["mode"]]
    regrets = [abs(b["acelp_lead_db"]) for _, b in disagreements]
    losses = [b["weighted_snr_db"] - a["weighted_snr_db"] for a, b in disagreements]
    assert row["agreement_percent"] == pytest.approx(100 - 100 * len(disagreements) / len(pairs))
    assert row["regret_db"] == pytest.approx(np.mean(regrets), abs=1e-4)
    assert row["lost_db"] == pytest.approx(np.mean(losses), abs=1e-4)


def test_injected_disagreement_is_costliest_passage():
    samples = read_programme(5, 9)
    modes = codec.encode(samples, RATE, decider="closed-loop").log["mode"] == "acelp"
    assert not modes[30:40].any()
    modes[30:40] = True
    [passage] = run_compare(samples, deciders={"injected": Forced(modes)}).passages
    assert (passage["start_s"], passage["end_s"]) == (1.92, 2.56)
    assert (passage["mode"], passage["worse"]) == ("acelp", "injected")
    assert passage["lost_db_s"] == pytest.approx(0.64 * passage["lost_db"])


def test_passages_end_within_recording():
    samples = read_programme(5, 7)  # 31 packets and a quarter
    passages = run_compare(samples, deciders={"a": Forced(True), "m": Forced(False)}).passages
    assert 1.9 < max(passage["end_s"] for passage in passages) <= 2


def test_accuracy_and_reaction_time_of_delayed_decider():
    samples = read_programme(25, 28.2)  # 50 packets, none of them silent
    labels = [Segment(0, 1.28, True), Segment(1.28, 2.56, False)]  # and 10 without a label
    late = Forced(np.arange(50) < 23)
    rows = index_rows(
        run_compare(samples, deciders={"late": late, "a": "acelp"}, labels=labels).totals
    )
    keys = "accuracy_percent", "reaction_ms", "label_changes", "missed_changes"
    assert [rows["late"][key] for key in keys] == pytest.approx([92.5, 192, 1, 0])
    assert [rows["a"][key] for key in keys] == [50, None, 1, 1]


def test_point_label_lasts_until_next_label():
    labels = [Segment(1, 1, True), Segment(3, 3, False)]
    is_speech, is_labelled = agreement.map_labels_to_packets(labels, 5, 1.024)
    assert is_labelled.tolist() == [False, True, True, True, True]
    assert is_speech[1:].tolist() == [True, True, False, False]


def test_mean_snr_excludes_silence():
    samples = read_programme(25, 27.048)
    # Both end in silence, since the encoder treats a drop to silence unlike the input's end.
    short, long = (
        run_compare(np.pad(samples, (0, padding_count)), deciders="mdct").totals[0]
        for padding_count in (RATE // 4, 4 * RATE)
    )
    assert long["snr_db"] == pytest.approx(short["snr_db"], abs=0.01)


@pytest.mark.parametrize("samples", [np.zeros(2 * RATE), CLIP[:1]], ids=["silence", "one sample"])
def test_studies_accept_silence_and_single_sample(samples, tmp_path):
    for study in (codec.compare, codec.overhead):
        result = study(samples, RATE, report=tmp_path / "page.html", force=True)
        assert "At 16.4 kbit/s" in str(result)
        json.dumps(result.as_dict(), allow_nan=False)
    assert result.directions == []


def test_weighted_snr_rises_with_rate_in_both_framings():
    rows = run_compare(kbps=[24.4, 9.6], low_delay="both", deciders=()).totals
    settings = [(row["packet_ms"], row["target_kbps"]) for row in rows]
    assert settings == [(64, 9.6), (64, 24.4), (16, 9.6), (16, 24.4)]
    for low, high in (rows[:2], rows[2:]):
        assert high["weighted_snr_db"] > low["weighted_snr_db"] + 2


def test_score_is_mean_over_clips_covering_signal(monkeypatch):
    def record_length(original, decoded):
        assert np.corrcoef(original, decoded)[0, 1] > 0.9
        lengths.append(len(original))
        return 2.0 * len(lengths)

    lengths = []
    monkeypatch.setitem(perceptual.METRICS, "json", perceptual.Metric("", record_length))
    rows = run_compare(read_programme(0, 21), deciders=(), metrics="json").totals
    assert lengths == [168_000, 168_000]
    assert rows[0]["json"] == pytest.approx(3, abs=0.1)  # weighted by non-silent duration


@pytest.mark.parametrize("metric", perceptual.METRICS)
def test_metric_decreases_with_noise(metric):
    pytest.importorskip(metric)
    speech = read_programme(0.5, 2.5)
    noise = np.random.default_rng(0).standard_normal(len(speech), np.float32)
    low_noise, high_noise = (
        perceptual.compute_score(metric, speech, speech + k * noise) for k in (1e-4, 0.03)
    )
    assert low_noise > high_noise
    assert math.isnan(perceptual.compute_score(metric, 0 * speech, noise))


@FRAMINGS
def test_overhead_of_forced_modes_and_fixed_pattern(low_delay):
    samples, packet_length = read_programme(25, 28.072), 256 if low_delay else 1024
    packet_count = len(samples) // packet_length
    deciders = {"acelp": "acelp", "mdct": "mdct", "pattern": Forced([True] * 4 + [False] * 4)}
    study = codec.overhead(
        samples,
        RATE,
        low_delay=low_delay,
        deciders=deciders,
        periods_ms=[packet_length / 4, 60_000],
    )
    rows = index_rows(study.deciders)
    for mode in ("acelp", "mdct"):
        costs = "switches", "transition_bits", "hidden_bits", "total_percent"
        assert [rows[mode][key] for key in costs] == [0, 0, 0, 0]
    short_period, long_period = study.sweep
    assert rows["pattern"]["switches"] == short_period["switches"] == packet_count // 4 - 1
    assert rows["pattern"]["transition_bits"] > 0
    assert short_period["total_percent"] > 1
    # This run is encoded in full, so it shows that only switches make a run differ.
    changes = "switches", "extra_percent", "weighted_snr_change_db", "total_percent"
    assert [long_period[key] for key in changes] == [0, 0, 0, 0]


def test_switch_cost_matches_naive_experiment():
    samples = read_programme(5, 6.152)  # 18 packets: one switch each way, at packet 9

    def encode_log(pattern, log2_nmrs=None):
        bits = encode_session.estimate_container_bits(16.4, False, False)
        encoder = PacketEncoder(
            Forced(pattern), kbps=16.4, container_bits=bits, log2_nmrs=log2_nmrs
        )
        return np.concatenate([encoder.push(samples).log, encoder.flush().log])

    mean_log2_nmr = (encode_log(True)["coarseness"] + encode_log(False)["coarseness"]) / 2
    study = codec.overhead(samples, RATE, deciders=(), periods_ms=())
    for direction, to_acelp in (("ACELP to MDCT", False), ("MDCT to ACELP", True)):
        row = index_rows(study.directions, "direction")[direction]
        baseline, noisier = (
            encode_log(to_acelp, mean_log2_nmr),
            encode_log(to_acelp, mean_log2_nmr + 1),
        )
        switched = encode_log([not to_acelp] * 9 + [to_acelp] * 9, mean_log2_nmr)
        bits, db = ((switched[k] - baseline[k])[9:].sum() for k in ("bits", "weighted_snr_db"))
        slope = np.divide(*((baseline[k] - noisier[k]).sum() for k in ("bits", "weighted_snr_db")))
        assert row["switches"] == 1
        assert row["explicit_bits"] == switched["transition_bits"].sum() > 0
        assert row["total_bits"] == pytest.approx(bits - db * slope, abs=0.1)
        assert row["hidden_bits"] == pytest.approx(row["total_bits"] - row["explicit_bits"])
        assert row["break_even_db_s"] == pytest.approx(0.064 * row["total_bits"] / slope, rel=1e-3)
    changes_before_db = [row["snr_change_db"] for row in study.profile if row["time_ms"] < 0]
    assert changes_before_db == [0] * 16
    assert [row["snr_change_db"] != 0 for row in study.profile if row["time_ms"] == 0] == [True] * 2


def test_accumulators_merge_and_standard_error():
    parts = [{"a": 1, "b": {"c": [1, 2]}}, {"a": 2, "b": {"c": [3, 4]}, "d": 5}]
    assert merge_accumulators(parts) == {"a": 3, "b": {"c": [4, 6]}, "d": 5}
    x = np.random.default_rng(0).normal(5, 2, 30)
    assert compute_standard_error(30, x.sum(), x @ x) == pytest.approx(x.std(ddof=1) / 30**0.5)


def test_spooled_array_reads_any_range_from_disk():
    samples, array = np.arange(1_200_000, dtype=np.float32), SpooledArray()
    for block in np.array_split(samples, 7):
        array.extend([block])
        array.read(range(3))
    assert np.array_equal(np.concatenate([*array.iter_blocks()]), samples)
    assert np.array_equal(np.concatenate([*array.iter_blocks(range(5, 70_000))]), samples[5:70_000])
    array.close()


def test_compare_skips_unreadable_file_and_totals_the_rest(directory, capsys):
    (directory / "in/broken.wav").write_text("not audio")
    (directory / "labels/sub").mkdir(parents=True)
    (directory / "labels/sub/cello.txt").write_text("0\t1\tmusic\n")
    status, out, err = run_smdc(
        capsys, "compare", "in", "--labels", "labels", "--json", *FAST_OPTIONS
    )
    result = json.loads(out)
    assert status == 1
    assert "broken.wav" in err
    assert (result["recordings"], result["duration_s"], len(result["failures"])) == (2, 3, 1)
    cello, talk = (row for row in result["files"] if row["decider"] == "mdct")
    total = index_rows(result["totals"])["mdct"]
    assert total["kbps"] == pytest.approx((cello["kbps"] + 2 * talk["kbps"]) / 3)
    assert total["accuracy_percent"] == cello["accuracy_percent"] == 100
    assert "accuracy_percent" not in talk


def test_manual_example_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert run_examples("studies.md")["best"]["accuracy_percent"] > 90


def test_parallel_results_match_serial(directory):
    serial, parallel = (codec.compare("in", metrics=(), workers=count) for count in (1, 2))
    assert drop_cpu_times(parallel.files) == drop_cpu_times(serial.files)


def test_resume_reuses_cache_until_inputs_change(directory, monkeypatch):
    def run_cached(**options):
        return codec.compare("in/talk.wav", metrics=(), resume="cache", **options)

    first = run_cached()
    with monkeypatch.context() as patch:
        patch.delattr(encode_session, "PacketEncoder")
        assert run_cached().as_dict() == first.as_dict()
    [cache_file] = (directory / "cache").iterdir()
    cache_file.write_text('["cut')
    assert drop_cpu_times(run_cached().totals) == drop_cpu_times(first.totals)
    run_cached(kbps=12)
    run_cached(labels=[Segment(0, 1, True)])
    soundfile.write("in/talk.wav", CLIP[:RATE], RATE)
    assert run_cached().duration_s == 1
    assert len([*(directory / "cache").iterdir()]) == 4


@pytest.mark.parametrize(
    ("argv", "table"),
    [(("compare", *FAST_OPTIONS), "totals"), (("overhead", "-d", "gru"), "directions")],
)
def test_cli_prints_tables_and_writes_csv(directory, capsys, argv, table):
    (directory / "in/talk.wav").rename("=1+1.wav")
    status, out, _ = run_smdc(capsys, *argv, "=1+1.wav", "--csv", "out.csv", "-b", "13,2")
    assert status == 0
    assert "13.2 kbit/s, 64 ms packets" in out
    rows = list(csv.DictReader((directory / "out.csv").read_text().splitlines()))
    assert sum(row["table"] == table for row in rows) == 2
    assert {row["file"] for row in rows if row["table"] == "files"} == {"'=1+1.wav"}


@pytest.mark.parametrize(
    ("argv", "expected_message"),
    [
        ("compare missing.wav", "No such file"),
        ("compare empty.wav", "no audio"),
        ("compare in --labels labels.txt", "directory of label files"),
        ("compare in --labels in", "has no labels"),
        ("compare in -d gur", "neither a label file nor a decider"),
        ("compare in --metrics polqa", "no metric is called"),
        ("compare in -b 9.6,256", "8 to 128"),
        ("compare in -b 13,8", "13.8"),
        ("compare in -d fuchs --stability 1", "only to these deciders"),
        ("compare in --csv labels.txt", "already exists"),
        ("compare in --report in/talk.wav -f", "is an input"),
        ("compare in/talk.wav -d labels.txt --csv labels.txt -f", "is an input"),
        ("compare in --report a --csv ./a", "two outputs"),
        ("compare in --csv - --json", "standard output"),
        ("overhead in --periods 0", "a positive integer"),
        ("overhead in --periods 99999999999", "at most"),
        ("overhead in -", "standard input"),
    ],
)
def test_invalid_arguments_give_one_line_error(directory, capsys, argv, expected_message):
    soundfile.write("empty.wav", CLIP[:0], RATE)
    (directory / "labels.txt").write_text("0\t1\tspeech\n")
    status, out, err = run_smdc(capsys, *argv.split(), "-q")
    assert status in (1, 2)
    assert not out
    assert expected_message in err
    assert err.count("\n") == 1
