"""Reading and writing of audio files and their tags."""

from pathlib import Path

import numpy as np

from codec.analysis.preprocessing import Preprocessor
from codec.io.audio.reading import open_audio
from smd.dsp.jit import Floats


def read_mono_16k(path: Path | str) -> Floats:
    """Return a whole file as the core encoder's input: shape (samples,), mono at 16 kHz."""
    with open_audio(Path(path)) as audio:
        preprocessor = Preprocessor(audio.rate_hz)
        return np.concatenate(
            [*map(preprocessor.push, audio.downmixed_blocks), preprocessor.flush()]
        )
