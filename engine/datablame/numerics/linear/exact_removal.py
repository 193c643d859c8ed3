"""The exact optimum of a linear model without each row, refined from the Newton steps of `removal.py`."""

import numpy as np

from datablame.numerics.arrays import Array, blocks, dense
from datablame.numerics.linear.inverse_hessian import InverseHessian
from datablame.numerics.linear.iterative_inverse import IterativeInverse
from datablame.numerics.linear.newton import minimise
from datablame.numerics.linear.removal import Optimum, Steps, identity_minus_hat, parameter_shifts
from datablame.numerics.objective import Objective

_MAX_SWEEPS = 25
"""A row that has not converged by then is solved by itself."""
_RELATIVE_TOLERANCE = 1e-12
"""On the gain, which is the square of a step, so about six digits of the step."""


def exact_shifts(optimum: Optimum, steps: Steps, removed: Array) -> tuple[Array, Array]:
    """θ without each row minus θ, converged, as (rows, d, C); and which of those converged.

    All the solutions move together, each with the full fit's inverse Hessian corrected for its own row, so a
    sweep is two matrix products. The few that do not converge that way are solved one by one.
    """
    objective, theta = optimum.objective, optimum.theta
    shifts = parameter_shifts(optimum, steps.adjusted_residuals, removed)
    if isinstance(optimum.inverse, IterativeInverse):
        converged = np.zeros(len(removed), bool)
    elif objective.is_quadratic:  # One Newton step is exact.
        converged = np.ones(len(removed), bool)
    else:
        converged = _refine_together(optimum, removed, shifts)
    for position in np.flatnonzero(~converged | steps.has_full_leverage[removed]):
        start = np.zeros_like(theta) if steps.has_full_leverage[removed[position]] else theta
        solution = minimise(objective.without(int(removed[position])), start)
        shifts[position], converged[position] = solution.theta - theta, solution.converged
    return shifts, converged


def _refine_together(optimum: Optimum, removed: Array, shifts: Array) -> Array:
    """Refine `shifts` in place, and return a mask of those that converged."""
    objective, theta, inverse = optimum.objective, optimum.theta, optimum.inverse
    assert isinstance(inverse, InverseHessian)
    x = dense(objective.features[removed])
    curvatures = objective.curvatures(theta, removed)
    # Woodbury: (H − Jᵀ C J)⁻¹ = H⁻¹ + H⁻¹ Jᵀ (I − C M)⁻¹ C J H⁻¹.
    complement, _ = identity_minus_hat(curvatures @ inverse.output_covariances(x))
    woodbury = np.linalg.solve(complement, curvatures)

    weighted_x = x[:, :, None] * objective.weights[removed, None, None]
    removed_gradients = weighted_x * objective.loss.gradient(x @ theta, objective.labels[removed])[:, None, :]
    last_gains = np.abs(np.einsum("kdc,kdc->k", removed_gradients, shifts))
    tolerances = _RELATIVE_TOLERANCE * last_gains + 1e-24 * objective.value(theta)
    is_held_at_zero = ~objective.active(theta)
    converged = np.zeros(len(removed), bool)
    running = np.arange(len(removed))
    for _ in range(_MAX_SWEEPS):
        with np.errstate(over="ignore", invalid="ignore"):
            gradients = _gradients_without(objective, theta + shifts[running], removed[running])
            steps = inverse.solve(gradients)
            corrections = woodbury[running] @ (x[running, None, :] @ steps).mT
            steps += inverse.solve(x[running, :, None] * corrections.mT)
            gains = np.einsum("kdc,kdc->k", gradients, steps)
        shifts[running] -= steps
        is_done = gains <= tolerances[running]
        active_set_changed = (gradients * is_held_at_zero).any(axis=(1, 2))
        converged[running] = is_done & ~active_set_changed
        is_improving = gains < last_gains[running] + tolerances[running]
        last_gains[running] = gains
        running = running[~is_done & is_improving]
        if not len(running):
            break
    return converged


def _gradients_without(objective: Objective, thetas: Array, removed: Array) -> Array:
    """The gradient at each of `thetas` (K, d, C) of the objective without the matching row of `removed`."""
    count, width, outputs = thetas.shape
    stacked = thetas.transpose(1, 0, 2).reshape(width, -1)
    total = np.zeros_like(stacked)
    for rows in blocks(len(objective.labels), 16 * count * outputs):
        x = objective.features[rows]
        residuals = objective.loss.gradient((x @ stacked).reshape(-1, count, outputs), objective.labels[rows, None])
        residuals *= objective.weights[rows, None, None]
        inside = np.flatnonzero((removed >= rows.start) & (removed < rows.stop))
        residuals[removed[inside] - rows.start, inside] = 0
        total += x.T @ residuals.reshape(len(residuals), -1)
    return objective.penalised(total.reshape(width, count, outputs).transpose(1, 0, 2), thetas)
