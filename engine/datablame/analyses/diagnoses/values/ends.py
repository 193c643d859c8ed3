"""Values at either end of a column of numbers that do not belong with the rest.

Two things are asked of an end: whether it is *apart*, beyond a gap that the rest of the tail cannot account for, and
whether it is a *pile*, one value in far more rows than its neighbours. A pile that is apart is a code for missing, a
pile that is not is a cap or a floor, and a stray that is apart is absurd. A pile of zeros is often true, so the other
columns are asked.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from datablame.analyses.columns.cells import Cells, Column, spelled
from datablame.analyses.diagnoses.values.oddity import Kind, Oddity, Witnesses
from datablame.numerics.arrays import Array

_LEAST_ROWS = 30
"""Fewer show no tail to compare an end with."""
_MANY_VALUES = 15
"""A column with fewer may be a design or a scale, in which any spacing is natural."""
_NEIGHBOURS = 10
"""The values next to an end that its tail is estimated from. `_TAIL_LENGTHS` is set for this many."""
_MOST_STRAYS, _DEEPEST = 0.02, 100
"""As a share of the rows, and as a count of values. More are a population of their own."""
_MOST_CODES, _LEAST_REPEATS = 3, 3
"""Surveys use up to three codes, such as 97, 98 and 99. A slip is not made three times in the same way."""
_NEARLY_ALL = 0.75
"""A code in so many rows means "does not apply", and filling it with the median of the few others would mislead."""
_BY_CHANCE, _ALL_PERCENT = 0.001, 100
"""Strict, since every column is tested; and the top of a percentage, which is a limit by nature and no cap."""
_TAIL_LENGTHS = 10.0
"""A gap of so many mean excesses has a chance of about one in 1,000 under a tail that is estimated from ten values."""
_RANGES = 20.0
"""A gap of so many times the range of the rest is more than the next step of a design on a log scale."""
_STEPS = 4.0
"""A gap of so many of the neighbours' spacings is more than the next step of a count or a scale."""
_PILE, _LEAST_PILE, _LEAST_PILE_SHARE = 4.0, 10, 0.005
"""How many times its usual neighbour a pile is. It is also over twice the fullest, which may be a round number."""
_ABRUPT, _LONGEST_SCALE = 1.5, 5
"""A tail that merely reaches -1 has fewer rows there than at its usual neighbour, and a scale has few values."""
_FAR_ZERO = 3.5
"""Standard deviations. Amounts that can be nothing, such as a garage's area, lie nearer than this to zero."""
_NINES = re.compile(r"-?9+[789]?(\.9+)?|-?(8{3,}|7{3,})")


@dataclass(frozen=True, eq=False)
class _End:
    """The outermost `depth` distinct values of a column, turned so that they are the highest."""

    distinct: Array
    counts: Array
    sign: int
    depth: int = 1

    @property
    def value(self) -> float:
        """The innermost of them."""
        return float(self.sign * self.distinct[-self.depth])

    @property
    def rest(self) -> Array:
        return self.distinct[: -self.depth]

    @property
    def count(self) -> int:
        return int(self.counts[-self.depth :].sum())

    @property
    def gap(self) -> float:
        return float(self.distinct[-self.depth] - self.rest[-1])

    @property
    def is_lone_zero(self) -> bool:
        """Zeros under a gap, which those of a count are not."""
        recurs = self.value == 0 and self.sign < 0 and self.count >= _LEAST_REPEATS
        return recurs and len(self.rest) >= _MANY_VALUES and self.has_gap

    @property
    def is_impossible_zero(self) -> bool:
        """Far below the rest, and in a minority of the rows, as a product with a 0-or-1 column need not be."""
        others = np.repeat(self.rest, self.counts[:-1])
        return bool(
            -others.mean() > _FAR_ZERO * others.std() and self.gap > others.std() and 2 * self.count < len(others)
        )

    @property
    def has_gap(self) -> bool:
        return bool(self.gap > _STEPS * np.median(np.diff(self.rest[-_NEIGHBOURS:])))

    @property
    def is_far(self) -> bool:
        """Beyond the whole range of the rest, and beyond even a Pareto tail, whose index is Hill's estimate."""
        if len(self.rest) < _MANY_VALUES or self.gap < np.ptp(self.rest):
            return False
        logs = np.log(self.distinct[-self.depth - _NEIGHBOURS :] - self.distinct[0])
        excess = (logs[1:_NEIGHBOURS] - logs[0]).mean()
        return bool(logs[_NEIGHBOURS] - logs[_NEIGHBOURS - 1] > _TAIL_LENGTHS * excess)

    @property
    def is_pile(self) -> bool:
        least = max(_LEAST_PILE, _LEAST_PILE_SHARE * self.counts.sum())
        neighbours = self.counts[-_NEIGHBOURS - 1 : -1]
        return bool(self.count >= max(least, _PILE * np.median(neighbours), 2.5 * neighbours.max()))

    @property
    def is_limit(self) -> bool:
        """0 and 1 are where counts and shares end by nature, and the value of most rows is no limit."""
        is_natural = abs(self.value) in (0, 1) or 2 * self.count > self.counts.sum()
        return self.is_pile and len(self.rest) >= _MANY_VALUES and not is_natural

    @property
    def looks_like_a_code(self) -> bool:
        """Such as 99 or -999 beyond a gap, -1 where nothing else is negative, or a remote number that recurs."""
        values = self.sign * self.distinct[-self.depth :]
        if self.depth > _MOST_CODES:
            return False
        is_rare = 1 < self.count <= _MOST_STRAYS * self.counts.sum()
        if self.depth == 1 and is_rare and self.value != 0 and self.gap > _RANGES * np.ptp(self.rest):
            return True
        if self.sign < 0 and self.rest[-1] <= 0 and (values < 0).all() and (values % 1 == 0).all():
            is_abrupt = self.depth == 1 and self.count > _ABRUPT * np.median(self.counts[-_NEIGHBOURS - 1 : -1])
            stands_out = self.has_gap or (is_abrupt and len(self.rest) > _LONGEST_SCALE)
            return bool(stands_out and self.count >= _LEAST_REPEATS * self.depth)
        is_beyond = self.gap > np.ptp(self.rest) / 2 or (self.is_pile and self.depth == 1)
        is_nines = all(_NINES.fullmatch(f"{value:.12g}") and abs(value) >= 9 for value in values)
        return is_nines and is_beyond and self.has_gap and (self.count > 1 or self.gap > _STEPS * np.ptp(self.rest))

    def cells(self, column: Column) -> Array:
        return np.asarray(self.sign * column.values >= self.distinct[-self.depth])

    def oddity(self, kind: Kind, column: Column) -> Oddity:
        others = column.written[column.values == self.sign * self.rest[-1]].iloc[:1].tolist()
        oddity = Oddity.of(kind, column, self.cells(column), f"the next value is {spelled(others)}")
        return replace(oddity, is_strong=self.count < _NEARLY_ALL * self.counts.sum())


def find(columns: list[Column], cells: Cells) -> list[Oddity]:
    ends = [(column, end, _apart(column, end)) for column in columns for end in _ends(column)]
    zeros = [(column, end) for column, end, apart in ends if apart is None and end.is_lone_zero]
    suspects = [*zeros, *((column, apart) for column, _, apart in ends if apart is not None)]
    witnesses = Witnesses(cells, doubted=[(column, end.cells(column)) for column, end in suspects])
    found = _zero_codes(zeros, witnesses)
    for column, end, apart in ends:
        if apart is not None:
            found.append(apart.oddity(_kind(column, apart, witnesses), column))
        elif column.kind == "numbers" and end.is_limit and (column is cells.label or end.value != _ALL_PERCENT):
            found.append(end.oddity("cap" if end.sign > 0 else "floor", column))
    return found


def _kind(column: Column, apart: _End, witnesses: Witnesses) -> Kind:
    """Nines are also written for "this much or more", in rows that look like those with the highest values."""
    if not apart.looks_like_a_code:
        return "code" if apart.depth == 1 and apart.count >= _LEAST_REPEATS else "absurd"
    may_be_cap = apart.sign > 0 and apart.depth == 1 and not apart.is_far
    return "cap" if may_be_cap and witnesses.on(column, apart.cells(column)) == "true" else "code"


def _zero_codes(zeros: list[tuple[Column, _End]], witnesses: Witnesses) -> list[Oddity]:
    """Those that nothing bears out, if no such quantity could be 0. The table then writes 0 for a gap, so the same
    holds for zeros that their rows belie, or that are in the same rows."""
    heard = [(column, end, witnesses.on(column, end.cells(column))) for column, end in zeros]
    heard = [one for one in heard if one[2] != "true"]
    plain = [end.cells(column) for column, end, _ in heard if end.is_impossible_zero]
    if not plain:
        return []
    has_code = np.any(plain, axis=0)

    def goes_along(is_zero: Array) -> bool:
        return bool(stats.binom.sf(is_zero[has_code].sum() - 1, has_code.sum(), is_zero.mean()) < _BY_CHANCE)

    return [
        end.oddity("code", column)
        for column, end, testimony in heard
        if end.is_impossible_zero or testimony == "false" or goes_along(end.cells(column))
    ]


def _ends(column: Column) -> Iterator[_End]:
    distinct, counts = np.unique(column.values.dropna(), return_counts=True)
    if counts.sum() >= _LEAST_ROWS and len(distinct) > 2:
        yield _End(-distinct[::-1], counts[::-1], -1)
        yield _End(distinct, counts, 1)


def _apart(column: Column, end: _End) -> _End | None:
    """The most values at this end that are codes, or else far from the rest."""
    deepest = min(max(_MOST_CODES, int(_MOST_STRAYS * len(end.distinct))), len(end.distinct) - 2, _DEEPEST)
    depths = np.arange(deepest, 0, -1)
    inner = end.distinct[-depths - 1]
    is_worth_a_look = (depths <= _MOST_CODES) | (end.distinct[-depths] - inner >= inner - end.distinct[0])
    for block in (replace(end, depth=depth) for depth in depths[is_worth_a_look].tolist()):
        is_few = block.count <= max(_MOST_CODES, _MOST_STRAYS * end.counts.sum())
        if block.is_far and (is_few or block.depth == 1) and (block.value != 0 or block.count == 1):
            return block
        if column.kind == "numbers" and block.looks_like_a_code:
            return block
    return None
