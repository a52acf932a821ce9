"""Trains the MDCT's noise filling network.

The decoder's output is linear in the network's outputs, so the source spectra are computed once,
and only the mixing and the inverse transform are differentiated.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft

from codec.bitstream.framing import MDCT
from codec.core.envelope.spectrum import BAND_COUNT
from codec.core.mdct.block import compute_step_sizes
from codec.core.mdct.fill_network import (
    CODED_WEIGHT,
    FILL_NETWORK,
    INPUT_VALUES,
    NOISE_SOURCE,
    SOURCE_COUNT,
    SOURCE_STRIDE,
    SOURCE_VALUES,
    compute_fill_features,
    gather_sources,
)
from codec.core.mdct.noise_fill import compute_fill_amplitudes
from codec.core.mdct.transform import fold_boundary
from codec.core.state import HISTORY_SAMPLES
from codec.encoder.packet_encoder import PacketEncoder
from codec.encoder.trial import RESULT_SLOT
from codec.training.dataset import apply_pre_emphasis, iterate_packets
from codec.training.entropy_model import get_coded_blocks
from codec.training.gradient_descent import Layers, initialise_layers, run_gradient_descent
from codec.training.perceptual_loss import (
    MUSIC_LOSS_WEIGHTS,
    compute_perceptual_losses,
    compute_speech_band_power,
)
from smd.dsp.jit import Floats, Records, kernel
from smd.dsp.lanes import LANES
from smd.dsp.memory import alloc_floats
from smd.inputs import SEGMENT_SAMPLES

_EXAMPLE_SAMPLES, _MAX_BLOCKS, _EDGE_SAMPLES = 8 * SEGMENT_SAMPLES, 64, 256
_BLOCK_SIZES = (64, 128, 256, 512, 1024)


class Example(NamedTuple):
    inputs: Any  # (blocks * BAND_COUNT, features)
    sources: Any  # (coefficients, SOURCE_COUNT), scaled for a network output of 1
    band_indices: Any  # each coefficient's row in `inputs`
    block_sizes: Any  # the size of each coefficient's block
    mirror_indices: Any  # each sample's aliasing partner in the overlap
    unfold_weights: Any  # (2, samples): the weights of the sample and of its partner
    synthesis: Any
    reference: Any
    speech_band_power: Any


@kernel
def _record_block(
    inputs: Floats, out: Floats, states: Records, blocks: Records, values: np.ndarray
) -> None:
    """For blocks[0], write the network's features to `inputs` and its sources to `out`."""
    block, sources, amplitudes = blocks[0], alloc_floats(SOURCE_VALUES), alloc_floats(BAND_COUNT)
    steps = alloc_floats(SEGMENT_SAMPLES)
    compute_step_sizes(steps, block, 1.0)
    compute_fill_amplitudes(amplitudes, states[RESULT_SLOT + MDCT], block)
    depth = gather_sources(sources, values[block.start :], block.size, block.noise_offset)
    compute_fill_features(inputs, amplitudes, sources, depth, blocks)
    for k in range(block.size):
        for source in range(SOURCE_COUNT):
            scale = (
                CODED_WEIGHT
                if source < NOISE_SOURCE
                else 2 * amplitudes[k * BAND_COUNT // block.size]
            )
            out[k, source] = scale * steps[k] * sources[LANES + source * SOURCE_STRIDE + k]


def _build_example(
    blocks: list[Any], synthesis: Floats, reference: Floats, speech_band_power: float
) -> Example:
    inputs, sources, overlaps = zip(*blocks, strict=True)
    sizes = np.array([len(each) for each in sources])
    band_indices = [
        n * BAND_COUNT + np.arange(size) * BAND_COUNT // size for n, size in enumerate(sizes)
    ]
    mirror_indices = np.arange(_EXAMPLE_SAMPLES)
    ones = np.ones(_EXAMPLE_SAMPLES, "f")
    sides = np.ones(_EXAMPLE_SAMPLES, "f")
    for boundary, overlap in zip(np.cumsum(sizes)[:-1], overlaps[1:], strict=True):
        span = slice(boundary - overlap // 2, boundary + overlap // 2)
        mirror_indices[span], sides[span.start : boundary] = mirror_indices[span][::-1], -1
    signs = sides.copy()
    for boundary, overlap in zip(np.cumsum(sizes)[:-1], overlaps[1:], strict=True):
        fold_boundary(ones, boundary, overlap, -1)
        fold_boundary(signs, boundary, overlap, -1)
    return Example(
        np.pad(np.vstack(inputs), ((0, (_MAX_BLOCKS - len(sizes)) * BAND_COUNT), (0, 0))).astype(
            "e"
        ),
        np.vstack(sources),
        np.concatenate(band_indices).astype(np.int16),
        sizes.repeat(sizes).astype(np.int16),
        mirror_indices.astype(np.int16),
        np.array([ones + sides * signs, ones - sides * signs]) / 2,
        synthesis,
        reference,
        speech_band_power,
    )


def collect_examples(encoder: PacketEncoder, samples: Floats) -> list[Example]:
    """Encode `samples` with `encoder`, which is forced to the MDCT, and return the examples."""
    core = encoder.encoders["core"][0]
    packet_samples = encoder.packet_samples
    emphasised = apply_pre_emphasis(samples)
    packets, syntheses, references = [], [], []
    for _ in iterate_packets(encoder, samples):
        blocks, packet_blocks = get_coded_blocks(encoder), []
        for n in np.flatnonzero(blocks["start"] > HISTORY_SAMPLES):  # skips a transition block
            inputs = np.zeros(INPUT_VALUES, "f")
            sources = np.zeros((blocks["size"][n], SOURCE_COUNT), "f")
            _record_block(inputs, sources, encoder.states, blocks[n:], core["workspace"]["values"])
            packet_blocks.append(
                (inputs.reshape(-1, BAND_COUNT).T, sources, int(blocks["overlap"][n]))
            )
        packets.append(packet_blocks)
        syntheses.append(
            encoder.states["synthesis"][RESULT_SLOT + MDCT, HISTORY_SAMPLES:][
                :packet_samples
            ].copy()
        )
        references.append(core["input"]["signal"][HISTORY_SAMPLES:][:packet_samples].copy())
    synthesis, reference = (
        np.concatenate(each)[packet_samples // 4 :] for each in (syntheses, references)
    )
    speech_band_power = float(compute_speech_band_power(emphasised[None])[0])
    packets_per_example = _EXAMPLE_SAMPLES // packet_samples
    examples = []
    for first in range(1, len(packets) - packets_per_example - 1, packets_per_example):
        example_blocks = [
            block for packet in packets[first : first + packets_per_example] for block in packet
        ]
        span = slice(first * packet_samples, first * packet_samples + _EXAMPLE_SAMPLES)
        if len(example_blocks) <= _MAX_BLOCKS:
            examples.append(
                _build_example(example_blocks, synthesis[span], reference[span], speech_band_power)
            )
    return examples


def synthesise_batch(layers: Layers, batch: Example) -> Any:
    """Return the decoder's pre-emphasised output, of shape (batch, samples)."""
    x = jax.nn.soft_sign(batch.inputs.astype("f") @ layers["fill_first"].T)
    for name in "fill_second", "fill_third":
        x = jax.nn.soft_sign(x @ layers[name][:, :-1].T + layers[name][:, -1])
    weights = jnp.take_along_axis(x, batch.band_indices[..., None], 1)
    spectrum = (weights * batch.sources).sum(2) + 0.5 * batch.sources[..., NOISE_SOURCE]
    folded = sum(
        (
            jnp.where(batch.block_sizes == size, spectrum, 0).reshape(-1, size)
            @ scipy.fft.dst(np.eye(size, dtype="f"), 4, norm="ortho")
        ).reshape(spectrum.shape)
        for size in _BLOCK_SIZES
    )
    mirrored = jnp.take_along_axis(folded, batch.mirror_indices, 1)
    return (
        batch.synthesis
        + batch.unfold_weights[:, 0] * folded
        + batch.unfold_weights[:, 1] * mirrored
    )


def _compute_loss(layers: Layers, batch: Example) -> Any:
    reference, output = (
        x[:, _EDGE_SAMPLES:-_EDGE_SAMPLES]
        for x in (batch.reference, synthesise_batch(layers, batch))
    )
    return MUSIC_LOSS_WEIGHTS @ jnp.sqrt(
        compute_perceptual_losses(reference, output, batch.speech_band_power) + 0.05
    ).mean(1)


def fit_noise_fill(examples: list[Example], steps: int, rng: np.random.Generator) -> Layers:
    # The small output gain starts the training from unshaped noise filling.
    layers = initialise_layers(FILL_NETWORK, (1.5, 1.5, 0.1), 1, rng)
    layers = run_gradient_descent(
        _compute_loss, layers, examples, batch_size=6, steps=steps, learning_rate=0.015, rng=rng
    )
    return {name: np.asarray(layer, np.float16) for name, layer in layers.items()}
