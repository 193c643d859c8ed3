"""The training rows that lie nearest to a target among the model's own features, and what their labels are."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from datablame import wording
from datablame.context.row_ids import positions_of
from datablame.context.study_context import StudyContext
from datablame.models.capabilities import EMBEDDING
from datablame.numerics.arrays import Array, as_matrix, dense, squared_norms
from datablame.results import Table, beside, check_count

_UNNOTICED_SECONDS = 0.1
"""What embedding all the targets may add to the first question."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SimilarRows(Table):
    """By row id, the nearest first: its `distance`, and then its own columns."""

    positions: Array
    summary: str


def similar_rows(context: StudyContext, target: Hashable, k: int) -> SimilarRows:
    check_count(k)
    data = context.model_inputs
    position = positions_of([target], data.targets, "targets")
    embedding = context.model.get(EMBEDDING)
    points = context.kept("training points", None, lambda: as_matrix(embedding.embed(data.train)))
    norms = context.kept("their squared norms", None, lambda: squared_norms(points))
    if not data.has_test:
        point = dense(points[position])[0]
    elif len(data.targets) > len(data.train) or len(data.targets) * context.model.size.row_seconds > _UNNOTICED_SECONDS:
        point = dense(embedding.embed(data.targets.take(position)))[0]
    else:  # A pipeline spends its time on each call and hardly on each row, so one call serves every later question.
        point = dense(context.kept("target points", None, lambda: embedding.embed(data.targets))[position])[0]
    squares = norms - 2 * (points @ point) + np.square(point, dtype=float).sum()
    order = pd.Series(squares).nsmallest(k + 1).index.to_numpy()
    if not data.has_test:  # The target is a training row itself.
        order = order[data.train.ids[order] != target]
    order = order[:k]
    distances = pd.DataFrame({"distance": np.sqrt(np.maximum(squares[order], 0))})
    return SimilarRows(
        table=beside(distances, context.raw_rows.train.shown(order)),
        positions=order,
        summary=_summary(data.train.labels[order], data.targets.labels[position[0]], has_classes=len(data.classes) > 0),
        warnings=context.warnings,
    )


def _summary(labels: Array, own: float, *, has_classes: bool) -> str:
    opening = f"Of the {len(labels):,} training rows nearest to the target in the model's features"
    if has_classes or not len(labels):
        same = int((labels == own).sum())
        return f"{opening}, {same or 'none'} {'has' if same <= 1 else 'have'} its label."
    low, high, own_label = (wording.figure(label) for label in (labels.min(), labels.max(), own))
    return f"{opening}, the labels run from {low} to {high}. Its own is {own_label}."
