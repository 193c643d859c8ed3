"""Random subsets in which every row takes part equally often."""

import numpy as np

from datablame.numerics.arrays import Array


def balanced_subsets(rows: int, size: int, *, subsets: int, number: int, random: np.random.Generator) -> Array:
    """Masks (subsets, rows) of one size. Over the blocks up to `number`, the rows' counts differ by at most one."""
    each, spare = divmod(subsets * size, rows)
    owed = each + ((np.arange(rows) - number * spare) % rows < spare)
    masks = np.zeros((subsets, rows), bool)
    for left, mask in zip(range(subsets, 0, -1), masks, strict=True):
        with np.errstate(divide="ignore"):  # A row that is owed every subset left must be taken.
            urgency = np.log(owed) - np.log(left - owed) + random.logistic(size=rows)
        mask[np.argpartition(-urgency, size - 1)[:size]] = True
        owed -= mask
    return masks
