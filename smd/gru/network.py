"""The recurrent network: a fast GRU that steps every frame and a slow one every fourth.

    inputs -> embedding -> fast GRU ---------------> hidden -> class probabilities
                  |            |                        |
                  +-- mean of 4 frames --> slow GRU ----+

Each layer is a matrix with a row per input and a last row of biases, stored as int16 to reduce
cache misses. Loading and converting a weight takes longer than multiplying by it, so the
feed-forward layers process several frames at once. Each sum still runs in the same order, so
the results do not depend on how the frames are grouped.
"""

import numpy as np
from numba.core.codegen import get_host_cpu_features

from smd.dsp.jit import Floats, Record, Records, kernel
from smd.dsp.lanes import LANE_INDICES, LANES, Lanes, exp2, reduce_argmax, reduce_sum, splat
from smd.dsp.memory import alloc_floats, copy_array, load, store
from smd.dsp.records import aligned_zeros, make_record_dtype
from smd.dsp.vectors import add_scaled, apply_fir, fill_array
from smd.gru.features import INPUT_COUNT

# Speech over music has two outputs, so that their ratio can tell which of the two is louder.
SPEECH, MUSIC, SPEECH_DOMINANT, MUSIC_DOMINANT, INACTIVE = range(5)
OUTPUT_COUNT = 5
EMBEDDING_SIZE, FAST_SIZE, SLOW_SIZE, HIDDEN_SIZE = 64, 64, 96, 64
SLOW_FRAMES = 4
BLOCK_FRAMES = 16  # the maximum per call of `run_network`
WEIGHT_STEP = 2.0**-12
MAX_WEIGHT = np.iinfo(np.int16).max * WEIGHT_STEP

LAYER_SHAPES = frozendict(
    {  # inputs and outputs; a GRU has three gates: reset, update and candidate
        "embedding": (INPUT_COUNT, EMBEDDING_SIZE),
        "fast_input": (EMBEDDING_SIZE, 3 * FAST_SIZE),
        "fast_state": (FAST_SIZE, 3 * FAST_SIZE),
        "slow_input": (EMBEDDING_SIZE + FAST_SIZE, 3 * SLOW_SIZE),
        "slow_state": (SLOW_SIZE, 3 * SLOW_SIZE),
        "hidden_fast": (FAST_SIZE, HIDDEN_SIZE),
        "hidden_slow": (SLOW_SIZE, HIDDEN_SIZE),
        "output": (HIDDEN_SIZE, LANES),  # only the first OUTPUT_COUNT columns are used
    }
)
_SLOW_STEPS = BLOCK_FRAMES // SLOW_FRAMES
_TILE = 2 * LANES  # columns that are summed together; layers are padded to a multiple of it
# Without AVX-512, a tile's accumulators spill from the registers. The results are identical.
_TILE_FITS_REGISTERS = "+avx512f" in get_host_cpu_features()
WEIGHTS = make_record_dtype(
    *(
        (name, np.int16, (rows + 1, width + -width % _TILE))
        for name, (rows, width) in LAYER_SHAPES.items()
    )
)
# Each matrix has a row per step of a block. An extra first row carries the previous state.
NETWORK_STATE = make_record_dtype(
    ("inputs", np.float32, (BLOCK_FRAMES, INPUT_COUNT)),
    ("embedding", np.float32, (BLOCK_FRAMES, EMBEDDING_SIZE)),
    ("fast_projection", np.float32, (BLOCK_FRAMES, 3 * FAST_SIZE)),
    ("fast", np.float32, (1 + BLOCK_FRAMES, FAST_SIZE)),
    (
        "pooled",
        np.float32,
        (_SLOW_STEPS + 1, EMBEDDING_SIZE + FAST_SIZE),
    ),  # last row: partial
    ("slow_projection", np.float32, (_SLOW_STEPS, 3 * SLOW_SIZE)),
    ("slow", np.float32, (1 + _SLOW_STEPS, SLOW_SIZE)),
    (
        "context",
        np.float32,
        (1 + _SLOW_STEPS, HIDDEN_SIZE),
    ),  # the slow GRU's part of the hidden layer
    ("hidden", np.float32, (BLOCK_FRAMES, HIDDEN_SIZE)),
    ("outputs", np.float32, (BLOCK_FRAMES, _TILE)),
    ("phase", np.int64),  # frames since the slow GRU's last step
)
_MAX_GATE_WIDTH = 3 * max(FAST_SIZE, SLOW_SIZE)
_LOG2_E = float(np.log2(np.e))


def pack_weights(layers: dict[str, Floats]) -> Records:
    """Quantise `layers`, whose elements are within +-MAX_WEIGHT, into one WEIGHTS record."""
    weights = aligned_zeros(1, WEIGHTS)
    for name, (_, width) in LAYER_SHAPES.items():
        weights[name][..., :width] = np.round(layers[name] / WEIGHT_STEP)
    return weights


@kernel
def _multiply_four_rows(out: Floats, inputs: Floats, layer: Floats) -> None:
    """Four rows of out = inputs @ layer."""
    width = out.shape[1]
    for n in range(0, width, _TILE if _TILE_FITS_REGISTERS else LANES):
        a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(0)
        for k in range(inputs.shape[1]):
            a, b, c, d = inputs[0, k], inputs[1, k], inputs[2, k], inputs[3, k]
            left = load(layer, k * width + n)
            a0, b0, c0, d0 = a0 + a * left, b0 + b * left, c0 + c * left, d0 + d * left
            if _TILE_FITS_REGISTERS:
                right = load(layer, k * width + n + LANES)
                a1, b1, c1, d1 = a1 + a * right, b1 + b * right, c1 + c * right, d1 + d * right
        for row, (left, right) in enumerate(((a0, a1), (b0, b1), (c0, c1), (d0, d1))):
            store(out, row * width + n, left)
            if _TILE_FITS_REGISTERS:
                store(out, row * width + n + LANES, right)


@kernel
def _add_bias(sums: Lanes, layer: Floats, column: int) -> Lanes:
    return WEIGHT_STEP * (sums + load(layer[-1], column))


@kernel
def apply_affine(out: Floats, inputs: Floats, layer: Floats) -> None:
    """out = inputs @ layer[:-1] + layer[-1], with the integer `layer` scaled by WEIGHT_STEP."""
    unrolled_rows, width = len(inputs) // 4 * 4, out.shape[1]
    for row in range(0, unrolled_rows, 4):
        _multiply_four_rows(out[row:], inputs[row:], layer)
    for row in range(unrolled_rows, len(inputs)):
        apply_fir(out[row], inputs[row], layer, 0, width)
    for row in range(len(inputs)):
        for n in range(0, width, LANES):
            store(out[row], n, _add_bias(load(out[row], n), layer, n))


@kernel
def _apply_relu(values: Floats) -> None:
    for n in range(0, values.size, LANES):
        store(values, n, max(load(values, n), 0))


@kernel
def _sigmoid(x: Lanes) -> Lanes:
    return 1 / (1 + exp2(min(-_LOG2_E * x, 40)))  # the bound keeps products out of denormals


@kernel
def _apply_recurrent_weights(out: Floats, state: Floats, layer: Floats) -> None:
    """`apply_affine` for one `state`, with six accumulators: the three gates' width allows that."""
    width = layer.shape[1]
    for n in range(0, width, 6 * LANES):
        a = b = c = d = e = f = splat(0)
        for k in range(len(state)):
            x, offset = splat(state[k]), k * width + n
            a, b = a + x * load(layer, offset), b + x * load(layer, offset + LANES)
            c, d = c + x * load(layer, offset + 2 * LANES), d + x * load(layer, offset + 3 * LANES)
            e, f = e + x * load(layer, offset + 4 * LANES), f + x * load(layer, offset + 5 * LANES)
        for part, sums in enumerate((a, b, c, d, e, f)):
            store(out, n + part * LANES, _add_bias(sums, layer, n + part * LANES))


@kernel
def _run_gru(states: Floats, projections: Floats, layer: Floats) -> None:
    """Cho et al.'s GRU, with the reset gate applied after the recurrent product.

    `projections[n]` is the input's contribution to the three gates, and yields `states[n + 1]`.
    """
    size, recurrent = states.shape[1], alloc_floats(_MAX_GATE_WIDTH)
    for step in range(len(projections)):
        projection, state = projections[step], states[step]
        _apply_recurrent_weights(recurrent, state, layer)
        for n in range(0, size, LANES):
            reset = _sigmoid(load(projection, n) + load(recurrent, n))
            update = _sigmoid(load(projection, size + n) + load(recurrent, size + n))
            activation = load(projection, 2 * size + n) + reset * load(recurrent, 2 * size + n)
            candidate = 2 * _sigmoid(2 * activation) - 1
            store(states[step + 1], n, candidate + update * (load(state, n) - candidate))


@kernel
def _run_slow_path(weights: Record, state: Record, frame_count: int) -> None:
    """Pool `frame_count` frames, and add a row of `state.context` per completed group of four."""
    step_count = (state.phase + frame_count) // SLOW_FRAMES
    for n in range(frame_count):
        step, phase = divmod(state.phase + n, SLOW_FRAMES)
        if phase == 0:
            fill_array(state.pooled[step], 0.0)
        add_scaled(state.pooled[step][:EMBEDDING_SIZE], 1 / SLOW_FRAMES, state.embedding[n])
        copy_array(state.pooled[step][EMBEDDING_SIZE:], state.fast[n + 1])
    apply_affine(state.slow_projection, state.pooled[:step_count], weights.slow_input)
    _run_gru(state.slow, state.slow_projection[:step_count], weights.slow_state)
    apply_affine(state.context[1:], state.slow[1 : 1 + step_count], weights.hidden_slow)


@kernel
def _apply_softmax(outputs: Floats) -> None:
    is_used = load(LANE_INDICES, 0) < OUTPUT_COUNT
    logits = load(outputs, 0) * is_used - 1e30 * (1 - is_used)
    exponentials = exp2(max(_LOG2_E * (logits - logits[reduce_argmax(logits)]), -60)) * is_used
    store(outputs, 0, exponentials / reduce_sum(exponentials))


@kernel
def run_network(weights: Record, state: Record, frame_count: int) -> None:
    """Map state.inputs[:frame_count] to probabilities in state.outputs[:, :OUTPUT_COUNT]."""
    embedding, hidden = state.embedding[:frame_count], state.hidden[:frame_count]
    apply_affine(embedding, state.inputs[:frame_count], weights.embedding)
    _apply_relu(embedding)
    apply_affine(state.fast_projection, embedding, weights.fast_input)
    _run_gru(state.fast, state.fast_projection[:frame_count], weights.fast_state)
    _run_slow_path(weights, state, frame_count)
    apply_affine(hidden, state.fast[1 : 1 + frame_count], weights.hidden_fast)
    for n in range(frame_count):
        add_scaled(hidden[n], 1.0, state.context[(state.phase + n + 1) // SLOW_FRAMES])
    _apply_relu(hidden)
    apply_affine(state.outputs, hidden, weights.output)
    for n in range(frame_count):
        _apply_softmax(state.outputs[n])
    step_count, state.phase = divmod(state.phase + frame_count, SLOW_FRAMES)
    copy_array(state.fast[0], state.fast[frame_count])
    copy_array(state.pooled[0], state.pooled[step_count])
    copy_array(state.slow[0], state.slow[step_count])
    copy_array(state.context[0], state.context[step_count])
