"""The inverse Hessian of a linear model, over the parameters that can move."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from datablame.numerics.arrays import Array, Matrix, dense
from datablame.numerics.losses import Softmax
from datablame.numerics.objective import Objective

_FLAT = 1e-12


@dataclass(frozen=True, eq=False)
class InverseHessian:
    matrix: Array
    flat_directions: int
    """How many directions the data does not determine. They are damped fully: nothing moves along them."""

    def solve(self, vectors: Array) -> Array:
        """H⁻¹ v for vectors of shape (k, d, C)."""
        return np.asarray(vectors.reshape(len(vectors), -1) @ self.matrix).reshape(vectors.shape)

    def solve_jacobians(self, x: Matrix) -> Array:
        """H⁻¹ Jᵀ for each row's output Jacobian J, as (rows, C, d, C)."""
        count, width = x.shape
        outputs = len(self.matrix) // width
        return np.asarray(x @ self.matrix.reshape(width, -1)).reshape(count, outputs, width, outputs)

    def output_covariances(self, x: Matrix) -> Array:
        """J H⁻¹ Jᵀ for each row, as (rows, C, C)."""
        return np.asarray(dense(x)[:, None, None, :] @ self.solve_jacobians(x))[:, :, 0, :]


def invert(objective: Objective, theta: Array, hessian: Array | None = None) -> InverseHessian:
    """`hessian` saves computing it again, and may be changed in place."""
    if hessian is None:
        hessian = objective.hessian(theta)
    active = objective.active(theta)
    if isinstance(objective.loss, Softmax):
        _pin_common_shifts(hessian, (objective.l2 == 0) & active.all(axis=1))
    if active.all():
        return InverseHessian(*_invert(hessian))
    inverse, flat = np.zeros_like(hessian), 0
    if active.any():
        moving = np.ix_(active.ravel(), active.ravel())
        inverse[moving], flat = _invert(hessian[moving])
    return InverseHessian(inverse, flat)


def _pin_common_shifts(hessian: Array, unpenalised: Array) -> None:
    """Softmax ignores a shift common to all classes. No gradient points that way, so any curvature will do."""
    outputs = len(hessian) // len(unpenalised)
    for feature in np.flatnonzero(unpenalised):
        block = slice(feature * outputs, (feature + 1) * outputs)
        hessian[block, block] += np.trace(hessian[block, block]) / outputs**2


def _invert(hessian: Array) -> tuple[Array, int]:
    """The inverse, or the pseudo-inverse of a singular matrix, and the number of flat directions."""
    # A unit diagonal makes the test for flatness blind to the features' units.
    scale = np.sqrt(np.abs(hessian.diagonal()))
    scale[scale == 0] = 1
    rescaling = np.outer(1 / scale, 1 / scale)
    scaled = hessian * rescaling
    # NumPy's LAPACK, since SciPy's has its own threads, which fight with those that built the Hessian.
    with suppress(np.linalg.LinAlgError):
        root = _inverse_factor(scaled)
        inverse = root.T @ root
        if np.linalg.norm(inverse, 1) * np.linalg.norm(scaled, 1) < 1 / _FLAT:
            inverse *= rescaling
            return inverse, 0
    values, vectors = linalg.eigh(scaled)
    is_curved = values > _FLAT * max(values[-1], 1.0)
    root = vectors[:, is_curved] / np.sqrt(values[is_curved]) / scale[:, None]
    if not is_curved.all():
        flat = linalg.orth(vectors[:, ~is_curved] / scale[:, None], rcond=0)
        root -= flat @ (flat.T @ root)
    return root @ root.T, int((~is_curved).sum())


def _inverse_factor(matrix: Array) -> Array:
    """L⁻¹ for the Cholesky factor L, by halves. NumPy has no triangular inverse, and its general one is slower."""
    if len(matrix) <= 64:
        return np.linalg.inv(np.linalg.cholesky(matrix))
    half = len(matrix) // 2
    first = _inverse_factor(matrix[:half, :half])
    below = matrix[half:, :half] @ first.T
    second = _inverse_factor(matrix[half:, half:] - below @ below.T)
    inverse = np.zeros_like(matrix)
    inverse[:half, :half] = first
    inverse[half:, :half] = -second @ (below @ first)
    inverse[half:, half:] = second
    return inverse
