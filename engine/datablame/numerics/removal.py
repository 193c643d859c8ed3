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
from datablame.numerics.inverse_hessian import InverseHessian
from datablame.numerics.iterative_inverse import IterativeInverse
from datablame.numerics.objective import Objective
from datablame.progress import track

_ALONE = 1e-8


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
    """How the row's own outputs move, M_i u_i, (n, C)."""
    first_order_output_change: Array
    """The same to first order, M_i r_i."""
    leverage: Array
    """tr(C_i M_i), (n,)."""
    has_full_leverage: Array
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
        rest, alone = identity_minus_hat(hat)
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


def identity_minus_hat(hat: Array) -> tuple[Array, Array]:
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


def gradient_products(objective: Objective, pull: Array, vectors: Array, out: Array | None = None) -> Array:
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
