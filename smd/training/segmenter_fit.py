"""Fits the network of `smd.segmenter.network` with JAX and Optax. Only training imports this."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.random import Generator

from smd.dsp.jit import Floats
from smd.model_file import Model
from smd.segmenter import LABELS
from smd.segmenter.network import DILATIONS, LAYER_SHAPES, OUTPUT_COUNT
from smd.training.dataset import ProgressCallback
from smd.training.gru_fit import (
    Layers,
    apply_affine,
    apply_gradients,
    create_optimiser,
    export_arrays,
)

_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.15

# Inputs (broadcasts, steps, features); dropout scales (broadcasts, features); a label per 64 ms;
# and a mask (broadcasts, steps) that is 0 after a broadcast's end.
type Batch = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def initialise_layers(rng: Generator) -> Layers:
    return {
        name: (jnp.asarray(rng.normal(0, 0.5 / np.sqrt(shape[0]), shape), "f"), jnp.zeros(shape[1]))
        for name, shape in LAYER_SHAPES.items()
    }


def compute_logits(layers: Layers, inputs: jax.Array, mask: jax.Array) -> jax.Array:
    """Return logits of shape (broadcasts, 64 ms segments, labels)."""
    state, step_count = apply_affine(layers["embedding"], inputs), inputs.shape[1]
    for name, dilation in DILATIONS.items():
        scale = mask[..., None] * jax.lax.rsqrt((state**2).mean(-1, keepdims=True) + 1e-3)
        padded = jnp.pad(scale * state, ((0, 0), (dilation, dilation), (0, 0)))
        taps = jnp.concatenate(
            [padded[:, offset : offset + step_count] for offset in (0, dilation, 2 * dilation)], -1
        )
        state += jax.nn.relu(apply_affine(layers[name], taps))
    return apply_affine(layers["output"], state)[..., :OUTPUT_COUNT].reshape(
        len(inputs), -1, len(LABELS)
    )


def _compute_loss(layers: Layers, batch: Batch) -> jax.Array:
    inputs, dropout_scales, labels, mask = map(jnp.asarray, batch)
    logits = compute_logits(layers, inputs.astype(jnp.float32) * dropout_scales[:, None], mask)
    losses = optax.softmax_cross_entropy(logits, jax.nn.one_hot(labels, len(LABELS)))
    return jnp.asarray((losses.reshape(*mask.shape, -1) * mask[..., None]).mean())


def fit_network(
    batches: Iterator[Batch],
    steps: int,
    rng: Generator,
    advance: ProgressCallback,
    initial_model: Model | None,
) -> dict[str, Floats]:
    """With `initial_model`, fine-tune its weights at an eighth of the learning rate."""
    layers, learning_rate = initialise_layers(rng), _LEARNING_RATE
    if initial_model:
        layers = {
            n: (jnp.asarray(m[:-1]), jnp.asarray(m[-1])) for n, m in initial_model.arrays.items()
        }
        learning_rate /= 8
    optimiser = create_optimiser(steps, learning_rate, _WEIGHT_DECAY)

    @jax.jit
    def run_step(layers: Layers, optimiser_state: Any, batch: Batch) -> Any:
        return apply_gradients(
            optimiser, layers, optimiser_state, jax.grad(_compute_loss)(layers, batch)
        )

    optimiser_state = optimiser.init(layers)
    for batch in batches:
        layers, optimiser_state = run_step(layers, optimiser_state, batch)
        advance(1 / steps)
    return export_arrays(layers)
