"""What removing one row does to a converged linear model, for all rows at once.

With J_i the row's output Jacobian, r_i and C_i its weighted loss's first and second derivatives, and
M_i = J_i H⁻¹ J_iᵀ, one Newton step on the objective without the row moves the parameters by

    δ_i = (H − J_iᵀ C_i J_i)⁻¹ J_iᵀ r_i = H⁻¹ J_iᵀ u_i,        u_i = (I − C_i M_i)⁻¹ r_i.

So the adjusted residual u_i, of C numbers, describes the step, and no rows-by-parameters matrix is kept.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from datablame.numerics.arrays import Array, Matrix, blocks, dense, normalised
from datablame.numerics.linear.inverse_hessian import InverseHessian
from datablame.numerics.linear.iterative_inverse import PRECISE, ROUGH, IterativeInverse
from datablame.numerics.losses import Softmax
from datablame.numerics.objective import EXACTNESS_SECONDS, Objective
from datablame.numerics.threads import on_all_cores
from datablame.progress import expect, track

_SINGULAR = 1e-8
"""A row whose leverage is this near 1 alone determines a parameter."""


@dataclass(frozen=True, eq=False)
class Optimum:
    objective: Objective
    theta: Array
    inverse: InverseHessian | IterativeInverse


@dataclass(frozen=True, eq=False)
class Steps:
    adjusted_residuals: Array
    """u_i, (n, C)."""
    output_change: Array
    """How the removed row's outputs move, M_i u_i, (n, C)."""
    first_order_output_change: Array
    """The same to first order, M_i r_i, (n, C)."""
    leverage: Array
    """tr(C_i M_i), (n,)."""
    has_full_leverage: Array
    """True where a row alone determines a parameter. Its step is undefined, so it keeps the first-order one."""
    error: float = 0.0
    """Where the steps are estimated, the mean relative error in the size of those that were checked."""


def newton_steps(optimum: Optimum) -> Steps:
    objective, theta = optimum.objective, optimum.theta
    if isinstance(optimum.inverse, IterativeInverse):
        return _estimated_steps(optimum.inverse)
    residuals = objective.residuals(theta)
    row_count, output_count = residuals.shape
    steps = Steps(
        adjusted_residuals=np.empty(residuals.shape),
        output_change=np.empty(residuals.shape),
        first_order_output_change=np.empty(residuals.shape),
        leverage=np.empty(row_count),
        has_full_leverage=np.empty(row_count, bool),
    )
    for rows in track(blocks(row_count, theta.size * output_count), "Measuring each row's leverage"):
        m = optimum.inverse.output_covariances(objective.features[rows])
        hat = objective.curvatures(theta, rows) @ m
        complement, has_full_leverage = identity_minus_hat(hat)
        r = residuals[rows, :, None]
        u = r / complement if output_count == 1 else np.linalg.solve(complement, r)
        steps.adjusted_residuals[rows] = u[..., 0]
        steps.output_change[rows] = (m @ u)[..., 0]
        steps.first_order_output_change[rows] = (m @ r)[..., 0]
        steps.leverage[rows] = np.trace(hat, axis1=1, axis2=2)
        steps.has_full_leverage[rows] = has_full_leverage
    return steps


def identity_minus_hat(hat: Array) -> tuple[Array, Array]:
    """I − C M for each row, with the identity in place of a singular one, and a mask of the singular ones."""
    identity = np.eye(hat.shape[-1])
    complement = identity - hat
    is_singular = np.linalg.det(complement) < _SINGULAR
    if hat.shape[-1] > 1 and is_singular.any():  # Many moderate eigenvalues also make a small determinant.
        is_singular[is_singular] = np.linalg.eigvals(complement[is_singular]).real.min(axis=1) < _SINGULAR
    complement[is_singular] = identity
    return complement, is_singular


def parameter_shifts(
    optimum: Optimum, adjusted_residuals: Array, rows: slice | Array, tolerance: float = PRECISE
) -> Array:
    """δ_i for these rows, (rows, d, C)."""
    gradients = dense(optimum.objective.features[rows])[:, :, None] * adjusted_residuals[rows, None, :]
    if isinstance(optimum.inverse, IterativeInverse):
        return optimum.inverse.solve(gradients, tolerance)
    return optimum.inverse.solve(gradients)


def output_shifts(optimum: Optimum, adjusted_residuals: Array, targets: Matrix) -> Iterator[tuple[slice, Array]]:
    """How each row's step moves the targets' outputs: blocks of shape (rows, targets, C)."""
    width, outputs = optimum.theta.shape
    count = targets.shape[0]
    if count >= width or isinstance(optimum.inverse, IterativeInverse):
        for rows in _tracked_blocks(optimum, count * outputs):
            yield rows, moved_outputs(parameter_shifts(optimum, adjusted_residuals, rows), targets)
        return
    # With few targets it is cheaper to pass them through the inverse than to pass every row.
    solved_targets = optimum.inverse.solve_jacobians(targets).transpose(2, 0, 1, 3).astype(float, order="C")
    solved_targets = solved_targets.reshape(width, -1)
    for rows in _tracked_blocks(optimum, count * outputs**2):
        cross_covariances = np.asarray(optimum.objective.features[rows] @ solved_targets).reshape(
            -1, count * outputs, outputs
        )
        yield rows, (cross_covariances @ adjusted_residuals[rows, :, None]).reshape(-1, count, outputs)


def gradient_products(
    objective: Objective, adjusted_residuals: Array, vectors: Array, out: Array | None = None, single: bool = False
) -> Array:
    """v · (x_i ⊗ u_i) for vectors (k, d, C), as (k, rows). `single` allows single precision."""
    count, width, outputs = vectors.shape
    if count == 1 or sparse.issparse(objective.features):
        return np.stack(
            [np.einsum("ic,ic->i", objective.features @ vector, adjusted_residuals) for vector in vectors], out=out
        )
    if isinstance(objective.loss, Softmax):  # Its residuals add up to zero, so the last class can be left out.
        vectors, adjusted_residuals, outputs = (
            vectors[..., :-1] - vectors[..., -1:],
            adjusted_residuals[:, :-1],
            outputs - 1,
        )
    dtype = np.float32 if single else np.float64
    products = np.empty((count, len(adjusted_residuals))) if out is None else out
    flat_vectors, vector_sizes = normalised(vectors.mT.reshape(count, -1), dtype)
    forms_gradients = count > width  # Otherwise the vectors' outputs on the rows are the smaller array.

    def fill(rows: slice) -> None:
        residuals, residual_sizes = normalised(adjusted_residuals[rows], dtype)
        # Rows last, for long loops.
        x, u = objective.features[rows].T.astype(dtype, order="C"), residuals.T.copy()
        if forms_gradients:
            block = flat_vectors @ (u[:, None] * x).reshape(outputs * width, -1)
        else:
            block = np.einsum("kci,ci->ki", (flat_vectors.reshape(-1, width) @ x).reshape(count, outputs, -1), u)
        np.multiply(block, vector_sizes * residual_sizes.T, out=products[:, rows])

    on_all_cores(fill, blocks(len(adjusted_residuals), 3 * outputs * min(count, width) + width, least=128))
    return products


def moved_outputs(shifts: Array, targets: Matrix) -> Array:
    """x_t δ_i for shifts (rows, d, C), as (rows, targets, C)."""
    count, width, outputs = shifts.shape
    moved = np.asarray(shifts.transpose(0, 2, 1).reshape(-1, width) @ targets.T)
    return moved.reshape(count, outputs, -1).transpose(0, 2, 1)


def _tracked_blocks(optimum: Optimum, cells_each: int) -> Iterator[slice]:
    parts = blocks(len(optimum.objective.labels), max(cells_each, optimum.theta.size))
    return track(parts, "Scoring the rows")


# The same steps for a model whose Hessian is never formed.


_CHECKED_ROWS = 16
"""Each costs a full solve. They correct the estimates' scale and give their error."""


def _estimated_steps(inverse: IterativeInverse) -> Steps:
    """With N_i = J_i (H − H_i)⁻¹ J_iᵀ, the outputs move by N_i r_i, u_i = r_i + C_i N_i r_i and M_i = (N_i⁻¹ + C_i)⁻¹.

    N_i is taken as a diagonal matrix, from the preconditioner. Unless that is exact, a few rows are solved in full,
    which gives one factor for all the estimates and says how far they are off. Each C_i is diagonal less rank one, so
    nothing is C by C.
    """
    objective, theta = inverse.objective, inverse.theta
    expect("Measuring each row's leverage")
    residuals = objective.residuals(theta)
    sharper = inverse.given(EXACTNESS_SECONDS)
    variances = sharper.preconditioner.leave_one_out_variances(objective, objective.curvature_diagonals(theta))
    ratios = np.ones(1) if sharper.has_exact_preconditioner else _true_over_estimated(inverse, residuals, variances)
    variances *= np.median(ratios)

    a, p = inverse.curvature_factors
    output_change = variances * residuals
    curved_change = a * output_change
    shrinkage = 1 / (1 + variances * a)
    first_order_change = shrinkage * output_change
    leverage = (1 - shrinkage).sum(axis=1)
    if p is not None:  # The part of rank one, by Sherman and Morrison.
        curved_change -= a * _row_dots(p, output_change)
        direction = (1 - shrinkage) / _row_dots(p, shrinkage)
        first_order_change += direction * _row_dots(p, first_order_change)
        leverage -= _row_dots(direction, p * shrinkage)[:, 0]
    return Steps(
        adjusted_residuals=residuals + curved_change,
        output_change=output_change,
        first_order_output_change=first_order_change,
        leverage=leverage,
        has_full_leverage=np.zeros(len(residuals), bool),
        error=float(np.abs(np.median(ratios) / ratios - 1).mean()),
    )


def _true_over_estimated(inverse: IterativeInverse, residuals: Array, variances: Array) -> Array:
    """For rᵀ N r, at rows that are spread from small to large values and stand for equal shares of the total."""
    estimates = _row_dots(variances, residuals**2)[:, 0]
    if not estimates.sum() > 0:
        return np.ones(1)
    order = np.argsort(estimates, kind="stable")
    # Square roots, so that a few huge values do not take all the places.
    totals = np.cumsum(np.sqrt(estimates[order]))
    rows = order[np.unique(np.searchsorted(totals, totals[-1] * (np.arange(_CHECKED_ROWS) + 0.5) / _CHECKED_ROWS))]
    true_values = np.empty(len(rows))
    for part in blocks(len(rows), inverse.theta.size):
        gradients = dense(inverse.objective.features[rows[part]])[:, :, None] * residuals[rows[part], None]
        true_values[part] = np.einsum("kdc,kdc->k", gradients, inverse.solve(gradients, ROUGH, without=rows[part]))
    return np.asarray(true_values / estimates[rows])


def _row_dots(first: Array, second: Array) -> Array:
    """(n, 1)."""
    return np.asarray(np.einsum("ic,ic->i", first, second)[:, None])
