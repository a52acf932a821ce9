"""A k-nearest-neighbour speech/music classifier, over stored frames or k-means prototypes."""

from dataclasses import dataclass

import numpy as np

from smd.dsp.jit import Floats, kernel
from smd.dsp.lanes import LANES, reduce_argmax, splat, where
from smd.dsp.layout import transpose_to_lanes
from smd.dsp.memory import alloc_floats, load, store
from smd.model_file import Model

_MAX_DISTANCE = 1e37


@kernel
def _compute_votes(
    votes: Floats, rows: Floats, start: int, stop: int, table: Floats, neighbour_count: int
) -> None:
    """Fill `votes` with the mean label of the nearest vectors to each of rows[:, start:stop].

    Each lane keeps the three nearest of its own vectors, and the lanes are then merged.
    """
    negated_distances, labels = alloc_floats(64), alloc_floats(64)
    for frame in range(len(votes)):
        x = rows[frame, start:stop]
        first = second = third = splat(_MAX_DISTANCE)
        first_label = second_label = third_label = splat(0)
        for offset in range(0, table.size, (len(x) + 2) * LANES):
            label, distance = load(table, offset), load(table, offset + LANES)
            for column in range(len(x)):
                distance += x[np.uint64(column)] * load(table, offset + (column + 2) * LANES)
            is_nearest, is_in_top_two = distance < first, distance < second
            third_label = where(distance < third, label, third_label)
            third_label = where(is_in_top_two, second_label, third_label)
            second_label = where(is_nearest, first_label, where(is_in_top_two, label, second_label))
            first_label = where(is_nearest, label, first_label)
            third = min(third, max(second, distance))
            second = min(second, max(first, distance))
            first = min(first, distance)
        for offset, distance, label in (
            (0, first, first_label),
            (LANES, second, second_label),
            (2 * LANES, third, third_label),
        ):
            store(negated_distances, offset, -distance)
            store(labels, offset, label)
        vote = 0.0
        for _ in range(neighbour_count):
            lane = reduce_argmax(load(negated_distances, 0))
            vote += labels[lane]
            for offset in range(lane, 3 * LANES, LANES):
                negated_distances[offset], labels[offset] = (
                    negated_distances[offset + LANES],
                    labels[offset + LANES],
                )
        votes[frame] = vote / neighbour_count


@dataclass
class KnnClassifier:
    """Distance is Euclidean, after each feature is multiplied by its entry in `scales`."""

    columns: slice  # of the feature rows
    neighbour_count: int  # 1 or 3
    speech: Floats
    music: Floats
    scales: Floats

    def __post_init__(self) -> None:
        self._table = self._pack_table()

    @classmethod
    def from_model(
        cls, model: Model, name: str, columns: slice, neighbour_count: int
    ) -> KnnClassifier:
        dimensions = columns.stop - columns.start
        speech, music = (
            model.get_array(f"{name}_{c}", None, dimensions) for c in ("speech", "music")
        )
        return cls(
            columns, neighbour_count, speech, music, model.get_array(f"{name}_scales", dimensions)
        )

    def to_arrays(self, name: str) -> dict[str, Floats]:
        return {f"{name}_{part}": getattr(self, part) for part in ("speech", "music", "scales")}

    def score(self, rows: Floats) -> Floats:
        """Return each row's mean neighbour label, where speech is 1 and music is -1."""
        votes = np.empty(len(rows), np.float32)
        _compute_votes(
            votes, rows, self.columns.start, self.columns.stop, self._table, self.neighbour_count
        )
        return votes

    def _pack_table(self) -> Floats:
        """Return the label, |v|^2 and -2 v of one vector v per lane. |x|^2 is common to all."""
        scaled = np.concatenate([self.speech, self.music]) * self.scales
        labels = np.repeat([1, -1], [len(self.speech), len(self.music)])
        terms = np.column_stack([labels, np.vecdot(scaled, scaled), -2 * scaled * self.scales])
        return transpose_to_lanes(terms, padding_prefix=(0, _MAX_DISTANCE))
