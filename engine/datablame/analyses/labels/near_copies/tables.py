"""Rows of a table that differ only by rounding, by a hair, or in the case and spacing of their text.

A k-d tree on a projection of the numbers proposes pairs. A pair counts if each of its cells differs in one of those
ways, and if two rows would hardly come that close by chance, going by each column's own values.
"""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial import KDTree

from datablame.data.fingerprints import fingerprints
from datablame.data.text_cells import normalise
from datablame.numerics.arrays import Array

_HAIR = 0.02
"""In standard deviations of the column, as is the next."""
_SEARCH_RADIUS = 0.3
_SEARCH_DIMENSIONS = 8
_NEIGHBOURS = 4
_MOST_BY_CHANCE = 0.05
"""How many pairs of the whole table chance alone may bring as close."""


def pairs(table: pd.DataFrame) -> Array:
    """`table` holds floats and text."""
    numbers = table.select_dtypes(float).to_numpy()
    categories = [_category_codes(column) for _, column in table.select_dtypes(exclude=float).items()]
    keys = pd.factorize(fingerprints(np.column_stack([*categories, np.isnan(numbers), np.zeros(len(table))])))[0]
    centres = np.nan_to_num(pd.DataFrame(numbers).mean().to_numpy())
    numbers = np.where(np.isnan(numbers), centres, numbers)
    spreads = _spreads(numbers) if numbers.size else np.empty(0)

    first, second = _candidates((numbers - centres) / spreads, keys).T
    is_equal, log_chance = np.ones(len(first), bool), np.full(len(first), 2 * np.log(len(table)))
    for codes in categories:
        log_chance += np.log(np.bincount(codes)[codes[first]] / len(table))
    for column, spread in zip(numbers.T, spreads, strict=True):
        chances = _chances(column, column[first], column[second], spread)
        is_alike = chances < np.inf
        log_chance += np.log(chances)
        is_equal &= column[first] == column[second]
        first, second, is_equal, log_chance = (values[is_alike] for values in (first, second, is_equal, log_chance))
    is_copy = is_equal | (log_chance < np.log(_MOST_BY_CHANCE))
    return np.column_stack([first[is_copy], second[is_copy]])


def _spreads(numbers: Array) -> Array:
    """Each column's standard deviation, or the one that its quartiles imply if outliers make that smaller."""
    deviations, from_quartiles = numbers.std(axis=0), stats.iqr(numbers, axis=0, scale="normal")
    spreads = np.where(from_quartiles > 0, np.minimum(deviations, from_quartiles), deviations)
    return np.where(spreads > 0, spreads, 1)


def _category_codes(column: pd.Series) -> Array:
    codes, values = pd.factorize(column.fillna(""))
    return np.asarray(pd.factorize(pd.Index([normalise(value).casefold() for value in values]))[0][codes])


def _candidates(standardised: Array, keys: Array) -> Array:
    """Each row with its nearest few, of those that have its key."""
    width = standardised.shape[1]
    if width > _SEARCH_DIMENSIONS:
        directions = np.random.default_rng(0).normal(size=(width, _SEARCH_DIMENSIONS))
        standardised = standardised @ np.linalg.qr(directions)[0]
    points = np.column_stack([standardised, keys])
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    rows = tree.indices  # In the tree's own order, successive searches meet the same nodes.
    nearest = tree.query(points[rows], _NEIGHBOURS + 1, distance_upper_bound=_SEARCH_RADIUS)[1]
    found = np.column_stack([np.repeat(rows, _NEIGHBOURS + 1), nearest.ravel()])
    return np.asarray(found[(found[:, 1] < len(points)) & (found[:, 0] != found[:, 1])])


def _chances(column: Array, first: Array, second: Array, spread: float) -> Array:
    """For pairs of cells, the share of rows that are as like one of them. It is infinite where the two are unlike."""
    ordered, difference = np.sort(column), np.abs(first - second)

    def count_within(values: Array, reach: Array | float) -> Array:
        return np.searchsorted(ordered, values + reach, "right") - np.searchsorted(ordered, values - reach, "left")

    first_unit, second_unit = _last_digit(first), _last_digit(second)
    unit, rounder = np.maximum(first_unit, second_unit), np.where(first_unit > second_unit, first, second)
    is_slight = difference <= _HAIR * spread
    is_rounded = difference <= 0.501 * np.where(is_slight, unit, np.minimum(unit, min(spread, 1)))
    counts = np.where(is_rounded, count_within(rounder, 0) - (difference == 0), np.inf)
    if (column % 1).any():  # Whole numbers that differ by a hair are other counts.
        as_close = count_within(first, difference * (1 + 1e-9)) - count_within(first, 0)
        counts = np.where(is_slight & (difference > 0), np.minimum(counts, as_close), counts)
    return np.asarray(np.maximum(counts, 1) / len(column))


def _last_digit(values: Array) -> Array:
    """The largest power of ten that each value is a multiple of, in single precision, or 0 below a millionth."""
    units = np.zeros(len(values))
    for unit in 10.0 ** np.arange(-6, 7):
        units[np.abs(np.round(values / unit) * unit - values) <= 1e-7 * np.abs(values)] = unit
    return units
