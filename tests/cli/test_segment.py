"""`smdc segment` and `codec.segment`, and the formats that `classify` shares with them."""

import csv
import json
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import soxr
from signals import RATE, read_sample, scale_to_level
from support import SMDC, make_audio_file

import codec
from codec.cli import main
from codec.io.labels.cue_sheets import format_cue_sheet
from codec.io.labels.formats import SUFFIXES
from codec.io.labels.reading import parse_labels, read_labels
from codec.io.labels.segments import Chapter


def make_clip(name, seconds, dbfs=-26):
    return scale_to_level(np.resize(read_sample(name), seconds * RATE), dbfs)


def make_noise(seconds, dbfs=-65):
    return scale_to_level(np.random.default_rng(0).normal(size=seconds * RATE), dbfs)


PROGRAMME = np.concatenate(
    [
        make_clip("speech_female_en", 9),
        make_clip("music_sung", 9),
        make_noise(4),
        make_clip("speech_male_it", 10) + make_clip("music_cello", 10, -38),
        make_clip("music_electronic", 8),
    ]
)
LABELS = ["speech", "music", "inactive", "speech_over_music", "music"]
STARTS_S = [0, 9, 18, 22, 32]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("show.wav", PROGRAMME, RATE, "FLOAT")


def run_smdc(command_line):
    return main(command_line.split())


@pytest.mark.parametrize(
    ("samples", "rate"),
    [
        (PROGRAMME, RATE),
        (PROGRAMME + 0.2, RATE),
        (PROGRAMME / 3, RATE),
        (np.outer(soxr.resample(PROGRAMME, RATE, 44_100), [1, 0.5]), 44_100),
    ],
)
def test_segment_finds_labels_and_boundaries(samples, rate):
    segments = codec.segment(samples, rate)
    assert [segment.label for segment in segments] == LABELS
    assert [segment.start_s for segment in segments] == pytest.approx(STARTS_S, abs=0.5)
    assert [segment.end_s for segment in segments] == [
        segment.start_s for segment in segments[1:]
    ] + [40]
    assert all(0.6 < segment.confidence <= 1 for segment in segments)


def test_segment_does_not_split_speech_at_pause():
    speech = make_clip("speech_male_it", 6)
    segments = codec.segment(np.concatenate([speech, make_noise(2)[:24_000], speech]), RATE, 0.5)
    assert [segment.label for segment in segments] == ["speech"]


def test_min_duration_merges_segments_without_moving_boundaries():
    all_segments, long_segments = (
        codec.segment(PROGRAMME, RATE),
        codec.segment(PROGRAMME, RATE, min_duration_s=5),
    )
    assert [segment.label for segment in long_segments] == [
        label for label in LABELS if label != "inactive"
    ]
    assert {segment.start_s for segment in long_segments} < {
        segment.start_s for segment in all_segments
    }


@pytest.mark.parametrize(
    "samples", [np.zeros(1), np.zeros(5 * RATE), make_noise(9, -20), make_noise(1, -30)]
)
def test_silence_and_noise_are_inactive_and_valid_labels(samples):
    soundfile.write("noise.wav", samples, RATE)
    assert [segment[:3] for segment in codec.segment(samples, RATE)] == [
        (0, len(samples) / RATE, "inactive")
    ]
    assert run_smdc("segment noise.wav noise.txt") == run_smdc("encode noise.wav -d noise.txt") == 0


def test_segment_handles_empty_input_and_invalid_duration():
    assert codec.segment([], RATE) == []
    for seconds in (-1, np.nan, np.inf, "2"):
        with pytest.raises(codec.InputError, match=r"min.*duration"):
            codec.segment(PROGRAMME, RATE, seconds)


@pytest.mark.parametrize("suffix", SUFFIXES.values())
def test_segment_output_round_trips_in_every_format(suffix):
    assert run_smdc(f"segment show.wav out{suffix}") == 0
    parsed = read_labels(Path(f"out{suffix}")).get_segments(Path("show.wav"), RATE)
    segments = [
        segment for segment in codec.segment(PROGRAMME, RATE) if segment.label != "inactive"
    ]
    assert [segment.is_speech for segment in parsed] == [True, False, True, False]
    assert [segment.start_s for segment in parsed] == pytest.approx(
        [segment.start_s for segment in segments], abs=0.007
    )
    assert ("confidence" in Path(f"out{suffix}").read_text()) == (
        suffix in (".table.txt", ".csv", ".json")
    )


@pytest.mark.parametrize("suffix", [".cue", ".vtt"])
def test_classify_cue_and_webvtt_output_drives_encode(suffix):
    soundfile.write("short.wav", PROGRAMME[7 * RATE : 11 * RATE], RATE)
    assert run_smdc(f"classify short.wav -o out{suffix} --low-delay") == 0
    assert run_smdc(f"encode short.wav a.smc -d out{suffix} --low-delay") == 0
    assert run_smdc("encode short.wav b.smc --low-delay") == 0
    assert Path("a.smc").read_bytes() == Path("b.smc").read_bytes()


def test_ffmpeg_reads_webvtt_chapters():
    run_smdc("segment show.wav show.vtt")
    with av.open("show.vtt") as file:
        cues = [
            (segment.pts / 1000, bytes(segment).decode())
            for segment in file.demux()
            if segment.size
        ]
    assert cues == [(segment.start_s, segment.label) for segment in codec.segment(PROGRAMME, RATE)]


def test_format_cue_sheet_exact_text():
    segments = [Chapter(0, 6001.999, "speech", 1), Chapter(6001.999, 7000, "music", 1)]
    assert format_cue_sheet(segments, "my show.mp3").splitlines() == [
        'FILE "my show.mp3" MP3',
        *("  TRACK 01 AUDIO", '    TITLE "speech"', "    INDEX 01 00:00:00"),
        *("  TRACK 02 AUDIO", '    TITLE "music"', "    INDEX 01 100:02:00"),
    ]
    with pytest.raises(codec.InputError, match="99 tracks, not 100; use WebVTT"):
        format_cue_sheet(segments * 50, "show.wav")


def test_parse_labels_reads_third_party_cue_and_webvtt():
    sheet = (
        'REM DATE 2020\r\nTITLE "The show"\r\nFILE "a b.flac" WAVE\r\n track 1 audio\r\n'
        '\tTITLE Speech\r\n\tINDEX 01 00:00:00\r\n TRACK 02 AUDIO\r\n\tTITLE "Music"\r\n'
        "\tINDEX 00 01:00:00\r\n\tINDEX 01 01:02:15\r\n"
    )
    chapters = (
        "WEBVTT - show\n\nNOTE by hand\n\n00:00.000 --> 01:02.200 align:start\nSpeech over music\n"
        "\n\nsecond\n00:01:02.200 --> 00:02:00.000\nmusic"
    )
    for text in (sheet, chapters):
        parsed = parse_labels(text.encode("utf-8-sig")).get_segments(None, RATE)
        assert [(segment.start_s, segment.is_speech) for segment in parsed] == [
            (0, True),
            (62.2, False),
        ]
    for text, expected_error in (
        (sheet.replace("02:15", "02:75"), "line 7: the track needs a start"),
        (sheet.replace("Music", "Encore"), "line 7: the label 'Encore'"),
        (chapters.replace("200 -->", "200 ->"), "line 9: expected a cue"),
        (chapters.replace("02:00.000", "o2"), "line 10: '00:o2' is not a time"),
    ):
        with pytest.raises(codec.InputError, match=expected_error):
            parse_labels(text.encode())


@pytest.mark.parametrize("command", ["segment", "classify"])
@pytest.mark.parametrize("output", ["-o show.srt", "show.srt"])
def test_unknown_output_suffix_is_rejected(command, output, capsys):
    assert run_smdc(f"{command} show.wav {output}") == 1
    assert "show.srt: no format has this suffix" in capsys.readouterr().err
    assert not Path("show.srt").exists()
    assert run_smdc(f"{command} show.wav {output} --format vtt") == 0


def test_segment_directory_writes_plots_and_summary(capsys):
    Path("in/deep").mkdir(parents=True)
    Path("show.wav").rename("in/deep/show.wav")
    soundfile.write("in/noise.flac", make_noise(20), RATE)
    soundfile.write('in/12" mix.flac', make_noise(1), RATE)
    assert run_smdc("segment in -o out --format cue --plot pictures --jobs 1") == 1
    stderr = capsys.readouterr().err
    assert "cannot name a file with a quotation mark" in stderr
    assert ["total", "1:00.000", "100.0%"] in [line.split() for line in stderr.splitlines()]
    assert Path("out/deep/show.cue").read_text().startswith('FILE "../../in/deep/show.wav" WAVE')
    assert Path("pictures/deep/show.png").read_bytes().startswith(b"\x89PNG")


def test_segment_pipe_and_file_match_python_api():
    command_line = [*SMDC, "segment", "-", "--format", "json"]
    piped = subprocess.run(
        command_line, input=make_audio_file(PROGRAMME, subtype="FLOAT"), capture_output=True
    )
    result, segments = json.loads(piped.stdout), codec.segment(PROGRAMME, RATE)
    assert [Chapter(**row) for row in result["segments"]] == segments
    assert result["class_seconds"]["music"] == pytest.approx(17, abs=1)
    run_smdc("segment show.wav show.csv")
    rows = csv.DictReader(Path("show.csv").read_text().splitlines())
    assert [float(row["confidence"]) for row in rows] == [
        segment.confidence for segment in segments
    ]
