"""The exact optimum of a linear model without each row, refined from the Newton steps of `removal.py`."""

import numpy as np

from datablame.numerics.arrays import FLOPS, Array, blocks, dense
from datablame.numerics.inverse_hessian import InverseHessian
from datablame.numerics.iterative_inverse import IterativeInverse
from datablame.numerics.newton import minimise
from datablame.numerics.objective import Objective
from datablame.numerics.removal import Optimum, Steps, identity_minus_hat, parameter_shifts

_MAX_SWEEPS = 25
_SETTLED = 1e-12


def exact_seconds(count: int, theta: Array) -> float:
    """The rough cost of `exact_shifts` for all rows: about three passes over the data for each."""
    return float(3 * count**2 * (4 * theta.size / FLOPS + 6e-9 * theta.shape[1]))


def exact_shifts(optimum: Optimum, steps: Steps, removed: Array) -> tuple[Array, Array]:
    """θ without each row minus θ, converged, as (rows, d, C); and which of those converged.

    All the solutions move together, each with the full fit's inverse Hessian corrected for its own row, so a
    sweep is two matrix products. The few that do not settle that way get Newton's method of their own.
    """
    objective, theta = optimum.objective, optimum.theta
    shifts = parameter_shifts(optimum, steps.adjusted_residuals, removed)
    if isinstance(optimum.inverse, IterativeInverse):
        settled = np.zeros(len(removed), bool)
    else:
        settled = np.ones(len(removed), bool) if objective.is_quadratic else _sweep(optimum, removed, shifts)
    for position in np.flatnonzero(~settled | steps.has_full_leverage[removed]):
        start = np.zeros_like(theta) if steps.has_full_leverage[removed[position]] else theta
        solution = minimise(objective.without(int(removed[position])), start)
        shifts[position], settled[position] = solution.theta - theta, solution.converged
    return shifts, settled


def _sweep(optimum: Optimum, removed: Array, shifts: Array) -> Array:
    """Refine `shifts` in place, and return which of them settled."""
    objective, theta, inverse = optimum.objective, optimum.theta, optimum.inverse
    assert isinstance(inverse, InverseHessian)
    x, curvature = dense(objective.features[removed]), objective.curvatures(theta, removed)
    correction = np.linalg.solve(identity_minus_hat(curvature @ inverse.own_responses(x))[0], curvature)
    own_gradients = x[:, :, None] * objective.weights[removed, None, None]
    own_gradients = own_gradients * objective.loss.gradient(x @ theta, objective.labels[removed])[:, None, :]
    last = np.abs(np.einsum("kdc,kdc->k", own_gradients, shifts))
    enough = _SETTLED * last + 1e-24 * objective.value(theta)
    held = ~objective.active(theta)
    settled, moving = np.zeros(len(removed), bool), np.arange(len(removed))
    for _ in range(_MAX_SWEEPS):
        with np.errstate(over="ignore", invalid="ignore"):
            gradient = _gradients_without(objective, theta + shifts[moving], removed[moving])
            step = inverse.solve(gradient)
            pull = correction[moving] @ (x[moving, None, :] @ step).transpose(0, 2, 1)
            step += inverse.solve(x[moving, :, None] * pull.transpose(0, 2, 1))
            gain = np.einsum("kdc,kdc->k", gradient, step)
        shifts[moving] -= step
        done = gain <= enough[moving]
        settled[moving] = done & ~(gradient * held).any(axis=(1, 2))  # Else the active set has changed.
        shrinking = gain < last[moving] + enough[moving]
        last[moving] = gain
        moving = moving[~done & shrinking]
        if not len(moving):
            break
    return settled


def _gradients_without(objective: Objective, thetas: Array, removed: Array) -> Array:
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
