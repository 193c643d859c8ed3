"""Models that add up in their logits, or in a number: boosted trees, smooth stand-ins, and support vector machines.

    effect_i = Σ_c g*_c [k*_c (μI + W_c K_c)⁻¹]_i w_i e_ic

with g* minus the target's loss gradient in the logits, e = y − prediction, and W = w p (1 − p), or w for numbers.
"""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import expit, softmax

from datablame.numerics.arrays import Array
from datablame.numerics.kernels import machine
from datablame.numerics.kernels.leaf_smoother import LeafSmoother
from datablame.numerics.kernels.leaves import LeafKernel
from datablame.numerics.kernels.machine import FeatureSmoother, Fits, Machine, Smoother

_LEAST_CURVATURE = 0.03
"""Added to p (1 − p), since a confident model still moves when rows go."""
_BOOSTING_DAMPING, _POOLED_BOOSTING_DAMPING = 0.15, 0.07
_LEAF_PENALTY = 0.5
"""These three are tuned: `benchmarks.faithfulness` would show a change."""
_RESIDUAL_POWER = 0.75
"""Boosted classifiers are too sure of themselves, so their small residuals are raised."""
SHARED = -1
"""In place of a tree's class, where one tree serves them all."""


class AdditiveMachine(Machine):
    least_probability = machine.TINY_PROBABILITY

    def __init__(
        self, fits: Fits, smoother_for: Callable[[int, Array], Smoother], pull: Callable[[Array], Array] = np.asarray
    ) -> None:
        """`smoother_for` takes an output's number and each training row's curvature in it.

        `pull` turns residuals into minus the training loss's gradient.
        """
        self._has_classes, self.outputs = fits.has_classes, fits.mean_outputs()
        held_out = fits.held_out_outputs()
        self.residuals = fits.weights[:, None] * pull(fits.labels - held_out)
        curvatures = held_out * (1 - held_out) + _LEAST_CURVATURE if fits.has_classes else np.ones_like(held_out)
        self.smoothers: Mapping[int, Smoother] = {
            output: smoother_for(output, fits.weights * curvatures[:, output]) for output in _free_outputs(fits)
        }

    def in_logits(self, rows: Array, wanted: Array) -> Array:
        return machine.through_softmax(self.outputs[rows], wanted) if self._has_classes else wanted

    def effects(self, rows: Array, wanted: Array, joint: bool) -> Array:
        wanted = self.in_logits(rows, wanted)
        total = np.zeros((1 if joint else len(rows), len(self.residuals)))
        for output, smoother in self.smoothers.items():
            if joint:
                weights = smoother.weights(rows, wanted[None, :, output])
            else:
                weights = smoother.weights(rows) * wanted[:, output, None]
            total += weights * self.residuals[:, output]
        return total

    def self_effects(self, wanted: Array) -> Array:
        pulls = self.in_logits(np.arange(len(wanted)), wanted) * self.residuals
        by_output = [pulls[:, output] * smoother.self_weights() for output, smoother in self.smoothers.items()]
        return np.asarray(np.sum(by_output, axis=0))


def on_leaves(fits: Fits, leaves: Array, *, tree_classes: Array, quantile: float | None) -> AdditiveMachine:
    """For boosted trees. Each class has the leaf kernel of its own trees.

    `quantile` is the one that a regressor was trained for, if it was.
    """
    damping = _BOOSTING_DAMPING if fits.kept is None else _POOLED_BOOSTING_DAMPING
    penalty = _LEAF_PENALTY * fits.weights.mean() if fits.has_classes else 0.0

    def smoother_for(output: int, curvatures: Array) -> Smoother:
        is_used = np.isin(tree_classes, (output, SHARED))
        used_leaves = leaves if is_used.all() or not is_used.any() else leaves[:, is_used]
        return LeafSmoother(LeafKernel(used_leaves, curvatures, penalty), damping, len(_free_outputs(fits)))

    def pull(residuals: Array) -> Array:
        if fits.has_classes:
            return np.asarray(np.sign(residuals) * np.abs(residuals) ** _RESIDUAL_POWER)
        if quantile is None:
            return residuals
        # The pinball loss's slope, with its corner rounded, since a row near the fit changes sides between refits.
        spread = np.median(np.abs(residuals - np.median(residuals))) + 1e-300
        return np.asarray(4 * spread * (expit(2 * residuals / spread) + quantile - 1))

    return AdditiveMachine(fits, smoother_for, pull)


def on_features(fits: Fits, features: Array, damping: float) -> AdditiveMachine:
    """For K = Φ Φᵀ with `features` (all rows, a few hundred)."""
    damping *= fits.weights.mean()
    return AdditiveMachine(fits, lambda _, curvatures: FeatureSmoother(features, curvatures, damping))


def _free_outputs(fits: Fits) -> range:
    """Two classes have one logit."""
    count = fits.labels.shape[1]
    return range(1, 2) if count == 2 else range(count)


_DAMPING_TIMES_C = 1.5
"""A machine's penalty goes as 1 / C. The factor is tuned: `benchmarks.faithfulness` would show a change."""


class SupportVectorMachine(Machine):
    """The hinge bounds a row's pull, so e is the dual coefficient for classes, and a clipped residual for numbers."""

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
            return super().wanted_change(rows, labels)
        rivals = softmax(np.where(labels > 0, -np.inf, 2 * self.outputs[rows]), axis=1)
        return np.asarray((labels - rivals) / 2)

    def effects(self, rows: Array, wanted: Array, joint: bool) -> Array:
        if joint:
            return np.asarray((self._smoother.weights(rows, wanted.T) * self._residuals.T).sum(axis=0))[None]
        return np.asarray(self._smoother.weights(rows) * (wanted @ self._residuals.T))

    def self_effects(self, wanted: Array) -> Array:
        return np.asarray(self._smoother.self_weights() * (wanted * self._residuals).sum(axis=1))
