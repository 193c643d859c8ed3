"""The encoding of a table as numbers that default models and embeddings share."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler

from datablame.data.dates import durations_in_days
from datablame.data.media import is_vector
from datablame.numerics.arrays import as_floats
from datablame.pandas_versions import TEXT

MAX_CATEGORIES = 100
"""Each text column keeps its commonest values, and the rest share one feature."""


def make_encoder(features: Any, dense: bool = False) -> Any:
    """It is part of `study.model`, which the user may run under any of scikit-learn's global settings."""
    return _encoder(features, dense).set_output(transform="default")


def _encoder(features: Any, dense: bool) -> Any:
    """An unfitted transformer: numbers imputed and standardised, embeddings as they are, and the rest one-hot."""
    if sparse.issparse(features):
        return MaxAbsScaler()
    scaler = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler())
    if not isinstance(features, pd.DataFrame):
        return scaler
    categories = [name for name in features if not _is_numeric(features[name])]
    # With a limit, the encoder counts every cell in Python, which takes most of a fit.
    has_many = any(features[name].nunique(dropna=False) >= MAX_CATEGORIES for name in categories)
    one_hot = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=MAX_CATEGORIES if has_many else None)
    branches = [
        ("numbers", scaler, [name for name in features if _is_numeric(features[name]) and not is_vector(name)]),
        ("categories", one_hot, categories),
        ("vectors", "passthrough", [name for name in features if is_vector(name)]),
    ]
    used = [(name, transformer, columns) for name, transformer, columns in branches if columns]
    return ColumnTransformer(used, sparse_threshold=0) if dense else ColumnTransformer(used)


def encodable(features: Any, texts: Collection[str] = ()) -> Any:
    """Any features in a form that the encoder takes: sparse, or a table of floats and text with dates as days.

    `texts` are the columns that were text in the encoder's own rows, since an empty one passes for numbers.
    """
    if sparse.issparse(features):
        return features
    frame = pd.DataFrame(features).infer_objects().rename(columns=str)
    for name in frame.select_dtypes(["datetime", "datetimetz"]):
        frame[name] = (frame[name] - pd.Timestamp(0, tz=frame[name].dt.tz)) / pd.Timedelta(days=1)
    for name in frame.select_dtypes("timedelta").columns.difference(list(texts)):
        frame[name] = durations_in_days(frame[name])
    if not len(texts) and (frame.dtypes == np.float64).all():
        return frame
    return frame.astype({name: float if _is_numeric(frame[name]) and name not in texts else TEXT for name in frame})


def text_columns(encoder: Any) -> list[str]:
    """Those that an encoder from `make_encoder` takes as categories."""
    return [name for kind, _, names in getattr(encoder, "transformers", ()) if kind == "categories" for name in names]


def is_finite(features: Any) -> bool:
    """Whether the features are numbers already, with no gaps."""
    try:
        matrix = as_floats(features)
    except (TypeError, ValueError):
        return False
    return bool(np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all())


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iufb"
