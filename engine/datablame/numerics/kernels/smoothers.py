"""The weight that a kernel ridge fit gives each training row in a prediction: k* (μI + W K)⁻¹."""

from typing import Protocol

import numpy as np
from scipy import linalg

from datablame.numerics.arrays import Array


class Smoother(Protocol):
    has_exact_self_weights: bool

    def weights(self, rows: Array, mix: Array | None = None) -> Array:
        """(rows, training rows). With `mix` (m, rows), those m combinations of them, at the cost of m rows."""

    def self_weights(self) -> Array:
        """Each training row's weight in its own prediction."""


class FeatureSmoother:
    """For K = Φ Φᵀ with a few hundred dense features. One Cholesky factor serves every target."""

    has_exact_self_weights = True

    def __init__(self, features: Array, curvatures: Array, damping: float) -> None:
        self._features, self._train = features, features[: len(curvatures)]
        gram = self._train.T @ (self._train * curvatures[:, None])
        self._factor = linalg.cho_factor(gram + damping * np.eye(len(gram)))

    def weights(self, rows: Array, mix: Array | None = None) -> Array:
        features = self._features[rows] if mix is None else mix @ self._features[rows]
        return np.asarray(linalg.cho_solve(self._factor, features.T).T @ self._train.T)

    def self_weights(self) -> Array:
        return np.asarray(np.einsum("if,fi->i", self._train, linalg.cho_solve(self._factor, self._train.T)))
