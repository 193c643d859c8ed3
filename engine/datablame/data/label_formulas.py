"""A few columns from which the label can be worked out: a sum, a product, a threshold on one of those, or a short rule.

A model that is merely good proves nothing, since some labels are easy. So a formula must be all but exact.
"""

import warnings
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from datablame.numerics.arrays import Array

_MOST_TERMS = 6
"""A total is seldom made of more, and with many terms a merely good regression would pass."""
_MOST_RULE_COLUMNS = 3
"""With more, a plane parts the species of penguins or the cultivars of wine."""
_MOST_ERROR = 0.015
"""The error of a formula on nine rows in ten, over the mean deviation of the label. It leaves room for rounding."""
_MOST_MISSES = 0.005
"""The rows that a rule gets wrong, as a share of those outside the largest class."""
_LEAST_MINORITY, _SURE_MINORITY = 50, 200
"""The rows outside the largest class that a rule needs, and below which it may only have found a natural gap."""
_EASY = 0.05
"""The share of a constant's errors that a linear model makes on an easy label, at most."""


def columns_of(cells: Array, labels: Array, *, are_classes: bool) -> list[int]:
    """Positions of the columns of a formula, or none. `cells` are finite numbers, (rows, columns)."""
    found = _of_classes(cells, labels) if are_classes else _of_numbers(cells, labels)
    # Where the other columns say nothing, the formula is all there is to learn, as in simulated data.
    return sorted(found) if found and _any_tells(np.delete(cells, found, axis=1), labels, are_classes) else []


def is_easy(cells: Array, labels: Array, *, are_classes: bool) -> bool:
    """Whether a linear model of all these columns nearly gives the label."""
    model = RidgeClassifier() if are_classes else Ridge()
    predicted = cross_val_predict(model, StandardScaler().fit_transform(cells), labels, cv=KFold(5))
    if are_classes:
        return bool((predicted != labels).sum() <= _EASY * (len(labels) - np.bincount(labels).max()))
    return bool(np.mean((predicted - labels) ** 2) <= _EASY * labels.var())


def _of_numbers(cells: Array, labels: Array) -> list[int]:
    is_positive = labels > 0
    factors = np.flatnonzero((cells[is_positive] > 0).all(axis=0))
    forms = [(np.arange(cells.shape[1]), cells, labels)]
    if is_positive.mean() > 0.5:  # A product is a sum of logarithms.
        forms.append((factors, np.log(cells[is_positive][:, factors]), np.log(labels[is_positive])))
    for positions, terms, total in forms:
        for subset in _subsets(terms, total[:, None], min(_MOST_TERMS, len(total) // 10)):
            if _is_linear_in(terms[:, subset], total):
                return list(positions[subset])
    return []


def _is_linear_in(terms: Array, total: Array) -> bool:
    """Fitting again on the rows that fit best forgives a few that were typed wrongly or filled in."""
    design, is_kept = np.column_stack([terms, np.ones(len(total))]), np.ones(len(total), bool)
    for _ in range(4):
        errors = np.abs(total - design @ np.linalg.lstsq(design[is_kept], total[is_kept], rcond=None)[0])
        is_kept = errors <= np.quantile(errors, 0.9)
    return bool(errors[is_kept].max() < _MOST_ERROR * np.abs(total[is_kept] - np.median(total)).mean())


def _of_classes(cells: Array, labels: Array) -> list[int]:
    counts = np.bincount(labels)
    minority = len(labels) - counts.max()
    if minority < _LEAST_MINORITY or np.count_nonzero(counts) > minority / 10:
        return []
    cells = StandardScaler().fit_transform(cells)
    tree = DecisionTreeClassifier(max_leaf_nodes=8, random_state=0)
    importances = tree.fit(cells, labels).feature_importances_
    ranked = np.argsort(-importances, kind="stable")[: min(np.count_nonzero(importances), _MOST_RULE_COLUMNS)]
    rules: list[tuple[Any, list[int]]] = [(tree, list(ranked[:count])) for count in range(2, len(ranked) + 1)]
    plane, one_hot = LogisticRegression(C=1e6, max_iter=200), labels[:, None] == np.flatnonzero(counts)
    rules += [(plane, subset) for subset in _subsets(cells, one_hot.astype(float), _MOST_RULE_COLUMNS)]
    if minority < _SURE_MINORITY / 2:  # Anything more flexible than a line can part so few rows by luck.
        rules = [(rule, subset) for rule, subset in rules if rule is plane and len(subset) <= 2]

    def holds(rule: Any, subset: list[int]) -> bool:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            predicted = rule.fit(cells[:, subset], labels).predict(cells[:, subset])
        # A rule that made the labels has rows right beside its boundary.
        nudged = cells[:, subset] + np.random.default_rng(0).normal(0, 0.05, (len(cells), len(subset)))
        is_made = minority >= _SURE_MINORITY or (rule.predict(nudged) != predicted).sum() >= 0.03 * minority
        return bool(is_made and (predicted != labels).sum() <= _MOST_MISSES * minority)

    for rule, subset in rules:
        if holds(rule, subset):
            smaller = (list(fewer) for fewer in combinations(subset, len(subset) - 1) if fewer)
            return next((fewer for fewer in smaller if holds(rule, fewer)), subset)
    return []


def _subsets(cells: Array, targets: Array, most: int) -> Iterator[list[int]]:
    """For each size up to `most`, columns that fit the targets well by least squares, the smallest set first.

    Columns are added greedily beyond that size and then taken away, since a stand-in often comes before the real ones.
    """
    cells, targets = cells - cells.mean(axis=0), targets - targets.mean(axis=0)
    cells = cells / np.maximum(np.linalg.norm(cells, axis=0), 1e-300)
    chosen: list[int] = []
    rest = cells.copy()
    for _ in range(min(2 * most + 2, cells.shape[1])):
        sizes = np.einsum("ij,ij->j", rest, rest)
        gains = np.where(sizes > 1e-12, ((rest.T @ targets) ** 2).sum(axis=1) / np.maximum(sizes, 1e-12), 0)
        if not gains.max() > 0:
            break
        chosen.append(best := int(gains.argmax()))
        rest -= np.outer(rest[:, best], rest[:, best] @ rest / sizes[best])
    subsets = []
    while chosen:
        subsets.append(list(chosen))
        inverse = np.linalg.pinv(cells[:, chosen].T @ cells[:, chosen], hermitian=True)
        del chosen[int((((inverse @ cells[:, chosen].T @ targets) ** 2).sum(axis=1) / np.diag(inverse)).argmin())]
    yield from (subset for subset in reversed(subsets) if len(subset) <= most)


def _any_tells(cells: Array, labels: Array, are_classes: bool) -> bool:
    """Whether the ranks of some column go with the label, at a level of 0.001 for all columns together."""
    groups = labels if are_classes else np.ceil(5 * stats.rankdata(labels) / len(labels))
    varied, samples = cells[:, np.ptp(cells, axis=0) > 0], np.unique(groups)
    if not varied.size or len(samples) < 2:
        return False
    chances = stats.kruskal(*(varied[groups == group] for group in samples)).pvalue
    return bool(np.min(chances) * varied.shape[1] < 0.001)
