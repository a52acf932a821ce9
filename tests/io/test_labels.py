import numpy as np
import pytest

from codec.api.label_decider import LabelDecider
from codec.io.labels import reading, writing
from codec.io.labels.reading import parse_labels
from codec.io.labels.segments import Segment, SegmentBuilder
from smd.errors import InputError
from smd.inputs import FRAME

SEGMENTS = [Segment(0, 1.5, True), Segment(1.5, 62.25, False)]
AUDACITY = "0.000000\t1.500000\tspeech\n1.500000\t62.250000\tmusic\n"


@pytest.mark.parametrize(
    "text",
    [
        AUDACITY,
        AUDACITY.replace("\n", "\r\n"),
        AUDACITY.replace("\n", "\r"),
        AUDACITY.replace(".", ",").upper(),
        AUDACITY.replace("speech\n", " Speech \t\t\n\n\\\t100.0\t900.0\n").strip(),
        AUDACITY + "62.25\t63\tsilence\n63\t64\t\n",
        "0 1,5 speech\n  1,5   62,25 music",
        "0,1.5,acelp\n1.5,62.25,mdct\n,,\n",
        'Start,End,Label\n0,"1,5",Speech\n"1,5","62,25",Music\n',
        "sep=;\nSendung vom 3. März\n;;\nstart;end;label;note\n0;1,5;speech;\n1,5;62,25;music;é\n",
        "# by ear\nLabel, End (s), Start (s)\nspeech, 1.5, 0\nmusic, 62.25, 1.5\n",
        "0:00\t0:01.5\tspeech\n00:00:01,500\t00:01:02,250\tmusic",
        "labels\tstart\tstop\nfemale\t0.0\t1.5\nmusic\t1.5\t62.25\nnoEnergy\t62.25\t70\n",
        '[{"start": 0, "end": 1.5, "label": "speech"},'
        '{"start": 1.5, "end": 62.25, "label": "music"}]',
        writing.format_segment_table(SEGMENTS, {"cue": np.array([0.5, -1])}),
        writing.format_audacity(SEGMENTS),
        writing.format_textgrid(SEGMENTS),
        writing.format_textgrid(SEGMENTS).replace("\n", " \r\n"),
    ],
)
def test_parse_labels_formats_and_encodings(text):
    for encoding in "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252":
        assert parse_labels(text.encode(encoding)).get_segments(None, 16_000) == SEGMENTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no speech or music labels"),
        ("0\t1\tsilence", "no speech or music labels"),
        ("\n" + AUDACITY + "70\t80\tspeach", "line 4: the label 'speach'"),
        (AUDACITY + "70\t60\tmusic", r"line 3: the end \(60\) is before"),
        (AUDACITY + "nan\t80\tmusic", "line 3: 'nan' is not a time"),
        (AUDACITY + "#REF!\t80\tmusic", "line 3: '#REF!' is not a time"),
        (AUDACITY + "\t80\tmusic", "line 3: '' is not a time"),
        ("-1\t1\tmusic\n" + AUDACITY, "line 1"),
        ("0,0,1,5,speech\n1,5,62,25,music", "line 1"),
        ("start,end,label\n0,1,5,speech", "line 2"),
        ("Start (frames),End,Label\n0,1500,speech", "line 1: cannot determine the unit"),
        ("0\t1.5\tspeech\n1.5\t1,234\tmusic", "line 2: .*decimal"),
        ('{"segments": [\n{', "line 2"),
        (writing.format_textgrid(SEGMENTS).replace("music", "song"), "line 22: the label 'song'"),
    ],
)
def test_label_errors_give_line_number(text, message):
    with pytest.raises(InputError, match=message):
        parse_labels(text.encode())


def test_oversized_label_file_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_LABEL_BYTES", 2**20)
    (tmp_path / "labels.txt").write_text(AUDACITY * 2**15)
    with pytest.raises(InputError, match="at most 1 MB"):
        reading.read_labels(tmp_path / "labels.txt")


def test_label_decider_matches_naive_search():
    rng = np.random.default_rng(0)
    for _ in range(100):
        spans = rng.uniform(0, 1, (5, 2)) * [1, rng.choice([0, 0.2, 1])]
        segments = [Segment(start, start + length, rng.random() < 0.5) for start, length in spans]
        expected, is_speech = [], min(segments).is_speech
        boundaries_s = sorted({time for segment in segments for time in segment[:2]})
        for centre_s in (np.arange(125) + 0.5) * 0.016:
            while boundaries_s and boundaries_s[0] <= centre_s:
                boundary_s = boundaries_s.pop(0)
                active = [
                    s
                    for s in segments
                    if s.start_s <= boundary_s < s.end_s or s.start_s == boundary_s
                ]
                is_speech = max(active).is_speech if active else is_speech
                continuing = [s for s in active if s.end_s > boundary_s]
                is_speech = max(continuing).is_speech if continuing else is_speech
            expected.append(is_speech)
        decider = LabelDecider(segments)
        decider.reset(1)
        actual = [decider.decide(np.empty(count, FRAME))["is_speech"] for count in (60, 0, 65)]
        assert np.concatenate(actual).tolist() == expected


def test_segment_builder_merges_batches_and_averages_scores():
    rows = np.array([(1, 1), (1, 2), (1, 6), (0, 4), (1, 5)], [("is_speech", "?"), ("cue", "f")])
    builder = SegmentBuilder(0.5)
    for batch in np.split(rows, [1, 1, 4]):
        builder.add(batch)
    assert builder.get_segments(2.2) == [(0, 1.5, True), (1.5, 2, False), (2, 2.2, True)]
    assert builder.get_mean_scores()["cue"].tolist() == [3, 4, 5]
