"""Rows as points in a space that owes nothing to their labels or to the user's model."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

from datablame.data.rows import Rows
from datablame.models.default_encoding import encodable, make_encoder, text_columns
from datablame.models.pipeline.parts import quietly
from datablame.numerics.arrays import Array, blocks, dense
from datablame.numerics.threads import on_all_cores

MAX_WIDTH = 400
"""A small text encoder's 384 numbers stay as they are."""
_REDUCED_WIDTH = 256
"""Principal components. Further ones hardly change which rows are near each other."""
_FITTED_ROWS = 10_000
"""Enough for the scales and the common categories, at a cost that does not grow with the table."""


class Points:
    """The default encoding, reduced to its principal components where it is wide.

    A wide array is taken for pixels or an embedding, whose columns share one scale and keep it.
    """

    def __init__(self, rows: Rows, features: Callable[[Rows], Any], seed: int) -> None:
        self._features = features
        positions = np.sort(np.random.default_rng(seed).permutation(len(rows))[:_FITTED_ROWS])
        sample = _flat(features(rows.take(positions)))
        self._encoder = self._reducer = None
        with quietly():
            if isinstance(sample, pd.DataFrame):
                self._encoder = make_encoder(sample)
                sample = self._encoder.fit_transform(sample)
            self.width = sample.shape[1]
            if self.width > MAX_WIDTH:
                kind = TruncatedSVD if sparse.issparse(sample) else PCA
                self._reducer = kind(min(_REDUCED_WIDTH, sample.shape[0] - 1), random_state=seed).fit(sample)
            self._known = {rows: self._reduced(sample)} if len(positions) == len(rows) else {}

    def embed(self, rows: Rows, positions: Array | None = None) -> Array:
        """All the rows, or those at these positions: (rows, at most `MAX_WIDTH`), in single precision."""
        wanted = np.arange(len(rows)) if positions is None else positions
        if rows in self._known:
            return self._known[rows].take(wanted, axis=0)
        width = self.width if self._reducer is None else len(self._reducer.components_)
        points = np.empty((len(wanted), width), np.float32)

        def fill(part: slice) -> None:
            block = _flat(self._features(rows.take(wanted[part])), text_columns(self._encoder))
            points[part] = self._reduced(block if self._encoder is None else self._encoder.transform(block))

        with quietly():
            on_all_cores(fill, blocks(len(wanted), self.width))
        return points

    def _reduced(self, encoded: Any) -> Array:
        reduced = encoded if self._reducer is None else self._reducer.transform(encoded)
        return np.clip(dense(reduced), -1e15, 1e15).astype(np.float32, order="C")


def token_bags(fitted_on: Rows) -> Callable[[Rows], Any]:
    """From rows of token ids to their TF-IDF."""
    vectoriser = TfidfVectorizer(analyzer=np.ravel, sublinear_tf=True).fit(fitted_on.features)
    return lambda rows: vectoriser.transform(rows.features)


def _flat(features: Any, texts: Collection[str] = ()) -> Any:
    if sparse.issparse(features):
        return features.astype(np.float32)
    if isinstance(features, np.ndarray):
        features = features.reshape(len(features), -1)
        if features.shape[1] > 200 and features.dtype.kind in "iufb":
            return np.nan_to_num(features.astype(np.float32))
    return encodable(features, texts)
