"""Boosted trees, forests and single trees, through the leaves that rows share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor
from sklearn.tree import BaseDecisionTree
from sklearn.utils import check_array

from datablame.data.rows import take
from datablame.models.boosters.head import Booster
from datablame.models.boosters.registry import FORESTS, head_of
from datablame.models.kernels.reader import FittedHead, KernelReader, Reading
from datablame.numerics.arrays import Array, blocks
from datablame.numerics.kernels import additive
from datablame.numerics.kernels.averaging import ForestMachine
from datablame.numerics.kernels.machine import Fits, Machine

_NODE_SIZES = (4, 25)
"""A full tree's leaves hold a row or two, too few to compare. So one fit is read at the nodes of these sizes."""


class TreeReader(KernelReader):
    name = "the leaves that rows share in the model's trees"

    def __init__(self, members: list[FittedHead]) -> None:
        first = head_of(members[0].estimator)
        self._averages = first.averages_trees if isinstance(first, Booster) else bool(_scikit_trees(first.estimator))
        self._quantile = first.quantile()
        self.tree_count = sum(leaves_of(member.estimator, member.features).shape[1] for member in members)

    def read(self, head: FittedHead) -> dict[str, Array]:
        leaves, classes = [], []
        for member in head.unwrapped():
            found = leaves_of(member.estimator, member.features)
            if head.fitted_on.all() and (trees := _scikit_trees(member.estimator)):
                found = _at_larger_nodes(found, trees)
            positions = tree_classes(member.estimator, found.shape[1])
            leaves.append(found)
            classes.append(np.where(positions == additive.SHARED, positions, head.class_positions[positions]))
        return {"outputs": head.outputs(), "leaves": _joined(leaves), "tree classes": np.concatenate(classes)}

    def machine(self, head: FittedHead, fits: Fits, readings: Sequence[Reading]) -> Machine:
        leaves = _joined([reading["leaves"] for reading in readings])
        if self._averages:
            return ForestMachine(fits, leaves)
        classes = np.concatenate([reading["tree classes"] for reading in readings])
        return additive.on_leaves(fits, leaves, tree_classes=classes, quantile=self._quantile)


def reader_for(head: FittedHead) -> TreeReader | None:
    members = head.unwrapped()
    return TreeReader(members) if all(_has_trees(member.estimator) for member in members) else None


def _at_larger_nodes(leaves: Array, trees: list[object]) -> Array:
    columns = [
        _ancestors(tree, size).astype(leaves.dtype)[column]
        for size in _NODE_SIZES
        for tree, column in zip(trees, leaves.T, strict=True)
    ]
    return np.column_stack(columns)


def _joined(leaves: Sequence[Array]) -> Array:
    return leaves[0] if len(leaves) == 1 else np.hstack(leaves)


def _has_trees(estimator: Any) -> bool:
    if isinstance(estimator, AdaBoostClassifier | AdaBoostRegressor):
        return isinstance(estimator.estimators_[0], BaseDecisionTree)
    head = head_of(estimator)
    return head.has_trees if isinstance(head, Booster) else bool(_scikit_trees(estimator))


def _scikit_trees(estimator: Any) -> list[Any]:
    """The trees of scikit-learn's forests and single trees, whose nodes can be walked. Otherwise none."""
    if isinstance(estimator, FORESTS):
        return list(estimator.estimators_)
    return [estimator] if isinstance(estimator, BaseDecisionTree) else []


def leaves_of(estimator: Any, features: Any) -> Array:
    """(rows, trees), in the smallest type that holds them."""
    parts = []
    for rows in blocks(features.shape[0], cells_each=40):
        block = take(features, np.arange(rows.start, rows.stop))
        found = np.reshape(_apply(estimator, block), (block.shape[0], -1))
        parts.append(found.astype(np.min_scalar_type(int(found.max()))))
    return np.concatenate(parts)


def tree_classes(estimator: Any, tree_count: int) -> Array:
    """For each tree, the position of the class whose logit it adds to, or `SHARED`."""
    head = head_of(estimator)
    return head.tree_classes(tree_count) if isinstance(head, Booster) else np.full(tree_count, additive.SHARED)


def _ancestors(tree: Any, least_rows: int) -> Array:
    """For each node of a scikit-learn tree, the deepest one at or above it that held this many training rows."""
    nodes = tree.tree_
    parents = np.zeros(nodes.node_count, np.intp)
    inner = np.flatnonzero(nodes.children_left >= 0)
    parents[nodes.children_left[inner]] = inner
    parents[nodes.children_right[inner]] = inner
    found = np.where(nodes.n_node_samples >= least_rows, np.arange(nodes.node_count), parents)
    while ((higher := found[found]) != found).any():
        found = higher
    return found


def _apply(estimator: Any, features: Any) -> Any:
    if isinstance(head := head_of(estimator), Booster):
        return head.leaves(features)
    if isinstance(estimator, AdaBoostClassifier | AdaBoostRegressor):
        matrix = check_array(features, accept_sparse="csr")
        return np.column_stack([tree.apply(matrix) for tree in estimator.estimators_])
    return estimator.apply(features)
