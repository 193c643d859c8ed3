"""Pictures that differ by resizing or recompression. Crops and mirror images are not found.

Each is reduced to a thumbnail, and a k-d tree on the thumbnails' principal components proposes pairs. A pair counts if
it differs little for its contrast, and far less than the picture does from its other neighbours.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from PIL import Image
from scipy.spatial import KDTree
from sklearn.utils.extmath import randomized_svd

from datablame.data import pictures
from datablame.numerics.arrays import Array, blocks
from datablame.numerics.threads import on_all_cores, one_thread
from datablame.progress import expect, track

# benchmarks/near_duplicates.py shows what a change to any of these does to recall and precision.
_SIDE = 10
_COMPONENTS = 10
_NEIGHBOURS = 9
"""A k-d tree is quick in about ten dimensions, and a few neighbours show how near other pictures usually lie."""
_SURELY_THE_SAME = 0.03
"""The distance between two thumbnails, over their contrast, as is the next."""
_MOST_DISTANCE = 0.2
_MOST_SHARE_OF_NEIGHBOURS = 0.3
"""A copy is at most so far off, and much nearer than the usual neighbours, which keeps look-alikes out."""
_DIMENSION = 5
"""Thumbnails vary in more ways than this, so it errs towards chance."""
_STAGE = "Comparing the pictures"


class Pictures:
    def __init__(self, cells: Sequence[Any] | Array) -> None:
        """`cells` are pictures' files, or one array of them all."""
        if isinstance(cells, np.ndarray):
            expect(_STAGE, 3e-9 * cells.size)
            parts = [cells[part] for part in blocks(len(cells), 10 * cells[0].size)]
            self._thumbnails = np.concatenate(on_all_cores(_thumbnails, parts))
        else:
            self._thumbnails = np.stack([_thumbnail(cell) for cell in track(cells, _STAGE)])
        sample = self._thumbnails[:: len(cells) // 5000 + 1]
        with one_thread():
            components = randomized_svd(sample - sample.mean(axis=0), _COMPONENTS, random_state=0)[2]
            self._points = self._thumbnails @ components.T

    def pairs(self, queries: Array, reference: Array) -> tuple[Array, Array]:
        nearest, distances = self._nearest(queries, reference)
        contrast = self._contrasts(queries)[:, None]
        rows = np.flatnonzero((distances <= _MOST_DISTANCE * contrast).any(axis=1))
        if not len(rows):
            return queries[:0], reference[:0]
        usual, contrast = self._usual_distances(queries[rows])[:, None], contrast[rows]
        reach = np.clip(_MOST_SHARE_OF_NEIGHBOURS * usual, _SURELY_THE_SAME * contrast, _MOST_DISTANCE * contrast)
        near, ranks = np.nonzero((distances[rows] <= reach) & (nearest[rows] != queries[rows, None]))
        return queries[rows[near]], nearest[rows[near], ranks]

    def are_equal(self, first: Array, second: Array) -> Array:
        return np.asarray(first == second)

    def chances(self, first: Array, second: Array, counts: Array) -> Array:
        """Among points scattered in d dimensions, one is r times as far as the usual with a chance of about r**d."""
        apart = np.linalg.norm(self._thumbnails[first] - self._thumbnails[second], axis=1)
        surely = _SURELY_THE_SAME * self._contrasts(first)
        return np.where(apart <= surely, 0, (apart / np.maximum(self._usual_distances(first), surely)) ** _DIMENSION)

    def _contrasts(self, rows: Array) -> Array:
        return np.asarray((self._thumbnails[rows].std(axis=1) + 1) * np.sqrt(self._thumbnails.shape[1]))

    def _usual_distances(self, rows: Array) -> Array:
        """How far each is from its neighbours, leaving room for a few of them to be copies."""
        return np.quantile(self._nearest(rows, np.arange(len(self._points)))[1], 0.75, axis=1)

    def _nearest(self, queries: Array, reference: Array) -> tuple[Array, Array]:
        ranks = range(1, min(_NEIGHBOURS, len(reference)) + 1)
        tree = KDTree(self._points[reference], balanced_tree=False, compact_nodes=False)
        nearest = reference[tree.query(self._points[queries], ranks, eps=1, workers=-1)[1]]
        distances = np.empty(nearest.shape)
        for part in blocks(len(queries), len(ranks) * self._thumbnails.shape[1]):
            differences = self._thumbnails[nearest[part]] - self._thumbnails[queries[part], None]
            distances[part] = np.linalg.norm(differences, axis=2)
        return nearest, distances


def _thumbnail(cell: Any) -> Array:
    picture = pictures.opened(cell).convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
    return np.asarray(picture, np.float32).ravel()


def _thumbnails(arrays: Array) -> Array:
    """Resizing is a matrix product on each side, which is many times as fast as a call for each picture."""
    pixels = np.moveaxis(pictures.in_bytes(arrays), -1, 1).astype(np.float32)
    down, across = map(_resizing, pixels.shape[2:])
    return np.asarray(down.T @ pixels @ across).reshape(len(pixels), -1).clip(0, 255)


@cache
def _resizing(length: int) -> Array:
    """(length, _SIDE): what Pillow makes of each single pixel of a line."""
    return np.asarray(
        Image.fromarray(np.eye(length, dtype=np.float32)).resize((_SIDE, length), Image.Resampling.BICUBIC)
    )
