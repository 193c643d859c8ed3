"""Many fits of one linear objective under different row weights, all moved together by Newton steps."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from datablame.numerics.arrays import Array, blocks, dense
from datablame.numerics.newton import minimise
from datablame.numerics.objective import Objective, is_wide

_MAX_STEPS = 60
_LAST_STEP = 1e-9
"""A step that gains less than this share of the objective is the last: Newton's method squares the error."""

_MAX_OUTER_CELLS = 30_000_000


def minimise_many(objective: Objective, shares: Array, start: Array, smooth: bool) -> Array:
    """The optimum (K, d, C) under each row of `shares` (K, n), which multiply the weights. NaN where there is none."""
    used = np.flatnonzero(shares.any(axis=0))
    objective = replace(
        objective, features=objective.features[used], labels=objective.labels[used], weights=objective.weights[used]
    )
    weights = shares[:, used] * objective.weights
    if not smooth or is_wide(start) or objective.l1.any() or len(used) * len(start) ** 2 > _MAX_OUTER_CELLS:
        return np.stack([_alone(objective, row, start) for row in weights])
    # Columns of one size, so that damping and rounding treat them alike whatever their units.
    x = dense(objective.features)
    sizes = np.abs(x).max(axis=0)
    sizes[sizes == 0] = 1
    x = x / sizes
    scaled = replace(objective, features=x, l2=objective.l2 / sizes**2)
    upper = np.triu_indices(len(start))
    outer = x[:, upper[0]] * x[:, upper[1]]
    parts = blocks(len(weights), len(used) * start.shape[1] ** 2 + start.size**2)
    solved = [_together(scaled, outer, weights[part], start * sizes[:, None]) for part in parts]
    return np.asarray(np.concatenate(solved) / sizes[:, None])


def _alone(objective: Objective, weights: Array, start: Array) -> Array:
    kept = np.flatnonzero(weights)
    solution = minimise(
        replace(objective, features=objective.features[kept], labels=objective.labels[kept], weights=weights[kept]),
        start,
    )
    return solution.theta if solution.converged else np.full_like(start, np.nan)


def _together(objective: Objective, outer: Array, weights: Array, start: Array) -> Array:
    x, loss, labels = objective.features, objective.loss, objective.labels

    def evaluated(thetas: Array, weights: Array) -> tuple[Array, Array]:
        outputs = (thetas.mT.reshape(-1, len(start)) @ x.T).reshape(len(thetas), -1, len(x)).mT
        with np.errstate(over="ignore", invalid="ignore"):
            fit = np.einsum("kn,kn->k", weights, loss.value(outputs, labels))
        return outputs, fit + (thetas**2).sum(axis=2) @ objective.l2 / 2

    solved, moving = np.full((len(weights), *start.shape), np.nan), np.arange(len(weights))
    thetas = np.repeat(start[None], len(weights), axis=0)
    outputs, values = evaluated(start[None], weights)  # The same outputs for all, which broadcast.
    floor = 1e-3 * values
    for _ in range(_MAX_STEPS):
        residuals = (loss.gradient(outputs, labels) * weights[..., None]).mT
        gradients = (residuals.reshape(-1, len(x)) @ x).reshape(len(thetas), -1, len(start)).mT + objective.l2[
            :, None
        ] * thetas
        steps = _steps(objective, outer, loss.curvature(outputs, labels) * weights[..., None, None], gradients)
        gains = np.einsum("kdc,kdc->k", gradients, steps)
        done = (gains <= _LAST_STEP * (values + floor)) | objective.is_quadratic
        solved[moving[done]] = (thetas - steps)[done]
        if done.all():
            break
        moving, weights, thetas, steps, before, floor = (
            part[~done] for part in (moving, weights, thetas, steps, values, floor)
        )
        outputs, values = evaluated(thetas - steps, weights)
        for _ in range(60):
            if not (worse := ~(values <= before)).any():
                break
            steps[worse] /= 2
            outputs[worse], values[worse] = evaluated(thetas[worse] - steps[worse], weights[worse])
        thetas -= steps
    return solved


def _steps(objective: Objective, outer: Array, curvatures: Array, gradients: Array) -> Array:
    """H⁻¹ g for each fit. One product with the rows' outer products gives every Hessian."""
    count, width, outputs = gradients.shape
    packed = curvatures.reshape(count, len(outer), -1).mT.reshape(-1, len(outer)) @ outer
    hessians = packed[:, _packed_positions(width)].reshape(count, outputs, outputs, width, width)
    hessians = hessians.transpose(0, 3, 1, 4, 2).reshape(count, width * outputs, -1)
    diagonal = np.einsum("kii->ki", hessians)
    # The damping leaves directions that a subset does not determine where they started.
    diagonal += (
        np.repeat(objective.l2, outputs) + 1e-12 * diagonal + 1e-14 * diagonal.max(axis=1, keepdims=True) + 1e-300
    )
    return np.asarray(np.linalg.solve(hessians, gradients.reshape(count, -1, 1)).reshape(gradients.shape))


@lru_cache(4)
def _packed_positions(width: int) -> Array:
    """Where each cell of a symmetric matrix lies in its upper triangle."""
    positions = np.zeros((width, width), np.intp)
    positions[np.triu_indices(width)] = np.arange(width * (width + 1) // 2)
    return np.asarray(np.maximum(positions, positions.T))
