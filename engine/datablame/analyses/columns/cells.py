"""The label and the columns that reach the model, as the user wrote them and as numbers or text."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse, stats

from datablame.analyses.changes import column_edits
from datablame.context.study_context import StudyContext
from datablame.data import media, number_parsing, pictures
from datablame.data.column_roles import find_columns
from datablame.data.dates import as_dates_if_clear, days_since_1970, durations_in_days
from datablame.data.io.corrections.edits import feature_positions
from datablame.data.text_cells import one_spelling
from datablame.errors import UnavailableError
from datablame.numerics.arrays import Array
from datablame.pandas_versions import TEXT
from datablame.row_display import with_bytes_spelled

Kind = Literal["numbers", "dates", "categories", "free text", "pictures", "vectors"]
_BINS, _EXPECTED_IN_A_BIN = 10, 5
"""The second is the usual least count for a chi-squared test. Rarer values share a bin."""


@dataclass(frozen=True, eq=False)
class Column:
    """Its cells are those of the labelled rows, and then those of any separate test data."""

    name: Hashable
    """As `what_if` takes it."""
    kind: Kind
    written: pd.Series
    values: pd.Series
    """Floats for numbers, days for dates and durations, and else text."""

    @classmethod
    def of(cls, name: Hashable, written: pd.Series, *, is_category: bool = False) -> "Column":
        if written.dtype.kind == "M":
            return cls(name, "dates", written, days_since_1970(written))
        if written.dtype.kind in "iufm" and not is_category:
            return cls(name, "numbers", written, pd.Series(durations_in_days(written).to_numpy(float, na_value=np.nan)))
        text = one_spelling(with_bytes_spelled(written.to_frame()).iloc[:, 0].astype(TEXT))[0]
        if not is_category and not isinstance(written.dtype, pd.CategoricalDtype):
            numbers, is_unreadable = number_parsing.parse(text)
            if not is_unreadable.any():
                return cls(name, "numbers", written, numbers.astype(float))
            if (dates := as_dates_if_clear(text)) is not None:
                return cls(name, "dates", written, days_since_1970(dates))
        return cls(name, "categories", written, text)

    @property
    def is_ordered(self) -> bool:
        return self.kind in ("numbers", "dates")

    @property
    def has_values(self) -> bool:
        return self.is_ordered or self.kind == "categories"

    def drift(self, first: Array, second: Array) -> tuple[float, float]:
        """The total variation between the cells at two sets of positions, and the chance of as much in a random split.

        That is the share of one set that would have to change bins. They are the tenths or the values, and the gaps.
        """
        if not self.has_values or not len(first) or not len(second):
            return np.nan, np.nan
        values = self.values.iloc[np.r_[first, second]]
        if self.is_ordered and values.nunique() > _BINS:
            values = np.ceil(values.rank(pct=True) * _BINS)
        bins = pd.factorize(values, use_na_sentinel=False)[0]
        is_rare = np.bincount(bins) * min(len(first), len(second)) / len(bins) < _EXPECTED_IN_A_BIN
        bins = np.unique(np.where(is_rare[bins] & (not self.is_ordered), -1, bins), return_inverse=True)[1]
        counts = np.array([np.bincount(part, minlength=bins.max() + 1) for part in np.split(bins, [len(first)])])
        distance = np.abs(counts[0] / len(first) - counts[1] / len(second)).sum() / 2
        return float(distance), float(stats.chi2_contingency(counts).pvalue)


@dataclass(frozen=True, eq=False)
class Cells:
    features: list[Column]
    label: Column
    labelled_count: int
    train: Array
    targets: Array
    """Both are positions among a column's cells."""

    @cached_property
    def by_name(self) -> dict[Hashable, Column]:
        return {column.name: column for column in (*self.features, self.label)}


def spelled(values: Sequence[Any]) -> str:
    """Years get no thousands separator, and dates no midnight."""

    def one(value: Any) -> str:
        if not isinstance(value, int | float):
            return str(value).removesuffix(" 00:00:00")
        return f"{value:,.10g}" if abs(value) >= 10_000 else f"{value:.6g}"

    more = f" and {len(values) - 3:,} more" if len(values) > 3 else ""
    return ", ".join(map(one, values[:3])) + more


def of_study(context: StudyContext, only: Hashable = None) -> Cells:
    """With the label, and every feature or `only` that one."""
    data, definition = context.raw_rows, context.definition
    parts = [(definition.train, data.labelled), *([(definition.test, data.targets)] if definition.test else [])]

    def read(name: Hashable) -> Column:
        cells = (column_edits.cells_of(source, name).iloc[rows.origins] for source, rows in parts)
        written = pd.concat(cells, ignore_index=True)
        feature = data.train.features.columns[positions[name][0]] if definition.train.array is None else None
        if (medium := data.media.get(feature)) or media.is_vector(feature):
            kind: Kind = "vectors" if medium is None else "pictures" if medium == "picture" else "free text"
            return Column(name, kind, written, written)
        return Column.of(name, written, is_category=name in definition.roles.categories)

    positions, labels = feature_columns(context), np.concatenate([rows.labels for _, rows in parts])
    decoded = pd.Series(data.target_type.decode(labels))
    if definition.test is None:
        targets = pd.Index(data.labelled.origins).get_indexer(pd.Index(data.targets.origins))
    else:
        targets = len(data.labelled) + np.arange(len(data.targets))
    label = Column.of(data.label, decoded, is_category=data.task != "regression")
    return Cells(
        [read(name) for name in positions if only is None or name == only],
        label,
        len(data.labelled),
        data.train_positions,
        targets,
    )


def feature_columns(context: StudyContext) -> dict[Hashable, list[int]]:
    """For each column that the model uses, its positions among the features of the raw rows."""
    train, features = context.definition.train, context.raw_rows.train.features
    is_block = sparse.issparse(features) or features.ndim > 2 or pictures.are_in(features, flat=True)
    names = feature_positions(train.array) or train.frame.columns
    used = [name for name, one in zip(names, find_columns(names, context.unused_columns), strict=True) if one is None]
    if is_block or context.raw_rows.task == "generation" or not (found := column_edits.features_of(context, used)):
        raise UnavailableError("The features are not the columns of a table.")
    return found
