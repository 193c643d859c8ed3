"""What removing one row does to a converged linear model, for all rows at once.

With J_i the row's output Jacobian, r_i and C_i its weighted loss's first and second derivatives, and
M_i = J_i H⁻¹ J_iᵀ, one Newton step on the objective without the row moves the parameters by

    δ_i = (H − J_iᵀ C_i J_i)⁻¹ J_iᵀ r_i = H⁻¹ J_iᵀ u_i,        u_i = (I − C_i M_i)⁻¹ r_i.

So C numbers a row, its `pull` u_i, describe the step, and no rows-by-parameters matrix is kept.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from datablame.numerics.arrays import FLOPS, Array, Matrix, blocks, dense
from datablame.numerics.inverse import InverseHessian
from datablame.numerics.newton import minimise
from datablame.numerics.objective import Objective
from datablame.numerics.wide import IterativeInverse
from datablame.progress import track

_ALONE = 1e-8
_MAX_SWEEPS = 25
_SETTLED = 1e-12


@dataclass(frozen=True, eq=False)
class Optimum:
    objective: Objective
    theta: Array
    inverse: InverseHessian | IterativeInverse


@dataclass(frozen=True, eq=False)
class Steps:
    pull: Array
    """u_i, (n, C)."""
    own_change: Array
    """How the row's own outputs move, M_i u_i, (n, C)."""
    own_slope: Array
    """The same to first order, M_i r_i."""
    leverage: Array
    """tr(C_i M_i), (n,)."""
    alone: Array
    """Rows that alone determine a parameter. Their step is undefined, so they keep the first-order one."""


def newton_steps(optimum: Optimum) -> Steps:
    objective, theta = optimum.objective, optimum.theta
    residuals = objective.residuals(theta)
    if isinstance(optimum.inverse, IterativeInverse):
        return _rough_steps(objective.curvatures(theta, slice(None)), optimum.inverse.responses_without(), residuals)
    count, outputs = residuals.shape
    parts = []
    seconds = 2 * count * theta.size**2 / FLOPS
    for rows in track(blocks(count, theta.size * outputs), "Measuring each row's leverage", seconds):
        own = optimum.inverse.own_responses(objective.features[rows])
        hat = objective.curvatures(theta, rows) @ own
        rest, alone = _remainder(hat)
        first = residuals[rows, :, None]
        pull = first / rest if outputs == 1 else np.linalg.solve(rest, first)
        leverage = np.trace(hat, axis1=1, axis2=2)
        parts.append((pull[..., 0], (own @ pull)[..., 0], (own @ first)[..., 0], leverage, alone))
    return Steps(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _rough_steps(curvatures: Array, without: Array, residuals: Array) -> Steps:
    """From the diagonal of N_i = J_i (H − H_i)⁻¹ J_iᵀ, by u = (I + C N) r and M = (I + N C)⁻¹ N."""
    identity, change = np.eye(residuals.shape[1]), without * residuals
    own = np.linalg.solve(identity + without[:, :, None] * curvatures, without[:, :, None] * identity)
    pull, slope = residuals + np.einsum("iab,ib->ia", curvatures, change), np.einsum("iab,ib->ia", own, residuals)
    return Steps(pull, change, slope, np.einsum("iab,iba->i", curvatures, own), np.zeros(len(pull), bool))


def _remainder(hat: Array) -> tuple[Array, Array]:
    """I − C M, with the identity in place of a singular one."""
    identity = np.eye(hat.shape[-1])
    rest = identity - hat
    alone = np.linalg.det(rest) < _ALONE
    if hat.shape[-1] > 1 and alone.any():  # Many moderate eigenvalues also make a small determinant.
        alone[alone] = np.linalg.eigvals(rest[alone]).real.min(axis=1) < _ALONE
    rest[alone] = identity
    return rest, alone


def parameter_shifts(optimum: Optimum, pull: Array, rows: slice | Array) -> Array:
    """δ_i for these rows, (rows, d, C)."""
    return optimum.inverse.solve(dense(optimum.objective.features[rows])[:, :, None] * pull[rows, None, :])


def output_shifts(optimum: Optimum, pull: Array, targets: Matrix) -> Iterator[tuple[slice, Array]]:
    """How each row's step moves the targets' outputs: blocks of shape (rows, targets, C)."""
    (width, outputs), count = optimum.theta.shape, targets.shape[0]
    if count >= width or isinstance(optimum.inverse, IterativeInverse):
        for rows in _tracked(optimum, count, count * outputs):
            yield rows, moved_outputs(parameter_shifts(optimum, pull, rows), targets)
        return
    # With few targets it is cheaper to pass them through the inverse than to pass every row.
    responses = optimum.inverse.responses(targets).transpose(2, 0, 1, 3).reshape(width, -1)
    for rows in _tracked(optimum, count, count * outputs**2):
        through = np.asarray(optimum.objective.features[rows] @ responses).reshape(-1, count * outputs, outputs)
        yield rows, (through @ pull[rows, :, None]).reshape(-1, count, outputs)


def against(objective: Objective, pull: Array, vectors: Array, out: Array | None = None) -> Array:
    """v · (x_i ⊗ u_i) for vectors (k, d, C), as (k, rows)."""
    if len(vectors) < 32 or sparse.issparse(objective.features):
        return np.stack([np.einsum("ic,ic->i", objective.features @ vector, pull) for vector in vectors], out=out)
    found = np.empty((len(vectors), len(pull))) if out is None else out
    for rows in blocks(len(pull), 2 * vectors[0].size):
        gradients = objective.features[rows].T.copy()[:, None] * pull[rows].T.copy()  # Rows last, for long loops.
        np.matmul(vectors.reshape(len(vectors), -1), gradients.reshape(vectors[0].size, -1), out=found[:, rows])
    return found


def moved_outputs(shifts: Array, targets: Matrix) -> Array:
    """x_t δ_i for shifts (rows, d, C), as (rows, targets, C)."""
    count, width, outputs = shifts.shape
    moved = np.asarray(shifts.transpose(0, 2, 1).reshape(-1, width) @ targets.T)
    return moved.reshape(count, outputs, -1).transpose(0, 2, 1)


def scoring_seconds(optimum: Optimum, targets: int) -> float:
    pairs = len(optimum.objective.labels) * targets
    return float(pairs * (2 * optimum.theta.size / FLOPS + 1.2e-8 * optimum.theta.shape[1]))


def _tracked(optimum: Optimum, targets: int, cells_each: int) -> Iterator[slice]:
    parts = blocks(len(optimum.objective.labels), max(cells_each, optimum.theta.size))
    return track(parts, "Scoring the rows", scoring_seconds(optimum, targets))


def exact_seconds(count: int, theta: Array) -> float:
    """The rough cost of `exact_shifts` for all rows: about three passes over the data for each."""
    return float(3 * count**2 * (4 * theta.size / FLOPS + 6e-9 * theta.shape[1]))


def exact_shifts(optimum: Optimum, steps: Steps, removed: Array) -> tuple[Array, Array]:
    """θ without each row minus θ, converged, as (rows, d, C); and which of those converged.

    All the solutions move together, each with the full fit's inverse Hessian corrected for its own row, so a
    sweep is two matrix products. The few that do not settle that way get Newton's method of their own.
    """
    objective, theta = optimum.objective, optimum.theta
    shifts = parameter_shifts(optimum, steps.pull, removed)
    if isinstance(optimum.inverse, IterativeInverse):
        settled = np.zeros(len(removed), bool)
    else:
        settled = np.ones(len(removed), bool) if objective.is_quadratic else _sweep(optimum, removed, shifts)
    for position in np.flatnonzero(~settled | steps.alone[removed]):
        start = np.zeros_like(theta) if steps.alone[removed[position]] else theta
        solution = minimise(objective.without(int(removed[position])), start)
        shifts[position], settled[position] = solution.theta - theta, solution.converged
    return shifts, settled


def _sweep(optimum: Optimum, removed: Array, shifts: Array) -> Array:
    """Refine `shifts` in place, and return which of them settled."""
    objective, theta, inverse = optimum.objective, optimum.theta, optimum.inverse
    assert isinstance(inverse, InverseHessian)
    x, curvature = dense(objective.features[removed]), objective.curvatures(theta, removed)
    correction = np.linalg.solve(_remainder(curvature @ inverse.own_responses(x))[0], curvature)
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
