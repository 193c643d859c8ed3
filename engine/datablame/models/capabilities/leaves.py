"""Boosted trees with their splits frozen: which leaf each row is in, and how its weight moves that leaf.

With g and h a row's first two loss derivatives before a tree, a leaf's value is ηγ, with γ = −Σ w g / Z and
Z = Σ w h + λ. A row's `push` is minus that value's derivative in the row's weight: η w (g + γh) / Z.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from datablame.data.rows import Rows
from datablame.numerics.arrays import Array
from datablame.numerics.kernels.leaves import by_leaf
from datablame.numerics.losses import TargetLoss


@dataclass(frozen=True, eq=False)
class Trees:
    """Tree t adds to output t % C."""

    values: list[Array]
    start: Array
    """The outputs before the first tree, (C,)."""
    rate: float
    l2: tuple[float, ...] = (0.0,)
    """Each leaf has one of these."""
    l1: float = 0.0
    curvature_factor: float = 1.0

    def rounds(self, leaves: Array) -> Iterator[tuple[range, Array]]:
        """Each round's trees, with the rows' outputs (rows, C) before it."""
        outputs, width = np.tile(self.start, (leaves.shape[1], 1)), len(self.start)
        for first in range(0, len(leaves), width):
            yield range(first, first + width), outputs
            for output in range(width):
                outputs[:, output] += self.values[first + output][leaves[first + output]]

    def outputs(self, leaves: Array) -> Array:
        """After the last round, (rows, C)."""
        *_, (_, outputs) = self.rounds(leaves)
        return outputs


def replay_pushes(trees: Trees, leaves: Array, train: Rows) -> Array | None:
    """Each row's push in each tree, (trees, rows), or None if these rows do not give the leaves' values back."""
    pushes = np.empty(leaves.shape, np.float32)
    largest_value = max(float(np.abs(values).max()) for values in trees.values)
    for tree_numbers, scores in trees.rounds(leaves):
        gradients, hessians = train.target_type.likelihood_derivatives(scores, train.labels)
        for output, number in enumerate(tree_numbers):
            row_leaves, values = leaves[number].astype(np.intp), trees.values[number]
            g = train.weights * gradients[:, output]
            h = train.weights * hessians[:, output] * trees.curvature_factor
            total_g = np.bincount(row_leaves, g, len(values))
            total_h = np.bincount(row_leaves, h, len(values))
            # One row for each L2 penalty that a leaf may have. The leaf has the one that gives its value.
            denominators = np.maximum(total_h + np.array(trees.l2)[:, None], 1e-150)
            shrunk_g = total_g - np.clip(total_g, -trees.l1, trees.l1)
            errors = np.abs(-trees.rate * shrunk_g / denominators - values)
            is_wrong = errors.min(axis=0) > 2e-3 * np.abs(values) + 1e-4 * largest_value
            if values.any() and is_wrong[total_h > 0].any():  # A tree that found no split is stored as zero.
                return None
            denominator = denominators[errors.argmin(axis=0), np.arange(len(values))]
            per_unit = np.where(values != 0, 1 / denominator, 0.0)
            pushes[number] = (trees.rate * g + values[row_leaves] * h) * per_unit[row_leaves]
    return pushes


@dataclass(frozen=True, eq=False)
class Leaves:
    trees: Trees
    apply: Callable[[Rows], Array]
    """Each row's leaf in each tree, (trees, rows)."""
    target_loss: TargetLoss
    train_leaves: Array
    train_pushes: Array
    """Both are (trees, training rows)."""

    @cached_property
    def pushes(self) -> sparse.csr_array:
        """(training rows, all leaves)."""
        return self._by_leaf(self.train_leaves, self.train_pushes)

    def slopes(self, rows: Rows) -> sparse.csr_array:
        """Each row's loss gradient before each tree, at its leaf: (rows, all leaves)."""
        leaves = self.apply(rows)
        return self._by_leaf(leaves, self.slopes_in(leaves, rows.labels))

    def slopes_in(self, leaves: Array, labels: Array) -> Array:
        """The same for rows whose leaves are known, as (trees, rows)."""
        return np.concatenate(
            [self.target_loss.gradient(outputs, labels).T for _, outputs in self.trees.rounds(leaves)]
        )

    def _by_leaf(self, leaves: Array, values: Array) -> sparse.csr_array:
        return by_leaf(leaves.T, np.cumsum([0, *map(len, self.trees.values)]), values.T.astype(float))
