"""Predicting each row's label from the rows around it: its nearest neighbours, and those in its leaves of a forest.

A predictor never sees the label of the row, or of its group. It is prepared once and can then be called again with
other labels and weights, which lets the audit weight suspect rows down. Its cost is linear in the rows.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator

from datablame.numerics.arrays import Array, blocks, squared_norms
from datablame.numerics.threads import on_all_cores

Predictor = Callable[[Array, Array], Array]
"""From labels (rows, outputs) and weights (rows,) to predictions (rows, outputs). Classes are one-hot."""

MOST_TEACHERS = 50_000
"""Of more training rows, a predictor learns from a sample."""
_NEIGHBOURS = 40
"""Enough to outvote a few wrong labels among them."""
_MOST_DISTANCES, _FEWEST_CANDIDATES = 50_000_000, 2000
"""Up to 7,000 rows, each is compared with all the others."""
_CELLS_IN_REACH = 8
"""A cell's candidates are this many cells' worth of rows, so that they surround it."""
_OUT_OF_BAG_VOTES = 30
"""For each row, on average. `benchmarks/labels.py` gains next to nothing from more."""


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


def squared_distances_to(others: Array) -> Callable[[Array], Array]:
    """From points to (points, others), by one product in single precision. Rounding can pass 0."""
    centre = np.median(others[:100], axis=0)  # Far from the origin, the product would lose its digits.
    others = others - centre
    # |x − c|² = (x, |x|², 1) · (−2c, 1, |c|²)
    right = np.vstack([-2 * others.T, np.ones(len(others), np.float32), squared_norms(others)])

    def squared_distances(points: Array) -> Array:
        points = points - centre
        return np.asarray(np.column_stack([points, squared_norms(points), np.ones(len(points), np.float32)]) @ right)

    return squared_distances


def smallest(squares: Array, count: int) -> tuple[Array, Array]:
    """The roots of each row's smallest squared distances, to about three digits, and their columns. It spoils them.

    Positive floats sort as their bits do. So the lowest bits of each give way to its column, and one partition of plain
    integers finds both, four times as quickly as an exact search.
    """
    keys, column_bits = squares.view(np.int32), (1 << squares.shape[1].bit_length()) - 1
    keys &= ~column_bits
    keys |= np.arange(squares.shape[1], dtype=np.int32)
    keys.partition(count - 1, axis=1)
    keys = np.sort(keys[:, :count], axis=1)
    return np.sqrt((keys & ~column_bits).view(np.float32).clip(0)), keys & column_bits


def neighbours(sample: Sample) -> tuple[Array, Array]:
    """Positions of each row's nearest training rows in other groups, and its mean distance from the first ten.

    They are (rows, up to 40), nearest first, with -1 where there are too few. The rows are cut into cells, and those of
    a cell are compared with the training rows that lie nearest to its centre.
    """
    points, teachers = sample.features, sample.train_positions[:MOST_TEACHERS]
    reach = min(max(_MOST_DISTANCES // len(points), _FEWEST_CANDIDATES), len(teachers))
    # Neighbours from the row's group are dropped, so the search asks for that many more.
    requested = min(_NEIGHBOURS + min(int(np.bincount(sample.groups[teachers]).max()), 200), reach)
    nearest, mean_distances = np.empty((len(points), min(requested, _NEIGHBOURS)), np.int32), np.empty(len(points))
    seeds = points[teachers[: _CELLS_IN_REACH * len(teachers) // reach]]
    to_seeds, to_teachers = squared_distances_to(seeds), squared_distances_to(points[teachers])
    cells = np.concatenate([to_seeds(points[rows]).argmin(axis=1) for rows in blocks(len(points), len(seeds))])

    def search(cell: int) -> None:
        members = np.flatnonzero(cells == cell)
        candidates = teachers[smallest(to_teachers(points[members].mean(axis=0, keepdims=True)), reach)[1][0]]
        to_candidates = squared_distances_to(points[candidates])
        for block in blocks(len(members), 4 * reach):  # Small enough to stay in the processor's cache.
            rows = members[block]
            distances, columns = smallest(to_candidates(points[rows]), requested)
            is_related = sample.groups[candidates[columns]] == sample.groups[rows, None]
            order = np.argsort(is_related, axis=1, kind="stable")[:, :_NEIGHBOURS]
            nearest[rows] = np.take_along_axis(np.where(is_related, -1, candidates[columns]), order, axis=1)
            mean_distances[rows] = np.take_along_axis(distances, order[:, :10], axis=1).mean(axis=1)

    sizes = np.bincount(cells)
    on_all_cores(search, np.argsort(-sizes)[: np.count_nonzero(sizes)].tolist())  # The largest first, to end together.
    return nearest, mean_distances


def mean_label(nearest: Array, count: int) -> Predictor:
    """The weighted mean over the first `count` of each row's neighbours."""

    def predict(labels: Array, weights: Array) -> Array:
        # A missing neighbour is -1, which reads a last row of zeros.
        weighted = np.pad(np.column_stack([labels * weights[:, None], weights]), ((0, 1), (0, 0)))

        def add_up(rows: slice) -> Array:
            return np.asarray(weighted.take(nearest[rows, :count].T, axis=0).sum(axis=0))

        sums = np.concatenate(on_all_cores(add_up, blocks(len(nearest), count * weighted.shape[1])))
        return _smoothed_mean(sums, labels, weights, prior_weight=0.5)

    return predict


def forest(sample: Sample, tree: BaseEstimator, split_labels: Array) -> Predictor:
    """Out-of-bag means, with groups drawn whole. The trees are split once, and each call fills their leaves anew."""
    (row_count, width), teachers = sample.features.shape, sample.train_positions
    options, bag_size = tree.get_params(), 5000
    if row_count > 100:
        options["min_samples_leaf"] = max(options["min_samples_leaf"], 3)
    if width > 200 and row_count > 2000:
        options.update(splitter="random", max_features="sqrt")
        bag_size = 3000
    bag_share = min(0.5, bag_size / len(teachers))  # Half of the rows vary about as much as a bootstrap sample.

    def grow(number: int) -> tuple[Array, Array, Array]:
        """The rows that a tree is grown on, the leaf of every row, and a mask of those that it may predict."""
        random = np.random.default_rng([sample.seed, number])
        is_drawn = random.random(sample.group_count) < bag_share
        is_drawn[sample.groups[random.choice(teachers)]] = True  # So that no bag is empty.
        bag = teachers[is_drawn[sample.groups[teachers]]]
        fitted = type(tree)(**options | {"random_state": int(random.integers(2**31))})
        with config_context(skip_parameter_validation=True):  # On a small table, checking takes longer than fitting.
            fitted.fit(sample.features[bag], split_labels[bag], check_input=False)
        leaves = fitted.apply(sample.features, check_input=False)
        return bag, leaves.astype(np.min_scalar_type(leaves.max())), ~is_drawn[sample.groups]

    with warnings.catch_warnings(action="ignore"):  # A bag of many rare classes looks like numbers to scikit-learn.
        trees = on_all_cores(grow, range(round(_OUT_OF_BAG_VOTES / (1 - bag_share))))

    def predict(labels: Array, weights: Array) -> Array:
        sums, with_ones = np.zeros((row_count, labels.shape[1] + 1), np.float32), np.c_[labels, np.ones(row_count)]
        for bag, leaves, is_out_of_bag in trees:
            members = sparse.coo_array((weights[bag], (leaves[bag], bag)), (int(leaves.max()) + 1, row_count))
            leaf_sums = members @ with_ones
            votes = (leaf_sums / (leaf_sums[:, -1:] + 0.5)).astype(np.float32)
            sums += votes.take(leaves, axis=0) * is_out_of_bag[:, None]
        return _smoothed_mean(sums, labels, weights, prior_weight=0.01)

    return predict


def _smoothed_mean(sums: Array, labels: Array, weights: Array, *, prior_weight: float) -> Array:
    """Means (rows, outputs) that lean to the overall mean. `sums` has the weighted labels and then the total weight."""
    overall_mean = weights @ labels / weights.sum()
    return np.asarray((sums[:, :-1] + prior_weight * overall_mean) / (sums[:, -1:] + prior_weight))
