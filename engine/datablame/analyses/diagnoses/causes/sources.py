"""Faulty sources where the test rows share the fault, so that only the other sources can show it.

A source is one value of a column of few values whose rows are otherwise like the rest: a vendor or an annotator, and
not a species. Its labels are judged by a linear model of the other sources, and its numbers by their distributions.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import stats
from sklearn.preprocessing import normalize

from datablame.analyses.columns import cells as column_cells
from datablame.analyses.diagnoses.rules import search
from datablame.analyses.diagnoses.rules.candidates import Candidate
from datablame.analyses.diagnoses.rules.columns import Columns
from datablame.analyses.diagnoses.rules.conditions import Categories, Column, Condition, Ranges, Rule
from datablame.analyses.diagnoses.values.oddity import Witnesses
from datablame.context.study_context import StudyContext
from datablame.errors import UnavailableError
from datablame.numerics.arrays import Array
from datablame.numerics.linear import newton
from datablame.wording import figure, share

_MOST_SOURCES = 200
"""A column with more values names things, and not where they came from."""
_LEAST_ROWS = 20
"""Fewer are too few for the normal approximations below."""
_PLAIN = 5.0
"""In standard errors. It allows for thousands of sources and columns."""
_WORSE = 2.0
"""How many times the others' errors a source's must be. Sound groups of real tables differ by less."""
_APART = 0.95
"""How often a source's number must lie to one side of another source's. Another unit gives nearly 1."""
_ALIKE = 0.1
"""How far from a half that share may be in a typical column, for the rows to count as like the rest."""
_SAME_SPREAD = 1.25
"""Another unit leaves the spread of the logarithms as it was. This ratio allows for sources that differ a little."""
_LEAST_VALUES = 8
"""Fewer distinct numbers are codes or a scale, and have no unit."""
_MOST_TRIED = 3
"""Each suspect costs refits, and a fault seldom has more sources."""
_NEWTON_STEPS = 3
"""The fit without a source starts from the fit with it, so a few steps reach it."""
_LEAST_CHANCE = 0.01
"""So that no single label is surprise enough."""
_SCALINGS = 30
"""Each closes part of the gap to the classes' shares, and less of it the surer the model is."""


def find(context: StudyContext, columns: Columns) -> Iterator[Candidate]:
    features = set(map(str, getattr(context.used_features(context.raw_rows.train), "columns", ())))
    numbers = [one for one in columns.others if isinstance(one, Ranges) and (str(one.name) in features or not features)]
    numbers = [one for one in numbers if len(one.values) > 2 and one.values.dtype.kind != "M"]
    magnitudes = [_magnitudes(one, columns.train) for one in numbers]
    ranks = [stats.rankdata(values, nan_policy="omit") for values in magnitudes]
    errors = _errors(context.linear_proxy.train_outputs(), context.linear_proxy.head.train.labels)
    suspects: list[tuple[float, Rule, bool]] = []
    for column in columns.others:
        codes, is_feature = _codes(column, columns), str(column.name) in features or not features
        if codes is None or (is_feature and isinstance(column, Ranges)) or column.name in context.raw_rows.media:
            continue
        sizes = np.bincount(codes)
        above = np.array([_share_above(one, codes) for one in ranks]).reshape(-1, len(sizes))
        excess = np.bincount(codes, errors - errors.mean()) / np.sqrt(np.maximum(sizes, 1) * (errors.var() or 1))
        for code in np.flatnonzero((sizes >= _LEAST_ROWS) & (sizes < len(codes) / 2)).tolist():
            rule = Rule((Condition(column, (code,) if isinstance(column, Categories) else (code - 1, code - 1)),))
            distances = np.sort(np.abs(above[:, code] - 0.5))
            allowance = _ALIKE + 1 / np.sqrt(sizes[code])
            if len(numbers) > 1 and distances[-1] > _APART - 0.5 and np.median(distances[:-1]) < allowance:
                order = np.argsort(-np.abs(above[:, code] - 0.5), kind="stable")[: sum(distances > _APART - 0.5)]
                apart = [numbers[place].name for place in order]
                yield from _with_other_numbers(context, rule, apart, magnitudes[order[0]], columns, is_feature)
            if excess[code] > _PLAIN / 2 and (not is_feature or (len(numbers) and distances[-1] < allowance)):
                suspects.append((excess[code], rule, is_feature))
    for _, rule, is_feature in sorted(suspects, key=lambda one: -one[0])[:_MOST_TRIED]:
        yield from _with_other_labels(context, rule, columns, is_feature)


def _codes(column: Column, columns: Columns) -> Array | None:
    """Each training row's value as a number, with 0 for a gap. None for a column that cannot name sources."""
    if isinstance(column, Categories | Ranges):
        codes = (column.codes if isinstance(column, Categories) else column.ranks + 1)[columns.train]
        return codes if codes.max() <= _MOST_SOURCES else None
    return None


def _magnitudes(column: Ranges, positions: Array) -> Array:
    """The cells without their sign, and NaN for a gap or a 0, which is the same in any unit."""
    values = np.append(np.abs(column.values.to_numpy(float)), np.nan)[column.ranks[positions]]
    return np.where(values == 0, np.nan, values)


def _share_above(ranks: Array, codes: Array) -> Array:
    """For each source, the chance that its number exceeds one of another source: the Mann-Whitney statistic."""
    known = ~np.isnan(ranks)
    sizes = np.bincount(codes[known], minlength=codes.max() + 1)
    totals = np.bincount(codes[known], ranks[known], len(sizes)) - sizes * (sizes + 1) / 2
    pairs = sizes * (known.sum() - sizes)
    return np.where((sizes >= _LEAST_ROWS) & (pairs > 0), totals / np.maximum(pairs, 1), 0.5)


def _errors(outputs: Array, labels: Array) -> Array:
    """For each row: a mistake, or the size of the residual."""
    return np.abs(labels - outputs) if outputs.ndim == 1 else np.asarray(outputs.argmax(axis=1) != labels, float)


def _candidate(rule: Rule, columns: Columns, merit: float, evidence: str, is_feature: bool) -> Candidate:
    found = Candidate.of(search.Found(rule, merit), columns, evidence, is_anomaly=True)
    return replace(found, doubted=rule.mask(columns.targets), is_feature=is_feature)


def _with_other_numbers(
    context: StudyContext, rule: Rule, apart: Sequence[Hashable], magnitudes: Array, columns: Columns, is_feature: bool
) -> Iterator[Candidate]:
    """Another unit moves a column, keeps its shape, and shows in no other column. A real kind of row does more.

    `apart` names the columns in which the source stands apart, and the `magnitudes` are those of the first.
    """
    rows = rule.mask(columns.train)
    sides = [magnitudes[side & ~np.isnan(magnitudes)] for side in (rows, ~rows)]
    if min(map(len, sides)) < _LEAST_ROWS or min(len(np.unique(side)) for side in sides) < _LEAST_VALUES:
        return
    own, usual = (float(np.median(side)) for side in sides)
    spreads = [np.abs(np.log(side / np.median(side))).mean() for side in sides]
    by_chance = 2.5 * np.sqrt(sum(1 / len(side) for side in sides))  # About three standard errors of the log ratio.
    has_same_shape = np.ptp(np.log(spreads)) < np.log(_SAME_SPREAD) + by_chance
    if has_same_shape and not usual / _WORSE < own < usual * _WORSE and not _is_borne_out(context, rows, apart):
        evidence = (
            f"Their {apart[0]} is about {figure(own)}, against {figure(usual)} in the other rows, though "
            "they are otherwise alike: it may be in another unit."
        )
        yield replace(_candidate(rule, columns, float(rows.sum()), evidence, is_feature), has_other_unit=True)


def _is_borne_out(context: StudyContext, rows: Array, apart: Sequence[Hashable]) -> bool:
    """By the label and the columns that are not apart as well, since a source may have another unit in several."""
    try:
        cells = column_cells.of_study(context)
    except UnavailableError:
        return False
    is_odd = np.isin(np.arange(len(cells.label.values)), cells.train[rows])
    doubted = [(cells.by_name[name], is_odd) for name in apart if name in cells.by_name]
    return bool(doubted) and doubted[0][0].is_ordered and Witnesses(cells, doubted).on(*doubted[0]) == "true"


def _at_own_level(outputs: Array, labels: Array) -> Array:
    """Shifted to the mean of these labels, or to their classes' shares by iterative scaling."""
    if outputs.ndim == 1:
        return np.asarray(outputs + np.mean(labels - outputs))
    counts, outputs = np.bincount(labels, minlength=outputs.shape[1]), np.maximum(outputs, np.finfo(float).eps)
    for _ in range(_SCALINGS):
        outputs = normalize(outputs * (counts + 0.5) / outputs.sum(axis=0), "l1")
    return outputs


def _surprise(chances: Array, labels: Array) -> float:
    """By how many standard errors the log loss exceeds what these chances themselves expect."""
    losses = -np.log(chances.clip(_LEAST_CHANCE))
    expected = np.vecdot(chances, losses)
    variance = np.vecdot(chances, (losses - expected[:, None]) ** 2).sum()
    return float((losses[np.arange(len(labels)), labels] - expected).sum() / np.sqrt(variance + 1))


def _with_other_labels(context: StudyContext, rule: Rule, columns: Columns, is_feature: bool) -> Iterator[Candidate]:
    """A feature is there to move the label, and a group that the model is unsure of is only hard: neither counts."""
    head, rows = context.linear_proxy.head, rule.mask(columns.train)
    others, theta = replace(head.objective, weights=head.objective.weights * ~rows), head.optimum.theta
    for _ in range(_NEWTON_STEPS):
        theta = newton.one_step(others, theta)
    outputs = context.linear_proxy.train_outputs(theta)
    if is_feature:
        outputs[rows] = _at_own_level(outputs[rows], head.train.labels[rows])
    errors = _errors(outputs, head.train.labels)
    own, usual = errors[rows].mean(), errors[~rows].mean()
    evidence = (own - usual) / np.sqrt(max(errors[rows].var(), errors.var(), 1e-12) / rows.sum())
    is_surprising = outputs.ndim == 1 or _surprise(outputs[rows], head.train.labels[rows]) > _PLAIN
    if own > _WORSE * usual and evidence > _PLAIN and is_surprising:
        sizes = f"disputes {share(own)} of their labels, against {share(usual)} of its own"
        if not len(context.raw_rows.classes):
            sizes = f"misses their labels by {figure(own)} on average, against {figure(usual)} for its own"
        yield _candidate(rule, columns, evidence**2 / 2, f"A model of the other rows {sizes}.", is_feature)
