"""Pictures that differ by resizing or recompression. Crops and mirror images are not found.

Each is reduced to a thumbnail, and a k-d tree on the thumbnails' principal components proposes pairs. A pair counts if
it differs little for its contrast, and far less than the picture does from its other neighbours.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image
from scipy.spatial import KDTree
from sklearn.decomposition import PCA

from datablame.data import pictures
from datablame.numerics.arrays import Array, blocks
from datablame.progress import track

_SIDE = 10
_COMPONENTS = 10
_NEIGHBOURS = 8
_SURELY_THE_SAME = 0.01
"""The distance between two thumbnails, over their contrast, as is the next."""
_MOST_DISTANCE = 0.2
_MOST_SHARE_OF_NEIGHBOURS = 0.3


def pairs(cells: Sequence[Any]) -> Array:
    """`cells` are pictures' files, or arrays."""
    thumbnails = np.stack([_thumbnail(cell) for cell in track(cells, "Comparing the pictures", 5e-4 * len(cells))])
    count = len(thumbnails)
    sample = thumbnails[:: count // 5000 + 1]
    points = PCA(min(_COMPONENTS, len(sample)), random_state=0).fit(sample).transform(thumbnails)
    nearest = KDTree(points).query(points, range(1, min(_NEIGHBOURS + 1, count) + 1), eps=1)[1]
    distances = np.concatenate(
        [
            np.linalg.norm(thumbnails[nearest[rows]] - thumbnails[rows, None], axis=2)
            for rows in blocks(count, nearest.shape[1] * thumbnails.shape[1])
        ]
    )
    contrast = (thumbnails.std(axis=1, keepdims=True) + 1) * np.sqrt(thumbnails.shape[1])
    usual = np.quantile(distances, 0.75, axis=1, keepdims=True)
    reach = np.clip(_MOST_SHARE_OF_NEIGHBOURS * usual, _SURELY_THE_SAME * contrast, _MOST_DISTANCE * contrast)
    rows, ranks = np.nonzero(distances <= reach)
    return np.column_stack([rows, nearest[rows, ranks]])


def _thumbnail(cell: Any) -> Array:
    picture = pictures.opened(cell).convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
    return np.asarray(picture, np.float32).ravel()
