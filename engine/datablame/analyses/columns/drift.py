"""How far a column's distribution differs between two sets of rows, such as the training rows and the targets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from datablame.analyses.columns.cells import Column
from datablame.numerics.arrays import Array

_BINS = 10
_EXPECTED_IN_A_BIN = 5
"""The usual least count for a chi-squared test. Rarer values share a bin."""


@dataclass(frozen=True)
class Drift:
    distance: float
    """The share of one set that would have to change bins to match the other: the total variation, from 0 to 1."""
    chance: float
    """That a random split differs as much."""


def between(column: Column, first: Array, second: Array) -> Drift:
    """For positions among the column's cells. The bins are its tenths or its values, and gaps have their own."""
    if not column.has_values or not len(first) or not len(second):
        return Drift(np.nan, np.nan)
    values = column.values.iloc[np.r_[first, second]]
    if column.is_ordered and values.nunique() > _BINS:
        values = np.ceil(values.rank(pct=True) * _BINS)
    bins = pd.factorize(values, use_na_sentinel=False)[0]
    is_rare = np.bincount(bins) * min(len(first), len(second)) / len(bins) < _EXPECTED_IN_A_BIN
    bins = np.unique(np.where(is_rare[bins] & (not column.is_ordered), -1, bins), return_inverse=True)[1]
    counts = np.array([np.bincount(part, minlength=bins.max() + 1) for part in np.split(bins, [len(first)])])
    distance = np.abs(counts[0] / len(first) - counts[1] / len(second)).sum() / 2
    return Drift(float(distance), float(stats.chi2_contingency(counts).pvalue))
