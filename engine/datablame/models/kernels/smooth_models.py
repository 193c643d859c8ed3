"""Any other model, through a stand-in kernel on its features: a linear one, or a linear and a Gaussian one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.preprocessing import StandardScaler

from datablame.models.default_encoding import encodable, is_finite, make_encoder
from datablame.models.kernels import nystroem
from datablame.models.kernels.reader import FittedHead, Reading
from datablame.numerics.arrays import Array, Matrix, as_matrix, squared_norms
from datablame.numerics.kernels import additive
from datablame.numerics.kernels.machine import Fits, Machine

_LINEAR_DAMPING = 0.2
_SMOOTH_DAMPING = 0.4
_GAMMA = 1 / 3


@dataclass(frozen=True)
class SmoothReader:
    is_linear: bool
    tree_count = 0
    gains_from_refits = True

    @property
    def name(self) -> str:
        kind = "linear" if self.is_linear else "smooth kernel"
        return f"a {kind} stand-in with the model's features and residuals"

    def read(self, head: FittedHead) -> dict[str, Array]:
        return {"outputs": head.outputs()}

    def machine(self, head: FittedHead, fits: Fits, readings: Sequence[Reading]) -> Machine:
        rows = _with_unit_norm(head.features, len(fits.labels))
        features = nystroem.features(rows, len(fits.labels), self._kernel)
        return additive.on_features(fits, features, _LINEAR_DAMPING if self.is_linear else _SMOOTH_DAMPING)

    def _kernel(self, first: Matrix, second: Matrix) -> Array:
        curved_part = 1.0 if self.is_linear else rbf_kernel(first, second, gamma=_GAMMA)
        return np.asarray(linear_kernel(first, second) + curved_part)


def reader_for(head: FittedHead) -> SmoothReader:
    return SmoothReader(is_linear=all(hasattr(member.estimator, "coef_") for member in head.unwrapped()))


def _with_unit_norm(features: Any, train_count: int) -> Matrix:
    """Standardised unless sparse, and scaled so that a training row's squared length is 1 on average."""
    if not is_finite(features):
        table = encodable(features)
        features = make_encoder(table).fit(table[:train_count]).transform(table)
    rows = as_matrix(features)
    if not sparse.issparse(features):
        rows = StandardScaler().fit(rows[:train_count]).transform(rows)
    return rows / np.sqrt(squared_norms(rows[:train_count]).mean() or 1.0)
