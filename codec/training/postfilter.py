"""Trains the network that controls ACELP's post-filters and noise.

The decoder's output is linear in the network's outputs, so the sources are computed once, as
spectra after each subframe's synthesis filter, and only the mixing is differentiated.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft

from codec.bitstream.framing import ACELP, SUBFRAME_SAMPLES
from codec.core.acelp.postfilter import MAX_WEIGHT, POSTFILTER_NETWORK
from codec.core.acelp.postfilter_features import (
    BAND_FILTERS,
    FEATURE_COUNT,
    compute_postfilter_features,
)
from codec.core.acelp.subframe import MARGIN_SAMPLES, SOURCE_COUNT, SOURCE_SAMPLES
from codec.core.state import HISTORY_SAMPLES
from codec.encoder.packet_encoder import PacketEncoder
from codec.encoder.trial import RESULT_SLOT
from codec.training.dataset import apply_pre_emphasis, iterate_packets
from codec.training.gradient_descent import Layers, initialise_layers, run_gradient_descent
from codec.training.perceptual_loss import (
    SPEECH_LOSS_WEIGHTS,
    compute_perceptual_losses,
    compute_speech_band_power,
)
from smd.dsp.jit import Floats, Records, kernel
from smd.dsp.memory import copy_array
from smd.inputs import LP_ORDER

EXAMPLE_SUBFRAMES = 128
_FFT_SIZE = 4 * SUBFRAME_SAMPLES  # includes the synthesis filter's zero-input response
_BATCH_SIZE = 8
_SUBFRAME = np.dtype(
    [
        ("features", np.float32, FEATURE_COUNT),
        ("sources", np.float32, (SOURCE_COUNT, SOURCE_SAMPLES)),
        ("lpc", np.float32, LP_ORDER + 1),
        ("synthesis", np.float32, SUBFRAME_SAMPLES),
        ("reference", np.float32, SUBFRAME_SAMPLES),
    ]
)
_ZERO_PHASE_FILTERS = np.roll(
    np.pad(BAND_FILTERS, ((0, 0), (0, _FFT_SIZE - 2 * MARGIN_SAMPLES))), -MARGIN_SAMPLES, axis=1
)
_BAND_GAINS = np.fft.rfft(_ZERO_PHASE_FILTERS).real


class Example(NamedTuple):
    features: Any
    spectra: Any  # (subframes, SOURCE_COUNT, bins)
    synthesis: Any
    reference: Any
    speech_band_power: Any


@kernel
def _record_subframes(records: Records, encoders: Records, states: Records) -> None:
    """Fill one _SUBFRAME record per subframe of the last encoded packet."""
    core, state = encoders[0].core, states[RESULT_SLOT + ACELP]
    subframes = core.workspace.subframes[: len(records)]
    for index in range(len(records)):
        record, start = records[index], HISTORY_SAMPLES + index * SUBFRAME_SAMPLES
        copy_array(record.sources, subframes[index].sources)
        compute_postfilter_features(record.features, state, subframes, index)
        copy_array(record.lpc, subframes[index].lpc[: LP_ORDER + 1])
        copy_array(record.synthesis, state.synthesis[start : start + SUBFRAME_SAMPLES])
        copy_array(record.reference, core.input.signal[start : start + SUBFRAME_SAMPLES])


def collect_examples(encoder: PacketEncoder, samples: Floats) -> list[Example]:
    """Encode `samples` with `encoder`, which is forced to ACELP, and return the examples."""
    packets = []
    for _ in iterate_packets(encoder, samples):
        packets.append(np.zeros(encoder.packet_samples // SUBFRAME_SAMPLES, _SUBFRAME))
        _record_subframes(packets[-1], encoder.encoders, encoder.states)
    speech_band_power = float(compute_speech_band_power(apply_pre_emphasis(samples)[None])[0])
    records = np.concatenate(packets, dtype=_SUBFRAME)
    records = records[len(records) % EXAMPLE_SUBFRAMES :].reshape(-1, EXAMPLE_SUBFRAMES)
    sources = records["sources"]
    sources[..., :MARGIN_SAMPLES] = sources[..., -MARGIN_SAMPLES:] = 0
    spectra = (
        scipy.fft.rfft(sources, _FFT_SIZE) / scipy.fft.rfft(records["lpc"], _FFT_SIZE)[:, :, None]
    )
    return [
        Example(
            record["features"].copy(),
            spectrum,
            record["synthesis"].ravel(),
            record["reference"].ravel(),
            speech_band_power,
        )
        for record, spectrum in zip(records, spectra, strict=True)
    ]


def compute_mixing_weights(layers: Layers, features: Any) -> Any:
    for name, *_ in POSTFILTER_NETWORK:
        features = jax.nn.soft_sign(features @ layers[name][:-1] + layers[name][-1])
    return MAX_WEIGHT * features


def _compute_loss(layers: Layers, batch: Example) -> Any:
    weights = compute_mixing_weights(layers, batch.features).reshape(*batch.spectra.shape[:3], -1)
    gains = weights @ _BAND_GAINS
    mixed = jax.lax.complex(
        (gains * batch.spectra.real).sum(2), (gains * batch.spectra.imag).sum(2)
    )
    pieces = jnp.fft.irfft(mixed).reshape(_BATCH_SIZE, EXAMPLE_SUBFRAMES, 4, SUBFRAME_SAMPLES)
    enhancement = sum(jnp.pad(pieces[:, :, k], ((0, 0), (k, 4 - k), (0, 0))) for k in range(4))
    enhancement = jnp.reshape(enhancement, (_BATCH_SIZE, -1))[:, MARGIN_SAMPLES:]
    output = batch.synthesis + enhancement[:, : batch.reference.shape[1]]
    losses = compute_perceptual_losses(batch.reference, output, batch.speech_band_power)
    return SPEECH_LOSS_WEIGHTS @ losses.mean(1)


def fit_postfilter(examples: list[Example], steps: int, rng: np.random.Generator) -> Layers:
    # The small output gain starts the training from almost no filtering.
    layers = initialise_layers(POSTFILTER_NETWORK, (1.5, 1.5, 0.1), 0, rng)
    layers = run_gradient_descent(
        _compute_loss,
        layers,
        examples,
        batch_size=_BATCH_SIZE,
        steps=steps,
        learning_rate=5e-3,
        rng=rng,
    )
    return {name: np.asarray(layer, np.float16) for name, layer in layers.items()}
