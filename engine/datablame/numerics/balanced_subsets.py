"""Random subsets in which every row takes part equally often."""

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
