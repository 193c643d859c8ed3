"""The training objective of a linear model.

    J(θ) = Σ_i w_i ℓ(x_i θ, y_i) + ½ Σ_j l2_j ‖θ_j‖² + Σ_j l1_j ‖θ_j‖₁

`features` is (n, d) and ends in a column of ones if there is an intercept. θ is (d, C) for C outputs, and
is flattened row by row wherever a vector is needed. Removing a row sets its weight to 0 and nothing else.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from datablame.numerics.arrays import FLOPS, Array, Matrix, blocks, dense
from datablame.numerics.losses import SQUARED_MARGIN, Loss, Softmax, SquaredError, softmax

MAX_PARAMETERS = 6000
"""For a dense Hessian, which takes 8 bytes times the square of this: 288 MB."""


def is_wide(theta: Array) -> bool:
    """Whether there are too many parameters for a dense Hessian."""
    return theta.size > MAX_PARAMETERS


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

    def value(self, theta: Array) -> float:
        with np.errstate(over="ignore", invalid="ignore"):  # A line search may try a wild step.
            loss = self.weights @ self.loss.value(self.features @ theta, self.labels)
        return float(loss + self.l2 @ (theta**2).sum(axis=1) / 2 + self.l1 @ np.abs(theta).sum(axis=1))

    def residuals(self, theta: Array) -> Array:
        """Each weighted loss's derivative in its outputs, (n, C). Row i's gradient is x_i ⊗ r_i."""
        return np.asarray(self.weights[:, None] * self.loss.gradient(self.features @ theta, self.labels))

    def curvatures(self, theta: Array, rows: slice | Array) -> Array:
        """Each weighted loss's second derivative in its outputs, (rows, C, C)."""
        curvature = self.loss.curvature(self.features[rows] @ theta, self.labels[rows])
        return np.asarray(self.weights[rows, None, None] * curvature)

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

    def hessian(self, theta: Array) -> Array:
        """Of the loss and the L2 penalty, (d C, d C)."""
        width, outputs = theta.shape
        hessian = np.zeros((width, outputs, width, outputs))
        by_outputs = hessian.transpose(1, 3, 0, 2)
        if isinstance(self.loss, Softmax):
            self._fill_softmax(by_outputs, theta)
        else:
            for rows in blocks(len(self.labels), width, least=1000):
                x, curvature = dense(self.features[rows]), self.curvatures(theta, rows)
                for a in range(outputs):
                    by_outputs[a, a] += _weighted_gram(x, curvature[:, a, a])
        square = hessian.reshape(theta.size, theta.size)
        square[np.diag_indices(theta.size)] += np.repeat(self.l2, outputs)
        return np.asarray(square)

    def _fill_softmax(self, by_outputs: Array, theta: Array) -> None:
        """Between two classes the curvature is −w p p′, and that of a class with itself is minus the sum of those."""
        for rows in blocks(len(self.labels), 2 * theta.size, least=1000):
            columns = np.ascontiguousarray(dense(self.features[rows]).T)
            roots = np.sqrt(softmax(columns.T @ theta).T * np.sqrt(self.weights[rows]), order="C")
            buffer = np.empty((len(roots) - 1, *columns.shape))
            for a in range(len(roots) - 1):
                scaled = np.multiply(columns, (roots[a] * roots[a + 1 :])[:, None], out=buffer[a:])
                by_outputs[a, a + 1 :] -= scaled @ scaled.mT
        for a, row in enumerate(by_outputs):
            by_outputs[a + 1 :, a] = row[a + 1 :]
            row[a] = -row.sum(axis=0)

    def hessian_seconds(self, theta: Array) -> float:
        """The rough cost of one solve with the Hessian."""
        if not is_wide(theta):
            return (len(self.labels) * theta.size**2 + theta.size**3) / FLOPS
        products = float(self.features.size * theta.shape[1])
        if not sparse.issparse(self.features):
            products /= 20  # BLAS is about so much faster for each cell.
        return 4e-8 * (products + 5 * theta.size)

    def active(self, theta: Array) -> Array:
        """The parameters that a small change can move: all but those that an L1 penalty holds at zero."""
        return np.asarray((theta != 0) | (self.l1[:, None] == 0))

    def take(self, rows: Array) -> "Objective":
        return replace(self, features=self.features[rows], labels=self.labels[rows], weights=self.weights[rows])

    def without(self, rows: int | Array) -> "Objective":
        weights = self.weights.copy()
        weights[rows] = 0
        return replace(self, weights=weights)


def _weighted_gram(x: Array, weights: Array) -> Array:
    """Xᵀ diag(w) X. Weights of one sign allow the symmetric product, at half the cost."""
    for sign in (1, -1):
        if (sign * weights >= 0).all():
            scaled = x * np.sqrt(sign * weights)[:, None]
            return np.asarray(sign * (scaled.T @ scaled))
    return np.asarray(x.T @ (x * weights[:, None]))
