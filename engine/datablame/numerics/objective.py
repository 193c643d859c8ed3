"""The training objective of a linear model.

    J(θ) = Σ_i w_i ℓ(x_i θ, y_i) + ½ Σ_j l2_j ‖θ_j‖² + Σ_j l1_j ‖θ_j‖₁

`features` is (n, d) and ends in a column of ones if there is an intercept. θ is (d, C) for C outputs, and
is flattened row by row wherever a vector is needed. Removing a row sets its weight to 0 and nothing else.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from datablame.numerics.arrays import FLOPS, Array, Matrix, blocks, dense, squared
from datablame.numerics.losses import SQUARED_MARGIN, Loss, Softmax, SquaredError, curvature, softmax
from datablame.numerics.softmax_hessian import softmax_hessian

MAX_PARAMETERS = 6000
"""For a dense Hessian, which takes 8 bytes times the square of this: 288 MB."""

_ALL_ROWS = slice(None)
_MANY_OUTPUTS = 10
_MAX_PARAMETERS_OF_MANY_OUTPUTS = 2500
"""With many outputs, iterating beats forming the Hessian from about here. See `benchmarks.classes`."""
_MAX_DENSE_WORK = 1.5e10
"""Rows times the square of the parameters, which is what their leverages take."""
_MAX_OUTPUTS = 100
"""Each row's leverage takes a solve of outputs by outputs."""


@dataclass(frozen=True, eq=False)
class Objective:
    features: Matrix
    labels: Array
    weights: Array
    loss: Loss
    l2: Array
    l1: Array

    @property
    def is_quadratic(self) -> bool:
        return (isinstance(self.loss, SquaredError) or self.loss is SQUARED_MARGIN) and not self.l1.any()

    @property
    def has_l2_alone(self) -> bool:
        return bool(self.l2[0] > 0 and not self.l1.any())

    def is_wide(self, theta: Array) -> bool:
        """Whether to do without a dense Hessian: it is too large, or with many outputs far the slower way."""
        if theta.size > MAX_PARAMETERS:
            return True
        outputs = theta.shape[1]
        is_slow = theta.size > _MAX_PARAMETERS_OF_MANY_OUTPUTS and len(self.labels) * theta.size**2 > _MAX_DENSE_WORK
        return self.has_l2_alone and (outputs > _MAX_OUTPUTS or (outputs >= _MANY_OUTPUTS and is_slow))

    def value(self, theta: Array) -> float:
        with np.errstate(over="ignore", invalid="ignore"):  # A line search may try a wild step.
            loss = self.weights @ self.loss.value(self.features @ theta, self.labels)
        return float(loss + self.l2 @ (theta**2).sum(axis=1) / 2 + self.l1 @ np.abs(theta).sum(axis=1))

    def residuals(self, theta: Array) -> Array:
        """Each weighted loss's derivative in its outputs, (n, C). Row i's gradient is x_i ⊗ r_i."""
        return np.asarray(self.weights[:, None] * self.loss.gradient(self.features @ theta, self.labels))

    def curvatures(self, theta: Array, rows: slice | Array) -> Array:
        """Each weighted loss's second derivative in its outputs, (rows, C, C)."""
        unweighted = curvature(self.loss, self.features[rows] @ theta, self.labels[rows])
        return np.asarray(self.weights[rows, None, None] * unweighted)

    def curvature_diagonals(self, theta: Array, rows: slice | Array = _ALL_ROWS) -> Array:
        """The diagonals of those, (rows, C)."""
        unweighted = self.loss.curvature_diagonal(self.features[rows] @ theta, self.labels[rows])
        return np.asarray(self.weights[rows, None] * unweighted)

    def gradient(self, theta: Array) -> Array:
        """The steepest subgradient, which is the gradient where there is no L1 penalty."""
        return self.penalised(self.features.T @ self.residuals(theta), theta)

    def penalised(self, loss_gradient: Array, theta: Array) -> Array:
        """Add the penalties' subgradient. Both arguments are (..., d, C)."""
        smooth = np.asarray(loss_gradient + self.l2[:, None] * theta)
        if not self.l1.any():
            return smooth
        l1 = self.l1[:, None]
        return np.asarray(np.where(theta == 0, smooth - np.clip(smooth, -l1, l1), smooth + l1 * np.sign(theta)))

    def hessian(self, theta: Array, dtype: type = np.float64) -> Array:
        """Of the loss and the L2 penalty, (d C, d C)."""
        width, outputs = theta.shape
        parts = blocks(len(self.labels), width, least=1000)
        if isinstance(self.loss, Softmax):
            p = softmax(self.features @ theta)
            curvatures = self.weights[:, None] * p * (1 - p)
            diagonal = self.l2[:, None] + sum(squared(self.features[rows]).T @ curvatures[rows] for rows in parts)
            hessian = softmax_hessian(self.features, p, self.weights, diagonal=diagonal, dtype=dtype)
        else:
            hessian = np.zeros((width, outputs, width, outputs), dtype)
            for rows in parts:
                x, curvatures = dense(self.features[rows]), self.curvature_diagonals(theta, rows)
                for output in range(outputs):
                    hessian[:, output, :, output] += weighted_gram(x, curvatures[:, output])
        square = hessian.reshape(theta.size, theta.size)
        square[np.diag_indices(theta.size)] += np.repeat(self.l2, outputs)
        return np.asarray(square)

    def hessian_seconds(self, theta: Array) -> float:
        """The rough cost of one solve with the Hessian."""
        if not self.is_wide(theta):
            return self.dense_hessian_seconds(theta)
        products = float(self.features.size * theta.shape[1])
        if not sparse.issparse(self.features):
            products /= 20  # BLAS is about so much faster for each cell.
        return 4e-8 * (products + 5 * theta.size)

    def dense_hessian_seconds(self, theta: Array) -> float:
        return (len(self.labels) * theta.size**2 + theta.size**3) / FLOPS

    def active(self, theta: Array) -> Array:
        """The parameters that a small change can move: all but those that an L1 penalty holds at zero."""
        return np.asarray((theta != 0) | (self.l1[:, None] == 0))

    def take(self, rows: Array) -> "Objective":
        return replace(self, features=self.features[rows], labels=self.labels[rows], weights=self.weights[rows])

    def without(self, rows: int | Array) -> "Objective":
        weights = self.weights.copy()
        weights[rows] = 0
        return replace(self, weights=weights)


def weighted_gram(x: Array, weights: Array) -> Array:
    """Xᵀ diag(w) X. Weights of one sign allow the symmetric product, at half the cost."""
    for sign in (1, -1):
        if (sign * weights >= 0).all():
            scaled = x * np.sqrt(sign * weights)[:, None]
            return np.asarray(sign * (scaled.T @ scaled))
    return np.asarray(x.T @ (x * weights[:, None]))
