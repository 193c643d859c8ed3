"""A stand-in kernel on any features: a linear one, or a linear and a Gaussian one."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.preprocessing import StandardScaler

from datablame.models.default_encoding import encodable, is_finite, make_encoder
from datablame.numerics.arrays import Array, Matrix, as_matrix, squared_norms
from datablame.numerics.kernels import additive, nystroem
from datablame.numerics.kernels.machine import Fits, Machine

_LINEAR_DAMPING = 0.2
_SMOOTH_DAMPING = 0.4
_GAMMA = 1 / 3


def machine(features: Any, fits: Fits, *, is_linear: bool) -> Machine:
    """`features` are those of the training rows and then the test rows."""

    def kernel(first: Matrix, second: Matrix) -> Array:
        curved_part = 1.0 if is_linear else rbf_kernel(first, second, gamma=_GAMMA)
        return np.asarray(linear_kernel(first, second) + curved_part)

    train_count = len(fits.labels)
    kernel_features = nystroem.features(_with_unit_norm(features, train_count), train_count, kernel)
    return additive.on_features(fits, kernel_features, _LINEAR_DAMPING if is_linear else _SMOOTH_DAMPING)


def _with_unit_norm(features: Any, train_count: int) -> Matrix:
    """Standardised unless sparse, and scaled so that a training row's squared length is 1 on average."""
    if not is_finite(features):
        table = encodable(features)
        features = make_encoder(table).fit(table[:train_count]).transform(table)
    rows = as_matrix(features)
    if not sparse.issparse(features):
        rows = StandardScaler().fit(rows[:train_count]).transform(rows)
    return rows / np.sqrt(squared_norms(rows[:train_count]).mean() or 1.0)
