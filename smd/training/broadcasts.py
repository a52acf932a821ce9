"""Generates synthetic radio broadcasts, labelled by speaker turn or piece rather than by frame."""

from collections.abc import Sequence

import numpy as np
import soxr
from numpy.random import Generator
from scipy.ndimage import binary_opening

from smd.dsp.jit import Bytes, Floats
from smd.inputs import FRAME_SAMPLES, RATE_HZ, SEGMENT_FRAMES, SEGMENT_SAMPLES
from smd.training.ambient_noise import synthesise_crowd, synthesise_handling_noise
from smd.training.augment import (
    augment_audio,
    compute_frame_powers,
    db_to_gain,
    draw_background_noise,
    draw_log_uniform,
    draw_looped_excerpt,
    scale_to_active_level,
)
from smd.training.corpus import AnalysisFunction
from smd.training.programmes import Clip, ClipSampler, ProgrammeGenerator
from smd.training.songs import (
    BeatLoop,
    apply_vocal_effects,
    estimate_tonic_octaves,
    loop_bars,
    synthesise_drum_pattern,
    synthesise_rhythmic_vocals,
)
from smd.training.synthetic_vocals import synthesise_free_rap
from smd.training.tonal_noise import synthesise_tonal_noise

SPEECH, MUSIC, BOTH, INACTIVE = range(4)  # as in `smd.segmenter.LABELS`

_PAUSE_SEGMENTS = 47  # 3 s; a shorter pause keeps the surrounding label
_PAUSE_DB = 42.0
_MIN_BACKGROUND_MUSIC_SNR_DB = 28.0
_SCENE_PROBABILITIES = {
    "speech": 0.3,
    "music": 0.38,
    "speech_over_music": 0.14,
    "ducking": 0.05,
    "noise": 0.13,
}
_STYLE_PROBABILITIES = {
    "piece": 0.3,
    "song": 0.18,
    "solo": 0.07,
    "beat": 0.04,
    "solo_voice": 0.07,
    "remix": 0.08,
    "half_spoken": 0.12,
    "rap": 0.14,
}

type Scene = tuple[Floats, Bytes]  # samples, and a label for each 64 ms


def _detect_activity(samples: Floats) -> np.ndarray:
    """Return, for each 64 ms segment, whether it lies outside a long pause."""
    powers = compute_frame_powers(samples).reshape(-1, SEGMENT_FRAMES).mean(axis=1)
    quiet = powers <= np.percentile(powers, 95) * db_to_gain(-2 * _PAUSE_DB)
    return np.asarray(~binary_opening(quiet, np.ones(_PAUSE_SEGMENTS)))


def _compute_labels(voice: Floats | None, music: Floats | None) -> Bytes:
    has_speech, has_music = (
        0 if part is None else _detect_activity(part) for part in (voice, music)
    )
    return np.asarray(
        np.array([INACTIVE, SPEECH, MUSIC, BOTH], np.uint8)[has_speech + 2 * has_music]
    )


class BroadcastGenerator:
    """Genres are used as in `ProgrammeGenerator`; the genre "solo" is slowed by up to an octave.

    A noise is a crowd with `crowd_probability`, and otherwise tonal with `tonal_noise_probability`.
    """

    def __init__(
        self,
        clips: Sequence[Clip],
        analyse: AnalysisFunction,
        rng: Generator,
        crowd_probability: float = 0,
        tonal_noise_probability: float = 0,
    ) -> None:
        self._rng, self._analyse = rng, analyse
        self._programmes = ProgrammeGenerator(clips, analyse, rng)
        music = [clip for clip in clips if clip[0].kind == "music"]
        self._solo_sampler = ClipSampler(
            [clip for clip in music if clip[0].genre == "solo"] or music, False
        )
        noises = [clip for clip in clips if clip[0].kind == "noise"]
        self._noise_sampler = ClipSampler(noises, is_scarce=True) if noises else None
        self._crowd_probability = crowd_probability
        self._tonal_noise_probability = tonal_noise_probability

    def _draw_key(self, probabilities: dict[str, float]) -> str:
        return str(self._rng.choice([*probabilities], p=[*probabilities.values()]))

    def _draw_rhythmic_vocals(
        self, length: int, tick: int | None, tonic: float | None = None
    ) -> Floats:
        """Concatenate verses, each padded to a whole number of ticks of `tick` samples."""
        rng, verses = self._rng, list[Floats]()
        while sum(map(len, verses)) < length:
            speech = self._programmes.speech_sampler.draw_excerpt(
                rng, min(length + 2 * RATE_HZ, 12 * RATE_HZ)
            )
            verse = synthesise_rhythmic_vocals(speech, self._analyse(speech), rng, tick, tonic)
            verse = speech if verse is None else verse
            verses.append(scale_to_active_level(np.pad(verse, (0, -len(verse) % (tick or 1))), 0))
        return np.concatenate(verses)[:length]

    def _draw_speech(self, length: int) -> Floats:
        rng, choice = self._rng, self._rng.random()
        voice = (
            self._draw_rhythmic_vocals(length, None)
            if choice < 0.12
            else self._programmes.draw_speech(length)
        )
        if choice > 0.9:  # speech with almost no pauses
            voice = draw_looped_excerpt(synthesise_free_rap(voice, rng), rng, length).copy()
        if rng.random() < 0.06:  # a second, overlapping speaker
            voice += db_to_gain(-rng.uniform(0, 15)) * self._programmes.draw_speech(length)
        for _ in range(rng.poisson(length / RATE_HZ / 20)):
            start = rng.integers(length)
            pause_samples = min(int(RATE_HZ * draw_log_uniform(rng, 0.4, 2.4)), length // 4)
            voice[start : start + pause_samples] = 0
        return scale_to_active_level(voice, 0)

    def _draw_beat_loop(self, length: int, beat_probability: float) -> BeatLoop:
        rng = self._rng
        has_beat, is_machine = rng.random() < beat_probability, rng.random() < 0.5
        source = self._programmes.draw_music(10 * RATE_HZ, float(has_beat and not is_machine))
        music, tick = loop_bars(source, rng, length)
        if has_beat and is_machine:
            music = scale_to_active_level(music, -rng.uniform(0, 18)) * (rng.random() < 0.7)
            music += scale_to_active_level(synthesise_drum_pattern(rng, tick, length), 0)
        return BeatLoop(scale_to_active_level(music, 0), tick)

    def _draw_solo(self, length: int) -> Floats:
        speed = self._rng.uniform(0.5, 1)
        solo = self._solo_sampler.draw_excerpt(self._rng, int(length * speed) + FRAME_SAMPLES)
        return np.asarray(soxr.resample(solo, speed * RATE_HZ, RATE_HZ, "QQ")[:length])

    def draw_music(self, length: int, style: str) -> Floats:
        """Draw `length` samples in `style`, a key of _STYLE_PROBABILITIES."""
        rng, programmes = self._rng, self._programmes
        match style:
            case "piece":
                return programmes.music_sampler.draw_excerpt(rng, length)
            case "song":
                return programmes.song_sampler.draw_excerpt(rng, length)
            case "solo":
                return self._draw_solo(length)
            case "solo_voice":
                return programmes.draw_singing(length)
        backing, tick = self._draw_beat_loop(
            length, 0.4 if style in ("remix", "half_spoken") else 0.9
        )
        if style == "beat":
            return backing
        if style == "remix":
            voice, voice_to_music_db = programmes.draw_singing(length), rng.uniform(-4, 12)
        elif style == "half_spoken":
            tonic = estimate_tonic_octaves(np.resize(backing, 6 * RATE_HZ))
            voice = self._draw_rhythmic_vocals(length, tick, tonic)
            voice_to_music_db = rng.uniform(-4, 11)
        elif rng.random() < 0.8:
            voice = self._draw_rhythmic_vocals(length, tick)
            voice_to_music_db = rng.triangular(-7, 1, 10)
        else:  # rap without metre, which differs from speech over music only in level
            voice = draw_looped_excerpt(
                synthesise_free_rap(programmes.draw_speech(length + RATE_HZ), rng), rng, length
            )
            voice_to_music_db = rng.uniform(-7, 3)
        voice = apply_vocal_effects(voice, rng, tick)
        if rng.random() < 0.4:  # an instrumental introduction or break
            start = rng.integers(length) * rng.integers(2)
            voice[start : start + rng.integers(length // 2)] = 0
        return db_to_gain(voice_to_music_db) * voice + backing

    def _draw_background_music(self, length: int) -> Floats:
        style = self._draw_key({"piece": 0.72, "song": 0.12, "beat": 0.11, "solo": 0.05})
        return scale_to_active_level(self.draw_music(length, style), 0)

    def _draw_speech_to_music_db(self) -> float:
        return float(self._rng.triangular(1, 12, 21))

    def _draw_speech_scene(self, length: int) -> Scene:
        rng, voice = self._rng, self._draw_speech(length)
        noise = (
            scale_to_active_level(self._draw_noise_scene(length)[0], -rng.uniform(5, 32))
            if rng.random() < 0.3
            else 0
        )
        if rng.random() < 0.12:
            noise = noise + scale_to_active_level(
                synthesise_handling_noise(rng, length), -rng.uniform(0, 20)
            )
        return voice + noise, _compute_labels(voice, None)

    def _draw_music_scene(self, length: int) -> Scene:
        music = self.draw_music(length, self._draw_key(_STYLE_PROBABILITIES))
        return music, _compute_labels(None, music)

    def _draw_speech_over_music_scene(self, length: int) -> Scene:
        voice, music = self._draw_speech(length), self._draw_background_music(length)
        processed_voice = (
            scale_to_active_level(
                augment_audio(voice, self._rng, (), _MIN_BACKGROUND_MUSIC_SNR_DB), 0
            )
            if self._rng.random() < 0.15
            else voice
        )
        music_gain = db_to_gain(-self._draw_speech_to_music_db())
        return processed_voice + music_gain * music, _compute_labels(voice, music)

    def _draw_ducking_scene(self, length: int) -> Scene:
        """Draw continuous music that is ducked during speech, or music that fades under speech."""
        rng = self._rng
        voice = self._draw_speech(length)
        music = self._draw_background_music(length)
        times = np.arange(length, dtype=np.float32)
        start, end = rng.uniform([-0.2, 0.6], [0.4, 1.2]) * length
        boundary_distance = np.minimum(times - np.float32(start), np.float32(end) - times)
        ramp = np.clip(
            boundary_distance / np.float32(RATE_HZ * draw_log_uniform(rng, 0.1, 1.5)) + 0.7, 0, 1
        )
        ducked_gain = db_to_gain(-self._draw_speech_to_music_db())
        full_gain = db_to_gain(rng.uniform(-8, 3))
        if rng.random() < 0.65:
            voice *= np.clip(boundary_distance / 160, 0, 1)
            full_gain = full_gain if rng.random() < 0.8 else ducked_gain
            music_gains = full_gain + (ducked_gain - full_gain) * ramp
            return voice + music * music_gains, _compute_labels(voice, music)
        return voice + ducked_gain * music * ramp, _compute_labels(voice, music * (ramp > 0.2))

    def _draw_noise_scene(self, length: int) -> Scene:
        rng = self._rng
        if self._crowd_probability and rng.random() < self._crowd_probability:
            noise = np.resize(
                synthesise_crowd(rng, self._programmes.speech_sampler.draw_excerpt), length
            )
        elif self._tonal_noise_probability and rng.random() < self._tonal_noise_probability:
            noise = np.resize(synthesise_tonal_noise(rng, self._programmes.noises), length)
        elif self._noise_sampler and rng.random() < 0.4:
            noise = self._noise_sampler.draw_excerpt(rng, length)
        else:
            noise = draw_background_noise(
                rng, length, self._programmes.noises, recorded_probability=0.7
            )
        return noise, np.full(length // SEGMENT_SAMPLES, INACTIVE, np.uint8)

    def _augment_scene(self, samples: Floats, labels: Bytes) -> Floats:
        """Keep noise from masking background music, or the network would learn noise as music."""
        min_snr_db = _MIN_BACKGROUND_MUSIC_SNR_DB if BOTH in labels else 6
        return augment_audio(samples, self._rng, self._programmes.noises, min_snr_db)

    def _draw_scene(
        self, kind: str, segment_count: int, level_db: float, is_augmented: bool
    ) -> Scene:
        rng = self._rng
        generators = {
            "speech": self._draw_speech_scene,
            "music": self._draw_music_scene,
            "speech_over_music": self._draw_speech_over_music_scene,
            "ducking": self._draw_ducking_scene,
            "noise": self._draw_noise_scene,
        }
        samples, labels = generators[kind](segment_count * SEGMENT_SAMPLES)
        if is_augmented:
            samples = self._augment_scene(samples, labels)
        if kind == "noise":
            levels_db = level_db, level_db - rng.uniform(0, 25), rng.uniform(-90, -55), -np.inf
            level_db = rng.choice(levels_db, p=[0.45, 0.25, 0.24, 0.06])
        samples = scale_to_active_level(samples - samples.mean(), level_db)
        if rng.random() < 0.25:
            max_fade_samples = 2 * RATE_HZ if kind in ("music", "noise") else RATE_HZ // 4
            fade = np.linspace(
                0, 1, int(draw_log_uniform(rng, 80, max_fade_samples)), dtype=np.float32
            )
            samples[-len(fade) :] *= fade[::-1][-len(samples) :]
        if rng.random() < 0.15 and kind != "noise":  # a short gap before the next scene
            samples[-rng.integers(1, min(RATE_HZ, len(samples) // 4)) :] = 0
        return samples, labels

    def draw_broadcast(self, segment_count: int) -> Scene:
        """Draw `segment_count` segments of 64 ms. A scene lasts from 2 s to a minute."""
        rng, scenes, remaining_segments = self._rng, [], segment_count
        augments_whole, level_db = rng.random() < 0.3, rng.uniform(-42, -14)
        spread_db = rng.uniform(0, 5)
        augment_probability = rng.choice([0, 0.4, 0.8]) * (not augments_whole)
        while remaining_segments:
            kind = self._draw_key(_SCENE_PROBABILITIES)
            count_range = {"ducking": (200, 600), "noise": (40, 400)}.get(kind, (90, 520))
            count = int(draw_log_uniform(rng, *(count_range if rng.random() < 0.9 else (32, 900))))
            count = count if count + 32 < remaining_segments else remaining_segments
            scene_level_db = rng.normal(level_db, spread_db)
            is_augmented = bool(rng.random() < augment_probability)
            scenes.append(self._draw_scene(kind, count, scene_level_db, is_augmented))
            remaining_segments -= count
        samples, labels = (np.concatenate(part) for part in zip(*scenes, strict=True))
        if augments_whole and np.abs(samples).max() > 1e-3:
            samples = self._augment_scene(samples, labels)
        elif rng.random() < 0.5:
            white_noise = rng.standard_normal(len(samples), np.float32)
            samples += db_to_gain(level_db - rng.uniform(34, 60)) * white_noise
        return np.clip(samples, -1, 1), labels
