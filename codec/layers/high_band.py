"""The high-band layer: upsamples the mid and the side from 16 to 48 kHz and adds their high
band."""

import numpy as np

from codec.bitstream.framing import HIGH_RATE_FACTOR
from codec.layers.layer import CROSSOVER_BIN, HIGH_SAMPLES, IN_PHASE, LOW_SAMPLES, MAX_BINS
from codec.layers.synthesis import SYNTHESIS_STATE, add_prediction, render_channel, update_layer_plc
from codec.layers.transform import apply_forward_mdct, apply_inverse_mdct
from smd.dsp.jit import Floats, Record, kernel
from smd.dsp.memory import alloc_floats
from smd.dsp.records import make_record_dtype
from smd.dsp.vectors import fill_array
from smd.inputs import SEGMENT_SAMPLES

# Keeps the amplitude through orthonormal transforms.
_UPSAMPLING_GAIN = HIGH_RATE_FACTOR**0.5

HIGH_BAND_STATE = make_record_dtype(
    ("low_band", np.float32, (2, LOW_SAMPLES)),  # the mid and the side
    ("full_band", np.float32, (2, HIGH_SAMPLES)),
    ("synthesis_state", SYNTHESIS_STATE),
)


@kernel
def _analyse_low_band(spectra: Floats, low_band: Floats, layer: Record) -> None:
    """Write the MDCT of `low_band` to `spectra`, scaled for 48 kHz and zeroed from the crossover
    up."""
    apply_forward_mdct(spectra, low_band, layer, 1, False)
    for block in layer.blocks[1 : layer.block_end]:
        spectrum = spectra[HIGH_RATE_FACTOR * block.offset :][: block.size]
        for k in range(block.size):
            spectrum[k] *= np.float32(_UPSAMPLING_GAIN) * (
                k < CROSSOVER_BIN * block.size // SEGMENT_SAMPLES
            )


@kernel
def render_high_band(state: Record, layer: Record) -> None:
    """Synthesise a packet into `state.full_band` from `state.low_band`, which ends with the latest
    packet."""
    mid, side, noise_shapes = alloc_floats(MAX_BINS), alloc_floats(MAX_BINS), alloc_floats(MAX_BINS)
    fill_array(noise_shapes, 1.0)
    update_layer_plc(state.synthesis_state, layer)
    _analyse_low_band(mid, state.low_band[0], layer)
    render_channel(mid, noise_shapes, layer, state.synthesis_state, 0)
    apply_inverse_mdct(state.full_band[0], mid, layer, HIGH_RATE_FACTOR)
    if layer.channel_count == 2:
        _analyse_low_band(side, state.low_band[1], layer)
        render_channel(side, noise_shapes, layer, state.synthesis_state, 1)
        add_prediction(side, mid, layer, 1, IN_PHASE)
        apply_inverse_mdct(state.full_band[1], side, layer, HIGH_RATE_FACTOR)
