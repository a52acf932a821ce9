"""Estimates the range coder's distributions from the symbols that the encoder produces."""

import numpy as np

from codec.bitstream import core_cdfs
from codec.bitstream.framing import SUBFRAME_SAMPLES
from codec.bitstream.range_coder import PROBABILITY_BITS, RAW_BITS_INDEX
from codec.core.acelp.pulses import EXPECTED_PULSES
from codec.core.mdct.entropy_model import PRIOR_COUNT, PRIOR_STRIDE
from codec.encoder.packet_encoder import PacketEncoder, Packets
from codec.encoder.trial import CURRENT_SLOT
from codec.training.formulas import compute_symbol_costs

_PSEUDOCOUNT = 20.0


def get_coded_symbols(encoder: PacketEncoder) -> tuple[np.ndarray, np.ndarray]:
    """Return the CDF indices and the symbols of the last encoded packet, without its raw bits."""
    coder = encoder.coders[CURRENT_SLOT]
    starts, _, cdf_indices = coder["symbols"][: coder["count"]].T
    starts, cdf_indices = (
        starts[cdf_indices != RAW_BITS_INDEX],
        cdf_indices[cdf_indices != RAW_BITS_INDEX].astype(int),
    )
    return cdf_indices, (encoder.tables["cdfs"][0, cdf_indices] < starts[:, None]).sum(axis=1)


def count_symbols(counts: np.ndarray, encoder: PacketEncoder, packets: Packets) -> None:
    """Add the last packet's symbols to `counts` (CDFs, symbols), ignoring higher CDF indices."""
    if len(packets.log):
        cdf_indices, symbols = get_coded_symbols(encoder)
        np.add.at(
            counts, (cdf_indices[cdf_indices < len(counts)], symbols[cdf_indices < len(counts)]), 1
        )


def _compute_pulse_priors() -> np.ndarray:
    """Return the run length and magnitude distributions of independent Laplacian pulses."""
    means = EXPECTED_PULSES[1:, None].astype(float) / SUBFRAME_SAMPLES
    ratios, symbols = (np.sqrt(1 + means**2) - 1) / means, np.arange(core_cdfs.SYMBOL_COUNT)
    zero_probabilities, max_runs = ((1 - ratios) / (1 + ratios))[:, None], symbols[1:, None]
    runs = zero_probabilities**symbols * np.where(
        symbols < max_runs, 1 - zero_probabilities, symbols == max_runs
    )
    return np.vstack([runs.reshape(-1, core_cdfs.SYMBOL_COUNT), ratios**symbols]).repeat(2, axis=0)


def estimate_core_probabilities(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Each coefficient distribution is smoothed with those of the adjacent prior indices."""
    priors = np.vstack([_compute_geometric_priors(core_cdfs.CDF_COUNT), _compute_pulse_priors()])
    by_prior = counts[core_cdfs.COEFFICIENT : core_cdfs.CDF_COUNT].reshape(
        -1, PRIOR_COUNT, PRIOR_STRIDE, 16
    )
    pooling_weights = 0.5 ** abs(np.arange(PRIOR_COUNT) - np.arange(PRIOR_COUNT)[:, None])
    pooled = np.einsum("pq,qnx->pnx", pooling_weights, by_prior.sum(axis=0))
    priors[core_cdfs.COEFFICIENT : core_cdfs.CDF_COUNT].reshape(by_prior.shape)[:] += pooled
    return _build_probability_tables(counts, priors)


def estimate_layer_probabilities(
    counts: np.ndarray, first_coefficient_cdf: int
) -> dict[str, np.ndarray]:
    """Each coefficient distribution is smoothed with all that share its neighbour context."""
    priors = _compute_geometric_priors(len(counts))
    context_shape = (-1, core_cdfs.NEIGHBOUR_CONTEXTS * 2, core_cdfs.SYMBOL_COUNT)
    pooled = counts[first_coefficient_cdf:].reshape(context_shape).sum(axis=0)
    priors[first_coefficient_cdf:].reshape(context_shape)[:] += pooled
    return _build_probability_tables(counts, priors)


def _compute_geometric_priors(cdf_count: int) -> np.ndarray:
    return np.tile(0.7 ** np.arange(core_cdfs.SYMBOL_COUNT), (cdf_count, 1))


def _build_probability_tables(counts: np.ndarray, prior: np.ndarray) -> dict[str, np.ndarray]:
    """Return frequencies of at least 1 that sum to 2^15 in each row, and their costs."""
    smoothed = counts + _PSEUDOCOUNT * prior / prior.sum(axis=1, keepdims=True)
    probabilities = smoothed / smoothed.sum(axis=1, keepdims=True)
    frequencies = 1 + np.floor(
        probabilities * (2**PROBABILITY_BITS - core_cdfs.SYMBOL_COUNT)
    ).astype(np.int64)
    frequencies[np.arange(len(probabilities)), probabilities.argmax(axis=1)] += (
        2** PROBABILITY_BITS - frequencies.sum(axis=1)
    )
    return {
        "frequencies": frequencies.astype(np.uint16),
        "costs": compute_symbol_costs(frequencies),
    }
