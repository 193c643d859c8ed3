"""Random subsets in which every row takes part equally often, and the contrasts that they estimate."""

import numpy as np

from datablame.numerics.arrays import Array


def mean_and_variance(totals: Array, squares: Array, counts: Array) -> tuple[Array, Array]:
    """A mean and that mean's variance. NaN where there are too few samples to tell."""
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = totals / counts
        return mean, np.maximum(squares / counts - mean**2, 0) / np.where(counts > 1, counts - 1, np.nan)


def masked_mean(losses: Array, masks: Array, diagonal: bool) -> tuple[Array, Array]:
    """The mean loss over the fits that each row's mask marks, with its variance.

    `losses` is (targets, fits) and `masks` (fits, rows). With `diagonal`, row i is paired with target i alone.
    """
    marks = masks.astype(float)
    sums = [np.einsum("ik,ki->i", power, marks) if diagonal else power @ marks for power in (losses, losses**2)]
    return mean_and_variance(sums[0], sums[1], marks.sum(axis=0))
