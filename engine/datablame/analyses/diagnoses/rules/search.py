"""Subgroup discovery: the short rules whose rows are high in some signal.

A rule's evidence is z²/2, where z is the sum of the centred signal over its rows, in standard deviations of such a sum.
Its merit is that evidence less the logarithm of how many rules of its form there were to choose from, so the best
rule on pure noise has a merit near 0. A beam search adds one condition at a time, and finds the core of a group, where
the signal is strongest. That rule is then widened to take in the rows where the signal is weaker but still there.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from datablame.analyses.diagnoses.rules.conditions import Column, Condition, Options, Ranges, Rule
from datablame.numerics.arrays import Array

_BEAM_WIDTH = 12
"""Each rule that is kept is tried with every column again, so the search's time goes with it."""
_MAX_JOINED_COLUMNS = 40
"""Of more columns, only those that do best alone are tried together."""
_PER_COLUMN = 3
"""So that one column of many values cannot fill the beam."""
_MAX_ROWS = 100_000
"""A rule of the least share still has hundreds of rows in such a sample."""
_KEPT_OPTIONS = 1_000_000
"""About 50 MB. A range that is fitted exactly has an option for each row of the table."""
_LEAST_ROWS = 8
_LEAST_SHARE = 0.004
"""Among so many rules, some of any smaller size stand out by chance."""
_GREATEST_SHARE = 0.5
"""A rule for most of the rows names no group: it is the others that differ."""
_CLIPPED_SHARE = 0.01
"""So that a few extreme rows do not make a rule of whatever they have in common."""
_DISCOUNT = 0.85
"""For each further condition. Any real group has a part in which its signal is a little stronger."""
_WEAKEST_PART = 0.25
"""Rows belong to a group if their signal is this share of that in its core."""
_POLISH = 5.0
"""About the most merit that a rule near chance gains when its bounds are fitted exactly."""

Evidence = Callable[[Array], Array]
"""From each group's size, sum and sum of squares, (3, groups), to its log likelihood ratio."""


@dataclass(frozen=True, eq=False)
class Found:
    rule: Rule
    merit: float


def best_rules(
    columns: Sequence[Column],
    positions: Array,
    signal: Array,
    count: int,
    *,
    least_merit: float = -1.5,
    length: int = 3,
) -> list[Found]:
    """Up to `count` rules of up to `length` conditions that cover different rows, the best first.

    `signal` has a value for each position. By default a rule may be a little less likely than chance, since other rows
    or a refit have the last word.
    """
    sample = np.sort(np.random.default_rng(0).permutation(len(positions))[:_MAX_ROWS])
    positions, signal = positions[sample], np.nan_to_num(signal[sample].astype(float))
    if not columns or len(positions) < 2 * _LEAST_ROWS or not np.ptp(signal):
        return []
    search = _Search(columns, positions, signal)
    levels = [[Found(Rule(), 0.0)]]
    for _ in range(length):
        longer = [found for parent in levels[-1] for found in search.extended(parent.rule, columns)]
        if len(columns) > _MAX_JOINED_COLUMNS:
            ranked = sorted(longer, key=lambda found: -found.merit)
            columns = list(dict.fromkeys(found.rule.conditions[-1].column for found in ranked))[:_MAX_JOINED_COLUMNS]
        levels.append(search.distinct(longer, _BEAM_WIDTH, are_alike))
    cores = [found for level in levels[1:] for found in level[: count + 1] if found.merit > least_merit - _POLISH]
    return search.distinct([found for found in map(search.widened, cores) if found.merit > least_merit], count, overlap)


def overlap(first: Array, second: Array) -> bool:
    """Whether two masks share half of the smaller one's rows."""
    return 2 * int((first & second).sum()) >= max(min(int(first.sum()), int(second.sum())), 1)


def are_alike(first: Array, second: Array, jaccard: float = 0.7) -> bool:
    """Whether two masks are nearly the same rows."""
    return bool(np.count_nonzero(first & second) >= jaccard * np.count_nonzero(first | second))


class _Search:
    def __init__(self, columns: Sequence[Column], positions: Array, signal: Array) -> None:
        self._columns, self._positions = columns, positions
        sizes = np.abs(signal)
        limit = np.quantile(sizes[sizes > 0], 1 - _CLIPPED_SHARE)
        clipped = signal.clip(-limit, limit)
        standard = (clipped - clipped.mean()) / (clipped.std() or 1.0)
        self._statistics = np.zeros((3, positions.max() + 1))
        """By position: 1, the standardised signal, and its square."""
        self._statistics[:, positions] = [np.ones(len(positions)), standard, standard**2]
        # Rules share their first conditions, and many cores are polished into one rule.
        self._rows = lru_cache(64)(partial(Rule.select, positions=positions))
        kept = _KEPT_OPTIONS // self._statistics.shape[1]
        self._options = lru_cache(kept)(partial(_options, self._rows, self._statistics))

    def extended(self, rule: Rule, columns: Sequence[Column]) -> list[Found]:
        """The best few rules with one more condition, for each column."""
        named = [condition.column for condition in rule.conditions]
        others = [column for column in columns if column not in named]
        return self._with_condition(rule, others, self._evidence) if others else []

    def widened(self, found: Found) -> Found:
        """The rule for the whole group, from that of its core. It keeps the core's merit."""
        core = self._rows(found.rule)
        effect = _WEAKEST_PART * 2 * self._statistics[1, core].mean()
        evidence = partial(_evidence_of_effect, effect)
        rule = self._polished(found.rule, evidence)
        in_table_order = sorted(rule.conditions, key=lambda condition: self._columns.index(condition.column))
        return Found(Rule(tuple(in_table_order)), max(found.merit, self._assessed(rule, self._evidence).merit))

    def _polished(self, rule: Rule, evidence: Evidence) -> Rule:
        """Each condition is fitted again beside the others, and dropped if the rule is as good without it."""
        found = self._assessed(rule, evidence)
        for _ in range(2 * len(rule)):
            condition = found.rule.conditions[0]
            others = found.rule.without(condition)
            found = Found(others.joined(condition), found.merit)
            for is_fine in (False, True):
                near = found.rule.conditions[-1].key if is_fine else None
                variants = self._with_condition(others, [condition.column], evidence, near=near)
                found = max([found, *variants], key=lambda variant: variant.merit)
            if others and (shorter := self._assessed(others, evidence)).merit >= found.merit:
                found = shorter
        return found.rule

    def distinct(self, rules: Sequence[Found], count: int, are_same: Callable[[Array, Array], bool]) -> list[Found]:
        """The best rules, without any whose rows are too like a better one's."""
        kept: list[tuple[Found, Array]] = []
        for found in sorted(rules, key=lambda found: -found.merit):
            mask = np.zeros(self._statistics.shape[1], bool)
            mask[self._rows(found.rule)] = True
            if not any(are_same(mask, other) for _, other in kept):
                kept.append((found, mask))
            if len(kept) == count:
                break
        return [found for found, _ in kept]

    def _with_condition(
        self, rule: Rule, columns: Sequence[Column], evidence: Evidence, *, near: tuple[int, ...] | None = None
    ) -> list[Found]:
        options, found = self._options(rule, tuple(columns), near), []
        totals, costs = np.hstack([one.totals for one in options]), np.concatenate([one.costs for one in options])
        costs += np.log(len(self._columns))
        merits = self._merits(totals, evidence, len(rule) + 1) - costs - rule.cost
        merits[totals[0] == len(self._rows(rule))] = -np.inf
        start = 0
        for column, keys in zip(columns, (one.keys for one in options), strict=True):
            own = merits[start : start + len(keys)]
            for best in [own.argmax()] if isinstance(column, Ranges) else np.argsort(-own)[:_PER_COLUMN]:
                if own[best] > -np.inf:
                    condition = Condition(column, tuple(keys[best].tolist()), costs[start + best])
                    found.append(Found(rule.joined(condition), own[best]))
            start += len(keys)
        return found

    def _assessed(self, rule: Rule, evidence: Evidence) -> Found:
        totals = self._statistics.take(self._rows(rule), axis=1).sum(axis=1, keepdims=True)
        return Found(rule, self._merits(totals, evidence, len(rule))[0] - rule.cost)

    def _merits(self, totals: Array, evidence: Evidence, length: int) -> Array:
        """Before costs."""
        sizes, sums, _ = totals
        row_count = len(self._positions)
        is_allowed = (sizes >= max(_LEAST_ROWS, _LEAST_SHARE * row_count)) & (sizes <= _GREATEST_SHARE * row_count)
        return np.where(is_allowed & (sums > 0), evidence(totals) * _DISCOUNT ** (length - 1), -np.inf)

    def _evidence(self, totals: Array) -> Array:
        """z²/2. A group's own variance counts where it is above the usual, so a few extreme rows make no group."""
        sizes, sums, squares = totals
        own_squares = np.maximum(squares - sums**2 / np.maximum(sizes, 1), sizes)
        return np.asarray(sums**2 / np.maximum((sizes + own_squares) * (1 - sizes / len(self._positions)), 1e-9))


def _evidence_of_effect(effect: float, totals: Array) -> Array:
    """The log likelihood ratio for a group whose signal has this mean."""
    sizes, sums, _ = totals
    return np.asarray(effect * (sums - effect / 2 * sizes))


def _options(
    rows: Callable[[Rule], Array],
    statistics: Array,
    rule: Rule,
    columns: Sequence[Column],
    near: tuple[int, ...] | None,
) -> list[Options]:
    """It is no method, since a cache of one would keep the whole search in memory until the next collection."""
    of_rule = statistics.take(rows(rule), axis=1)
    return [column.options(rows(rule), of_rule, near) for column in columns]
