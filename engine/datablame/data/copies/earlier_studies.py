"""The training rows that a saved default model was fitted without, where its study does not list them.

Such a study was saved when only identical rows counted as copies. The rule must stay as it is, digit for digit.
"""

from typing import Any

import numpy as np
import pandas as pd

from datablame.data.fingerprints import combined, fingerprints
from datablame.numerics.arrays import Array


def left_out(train: Any, test: Any, labels: Array) -> Array:
    """A mask of the training rows. `labels` are theirs, and then those of the test rows."""
    size, test_size = train.shape[0], test.shape[0]
    keys = combined(np.r_[fingerprints(train), fingerprints(test)], fingerprints(labels))
    hashes, test_hashes = pd.Series(keys[:size]), pd.Series(keys[size:])
    is_copy = np.asarray(hashes.isin(test_hashes))
    distinct = np.flatnonzero(~hashes.duplicated())[:5000]
    if isinstance(train, np.ndarray | pd.DataFrame) and len(distinct) >= 30:
        sample = pd.DataFrame(train.reshape(size, -1) if isinstance(train, np.ndarray) else train).iloc[distinct]
        if sample.shape[1] > 1 and sample.nunique().max() >= 0.9 * len(distinct):
            return is_copy
    rate = float(hashes.duplicated(keep=False).mean())
    variance = test_size * rate * (1 - rate) * (1 + 2 * test_size / size)
    if test_hashes.isin(hashes).sum() <= rate * test_size + 3 * variance**0.5:
        return np.zeros(size, bool)
    if rate > 1 - 0.9:
        return np.asarray(hashes.groupby(hashes).cumcount() < hashes.map(test_hashes.value_counts()))
    return is_copy
