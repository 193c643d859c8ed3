"""What every out-of-sample predictor is built from, and how it is called.

A predictor is prepared once and can then be called again with other labels and weights, which lets the audit weight
suspect rows down. Each learns from a bounded sample or in one streamed pass, so its cost is linear in the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from datablame.numerics.arrays import Array

MANY_ROWS = 50_000
"""Beyond this, the predictors are smaller and work in single precision."""

Predictor = Callable[[Array, Array], Array]
"""From labels (rows, outputs) and weights (rows,) to predictions (rows, outputs). Classes are one-hot."""


@dataclass(frozen=True, eq=False)
class Sample:
    features: Array
    """(rows, columns), in single precision."""
    groups: Array
    """A number from 0 for each row. Rows of one group never predict each other."""
    train_positions: Array
    """The rows whose labels may be learned from, in a seeded order."""
    seed: int

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def is_grouped(self) -> bool:
        return self.group_count < len(self.groups)


def smoothed_mean(sums: Array, *, labels: Array, weights: Array, prior_weight: float) -> Array:
    """Means (rows, outputs) that lean to the overall mean. `sums` has the weighted labels and then the total weight."""
    overall_mean = weights @ labels / weights.sum()
    return np.asarray((sums[:, :-1] + prior_weight * overall_mean) / (sums[:, -1:] + prior_weight))
