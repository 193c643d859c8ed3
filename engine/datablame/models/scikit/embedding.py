"""Rows as the head of a scikit-learn model sees them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.data.rows import Rows
from datablame.models.scikit import defaults
from datablame.models.scikit.parts import Parts, quietly
from datablame.numerics.arrays import Matrix, as_matrix

_TREES = ("sklearn.tree", "sklearn.ensemble", "xgboost", "lightgbm", "catboost")


class ScikitEmbedding:
    """Trees ignore scale and take text and gaps, so their features get the default encoding as well."""

    def __init__(self, parts: Parts, train: Rows) -> None:
        self._parts, self._encoder = parts, None
        features = parts.transform(train.features)
        if type(parts.head).__module__.startswith(_TREES) or not _is_finite(features):
            with quietly():
                self._encoder = defaults.encoder(_encodable(features)).fit(_encodable(features))

    def embed(self, rows: Rows) -> Matrix:
        features = self._parts.transform(rows.features)
        with quietly():
            return as_matrix(features if self._encoder is None else self._encoder.transform(_encodable(features)))


def _is_finite(features: Any) -> bool:
    try:
        matrix = as_matrix(features)
    except (TypeError, ValueError):
        return False
    return bool(np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all())


def _encodable(features: Any) -> Any:
    if sparse.issparse(features):
        return features
    frame = pd.DataFrame(features).infer_objects().rename(columns=str)
    return frame.astype({name: float if frame[name].dtype.kind in "iufb" else "str" for name in frame})
