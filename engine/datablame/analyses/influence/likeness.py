"""Why this row? What makes a training row and a target alike to the model.

Each part of the row is swapped in turn, a column for other rows' values and a word for nothing. A part's share is how
much of the likeness goes with it. So the answer is in the user's own columns, whatever the pipeline makes of them.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.context.row_ids import positions_of
from datablame.context.study_context import StudyContext
from datablame.data import media
from datablame.data.rows import Dataset, Rows
from datablame.errors import UnavailableError
from datablame.models.capabilities import EMBEDDING, LEAF_KERNEL
from datablame.models.capabilities.linear_head import LinearHead
from datablame.models.model import Model
from datablame.numerics.arrays import Array, as_matrix, dense, squared_norms
from datablame.results import Table

_NAMED_PARTS = 3
_LEAST_NAMED_SHARE = 0.1
"""A sentence names up to three parts, and none this minor. The table has the rest."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Likeness(Table):
    """By column or word, the largest first: its `share` of the likeness, and its value in `target` and `row`."""

    summary: str


_Closeness = Callable[[Rows], Array]
"""For variants of the training row, how alike each is to the target. More is closer."""


def why(context: StudyContext, target: Hashable, row: Hashable) -> Likeness:
    data = context.model_inputs
    target_row = data.targets.take(positions_of([target], data.targets, "targets"))
    train_row = data.train.take(positions_of([row], data.train, "training rows"))
    closeness, basis = _closeness(context.model, target_row, train_row)
    variants = _variants(train_row, target_row, data, context.seed)

    drops = np.zeros(len(variants.parts))
    if len(drops):
        by_variant = closeness(train_row)[0] - closeness(variants.rows)
        drops = np.bincount(variants.part_of_row, by_variant) / np.bincount(variants.part_of_row)
    gains = np.where(drops > 1e-9 * np.abs(drops).max(initial=0), drops, 0)
    table = variants.parts.assign(share=gains / (gains.sum() or 1))[["share", "target", "row"]]
    table = table[table["share"] > 0].sort_values("share", ascending=False, kind="stable")
    summary = _summary_of_shared_words(table) if variants.are_estimated else _summary(table, basis)
    return Likeness(table=table, summary=summary, warnings=context.warnings)


def _closeness(model: Model, target: Rows, row: Rows) -> tuple[_Closeness, str]:
    """With what it goes by."""
    if model.has(LEAF_KERNEL):
        return partial(model.get(LEAF_KERNEL).leaves_kept, target, row), "the splits above the leaves that they share"
    if model.has_linear_head:
        return _by_linear_terms(model.linear_head(), target, row), "the largest terms of the row's score"
    embedding = model.get(EMBEDDING)
    point = dense(embedding.embed(target))[0]

    def closeness(rows: Rows) -> Array:
        points = as_matrix(embedding.embed(rows))
        return np.asarray(2 * (points @ point) - squared_norms(points))

    return closeness, "their distance in the model's features"


def _by_linear_terms(head: LinearHead, target: Rows, row: Rows) -> _Closeness:
    """The size of the row's first-order score, g*ᵀ H⁻¹ x_i e_i, with its residual held fixed."""
    optimum = head.optimum
    target_features, row_features = dense(head.design(target)), dense(head.design(row))
    target_slope = head.target_loss.gradient(target_features @ optimum.theta, target.labels)
    row_slope = head.target_loss.gradient(row_features @ optimum.theta, row.labels)[0]
    direction = optimum.inverse.solve(target_features[:, :, None] * target_slope[:, None, :])[0] @ row_slope
    direction *= np.sign(row_features[0] @ direction)
    return lambda rows: np.asarray(head.design(rows) @ direction)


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


# Copies of one row, each with one of its parts swapped: a column, or a word of its text.


_MOST_CELLS = 20_000_000
_MOST_DONORS = 64
_MOST_WORDS = 200
_MOST_TEXTS = 10_000
"""These four bound the copies and the regression, since a click on a row waits for them."""
_WORD = re.compile(r"\w+")


@dataclass(frozen=True, eq=False)
class _Variants:
    parts: pd.DataFrame
    """By the part's name, its value in the `target` and in the `row`."""
    rows: Rows
    part_of_row: Array
    """For each variant, the position of the part that was swapped."""
    are_estimated: bool = False
    """Whether the parts are the words that the two texts share, with their effects estimated from other texts."""


def _variants(row: Rows, target: Rows, data: Dataset, seed: int) -> _Variants:
    features = row.features
    if "picture" in data.media.values() or np.ndim(features) > 2:
        raise UnavailableError("Pictures and other grids have no columns to name; look at the two side by side.")
    if sparse.issparse(features):
        return _without_each_entry(row, target)
    if isinstance(features, pd.DataFrame) and list(data.media) == list(features.columns) and features.shape[1] == 1:
        return _without_each_word(row, target)
    if len(data.media) == 1 and isinstance(features, pd.DataFrame) and all(map(media.is_vector, features)):
        return _without_each_shared_word(row, target, data.train, next(iter(data.media)))
    return _with_each_column_swapped(row, target, data.train, seed)


def _with_each_column_swapped(row: Rows, target: Rows, train: Rows, seed: int) -> _Variants:
    is_table = isinstance(row.features, pd.DataFrame)
    cells = pd.DataFrame(row.features) if is_table else pd.DataFrame(row.features).add_prefix("x")
    part_of_column, names = pd.factorize(pd.Index([media.source_column(name) for name in cells.columns]))
    donor_count = int(np.clip(_MOST_CELLS // (len(names) * cells.shape[1]), 1, _MOST_DONORS))
    donors = np.random.default_rng(seed).permutation(len(train))[:donor_count]
    part_of_row = np.repeat(np.arange(len(names)), len(donors))
    is_swapped = part_of_row[:, None] == part_of_column

    copies = _copies(row, len(part_of_row))
    others = train.take(np.tile(donors, len(names))).features
    if is_table:
        features = copies.features.mask(is_swapped, others.reset_index(drop=True)).astype(cells.dtypes)
    else:
        features = np.where(is_swapped, others, copies.features)
    values = {"target": _values(target, names), "row": _values(row, names)}
    return _Variants(pd.DataFrame(values, names.rename("column")), replace(copies, features=features), part_of_row)


def _without_each_word(row: Rows, target: Rows) -> _Variants:
    text = str(row.features.iloc[0, 0])
    parts = _word_counts(text, target.features.iloc[0, 0]).head(_MOST_WORDS)
    copies = _copies(row, len(parts))
    features = copies.features.copy()
    features.iloc[:, 0] = [re.sub(rf"(?i)\b{re.escape(word)}\b", "", text) for word in parts.index]
    return _Variants(parts, replace(copies, features=features), np.arange(len(parts)))


def _without_each_shared_word(row: Rows, target: Rows, train: Rows, column: Hashable) -> _Variants:
    """For embedded texts, whose encoder is not kept with the study.

    What a word adds to a vector is estimated by ridge regression of the training vectors on which of the row's words
    their texts hold.
    """
    parts = _word_counts(row.table[column].iloc[0], target.table[column].iloc[0])
    parts = parts.sort_values("target", ascending=False, kind="stable").head(_MOST_WORDS)
    row_words = parts.index.tolist()
    sample = train.take(np.arange(0, len(train), len(train) // _MOST_TEXTS + 1))
    texts = [set(_words(text)) for text in sample.table[column]]
    has_word = np.array([[word in words for word in row_words] for words in texts], float)
    has_word -= has_word.mean(axis=0)
    vectors = sample.features.to_numpy(float)
    added = np.linalg.solve(has_word.T @ has_word + np.eye(len(parts)), has_word.T @ vectors)

    is_shared = parts["target"].to_numpy() > 0
    copies = _copies(row, int(is_shared.sum()))
    features = (copies.features - added[is_shared]).astype(copies.features.dtypes)
    return _Variants(parts[is_shared], replace(copies, features=features), np.arange(len(copies)), are_estimated=True)


def _words(text: object) -> list[str]:
    return [] if pd.isna(text) else _WORD.findall(str(text).lower())


def _word_counts(row_text: object, target_text: object) -> pd.DataFrame:
    """For each word of the row, how often the `target` and the `row` hold it."""
    in_row, in_target = Counter(_words(row_text)), Counter(_words(target_text))
    counts = {"target": [in_target[word] for word in in_row], "row": list(in_row.values())}
    return pd.DataFrame(counts, pd.Index(list(in_row), name="word"))


def _without_each_entry(row: Rows, target: Rows) -> _Variants:
    cells, target_cells = (np.ravel(rows.features.toarray()) for rows in (row, target))
    columns = np.flatnonzero(cells)[: 10 * _MOST_WORDS]
    positions = np.arange(len(columns))
    copies = _copies(row, len(columns))
    removed = sparse.csr_matrix((cells[columns], (positions, columns)), copies.features.shape)
    names = pd.Index([f"x{column}" for column in columns], name="column")
    parts = pd.DataFrame({"target": target_cells[columns], "row": cells[columns]}, names)
    return _Variants(parts, replace(copies, features=copies.features - removed), positions)


def _copies(row: Rows, count: int) -> Rows:
    copies = row.take(np.zeros(count, np.intp))
    if isinstance(copies.features, pd.DataFrame):
        return replace(copies, features=copies.features.reset_index(drop=True))
    return copies


def _values(row: Rows, names: pd.Index) -> list[Any]:
    """As the user gave them."""
    if not isinstance(row.features, pd.DataFrame):
        return list(row.features[0])

    def value(name: Hashable) -> Any:
        source = row.table if name in row.table else row.features
        return source[name].iloc[0] if name in source else None

    return [value(name) for name in names]
