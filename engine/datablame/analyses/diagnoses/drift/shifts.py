"""What differs between two sets of rows: their place in time, the labels' level, the rows as wholes, each column."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from datablame.analyses.changes import intervals, judge
from datablame.analyses.columns import cells
from datablame.analyses.diagnoses.labels.votes import annotator_column
from datablame.context.study_context import StudyContext
from datablame.data.column_groups import in_natural_type
from datablame.data.column_roles import is_like_id
from datablame.data.rows import Rows
from datablame.errors import UnavailableError, listing
from datablame.numerics.arrays import Array
from datablame.wording import figure, share

BY_CHANCE = 0.001
"""Strict, since a random split must all but never show drift."""
_LEAST_SHIFT = 0.15
"""Of the labels' level, in their standard deviations. For a class of 20%, that is 6 points."""
_SAMPLE_ROWS = 4000
"""Of each side. They give the ROC AUC to about 0.01."""
_MOVED = 0.2
"""The share of a column's cells that must differ."""


@dataclass(frozen=True)
class Shift:
    """Of a class's share, or of the mean of numbers."""

    subject: str
    old: float
    new: float
    size: float
    """In standard deviations of the labels."""
    is_clear: bool
    is_share: bool

    def told(self, value: float) -> str:
        return share(value) if self.is_share else figure(value)


def time_column(context: StudyContext) -> Hashable | None:
    """The user's, or else a column of dates or a counter in which every test row comes after the training rows."""
    data = context.raw_rows
    if (named := context.definition.roles.time) is not None:
        return named if named in data.targets.table else None
    for name in data.train.table.columns[1:].intersection(data.targets.table.columns, sort=False):
        sample = data.train.table[name].head(_SAMPLE_ROWS)
        if name in data.media or (sample.dtype == object and not sample.map(pd.api.types.is_scalar).all()):
            continue
        sample = in_natural_type(sample)
        if sample.dtype.kind == "M" or (sample.dtype.kind in "iu" and sample.is_unique and not is_like_id(sample)):
            in_train, in_test = time_ranks(context, name)
            if in_train.max() <= in_test.min() and in_train.min() < in_train.max():
                return name  # type: ignore[no-any-return]
    return None


def time_ranks(context: StudyContext, time: Hashable) -> list[Array]:
    """Each training row's and each target's place in time, from 0 to 1."""
    data = context.raw_rows
    cells = in_natural_type(pd.concat([data.train.table[time], data.targets.table[time]], ignore_index=True))
    return np.split(cells.rank(pct=True).fillna(0).to_numpy(float), [len(data.train)])


def label_shift(old: Rows, new: Rows) -> Shift:
    """Of the class that moved most, or of the positive one. The rows of a group count as one draw."""
    classes, positive = old.target_type.classes, old.target_type.positive
    sides, columns = (old, new), np.arange(len(classes)) if positive is None else np.array([positive])
    values = [rows.labels[:, None] == columns if len(classes) else rows.labels[:, None] for rows in sides]
    means = [rows.shares @ labels for rows, labels in zip(sides, values, strict=True)]
    spreads = np.maximum(np.concatenate(values).std(axis=0), 1e-12)
    errors, draws = zip(*map(intervals.error_of_mean, values, sides), strict=True)
    error = np.maximum(np.hypot(*errors), spreads * np.sqrt(1 / draws[0] + 1 / draws[1]) / 2)
    sizes = np.abs(means[1] - means[0]) / spreads
    is_clear = (sizes > _LEAST_SHIFT) & (2 * stats.norm.sf(sizes * spreads / error) * len(sizes) < BY_CHANCE)
    most = int(np.argmax(sizes + is_clear * sizes.max()))
    subject = "The mean label"
    if len(classes):
        name = listing([classes[columns[most]]])
        subject = f"The share of positives ({name})" if len(classes) == 2 else f"The share of the class {name}"
    return Shift(subject, means[0][most], means[1][most], sizes[most], bool(is_clear[most]), len(classes) > 0)


def odds_of_test(context: StudyContext) -> tuple[float, Array]:
    """How well a linear classifier tells test rows from training rows, and each training row's odds of being one."""

    def compute() -> dict[str, Array | float]:
        data, random = context.embedded_rows, np.random.default_rng(context.seed)
        train, test = (np.sort(random.permutation(len(rows))[:_SAMPLE_ROWS]) for rows in (data.train, data.targets))
        parts = (data.labelled, data.train_positions[train]), (data.targets, test)
        points = np.vstack([_points(context, *part) for part in parts])
        is_test = np.arange(len(points)) >= len(train)
        model = LogisticRegression(C=0.1, class_weight="balanced", tol=1e-3)
        folds = StratifiedKFold(2, shuffle=True, random_state=context.seed)
        scores = cross_val_predict(model, points, is_test, cv=folds, method="decision_function")
        is_clear = stats.mannwhitneyu(scores[is_test], scores[~is_test], alternative="greater").pvalue < BY_CHANCE
        if not is_clear:
            return {"auc": 0.5, "odds": np.empty(0)}
        logits = model.fit(points, is_test).decision_function(_points(context, data.labelled, data.train_positions))
        return {"auc": roc_auc_score(is_test, scores), "odds": np.exp(logits.clip(-9, 9))}

    if min(len(context.raw_rows.targets), len(context.raw_rows.train)) < 2 * judge.LEAST_ROWS:
        return 0.5, np.empty(0)
    entry = context.cache.remember(("test odds", context.encoding_notes), compute)
    return float(entry["auc"]), entry["odds"]


def _points(context: StudyContext, rows: Rows, positions: Array) -> Array:
    """Who labelled a row is no part of it, so that column is made the same for all."""
    if (annotator := annotator_column(context)) in getattr(rows.features, "columns", ()):
        same = context.embedded_rows.train.features[annotator].iloc[np.zeros(len(rows), int)]
        rows = replace(rows, features=rows.features.assign(**{str(annotator): same.array}))
    return context.points.embed(rows, positions).clip(-5, 5)


def moved_columns(context: StudyContext, time: Hashable | None) -> list[Hashable]:
    """The features that clearly differ between training and test rows, the furthest first."""
    with suppress(UnavailableError):  # The features are no columns.
        table = cells.of_study(context)
        drifts = {one.name: one.drift(table.train, table.targets) for one in table.features}
        moved = {name: distance for name, (distance, chance) in drifts.items() if chance * len(drifts) < BY_CHANCE}
        return [name for name in sorted(moved, key=lambda name: -moved[name]) if moved[name] > _MOVED and name != time]
    return []
