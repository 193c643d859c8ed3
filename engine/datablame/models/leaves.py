"""Boosted trees with their splits frozen: which leaf each row is in, and how its weight moves that leaf.

With g and h a row's first two loss derivatives before a tree, a leaf's value is ηγ, with γ = −Σ w g / Z and
Z = Σ w h + λ. A row's `push` is minus that value's derivative in the row's weight: η w (g + γh) / Z.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from datablame.data.rows import Rows
from datablame.numerics.arrays import Array
from datablame.numerics.losses import Measure, softmax


@dataclass(frozen=True, eq=False)
class Trees:
    """Tree t adds to output t % C."""

    apply: Callable[[Rows], Array]
    """Each row's leaf in each tree, (trees, rows)."""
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


def pushes(trees: Trees, leaves: Array, labels: Array, weights: Array) -> Array | None:
    """(trees, rows), or None if these rows do not give the leaves' stored values back."""
    found = np.empty(leaves.shape, np.float32)
    scale = max(float(np.abs(values).max()) for values in trees.values)
    for numbers, outputs in trees.rounds(leaves):
        slopes, bends = _derivatives(outputs, labels)
        for output, number in enumerate(numbers):
            positions, stored = leaves[number].astype(np.intp), trees.values[number]
            g, h = weights * slopes[:, output], weights * bends[:, output] * trees.curvature_factor
            total_g, total_h = (np.bincount(positions, part, len(stored)) for part in (g, h))
            sizes = np.maximum(total_h + np.array(trees.l2)[:, None], 1e-150)
            gaps = np.abs(-trees.rate * (total_g - np.clip(total_g, -trees.l1, trees.l1)) / sizes - stored)
            # A tree that found no split is stored as zero.
            if stored.any() and (gaps.min(axis=0) > 2e-3 * np.abs(stored) + 1e-4 * scale)[total_h > 0].any():
                return None
            per_unit = (stored != 0) / sizes[gaps.argmin(axis=0), np.arange(len(stored))]
            found[number] = (trees.rate * g + stored[positions] * h) * per_unit[positions]
    return found


def _derivatives(outputs: Array, labels: Array) -> tuple[Array, Array]:
    """Of half the squared error or of log loss, as every library takes them."""
    if labels.dtype.kind == "f":
        return outputs - labels[:, None], np.ones_like(outputs)
    one = outputs.shape[1] == 1
    chances = special.expit(outputs) if one else softmax(outputs)
    return chances - (labels[:, None] == (1 if one else np.arange(outputs.shape[1]))), chances * (1 - chances)


@dataclass(frozen=True, eq=False)
class Leaves:
    trees: Trees
    measure: Measure
    train_leaves: Array
    train_pushes: Array

    @cached_property
    def pushes(self) -> sparse.csr_array:
        """(training rows, all leaves)."""
        return self._by_leaf(self.train_leaves, self.train_pushes)

    def slopes(self, rows: Rows) -> sparse.csr_array:
        """Each row's loss gradient before each tree, at its leaf: (rows, all leaves)."""
        leaves = self.trees.apply(rows)
        return self._by_leaf(leaves, self.slopes_in(leaves, rows.labels))

    def slopes_in(self, leaves: Array, labels: Array) -> Array:
        return np.concatenate([self.measure.gradient(outputs, labels).T for _, outputs in self.trees.rounds(leaves)])

    def _by_leaf(self, leaves: Array, values: Array) -> sparse.csr_array:
        edges = np.cumsum([0, *map(len, self.trees.values)], dtype=np.int32)
        columns = (leaves + edges[:-1, None]).T.ravel()
        ends = np.arange(0, columns.size + 1, len(leaves))
        return sparse.csr_array((values.T.astype(float).ravel(), columns, ends), (leaves.shape[1], edges[-1]))
