"""The AdamW training loop shared by the core's three networks."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import optax
from rich.progress import track

type Layers = dict[str, Any]


def run_gradient_descent(
    compute_loss: Callable[[Layers, Any], Any],
    layers: Layers,
    examples: Sequence[Any],
    *,
    batch_size: int,
    steps: int,
    learning_rate: float,
    rng: np.random.Generator,
) -> Layers:
    """Return the trained `layers`.

    `examples` are named tuples of arrays. `compute_loss` receives one such tuple, whose arrays are
    stacked along a new batch axis.
    """
    optimiser = optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.adamw(optax.cosine_decay_schedule(learning_rate, steps), weight_decay=0.01),
    )

    @jax.jit
    def run_step(layers: Layers, optimiser_state: Any, batch: Any) -> tuple[Layers, Any]:
        updates, optimiser_state = optimiser.update(
            jax.grad(compute_loss)(layers, batch), optimiser_state, layers
        )
        return optax.apply_updates(layers, updates), optimiser_state

    optimiser_state = optimiser.init(layers)
    for _ in track(range(steps), "gradient descent"):
        batch_examples = [examples[n] for n in rng.integers(len(examples), size=batch_size)]
        batch = type(batch_examples[0])(*map(np.stack, zip(*batch_examples, strict=True)))
        layers, optimiser_state = jax.device_get(run_step(layers, optimiser_state, batch))
    return layers


def initialise_layers(
    network: Sequence[Any], gains: Sequence[float], input_axis: int, rng: np.random.Generator
) -> Layers:
    """Draw weights with deviation gain / sqrt(fan-in) for each (name, type, shape) of `network`."""
    return {
        name: rng.normal(0, gain / shape[input_axis] ** 0.5, shape).astype(np.float32)
        for (name, _, shape), gain in zip(network, gains, strict=True)
    }
