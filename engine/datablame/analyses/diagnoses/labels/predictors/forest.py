"""A random forest's out-of-bag predictions, with groups drawn whole."""

from dataclasses import dataclass

import joblib
import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator

from datablame.analyses.diagnoses.labels.predictors.sample import MANY_ROWS, Predictor, Sample, smoothed_mean
from datablame.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class _Tree:
    in_bag: Array
    """Positions of the rows that it was grown on."""
    leaves: Array
    """The leaf of every row."""


def out_of_bag(sample: Sample, tree: BaseEstimator, split_labels: Array) -> Predictor:
    """Copies of `tree` are split once, on `split_labels` (rows,). Each call fills their leaves anew."""
    row_count, width = sample.features.shape
    options = tree.get_params()
    if row_count > 100:
        options["min_samples_leaf"] = max(options["min_samples_leaf"], 3)
    bag_size = 8000
    if width > 200 and row_count > 2000:
        options.update(splitter="random", max_features="sqrt")
        bag_size = 3000
    bag_share = min(0.63, bag_size / len(sample.train_positions))

    def grow(number: int) -> _Tree:
        random = np.random.default_rng([sample.seed, number])
        is_drawn = random.random(sample.group_count) < bag_share
        in_bag = sample.train_positions[is_drawn[sample.groups[sample.train_positions]]]
        if not len(in_bag):
            in_bag = sample.train_positions[:1]
        fitted = type(tree)(**options | {"random_state": int(random.integers(2**31))})
        with config_context(skip_parameter_validation=True):  # On a small table, checking takes longer than fitting.
            fitted.fit(sample.features[in_bag], split_labels[in_bag], check_input=False)
        leaves = fitted.apply(sample.features, check_input=False)
        return _Tree(in_bag, leaves.astype(np.int16 if fitted.tree_.node_count < 2**15 else np.int32))

    tree_count = 100 if row_count <= MANY_ROWS else 30
    trees = joblib.Parallel(-1, prefer="threads")(joblib.delayed(grow)(number) for number in range(tree_count))

    def predict(labels: Array, weights: Array) -> Array:
        sums = np.zeros((row_count, labels.shape[1] + 1), np.float32)
        for grown in trees:
            sums += _out_of_bag_votes(grown, sample, labels=labels, weights=weights)
        return smoothed_mean(sums, labels=labels, weights=weights, prior_weight=0.01)

    return predict


def _out_of_bag_votes(tree: _Tree, sample: Sample, *, labels: Array, weights: Array) -> Array:
    """Each row's leaf mean times the vote's weight, and then that weight: (rows, outputs + 1), and 0 in the bag."""
    bag_size, leaf_count = len(tree.in_bag), int(tree.leaves.max()) + 1
    membership = sparse.csr_matrix(
        (weights[tree.in_bag], (tree.leaves[tree.in_bag], np.arange(bag_size))), (leaf_count, bag_size)
    )
    leaf_sums = membership @ np.column_stack([labels[tree.in_bag], np.ones(bag_size)])
    votes = (leaf_sums / (leaf_sums[:, -1:] + 0.5)).astype(np.float32).take(tree.leaves, axis=0)
    if sample.is_grouped:
        votes[np.isin(sample.groups, sample.groups[tree.in_bag], kind="table")] = 0
    else:
        votes[tree.in_bag] = 0
    return np.asarray(votes)
