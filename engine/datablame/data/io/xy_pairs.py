"""Rows given as `(X, y)`: arrays, tensors, sparse matrices, DataFrames or lists of texts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.data.io import encodings
from datablame.data.io.source import Source
from datablame.errors import DataError
from datablame.pandas_versions import private_copy


def from_pair(features: Any, labels: Any, data_name: str) -> Source:
    label_name = "label"
    if isinstance(labels, pd.Series) and labels.name is not None:
        label_name = labels.name
    label_values = _copy_as_array(labels)
    if label_values.ndim == 2 and label_values.shape[1] == 1:
        label_values = label_values[:, 0]
    if label_values.ndim != 1:
        raise DataError(f"y of the {data_name} has shape {label_values.shape}; give one label for each row.")

    features = _as_table_or_matrix(features)
    if features.shape[0] != len(label_values):
        raise DataError(
            f"The {data_name} has {features.shape[0]:,} rows in X and {len(label_values):,} in y; give one label a row."
        )
    if isinstance(features, pd.DataFrame):
        return with_label_column(features, label_name, label_values)
    index = labels.index if isinstance(labels, pd.Series) else None
    return Source(pd.DataFrame({label_name: label_values}, index=index), array=features, label=label_name)


def with_label_column(frame: pd.DataFrame, name: Any, labels: Any) -> Source:
    """The table with the labels as one more column, under another name if theirs is taken."""
    if name in frame.columns:
        name = f"{name} (y)"
    frame = private_copy(frame)
    frame[name] = labels
    return Source(frame, label=name)


def _as_table_or_matrix(features: Any) -> Any:
    if isinstance(features, Mapping) and encodings.IDS in features:
        return encodings.as_table(features)
    if _is_list_of_texts(features):
        features = pd.Series(features, name="text")
    if isinstance(features, pd.Series):
        return features.to_frame()
    if isinstance(features, pd.DataFrame):
        return features
    if sparse.issparse(features):
        return sparse.csr_matrix(features, copy=True)
    array = _copy_as_array(features)
    return array.reshape(-1, 1) if array.ndim < 2 else array


def _is_list_of_texts(features: Any) -> bool:
    if not isinstance(features, list | tuple | np.ndarray) or np.ndim(features[:1]) != 1:
        return False
    return len(features) > 0 and isinstance(features[0], str)


def _copy_as_array(values: Any) -> np.ndarray[Any, Any]:
    """A private copy, so that later edits by the caller cannot reach a cached result."""
    try:
        return np.array(values.detach().cpu().numpy() if hasattr(values, "detach") else values)
    except ValueError as error:
        raise DataError("The rows of X or y differ in length; give a rectangular array.") from error
