"""Which leaf each row falls into, in the trees of any library."""

from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor
from sklearn.tree import BaseDecisionTree
from sklearn.utils import check_array

from datablame.data.rows import take
from datablame.models.boosters.head import Booster
from datablame.models.boosters.registry import FORESTS, head_of
from datablame.numerics.arrays import Array, blocks
from datablame.numerics.kernels.additive import SHARED


def has_trees(estimator: Any) -> bool:
    if isinstance(estimator, AdaBoostClassifier | AdaBoostRegressor):
        return isinstance(estimator.estimators_[0], BaseDecisionTree)
    head = head_of(estimator)
    return head.has_trees if isinstance(head, Booster) else bool(scikit_trees(estimator))


def averages_trees(estimator: Any) -> bool:
    """Whether each tree predicts the label by itself, as in a forest, and does not correct the ones before it."""
    head = head_of(estimator)
    return head.averages_trees if isinstance(head, Booster) else bool(scikit_trees(estimator))


def scikit_trees(estimator: Any) -> list[Any]:
    """The trees of scikit-learn's forests and single trees, whose nodes can be walked. Otherwise none."""
    if isinstance(estimator, FORESTS):
        return list(estimator.estimators_)
    return [estimator] if isinstance(estimator, BaseDecisionTree) else []


def leaves(estimator: Any, features: Any) -> Array:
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
    return head.tree_classes(tree_count) if isinstance(head, Booster) else np.full(tree_count, SHARED)


def ancestors(tree: Any, least_rows: int) -> Array:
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
