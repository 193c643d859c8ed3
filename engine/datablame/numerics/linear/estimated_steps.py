"""The Newton steps of `removal.py` for a model whose Hessian is never formed.

With N_i = J_i (H − H_i)⁻¹ J_iᵀ, the row's outputs move by N_i r_i, and

    u_i = r_i + C_i N_i r_i,        M_i = (N_i⁻¹ + C_i)⁻¹.

N_i is taken as a diagonal matrix, from the preconditioner. Unless that is exact, a few rows are solved in full, which
gives one factor for all the estimates and says how far they are off. Each C_i is diagonal less rank one, so nothing is
C by C.
"""

import numpy as np

from datablame.numerics.arrays import Array, blocks, dense
from datablame.numerics.linear.iterative_inverse import ROUGH, IterativeInverse
from datablame.numerics.linear.removal import Steps
from datablame.numerics.objective import EXACTNESS_SECONDS
from datablame.progress import expect

CHECKED_ROWS = 16
"""Each costs a full solve. They correct the estimates' scale and give their error."""


def estimated_steps(inverse: IterativeInverse) -> Steps:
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
    rows = order[np.unique(np.searchsorted(totals, totals[-1] * (np.arange(CHECKED_ROWS) + 0.5) / CHECKED_ROWS))]
    true_values = np.empty(len(rows))
    for part in blocks(len(rows), inverse.theta.size):
        gradients = dense(inverse.objective.features[rows[part]])[:, :, None] * residuals[rows[part], None]
        true_values[part] = np.einsum("kdc,kdc->k", gradients, inverse.solve(gradients, ROUGH, without=rows[part]))
    return np.asarray(true_values / estimates[rows])


def _row_dots(first: Array, second: Array) -> Array:
    """(n, 1)."""
    return np.asarray(np.einsum("ic,ic->i", first, second)[:, None])
