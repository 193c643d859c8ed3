"""Means over random fits, with the variance of each mean."""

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
    indicators = masks.astype(float)

    def masked_sum(values: Array) -> Array:
        return np.asarray(np.einsum("ik,ki->i", values, indicators) if diagonal else values @ indicators)

    return mean_and_variance(masked_sum(losses), masked_sum(losses**2), indicators.sum(axis=0))
