"""Label files as other programs write them, and the selection of a recording's labels."""

import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile

import codec
from codec.api.deciders import make_decider
from codec.cli import main
from codec.io.labels.reading import parse_labels
from codec.io.labels.segments import Segment
from smd.errors import InputError

EXPECTED = [Segment(0, 4, True), Segment(4, 8, False), Segment(8, 12, True)]
ROWS = "0,4,speech\n4,8,music\n8,12,speech\n"
DURATION_ROWS = "0,4,speech\n4,4,music\n8,4,speech\n"
TIERS_BY_CLASS = {
    "speech": [(0, 4, "x"), (4, 8, ""), (8, 12, "x")],
    "Music": [(0, 4, "0"), (4, 8, "1")],
}


def format_scaled_rows(factor):
    return "".join(f"{s.start_s * factor},{s.end_s * factor},{s.label}\n" for s in EXPECTED)


def parse_segments(text, recording=None, encoding="utf-8"):
    data = text if isinstance(text, bytes) else text.encode(encoding)
    return sorted(parse_labels(data).get_segments(recording and Path(recording), 8000))


def make_short_textgrid(tiers):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 12, "<exists>"]
    lines.append(len(tiers))
    for name, intervals in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, 12, len(intervals)]
        for start, end, text in intervals:
            lines += [start, end, f'"{text}"']
    return "\n".join(map(str, lines))


def make_long_textgrid(tiers):
    text = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\nxmin = 0 \nxmax = 12 \n'
    text += f"tiers? <exists> \nsize = {len(tiers)} \nitem []: \n"
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        text += f'item [{number}]:\nclass = "IntervalTier" \nname = "{name}" \n'
        text += f"xmin = 0 \nxmax = 12 \nintervals: size = {len(intervals)} \n"
        for index, (start, end, label) in enumerate(intervals, 1):
            text += f'intervals [{index}]:\nxmin = {start} \nxmax = {end} \ntext = "{label}" \n'
    return text


def make_chronological_textgrid(tiers):
    text = f'"Praat chronological TextGrid text file"\n0 12   ! Time domain.\n{len(tiers)}\n'
    text += "".join(f'"IntervalTier" "{name}" 0 12\n' for name in tiers)
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        text += "".join(f'\n! {name}:\n{number} {a} {b}\n"{label}"\n' for a, b, label in intervals)
    return text


def make_binary_textgrid(tiers):
    def pack_string(text):
        return struct.pack(">h", len(text)) + text.encode()

    data = b"ooBinaryFile\x08TextGrid" + struct.pack(">dd?i", 0, 12, True, len(tiers))
    for name, intervals in tiers.items():
        data += b"\x0cIntervalTier" + pack_string(name) + struct.pack(">ddi", 0, 12, len(intervals))
        for start, end, text in intervals:
            data += struct.pack(">dd", float(start), float(end)) + pack_string(text)
    return data


TEXTGRID_BUILDERS = [
    make_long_textgrid,
    make_short_textgrid,
    make_chronological_textgrid,
    make_binary_textgrid,
]


@pytest.mark.parametrize("make_textgrid", TEXTGRID_BUILDERS)
@pytest.mark.parametrize(
    "tiers",
    [
        TIERS_BY_CLASS,
        {"a": [(0, 4, "speech"), (8, 12, "speech")], "b": [(0, 4, ""), ("40e-01", 8, "music")]},
        {
            "words": [(0, 1, 'say ""hi""\nnow'), (1, 2, "music"), (2, 3, "please")],
            "content": [(s.start_s, s.end_s, s.label) for s in EXPECTED],
        },
    ],
)
def test_textgrid_variants_and_tiers(make_textgrid, tiers):
    assert parse_segments(make_textgrid(tiers)) == EXPECTED


@pytest.mark.parametrize("make_textgrid", TEXTGRID_BUILDERS)
def test_textgrid_truncation_and_unknown_label_rejected(make_textgrid):
    with pytest.raises(InputError, match="truncated"):
        parse_segments(make_textgrid(TIERS_BY_CLASS)[:-5])
    with pytest.raises(InputError, match="'musik'"):
        parse_segments(make_textgrid({"speech": [(0, 4, "speech"), (4, 8, "musik")]}))


@pytest.mark.parametrize("make_textgrid", TEXTGRID_BUILDERS)
def test_textgrid_negative_time_clamped(make_textgrid):
    assert parse_segments(make_textgrid({"a": [(-2, 4, "speech")]})) == EXPECTED[:1]


def test_textgrid_size_mismatch_rejected():
    with pytest.raises(InputError, match="sizes"):
        parse_segments(
            make_long_textgrid(TIERS_BY_CLASS).replace("intervals: size = 2", "intervals: size = 1")
        )


@pytest.mark.parametrize(
    "text",
    [
        "start,duration,label\n" + DURATION_ROWS,
        "# start,duration,label\n" + DURATION_ROWS,
        "# onset dur label\n" + DURATION_ROWS.replace(",", "\t"),
        "offset,duration,label\n" + DURATION_ROWS,
        "start,length_ms,label\n0s,4000,speech\n4s,4000,music\n8s,4000,speech",
        "startMs,endMs,label\n" + format_scaled_rows(1000),
        "STARTMS,ENDMS,LABEL\n" + format_scaled_rows(1000),
        "Start (ms) End (ms) Label\n" + format_scaled_rows(1000).replace(",", " "),
        "Anfang [ms],Ende [ms],Art\n" + format_scaled_rows(1000),
        "start_ms,end_ms,label\n0,4.000E+03,speech\n4000,8000,music\n8000,12000,speech",
        "# start end label\nstart,end,label\n" + ROWS,
        "start_sample,end_sample,label\n" + format_scaled_rows(8000),
        "time_start,time_end,class\n" + ROWS,
        "Start (min:sec),End (min:sec),Label\n0:00,0:04,speech\n0:04,0:08,music\n8,12,speech",
        "Labels from 2024\nstart,end,label\n" + ROWS,
        "Labels from 2024\n" + ROWS.replace(",", " "),
        "Show 12, take 3\nstart,end,label\n" + ROWS,
        "Minutes,of,meeting\n" + ROWS,
        "start label end score\n0 speech 4 1\n4 music 8 1\n8 speech 12 1",
        "Show 12, take 3\n" + ROWS,
        "[Draft] 2024 speech and music\n" + ROWS,
        "# start and end of each label\n" + ROWS.replace(",", " "),
        "# start, end, label\n" + ROWS.replace(",", "\t"),
        "onset, offset, event_label\n" + ROWS,
        "filename\tonset\toffset\tevent_label\n"
        + "".join(f"a.wav\t{row}\n" for row in ROWS.replace(",", "\t").splitlines()),
        "#,Name,Start,End,Length\nR1,speech,0:00.000,0:04.000,0:04.000\n"
        "R2,music,0:04.000,0:08.000,0:04.000\nR3,speech,0:08.000,0:12.000,0:04.000",
        'start,end,label,note\n0,4,speech,"two\n\n# lines, é"\n4,8,music\n8,12,speech,5" disc',
        '0,4,speech,"two\nlines"\n4,8,music\n8,12,speech',
        'start,end,label,"a\nnote"\n' + ROWS,
        "start,end,label\n0,4,speech\nlabel,start,duration\nmusic,4,4\nspeech,8,4",
        '[{"startMs": 0, "durationMs": 4000, "label": "speech"},'
        '{"start": 4, "duration": 4, "label": "music"}, {"start": 8, "end": 12, "mode": "acelp"}]',
    ],
)
def test_table_dialects(text):
    for encoding in "utf-8", "utf-16", "utf-16-le", "cp1252":
        assert parse_segments(text, encoding=encoding) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-0.01,4,speech,Anna\n" + ROWS, "line 1"),
        ("Title\nO,4,speach\n" + ROWS, "line 2"),
        (",4,speech\n" + ROWS, "line 1"),
        ("-1 4 speech Anna\n4 8 music", "line 1"),
        ('0,4,speech,"Anna\n4,8,music,\n8,12,speech,', "line 1: a quotation mark"),
        ("start_ms;end_ms;label\n0;4,000;speech\n4,000;8,000;music", "line 2: .*thousands"),
        ("start_sample,end_s,label\n" + ROWS, "line 1: .*samples"),
        ("file,start,end,label\na,0,4,speech\n,4,8,music\nb,0,4,music", "line 3: .*no recording"),
    ],
)
def test_ambiguous_tables_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_segments(text)


def make_recording_table(*names, header="file,start,end,label\n"):
    """Return a table in which the label of the nth of `names` ends at n seconds."""
    return header + "".join(f"{name},0,{end},music\n" for end, name in enumerate(names, 1))


@pytest.mark.parametrize(
    ("text", "recording"),
    [
        (make_recording_table("b.wav", "a.wav"), "x/a.wav"),
        (make_recording_table("b.wav", "a.wav", header=""), "a.wav"),
        (make_recording_table("b.wav", "a.wav", header="name,start,end,label\n"), "a.wav"),
        (
            make_recording_table("take.1", "take.2", header="File name,start,end,name\n"),
            "take.2.flac",
        ),
        (make_recording_table("b.wav", "肚份薄蒂肚份.wav"), "肚份薄蒂肚份.wav"),
        (make_recording_table("a.flac", "a.wav"), "a.wav"),
        (make_recording_table("one/a.wav", r"C:\Audio\Two\A.WAV"), "two/a.wav"),
        (make_recording_table("b.wav", "Mäße.wav").encode("cp1252"), "Ma\u0308ße.wav"),
    ],
)
def test_rows_selected_by_recording_path(text, recording):
    assert parse_segments(text, recording) == [(0, 2, False)]


def test_unmatched_or_ambiguous_recording_rejected(tmp_path):
    for directory in "one", "two":
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "a.wav").touch()
    for names, recording, message in [
        (["a.wav", "b.wav"], None, "several recordings"),
        (["a.wav", "b.wav"], "-", "several recordings"),
        (["a.wav"], "c.wav", "no rows for c.wav"),
        (["one/a.wav", "two/a.wav"], "a.wav", "both"),
        (["one/a.wav"], tmp_path / "two/a.wav", "no rows"),
    ]:
        with pytest.raises(InputError, match=message):
            parse_segments(make_recording_table(*names), recording)


NOISE = np.random.default_rng(0).normal(0, 0.05, 8000)


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for name in "ab":
        soundfile.write(f"in/{name}.wav", NOISE, 8000)
    Path("all.csv").write_text(
        "file,start_sample,end_sample,label\n"
        "a.wav,0,4096,speech\na.wav,4096,8000,music\nb.wav,0,8000,music\n"
    )
    Path("ms.csv").write_text("0,500,speech\n500,1000,music\n")


def test_batch_selects_rows_per_file(corpus):
    argv = ["in", "-d", "all.csv", "-j", "1", "-o", "out"]
    assert main(["classify", *argv, "--format", "audacity"]) == 0
    assert main(["encode", *argv, "--log", "out"]) == 0
    assert parse_segments(Path("out/a.txt").read_text()) == [(0, 0.512, True), (0.512, 1, False)]
    assert parse_segments(Path("out/b.txt").read_text()) == [(0, 1, False)]
    assert [Path(f"out/{name}.csv").read_text().count(",acelp,") for name in "ab"] == [8, 0]


def test_compare_selects_rows_per_file(corpus):
    study = codec.compare(
        "in", deciders="all.csv", labels="all.csv", metrics=(), workers=1, resume="cache"
    )
    rows = [row for row in study.files if row["decider"] == "all.csv"]
    assert [(row["acelp_percent"], row["accuracy_percent"]) for row in rows] == [
        (50, 100),
        (0, 100),
    ]


@pytest.mark.parametrize(
    "command",
    [
        "encode in/a.wav out -d ms.csv",
        "classify in/a.wav -o out -d ms.csv",
        "compare in/a.wav --csv out -d ms.csv",
        "compare in/a.wav --csv out -d acelp --labels ms.csv",
    ],
)
def test_commands_reject_labels_beyond_duration(corpus, capsys, command):
    assert main(command.split()) == 1
    assert "ms.csv: the labels run to 1000 s" in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["all.csv", "in", "ms.csv"]


@pytest.mark.parametrize("function", [codec.encode, codec.classify])
def test_api_rejects_mismatched_labels(corpus, function):
    with pytest.raises(InputError, match="far past"):
        function(NOISE, 8000, decider="ms.csv")
    with pytest.raises(InputError, match="several recordings"):
        function(NOISE, 8000, decider="all.csv")


def test_labels_longer_than_excerpt_accepted():
    for seconds, end_s in (1, 120), (4, 200), (1, np.inf):
        labels = [Segment(0, 0.512, True), Segment(0.512, end_s, False)]
        assert codec.classify(np.tile(NOISE, seconds), 8000, labels).is_speech.sum() == 8


def test_invalid_decider_and_option_errors():
    with pytest.raises(InputError, match=r"\A[^\n]*ndarray\Z"):
        codec.encode(NOISE, 8000, decider=np.ones(500, bool))
    with pytest.raises(InputError, match="no option called 'stabilty'"):
        make_decider("gru", stabilty=1)


def test_pgf_plot_rejected(corpus, capsys):
    assert main(["classify", "in/a.wav", "--plot", "x.pgf"]) == 1
    assert "cannot draw a .pgf file" in capsys.readouterr().err


@pytest.mark.parametrize(
    "payload",
    [
        "<v A>{}</v>",
        "<v.loud Anna Smith>{}",
        "<c.a.b><i> {} </i></c>",
        "<lang en><00:00.500>{}</lang>",
        "&lrm;{}&nbsp;",
        "<v A>\n{}\n</v>",
        "<ruby>{}<rt>note</rt></ruby>",
    ],
)
def test_webvtt_markup_stripped(payload):
    cues = (
        f"00:{start:02}.000 --> 00:{start + 4:02}.000 align:start\n{payload.format(label)}\n"
        for start, label in [(0, "speech"), (4, "music"), (8, "speech")]
    )
    assert parse_segments("\n".join(["WEBVTT\n", *cues])) == EXPECTED


@pytest.mark.parametrize(
    "make_textgrid", [make_long_textgrid, make_short_textgrid, make_chronological_textgrid]
)
@pytest.mark.parametrize("comment", [' ! the 2nd "tier', "\n! 3 = 4", "!"])
def test_textgrid_comments_are_ignored(make_textgrid, comment):
    tiers = {"words": [(0, 12, 'Stop! ""Now!""')], **TIERS_BY_CLASS}
    text = make_textgrid(tiers).replace("\n", f"{comment}\n")
    assert parse_segments(text) == EXPECTED


def test_textgrid_several_values_per_line():
    text = """
    "ooTextFile" "TextGrid"
    0 12 ! time domain
    <exists> 1 tier
    "IntervalTier" "content" 0 12
    3 intervals coming
    0 4 "speech" 4 8 "music" ! intervals 1 and 2
    8 12 "speech"
    """
    assert parse_segments(text) == EXPECTED
