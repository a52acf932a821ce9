"""Corpus directories, and `smdc train` for `fuchs` and `el-maleh`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from signals import read_sample, run_discriminator, write_corpus

from codec.cli import main
from smd.errors import InputError
from smd.model_file import read_model
from smd.registry import load_discriminator
from smd.training.corpus import Recording, list_recordings, split_recordings


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_corpus(Path("corpus"), seconds=4.5)


def run_train(options):
    return main(["train", "corpus", *options.split()])


def test_list_recordings_handles_case_nesting_and_hidden_files(corpus):
    (corpus / "speech").rename(corpus / "Speech")
    for name in ("LOUD ü.WAV", "._first.wav", "notes.txt", ".trash/old.wav", "a/b/deep.mp3"):
        (corpus / "music" / name).parent.mkdir(exist_ok=True, parents=True)
        (corpus / "music" / name).touch()
    groups = {recording.group for recording in list_recordings(corpus)}
    assert groups == {"Speech/female_en", "Speech/male_it"} | {
        f"music/{name}" for name in ("cello", "electronic", "sung", "LOUD ü.WAV", "a/b")
    }
    shutil.rmtree(corpus / "music")
    with pytest.raises(InputError, match="needs a directory music/"):
        list_recordings(corpus)


@pytest.mark.parametrize(
    ("directory", "text"),
    [
        ("corpus", "file,group,genre_or_language\nmusic/sung/last.wav,x,pop\n"),
        (
            "corpus",
            "\ufeffGroup; File;genre_or_language\r\nx;music\\sung\\last.wav;pop\r\n\r\ny\r\n",
        ),
        (".", "file,group,genre_or_language\ncorpus/music/sung/last.wav,x,pop\n"),
    ],
)
def test_manifest_sets_group_and_genre(corpus, directory, text):
    Path(directory, "manifest.csv").write_bytes(text.encode())
    assert list_recordings(corpus)[-1] == Recording(
        corpus / "music/sung/last.wav", "music", "x", "pop"
    )


@pytest.mark.parametrize("seed", range(5))
def test_split_recordings_keeps_groups_together(seed):
    groups = np.random.default_rng(seed).integers(40, size=300)
    recordings = [Recording(Path(str(n)), "music", str(group)) for n, group in enumerate(groups)]
    recordings += [Recording(Path(f"s{n}"), "speech", "one speaker") for n in range(10)]
    recordings.append(Recording(Path("alone"), "noise", "alone"))
    training, held_out = split_recordings(recordings, 0.2, seed)
    assert sorted([*training, *held_out], key=recordings.index) == recordings
    assert {r.group for r in training} & {r.group for r in held_out} == {"one speaker"}
    assert [r.kind for r in held_out][-3:] == ["music", "speech", "speech"]
    assert 55 <= len(held_out) <= 70


@pytest.mark.parametrize(
    "options",
    [
        "fuchs --mixtures 2",
        "fuchs --no-augment --mixtures 1 --variant ltc --segments 6 --features long-term",
        "el-maleh --no-augment --features dlsf",
        "el-maleh --classifier qgc --features lsf-zcr",
        "el-maleh --no-augment --classifier 1-nn --features LSF-HOC --smoothing with-delay",
        "el-maleh --no-augment --classifier 3-nn --smoothing without-delay",
    ],
)
def test_train_learns_directory_labels(corpus, options, capsys):
    for old, new in (("speech", "swap"), ("music", "speech"), ("swap", "music")):
        # Swapped classes: the default model would fail the assertions.
        (corpus / old).rename(corpus / new)
    name = options.split()[0]
    assert run_train(f"-d {options}") == 0
    assert "On held-out recordings" in capsys.readouterr().err
    assert read_model(Path(f"{name}.npz")).training["recordings"] == {"speech": 6, "music": 4}
    discriminator = load_discriminator(name, Path(f"{name}.npz"))
    assert run_discriminator(discriminator, read_sample("music_cello"))["is_speech"].mean() > 0.75
    assert (
        run_discriminator(discriminator, read_sample("speech_male_it"))["is_speech"].mean() < 0.25
    )


def test_train_is_deterministic_for_a_seed():
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert run_train(f"-d el-maleh --classifier qgc --seed {seed} -o {name}") == 0
    assert Path("a").read_bytes() == Path("b").read_bytes()
    means = (read_model(Path(name)).arrays["frame_means"] for name in "ac")
    assert not np.array_equal(*means)


def test_train_lists_unreadable_files_and_accepts_one_recording_per_class(corpus, capsys):
    for recording in list_recordings(corpus)[1:-1]:
        recording.path.unlink()
    (corpus / "music/bad.wav").write_text("not audio")
    assert run_train("-d fuchs --mixtures 1") == 1
    stderr = capsys.readouterr().err
    assert "bad.wav: not audio" in stderr
    assert "Too few to hold any out" in stderr
    assert run_discriminator(
        load_discriminator("fuchs", Path("fuchs.npz")), read_sample("music_sung")
    ).size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-d fuchs --classifier qgc", "--classifier needs --decider el-maleh"),
        ("-d fuchs --features lsf", "features must be one of both"),
        ("-d fuchs --mixtures 65", "from 1 to 64"),
        ("-d fuchs -o corpus/music/sung/last.wav --force", "never overwritten"),
        ("-d el-maleh", "too little speech"),
    ],
)
def test_train_rejects_invalid_input(corpus, options, message, capsys):
    for path in corpus.glob("speech/*/*.wav"):
        soundfile.write(path, np.zeros(0 if path.stem == "first" else 50_000), 16_000)
    assert run_train(f"-q {options}") == 1
    assert message in capsys.readouterr().err
    assert [*Path().iterdir()] == [corpus]
