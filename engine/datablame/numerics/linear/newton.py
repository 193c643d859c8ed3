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
from datablame.numerics.linear.inverse_hessian import InverseHessian, invert_in_single
from datablame.numerics.linear.iterative_inverse import IterativeInverse
from datablame.numerics.linear.preconditioners import RowSpace
from datablame.numerics.losses import Softmax
from datablame.numerics.objective import Objective

_MAX_STEPS = 200
"""A smooth loss takes under ten, and a corner or an L1 penalty some tens."""
_CONVERGED = 1e-14
"""A gain below this share of the objective is near the rounding error of double precision."""
_TOO_SMALL_TO_COMPARE = 1e-11
"""The line search's allowance for rounding in a sum over many rows."""
_SEPARATED = 1e-12
"""An objective that has fallen to this share of its value at zero has no optimum to reach."""
_STILL_QUICK = 0.05
"""An earlier step's inverse serves again while it shrinks the gain to this share of the last."""
_NEARBY = 0.01
"""An earlier step's preconditioner serves again after a gain below this share of the objective."""

Curvature = Array | InverseHessian | IterativeInverse
"""What a step was solved with: the Hessian itself, or an inverse."""


@dataclass(frozen=True)
class Solution:
    theta: Array
    converged: bool
    curvature: Curvature | None = None
    """From before a last step that was too small to change it."""


def minimise(objective: Objective, start: Array, *, for_inverse: bool = False) -> Solution:
    """`for_inverse` says that the Hessian will be formed anyway, unless the model is wide."""
    iterates = objective.is_wide(start) if for_inverse else objective.iterates(start)
    theta = _without_common_shift(objective, start)
    value, gain = objective.value(theta), np.inf
    floor = _SEPARATED * objective.value(np.zeros_like(start))
    curvature: Curvature | None = None
    for _ in range(_MAX_STEPS):
        gradient = objective.gradient(theta)
        step = _step_with_earlier_inverse(curvature, gradient, last_gain=gain)
        is_fresh = step is None
        if iterates:
            earlier = curvature.preconditioner if isinstance(curvature, IterativeInverse) else None
            curvature = IterativeInverse(objective, theta, earlier if gain <= _NEARBY * value else None)
            step = -curvature.solve(gradient[None], tolerance=1e-4)[0]
        elif step is None:
            step, curvature = _newton_direction(
                objective, theta, gradient, needs_double=isinstance(curvature, np.ndarray)
            )
        gain = -float(np.vdot(gradient, step))
        if gain <= _CONVERGED * value or _moves_no_output(objective, theta, step):
            theta = _within_orthant(objective, theta, theta + step)
            return Solution(theta, converged=True, curvature=curvature if is_fresh else None)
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


def _without_common_shift(objective: Objective, theta: Array) -> Array:
    """A softmax ignores a shift common to all classes, so an L2 penalty is least with none. The inverses rely on it."""
    if not isinstance(objective.loss, Softmax) or not objective.has_l2_alone:
        return theta
    return np.asarray(theta - theta.mean(axis=1, keepdims=True) * (objective.l2[:, None] > 0))


def _step_with_earlier_inverse(curvature: Curvature | None, gradient: Array, *, last_gain: float) -> Array | None:
    """None if there is no such inverse, or it has gone stale."""
    if not isinstance(curvature, InverseHessian):
        return None
    step = -curvature.solve(gradient[None])[0]
    return step if -np.vdot(gradient, step) < _STILL_QUICK * last_gain else None


def _moves_no_output(objective: Objective, theta: Array, step: Array) -> bool:
    """Judged by the outputs as well as the parameters, whose sizes depend on the columns' units."""
    if np.abs(step).max() > 1e-11 * np.abs(theta).max():
        return False
    return bool(np.abs(objective.features @ step).max() <= 1e-9 * np.abs(objective.features @ theta).max())


def one_step(objective: Objective, theta: Array) -> Array:
    """θ after one Newton step, shortened if the whole of it would make the objective worse."""
    value, gradient = objective.value(theta), objective.gradient(theta)
    if objective.iterates(theta):
        step = -IterativeInverse(objective, theta).solve(gradient[None])[0]
    else:
        step, _ = _newton_direction(objective, theta, gradient)
    for length in _step_lengths(objective, theta, step):
        candidate = _within_orthant(objective, theta, theta + length * step)
        if objective.value(candidate) <= value:
            return candidate
    return theta


def _newton_direction(
    objective: Objective, theta: Array, gradient: Array, needs_double: bool = False
) -> tuple[Array, Curvature | None]:
    """The step (d, C), and the whole Hessian or its inverse. A parameter leaves zero only in a downhill direction."""
    if not needs_double and (inverse := invert_in_single(objective, theta)) is not None:
        return -inverse.solve(gradient[None])[0], inverse
    if objective.has_corner and objective.has_l2_alone:  # Only the rows on the margin have any curvature.
        curvatures = objective.curvature_diagonals(theta)
        curved = np.flatnonzero(curvatures.any(axis=1))
        if curvatures.any(axis=0).all() and len(theta) > 2 * len(curved):
            return -RowSpace(objective.take(curved), curvatures[curved]).solve(gradient.T[None])[0].T, None
    is_active = objective.active(theta)
    columns = (is_active | (gradient != 0)).any(axis=1)  # An L1 penalty may hold most at zero.
    steps = np.zeros_like(theta)
    if not columns.any():
        return steps, None
    hessian, slopes = objective.of_columns(columns).hessian(theta[columns]), gradient[columns].ravel()
    is_held_at_zero = ~is_active[columns].ravel()
    is_free = ~is_held_at_zero | (slopes != 0)
    while True:
        step = np.zeros(len(slopes))
        step[is_free] = -_solve(hessian if is_free.all() else hessian[np.ix_(is_free, is_free)], slopes[is_free])
        is_uphill = is_held_at_zero & (step * slopes > 0)
        if not is_uphill.any():
            steps[columns] = step.reshape(-1, theta.shape[1])
            return steps, hessian if columns.all() else None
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
