"""Random solos and beats rendered by FluidSynth: kinds of music that game soundtracks lack."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import mido
import numpy as np
from numpy.random import Generator

from smd.dsp.jit import Floats
from smd.inputs import RATE_HZ
from smd.training.synthetic_vocals import generate_melody

_PROGRAMS = 112  # General MIDI's pitched instruments, in families of eight
_SOLOS_PER_PROGRAM = 2
_BEATS, _BEAT_GROUPS = 200, 10
_DRUM_CHANNEL = 9
_DRUM_KITS = (0, 8, 16, 24, 25, 25, 32)
_GAP_SECONDS = 2  # for the decay of each piece
_TICKS_PER_SECOND = 960  # at mido's default tempo

type Event = tuple[float, mido.Message]  # at a time in seconds


def _create_note_events(
    channel: int, key: float, start_s: float, seconds: float, loudness: float
) -> list[Event]:
    on = mido.Message("note_on", channel=channel, note=int(key), velocity=int(loudness))
    return [(start_s, on), (start_s + seconds, on.copy(velocity=0))]


def _create_program_event(channel: int, program: int) -> Event:
    return 0, mido.Message("program_change", channel=channel, program=int(program))


def _generate_solo(rng: Generator, program: int, seconds: float) -> Iterator[Event]:
    yield _create_program_event(0, program)
    vibrato = int(rng.choice([0, rng.integers(100)]))
    yield 0, mido.Message("control_change", control=1, value=vibrato)
    centre = rng.integers(33, 48) if program // 8 == 4 else rng.integers(46, 80)  # 4: basses
    duration_ratio, now_s = rng.uniform(0.6, 1.02), 0.0
    for semitones, length_s in generate_melody(rng, rng.uniform(0.09, 0.4)):
        if now_s + length_s > seconds:
            return
        yield from _create_note_events(
            0, centre + semitones, now_s, duration_ratio * length_s, rng.uniform(60, 115)
        )
        now_s += length_s


def _generate_beat(rng: Generator, seconds: float) -> Iterator[Event]:
    """Two bars of sixteenths, repeated: kick, snare, hi-hat, and perhaps a bass and a riff."""
    yield _create_program_event(_DRUM_CHANNEL, rng.choice(_DRUM_KITS))
    yield _create_program_event(0, rng.integers(32, 40))
    yield _create_program_event(1, rng.integers(_PROGRAMS))
    step_s, steps, root = 15 / rng.uniform(70, 135), np.arange(32), rng.integers(28, 38)
    kicks = (steps % 16 == 0) | (rng.random(32) < np.where(steps % 2, 0.1, 0.3))
    notes = rng.choice([0, 0, 3, 5, 7, 10], 32)
    drum = np.ones(32)
    parts = [  # channel, pattern, keys, length in steps, velocity
        (_DRUM_CHANNEL, kicks, drum * rng.choice([35, 36]), 1, 120),
        (_DRUM_CHANNEL, steps % 8 == 4, drum * rng.choice([37, 38, 39, 40]), 1, 110),
        (_DRUM_CHANNEL, steps % rng.choice([1, 2, 2, 4]) == 0, drum * rng.choice([42, 70]), 1, 85),
        (0, kicks & (rng.random() < 0.8), root + notes, rng.uniform(1.5, 4), 115),
        (1, rng.random(32) < rng.uniform(-0.1, 0.4), root + 36 + notes, rng.uniform(1, 6), 75),
    ]
    for step in range(int(seconds / step_s)):
        for channel, pattern, keys, length, loudness in parts:
            if pattern[step % 32]:
                velocity = loudness * rng.uniform(0.85, 1)
                yield from _create_note_events(
                    channel, keys[step % 32], step * step_s, length * step_s, velocity
                )


def _render_pieces(pieces: list[list[Event]], slot_s: float, sound_font: Path) -> Floats:
    """Return one row of `slot_s` per piece. They share one run, since the font loads slowly."""
    events = [(n * slot_s + time_s, m) for n, piece in enumerate(pieces) for time_s, m in piece]
    track, previous = mido.MidiTrack(), 0
    for time_s, message in sorted(events, key=lambda event: event[0]):
        tick = round(time_s * _TICKS_PER_SECOND)
        track.append(message.copy(time=tick - previous))
        previous = tick
    with tempfile.TemporaryDirectory() as directory:
        score, sound = Path(directory, "score.mid"), Path(directory, "sound.raw")
        mido.MidiFile(tracks=[track]).save(score)
        options = f"-niq -R 0 -C 0 -r {RATE_HZ} -T raw -O float -F".split()
        subprocess.run(["fluidsynth", *options, sound, sound_font, score], check=True)
        left = np.fromfile(sound, np.float32)[::2]
    return np.resize(left, (len(pieces), int(slot_s * RATE_HZ)))


def render_clips(sound_font: Path, seconds: int) -> Iterator[tuple[str, str, Floats]]:
    """Yield (group, genre, samples)."""
    rng = np.random.default_rng(0)
    programs = np.repeat(np.arange(_PROGRAMS), _SOLOS_PER_PROGRAM)
    pieces = [list(_generate_solo(rng, program, seconds)) for program in programs]
    pieces += [list(_generate_beat(rng, seconds)) for _ in range(_BEATS)]
    names = [(f"rendered-solos-{program // 8}", "solo") for program in programs]
    names += [(f"rendered-beats-{beat % _BEAT_GROUPS}", "drums") for beat in range(_BEATS)]
    for (group, genre), sound in zip(
        names, _render_pieces(pieces, seconds + _GAP_SECONDS, sound_font), strict=True
    ):
        yield group, genre, sound[: seconds * RATE_HZ]
