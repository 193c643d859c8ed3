"""Models that average their training labels: forests, single trees and nearest neighbours."""

from collections.abc import Callable

import numpy as np
from scipy.stats import binom

from datablame.numerics.arrays import Array
from datablame.numerics.kernels.leaf_smoother import LeafSmoother
from datablame.numerics.kernels.leaves import LeafKernel
from datablame.numerics.kernels.machine import Fits, Machine

_POOLED_FOREST_DAMPING = 0.5
"""Tuned: `benchmarks.faithfulness` would show a change."""
TARGET_SHARE = 0.3
"""With the splits fixed, a row pulls a leaf's mean by y_i − p*. Splits that move make y_i − p_i the better guide."""


class ForestMachine(Machine):
    """effect_i = g* · (y_i − (1 − β) p_i − β p*) w_i k*_i, with β = `TARGET_SHARE`.

    p_i must not rest on row i, since a tree fits its own rows. For one model it is the kernel's mean without the row.
    The leaves of several refits overlap more than those of one model, which a damped solve takes out again.
    """

    def __init__(self, fits: Fits, leaves: Array) -> None:
        self.outputs = fits.mean_outputs()
        kernel = LeafKernel(leaves, fits.weights, penalty=0.0)
        if fits.kept is None:
            self._kernel_rows, self._self_weights, self._weights = kernel.rows, kernel.diagonal, fits.weights
            held_out = _leave_one_out_means(kernel, fits)
        else:
            smoother = LeafSmoother(kernel, _POOLED_FOREST_DAMPING)
            self._kernel_rows, self._self_weights = smoother.weights, smoother.self_weights
            self._weights = fits.weights * (1 + _POOLED_FOREST_DAMPING)  # So that a target's weights add up to 1.
            held_out = fits.held_out_outputs()
        self._residuals = fits.labels - (1 - TARGET_SHARE) * held_out

    def effects(self, rows: Array, wanted: Array, joint: bool) -> Array:
        at_target = TARGET_SHARE * (wanted * self.outputs[rows]).sum(axis=1)
        if not joint:
            pulls = wanted @ self._residuals.T - at_target[:, None]
            return np.asarray(self._kernel_rows(rows) * pulls * self._weights)
        mixed = self._kernel_rows(rows, np.c_[wanted, at_target].T)
        return np.asarray(((mixed[:-1] * self._residuals.T).sum(axis=0) - mixed[-1]) * self._weights)[None]

    def self_effects(self, wanted: Array) -> Array:
        pulls = wanted * (self._residuals - TARGET_SHARE * self.outputs[: len(wanted)])
        return np.asarray(pulls.sum(axis=1) * self._self_weights() * self._weights)


def _leave_one_out_means(kernel: LeafKernel, fits: Fits) -> Array:
    self_share = (kernel.diagonal() * fits.weights)[:, None]
    centre = np.average(fits.labels, axis=0, weights=fits.weights)
    deviations = fits.labels - centre  # The kernel has single precision.
    others = kernel.times(fits.weights[:, None] * deviations) - self_share * deviations
    return np.asarray(centre + others / np.maximum(1 - self_share, 1e-3))


class NeighboursMachine(Machine):
    """A row's exact mean effect on a vote of k neighbours, over all random halves of the other rows.

    A row that is kept, and is among the nearest k, displaces the k-th nearest of the other kept rows.
    """

    def __init__(self, labels: Array, nearest_to: Callable[[Array, int], Array], k: int) -> None:
        """`nearest_to` takes rows and a count, and lists that many training rows for each, the nearest first."""
        self._labels, self._nearest_to = labels, nearest_to
        rank = np.arange(min(4 * k + 30, len(labels)))  # Rows beyond are hardly ever among the nearest k of a half.
        self._displaces = (rank > rank[:, None]) * binom.pmf(k - 1, np.maximum(rank - 1, 0), 0.5) / (2 * k)
        votes = binom.cdf(k - 1, rank, 0.5)
        self._votes = votes / votes.sum()

    def _outputs_of(self, rows: Array) -> Array:
        nearest = self._nearest_to(rows, len(self._votes))
        return np.asarray(sum(vote * self._labels[column] for vote, column in zip(self._votes, nearest.T, strict=True)))

    def effects(self, rows: Array, wanted: Array, joint: bool) -> Array:
        nearest, by_rank = self._by_rank(rows, wanted)
        if joint:
            return np.bincount(nearest.ravel(), by_rank.ravel(), len(self._labels))[None]
        effects = np.zeros((len(rows), len(self._labels)))
        np.put_along_axis(effects, nearest, by_rank, axis=1)
        return effects

    def self_effects(self, wanted: Array) -> Array:
        rows = np.arange(len(wanted))
        nearest, by_rank = self._by_rank(rows, wanted)
        return np.asarray((by_rank * (nearest == rows[:, None])).sum(axis=1))

    def _by_rank(self, rows: Array, wanted: Array) -> tuple[Array, Array]:
        """The nearest training rows, and the effect of each: both (rows, ranks)."""
        nearest = self._nearest_to(rows, len(self._votes))
        worth = np.stack([(self._labels[column] * wanted).sum(axis=1) for column in nearest.T], axis=1)
        # Halved, since a row counts half as much among all the rows as among half of them.
        return nearest, (worth * self._displaces.sum(axis=1) - worth @ self._displaces.T) / 2
