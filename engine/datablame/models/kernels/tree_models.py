"""Boosted trees, forests and single trees, through the leaves that rows share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from datablame.models.boosters.registry import head_of
from datablame.models.kernels import leaf_indices
from datablame.models.kernels.reader import FittedHead, Reading
from datablame.numerics.arrays import Array
from datablame.numerics.kernels import additive
from datablame.numerics.kernels.averaging import ForestMachine
from datablame.numerics.kernels.machine import Fits, Machine

_NODE_SIZES = (4, 25)
"""A full tree's leaves hold a row or two, too few to compare. So one fit is read at the nodes of these sizes."""


@dataclass(frozen=True)
class TreeReader:
    averages: bool
    tree_count: int
    quantile: float | None
    name = "the leaves that rows share in the model's trees"
    gains_from_refits = True

    def read(self, head: FittedHead) -> dict[str, Array]:
        leaves, classes = [], []
        for member in head.unwrapped():
            found = leaf_indices.leaves(member.estimator, member.features)
            if head.fitted_on.all() and (trees := leaf_indices.scikit_trees(member.estimator)):
                found = _at_larger_nodes(found, trees)
            positions = leaf_indices.tree_classes(member.estimator, found.shape[1])
            leaves.append(found)
            classes.append(np.where(positions == additive.SHARED, positions, head.class_positions[positions]))
        return {"outputs": head.outputs(), "leaves": _joined(leaves), "tree classes": np.concatenate(classes)}

    def machine(self, head: FittedHead, fits: Fits, readings: Sequence[Reading]) -> Machine:
        leaves = _joined([reading["leaves"] for reading in readings])
        if self.averages:
            return ForestMachine(fits, leaves)
        classes = np.concatenate([reading["tree classes"] for reading in readings])
        return additive.on_leaves(fits, leaves, tree_classes=classes, quantile=self.quantile)


def reader_for(head: FittedHead) -> TreeReader | None:
    members = head.unwrapped()
    if not all(leaf_indices.has_trees(member.estimator) for member in members):
        return None
    first = members[0].estimator
    averages = leaf_indices.averages_trees(first)
    return TreeReader(
        averages=averages,
        tree_count=sum(leaf_indices.leaves(member.estimator, member.features).shape[1] for member in members),
        quantile=None if averages else head_of(first).quantile(),
    )


def _at_larger_nodes(leaves: Array, trees: list[object]) -> Array:
    columns = [
        leaf_indices.ancestors(tree, size).astype(leaves.dtype)[column]
        for size in _NODE_SIZES
        for tree, column in zip(trees, leaves.T, strict=True)
    ]
    return np.column_stack(columns)


def _joined(leaves: Sequence[Array]) -> Array:
    return leaves[0] if len(leaves) == 1 else np.hstack(leaves)
