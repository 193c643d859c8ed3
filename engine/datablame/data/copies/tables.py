"""Rows of a table that differ only by rounding, by a hair, or in the case and spacing of their text.

A k-d tree on a projection of the numbers proposes pairs. The chance of a pair is how many rows one would expect to be
as like its first row if none were a copy. It is the highest of three estimates:

- by each column's own values, as if the columns were independent;
- by the near misses, which are rows that agree in all but a few cells and might have agreed in those too;
- for rows a hair apart, by how much closer they are to each other than to the rows around them.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from datablame.data.fingerprints import distinct_numbers
from datablame.data.text_cells import normalise
from datablame.numerics.arrays import Array, blocks

_HAIR = 0.05
"""In standard deviations of a column, as is the next. It covers the noise that is added to augment a table."""
_SEARCH_RADIUS = 0.3
"""Rounding that moves a row further leaves too little of it to recognise."""
_SINGLE_PRECISION = 2e-7
"""The relative error of a number that went through a float32."""
_SEARCH_DIMENSIONS = 8
"""A k-d tree is no quicker than comparing all pairs beyond about this many."""
_NEIGHBOURS = 8
"""A row seldom has more copies, and the work grows with it."""
_TELLING_COLUMNS = 64
"""Only the columns with the most values count towards a chance, which bounds the work and errs towards chance."""


class Table:
    def __init__(self, table: pd.DataFrame) -> None:
        is_number = np.array([_holds_quantities(column) for _, column in table.items()], bool)
        columns = [_as_numbers(column) for _, column in table.loc[:, is_number].items()]
        self._categories = [_category_codes(column) for _, column in table.loc[:, ~is_number].items()]
        self._numbers: list[tuple[Array, float, bool]] = []
        """Each column, its spread, and whether it is measured, as opposed to counted."""
        for column in columns:
            if (is_gap := np.isnan(column)).any():
                self._categories.append(is_gap.astype(np.intp))
                if is_gap.all():
                    continue
                column = np.where(is_gap, np.nanmin(column), column)
            self._numbers.append((column, _spread(column), bool((column != column.round()).any())))
        self._count = len(table)

    def pairs(self, queries: Array, reference: Array) -> tuple[Array, Array]:
        queries, reference = self._with_a_candidate(queries, reference)
        tree = self._tree(reference)
        queries = queries[np.lexsort(self._points[queries, -2:].T)]  # Successive searches then meet the same nodes.
        found = []
        for count in (2, _NEIGHBOURS):  # Most rows have no copy, which their nearest row other than themselves shows.
            nearest = tree.query(self._points[queries], count, eps=1, distance_upper_bound=_SEARCH_RADIUS)[1]
            rows, ranks = np.nonzero(nearest < len(reference))
            first, second = queries[rows], reference[nearest[rows, ranks]]
            first, second = first[first != second], second[first != second]
            for column, spread, is_measured in self._numbers:
                if not len(first):
                    break
                is_alike = np.logical_or(*_likeness(column[first], column[second], spread, is_measured))
                first, second = first[is_alike], second[is_alike]
            found, queries = [first, second], pd.unique(first)
        return found[0], found[1]

    def _with_a_candidate(self, queries: Array, reference: Array) -> tuple[Array, Array]:
        """Like rows agree in their categories, and in each count of which one more or less is beyond a hair."""
        counts = [column for column, spread, is_measured in self._numbers if not is_measured and _HAIR * spread < 1]
        keys = distinct_numbers(np.array([self._points[:, -1], *counts]).T)
        others = np.bincount(keys[reference], minlength=self._count)[keys[queries]] - np.isin(queries, reference)
        queries = queries[others > 0]
        return queries, reference[np.isin(keys[reference], keys[queries])]

    def are_equal(self, first: Array, second: Array) -> Array:
        is_equal = np.ones(len(first), bool)
        for column, _, _ in self._numbers:
            is_equal &= np.isclose(column[first], column[second], rtol=_SINGLE_PRECISION, atol=0)
        return is_equal

    def unlike_cells(self, first: Array, second: Array) -> Array:
        """For any pairs: how many of their cells differ by more than a copy's would."""
        unlike = [codes[first] != codes[second] for codes in self._categories]
        for column, spread, is_measured in self._numbers:
            unlike.append(~np.logical_or(*_likeness(column[first], column[second], spread, is_measured)))
        return np.asarray(sum(unlike, np.zeros(len(first))))

    def chances(self, first: Array, second: Array, counts: Array) -> Array:
        """`counts` says for each row how many reference rows it stands for."""
        total, reference = counts.sum(), np.flatnonzero(counts)
        own = counts[second] + counts[first] * (first != second)
        is_nudged, shares = np.zeros(len(first), bool), []
        for column, spread, is_measured in self._numbers:
            is_nudged |= ~_likeness(column[first], column[second], spread, is_measured)[0]
        for column, hair, (values, codes) in self._telling_columns:
            reach, held = np.abs(column[first] - column[second]) * (1 + 1e-9), np.bincount(codes, counts)
            others = _rows_within(reach, codes[first], values, held) - own
            others = np.maximum(others, _by_spacing(reach, codes[first], values))
            within_hair = _rows_within(np.full(len(first), hair), codes[first], values, held) - own
            among = np.array([total - own, within_hair])
            shares.append((others / np.maximum(among, others)).astype(np.float32))
        chances = total * np.prod([share[0] for share in shares], axis=0, dtype=float) * np.ones(len(first))
        by_distance, is_in_crowd = self._by_distance(first[is_nudged], second[is_nudged], reference)
        # A crowd of copies makes its own values common.
        chances[is_nudged] = np.maximum(by_distance, np.where(is_in_crowd, 0, chances[is_nudged]))
        for neighbours in self._sorted_neighbours(second, reference):
            chances = np.maximum(chances, self._by_near_misses(first, neighbours, shares, counts))
        return np.asarray(np.minimum(chances, 1))

    def _by_near_misses(self, rows: Array, neighbours: Array, shares: list[Array], counts: Array) -> Array:
        """Each unlike neighbour, times the chance that the cells in which it differs would have agreed.

        `shares` has two for each column: of all rows, and of those within a hair, the share as near as the copy.
        Cells within a hair tend to move together, so only the most telling of them counts.
        """
        expected = np.zeros(len(rows))
        for part in blocks(len(rows), neighbours.shape[1]):
            others = neighbours[part]
            chances, closer = counts[others].astype(float), np.ones(others.shape)
            differs = np.zeros(others.shape, bool)
            for (column, hair, _), (of_all, of_near) in zip(self._telling_columns, shares, strict=True):
                difference = np.abs(column[others] - column[rows[part], None])
                is_unlike = difference > hair
                np.multiply(chances, of_all[part, None], out=chances, where=is_unlike)
                np.minimum(closer, of_near[part, None], out=closer, where=~is_unlike & (difference > 0))
                differs |= is_unlike
            expected[part] = (chances * closer * differs).sum(axis=1)
        return expected

    def _sorted_neighbours(self, rows: Array, reference: Array) -> Iterator[Array]:
        """The rows on either side, sorted from the finest column to the coarsest and the other way.

        This is the sorted neighbourhood of Hernández and Stolfo (1995).
        """
        steps = np.r_[-_NEIGHBOURS:0, 1 : _NEIGHBOURS + 1]
        for columns in (self._telling_columns, self._telling_columns[::-1]):
            key = np.zeros(len(reference), np.int64)
            for _, _, (values, codes) in columns:
                if key.max() >= 2**62 // len(values):
                    key = np.unique(key, return_inverse=True)[1]
                    if key.max() == len(key) - 1:
                        break
                key = key * len(values) + codes[reference]
            order, places = reference[np.argsort(key, kind="stable")], np.empty(self._count, np.intp)
            places[order] = np.arange(len(order))
            yield order[(places[rows, None] + steps) % len(order)]

    def _by_distance(self, first: Array, second: Array, reference: Array) -> tuple[Array, Array]:
        """The chance of the widest gap among a row's neighbours beyond its copy, and a mask of the rows in a crowd.

        Among points scattered in d dimensions, the nearest is r times as far as the next with probability r**d. Where
        all the neighbours are within a hair or two, the gap is sought among ever fewer rows.
        """
        apart = np.linalg.norm(self._points[first] - self._points[second], axis=1)
        chances, is_in_crowd, open_pairs = np.ones(len(first)), np.zeros(len(first), bool), np.arange(len(first))
        while len(open_pairs) and len(reference) > 1:
            rows, numbers = np.unique(first[open_pairs], return_inverse=True)
            nearest = self._tree(reference).query(self._points[rows], _NEIGHBOURS + 1, eps=1)[0][numbers]
            distances = np.clip(nearest, apart[open_pairs, None] + 1e-12, 1)
            gaps = (distances[:, :-1] / distances[:, 1:]) ** self._dimension
            gaps[distances[:, :-1] > 2 * _HAIR] = 1
            # The widest of several gaps is wider than any one, and the search is approximate.
            chances[open_pairs] = np.minimum(chances[open_pairs], 4 * gaps.min(axis=1))
            open_pairs, reference = open_pairs[distances[:, -1] <= 2 * _HAIR], reference[:: _NEIGHBOURS // 2]
            is_in_crowd[open_pairs] = True
        return chances, is_in_crowd

    def _tree(self, rows: Array) -> KDTree:
        return KDTree(self._points[rows], balanced_tree=False, compact_nodes=False)

    @cached_property
    def _points(self) -> Array:
        """Rows that differ in a category lie at least 1 apart, on the last axis."""
        width = len(self._numbers)
        directions = np.linalg.qr(np.random.default_rng(0).normal(size=(width, _SEARCH_DIMENSIONS)))[0]
        directions = np.eye(width) if width <= _SEARCH_DIMENSIONS else directions
        points = np.zeros((self._count, directions.shape[1] + 1))
        for part in blocks(self._count, width) if width else ():
            scaled = np.array([(column[part] - column[0]) / spread for column, spread, _ in self._numbers])
            points[part, :-1] = scaled.T @ directions
        if self._categories:
            points[:, -1] = distinct_numbers(np.column_stack(self._categories))
        return points

    @cached_property
    def _dimension(self) -> float:
        """From 1 to 4: in how many ways the numbers vary, given that columns depend on each other.

        In d dimensions, four times as many neighbours reach 4**(1/d) times as far. The sample is small enough that
        those neighbours are seldom copies.
        """
        sample = np.unique(self._points[np.random.default_rng(0).permutation(self._count)[:200], :-1], axis=0)
        if len(sample) <= 16:
            return 1.0
        fourth, sixteenth = KDTree(sample).query(sample, [5, 17])[0].T + 1e-300
        return float(np.log(4) / np.clip(np.median(np.log(sixteenth / fourth)), np.log(4) / 4, np.log(4)))

    @cached_property
    def _telling_columns(self) -> list[tuple[Array, float, tuple[Array, Array]]]:
        """From the most values to the fewest: the cells, how far apart like cells may be, and their sorted values."""
        columns = [(column, _HAIR * spread * is_measured) for column, spread, is_measured in self._numbers]
        columns += [(codes, 0) for codes in self._categories]
        columns.sort(key=lambda item: -len(pd.unique(item[0][:: self._count // 2000 + 1])))
        return [(column, hair, pd.factorize(column, sort=True)[::-1]) for column, hair in columns[:_TELLING_COLUMNS]]


def _holds_quantities(column: pd.Series) -> bool:
    """Whole numbers with more digits than a float has are keys."""
    is_key = column.dtype.kind in "iu" and column.count() > 0 and column.abs().max() > 2**53
    return column.dtype.kind in "iufbmM" and not is_key


def _as_numbers(column: pd.Series) -> Array:
    """Times count from the first, in days, so that single precision is a matter of seconds and not of minutes."""
    if column.dtype.kind in "mM":
        column = (column - column.min()) / pd.Timedelta(days=1)
    return np.ascontiguousarray(column.to_numpy(float, na_value=np.nan))


def _spread(column: Array) -> float:
    """The standard deviation, or the one that the middle nine tenths imply if outliers make that smaller."""
    sample = np.sort(column[:: len(column) // 20_000 + 1])
    size = max(-sample[0], sample[-1]) or 1  # Squares of the numbers themselves might overflow.
    low, high = np.interp(np.array([0.05, 0.95]) * (len(sample) - 1), np.arange(len(sample)), sample)
    deviation, middle = size * (sample / size).std(), (high - low) / 3.29
    return float(min(deviation, middle) or deviation or 1)


def _category_codes(column: pd.Series) -> Array:
    try:
        codes, values = pd.factorize(column)
    except TypeError:  # Cells that are lists or arrays.
        codes, values = pd.factorize(column.map(str))
    return np.asarray(
        pd.factorize(np.array([*(normalise(value).casefold() for value in values), ""], object))[0][codes]
    )


def _rows_within(reach: Array, codes: Array, values: Array, counts: Array) -> Array:
    """How many rows lie within reach of each of `values[codes]`, where `counts` rows hold each of the sorted values."""
    low, high, wide = codes.copy(), codes + 1, np.flatnonzero(reach)
    low[wide] = np.searchsorted(values, values[codes[wide]] - reach[wide])
    high[wide] = np.searchsorted(values, values[codes[wide]] + reach[wide], "right")
    below = np.r_[0, np.cumsum(counts)]
    return np.asarray(below[high] - below[low])


def _by_spacing(reach: Array, codes: Array, values: Array) -> Array | float:
    """How many rows, up to 1, would lie within reach of a value that no other has, going by the values around it."""
    if len(values) <= 2 * _NEIGHBOURS:
        return 1.0
    step = np.quantile(np.diff(values), 0.05)
    low = np.clip(codes - _NEIGHBOURS // 2, 0, len(values) - _NEIGHBOURS - 1)
    return np.asarray(
        np.minimum(_NEIGHBOURS * np.maximum(2 * reach, step) / (values[low + _NEIGHBOURS] - values[low]), 1)
    )


def _likeness(first: Array, second: Array, spread: float, is_measured: bool) -> tuple[Array, Array]:
    """Masks of the pairs of cells of which one is the other rounded, and of those a hair apart.

    Whole numbers a hair apart are other counts, so only a column that `is_measured` has any of the latter.
    """
    difference = np.abs(first - second)
    is_slight, is_rounded = difference <= _HAIR * spread, difference == 0
    near = np.flatnonzero(~is_rounded & (is_slight | (difference <= 0.501 * min(spread, 1))))
    unit = np.maximum(_last_digit(first[near]), _last_digit(second[near]))
    unit = np.where(is_slight[near], unit, np.minimum(unit, min(spread, 1)))
    lost = is_measured * _SINGLE_PRECISION * np.abs(first[near]) * is_slight[near]
    is_rounded[near] = difference[near] <= np.maximum(0.501 * unit, lost)
    return is_rounded, is_slight & is_measured


def _last_digit(values: Array) -> Array:
    """The largest power of ten that each value is a multiple of, in single precision, or 0 below a millionth."""
    units = np.zeros(len(values))
    for unit in 10.0 ** np.arange(-6, 7):
        units[np.abs(np.round(values / unit) * unit - values) <= 1e-7 * np.abs(values)] = unit
    return units
