"""Columns that hold two kinds of thing: two units, numbers and words, or gaps that are really the label."""

import numpy as np
import pandas as pd
from scipy import stats

from datablame import wording
from datablame.analyses.columns.cells import Cells, Column
from datablame.analyses.diagnoses.values.oddity import Oddity, Witnesses
from datablame.data import column_warnings, number_parsing
from datablame.errors import listing
from datablame.numerics.arrays import Array

_FACTORS = np.array(
    [2.2046, 2.54, 3.2808, 4.184, 7, 10, 12, 18.016, 24, 25.4, 30.48, 52, 60, 100, 365, 1000, 3600, 1e6]
)
"""Between usual units, such as pounds and kilograms, inches and centimetres, and months and years."""
_LEAST_GROUP = 8
"""Distinct values in each unit."""
_SEPARATION = 2.5
"""Between two groups' means, in the sum of their standard deviations. Halving a uniform column gives 1.7."""
_IN_BETWEEN = 0.05
"""The rows in the middle fifth between the groups, as a share of the smaller. A mere tail has many more there."""
_MOST_WORDS = 5
"""Codes and units come in a few spellings. More are real categories."""
_TELLING, _GIVING_AWAY = 0.3, 0.5
"""The share of the label's variance that a column's gaps alone explain. Things that a row may simply lack, such as a
house's fireplace, stay below the first."""
_LEAST_GAPS, _BY_CHANCE = 10, 1e-9
"""Every column is tested, and gaps often go a little with the label, so only the plainest count."""


def mixed_units(column: Column, witnesses: Witnesses) -> Oddity | None:
    """Two groups of like spread on a log scale, a usual factor apart, in rows that are otherwise alike."""
    values = column.values.to_numpy()
    logs = np.sort(np.log(values[values > 0]))
    if column.kind != "numbers" or (values < 0).any() or len(distinct := np.unique(logs)) < 4 * _LEAST_GROUP:
        return None
    cuts = np.searchsorted(logs, distinct[_LEAST_GROUP : -_LEAST_GROUP + 1])
    (low, low_spread), (high, high_spread) = _moments(logs, cuts), _moments(logs[::-1], len(logs) - cuts)
    best = np.argmax((high - low) / (low_spread + high_spread))
    cut, distance, spreads = cuts[best], high[best] - low[best], np.array([low_spread[best], high_spread[best]])
    factor = _FACTORS[np.abs(np.log(_FACTORS) - distance).argmin()]
    tolerance = 0.05 + 3 * np.sqrt(spreads**2 @ [1 / cut, 1 / (len(logs) - cut)])
    is_alike = spreads.max() < 2 * spreads.min() and abs(np.log(factor) - distance) < tolerance
    in_between = np.count_nonzero(np.abs(logs - (low[best] + high[best]) / 2) < distance / 10)
    has_valley = in_between <= _IN_BETWEEN * min(cut, len(logs) - cut)
    if distance < _SEPARATION * spreads.sum() or not is_alike or not has_valley:
        return None
    boundary, is_larger = np.exp(logs[cut - 1 : cut + 1].mean()), 2 * cut > len(logs)
    is_odd = values > boundary if is_larger else (values < boundary) & (values > 0)
    if (testimony := witnesses.on(column, is_odd)) == "true":
        return None
    detail = f"those {'above' if is_larger else 'below'} {wording.figure(boundary)} are about {factor:,.4g} times"
    detail += " too large" if is_larger else " too small"
    is_strong = testimony == "false" or np.log10(factor) % 1 == 0
    return Oddity("units", column.name, np.flatnonzero(is_odd), (), detail, bool(is_strong))


def _moments(values: Array, counts: Array) -> tuple[Array, Array]:
    """The mean and the standard deviation of the first values, for each of these counts."""
    means = np.cumsum(values)[counts - 1] / counts
    return means, np.sqrt(np.maximum(np.cumsum(values**2)[counts - 1] / counts - means**2, 1e-12))


def numbers_as_text(column: Column) -> Oddity | None:
    """Numbers that a unit or a few words have turned into categories. Codes with many letters are left alone."""
    if column.kind != "categories" or (example := column_warnings.text_among_numbers(column.values)) is None:
        return None
    is_text = number_parsing.parse(column.values)[1].to_numpy()
    words, detail = column.values[is_text].drop_duplicates(), f"cells such as {listing([example[:40]])}"
    if len(words) <= _MOST_WORDS and not words.str.contains(r"\d").any():
        return Oddity.of("text", column, is_text, detail)
    if words.str.replace(r"[\d.,\s]+", "", regex=True).nunique() > _MOST_WORDS:
        return None
    return Oddity("text", column.name, np.flatnonzero(is_text), (), detail, is_strong=bool(is_text.mean() > 0.5))


def telling_gaps(column: Column, cells: Cells) -> Oddity | None:
    """Whether a cell is empty says much of the label, or the rows on one side all have one class."""
    is_gap, labels = column.values.isna().to_numpy()[cells.train], cells.label.values.iloc[cells.train]
    if min(is_gap.sum(), (~is_gap).sum()) < _LEAST_GAPS or labels.nunique() < 2:
        return None
    if cells.label.is_ordered:
        scores, is_pure = labels.rank(), False
        usual, odd = (wording.figure(labels[side].median()) for side in (~is_gap, is_gap))
        detail = f"the label's median is {odd} where it is empty, and {usual} elsewhere"
    else:
        by_side = {side: labels[is_gap == side].value_counts(normalize=True) for side in (True, False)}
        shares = pd.DataFrame(by_side).fillna(0).sort_index()
        name = (shares[True] - shares[False]).abs().round(9).add(1e-12 * shares[True]).idxmax()
        scores, rare = labels.eq(name).astype(float), is_gap if is_gap.mean() < 0.5 else ~is_gap
        is_pure = scores[rare].nunique() == 1 and scores.eq(scores[rare].iloc[0]).mean() <= 0.5
        usual, odd = (wording.share(scores[side].mean()) for side in (~is_gap, is_gap))
        detail = f"{odd} of the rows where it is empty are {listing([name])}, against {usual} elsewhere"
    correlation = stats.pearsonr(scores, is_gap.astype(float))
    if correlation.pvalue > _BY_CHANCE or not (is_pure or correlation.statistic**2 > _TELLING):
        return None
    gaps = np.flatnonzero(column.values.isna())
    return Oddity("gaps", column.name, gaps, (), detail, is_strong=correlation.statistic**2 > _GIVING_AWAY)
