"""Newton's method to full precision.

A library's default tolerance leaves an error several times larger than the effect of one row, so the
baseline and every refit are converged here. With an L1 penalty each step stays inside one orthant, and a
parameter that reaches zero stops there.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from datablame.numerics.arrays import Array
from datablame.numerics.iterative_inverse import IterativeInverse
from datablame.numerics.objective import Objective, is_wide

_MAX_STEPS = 200
_CONVERGED = 1e-14
_TOO_SMALL_TO_COMPARE = 1e-11
_SEPARATED = 1e-12


@dataclass(frozen=True)
class Solution:
    theta: Array
    converged: bool
    hessian: Array | None = None
    """From before a last step that was too small to change it."""


def minimise(objective: Objective, start: Array) -> Solution:
    theta, value = start, objective.value(start)
    floor = _SEPARATED * objective.value(np.zeros_like(start))
    for _ in range(_MAX_STEPS):
        gradient = objective.gradient(theta)
        step, hessian = _newton_direction(objective, theta, gradient)
        gain = -float(np.vdot(gradient, step))
        if gain <= _CONVERGED * value or _moves_no_output(objective, theta, step):
            return Solution(_within_orthant(objective, theta, theta + step), converged=True, hessian=hessian)
        for length in _step_lengths(objective, theta, step):
            candidate = _within_orthant(objective, theta, theta + length * step)
            candidate_value = objective.value(candidate)
            if candidate_value <= value - 1e-4 * length * gain + _TOO_SMALL_TO_COMPARE * value:
                break
        else:  # No step length lowers the objective.
            break
        theta, value = candidate, candidate_value
        if value < floor:  # A perfect fit: exact for least squares, and at infinity for separable classes.
            return Solution(theta, converged=objective.is_quadratic)
    return Solution(theta, converged=False)


def _moves_no_output(objective: Objective, theta: Array, step: Array) -> bool:
    """Judged by the outputs as well as the parameters, whose sizes depend on the columns' units."""
    if np.abs(step).max() > 1e-11 * np.abs(theta).max():
        return False
    return bool(np.abs(objective.features @ step).max() <= 1e-9 * np.abs(objective.features @ theta).max())


def one_step(objective: Objective, theta: Array) -> Array:
    """θ after one Newton step, shortened if the whole of it would make the objective worse."""
    step, _ = _newton_direction(objective, theta, objective.gradient(theta))
    value = objective.value(theta)
    for length in _step_lengths(objective, theta, step):
        candidate = _within_orthant(objective, theta, theta + length * step)
        if objective.value(candidate) <= value:
            return candidate
    return theta


def _newton_direction(objective: Objective, theta: Array, gradient: Array) -> tuple[Array, Array | None]:
    """The step (d, C), and the Hessian if it was formed. A parameter leaves zero only in a downhill direction."""
    if is_wide(theta):
        return -IterativeInverse(objective, theta, tolerance=1e-4).solve(gradient[None])[0], None
    hessian, flat_gradient = objective.hessian(theta), gradient.ravel()
    is_held_at_zero = ~objective.active(theta).ravel()
    is_free = ~is_held_at_zero | (flat_gradient != 0)
    while True:
        step = np.zeros(theta.size)
        step[is_free] = -_solve(hessian if is_free.all() else hessian[np.ix_(is_free, is_free)], flat_gradient[is_free])
        is_uphill = is_held_at_zero & (step * flat_gradient > 0)
        if not is_uphill.any():
            return step.reshape(theta.shape), hessian
        is_free &= ~is_uphill


def _solve(hessian: Array, flat_gradient: Array) -> Array:
    """Solve with just enough damping for a Cholesky factor to exist."""
    scale = np.sqrt(np.abs(hessian.diagonal()))
    scale[scale == 0] = 1
    scaled = hessian / np.outer(scale, scale)
    diagonal = scaled.diagonal().copy()
    for damping in 10.0 ** np.arange(-11, 4, 2):
        np.fill_diagonal(scaled, diagonal + damping)
        try:
            factor = np.linalg.cholesky(scaled).T, False
        except linalg.LinAlgError:
            continue
        return np.asarray(linalg.cho_solve(factor, flat_gradient / scale, check_finite=False) / scale)
    return np.asarray(flat_gradient / scale**2)


def _step_lengths(objective: Objective, theta: Array, step: Array) -> Iterator[float]:
    """The full step, then as far as the first parameter that an L1 penalty stops at zero, then halves."""
    yield 1.0
    crossing = (objective.l1[:, None] > 0) & (theta * step < 0)
    first = float((-theta[crossing] / step[crossing]).min(initial=1.0))
    if first < 1:
        yield first * (1 + 1e-12)
    yield from (first * 0.5**halvings for halvings in range(1, 60))


def _within_orthant(objective: Objective, theta: Array, candidate: Array) -> Array:
    return np.where((objective.l1[:, None] > 0) & (theta * candidate < 0), 0.0, candidate)
