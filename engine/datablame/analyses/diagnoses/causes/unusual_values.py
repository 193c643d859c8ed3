"""Groups of training rows in which a feature has values that the test rows do not have, as in a wrong unit.

Such rows hold a coefficient in place together, so that no single one has much influence. No label is looked at.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from datablame.analyses.diagnoses.rules import search
from datablame.analyses.diagnoses.rules.candidates import Candidate
from datablame.analyses.diagnoses.rules.columns import Columns
from datablame.analyses.diagnoses.rules.conditions import Condition, Ranges, Rule
from datablame.context.study_context import StudyContext
from datablame.numerics.arrays import Array

_MOST_UNUSUAL_COLUMNS = 2
"""Each adds a candidate that has to be retrained."""
_PLAIN_RARITY = 2.5
"""Odds of about 12 to 1 against chance, after allowing for every range of every column."""
_RANGE_COST = 0.8
"""Ranges that overlap are not separate chances."""
_ORIGIN_RECALL, _ORIGIN_PRECISION = 0.7, 0.25
"""A rule tells where the values came from if it has this share of them, and they are this share of its rows."""


def find(context: StudyContext, columns: Columns) -> Iterator[Candidate]:
    """The values themselves make a rule. One about the other columns may tell where they came from, and find more."""
    names = set(map(str, getattr(context.used_features(context.raw_rows.train), "columns", ())))
    numbers = [one for one in columns.in_targets if isinstance(one, Ranges) and (not names or str(one.name) in names)]
    ranges = [_unusual_range(column, columns, len(numbers)) for column in numbers]
    for found in sorted(ranges, key=lambda found: -found.merit)[:_MOST_UNUSUAL_COLUMNS]:
        if found.merit <= 0:
            continue
        evidence = f"Many have {found.rule}, which is rare among the test rows."
        is_plain = found.merit > _PLAIN_RARITY
        direct = Candidate.of(found, columns, "Such values are rare among the test rows.", is_anomaly=is_plain)
        yield direct
        others = [column for column in columns.others if column is not found.rule.conditions[0].column]
        for origin in search.best_rules(others, columns.train, direct.rows, count=1):
            source = Candidate.of(replace(origin, merit=found.merit + 1), columns, evidence, is_anomaly=is_plain)
            shared = np.count_nonzero(source.rows & direct.rows)
            if shared > _ORIGIN_RECALL * direct.rows.sum() and shared > _ORIGIN_PRECISION * source.rows.sum():
                yield source


def _unusual_range(column: Ranges, columns: Columns, column_count: int) -> search.Found:
    """The range that has the most training rows for its targets, by a binomial likelihood ratio."""
    positions = np.r_[columns.train, columns.targets]
    is_train = positions < len(columns.train)
    share, key, merit = is_train.mean(), None, -np.inf
    for _ in range(3):  # By bins, and then each end exactly.
        options = column.options(positions, np.array([is_train, ~is_train], float), near=key)
        in_train, in_test = options.totals
        size = in_train + in_test
        ratios = special.rel_entr(in_train, share * size) + special.rel_entr(in_test, (1 - share) * size)
        is_allowed = (in_test * share < in_train * (1 - share) / 3) & (in_train < len(columns.train) / 2)
        merits = np.where(is_allowed, ratios - _RANGE_COST * options.costs - np.log(column_count), -np.inf)
        key, merit = tuple(options.keys[merits.argmax()].tolist()), merits.max()
    assert key is not None
    rule = Rule((Condition(column, key),))
    return search.Found(rule, merit + _remoteness(column, rule.select(columns.train), columns.targets))


def _remoteness(column: Ranges, rows: Array, targets: Array) -> float:
    """Ranks do not tell how far beyond all the targets these rows lie, which is telling where the rows are few."""
    inside, usual = (column.ranks[positions][column.ranks[positions] >= 0] for positions in (rows, targets))
    if not len(inside) or not len(usual) or usual.min() == usual.max():
        return 0.0
    middle, low, high = column.values[[int(np.median(inside)), usual.min(), usual.max()]]
    return len(inside) * float(np.log1p(max((middle - high) / (high - low), (low - middle) / (high - low), 0))) / 2
