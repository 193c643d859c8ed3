"""The inverse Hessian by conjugate gradient, for models with too many columns or classes for a dense one.

A product with the Hessian takes two passes over the rows, so the cost is in proportion to rows × columns × outputs.
Inside this file vectors are (k, C, d), which keeps the long axes last.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from datablame.numerics.arrays import Array, Matrix, blocks, can_hold, flushed, squared
from datablame.numerics.iterative_solvers import conjugate_gradient
from datablame.numerics.linear.preconditioners import Diagonal, OutputBlocks, Preconditioner, SharedBasis, precondition
from datablame.numerics.losses import Softmax, softmax
from datablame.numerics.objective import Objective
from datablame.numerics.threads import on_all_cores

PRECISE = 1e-6
"""A relative residual that leaves scores about five digits."""
ROUGH = 1e-2
"""For answers that rest on estimated leverage, whose own error is larger."""

_ITERATIONS = 500
"""A usual solve takes tens. One that needs more is reported as short."""
_MAX_INFLATION = 1e4
"""How much larger than its own curvature suggests a parameter's variance may be, for rough work in single precision."""


@dataclass(frozen=True, eq=False)
class _Rows:
    """Some rows' part of the Hessian, which is Σ x xᵀ ⊗ (diag(a) − a pᵀ)."""

    start: int
    features: Matrix
    curvatures: Array
    """a, (C, rows)."""
    probabilities: Array | None
    """p, (C, rows), for a softmax."""

    def times(self, vectors: Array, without: Array | None) -> Array:
        count, output_count, width = vectors.shape
        outputs = np.asarray(vectors.reshape(-1, width) @ self.features.T).reshape(count, output_count, -1)
        if self.probabilities is not None:
            outputs -= np.einsum("kci,ci->ki", outputs, self.probabilities)[:, None]
        outputs *= self.curvatures
        if without is not None:
            inside = np.flatnonzero((without >= self.start) & (without < self.start + outputs.shape[2]))
            outputs[inside, :, without[inside] - self.start] = 0
        return np.asarray(outputs.reshape(count * output_count, -1) @ self.features).reshape(vectors.shape)


@dataclass(frozen=True, eq=False)
class IterativeInverse:
    objective: Objective
    theta: Array
    known_preconditioner: Preconditioner | None = None
    """One from parameters nearby, which saves making another."""
    shortfalls: list[float] = field(default_factory=list)
    """The relative residual of each solve so far that ran out of iterations."""
    flat_directions = 0

    @cached_property
    def preconditioner(self) -> Preconditioner:
        return self.known_preconditioner or precondition(self.objective, self.theta)

    def given(self, seconds: float) -> "IterativeInverse":
        """With a better preconditioner than the diagonal, if one can be had in about so long."""
        if not isinstance(self.preconditioner, Diagonal):
            return self
        return replace(self, known_preconditioner=precondition(self.objective, self.theta, seconds))

    @property
    def has_exact_preconditioner(self) -> bool:
        is_rough = isinstance(self.preconditioner, Diagonal | SharedBasis)
        return not is_rough and not isinstance(self.objective.loss, Softmax)

    @cached_property
    def curvature_factors(self) -> tuple[Array, Array | None]:
        """a and p, (n, C) each, where a row's curvature is diag(a) − a pᵀ. Only a softmax has a p."""
        if not isinstance(self.objective.loss, Softmax):
            return self.objective.curvature_diagonals(self.theta), None
        probabilities = softmax(self.objective.features @ self.theta)
        return probabilities * self.objective.weights[:, None], probabilities

    def solve(self, vectors: Array, tolerance: float = PRECISE, without: Array | None = None) -> Array:
        """H⁻¹ v for vectors (k, d, C), each as if it were alone. `without` names a row to leave out of each one's H."""
        rows = self._single_rows if self.is_single(tolerance) else self._double_rows
        if isinstance(self.preconditioner, Diagonal):  # Its norm understates the error about fivefold.
            tolerance = min(tolerance, ROUGH / 10)
        solutions = np.empty(vectors.shape)
        # Blocks are read once for a batch, so they call for several vectors at a time.
        least = 1 if isinstance(self.preconditioner, Diagonal | SharedBasis) else 8

        def solve_some(part: slice) -> None:
            right_sides = vectors[part].mT.copy()
            sizes = np.abs(right_sides).max(axis=(1, 2), keepdims=True) + np.finfo(float).tiny
            right_sides /= sizes
            solved = self._solve(rows, right_sides, tolerance, None if without is None else without[part])
            solutions[part] = (solved * sizes).mT

        on_all_cores(solve_some, blocks(len(vectors), 8 * self.theta.size + rows[0].curvatures.size // 8, least))
        return solutions

    def is_single(self, tolerance: float) -> bool:
        """Whether single precision is enough for products with the rows."""
        return tolerance >= ROUGH and self._allows_single

    def _solve(self, rows: list[_Rows], right_sides: Array, tolerance: float, without: Array | None) -> Array:
        shape, size = (-1, *right_sides.shape[1:]), self.theta.size

        def product(flat: Array, running: Array) -> Array:
            left_out = None if without is None else without[running]
            return self._times(rows, flat.reshape(shape), left_out).reshape(-1, size)

        def preconditioned(flat: Array) -> Array:
            return self._precondition(flat.reshape(shape)).reshape(-1, size)

        flat = right_sides.reshape(-1, size)
        solutions, shortfall = conjugate_gradient(product, preconditioned, flat, tolerance, _ITERATIONS)
        if shortfall:
            self.shortfalls.append(shortfall)
        return np.asarray(solutions.reshape(shape))

    def _precondition(self, vectors: Array) -> Array:
        """A softmax ignores a shift common to all classes, and no gradient points that way, so it is taken out."""
        if not isinstance(self.objective.loss, Softmax):
            return self.preconditioner.solve(vectors)
        solved = self.preconditioner.solve(vectors - vectors.mean(axis=1, keepdims=True))
        return np.asarray(np.subtract(solved, solved.mean(axis=1, keepdims=True), order="C"))

    def _times(self, rows: list[_Rows], vectors: Array, without: Array | None) -> Array:
        products = vectors * self.objective.l2
        for some in rows:
            for part in blocks(len(vectors), 2 * some.curvatures.size):
                operands = vectors[part].astype(some.curvatures.dtype, copy=False)
                products[part] += some.times(operands, None if without is None else without[part])
        return products

    @cached_property
    def _allows_single(self) -> bool:
        if not isinstance(self.preconditioner, OutputBlocks | SharedBasis) or sparse.issparse(self.objective.features):
            return False
        curvatures = self.curvature_factors[0]
        parts = blocks(len(curvatures), len(self.theta))
        diagonal = self.objective.l2 + sum(
            curvatures[rows].T @ squared(self.objective.features[rows]) for rows in parts
        )
        return can_hold(diagonal) and (diagonal * self.preconditioner.inverse_diagonal).max() < _MAX_INFLATION

    @cached_property
    def _double_rows(self) -> list[_Rows]:
        curvatures, probabilities = self.curvature_factors
        return [
            _Rows(
                start=rows.start,
                features=self.objective.features[rows],
                curvatures=curvatures[rows].T.copy(),
                probabilities=None if probabilities is None else probabilities[rows].T.copy(),
            )
            for rows in blocks(len(curvatures), 2 * curvatures.shape[1])
        ]

    @cached_property
    def _single_rows(self) -> list[_Rows]:
        return [
            _Rows(
                start=rows.start,
                features=flushed(rows.features),
                curvatures=flushed(rows.curvatures),
                probabilities=None if rows.probabilities is None else flushed(rows.probabilities),
            )
            for rows in self._double_rows
        ]
