"""Rows as the head of a scikit-learn model sees them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble._forest import BaseForest

from datablame.data.rows import Rows
from datablame.models.pipeline.parts import Parts, quietly
from datablame.models.sklearn import default_models
from datablame.numerics.arrays import Matrix, as_matrix

_TREES = ("sklearn.tree", "sklearn.ensemble", "xgboost", "lightgbm", "catboost")


class ScikitEmbedding:
    """In a forest, rows are as near as the number of leaves that they share.

    Other trees ignore scale and take text and gaps, so their features get the default encoding as well.
    """

    def __init__(self, parts: Parts, train: Rows) -> None:
        self._parts, self._encoder = parts, None
        features = parts.transform(train.features)
        if not isinstance(parts.head, BaseForest) and (
            type(parts.head).__module__.startswith(_TREES) or not _is_finite(features)
        ):
            with quietly():
                self._encoder = default_models.encoder(encodable(features)).fit(encodable(features))

    def embed(self, rows: Rows) -> Matrix:
        features = self._parts.transform(rows.features)
        with quietly():
            if isinstance(self._parts.head, BaseForest):
                return _leaves(self._parts.head, features)
            return as_matrix(features if self._encoder is None else self._encoder.transform(encodable(features)))


def _leaves(forest: Any, features: Any) -> Matrix:
    edges = np.cumsum([0, *(tree.tree_.node_count for tree in forest.estimators_)])
    columns = forest.apply(features) + edges[:-1]
    ends = np.arange(0, columns.size + 1, columns.shape[1])
    return sparse.csr_matrix((np.ones(columns.size), columns.ravel(), ends), (len(columns), edges[-1]))


def _is_finite(features: Any) -> bool:
    try:
        matrix = features if getattr(features, "dtype", None) == np.float32 else as_matrix(features)
    except (TypeError, ValueError):
        return False
    return bool(np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all())


def encodable(features: Any) -> Any:
    if sparse.issparse(features):
        return features
    frame = pd.DataFrame(features).infer_objects().rename(columns=str)
    for name in frame.select_dtypes(["datetime", "datetimetz"]):
        frame[name] = (frame[name] - pd.Timestamp(0, tz=frame[name].dt.tz)) / pd.Timedelta(days=1)
    return frame.astype({name: float if frame[name].dtype.kind in "iufb" else "str" for name in frame})
