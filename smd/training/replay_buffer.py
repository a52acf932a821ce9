"""Training batches for `gru`. Frames are reused, since generating them dominates the cost."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from smd.gru.features import compute_stream_features
from smd.training.augment import draw_log_uniform
from smd.training.corpus import AnalysisFunction
from smd.training.programmes import ProgrammeGenerator

STREAM_COUNT = 32
BATCH_FRAMES = 128  # the back-propagation length: 2 s
_REUSE_COUNT = 8  # mean uses of each frame
_BUFFER_PROGRAMMES = 5000  # about 26 hours, in 2 GB

# Inputs and targets of shape (frames, streams, columns), and whether each stream's state is reset.
type Batch = tuple[np.ndarray, np.ndarray, np.ndarray]


def generate_batches(
    programmes: ProgrammeGenerator, analyse: AnalysisFunction, rng: Generator, steps: int
) -> Iterator[Batch]:
    """Yield `steps` batches. Each stream reads whole programmes from the replay buffer."""
    buffer: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_BUFFER_PROGRAMMES)

    def add_programme() -> int:
        batch_count = int(
            draw_log_uniform(rng, 4, 16) if rng.random() < 0.98 else rng.uniform(30, 90)
        )
        samples, targets = programmes.draw_programme(batch_count * BATCH_FRAMES)
        buffer.append(
            (
                compute_stream_features(analyse(samples)).astype(np.float16),
                targets.astype(np.float16),
            )
        )
        return batch_count

    def generate_stream() -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
        while True:
            inputs, targets = buffer[rng.integers(len(buffer))]
            for start in range(0, len(inputs), BATCH_FRAMES):
                span = slice(start, start + BATCH_FRAMES)
                yield inputs[span], targets[span], start == 0

    streams, generated_batches = [generate_stream() for _ in range(STREAM_COUNT)], 0
    for step in range(steps):
        # Generation runs 20% of the steps ahead, so that early and late programmes are used
        # equally.
        while generated_batches < min(step + steps / 5, steps) * STREAM_COUNT / _REUSE_COUNT:
            generated_batches += add_programme()
        inputs, targets, is_start = zip(*map(next, streams), strict=True)
        yield np.stack(inputs, axis=1), np.stack(targets, axis=1), np.array(is_start)
