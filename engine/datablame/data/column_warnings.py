"""What a model can learn from, and probably should not: a leak of the label, row numbers, numbers read as text."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from datablame.data import number_parsing
from datablame.data.media import is_vector
from datablame.data.rows import Dataset
from datablame.data.text_cells import is_text
from datablame.pandas_versions import TEXT

_SAMPLE_ROWS = 2000
_MIN_ROWS = 30
_MAX_COLUMNS = 1000
_MAX_WARNINGS = 5
_NUMBER_WITH_UNIT = r"-?\d[\d.,]* ?[A-Za-zµ°/²³]{1,8}"


def find(data: Dataset, unused: frozenset[object]) -> list[str]:
    """A sentence for each suspect feature, judged on a seeded sample of the rows, and for suspect labels."""
    features = data.labelled.features
    if not isinstance(features, pd.DataFrame) or len(features) < _MIN_ROWS:
        return []
    leaking = leaking_columns(data, unused)
    warnings = []
    for name, sample in _sampled_columns(data, unused):
        if _is_row_number(features[name], sample):
            warnings.append(f"{name!r} counts the rows, like an id; ignore it unless their order matters.")
        elif name in leaking:
            warnings.append(
                f"{name!r} alone gives the label almost exactly, so it may leak it; ignore that column if it is not "
                "known at the time of a prediction."
            )
        elif (example := _text_among_numbers(sample)) is not None:
            warnings.append(
                f"{name!r} is mostly numbers, but cells such as {example[:40]!r} make it a column of categories; "
                "leave only the numbers if it is a quantity."
            )
    return warnings[:_MAX_WARNINGS] + data.target_type.label_warnings(data.labelled.labels)


def leaking_columns(data: Dataset, unused: frozenset[object]) -> list[Hashable]:
    """The features that alone give the label almost exactly."""
    features = data.labelled.features
    if not isinstance(features, pd.DataFrame) or len(features) < _MIN_ROWS or features.shape[1] == 1:
        return []
    labels = data.labelled.labels[_sample(len(features))]
    columns = _sampled_columns(data, unused)
    return [name for name, sample in columns if data.target_type.is_determined_by(labels, _value_ranks(sample))]


def _sample(row_count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(row_count)[:_SAMPLE_ROWS]


def _sampled_columns(data: Dataset, unused: frozenset[object]) -> Iterator[tuple[Hashable, pd.Series]]:
    features = data.labelled.features
    positions = _sample(len(features))
    names = [name for name in features if name not in unused and name not in data.media and not is_vector(name)]
    for name in names[:_MAX_COLUMNS]:
        yield name, features[name].iloc[positions]


def _is_row_number(column: pd.Series, sample: pd.Series) -> bool:
    """Whether it holds distinct whole numbers with few gaps. The sample rules out most columns cheaply."""
    if column.dtype.kind not in "iuf" or not sample.is_unique or sample.hasnans or (sample % 1).any():
        return False
    return bool(column.max() - column.min() < 1.05 * len(column) and column.is_unique)


def _value_ranks(column: pd.Series) -> np.ndarray:
    sortable = column if column.dtype.kind in "iufbM" else column.astype(TEXT)
    return np.asarray(pd.factorize(sortable, sort=True)[0])


def _text_among_numbers(column: pd.Series) -> str | None:
    """A cell that keeps a column of many different numbers from being read as numbers."""
    if not is_text(column):
        return None
    if column.nunique() > 20 and column.dropna().str.fullmatch(_NUMBER_WITH_UNIT).all():
        return str(column.dropna().iloc[0])
    values, is_unreadable = number_parsing.parse(column)
    if 0 < is_unreadable.sum() < values.count() and values.nunique() > 20:
        return str(column[is_unreadable].iloc[0])
    return None
