"""Random subsets in which every row takes part equally often, and means over their fits with each mean's variance."""

from collections.abc import Sequence

import numpy as np

from datablame.numerics.arrays import Array


def balanced_subsets(rows: int, size: int, *, subsets: int, number: int, random: np.random.Generator) -> Array:
    """Masks (subsets, rows) of `size` rows each, for the block of subsets with this `number`.

    Over the blocks from 0 to `number`, the times that any two rows are taken differ by at most one.
    """
    per_row, remainder = divmod(subsets * size, rows)
    gets_one_more = (np.arange(rows) - number * remainder) % rows < remainder
    still_needed = per_row + gets_one_more
    masks = np.zeros((subsets, rows), bool)
    for subsets_left, mask in zip(range(subsets, 0, -1), masks, strict=True):
        with np.errstate(divide="ignore"):  # A row that is needed in every remaining subset must be taken.
            priority = np.log(still_needed) - np.log(subsets_left - still_needed) + random.logistic(size=rows)
        mask[np.argpartition(-priority, size - 1)[:size]] = True
        still_needed -= mask
    return masks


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


def held_out_mean(by_fit: Sequence[Array], kept: Array) -> Array:
    """For each training row, the mean over the fits that did not see it, or over all if each one did."""
    counted = ~kept | kept.all(axis=0)
    return np.asarray(np.einsum("mi,mi...->i...", counted / counted.sum(axis=0), np.stack(by_fit)))
