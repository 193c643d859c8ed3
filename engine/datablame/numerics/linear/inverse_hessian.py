"""The inverse Hessian of a linear model, over the parameters that can move."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from datablame.numerics.arrays import Array, Matrix, can_hold, dense, flushed, normalised
from datablame.numerics.iterative_solvers import largest_eigenvalue
from datablame.numerics.losses import Softmax
from datablame.numerics.objective import Objective

_FLAT = 1e-12
"""As a share of the largest eigenvalue. Smaller ones are mostly rounding error."""
_STRIP = 128
"""Rows: enough for BLAS to reach its pace."""
_WORTH_SINGLE_PRECISION = 800
"""Parameters. With fewer, double precision takes moments."""
_LEAST_SINGLE_EIGENVALUE = 1e-3
"""Of the Hessian with a unit diagonal. Rounding to single precision then moves no direction by much over 1e-4."""


@dataclass(frozen=True, eq=False)
class InverseHessian:
    matrix: Array
    """In single precision where that is accurate. What comes out of it is in double either way."""
    flat_directions: int
    """How many directions the data does not determine. They are damped fully: nothing moves along them."""

    def solve(self, vectors: Array) -> Array:
        """H⁻¹ v for vectors of shape (k, d, C)."""
        rows, sizes = normalised(vectors.reshape(len(vectors), -1), self.matrix.dtype)
        return np.asarray(rows @ self.matrix * sizes).reshape(vectors.shape)

    def solve_jacobians(self, x: Matrix) -> Array:
        """H⁻¹ Jᵀ for each row's output Jacobian J, as (rows, C, d, C), in the matrix's precision."""
        count, width = x.shape
        outputs = len(self.matrix) // width
        return np.asarray(self._cast(x) @ self.matrix.reshape(width, -1)).reshape(count, outputs, width, outputs)

    def output_covariances(self, x: Matrix) -> Array:
        """J H⁻¹ Jᵀ for each row, as (rows, C, C)."""
        return np.asarray(dense(self._cast(x))[:, None, None, :] @ self.solve_jacobians(x), float)[:, :, 0, :]

    def _cast(self, x: Matrix) -> Matrix:
        return x if self.matrix.dtype == np.float64 else flushed(dense(x))


def invert(objective: Objective, theta: Array, hessian: Array | None = None) -> InverseHessian:
    """`hessian` saves computing it again, and may be changed in place."""
    if hessian is None and (single := invert_in_single(objective, theta)) is not None:
        return single
    active = objective.active(theta)
    if hessian is None:
        hessian = objective.hessian(theta)
    if isinstance(objective.loss, Softmax):
        _pin_common_shifts(hessian, (objective.l2 == 0) & active.all(axis=1))
    if active.all():
        return InverseHessian(*symmetric_inverse(hessian))
    inverse, flat = np.zeros_like(hessian), 0
    if active.any():
        moving = np.ix_(active.ravel(), active.ravel())
        inverse[moving], flat = symmetric_inverse(hessian[moving])
    return InverseHessian(inverse, flat)


def invert_in_single(objective: Objective, theta: Array) -> InverseHessian | None:
    """For a large penalised softmax. None for any other model, and where rounding would show in the answers."""
    if theta.size < _WORTH_SINGLE_PRECISION or not isinstance(objective.loss, Softmax) or not objective.has_l2_alone:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        hessian = objective.hessian(theta, np.float32)
    if not can_hold(hessian.diagonal()):
        return None
    _pin_common_shifts(hessian, np.ones(len(theta), bool))
    scales = 1 / np.sqrt(hessian.diagonal())
    try:
        root = _inverse_factor(_rescale(hessian, scales))
    except np.linalg.LinAlgError:
        return None
    inverse = _triangular_gram(root)
    start = np.random.default_rng(0).standard_normal((1, theta.size), np.float32)
    if not largest_eigenvalue(lambda vector: vector @ inverse, start, iterations=6) < 1 / _LEAST_SINGLE_EIGENVALUE:
        return None
    return InverseHessian(_rescale(inverse, scales), flat_directions=0)


def _rescale(matrix: Array, scales: Array) -> Array:
    """Its rows and its columns, in place."""
    matrix *= scales
    matrix *= scales[:, None]
    return matrix


def _pin_common_shifts(hessian: Array, is_pinned: Array) -> None:
    """Softmax ignores a shift common to all classes. No gradient points that way, so any curvature will do."""
    outputs = len(hessian) // len(is_pinned)
    for feature in np.flatnonzero(is_pinned):
        block = slice(feature * outputs, (feature + 1) * outputs)
        hessian[block, block] += np.trace(hessian[block, block]) / outputs**2


def symmetric_inverse(hessian: Array) -> tuple[Array, int]:
    """The inverse or the pseudo-inverse, and the number of flat directions. `hessian` is overwritten."""
    # A unit diagonal makes the test for flatness blind to the features' units.
    scale = np.sqrt(np.abs(hessian.diagonal()))
    scale[scale == 0] = 1
    scaled = _rescale(hessian, 1 / scale)
    # NumPy's LAPACK, since SciPy's has its own threads, which fight with those that built the Hessian.
    with suppress(np.linalg.LinAlgError):
        root = _inverse_factor(scaled)
        inverse = _triangular_gram(root)
        if np.linalg.norm(inverse, 1) * np.linalg.norm(scaled, 1) < 1 / _FLAT:
            return _rescale(inverse, 1 / scale), 0
    values, vectors = linalg.eigh(scaled)
    is_curved = values > _FLAT * max(values[-1], 1.0)
    root = vectors[:, is_curved] / np.sqrt(values[is_curved]) / scale[:, None]
    if not is_curved.all():
        flat = linalg.orth(vectors[:, ~is_curved] / scale[:, None], rcond=0)
        root -= flat @ (flat.T @ root)
    return root @ root.T, int((~is_curved).sum())


def _inverse_factor(matrix: Array) -> Array:
    """L⁻¹ for the Cholesky factor L. NumPy has no triangular inverse, and its general one is slower."""
    root = np.zeros_like(matrix)
    _fill_inverse_factor(root, matrix)
    return root


def _fill_inverse_factor(root: Array, matrix: Array) -> None:
    if len(matrix) <= 48:
        root[:] = np.tril(np.linalg.inv(np.linalg.cholesky(matrix)))
        return
    half = len(matrix) // 2
    first, second = root[:half, :half], root[half:, half:]
    _fill_inverse_factor(first, matrix[:half, :half])
    below = matrix[half:, :half] @ first.T
    complement = below @ below.T
    _fill_inverse_factor(second, np.subtract(matrix[half:, half:], complement, out=complement))
    np.matmul(second, np.negative(below, out=below) @ first, out=root[half:, :half])


def _triangular_gram(root: Array) -> Array:
    """Rᵀ R for a lower triangular R, by strips that leave its zeros out."""
    gram = np.empty_like(root)
    for start in range(0, len(root), _STRIP):
        end = start + _STRIP
        np.matmul(root[start:, start:end].T, root[start:, :end], out=gram[start:end, :end])
        gram[:start, start:end] = gram[start:end, :start].T
    return gram
