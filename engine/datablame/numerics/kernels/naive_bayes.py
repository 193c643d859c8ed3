"""Naive Bayes: the exact derivative, in a row's weight, of its class's log likelihood of the target.

That derivative is a dot product a(x*) · b(x_i), for features that each distribution gives.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from datablame.numerics.arrays import Array, Matrix, dense
from datablame.numerics.kernels import machine
from datablame.numerics.kernels.machine import Fits, Machine

Factors = Callable[[Matrix, Matrix, Array], tuple[Matrix, Matrix]]
"""From the targets, one class's rows and their weights, to a and b. The prior's part is left out."""


class NaiveBayesMachine(Machine):
    least_probability = machine.TINY_PROBABILITY

    def __init__(self, fits: Fits, features: Matrix, factors: Factors) -> None:
        self.outputs, self._fits, self._features, self._factors = fits.mean_outputs(), fits, features, factors

    def effects(self, rows: Array, wanted: Array, joint: bool) -> Array:
        wanted = machine.through_softmax(self.outputs[rows], wanted)
        effects = np.zeros((1 if joint else len(rows), len(self._fits.labels)))
        for label, members, weights in self._classes():
            pulls = wanted[:, label]
            of_targets, of_members = self._factors(self._features[rows], self._features[members], weights)
            if joint:
                slopes = of_members @ (of_targets.T @ pulls) + pulls.sum() / weights.sum()
            else:
                slopes = pulls[:, None] * (dense(of_targets @ of_members.T) + 1 / weights.sum())
            effects[:, members] = slopes * weights
        return effects

    def self_effects(self, wanted: Array) -> Array:
        wanted = machine.through_softmax(self.outputs[: len(wanted)], wanted)
        effects = np.zeros(len(wanted))
        for label, members, weights in self._classes():
            of_targets, of_members = self._factors(self._features[members], self._features[members], weights)
            products = np.ravel((of_targets * of_members).sum(axis=1))
            effects[members] = wanted[members, label] * (products + 1 / weights.sum()) * weights
        return effects

    def _classes(self) -> Iterator[tuple[int, Array, Array]]:
        """Each class that has rows, with their positions and weights."""
        for label, is_member in enumerate(self._fits.labels.T):
            members = np.flatnonzero(is_member * self._fits.weights)
            if len(members):
                yield label, members, self._fits.weights[members]


def gaussian(targets: Matrix, members: Matrix, weights: Array, *, added_variance: float) -> tuple[Matrix, Matrix]:
    mean = np.average(members, axis=0, weights=weights)
    variance = np.average((members - mean) ** 2, axis=0, weights=weights)
    smoothed = np.maximum(variance + added_variance, 1e-300)
    a, b = ((rows - mean) / np.sqrt(smoothed) for rows in (targets, members))
    return np.c_[a, (a**2 - 1) / 2], np.c_[b, b**2 - variance / smoothed] / weights.sum()


def bernoulli(targets: Matrix, members: Matrix, weights: Array, *, smoothing: Array) -> tuple[Matrix, Matrix]:
    """Σ_j (x*_j − θ_j)(x_ij − θ_j) / (θ_j (1 − θ_j)) over the class's size, multiplied out so that rows stay sparse."""
    targets, members = sparse.csr_array(targets), sparse.csr_array(members)
    size = weights.sum() + 2 * smoothing
    chances = np.clip((members.T @ weights + smoothing) / size, 1e-12, 1 - 1e-12)
    scale = 1 / (chances * (1 - chances) * size)
    target_part = targets @ (chances * scale) - chances**2 @ scale
    member_part = members @ (chances * scale)
    a = sparse.hstack([targets, target_part[:, None], np.ones((targets.shape[0], 1))], format="csr")
    b = sparse.hstack([members.multiply(scale), -np.ones((members.shape[0], 1)), -member_part[:, None]], format="csr")
    return a, b


def multinomial(targets: Matrix, members: Matrix, weights: Array, *, smoothing: Array) -> tuple[Matrix, Matrix]:
    targets, members = sparse.csr_array(targets), sparse.csr_array(members)
    counts = members.T @ weights + smoothing
    a = sparse.hstack([targets, targets.sum(axis=1)[:, None]], format="csr")
    b = sparse.hstack([members.multiply(1 / counts), -members.sum(axis=1)[:, None] / counts.sum()], format="csr")
    return a, b
