"""Writes programme.wav, which alternates the clips in this directory, and its labels."""

from pathlib import Path

import numpy as np
import soundfile

SAMPLES_DIRECTORY = Path(__file__).parent
RATE_HZ = 16_000
EXCERPT_S = 5
LEVEL_DB = -24
EXCERPTS = [  # clip, start in seconds
    ("speech_female_en", 0),
    ("music_cello", 1),
    ("speech_male_it", 0),
    ("music_electronic", 1),
    ("speech_female_en", 6),
    ("music_sung", 1),
]


def read_excerpt(clip: str, start_s: int) -> np.ndarray:
    samples, _ = soundfile.read(
        SAMPLES_DIRECTORY / f"{clip}.flac", EXCERPT_S * RATE_HZ, start_s * RATE_HZ
    )
    from_edge_s = np.minimum(np.arange(len(samples)), np.arange(len(samples))[::-1]) / RATE_HZ
    fade = np.minimum(from_edge_s / 0.01, 1)
    return np.asarray(fade * samples * 10 ** (LEVEL_DB / 20) / samples.std())


if __name__ == "__main__":
    soundfile.write(
        SAMPLES_DIRECTORY / "programme.wav",
        np.concatenate([read_excerpt(*excerpt) for excerpt in EXCERPTS]),
        RATE_HZ,
    )
    (SAMPLES_DIRECTORY / "programme.txt").write_text(
        "".join(
            f"{n * EXCERPT_S:.6f}\t{(n + 1) * EXCERPT_S:.6f}\t{clip.partition('_')[0]}\n"
            for n, (clip, _) in enumerate(EXCERPTS)
        )
    )
