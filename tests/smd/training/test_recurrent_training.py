"""The synthetic training audio of `gru`, and a short training run."""

import numpy as np
import pytest
import soundfile
from signals import RATE, make_time_axis, read_sample, run_discriminator, write_corpus

from codec.analysis.frames import analyse_signal
from codec.io.audio import read_mono_16k
from smd.errors import InputError
from smd.gru.discriminator import Recurrent
from smd.gru.network import INACTIVE, MUSIC, SPEECH
from smd.training.ambient_noise import synthesise_ambience
from smd.training.augment import (
    augment_audio,
    compute_frame_powers,
    draw_background_noise,
    draw_looped_excerpt,
    draw_room_response,
    scale_to_active_level,
)
from smd.training.corpus import list_recordings
from smd.training.gru import read_clips, train_model
from smd.training.programmes import ProgrammeGenerator
from smd.training.synthetic_vocals import (
    modify_prosody,
    synthesise_formant_speech,
    synthesise_free_rap,
    synthesise_singing,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
VOICE = read_sample("speech_male_it")[: 5 * RATE]


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    return list_recordings(write_corpus(tmp_path_factory.mktemp("corpus")))


def compute_pitch_changes(samples):
    """Return the relative pitch change between consecutive strongly voiced frames."""
    frames = analyse_signal(samples)
    voiced = frames["pitch_correlation"][:, 1] > 0.8
    return np.abs(np.diff(np.log(frames["pitch_lag"][:, 1])))[voiced[1:] & voiced[:-1]]


def test_augment_audio_is_seeded_and_keeps_length_and_alignment():
    burst = np.float32(
        np.random.default_rng(0).normal(0, 0.1, 2 * RATE) * (make_time_axis(2) > 1.024)
    )
    for seed in range(60):
        first, second = (
            augment_audio(burst, np.random.default_rng(seed), [VOICE]) for _ in range(2)
        )
        assert first.dtype == np.float32
        assert first.tolist() == second.tolist() != burst.tolist()
        lags = np.arange(-40, 41)
        correlations = [abs(np.roll(burst, lag) @ first) for lag in lags]
        assert abs(lags[np.argmax(correlations)]) <= 1


@pytest.mark.parametrize("length", [0, 100, 256, 5000])
def test_augment_audio_accepts_silent_and_short_input(length):
    rng = np.random.default_rng(0)
    for _ in range(40):
        augmented = augment_audio(np.zeros(length, np.float32), rng, [VOICE[:300]])
        assert len(augmented) == length
        assert np.isfinite(augmented).all()
        assert len(draw_background_noise(rng, length + 256, [VOICE[:300]])) == length + 256


def test_room_response_has_given_rt60_and_direct_ratio():
    response = draw_room_response(np.random.default_rng(0), 0.8, direct_db=6)
    assert 10 * np.log10(response[0] ** 2 / np.sum(response[1:] ** 2)) == pytest.approx(6, abs=0.01)
    levels_db = 10 * np.log10(compute_frame_powers(response)[2:])
    assert np.polyfit(np.arange(len(levels_db)) * 0.016, levels_db, 1)[0] == pytest.approx(
        -75, abs=5
    )


def test_scale_to_active_level_ignores_pauses():
    scaled = scale_to_active_level(np.r_[np.ones(2560), np.zeros(25600)].astype(np.float32), -20)
    assert scaled[0] == pytest.approx(0.1)


def test_singing_has_steadier_pitch_than_modified_speech():
    rng, frames = np.random.default_rng(0), analyse_signal(VOICE)
    songs, utterances = (
        [synthesise(VOICE, frames, rng) for _ in range(10)]
        for synthesise in (synthesise_singing, modify_prosody)
    )
    sung_changes, spoken_changes = (
        np.concatenate([*map(compute_pitch_changes, sounds)]) for sounds in (songs, utterances)
    )
    assert np.median(sung_changes) < 0.6 * np.median(spoken_changes)
    assert len(sung_changes) > 1.5 * len(spoken_changes)
    assert np.median(compute_pitch_changes(synthesise_formant_speech(rng, 5 * RATE))) > 0.005
    noise = np.float32(rng.normal(0, 0.1, RATE))
    assert synthesise_singing(noise, analyse_signal(noise), rng) is None


def test_free_rap_removes_pauses():
    speech_with_pause = np.concatenate([VOICE, np.zeros(2 * RATE, np.float32), VOICE])
    assert (
        np.mean(
            compute_frame_powers(synthesise_free_rap(speech_with_pause, np.random.default_rng(0)))
            == 0
        )
        < 0.01
    )


@pytest.mark.parametrize("recorded", [[], [VOICE[:300]]])
def test_ambience_is_seeded_normalised_and_varied(recorded):
    def synthesise_noise(seed):
        rng = np.random.default_rng(seed)
        return synthesise_ambience(
            rng, recorded, lambda rng, length: draw_looped_excerpt(VOICE, rng, length)
        )

    noises = [synthesise_noise(seed) for seed in range(20)]
    assert np.array_equal(noises[0], synthesise_noise(0))
    for noise in noises:
        assert (noise.dtype, len(noise)) == (np.float32, 10 * RATE)
        np.testing.assert_allclose(scale_to_active_level(noise, -26), noise, rtol=1e-3)
    crossings_hz = [np.count_nonzero(np.diff(noise > 0)) / 10 for noise in noises]
    assert max(crossings_hz) > 5 * min(crossings_hz)


def test_programmes_are_seeded_and_labels_match_audio(recordings):
    clips = read_clips(recordings, read_mono_16k)
    generator, second_generator = (
        ProgrammeGenerator(clips, analyse_signal, np.random.default_rng(0)) for _ in range(2)
    )
    programmes = [generator.draw_programme(512) for _ in range(60)]
    assert second_generator.draw_programme(512)[0].tolist() == programmes[0][0].tolist()
    targets = np.concatenate([programme_targets for _, programme_targets in programmes])
    np.testing.assert_allclose(targets.sum(axis=1), 1, atol=1e-6)
    assert targets.mean(axis=0).min() > 0.02
    discriminator = Recurrent()
    rows = np.concatenate(
        [run_discriminator(discriminator, samples, 1) for samples, _ in programmes]
    )
    for output, cue in ((SPEECH, "p_speech"), (MUSIC, "p_music"), (INACTIVE, "p_inactive")):
        assert rows[cue][targets[:, output] == 1].mean() > 0.6


def test_train_model_fits_training_recordings(recordings):
    progress_steps = []
    model = train_model(
        recordings, analyse_signal, read_mono_16k, steps=80, advance=progress_steps.append
    )
    assert sum(progress_steps) == pytest.approx(1)
    assert set(model.training["validation"]) >= {"SvM", "SabM", "SoM"}
    discriminator = Recurrent(model)
    accuracies = [
        np.mean(
            run_discriminator(discriminator, samples)["is_speech"] == (recording.kind == "speech")
        )
        for recording, samples in read_clips(recordings, read_mono_16k)
    ]
    assert np.mean(accuracies) > 0.75


def test_train_model_rejects_silent_class(tmp_path):
    for kind, samples in (("speech", VOICE), ("music", np.zeros(RATE))):
        (tmp_path / kind).mkdir()
        soundfile.write(tmp_path / kind / "only.wav", samples, RATE)
    with pytest.raises(InputError, match="too little music"):
        train_model(list_recordings(tmp_path), analyse_signal, read_mono_16k)
