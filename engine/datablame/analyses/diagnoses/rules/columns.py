"""A study's rows as the columns that rules can name: every column of its table, words, and clusters of vectors."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.cluster import MiniBatchKMeans
from sklearn.feature_extraction.text import CountVectorizer

from datablame.analyses.diagnoses.rules.conditions import Categories, Column, Ranges, Words
from datablame.context.study_context import StudyContext
from datablame.data import media
from datablame.data.column_groups import in_natural_type
from datablame.data.rows import Rows
from datablame.numerics.arrays import Array, dense
from datablame.pandas_versions import TEXT
from datablame.progress import expect
from datablame.results import beside

_MAX_ARRAY_COLUMNS = 200
"""A wider array is taken for pixels or an embedding."""
_MAX_WORDS = 3000
"""The commonest. Rarer words are in too few rows to make a rule."""
_CLUSTER_COUNTS = (8, 32)
"""A coarse and a fine partition, since a fault's size is not known."""
_ROWS_PER_CLUSTER = 20
"""With fewer on average, the fine clusters would be too small to blame."""
_EXAMPLES = 3
"""What a rule's name has room for."""


@dataclass(frozen=True, eq=False)
class Columns:
    label: Column
    others: list[Column]
    train: Array
    """The positions that the columns give to the training rows."""
    targets: Array
    """Those that they give to the targets."""
    in_targets: list[Column]
    """Those of `others` that the targets have."""


def of_study(context: StudyContext) -> Columns:
    return context.kept("rules' columns", None, lambda: _columns(context))


def _columns(context: StudyContext) -> Columns:
    data = context.raw_rows
    expect("Searching for rules")
    tables = [_table(rows) for rows in (data.train, data.targets)]
    cells = pd.concat([tables[0], tables[1].reindex(columns=tables[0].columns)], ignore_index=True)
    others: list[Column] = []
    for name in cells.columns.drop(data.label):
        if data.media.get(name) == "text":
            others += _words(cells[name])
        elif name not in data.media:
            others += _plain(cells[name], is_category=name in context.definition.roles.categories)
    clusters = _clusters(context)
    labels = pd.Series(data.target_type.decode(np.r_[data.train.labels, data.targets.labels]), name=data.label)
    return Columns(
        label=Categories.of(labels) if len(data.classes) else Ranges.of(labels),
        others=[*others, *clusters],
        train=np.arange(len(data.train)),
        targets=len(data.train) + np.arange(len(data.targets)),
        in_targets=[*(column for column in others if column.name in tables[1]), *clusters],
    )


def _table(rows: Rows) -> pd.DataFrame:
    """The user's columns, and those of a narrow array that has no readable table."""
    features = rows.features
    if rows.table.shape[1] > 1 or isinstance(features, pd.DataFrame) or _is_wide_array(features):
        return rows.table
    return beside(rows.table, pd.DataFrame(dense(features), rows.ids).add_prefix("x"))


def _is_wide_array(features: Any) -> bool:
    return not isinstance(features, pd.DataFrame) and (features.ndim != 2 or features.shape[1] > _MAX_ARRAY_COLUMNS)


def _plain(cells: pd.Series, *, is_category: bool) -> list[Column]:
    if cells.dtype == object and not cells.map(pd.api.types.is_scalar).all():  # Such as vectors.
        return []
    cells = in_natural_type(cells)
    if not cells.count():
        return []
    return [Ranges.of(cells) if cells.dtype.kind in "iufM" and not is_category else Categories.of(cells)]


def _words(texts: pd.Series) -> list[Column]:
    vectorizer = CountVectorizer(binary=True, max_features=_MAX_WORDS, token_pattern=r"\w\w+", dtype=np.float32)
    try:
        has_word = vectorizer.fit_transform(texts.fillna("").astype(TEXT))
    except ValueError:  # There is no word.
        return []
    return [Words(texts.name, sparse.csr_array(has_word), vectorizer.get_feature_names_out().tolist())]


def _clusters(context: StudyContext) -> list[Categories]:
    """Coarse and fine clusters of each kind of vector, each told by the training rows nearest to its centre."""
    data, columns = context.embedded_rows, []
    for name, vectors in _vectors(context).items():
        for count in _CLUSTER_COUNTS:
            if count == _CLUSTER_COUNTS[0] or count * _ROWS_PER_CLUSTER <= len(data.train):
                work = partial(_cluster, vectors, len(data.train), min(count, len(data.train)), context.seed)
                found = context.cache.remember(("clusters", name, count, context.encoding_notes), work)
                text_of = partial(_likeness, name, data.train, found["examples"])
                columns.append(Categories(name, found["codes"], text_of))
    return columns


def _vectors(context: StudyContext) -> dict[Hashable, Array]:
    """By the name of each column of texts, pictures or vectors: (training rows and targets, width)."""
    parts = [context.embedded_rows.train, context.embedded_rows.targets]
    features = parts[0].features
    if not isinstance(features, pd.DataFrame):
        return {"row": np.vstack([context.points.embed(rows) for rows in parts])} if _is_wide_array(features) else {}
    names = pd.Series([name for name in features if media.is_vector(name)], dtype=object)
    return {
        source: np.vstack([rows.features[group].to_numpy(np.float32, na_value=0) for rows in parts])
        for source, group in names.groupby(names.map(media.source_column))
    }


def _cluster(vectors: Array, train_count: int, count: int, seed: int) -> dict[str, Array]:
    k_means = MiniBatchKMeans(count, n_init=3, random_state=seed).fit(vectors[:train_count])
    distances = k_means.transform(vectors)
    codes = distances.argmin(axis=1)
    own_distances = np.where(codes[:train_count, None] == np.arange(count), distances[:train_count], np.inf)
    examples = np.argsort(own_distances, axis=0)[:_EXAMPLES]
    return {"codes": codes, "examples": np.where(codes[examples] == np.arange(count), examples, -1).T}


def _likeness(name: Hashable, train: Rows, examples: Array, code: int) -> str:
    ids = train.ids[examples[code][examples[code] >= 0]]
    return f"{name} is like training {'rows' if len(ids) > 1 else 'row'} {', '.join(map(str, ids))}"
