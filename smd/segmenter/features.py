"""Runs `gru`'s network, and pools its inputs, states and outputs over steps of 128 ms."""

import math

import numpy as np

from smd.dsp.jit import Floats, Record, Records, kernel
from smd.dsp.lanes import LANES, splat, take_even_lanes, take_odd_lanes
from smd.dsp.memory import copy_array, load, store
from smd.dsp.records import aligned_zeros, make_record_dtype
from smd.gru.features import FEATURE_STATE, INPUT_COUNT, compute_frame_features
from smd.gru.network import FAST_SIZE, NETWORK_STATE, OUTPUT_COUNT, SLOW_SIZE, run_network
from smd.inputs import SEGMENT_FRAMES
from smd.segmenter.beat import ENVELOPE_COUNT, compute_envelopes
from smd.segmenter.key import PITCH_SUM_COUNT, accumulate_pitches

STEP_FRAMES = 8
STEP_SEGMENTS = STEP_FRAMES // SEGMENT_FRAMES
_TIMBRE_OFFSET = 4 * LANES  # of the harmonic, waveform and pitch features in `gru`'s inputs

_GRU_EMBEDDING = np.dtype(
    [
        ("fast", np.float32, FAST_SIZE),
        ("slow", np.float32, SLOW_SIZE),
        ("log_probabilities", np.float32, (STEP_SEGMENTS, OUTPUT_COUNT)),
    ]
)
_STEP_FEATURES = np.dtype(
    [
        ("gru_embedding", _GRU_EMBEDDING),
        ("max_bands", np.float32, LANES),
        ("min_bands", np.float32, LANES),  # background music dominates between syllables
        ("timbre", np.float32, INPUT_COUNT - _TIMBRE_OFFSET),
        ("levels", np.float32, STEP_FRAMES // 2),
    ]
)
GRU_EMBEDDING_SIZE, STEP_FEATURE_COUNT = (
    _GRU_EMBEDDING.itemsize // 4,
    _STEP_FEATURES.itemsize // 4,
)  # as counts of floats
STEP = np.dtype(
    [
        ("features", _STEP_FEATURES),
        ("envelopes", np.float32, (STEP_FRAMES, ENVELOPE_COUNT)),
        ("pitches", np.float32, (2, PITCH_SUM_COUNT)),
    ]
)
_STATE = make_record_dtype(("inputs", FEATURE_STATE), ("network", NETWORK_STATE))


@kernel
def _average_rows(out: Floats, rows: Floats, first_column: int) -> None:
    for k in range(0, len(out), LANES):
        sums = splat(0)
        for n in range(STEP_FRAMES):
            sums += load(rows[n], first_column + k)
        store(out, k, sums * (1 / STEP_FRAMES))


@kernel
def _store_gru_embedding(embedding: Record, network: Record) -> None:
    _average_rows(embedding.fast, network.fast[1:], 0)
    copy_array(embedding.slow, network.slow[0])
    for segment in range(STEP_SEGMENTS):
        sums = splat(0)
        for n in range(SEGMENT_FRAMES):
            sums += load(network.outputs[SEGMENT_FRAMES * segment + n], 0)
        for k in range(OUTPUT_COUNT):
            embedding.log_probabilities[segment, k] = (
                math.log(sums[k] / SEGMENT_FRAMES + 1e-3) / 3 + 1
            )


@kernel
def _store_signal_features(features: Record, inputs: Floats, frames: Records) -> None:
    max_bands, min_bands = splat(-np.inf), splat(np.inf)
    for n in range(STEP_FRAMES):
        low, high = load(inputs[n], 0), load(inputs[n], LANES)
        bands = 0.5 * (take_even_lanes(low, high) + take_odd_lanes(low, high))
        max_bands, min_bands = max(max_bands, bands), min(min_bands, bands)
    store(features.max_bands, 0, max_bands)
    store(features.min_bands, 0, min_bands)
    _average_rows(features.timbre, inputs, _TIMBRE_OFFSET)
    for n in range(len(features.levels)):
        level_db = (frames[2 * n].level_db + frames[2 * n + 1].level_db) / 2
        features.levels[n] = max(level_db, -90) / 15 + 2.5


@kernel
def _extract_steps(weights: Records, states: Records, frames: Records, steps: Records) -> None:
    state, network = states[0], states[0].network
    for index in range(len(steps)):
        step, step_frames = steps[index], frames[STEP_FRAMES * index : STEP_FRAMES * (index + 1)]
        for n in range(STEP_FRAMES):
            compute_frame_features(network.inputs[n], state.inputs, step_frames[n])
            compute_envelopes(step.envelopes[n], step_frames[n], network.inputs[n])
        run_network(weights[0], network, STEP_FRAMES)
        _store_gru_embedding(step.features.gru_embedding, network)
        _store_signal_features(step.features, network.inputs, step_frames)
        accumulate_pitches(step.pitches, step_frames, state.inputs.stationary)


def get_feature_rows(steps: Records) -> Floats:
    """Return a view (len(steps), STEP_FEATURE_COUNT). Each row starts with the GRU embedding."""
    return steps.view(np.float32).reshape(len(steps), -1)[:, :STEP_FEATURE_COUNT]


class SegmentFeatureExtractor:
    """`weights` are `gru`'s, from `smd.gru.discriminator.read_weights`."""

    def __init__(self, weights: Records) -> None:
        self._weights, self._states = weights, aligned_zeros(1, _STATE)

    def push(self, frames: Records) -> Records:
        """Return one STEP record per STEP_FRAMES of `frames`, whose length is a multiple of
        that."""
        steps = np.zeros(len(frames) // STEP_FRAMES, STEP)
        _extract_steps(self._weights, self._states, frames, steps)
        return steps
