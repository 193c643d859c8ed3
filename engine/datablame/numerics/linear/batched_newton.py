"""Many fits of one linear objective under different row weights, all moved together by Newton steps."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from datablame.numerics.arrays import Array, blocks, dense
from datablame.numerics.linear.newton import minimise
from datablame.numerics.losses import LOGISTIC, value_and_derivatives
from datablame.numerics.objective import Objective

_MAX_OUTER_CELLS = 30_000_000
"""240 MB, for the rows' outer products that all the fits share."""
_SMALL_SYSTEM, _MANY_SYSTEMS = 32, 100
"""Larger or fewer systems than these are solved faster by LAPACK."""


@dataclass(frozen=True)
class _Stage:
    dtype: type
    last_gain: float
    """A step that gains less than this share of the objective is the last: Newton's method squares the error."""
    damping: float
    """As a share of the diagonal. It leaves directions that a subset does not determine where they started."""
    max_steps: int
    max_halvings: int


_APPROACH = _Stage(np.float32, last_gain=3e-5, damping=1e-6, max_steps=10, max_halvings=10)
"""Cheap steps that only find a start for the precise ones, so nothing rests on their accuracy."""
_CONVERGE = _Stage(np.float64, last_gain=1e-9, damping=1e-12, max_steps=60, max_halvings=60)


def minimise_many(objective: Objective, multipliers: Array, start: Array) -> Array:
    """The optimum (K, d, C) under each row of `multipliers` (K, n) of the weights. NaN where there is none."""
    used, iterates = np.flatnonzero(multipliers.any(axis=0)), objective.iterates(start)
    objective = objective.take(used)
    weights = multipliers.take(used, axis=1) * objective.weights
    width, output_count = start.shape
    if iterates or objective.has_corner or objective.l1.any() or len(used) * width**2 > _MAX_OUTER_CELLS:
        return np.stack([_minimise_one(objective, one_fit, start) for one_fit in weights])

    # Columns of one size, so that damping and rounding treat them alike whatever their units.
    x = dense(objective.features)
    scales = np.abs(x).max(axis=0)
    scales[scales == 0] = 1
    scaled = replace(objective, features=x / scales, l2=objective.l2 / scales**2)
    precise = _Fits.of(scaled, _CONVERGE)
    rough = _Fits.of(scaled, _APPROACH) if objective.loss is LOGISTIC and objective.has_l2_alone else None
    solutions = np.repeat((start * scales[:, None])[None], len(weights), axis=0)
    with np.errstate(all="ignore"):  # A line search may try a wild step.
        for batch in blocks(len(weights), len(used) * output_count**2 + start.size**2):
            starts = solutions[batch] if rough is None else rough.minimise(solutions[batch], weights[batch])[0]
            thetas, has_converged = precise.minimise(starts, weights[batch])
            solutions[batch] = np.where(has_converged[:, None, None], thetas, np.nan)
    return np.asarray(solutions / scales[:, None])


def _minimise_one(objective: Objective, weights: Array, start: Array) -> Array:
    solution = minimise(replace(objective, weights=weights).take(np.flatnonzero(weights)), start)
    return solution.theta if solution.converged else np.full_like(start, np.nan)


@dataclass(frozen=True, eq=False)
class _Fits:
    objective: Objective
    outer_products: Array
    """The upper triangle of each row's x xᵀ, (cells, n)."""
    stage: _Stage

    @classmethod
    def of(cls, objective: Objective, stage: _Stage) -> "_Fits":
        with np.errstate(over="ignore"):
            x = objective.features.astype(stage.dtype)
            l2: Array = objective.l2.astype(stage.dtype)
        first, second = _upper_triangle(len(l2))
        return cls(replace(objective, features=x, l2=l2), x.T[first] * x.T[second], stage)

    def minimise(self, starts: Array, weights: Array) -> tuple[Array, Array]:
        """Newton's method with step halving: each fit's θ, and whether it converged, whereupon it left the batch."""
        solutions, has_converged = starts.copy(), np.zeros(len(starts), bool)
        running = np.arange(len(starts))
        thetas: Array = starts.astype(self.stage.dtype)
        weights = weights.astype(self.stage.dtype, copy=False)
        values, gradients, steps = self._evaluate(thetas, weights)
        value_floors = 1e-3 * values
        is_stuck = np.zeros(len(starts), bool)
        for _ in range(self.stage.max_steps):
            gains = np.abs(np.einsum("kdc,kdc->k", gradients, steps))
            is_last = (gains <= self.stage.last_gain * (values + value_floors[running])) | self.objective.is_quadratic
            solutions[running[is_last]] = (thetas - steps)[is_last]
            has_converged[running[is_last]] = True
            rest = ~(is_last | is_stuck)
            if not rest.any():
                break
            if not rest.all():
                running, weights, thetas, steps, values = (
                    one[rest] for one in (running, weights, thetas, steps, values)
                )
            moved, (values, gradients, steps) = self._descend(thetas, steps, weights=weights, values=values)
            is_stuck = (moved == thetas).all(axis=(1, 2))
            solutions[running] = thetas = moved
        return np.where(np.isfinite(solutions), solutions, starts), has_converged

    def _descend(
        self, thetas: Array, steps: Array, *, weights: Array, values: Array
    ) -> tuple[Array, tuple[Array, Array, Array]]:
        """Each θ after as much of its step as does not raise its value, and what `_evaluate` gives there."""
        evaluated = self._evaluate(thetas - steps, weights)
        for halvings_left in reversed(range(self.stage.max_halvings)):
            worse = np.flatnonzero(~(evaluated[0] <= values))  # NaN counts as worse.
            if not len(worse):
                break
            steps[worse] = steps[worse] / 2 if halvings_left else 0
            for array, again in zip(evaluated, self._evaluate((thetas - steps)[worse], weights[worse]), strict=True):
                array[worse] = again
        return thetas - steps, evaluated

    def _evaluate(self, thetas: Array, weights: Array) -> tuple[Array, Array, Array]:
        """Each fit's value of the objective (K,), its gradient g and H⁻¹ g, (K, d, C) both."""
        objective = self.objective
        row_count, width = objective.features.shape
        distinct = thetas[:1] if (thetas == thetas[0]).all() else thetas  # Outputs that are all the same broadcast.
        outputs = (distinct.mT.reshape(-1, width) @ objective.features.T).reshape(len(distinct), -1, row_count).mT
        losses, slopes, curvatures = value_and_derivatives(objective.loss, outputs, objective.labels)
        values = np.vecdot(weights, losses) + np.einsum("kdc,kdc,d->k", thetas, thetas, objective.l2) / 2
        residuals = _weighted(slopes, weights[..., None]).mT.reshape(-1, row_count)
        gradients = (residuals @ objective.features).reshape(len(thetas), -1, width).mT + objective.l2[:, None] * thetas
        hessians = self._hessians(_weighted(curvatures, weights[..., None, None]))
        steps = _solve_many(hessians, gradients.reshape(len(thetas), -1).T).T.reshape(thetas.shape)
        return values, gradients, steps

    def _hessians(self, curvatures: Array) -> Array:
        """(d C, d C, K), damped. One product with the rows' outer products gives them all."""
        count, row_count, outputs, _ = curvatures.shape
        packed = self.outer_products @ curvatures.transpose(2, 3, 0, 1).reshape(-1, row_count).T
        hessians = packed.reshape(-1, count)[_packed_positions(len(self.objective.l2), outputs)]
        diagonal = np.einsum("iik->ik", hessians)
        # Each column by its own curvature. Its scale comes from the whole batch, and must not change a fit.
        damping = self.stage.damping * diagonal + 1e8 * np.finfo(diagonal.dtype).tiny
        diagonal += np.repeat(self.objective.l2, outputs)[:, None] + damping
        return np.asarray(hessians)


def _weighted(terms: Array, weights: Array) -> Array:
    """In place unless the terms are shared by all fits, since fresh memory costs more than the product."""
    return np.asarray(np.multiply(terms, weights, out=terms if len(terms) == len(weights) else None))


@lru_cache(4)
def _upper_triangle(width: int) -> tuple[Array, Array]:
    return np.triu_indices(width)


@lru_cache(4)
def _packed_positions(width: int, outputs: int) -> Array:
    """Where each cell of a Hessian lies in an array of shape (cells of the upper triangle, C, C)."""
    cells = np.zeros((width, width), np.intp)
    cells[_upper_triangle(width)] = np.arange(width * (width + 1) // 2)
    by_outputs = np.arange(outputs**2).reshape(outputs, 1, outputs)
    positions = np.maximum(cells, cells.T)[:, None, :, None] * outputs**2 + by_outputs
    return np.asarray(positions.reshape(width * outputs, -1))


def _solve_many(matrices: Array, right_sides: Array) -> Array:
    """x (m, K) for matrices (m, m, K) and right sides (m, K), all positive definite.

    LAPACK spends most of a tiny system's time on being called. With the systems on the last axis, each step of a
    factorisation is one long loop over all of them.
    """
    size, count = right_sides.shape
    if size > _SMALL_SYSTEM or count < _MANY_SYSTEMS:
        return np.asarray(np.linalg.solve(matrices.transpose(2, 0, 1), right_sides.T[..., None])[..., 0].T)
    # A = Uᵀ D⁻¹ U with D the diagonal of U, a row at a time. The right sides are eliminated as one more column.
    upper = np.concatenate([matrices, right_sides[:, None]], axis=1)
    pivots = np.einsum("iik->ik", upper[:, :size])
    for row in range(1, size):
        upper[row, row:] -= np.einsum("ik,ijk->jk", upper[:row, row] / pivots[:row], upper[:row, row:])
    solutions = upper[:, size]
    for row in reversed(range(size)):
        solutions[row] /= pivots[row]
        solutions[:row] -= upper[:row, row] * solutions[row]
    return solutions.copy()
