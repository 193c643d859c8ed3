"""Features whose dot products approximate a kernel, from its values at some of the training rows."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from datablame.numerics.arrays import Array, Matrix, blocks

_MOST_LANDMARKS = 1000
"""Whitening them is cubic in their number."""
_MOST_CELLS = 50_000_000
"""400 MB of features. A longer table gets fewer landmarks."""


def features(rows: Matrix, train_count: int, kernel: Callable[[Matrix, Matrix], Array]) -> Array:
    """(all rows, landmarks at most). It is exact where every training row is a landmark."""
    count = int(np.clip(_MOST_CELLS // rows.shape[0], 50, _MOST_LANDMARKS))
    landmarks = rows[np.sort(np.random.default_rng(0).permutation(train_count)[:count])]
    whiten = whitening(kernel(landmarks, landmarks), least_share=1e-8)
    return np.concatenate([kernel(rows[part], landmarks) @ whiten for part in blocks(rows.shape[0], count)])


def whitening(among_landmarks: Array, least: float = 0.0, least_share: float = 0.0) -> Array:
    """What turns kernel values at the landmarks into features.

    Eigenvalues are left out below `least`, or below `least_share` of the largest.
    """
    values, vectors = linalg.eigh(among_landmarks, driver="evd")
    is_used = values > max(least, least_share * np.abs(values).max(initial=0))
    return np.asarray(vectors[:, is_used] / np.sqrt(values[is_used]))
