"""Test rows that are also training rows.

Where the columns have few values, two people can share a row by chance, and both belong in the data. The yardstick
is how often a training row has a copy among the other training rows: a test row should have one no more often.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datablame.data.fingerprints import Hashes, combined, fingerprints
from datablame.data.rows import Rows

_BEYOND_CHANCE = 3.0
"""In standard deviations of the count that chance gives."""
_NEARLY_ALL = 0.9
_SAMPLE_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Overlap:
    in_train: NDArray[np.bool_]
    """A mask of the training rows that copy a test row."""
    in_test: NDArray[np.bool_]
    """A mask of the test rows that have such a copy."""
    is_chance: bool
    pairs: NDArray[np.intp]


def find_overlap(train: Rows, test: Rows, unused_columns: frozenset[Any]) -> Overlap | None:
    """The rows that are identical in their label and in the features that the model uses, if there are any."""
    train_features = _used_features(train.features, unused_columns)
    test_features = _used_features(test.features, unused_columns)
    train_hashes = pd.Series(_hashes(train_features, train))
    test_hashes = pd.Series(_hashes(test_features, test))
    in_test = test_hashes.isin(train_hashes).to_numpy()
    if not in_test.any():
        return None

    in_train = train_hashes.isin(test_hashes).to_numpy()
    if _a_column_tells_rows_apart(train_features, train_hashes):
        return Overlap(in_train, in_test, False, _pairs(train_hashes[in_train], test_hashes[in_test]))
    rate = float(train_hashes.duplicated(keep=False).mean())
    variance = len(test) * rate * (1 - rate) * (1 + 2 * len(test) / len(train))
    is_chance = bool(in_test.sum() <= rate * len(test) + _BEYOND_CHANCE * variance**0.5)
    if rate > 1 - _NEARLY_ALL:  # Some of the copies are other people, so each test row accounts for one.
        copy_number = train_hashes.groupby(train_hashes).cumcount()
        in_train = (copy_number < train_hashes.map(test_hashes.value_counts())).to_numpy()
    return Overlap(in_train, in_test, is_chance, _pairs(train_hashes[in_train], test_hashes[in_test]))


def _pairs(train_hashes: pd.Series, test_hashes: pd.Series) -> NDArray[np.intp]:
    """Each row of either side with the first of its copies on the other."""

    def first(hashes: pd.Series, others: pd.Series) -> NDArray[np.intp]:
        distinct = others.drop_duplicates()
        return np.asarray(distinct.index[pd.Index(distinct).get_indexer(hashes)])

    ones = np.column_stack([train_hashes.index, first(train_hashes, test_hashes)])
    return np.unique(np.r_[ones, np.column_stack([first(test_hashes, train_hashes), test_hashes.index])], axis=0)


def _used_features(features: Any, unused_columns: frozenset[Any]) -> Any:
    return features.drop(columns=list(unused_columns)) if isinstance(features, pd.DataFrame) else features


def _hashes(features: Any, rows: Rows) -> Hashes:
    return combined(fingerprints(features), fingerprints(rows.labels))


def _a_column_tells_rows_apart(features: Any, hashes: pd.Series) -> bool:
    """Whether some column, such as a measurement or a text, differs in nearly all distinct rows."""
    distinct = np.flatnonzero(~hashes.duplicated())[:_SAMPLE_ROWS]
    if isinstance(features, np.ndarray):
        sample = pd.DataFrame(features[distinct].reshape(len(distinct), -1))
    elif isinstance(features, pd.DataFrame):
        sample = features.iloc[distinct]
    else:
        return False
    return len(distinct) >= 30 and sample.shape[1] > 1 and bool(sample.nunique().max() >= _NEARLY_ALL * len(distinct))
