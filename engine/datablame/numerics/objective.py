"""The training objective of a linear model.

    J(θ) = Σ_i w_i ℓ(x_i θ, y_i) + ½ Σ_j l2_j ‖θ_j‖² + Σ_j l1_j ‖θ_j‖₁

`features` is (n, d) and ends in a column of ones if there is an intercept. θ is (d, C) for C outputs, and
is flattened row by row wherever a vector is needed. Removing a row sets its weight to 0 and nothing else.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from datablame.numerics.arrays import (
    FLOPS,
    SPARSE_SLOWDOWN,
    Array,
    Matrix,
    blocks,
    squared,
    squared_norms,
    weighted_gram,
)
from datablame.numerics.losses import SQUARED_MARGIN, Loss, Margin, Softmax, SquaredError, curvature, softmax
from datablame.numerics.threads import on_all_cores

MAX_PARAMETERS = 6000
"""For a dense Hessian, which takes 8 bytes times the square of this: 288 MB."""
MAX_PARAMETERS_WITH_CORNER = 400
"""On a hinge loss Newton's method takes about a step for each parameter, so beyond this no default relies on it."""
EXACTNESS_SECONDS = 0.4
"""An exact answer is worth this much longer than an estimate. With more, `benchmarks.cliffs` would show a step."""

_ALL_ROWS = slice(None)
_MAX_OUTPUTS = 100
"""Each row's exact leverage takes a solve of outputs by outputs."""
_USUAL_SOLVES = 20
"""Those that converge a model and check its leverage."""
_STEPS_BY_DIAGONAL, _STEPS_BY_BLOCKS = 20, 6
"""About how many steps of conjugate gradient a solve takes with each kind of preconditioner."""
_ROUNDING_ERRORS = 8
"""Terms of a softmax are dropped only while they add up to this many rounding errors of the diagonal."""
_WORTH_THREADS = 1e8
"""Operations in a block of rows."""
_SLIGHT_PENALTY = 1e-6
"""Of a row's squared norm. 1 − leverage is about this ratio, and the inverse Hessian's error 1e-16 over it."""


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
    def has_corner(self) -> bool:
        """Whether it rounds off a corner of the model's own loss."""
        return isinstance(self.loss, Margin) and self.loss.has_corner

    @property
    def has_l2_alone(self) -> bool:
        return bool(self.l2[0] > 0 and not self.l1.any())

    @cached_property
    def interpolates(self) -> bool:
        """Whether it fits its rows so nearly that only a solve over the rows can tell their leverage from 1."""
        count, width = self.features.shape
        if not self.is_quadratic or not self.has_l2_alone or count > min(width, MAX_PARAMETERS):
            return False
        return bool(self.l2[0] < _SLIGHT_PENALTY * (self.weights * squared_norms(self.features)).max())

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
            hessian = _softmax_hessian(self.features, p, self.weights, diagonal=diagonal, dtype=dtype)
        else:
            hessian = np.zeros((width, outputs, width, outputs), dtype)
            for rows in parts:
                x, curvatures = self.features[rows], self.curvature_diagonals(theta, rows)
                for output in range(outputs):
                    hessian[:, output, :, output] += weighted_gram(x, curvatures[:, output])
        square = hessian.reshape(theta.size, theta.size)
        square[np.diag_indices(theta.size)] += np.repeat(self.l2, outputs)
        return np.asarray(square)

    def active(self, theta: Array) -> Array:
        """The parameters that a small change can move: all but those that an L1 penalty holds at zero."""
        return np.asarray((theta != 0) | (self.l1[:, None] == 0))

    def of_columns(self, is_kept: Array) -> "Objective":
        """The same where the other columns' parameters are zero."""
        if is_kept.all():
            return self
        return replace(self, features=self.features[:, is_kept], l2=self.l2[is_kept], l1=self.l1[is_kept])

    def take(self, rows: Array) -> "Objective":
        return replace(self, features=self.features[rows], labels=self.labels[rows], weights=self.weights[rows])

    def without(self, rows: int | Array) -> "Objective":
        weights = self.weights.copy()
        weights[rows] = 0
        return replace(self, weights=weights)

    # Which way to solve with the Hessian. The costs rest on sizes alone, so that a model always goes the same way.

    def is_wide(self, theta: Array) -> bool:
        """Whether to do without the inverse Hessian: it is too large, too coarse, or plainly the slower way."""
        if theta.size > MAX_PARAMETERS or self.interpolates:
            return True
        is_slower = 3 * self.hessian_seconds(theta) > self.iterating_seconds(theta, _USUAL_SOLVES) + EXACTNESS_SECONDS
        return self.can_iterate and (is_slower or theta.shape[1] > _MAX_OUTPUTS)

    def iterates(self, theta: Array) -> bool:
        """The same where the inverse serves only one step. By a margin, since the number of steps is a guess."""
        return self.is_wide(theta) or 2 * self.solving_seconds(theta) < self.hessian_seconds(theta)

    @property
    def can_iterate(self) -> bool:
        """Conjugate gradient needs a smooth loss, and a penalty to keep the Hessian well conditioned."""
        return self.has_l2_alone and not self.has_corner

    def solving_seconds(self, theta: Array) -> float:
        """One solve, in the quicker way."""
        return min(self.hessian_seconds(theta), self.iterating_seconds(theta) if self.can_iterate else np.inf)

    def hessian_seconds(self, theta: Array) -> float:
        """Forming and factoring it."""
        return float(self._cells * theta.size * theta.shape[1] + theta.size**3) / FLOPS

    def blocks_seconds(self, theta: Array) -> tuple[float, float]:
        """Inverting each output's own block of it: over the columns, and over the rows."""
        outputs = theta.shape[1]

        def seconds(size: int, grams: int) -> float:
            fits_in_memory = outputs * size**2 <= MAX_PARAMETERS**2
            return (grams * self._cells * size + outputs * size**3) / FLOPS if fits_in_memory else np.inf

        return seconds(len(theta), grams=outputs), seconds(len(self.labels), grams=1)

    def iterating_seconds(self, theta: Array, solves: int = 1) -> float:
        """By conjugate gradient. Dense columns may be correlated, so their preconditioner counts too."""
        outputs: int = theta.shape[1]
        product = 1e-4 + 1e-8 * (theta.size + len(self.labels) * outputs) + 5 * self._cells * outputs / FLOPS
        if sparse.issparse(self.features):
            return solves * _STEPS_BY_DIAGONAL * product
        shared_basis = (self._cells * len(theta) + 10 * len(theta) ** 3) / FLOPS
        preconditioner = min(*self.blocks_seconds(theta), shared_basis)
        return preconditioner + solves * _STEPS_BY_BLOCKS * (product + 1e-9 * self._cells)

    @property
    def _cells(self) -> int:
        """How many dense cells take as long as the features do."""
        return int(self.features.size * (SPARSE_SLOWDOWN if sparse.issparse(self.features) else 1))


def _softmax_hessian(features: Matrix, probabilities: Array, weights: Array, *, diagonal: Array, dtype: type) -> Array:
    """(d, C, d, C) without the penalty, from one weighted Gram matrix for each pair of classes.

    Between two classes a row's curvature is −w p p′, and that of a class with itself is minus the sum of those. So no
    digit is lost to 1 − p, and most rows have nothing to add to most pairs. `diagonal` (d, C) has the penalty, and
    tells which terms are negligible.
    """
    width, class_count = diagonal.shape
    by_classes: Array = np.zeros((class_count, class_count, width, width), dtype)
    negligible = _ROUNDING_ERRORS * np.finfo(dtype).eps * width / len(weights)
    column_scales = 1 / np.maximum(diagonal.min(axis=1), 1e-150)
    for rows in blocks(len(weights), width + class_count, least=1000):
        x = features[rows] if sparse.issparse(features) else np.ascontiguousarray(features[rows])
        factors = np.multiply(probabilities[rows].T, np.sqrt(weights[rows]), order="C")
        _add_pairs(by_classes, x.astype(dtype), factors, floors=negligible / (squared(x) @ column_scales + 1e-150))
    for first, row in enumerate(by_classes):
        by_classes[first + 1 :, first] = row[first + 1 :]
        row[first] = -row.sum(axis=0)
    return np.ascontiguousarray(by_classes.transpose(2, 0, 3, 1))


def _add_pairs(by_classes: Array, x: Matrix, factors: Array, *, floors: Array) -> None:
    """Above the diagonal. A row's weight in a pair is the product of two `factors` (C, rows), if above its floor."""

    def add_later_classes(first: int) -> None:
        for second, pair_weights in enumerate(factors[first] * factors[first + 1 :], first + 1):
            kept = np.flatnonzero(pair_weights > floors)
            by_classes[first, second] -= weighted_gram(x[kept], pair_weights[kept])

    classes = range(len(factors) - 1)
    if len(floors) * by_classes.size > _WORTH_THREADS:
        on_all_cores(add_later_classes, classes)
    else:
        for first in classes:
            add_later_classes(first)
