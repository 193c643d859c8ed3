"""Which rows must not vouch for each other's labels: exact copies, and the rows of a group."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from datablame.data import splits
from datablame.data.fingerprints import fingerprints
from datablame.data.rows import Rows
from datablame.numerics.arrays import Array

_SAMPLED_ROWS = 5000
"""They give a share to about a point."""
_RARE_CONFLICTS = 0.1
"""If more rows have a copy with another label, that is the labels' ordinary scatter."""
_LARGEST_GROUP = 0.2
"""As a share of the rows: one fold of five."""


@dataclass(frozen=True, eq=False)
class RelatedRows:
    copy_ids: Array
    """For each row, the number that it shares with its copies. They count from 0, in order of first appearance."""
    groups: Array
    """For each row, the number from 0 that it shares with the rows that are left out with it."""

    def with_test_rows(self, count: int, copies: Array) -> "RelatedRows":
        """With `count` more rows. `copies` has pairs of a row and one of the new rows that is its copy."""

        def extended(numbers: Array) -> Array:
            added = numbers.max() + 1 + np.arange(count)
            added[copies[:, 1]] = numbers[copies[:, 0]]
            return np.asarray(np.unique(np.r_[numbers, added], return_inverse=True)[1])

        return RelatedRows(extended(self.copy_ids), extended(self.groups))


def find(rows: Rows, *, feature_ids: Array, features: Array, seed: int) -> RelatedRows:
    """`feature_ids` numbers the distinct rows of features, in order of first appearance."""
    if are_identical_by_chance(feature_ids, features, seed):
        copy_ids = np.arange(len(rows))
    else:
        copy_ids = _split_by_label(feature_ids, rows.labels)
    if rows.groups is None:
        return RelatedRows(copy_ids, groups=copy_ids)
    return RelatedRows(copy_ids, groups=_merge_groups_with_copies(splits.units(rows), copy_ids))


def conflicts(feature_ids: Array, labels: Array) -> Array:
    """A mask of the rows that share their features with a row of another label."""
    labels_by_features = pd.Series(labels).groupby(feature_ids)
    return np.asarray(labels_by_features.transform("min") != labels_by_features.transform("max"))


def _merge_groups_with_copies(groups: Array, copy_ids: Array) -> Array:
    """Groups that hold copies of one row become one, unless such links chain much of the table together."""
    incidence = sparse.csr_matrix((np.ones(len(copy_ids)), (groups, copy_ids)))
    _, components = connected_components(sparse.bmat([[None, incidence], [incidence.T, None]]), directed=False)
    merged = np.asarray(components[groups])
    size_limit = max(_LARGEST_GROUP * len(groups), 2 * np.bincount(groups).max())
    return merged if np.bincount(merged).max() <= size_limit else groups


def _split_by_label(feature_ids: Array, labels: Array) -> Array:
    """Copy ids in which an identical row with another label is no copy, so that it speaks against the row.

    Where such conflicts are common they are the labels' ordinary scatter, and identical rows stay together.
    """
    if not 0 < conflicts(feature_ids, labels).mean() < _RARE_CONFLICTS:
        return feature_ids
    return np.asarray(pd.Series(labels).groupby([feature_ids, labels], sort=False).ngroup())


def are_identical_by_chance(feature_ids: Array, features: Array, seed: int) -> bool:
    """Whether the features are so coarse that identical rows are separate observations.

    That is so if there are few distinct rows, and many repeats remain once each column is shuffled separately.
    """
    distinct_count = int(feature_ids.max()) + 1
    if distinct_count == len(feature_ids) or distinct_count > max(0.15 * len(feature_ids), 100):
        return False
    random = np.random.default_rng(seed)
    sample = random.permutation(len(feature_ids))[:_SAMPLED_ROWS]
    repeats = pd.Index(feature_ids[sample]).duplicated().sum()
    repeats_by_chance = pd.Index(fingerprints(random.permuted(features[sample], axis=0))).duplicated().sum()
    return bool(repeats_by_chance >= 0.25 * repeats)
