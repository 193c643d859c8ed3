"""What the families share of kernel machines: their effects as scores for the targets' loss, and a stand-in kernel."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.preprocessing import StandardScaler

from datablame.models.default_encoding import encodable, is_finite, make_encoder
from datablame.models.pipeline.parts import LabelTransform, quietly
from datablame.numerics.arrays import Array, Matrix, as_matrix, squared_norms
from datablame.numerics.kernels import additive, nystroem
from datablame.numerics.kernels.machine import Fits, Machine


@dataclass(frozen=True)
class LabelColumns:
    """Labels in the form of a head's outputs."""

    class_count: int
    transform: LabelTransform | None

    def of(self, labels: Array) -> Array:
        if self.class_count:
            return np.asarray(labels[:, None] == np.arange(self.class_count), float)
        return np.asarray(labels if self.transform is None else self.transform.forward(labels))[:, None]

    def loss_scale(self, labels: Array, residuals: Array) -> Array:
        """The slope of the squared error in the label's units, over its slope in the transformed ones."""
        assert self.transform is not None
        outputs = self.transform.forward(labels) - residuals
        step = 1e-5 * (1 + np.abs(outputs))
        slopes = (self.transform.inverse(outputs + step) - self.transform.inverse(outputs - step)) / (2 * step)
        secants = np.divide(labels - self.transform.inverse(outputs), residuals, slopes.copy(), where=residuals != 0)
        return np.asarray(slopes * secants)


@dataclass(frozen=True, eq=False)
class MachineScores:
    machine: Machine
    columns: LabelColumns
    train_labels: Array
    first_target: int
    """Where the targets start among the machine's rows."""

    def pairwise(self, positions: Array, labels: Array, shares: Array | None) -> Array:
        rows = self.first_target + positions
        with quietly():
            wanted = self._wanted_change(rows, labels)
            if shares is None:
                return self.machine.effects(rows, wanted, joint=False)
            return self.machine.effects(rows, wanted * shares[:, None], joint=True)

    def self_influence(self) -> Array:
        with quietly():
            return self.machine.self_effects(self._wanted_change(np.arange(len(self.train_labels)), self.train_labels))

    def _wanted_change(self, rows: Array, labels: Array) -> Array:
        wanted = self.machine.wanted_change(rows, self.columns.of(labels))
        if self.columns.transform is None:
            return wanted
        return np.asarray(wanted * self.columns.loss_scale(labels, residuals=wanted[:, 0] / 2)[:, None])


# A stand-in kernel on any features: a linear one, or a linear and a Gaussian one.


_LINEAR_DAMPING = 0.2
_SMOOTH_DAMPING = 0.4
_GAMMA = 1 / 3
"""These three are tuned: `benchmarks.faithfulness` would show a change."""


def smooth_machine(kernel_features: Array, fits: Fits, *, is_linear: bool = False) -> Machine:
    return additive.on_features(fits, kernel_features, _LINEAR_DAMPING if is_linear else _SMOOTH_DAMPING)


def smooth_features(features: Any, train_count: int, *, is_linear: bool = False) -> Array:
    """`features` are those of the training rows and then the test rows."""

    def kernel(first: Matrix, second: Matrix) -> Array:
        curved_part = 1.0 if is_linear else rbf_kernel(first, second, gamma=_GAMMA)
        return np.asarray(linear_kernel(first, second) + curved_part)

    return nystroem.features(_with_unit_norm(features, train_count), train_count, kernel)


def _with_unit_norm(features: Any, train_count: int) -> Matrix:
    """Standardised unless sparse, and scaled so that a training row's squared length is 1 on average."""
    if not is_finite(features):
        table = encodable(features)
        features = make_encoder(table).fit(table[:train_count]).transform(table)
    rows = as_matrix(features)
    if not sparse.issparse(features):
        rows = StandardScaler().fit(rows[:train_count]).transform(rows)
    return rows / np.sqrt(squared_norms(rows[:train_count]).mean() or 1.0)
