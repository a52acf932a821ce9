"""The stereo layer: the second channel below the crossover, from a prediction and a residual.

With the downmix weight w of `codec.analysis.downmix`, the core codes main = mid + w * side, and
this layer codes secondary = (1 + |w|) * side - w * main. Nearly always w is 0, and these are the
mid and the side.
"""

import numpy as np

from codec.bitstream import accounting, layer_cdfs
from codec.bitstream.range_coder import code_bits, code_symbol, set_bit_category
from codec.layers.downmix_ramp import BLOCKS_PER_S, interpolate_weights
from codec.layers.layer import IN_PHASE, LOW_SAMPLES, MAX_BINS, QUADRATURE, has_fixed_overlap
from codec.layers.synthesis import SYNTHESIS_STATE, add_prediction, render_channel, update_layer_plc
from codec.layers.transform import apply_forward_mdct, apply_inverse_mdct, unfold_end
from smd.dsp.jit import Floats, Ints, Record, kernel
from smd.dsp.lanes import LANES, sqrt
from smd.dsp.memory import alloc_floats, copy_array, load, store
from smd.dsp.records import make_record_dtype
from smd.inputs import RATE_HZ, SEGMENT_SAMPLES

DOWNMIX_BLOCK_SAMPLES = RATE_HZ // BLOCKS_PER_S
DOWNMIX_WEIGHT_COUNT = 2 * SEGMENT_SAMPLES // DOWNMIX_BLOCK_SAMPLES  # each block's start and end
_TIME_VARYING = 3

STEREO_STATE = make_record_dtype(
    ("main", np.float32, LOW_SAMPLES),
    ("secondary", np.float32, LOW_SAMPLES),
    ("downmix_ramp", np.float32, LOW_SAMPLES),
    ("downmix_weights", np.int32, DOWNMIX_WEIGHT_COUNT),
    ("synthesis_state", SYNTHESIS_STATE),
)


@kernel
def code_downmix_weights(coder: Record, tables: Record, weights: Ints) -> None:
    """Write or read `weights`: one symbol if they are all 0, +1 or -1, or else two bits for
    each."""
    set_bit_category(coder, accounting.STEREO_CATEGORY)
    pattern = weights[0] % 3
    for weight in weights:
        pattern = pattern if weight == weights[0] else _TIME_VARYING
    pattern = code_symbol(coder, tables, layer_cdfs.DOWNMIX_WEIGHTS, pattern)
    for n in range(len(weights)):
        value = code_bits(coder, 2, weights[n] % 3) if pattern >= _TIME_VARYING else pattern
        weights[n] = (value + 1) % 3 - 1


@kernel
def render_stereo(mid: Floats, side: Floats, state: Record, layer: Record) -> None:
    """Write a packet of `mid` and `side` from `state.main`, which ends with the core's latest
    packet.

    If the overlap is fixed, its aliased samples are appended.
    """
    sines = alloc_floats(MAX_BINS)
    cosines = alloc_floats(MAX_BINS)
    noise_shapes = alloc_floats(MAX_BINS)
    spectra = alloc_floats(MAX_BINS)
    apply_forward_mdct(sines, state.main, layer, 1, False)
    apply_forward_mdct(cosines, state.main, layer, 1, True)
    # The noise follows the square root of the main channel's magnitudes, so reverberation of a tone
    # stays tonal.
    for block in layer.blocks[1 : layer.block_end]:
        for k in range(3 * block.offset, 3 * block.offset + block.size, LANES):
            power = load(sines, k) * load(sines, k) + load(cosines, k) * load(cosines, k)
            store(noise_shapes, k, sqrt(sqrt(power + 1e-14)))
    update_layer_plc(state.synthesis_state, layer)
    render_channel(spectra, noise_shapes, layer, state.synthesis_state, 0)
    add_prediction(spectra, sines, layer, 0, IN_PHASE)
    add_prediction(spectra, cosines, layer, 0, QUADRATURE)
    apply_inverse_mdct(state.secondary, spectra, layer, 1)
    ramp = state.downmix_ramp[: layer.max_overlap + layer.packet_samples]
    copy_array(ramp, ramp[layer.packet_samples :])
    interpolate_weights(ramp[layer.max_overlap :], state.downmix_weights, 0, RATE_HZ)
    copy_array(side, state.secondary[: layer.packet_samples])
    if has_fixed_overlap(layer):
        unfold_end(side[layer.packet_samples :], state.secondary, layer)
    for n in range(0, layer.packet_samples + layer.overlap * has_fixed_overlap(layer), LANES):
        main, weight = load(state.main, n), load(state.downmix_ramp, n)
        store(side, n, (load(side, n) + weight * main) / (1 + abs(weight)))
        store(mid, n, main - weight * load(side, n))
