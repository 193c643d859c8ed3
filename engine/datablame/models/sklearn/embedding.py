"""Rows as the head of a scikit-learn model sees them."""

from typing import Any

import numpy as np
from scipy import sparse

from datablame.data.rows import Rows
from datablame.models.boosters.registry import FORESTS, LIBRARIES
from datablame.models.default_encoding import encodable, is_finite, make_encoder
from datablame.models.pipeline.parts import Parts, quietly
from datablame.numerics.arrays import Matrix, as_matrix

_TREE_MODULES = ("sklearn.tree", "sklearn.ensemble", *LIBRARIES)


class PipelineEmbedding:
    """In a forest, rows are as near as the number of leaves that they share.

    Other trees ignore scale and take text and gaps, so their features get the default encoding as well.
    """

    def __init__(self, parts: Parts, train: Rows) -> None:
        self._parts = parts
        self._encoder = None
        if isinstance(parts.head, FORESTS):
            return
        features = parts.transform(train.features)
        if type(parts.head).__module__.startswith(_TREE_MODULES) or not is_finite(features):
            with quietly():
                table = encodable(features)
                self._encoder = make_encoder(table).fit(table)

    def embed(self, rows: Rows) -> Matrix:
        features = self._parts.transform(rows.features)
        with quietly():
            if isinstance(self._parts.head, FORESTS):
                return _one_hot_leaves(self._parts.head, features)
            if self._encoder is not None:
                features = self._encoder.transform(encodable(features))
            return as_matrix(features)


def _one_hot_leaves(forest: Any, features: Any) -> Matrix:
    """(rows, nodes of all trees), with a 1 for the row's leaf in each tree."""
    offsets = np.cumsum([0, *(tree.tree_.node_count for tree in forest.estimators_)])
    columns = forest.apply(features) + offsets[:-1]
    row_starts = np.arange(0, columns.size + 1, columns.shape[1])
    return sparse.csr_matrix((np.ones(columns.size), columns.ravel(), row_starts), (len(columns), offsets[-1]))
