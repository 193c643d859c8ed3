"""Support vector machines, through their own kernel: effect_i = Σ_c g*_c [k* (μI + W K)⁻¹]_i e_ic.

The hinge bounds a row's pull, so e is the dual coefficient for classes, and a clipped residual for numbers.
"""

import numpy as np
from scipy.special import softmax

from datablame.numerics.arrays import Array
from datablame.numerics.kernels import machine
from datablame.numerics.kernels.machine import FeatureSmoother, Fits

_DAMPING_TIMES_C = 1.5
"""A machine's penalty goes as 1 / C. The factor is tuned: `benchmarks.faithfulness` would show a change."""


class SupportVectorMachine:
    has_exact_self_effects = True

    def __init__(self, fits: Fits, features: Array, *, duals: Array, c: float) -> None:
        """`features` approximate the kernel, and `duals` are each training row's |α| / C."""
        self.outputs = fits.mean_outputs()
        self._smoother = FeatureSmoother(features, fits.weights, _DAMPING_TIMES_C / c)
        if fits.has_classes:
            rivals = (1 - fits.labels) / (fits.labels.shape[1] - 1)
            self._residuals = (fits.labels - rivals) * duals[:, None]
        else:
            residuals = fits.labels - fits.held_out_outputs()
            limit = np.median(np.abs(residuals))
            self._residuals = fits.weights[:, None] * np.clip(residuals, -limit, limit)

    def wanted_change(self, rows: Array, labels: Array) -> Array:
        """For classes, the gradient of the margin: that of the hinge is 0 for every easy target."""
        if labels.shape[1] == 1:
            return machine.wanted_change(self.outputs[rows], labels)
        rivals = softmax(np.where(labels > 0, -np.inf, 2 * self.outputs[rows]), axis=1)
        return np.asarray((labels - rivals) / 2)

    def effects(self, rows: Array, wanted: Array, joint: bool) -> Array:
        if joint:
            return np.asarray((self._smoother.weights(rows, wanted.T) * self._residuals.T).sum(axis=0))[None]
        return np.asarray(self._smoother.weights(rows) * (wanted @ self._residuals.T))

    def self_effects(self, wanted: Array) -> Array:
        return np.asarray(self._smoother.self_weights() * (wanted * self._residuals).sum(axis=1))
