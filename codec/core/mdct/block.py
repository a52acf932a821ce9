"""One transform block: its position, its step sizes, and the energies that its envelope
predicts."""

import numpy as np

from codec.core.envelope.spectrum import BAND_COUNT, LOG2_SCALE, compute_log_envelope
from codec.core.state import HISTORY_SAMPLES
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANES, Lanes, exp2, interleave_lanes, reverse_lanes
from smd.dsp.memory import load, store
from smd.dsp.records import make_record_dtype
from smd.inputs import FRAME_SAMPLES

MAX_BLOCKS = 9  # eight and a transition block
GAIN_UNIT = LOG2_SCALE // 2  # gains and levels move in steps of 1.5 dB
GAIN_RANGE, LEVEL_RANGE = (-80, 24), (-40, 60)  # minimum and maximum
SIZE_CLASS_COUNT = 5
STEP_FIELDS = (
    ("envelope_powers", np.int32, (SIZE_CLASS_COUNT,)),  # in 1/64; see `compute_step_shape`
    ("step_curves", np.int32, (SIZE_CLASS_COUNT, BAND_COUNT)),
    ("step_growth", np.float32, ()),  # see `expand_magnitudes`
)

BLOCK = make_record_dtype(
    ("envelope", np.int32, BAND_COUNT),
    ("step_shape", np.int32, BAND_COUNT),  # log step^2, without the gain
    ("level_delta", np.int32, BAND_COUNT),  # change of the log level since the previous block
    ("priors", np.float32, BAND_COUNT),  # mean of the entropy model's priors in each band
    ("start", np.int64),  # in the state's buffers
    ("size", np.int64),
    ("overlap", np.int64),  # with the previous block
    ("gain", np.int64),
    ("level", np.int64),  # log ratio of signal to step, without the envelope's contribution
    ("coded_bandwidth", np.int64),  # sixteenths of the spectrum that are coded
    ("noise_offset", np.int64),  # in RANDOM_SIGNS
)


@kernel
def get_size_class(size: int) -> int:
    """0 for 64 samples up to 4 for 1024."""
    return (size > 64) + (size > 128) + (size > 256) + (size > 512)


@kernel
def get_min_block_size(state: Record) -> int:
    return 64 if state.frame_count == 1 else 128


@kernel
def get_mdct_offset_samples(state: Record) -> int:
    """The offset of the first regular block from the packet's start."""
    return int(state.frame_count * FRAME_SAMPLES // 4)


@kernel
def compute_step_shape(block: Record, tables: Record, state: Record) -> None:
    """Set `block.envelope` from the frames that the block covers, and `block.step_shape` from
    that."""
    first_frame = (
        max(block.start - HISTORY_SAMPLES - get_mdct_offset_samples(state), 0) // FRAME_SAMPLES
    )
    compute_log_envelope(
        block.envelope, tables, state, first_frame, max(block.size // FRAME_SAMPLES, 1)
    )
    size_class = get_size_class(block.size)
    power, curve = tables.envelope_powers[size_class], tables.step_curves[size_class]
    for band in range(BAND_COUNT):
        block.step_shape[band] = (block.envelope[band] * power >> 6) + curve[band]


@kernel
def expand_magnitudes(tables: Record, values: Lanes) -> Lanes:
    """Expand `values`, in quantiser steps. Large values are spaced further apart, since a peak
    masks more noise."""
    return values * (1 + tables.step_growth * abs(values))


@kernel
def predict_log_energies(block: Record, first_band: int) -> Lanes:
    """log2 (coefficient / step)^2 in 1 / LOG2_SCALE, as the envelope and the level predict it, for
    16 bands from `first_band`. The values are integers, which float32 holds exactly."""
    envelope, step_shape = load(block.envelope, first_band), load(block.step_shape, first_band)
    return envelope - step_shape + GAIN_UNIT * block.level


@kernel
def predict_log_energy(block: Record, band: int) -> int:
    """The element of `predict_log_energies` for one `band`."""
    return int(predict_log_energies(block, band & -LANES)[band & (LANES - 1)])


@kernel
def repeat_values(values: Floats, filled: int, count: int) -> None:
    """Repeat each of the first `filled` values in place until there are `count`."""
    while filled < count:
        for n in range(filled - LANES, -1, -LANES):
            x = load(values, n)
            store(values, 2 * n, interleave_lanes(x, x))
            store(
                values,
                2 * n + LANES,
                reverse_lanes(interleave_lanes(reverse_lanes(x), reverse_lanes(x))),
            )
        filled *= 2


@kernel
def expand_bands(values: Floats, count: int) -> None:
    """Expand `values` in place from one per band to `count`, one per coefficient."""
    repeat_values(values, BAND_COUNT, count)


@kernel
def compute_step_sizes(steps: Floats, block: Record, power: float) -> None:
    """Write each coefficient's step size to `steps`, raised to `power`, which is 1 or -1."""
    for band in range(0, BAND_COUNT, LANES):
        logs = load(block.step_shape, band) + GAIN_UNIT * block.gain
        store(steps, band, exp2(logs * (power / 2 / LOG2_SCALE)))
    expand_bands(steps, block.size)
