"""Decodes with libsndfile."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import soundfile

from codec.io.audio.parsing.span import Span
from codec.io.audio.source import BLOCK_FRAMES, Audio, make_corrupt_error, make_truncated_error
from smd.dsp.jit import Floats

SAMPLE_BYTES = frozendict(
    **dict.fromkeys(("PCM_S8", "PCM_U8", "ULAW", "ALAW"), 1),
    **{"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8},
)


class SequentialSoundFile(soundfile.SoundFile):  # type: ignore[misc]
    """Disables soundfile's seek after each read, which breaks MP3 and FLAC of unknown length."""

    def seekable(self) -> bool:
        return False


@contextmanager
def open_sound_file(span: Span) -> Iterator[SequentialSoundFile | None]:
    """Open `span`, or yield None if libsndfile does not recognise the format."""
    with span.open_as_file() as descriptor:
        try:
            # libsndfile closes the descriptor when it fails, even if told not to.
            sound = SequentialSoundFile(os.dup(descriptor))
        except soundfile.LibsndfileError:
            sound = None
        if sound is None:
            yield None
        else:
            with sound:
                yield sound


def _read_blocks(sound: SequentialSoundFile, declared_count: int | None) -> Iterator[Floats]:
    """Yield blocks of shape (frames, channels); raise if they total less than `declared_count`."""
    frame_count = 0
    try:
        while request_count := min(BLOCK_FRAMES, sound.frames - frame_count):
            if not len(block := sound.read(request_count, "float32", always_2d=True)):
                break
            frame_count += len(block)
            yield block
    except soundfile.LibsndfileError:
        raise make_corrupt_error(frame_count / sound.samplerate) from None
    if declared_count is not None and frame_count < declared_count:
        raise make_truncated_error(frame_count / sound.samplerate)


def read_audio(sound: SequentialSoundFile) -> Audio:
    # An MP3's length may be an estimate.
    is_length_known = sound.frames < 2**62 and sound.format != "MP3"
    frame_count = sound.frames if is_length_known else None
    return Audio(sound.samplerate, sound.channels, frame_count, _read_blocks(sound, frame_count))
