"""A metric on some of the targets, and its gap between two such slices."""

from dataclasses import dataclass, replace

import numpy as np

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.metrics.protocol import Metric
from datablame.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Sliced:
    """The metric of the targets at `positions`, less that of the targets at `against` if there are any.

    It is handed all the targets, so that a smooth form finds the model's threshold among all of them.
    """

    metric: Metric
    positions: Array
    against: Array | None = None

    @property
    def name(self) -> str:
        return self.metric.name

    @property
    def title(self) -> str:
        return self.metric.title if self.against is None else f"{self.metric.title} gap"

    @property
    def greater_is_better(self) -> bool | None:
        return self.metric.greater_is_better

    @property
    def has_gradient(self) -> bool:
        return self.metric.has_gradient

    def is_of_one_class(self, class_count: int) -> bool:
        return self.metric.is_of_one_class(class_count)

    @property
    def all_positions(self) -> Array:
        return self.positions if self.against is None else np.union1d(self.positions, self.against)

    def applies_to(self, targets: Rows, predictions: Predictions) -> bool:
        return all(rows.weights.any() and self.metric.applies_to(rows, predictions) for _, rows in self._sides(targets))

    def value(self, targets: Rows, predictions: Predictions) -> float:
        return sum(sign * self.metric.value(rows, predictions) for sign, rows in self._sides(targets))

    def gradient(self, targets: Rows, predictions: Predictions) -> Array:
        parts = [sign * self.metric.gradient(rows, predictions) for sign, rows in self._sides(targets)]
        return np.asarray(np.sum(parts, axis=0))

    def _sides(self, targets: Rows) -> list[tuple[int, Rows]]:
        """Each slice's sign, and the targets with no weight outside it."""
        sides = [(1, only(targets, self.positions))]
        if self.against is not None:
            sides.append((-1, only(targets, self.against)))
        return sides


def only(targets: Rows, positions: Array) -> Rows:
    """The same rows, of which only these have weight."""
    weights = np.zeros(len(targets))
    weights[positions] = targets.weights[positions] if targets.weights.any() else 1.0
    return replace(targets, weights=weights)
