"""Generates labelled training audio for `gru`: randomly concatenated scenes of every class."""

from collections.abc import Callable, Sequence

import numpy as np
import soxr
from numpy.random import Generator

from smd.dsp.jit import Floats
from smd.gru.network import INACTIVE, MUSIC, MUSIC_DOMINANT, OUTPUT_COUNT, SPEECH, SPEECH_DOMINANT
from smd.inputs import FRAME_SAMPLES, RATE_HZ
from smd.training.ambient_noise import synthesise_ambience
from smd.training.augment import (
    augment_audio,
    compute_frame_powers,
    db_to_gain,
    draw_background_noise,
    draw_log_uniform,
    draw_looped_excerpt,
    scale_to_active_level,
)
from smd.training.corpus import AnalysisFunction, Recording
from smd.training.synthetic_vocals import (
    modify_prosody,
    synthesise_formant_speech,
    synthesise_free_rap,
    synthesise_singing,
)

# Pauses up to these lengths keep the label of the preceding audio.
_PAUSE_FRAMES = 25
_PAUSE_OVER_MUSIC_FRAMES = 110
_PAUSE_DB = 38.0
_GROUP_EXPONENT = 0.65  # a group with ten times the audio is drawn 4.5 times as often
_CLIPS_PER_AMBIENCE = 4
_MAX_AMBIENCES = 1000  # about three hours, in 640 MB
_AMBIENCE_PROBABILITIES = {
    "speech": 0.25,
    "music": 0.12,
    "mixture": 0.06,
    "inactive": 0.0,
}
_SCENE_KINDS = ("speech", "music", "mixture", "inactive")
_SCENE_TRANSITIONS = np.array(  # rows: after each of _SCENE_KINDS, and at the start
    [
        [0.20, 0.64, 0.08, 0.08],
        [0.61, 0.22, 0.11, 0.06],
        [0.35, 0.35, 0.26, 0.04],
        [0.45, 0.40, 0.15, 0.00],
        [0.33, 0.31, 0.27, 0.09],
    ]
)
_ONE_HOT = np.eye(OUTPUT_COUNT, dtype=np.float32)

type Clip = tuple[Recording, Floats]
type Scene = tuple[Floats, Floats]  # samples, and the target class probabilities of each frame


class ClipSampler:
    """Draws from clips of one kind, with weights that keep large groups from dominating.

    With `is_scarce`, the groups are weighted more evenly and the speed varies more.
    """

    def __init__(self, clips: Sequence[Clip], is_scarce: bool) -> None:
        self._max_speed = 1.3 if is_scarce else 1.18
        self.clips = [samples for _, samples in clips]
        lengths = np.array([len(samples) for samples in self.clips], float)
        groups = np.unique([recording.group for recording, _ in clips], return_inverse=True)[1]
        weights = lengths * np.bincount(groups, lengths)[groups] ** (
            (0.3 if is_scarce else _GROUP_EXPONENT) - 1
        )
        self._cdf = np.cumsum(weights) / weights.sum()

    def draw_excerpt(self, rng: Generator, length: int) -> Floats:
        """Draw `length` samples, usually resampled. A short clip is looped or followed by
        others."""
        speed = self._max_speed ** rng.uniform(-1, 1) if rng.random() < 0.7 else 1
        parts, remaining_samples = [], int(length * speed) + 16
        while remaining_samples:
            clip = self.clips[np.searchsorted(self._cdf[:-1], rng.random())]
            parts.append(draw_looped_excerpt(clip, rng, min(remaining_samples, 2 * len(clip))))
            remaining_samples -= len(parts[-1])
        if len(parts) > 1:
            parts = [
                scale_to_active_level(part, -26) if len(part) >= FRAME_SAMPLES else part
                for part in parts
            ]
        samples = np.concatenate(parts)
        if speed != 1:
            samples = soxr.resample(samples, speed * RATE_HZ, RATE_HZ, "MQ")
        return samples[:length]


def _detect_activity(samples: Floats, pause_frames: int) -> Floats:
    """Return a column of 1 for active frames, with a hangover of `pause_frames`, and else 0."""
    powers = compute_frame_powers(samples)
    loud = powers > np.percentile(powers, 95) * 10 ** (-_PAUSE_DB / 10)
    recent = np.convolve(loud, np.ones(pause_frames))[: len(loud)]
    return np.asarray(recent > 0, np.float32)[:, None]


def _label_single_class(samples: Floats, output: int) -> Scene:
    is_active = _detect_activity(samples, _PAUSE_FRAMES)
    return samples, is_active * _ONE_HOT[output] + (1 - is_active) * _ONE_HOT[INACTIVE]


class ProgrammeGenerator:
    """Music of the genre "sung" is drawn more often, and the genre "drums" provides rap beats."""

    def __init__(self, clips: Sequence[Clip], analyse: AnalysisFunction, rng: Generator) -> None:
        def create_sampler(kind: str, genre: str | None = None) -> ClipSampler:
            of_kind = [clip for clip in clips if clip[0].kind == kind]
            return ClipSampler(
                [clip for clip in of_kind if clip[0].genre == genre] or of_kind, genre == "sung"
            )

        self._rng, self._analyse = rng, analyse
        self.speech_sampler, self.music_sampler = create_sampler("speech"), create_sampler("music")
        self.song_sampler = create_sampler("music", "sung")
        self.beat_sampler = create_sampler("music", "drums")
        noises = [samples for r, samples in clips if r.kind == "noise" and len(samples) >= RATE_HZ]
        count = min(len(clips) // _CLIPS_PER_AMBIENCE + 1, _MAX_AMBIENCES)
        self.noises = noises + [
            synthesise_ambience(rng, noises, self.speech_sampler.draw_excerpt) for _ in range(count)
        ]

    def draw_speech(self, length: int) -> Floats:
        rng = self._rng
        if rng.random() < 0.2:
            speech = self.speech_sampler.draw_excerpt(rng, int(1.3 * length) + RATE_HZ)
            return scale_to_active_level(
                modify_prosody(speech, self._analyse(speech), rng)[:length], 0
            )
        return scale_to_active_level(self.speech_sampler.draw_excerpt(rng, length), 0)

    def _draw_speech_scene(self, length: int) -> Scene:
        rng, voice = self._rng, self.draw_speech(length)
        if rng.random() < 0.025:
            voice = scale_to_active_level(synthesise_formant_speech(rng, length), 0)
        if rng.random() < 0.07:  # a second, overlapping speaker
            voice += db_to_gain(-rng.uniform(0, 15)) * self.draw_speech(length)
        if rng.random() < 0.1:  # a long pause
            start = rng.integers(length)
            voice[start : start + rng.integers(RATE_HZ // 4, 2 * RATE_HZ)] *= 0
        return _label_single_class(voice, SPEECH)

    def draw_singing(self, length: int) -> Floats:
        rng = self._rng
        if rng.random() < 0.6:
            speech = self.speech_sampler.draw_excerpt(rng, length // 2 + RATE_HZ)
            song = synthesise_singing(speech, self._analyse(speech), rng)
            if song is not None and len(song) > RATE_HZ:
                return scale_to_active_level(draw_looped_excerpt(song, rng, length), 0)
        return scale_to_active_level(self.song_sampler.draw_excerpt(rng, length), 0)

    def draw_music(self, length: int, beat_probability: float) -> Floats:
        rng = self._rng
        if rng.random() >= beat_probability:
            return scale_to_active_level(self.music_sampler.draw_excerpt(rng, length), 0)
        music = scale_to_active_level(self.beat_sampler.draw_excerpt(rng, length), 0)
        if rng.random() < 0.5:
            music += scale_to_active_level(
                self.music_sampler.draw_excerpt(rng, length), -rng.uniform(0, 15)
            )
        return scale_to_active_level(music, 0)

    def _draw_music_scene(self, length: int) -> Scene:
        rng = self._rng
        style = rng.choice(["recorded", "solo voice", "song", "rap"], p=[0.62, 0.16, 0.16, 0.06])
        if style == "recorded":
            return _label_single_class(self.draw_music(length, 0), MUSIC)
        if style == "solo voice":
            return _label_single_class(self.draw_singing(length), MUSIC)
        if style == "song":
            voice = self.draw_singing(length)
            music = self.draw_music(length, 0.25)
            voice_to_music_db = rng.uniform(-4, 12)
        else:
            voice = draw_looped_excerpt(
                synthesise_free_rap(self.draw_speech(length + RATE_HZ), rng), rng, length
            )
            music, voice_to_music_db = self.draw_music(length, 0.85), rng.uniform(-7, 4)
        return _label_single_class(db_to_gain(voice_to_music_db) * voice + music, MUSIC)

    def _draw_mixture_scene(self, length: int) -> Scene:
        rng, voice = self._rng, self.draw_speech(length)
        if rng.random() < 0.15:  # the music starts first
            voice[: rng.integers(length // 2)] = 0
        voice_to_music_db = rng.uniform(-8, 22)
        speech_weight = np.clip((voice_to_music_db - 2) / 14, 0, 1)
        mixture_targets = (
            speech_weight * _ONE_HOT[SPEECH_DOMINANT]
            + (1 - speech_weight) * _ONE_HOT[MUSIC_DOMINANT]
        )
        music, music_targets = _label_single_class(self.draw_music(length, 0), MUSIC)
        has_music = music_targets[:, [MUSIC]]
        has_speech = _detect_activity(voice, _PAUSE_OVER_MUSIC_FRAMES)
        speech_targets = (
            has_music * mixture_targets + (1 - has_music) * _label_single_class(voice, SPEECH)[1]
        )
        targets = has_speech * speech_targets + (1 - has_speech) * music_targets
        return db_to_gain(voice_to_music_db) * voice + music, targets

    def _draw_inactive_scene(self, length: int) -> Scene:
        targets = np.tile(_ONE_HOT[INACTIVE], (length // FRAME_SAMPLES, 1))
        noise = draw_background_noise(self._rng, length, self.noises, recorded_probability=0.8)
        return noise, targets

    def _draw_scene(
        self, kind: str, frame_count: int, level_db: float, is_augmented: bool
    ) -> Scene:
        rng = self._rng
        generators: dict[str, Callable[[int], Scene]] = {
            "speech": self._draw_speech_scene,
            "music": self._draw_music_scene,
            "mixture": self._draw_mixture_scene,
            "inactive": self._draw_inactive_scene,
        }
        samples, targets = generators[kind](frame_count * FRAME_SAMPLES)
        if rng.random() < _AMBIENCE_PROBABILITIES[kind]:
            noise = draw_background_noise(rng, len(samples), self.noises, recorded_probability=1)
            noise = scale_to_active_level(noise, -rng.uniform(6, 24))
            samples = scale_to_active_level(samples, 0) + noise
        if is_augmented:
            samples = augment_audio(samples, rng, self.noises)
        if kind == "inactive":
            level_db = float(
                rng.choice([level_db, level_db, level_db - 15, rng.uniform(-100, -60), -np.inf])
            )
        samples = scale_to_active_level(samples - samples.mean(), level_db)
        if rng.random() < 0.2:
            fade = np.linspace(0, 1, int(draw_log_uniform(rng, 80, RATE_HZ / 2)), dtype=np.float32)
            fade = fade[: len(samples)]
            samples[: len(fade)] *= fade
            samples[-len(fade) :] *= fade[::-1]
        return samples, targets

    def draw_programme(self, frame_count: int) -> Scene:
        """Draw `frame_count` frames. A scene lasts from 1 s to the whole programme."""
        rng, scenes, kind = self._rng, [], -1
        augments_whole, level_db = rng.random() < 0.25, rng.uniform(-50, -14)
        max_frames = frame_count if rng.random() < 0.2 else 600
        spread_db, remaining_frames = rng.uniform(0, 6), frame_count
        while remaining_frames:
            kind = rng.choice(len(_SCENE_KINDS), p=_SCENE_TRANSITIONS[kind])
            scene_frames = int(draw_log_uniform(rng, max_frames / 10, 1.2 * max_frames)) + 16
            scene_frames = (
                scene_frames if scene_frames + 30 < remaining_frames else remaining_frames
            )
            is_augmented = not augments_whole and rng.random() < 0.65
            scenes.append(
                self._draw_scene(
                    _SCENE_KINDS[kind], scene_frames, rng.normal(level_db, spread_db), is_augmented
                )
            )
            remaining_frames -= scene_frames
        samples, targets = (np.concatenate(part) for part in zip(*scenes, strict=True))
        if augments_whole and np.abs(samples).max() > 1e-3:
            samples = augment_audio(samples, rng, self.noises)
        return np.clip(samples, -1, 1), targets
