"""Why this row? What makes a training row and a target alike to the model.

Each part of the row is swapped in turn, a column for other rows' values and a word for nothing. A part's share is how
much of the likeness goes with it. So the answer is in the user's own columns, whatever the pipeline makes of them.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from datablame.analyses.influence import row_variants
from datablame.context.row_ids import positions_of
from datablame.context.study_context import StudyContext
from datablame.data.rows import Rows
from datablame.models.capabilities import EMBEDDING, LEAF_KERNEL
from datablame.models.capabilities.linear_head import LinearHead
from datablame.models.model import Model
from datablame.numerics.arrays import Array, dense, squared_norms
from datablame.results import Table

_NAMED_PARTS = 3
_LEAST_NAMED_SHARE = 0.1
"""A sentence names up to three parts, and none this minor. The table has the rest."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Likeness(Table):
    """By column or word, the largest first: its `share` of the likeness, and its value in `target` and `row`."""

    summary: str


@dataclass(frozen=True)
class _Closeness:
    of: Callable[[Rows], Array]
    """For variants of the training row, how alike each is to the target. More is closer."""
    basis: str
    """To follow "By"."""


def why(context: StudyContext, target: Hashable, row: Hashable) -> Likeness:
    data = context.model_inputs
    target_row = data.targets.take(positions_of([target], data.targets, "targets"))
    train_row = data.train.take(positions_of([row], data.train, "training rows"))
    closeness = _closeness(context.model, target_row, train_row)
    variants = row_variants.of(train_row, target_row, data, context.seed)

    drops = np.zeros(len(variants.parts))
    if len(drops):
        by_variant = closeness.of(train_row)[0] - closeness.of(variants.rows)
        drops = np.bincount(variants.part_of_row, by_variant) / np.bincount(variants.part_of_row)
    gains = np.where(drops > 1e-9 * np.abs(drops).max(initial=0), drops, 0)
    table = variants.parts.assign(share=gains / (gains.sum() or 1))[["share", "target", "row"]]
    table = table[table["share"] > 0].sort_values("share", ascending=False, kind="stable")
    summary = _summary_of_shared_words(table) if variants.are_estimated else _summary(table, closeness.basis)
    return Likeness(table=table, summary=summary, warnings=context.warnings)


def _closeness(model: Model, target: Rows, row: Rows) -> _Closeness:
    if model.has(LEAF_KERNEL):
        kernel = model.get(LEAF_KERNEL)
        return _Closeness(
            lambda rows: kernel.leaves_kept(target, row, rows), "the splits above the leaves that they share"
        )
    if model.has_linear_head:
        return _by_linear_terms(model.linear_head(), target, row)
    embedding = model.get(EMBEDDING)
    point = dense(embedding.embed(target))[0]

    def closeness(rows: Rows) -> Array:
        points = embedding.embed(rows)
        return np.asarray(2 * (points @ point) - squared_norms(points))

    return _Closeness(closeness, "their distance in the model's features")


def _by_linear_terms(head: LinearHead, target: Rows, row: Rows) -> _Closeness:
    """The size of the row's first-order score, g*ᵀ H⁻¹ x_i e_i, with its residual held fixed."""
    optimum = head.optimum
    target_features, row_features = dense(head.design(target)), dense(head.design(row))
    target_slope = head.target_loss.gradient(target_features @ optimum.theta, target.labels)
    row_slope = head.target_loss.gradient(row_features @ optimum.theta, row.labels)[0]
    direction = optimum.inverse.solve(target_features[:, :, None] * target_slope[:, None, :])[0] @ row_slope
    direction *= np.sign(row_features[0] @ direction)
    return _Closeness(lambda rows: np.asarray(head.design(rows) @ direction), "the largest terms of the row's score")


def _summary(table: pd.DataFrame, basis: str) -> str:
    if table.empty:
        return f"By {basis}, nothing makes this row more like the target than other rows are."
    return f"By {basis}, what ties this row to the target is {_largest_parts(table)}."


def _summary_of_shared_words(table: pd.DataFrame) -> str:
    if table.empty:
        return "No word that the two texts share ties them, so any likeness lies in the rest of their wording."
    return (
        f"Of the words that the two texts share, what ties them most is {_largest_parts(table)}, "
        "as estimated from the training texts that hold each word."
    )


def _largest_parts(table: pd.DataFrame) -> str:
    largest = table.head(_NAMED_PARTS)
    largest = largest[largest["share"] >= min(_LEAST_NAMED_SHARE, largest["share"].iloc[0])]
    names = largest.index.map("“{}”".format) if table.index.name == "word" else largest.index
    parts = [f"{name} ({share:.0%})" for name, share in zip(names, largest["share"], strict=True)]
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"
