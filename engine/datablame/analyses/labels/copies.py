"""Which rows must not vouch for each other: exact copies, and the rows of a group."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from datablame.analyses.labels import duplicates
from datablame.data import splits
from datablame.data.fingerprints import fingerprints
from datablame.data.rows import Rows
from datablame.numerics.arrays import Array

_SAMPLED_ROWS = 5000
_RARE_CONFLICTS = 0.1
_LARGEST_UNIT = 0.2
"""As a share of the rows: one fold of five."""


@dataclass(frozen=True, eq=False)
class Relatives:
    copies: Array
    """For each row, the number that it shares with its copies. They count from 0, in order of first appearance."""
    units: Array
    """For each row, the number from 0 that it shares with the rows that are left out with it."""


def find(rows: Rows, twins: Array, points: Array, seed: int) -> Relatives:
    """`twins` numbers the distinct rows of features, in order of first appearance."""
    copies = np.arange(len(twins)) if _are_coincidences(twins, points, seed) else _copies(twins, rows.labels)
    if rows.groups is None:
        return Relatives(copies, copies)
    groups = splits.units(rows)
    # Groups that hold copies of one row become one unit, unless such links chain much of the table together.
    holds = sparse.csr_matrix((np.ones(len(copies)), (groups, copies)))
    linked = connected_components(sparse.bmat([[None, holds], [holds.T, None]]), directed=False)[1][groups]
    is_chained = np.bincount(linked).max() > max(_LARGEST_UNIT * len(linked), 2 * np.bincount(groups).max())
    return Relatives(copies, groups if is_chained else linked)


def _copies(twins: Array, labels: Array) -> Array:
    """Identical rows, parted by their labels: one with another label does not vouch for a row, but speaks against it.

    Where such conflicts are common they are the labels' ordinary scatter, and identical rows stay together.
    """
    if not 0 < duplicates.conflicts(twins, labels).mean() < _RARE_CONFLICTS:
        return twins
    return np.asarray(pd.MultiIndex.from_arrays([twins, labels]).factorize()[0])


def _are_coincidences(twins: Array, points: Array, seed: int) -> bool:
    """Whether the features are so coarse that rows are identical by chance, and so are separate observations.

    That is so if there are few distinct rows, and many repeats remain once each column is shuffled on its own.
    """
    distinct = int(twins.max()) + 1
    if distinct == len(twins) or distinct > max(0.15 * len(twins), 100):
        return False
    random = np.random.default_rng(seed)
    sample = random.permutation(len(twins))[:_SAMPLED_ROWS]
    repeats = pd.Index(twins[sample]).duplicated().sum()
    by_chance = pd.Index(fingerprints(random.permuted(points[sample], axis=0))).duplicated().sum()
    return bool(by_chance >= 0.25 * repeats)
