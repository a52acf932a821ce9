"""A speech/music classifier with one full-covariance Gaussian mixture model (GMM) per class.

With one component per class, this is El-Maleh's quadratic Gaussian classifier (QGC).
"""

from dataclasses import dataclass

import numpy as np

from smd.dsp.jit import Floats, kernel
from smd.dsp.lanes import (
    LANES,
    exp2,
    log2,
    reduce_argmax,
    reduce_sum,
    splat,
    take_even_lanes,
    take_odd_lanes,
    where,
)
from smd.dsp.layout import transpose_to_lanes
from smd.dsp.memory import alloc_floats, load, store
from smd.model_file import Model
from smd.variants import MAX_MIXTURES

_MAX_LANES = 2 * MAX_MIXTURES
_LOG_ZERO = -1e30
_LN2 = np.float32(np.log(2))
_IS_SPEECH_LANE = np.float32(np.arange(LANES) % 2 == 0)


@kernel
def _compute_log_ratios(ratios: Floats, rows: Floats, start: int, stop: int, table: Floats) -> None:
    """Fill `ratios` with the log-likelihood ratio of each of rows[:, start:stop]."""
    log2_densities = alloc_floats(_MAX_LANES)  # speech in even lanes, music in odd lanes
    for frame in range(len(ratios)):
        x = rows[frame, start:stop]
        offset, peak = 0, splat(_LOG_ZERO)
        for group in range(len(table)):
            log2_density = load(table, offset)
            offset += LANES
            for row in range(len(x)):
                whitened = load(table, offset)
                offset += LANES
                for column in range(row + 1):
                    whitened += x[np.uint64(column)] * load(table, offset)
                    offset += LANES
                log2_density -= whitened * whitened
            store(log2_densities, group * LANES, log2_density)
            peak = max(peak, log2_density)
        speech_peaks, music_peaks = take_even_lanes(peak, peak), take_odd_lanes(peak, peak)
        speech_peak = speech_peaks[reduce_argmax(speech_peaks)]
        music_peak = music_peaks[reduce_argmax(music_peaks)]
        is_speech, sums = load(_IS_SPEECH_LANE, 0), splat(0)
        for group in range(len(table)):
            peaks = where(is_speech, speech_peak, music_peak)
            sums += exp2(load(log2_densities, group * LANES) - peaks)
        log2_sum_ratio = log2(reduce_sum(sums * is_speech) / reduce_sum(sums * (1 - is_speech)))[0]
        ratios[frame] = _LN2 * (speech_peak - music_peak + log2_sum_ratio)


@dataclass
class GmmClassifier:
    """Each array is indexed by class (speech, then music) and then by mixture component."""

    columns: slice  # of the feature rows
    weights: Floats
    means: Floats
    whiteners: Floats  # lower triangular: the inverse of the covariance's Cholesky factor

    def __post_init__(self) -> None:
        self._table = self._pack_table()

    @classmethod
    def from_model(cls, model: Model, name: str, columns: slice) -> GmmClassifier:
        dimensions = columns.stop - columns.start
        weights = model.get_array(f"{name}_weights", 2, None)
        means = model.get_array(f"{name}_means", *weights.shape, dimensions)
        whiteners = model.get_array(f"{name}_whiteners", *means.shape, dimensions)
        if weights.shape[1] > MAX_MIXTURES:
            raise model.make_error(f"a mixture may have at most {MAX_MIXTURES} components")
        if weights.min() <= 0 or whiteners.diagonal(axis1=2, axis2=3).min() <= 0:
            raise model.make_error(f"a weight or a variance of '{name}' is not positive")
        return cls(columns, weights, means, whiteners)

    def to_arrays(self, name: str) -> dict[str, Floats]:
        return {f"{name}_{part}": getattr(self, part) for part in ("weights", "means", "whiteners")}

    def score(self, rows: Floats) -> Floats:
        """ln p(row | speech) - ln p(row | music) for each row."""
        ratios = np.empty(len(rows), np.float32)
        _compute_log_ratios(ratios, rows, self.columns.start, self.columns.stop, self._table)
        return ratios

    def _pack_table(self) -> Floats:
        """Return the parameters in the kernel's read order, with one component per lane."""
        whiteners = np.tril(self.whiteners).astype(float)
        log2_peak_densities = np.log2(self.weights) + np.log2(whiteners.diagonal(0, 2, 3)).sum(
            axis=2
        )
        whiteners *= np.sqrt(0.5 / np.log(2))
        affine = np.concatenate([-whiteners @ self.means[..., None], whiteners], axis=3)
        rows, columns = np.tril_indices(affine.shape[2], 1, affine.shape[3])
        terms = np.concatenate([log2_peak_densities[..., None], affine[..., rows, columns]], axis=2)
        return transpose_to_lanes(terms.swapaxes(0, 1).reshape(self.weights.size, -1), (_LOG_ZERO,))
