"""Removes the DC offset that a record's waveforms retain for the coder early in a stream."""

from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.lanes import LANE_INDICES, LANES, exp2, log2, splat
from smd.dsp.memory import copy_array, load, store
from smd.inputs import FRAME_SAMPLES, LOOKAHEAD_SAMPLES, PRE_EMPHASIS


@kernel
def copy_without_dc(out: Floats, frame: Record, start: int, is_emphasised: bool) -> None:
    """Copy len(out) samples from index `start`, minus the decaying offset in `frame.offset`.

    The source is `frame.emphasised` if `is_emphasised`, and otherwise `frame.samples`.
    """
    copy_array(
        out, (frame.emphasised if is_emphasised else frame.samples)[start : start + len(out)]
    )
    if frame.offset[0] * frame.offset[1] > 0:
        log2_decay = log2(splat(frame.offset[1] / frame.offset[0])) * (1 / (FRAME_SAMPLES - 1))
        amplitude = splat(frame.offset[0])
        if not is_emphasised:
            amplitude = amplitude / (1 - PRE_EMPHASIS * exp2(-log2_decay))
        for n in range(0, len(out), LANES):
            elapsed_samples = load(LANE_INDICES, 0) + (start + n - LOOKAHEAD_SAMPLES)
            store(out, n, load(out, n) - amplitude * exp2(log2_decay * elapsed_samples))
