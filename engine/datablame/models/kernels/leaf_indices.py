"""Which leaf each row falls into, in the trees of any library."""

import copy
from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor
from sklearn.ensemble._forest import BaseForest
from sklearn.tree import BaseDecisionTree
from sklearn.utils import check_array

from datablame.data.rows import take
from datablame.models.pipeline import boosters
from datablame.numerics.arrays import Array, blocks
from datablame.numerics.kernels.additive import SHARED


def has_trees(estimator: Any) -> bool:
    if isinstance(estimator, AdaBoostClassifier | AdaBoostRegressor):
        return isinstance(estimator.estimators_[0], BaseDecisionTree)
    if boosters.library(estimator) == "xgboost":
        return bool(estimator.booster != "gblinear")
    return boosters.is_boosted(estimator) or isinstance(estimator, BaseDecisionTree | BaseForest)


def averages_trees(estimator: Any) -> bool:
    """Whether each tree predicts the label by itself, as in a forest, and does not correct the ones before it."""
    if boosters.library(estimator) == "lightgbm":
        boosting = boosters.lightgbm_settings(estimator.booster_).get("boosting", estimator.boosting_type)
        return boosting in ("rf", "random_forest")
    return type(estimator).__name__.startswith("XGBRF") or isinstance(estimator, BaseDecisionTree | BaseForest)


def scikit_trees(estimator: Any) -> list[Any]:
    """The trees of scikit-learn's forests and single trees, whose nodes can be walked. Otherwise none."""
    if isinstance(estimator, BaseForest):
        return list(estimator.estimators_)
    return [estimator] if isinstance(estimator, BaseDecisionTree) else []


def leaves(estimator: Any, features: Any) -> Array:
    """(rows, trees), in the smallest type that holds them."""
    if hasattr(estimator, "_predictors"):
        estimator = _with_numbered_leaves(estimator)
    parts = []
    for rows in blocks(features.shape[0], cells_each=40):
        block = take(features, np.arange(rows.start, rows.stop))
        found = np.reshape(_apply(estimator, block), (block.shape[0], -1))
        parts.append(found.astype(np.min_scalar_type(int(found.max()))))
    return np.concatenate(parts)


def tree_classes(estimator: Any, tree_count: int) -> Array:
    """For each tree, the position of the class whose logit it adds to, or `SHARED`."""
    class_count = len(getattr(estimator, "classes_", ()))
    has_tree_for_each_class = (
        class_count > 2
        and boosters.is_boosted(estimator)
        and boosters.library(estimator) != "catboost"
        and getattr(estimator, "multi_strategy", None) != "multi_output_tree"
    )
    if not has_tree_for_each_class:
        return np.full(tree_count, SHARED)
    side_by_side = getattr(estimator, "num_parallel_tree", None) or 1
    return np.arange(tree_count) // side_by_side % class_count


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
    library = boosters.library(estimator)
    if library == "lightgbm":
        return estimator.predict(features, pred_leaf=True)
    if library == "xgboost":
        return boosters.xgboost_leaves(estimator, features)
    if library == "catboost":
        return estimator.calc_leaf_indexes(features)
    if hasattr(estimator, "_predictors"):
        return np.diff(np.stack(list(estimator._staged_raw_predict(features)), axis=1), axis=1, prepend=0)
    if isinstance(estimator, AdaBoostClassifier | AdaBoostRegressor):
        matrix = check_array(features, accept_sparse="csr")
        return np.column_stack([tree.apply(matrix) for tree in estimator.estimators_])
    return estimator.apply(features)


def _with_numbered_leaves(histogram_booster: Any) -> Any:
    """It has no `apply`, so a copy gets each leaf's number as that leaf's value."""
    numbered = copy.deepcopy(histogram_booster)
    numbered._baseline_prediction = np.zeros_like(numbered._baseline_prediction)
    for trees in numbered._predictors:
        for tree in trees:
            tree.nodes["value"] = np.arange(len(tree.nodes))
    return numbered
