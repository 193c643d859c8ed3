"""Rules such as "region = south and age ≥ 40", and the kinds of column that their conditions are about.

A column holds a cell for every row of a study, the training rows and then the targets, so that one rule can be put
to both. Rows are given by their positions in that order.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.numerics.arrays import Array

_RANGE_BINS = 40
"""Every pair of bins is a range to try, so the cost grows with its square."""
_MISSING = -1


@dataclass(frozen=True, eq=False)
class Options:
    """The conditions that one column allows, with an entry for each."""

    keys: Array
    """What a condition is to its column: (conditions, any width), of whole numbers."""
    totals: Array
    """Each statistic, added up over the rows that meet the condition: (statistics, conditions)."""
    costs: Array
    """The logarithm of how many conditions of that form there are to choose from."""


@dataclass(frozen=True)
class Condition:
    column: "Column"
    key: tuple[int, ...]
    cost: float = field(default=0.0, compare=False)


@dataclass(frozen=True)
class Rule:
    conditions: tuple[Condition, ...] = ()

    def __len__(self) -> int:
        return len(self.conditions)

    def __str__(self) -> str:
        return " and ".join(condition.column.describe(condition.key) for condition in self.conditions)

    @property
    def cost(self) -> float:
        return sum(condition.cost for condition in self.conditions)

    def select(self, positions: Array) -> Array:
        """Those of the positions whose rows meet every condition."""
        for condition in self.conditions:
            positions = positions.compress(condition.column.holds(condition.key, positions))
        return positions

    def mask(self, positions: Array) -> Array:
        return np.isin(positions, self.select(positions), kind="table")

    def joined(self, condition: Condition) -> "Rule":
        return Rule((*self.conditions, condition))

    def without(self, condition: Condition) -> "Rule":
        return Rule(tuple(other for other in self.conditions if other != condition))


@dataclass(frozen=True, eq=False)
class Categories:
    """A condition is one value. The key is its code."""

    name: Hashable
    codes: Array
    """From 0."""
    text_of: Callable[[int], str]
    """The condition for a code, in words."""

    @classmethod
    def of(cls, cells: pd.Series) -> "Categories":
        codes, values = pd.factorize(cells)

        def text_of(code: int) -> str:
            return f"{cells.name} = {values[code - 1]}" if code else f"{cells.name} is missing"

        return cls(cells.name, codes + 1, text_of)

    def options(self, positions: Array, statistics: Array, near: tuple[int, ...] | None = None) -> Options:
        totals = _totals_by_code(self.codes.take(positions), statistics)
        present = np.flatnonzero(totals[0])
        return Options(present[:, None], totals[:, present], np.full(len(present), np.log(len(present))))

    def holds(self, key: tuple[int, ...], positions: Array) -> Array:
        return np.asarray(self.codes.take(positions) == key[0])

    def describe(self, key: tuple[int, ...]) -> str:
        return self.text_of(key[0])


@dataclass(frozen=True, eq=False)
class Ranges:
    """Numbers or dates. The key is the ranks, among the distinct values, of the first and the last one in a range."""

    name: Hashable
    ranks: Array
    values: pd.Index
    """The distinct values, in order."""

    @classmethod
    def of(cls, cells: pd.Series) -> "Ranges":
        ranks, values = pd.factorize(cells, sort=True)
        return cls(cells.name, ranks.astype(np.int32), values)

    @cached_property
    def _bin_starts(self) -> Array:
        """The lowest rank in each bin. Bins hold about equally many rows, and a common value has one to itself."""
        if len(self.values) <= _RANGE_BINS:
            return np.arange(len(self.values))
        starts = np.quantile(self.ranks[self.ranks >= 0], np.arange(_RANGE_BINS) / _RANGE_BINS, method="lower")
        return np.union1d(starts, starts[1:][np.diff(starts) == 0] + 1).clip(max=len(self.values) - 1)

    @cached_property
    def _bins(self) -> Array:
        """Each row's bin from 1, with 0 for a missing cell."""
        return np.searchsorted(self._bin_starts, self.ranks, "right").astype(np.uint8)

    @cached_property
    def _bin_ranges(self) -> tuple[Array, Array, Array, Array]:
        first, last = np.triu_indices(len(self._bin_starts))
        return first, last, *self._keys_and_costs(self._bin_starts, first, last)

    def _keys_and_costs(self, starts: Array, first: Array, last: Array) -> tuple[Array, Array]:
        """For the ranges from the bins `first` to the bins `last`, and then for a missing cell."""
        ends = np.append(starts[1:], len(self.values)) - 1
        lows, highs = np.append(starts[first], _MISSING), np.append(ends[last], _MISSING)
        bound_counts = np.where(lows == highs, 1, (lows > 0) * 1 + (highs < len(self.values) - 1))
        return np.column_stack([lows, highs]), bound_counts * np.log(len(self._bin_starts))

    def options(self, positions: Array, statistics: Array, near: tuple[int, ...] | None = None) -> Options:
        if near is None or near[0] == _MISSING:
            starts, codes = self._bin_starts, self._bins.take(positions)
            first, last, keys, costs = self._bin_ranges
        else:  # Either end moves to any value.
            starts, codes = np.arange(len(self.values)), self.ranks.take(positions) + 1
            lower, upper = starts[: near[1] + 1], starts[near[0] :]
            first = np.concatenate([lower, np.full(len(upper), near[0])])
            last = np.concatenate([np.full(len(lower), near[1]), upper])
            keys, costs = self._keys_and_costs(starts, first, last)
        running = np.cumsum(_totals_by_code(codes, statistics, len(starts) + 1), axis=1)
        in_ranges = running.take(last + 1, axis=1) - running.take(first, axis=1)
        return Options(keys, np.concatenate([in_ranges, running[:, :1]], axis=1), costs)

    def holds(self, key: tuple[int, ...], positions: Array) -> Array:
        ranks = self.ranks.take(positions)
        return np.asarray((ranks >= key[0]) & (ranks <= key[1]))

    def describe(self, key: tuple[int, ...]) -> str:
        first, last = key
        if first == _MISSING:
            return f"{self.name} is missing"
        if first == last:
            return f"{self.name} = {_spelled(self.values[first])}"
        low = None if first == 0 else _bound(self.values[first], self.values[first - 1])
        high = None if last == len(self.values) - 1 else _bound(self.values[last], self.values[last + 1])
        if low is None:
            return f"{self.name} is not missing" if high is None else f"{self.name} ≤ {high}"
        return f"{self.name} ≥ {low}" if high is None else f"{self.name} from {low} to {high}"


@dataclass(frozen=True, eq=False)
class Words:
    """A condition is that a text has a word. The key is the word's number."""

    name: Hashable
    has_word: sparse.csr_array
    """(rows, words)."""
    words: Sequence[str]

    def options(self, positions: Array, statistics: Array, near: tuple[int, ...] | None = None) -> Options:
        count = len(self.words)
        return Options(np.arange(count)[:, None], statistics @ self.has_word[positions], np.full(count, np.log(count)))

    def holds(self, key: tuple[int, ...], positions: Array) -> Array:
        return np.asarray(self.has_word[:, [key[0]]].toarray()[positions, 0] > 0)

    def describe(self, key: tuple[int, ...]) -> str:
        return f"{self.name} has the word “{self.words[key[0]]}”"


Column = Categories | Ranges | Words
"""Its `options` take (statistics, positions). With `near`, they may be finer variants of that condition."""


def _totals_by_code(codes: Array, statistics: Array, length: int = 0) -> Array:
    codes = codes.astype(np.intp, copy=False)
    return np.array([np.bincount(codes, statistic, length) for statistic in statistics])


def _bound(inside: Any, outside: Any) -> str:
    """The roundest value that parts the last one in a range from the first one beyond it."""
    is_upper = outside > inside
    if isinstance(inside, pd.Timestamp):
        rounded = inside.ceil if is_upper else inside.floor  # Near a change of clocks, a round time may not exist.
        candidates = [rounded(unit, ambiguous="NaT", nonexistent="NaT") for unit in ("D", "h", "min", "s")]
    elif np.isfinite(inside) and inside != 0:
        steps = 10.0 ** (np.floor(np.log10(abs(inside))) - np.arange(12))
        multiples = np.ceil(inside / steps - 1e-9) if is_upper else np.floor(inside / steps + 1e-9)
        candidates = [float(f"{value:.13g}") for value in multiples * steps]
    else:
        candidates = []
    between = (value for value in candidates if (inside <= value < outside if is_upper else outside < value <= inside))
    return _spelled(next(between, inside))


def _spelled(value: Any) -> str:
    return str(value).removesuffix(" 00:00:00").removesuffix(".0")
