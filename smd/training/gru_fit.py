"""Fits the network of `smd.gru.network` with JAX and Optax. Only training imports this."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.random import Generator

from smd.dsp.jit import Floats
from smd.gru.network import (
    FAST_SIZE,
    HIDDEN_SIZE,
    LAYER_SHAPES,
    MAX_WEIGHT,
    OUTPUT_COUNT,
    SLOW_FRAMES,
    SLOW_SIZE,
    WEIGHT_STEP,
)
from smd.training.dataset import ProgressCallback
from smd.training.replay_buffer import STREAM_COUNT, Batch

# With asynchronous dispatch, each step remaps its scratch memory and takes 50% longer.
jax.config.update("jax_cpu_enable_async_dispatch", False)  # type: ignore[no-untyped-call]

_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.03

type Layers = dict[str, tuple[jax.Array, jax.Array]]  # weights and biases
# The fast GRU's state, the slow GRU's, and its context.
type State = tuple[jax.Array, jax.Array, jax.Array]


def initialise_layers(rng: Generator) -> Layers:
    layers = {}
    for name, (rows, width) in LAYER_SHAPES.items():
        biases = np.zeros(width)
        if name.endswith("_state"):  # update gate time constants from one step to about twenty
            biases[rows : 2 * rows] = np.linspace(-1, 3, rows)
        weights = rng.normal(0, 0.7 / np.sqrt(rows), (rows, width))
        layers[name] = jnp.asarray(weights, jnp.float32), jnp.asarray(biases, jnp.float32)
    return layers


def initialise_state(stream_count: int) -> State:
    return (
        jnp.zeros((stream_count, FAST_SIZE)),
        jnp.zeros((stream_count, SLOW_SIZE)),
        jnp.zeros((stream_count, HIDDEN_SIZE)),
    )


def export_arrays(layers: Layers) -> dict[str, Floats]:
    """Return the model file's matrices (weights, then a bias row), quantised to WEIGHT_STEP."""
    stacked = {name: np.vstack(layer) for name, layer in layers.items()}
    return {name: np.round(matrix / WEIGHT_STEP) * WEIGHT_STEP for name, matrix in stacked.items()}


def apply_affine(layer: tuple[jax.Array, jax.Array], inputs: jax.Array) -> jax.Array:
    return inputs @ layer[0] + layer[1]


def _run_gru(layers: Layers, name: str, state: jax.Array, inputs: jax.Array) -> jax.Array:
    def run_step(state: jax.Array, input_projection: jax.Array) -> tuple[jax.Array, jax.Array]:
        input_gates = jnp.split(input_projection, 3, axis=-1)
        state_gates = jnp.split(apply_affine(layers[f"{name}_state"], state), 3, axis=-1)
        reset, update = (
            0.5 + 0.5 * jnp.tanh(0.5 * (input_gates[gate] + state_gates[gate])) for gate in (0, 1)
        )
        candidate = jnp.tanh(input_gates[2] + reset * state_gates[2])
        state = candidate + update * (state - candidate)
        return state, state

    return jax.lax.scan(run_step, state, apply_affine(layers[f"{name}_input"], inputs))[1]


def compute_logits(layers: Layers, state: State, inputs: jax.Array) -> tuple[jax.Array, State]:
    """Return the logits and the new state. `inputs` is (frames, streams, features), and the frame
    count is a multiple of SLOW_FRAMES."""
    embedding = jax.nn.relu(apply_affine(layers["embedding"], inputs))
    fast = _run_gru(layers, "fast", state[0], embedding)
    means = embedding.reshape(-1, SLOW_FRAMES, *embedding.shape[1:]).mean(axis=1)
    pooled = jnp.concatenate([means, fast[SLOW_FRAMES - 1 :: SLOW_FRAMES]], axis=-1)
    slow = _run_gru(layers, "slow", state[1], pooled)
    contexts = jnp.concatenate([state[2][None], apply_affine(layers["hidden_slow"], slow)])
    latest = jnp.repeat(contexts, SLOW_FRAMES, axis=0)[1 : 1 + len(inputs)]
    hidden = jax.nn.relu(apply_affine(layers["hidden_fast"], fast) + latest)
    return apply_affine(layers["output"], hidden)[..., :OUTPUT_COUNT], (
        fast[-1],
        slow[-1],
        contexts[-1],
    )


def _compute_loss(layers: Layers, state: State, batch: Batch) -> tuple[jax.Array, State]:
    inputs, targets, is_start = batch
    state = jax.tree.map(lambda part: jnp.where(is_start[:, None], 0, part), state)
    logits, state = compute_logits(layers, state, jnp.asarray(inputs, jnp.float32))
    return optax.softmax_cross_entropy(logits, targets.astype(jnp.float32)).mean(), state


def create_optimiser(steps: int, learning_rate: float, weight_decay: float) -> Any:
    schedule = optax.join_schedules(
        [
            optax.linear_schedule(0, learning_rate, steps // 50 + 1),
            optax.linear_schedule(learning_rate, 0, steps - steps // 3),
        ],
        [steps // 3],
    )
    return optax.chain(
        optax.clip_by_global_norm(1), optax.contrib.muon(schedule, weight_decay=weight_decay)
    )


def apply_gradients(
    optimiser: Any, layers: Layers, optimiser_state: Any, gradients: Layers
) -> tuple[Layers, Any]:
    updates, optimiser_state = optimiser.update(gradients, optimiser_state, layers)
    layers = optax.apply_updates(layers, updates)
    return jax.tree.map(lambda w: w.clip(-MAX_WEIGHT, MAX_WEIGHT), layers), optimiser_state


def fit_network(
    batches: Iterator[Batch], steps: int, rng: Generator, advance: ProgressCallback
) -> dict[str, Floats]:
    """Truncated back-propagation through time: each stream's state carries over between batches."""
    optimiser = create_optimiser(steps, _LEARNING_RATE, _WEIGHT_DECAY)

    @jax.jit
    def run_step(layers: Layers, optimiser_state: Any, state: State, batch: Batch) -> Any:
        gradients, state = jax.grad(_compute_loss, has_aux=True)(layers, state, batch)
        return *apply_gradients(optimiser, layers, optimiser_state, gradients), state

    layers, state = initialise_layers(rng), initialise_state(STREAM_COUNT)
    optimiser_state = optimiser.init(layers)
    for batch in batches:
        layers, optimiser_state, state = run_step(layers, optimiser_state, state, batch)
        advance(1 / steps)
    return export_arrays(layers)
