"""Many fits of one linear objective under different row weights, all moved together by Newton steps."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from datablame.numerics.arrays import Array, blocks, dense
from datablame.numerics.losses import curvature
from datablame.numerics.newton import minimise
from datablame.numerics.objective import Objective

_MAX_STEPS = 60
_MAX_HALVINGS = 60
_LAST_STEP = 1e-9
"""A step that gains less than this share of the objective is the last: Newton's method squares the error."""

_MAX_OUTER_CELLS = 30_000_000


def minimise_many(objective: Objective, multipliers: Array, start: Array, smooth: bool) -> Array:
    """The optimum (K, d, C) under each row of `multipliers` (K, n) of the weights. NaN where there is none."""
    used = np.flatnonzero(multipliers.any(axis=0))
    objective = objective.take(used)
    weights = multipliers[:, used] * objective.weights
    width, output_count = start.shape
    fits_in_memory = not objective.is_wide(start) and len(used) * width**2 <= _MAX_OUTER_CELLS
    if not smooth or objective.l1.any() or not fits_in_memory:
        return np.stack([_minimise_one(objective, one_fit, start) for one_fit in weights])

    # Columns of one size, so that damping and rounding treat them alike whatever their units.
    x = dense(objective.features)
    scales = np.abs(x).max(axis=0)
    scales[scales == 0] = 1
    x = x / scales
    scaled = replace(objective, features=x, l2=objective.l2 / scales**2)
    first, second = np.triu_indices(width)
    outer_products = x[:, first] * x[:, second]
    solutions = [
        _minimise_batch(scaled, outer_products, weights=weights[batch], start=start * scales[:, None])
        for batch in blocks(len(weights), len(used) * output_count**2 + start.size**2)
    ]
    return np.asarray(np.concatenate(solutions) / scales[:, None])


def _minimise_one(objective: Objective, weights: Array, start: Array) -> Array:
    solution = minimise(replace(objective, weights=weights).take(np.flatnonzero(weights)), start)
    return solution.theta if solution.converged else np.full_like(start, np.nan)


def _minimise_batch(objective: Objective, outer_products: Array, *, weights: Array, start: Array) -> Array:
    """Newton's method with step halving, for each row of `weights`. A fit leaves the batch once it has converged."""
    solutions = np.full((len(weights), *start.shape), np.nan)
    running = np.arange(len(weights))
    thetas = np.repeat(start[None], len(weights), axis=0)
    outputs, values = _evaluate(objective, start[None], weights)  # The same outputs for all, which broadcast.
    value_floors = 1e-3 * values
    for _ in range(_MAX_STEPS):
        gradients = _gradients(objective, thetas, outputs=outputs, weights=weights)
        curvatures = curvature(objective.loss, outputs, objective.labels) * weights[..., None, None]
        steps = _newton_steps(objective, outer_products, curvatures=curvatures, gradients=gradients)
        gains = np.einsum("kdc,kdc->k", gradients, steps)
        has_converged = (gains <= _LAST_STEP * (values + value_floors)) | objective.is_quadratic
        solutions[running[has_converged]] = (thetas - steps)[has_converged]
        if has_converged.all():
            break

        rest = ~has_converged
        running, weights, thetas, steps = running[rest], weights[rest], thetas[rest], steps[rest]
        previous_values, value_floors = values[rest], value_floors[rest]
        outputs, values = _evaluate(objective, thetas - steps, weights)
        for _ in range(_MAX_HALVINGS):
            is_worse = ~(values <= previous_values)  # NaN counts as worse.
            if not is_worse.any():
                break
            steps[is_worse] /= 2
            shortened = thetas[is_worse] - steps[is_worse]
            outputs[is_worse], values[is_worse] = _evaluate(objective, shortened, weights[is_worse])
        thetas -= steps
    return solutions


def _evaluate(objective: Objective, thetas: Array, weights: Array) -> tuple[Array, Array]:
    """Each fit's outputs (K, n, C), and its value of the objective (K,)."""
    row_count, width = objective.features.shape
    outputs = (thetas.mT.reshape(-1, width) @ objective.features.T).reshape(len(thetas), -1, row_count).mT
    with np.errstate(over="ignore", invalid="ignore"):
        losses = np.einsum("kn,kn->k", weights, objective.loss.value(outputs, objective.labels))
    return outputs, losses + (thetas**2).sum(axis=2) @ objective.l2 / 2


def _gradients(objective: Objective, thetas: Array, *, outputs: Array, weights: Array) -> Array:
    """Each fit's gradient, (K, d, C)."""
    row_count, width = objective.features.shape
    residuals = (objective.loss.gradient(outputs, objective.labels) * weights[..., None]).mT
    loss_gradients = (residuals.reshape(-1, row_count) @ objective.features).reshape(len(thetas), -1, width).mT
    return np.asarray(loss_gradients + objective.l2[:, None] * thetas)


def _newton_steps(objective: Objective, outer_products: Array, *, curvatures: Array, gradients: Array) -> Array:
    """H⁻¹ g for each fit. One product with the rows' outer products gives every Hessian."""
    count, width, outputs = gradients.shape
    packed = curvatures.reshape(count, len(outer_products), -1).mT.reshape(-1, len(outer_products)) @ outer_products
    hessians = packed[:, _packed_positions(width)].reshape(count, outputs, outputs, width, width)
    hessians = hessians.transpose(0, 3, 1, 4, 2).reshape(count, width * outputs, -1)
    diagonal = np.einsum("kii->ki", hessians)
    # The damping leaves directions that a subset does not determine where they started.
    damping = 1e-12 * diagonal + 1e-14 * diagonal.max(axis=1, keepdims=True) + 1e-300
    diagonal += np.repeat(objective.l2, outputs) + damping
    return np.asarray(np.linalg.solve(hessians, gradients.reshape(count, -1, 1)).reshape(gradients.shape))


@lru_cache(4)
def _packed_positions(width: int) -> Array:
    """Where each cell of a symmetric matrix lies in its upper triangle."""
    positions = np.zeros((width, width), np.intp)
    positions[np.triu_indices(width)] = np.arange(width * (width + 1) // 2)
    return np.asarray(np.maximum(positions, positions.T))
