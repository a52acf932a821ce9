"""Trains the network that predicts MDCT coefficient magnitudes, and quantises it to integers.

The CDFs are estimated afterwards, so a surrogate network replaces them during training.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from codec.bitstream import core_cdfs
from codec.core.mdct.entropy_model import (
    BATCH_SIZE,
    BIAS_INPUT,
    CONTEXT_VALUES,
    HIDDEN_SCALE,
    INPUT_VALUES,
    MAX_WEIGHT,
    OUTPUT_SCALE,
    PRIOR_COUNT,
    PRIOR_NETWORK,
    PRIOR_STRIDE,
    compute_batch_inputs,
    compute_block_inputs,
    update_magnitude_history,
)
from codec.core.state import CORE_STATE, HISTORY_SAMPLES
from codec.encoder.packet_encoder import PacketEncoder
from codec.training.dataset import iterate_packets
from codec.training.gradient_descent import Layers, initialise_layers, run_gradient_descent
from codec.training.probabilities import get_coded_symbols
from smd.dsp.jit import Floats, Records, kernel
from smd.dsp.memory import alloc_floats
from smd.dsp.records import aligned_zeros

_INPUT_COUNT = INPUT_VALUES // BATCH_SIZE
_SAMPLED_FRACTION = 0.08
_SURROGATE_UNITS = 24
_CHUNK_COEFFICIENTS = 64
_INPUT_SCALE = 32  # normalises the inputs and the hidden activations to about 1


class Chunk(NamedTuple):
    """The training data of _CHUNK_COEFFICIENTS coefficients."""

    inputs: Any
    contexts: Any  # (coefficients, 2): the block size context; the neighbour and trellis context
    symbols: Any


def get_coded_blocks(encoder: PacketEncoder) -> Records:
    """Return the MDCT blocks of the last encoded packet."""
    blocks: Records = encoder.encoders["core"]["workspace"]["blocks"][0]
    ends = blocks["start"] + blocks["size"] - HISTORY_SAMPLES
    return blocks[: 1 + np.argmax(ends == encoder.packet_samples * 5 // 4)]


@kernel
def _replay_inputs(features: Floats, states: Records, blocks: Records, values: np.ndarray) -> int:
    """Write each coded coefficient's network inputs to a row of `features`; return the count."""
    state, count = states[0], 0
    inputs, context = alloc_floats(INPUT_VALUES), alloc_floats(CONTEXT_VALUES)
    for block in blocks:
        compute_block_inputs(inputs, context, state, block)
        for k in range(block.coded_bandwidth * block.size // 16):
            if k % BATCH_SIZE == 0:
                compute_batch_inputs(inputs, context, k, block.size)
            for row in range(_INPUT_COUNT):
                features[count, row] = inputs[row * BATCH_SIZE + k % BATCH_SIZE]
            count += 1
        for k in range(block.size):
            state.mdct.magnitudes[1 + k] = min(abs(values[block.start + k]), 63)
        update_magnitude_history(state, block)
        state.mdct.block_size = block.size
    return count


def collect_chunks(
    encoder: PacketEncoder, samples: Floats, rng: np.random.Generator
) -> list[Chunk]:
    """Encode `samples` with `encoder`, which is forced to the MDCT, and sample the coefficients."""
    states = aligned_zeros(1, CORE_STATE)
    features = np.zeros((2048, _INPUT_COUNT), np.float32)
    parts = []
    for _ in iterate_packets(encoder, samples):
        packet = encoder.states["packet"][0]
        values = encoder.encoders["core"]["workspace"]["values"][0]
        states["mdct"]["block_size"] *= not (packet["is_key"] or packet["is_reset"])
        inputs = features[: _replay_inputs(features, states, get_coded_blocks(encoder), values)]
        cdf_indices, symbols = get_coded_symbols(encoder)
        is_coefficient = (cdf_indices >= core_cdfs.COEFFICIENT) & (
            cdf_indices < core_cdfs.CDF_COUNT
        )
        if is_coefficient.sum() == len(inputs):  # false for a NO_DATA packet
            cdf_offsets = cdf_indices[is_coefficient] - core_cdfs.COEFFICIENT
            is_sampled = rng.random(len(inputs)) < _SAMPLED_FRACTION
            contexts = np.c_[
                cdf_offsets // (PRIOR_COUNT * PRIOR_STRIDE), cdf_offsets % PRIOR_STRIDE
            ]
            parts.append(
                (inputs[is_sampled], contexts[is_sampled], symbols[is_coefficient][is_sampled])
            )
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    ends = range(_CHUNK_COEFFICIENTS, len(columns[0]), _CHUNK_COEFFICIENTS)
    return [Chunk(*(column[end - _CHUNK_COEFFICIENTS : end] for column in columns)) for end in ends]


def _predict_magnitude(layers: Layers, inputs: Any) -> Any:
    hidden = jnp.clip(inputs / _INPUT_SCALE @ layers["prior_first"].T, 0, 511 / _INPUT_SCALE)
    return hidden @ layers["prior_second"][:-1]


def _compute_loss(layers: Layers, batch: Chunk) -> Any:
    context_embedding = (
        layers["sizes"][batch.contexts[..., 0]] + layers["neighbours"][batch.contexts[..., 1]]
    )
    hidden = jax.nn.softplus(
        _predict_magnitude(layers, batch.inputs)[..., None] * layers["priors"] + context_embedding
    )
    logits = hidden @ layers["symbols"] + layers["symbols_bias"]
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch.symbols).mean()


def fit_entropy_model(chunks: list[Chunk], steps: int, rng: np.random.Generator) -> Layers:
    layers = initialise_layers(PRIOR_NETWORK, (0.7, 1.0), -1, rng)
    shapes = {"sizes": (3,), "neighbours": (PRIOR_STRIDE,), "priors": ()}
    layers |= {
        name: rng.normal(0, 0.5, (*shape, _SURROGATE_UNITS)) for name, shape in shapes.items()
    }
    layers |= {
        "symbols": rng.normal(0, 0.1, (_SURROGATE_UNITS, 16)),
        "symbols_bias": -np.arange(16) / 2,
    }
    layers = run_gradient_descent(
        _compute_loss, layers, chunks, batch_size=32, steps=steps, learning_rate=0.02, rng=rng
    )

    # Map the predictions onto the range of prior indices, in order of increasing magnitude.
    inputs, _, symbols = map(np.concatenate, zip(*chunks[:: 1 + len(chunks) // 3000], strict=True))
    predictions = np.asarray(_predict_magnitude(layers, inputs))
    sign = np.sign(np.cov(predictions, symbols)[0, 1])
    low, high = np.percentile(sign * predictions, (0.1, 99.98))
    weights = sign * layers["prior_second"][:-1] / _INPUT_SCALE
    second = np.r_[weights, -low / BIAS_INPUT] * PRIOR_COUNT / (high - low) / OUTPUT_SCALE
    first = np.clip(layers["prior_first"] / HIDDEN_SCALE, -MAX_WEIGHT, MAX_WEIGHT)
    second = np.clip(second, -MAX_WEIGHT, MAX_WEIGHT)
    return {
        "prior_first": np.round(first).astype(np.int16),
        "prior_second": np.round(second).astype(np.int16),
    }
