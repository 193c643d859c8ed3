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
            centred = sample - sample.mean(axis=0)
            self._points = self._thumbnails @ np.linalg.eigh(centred.T @ centred)[1][:, -_COMPONENTS:]

    def pairs(self, queries: Array, reference: Array) -> tuple[Array, Array]:
        nearest, distances = self._nearest(queries, reference)
        contrast = self._contrasts(queries)[:, None]

        def are_near(rows: Array, usual: Array) -> Array:
            least, most = _SURELY_THE_SAME * contrast[rows], _MOST_DISTANCE * contrast[rows]
            reach = np.clip(_MOST_SHARE_OF_NEIGHBOURS * usual[:, None], least, most)
            return np.asarray((distances[rows] <= reach) & (nearest[rows] != queries[rows, None]))

        # The neighbours among all pictures are no farther than these, which spares most rows a second search.
        farthest = distances.max(axis=1) if len(reference) >= _NEIGHBOURS else np.full(len(queries), np.inf)
        rows = np.flatnonzero(are_near(np.arange(len(queries)), farthest).any(axis=1))
        near, ranks = np.nonzero(are_near(rows, self._usual_distances(queries[rows])))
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
        distances = self._nearest(rows, np.arange(len(self._points)))[1] if len(rows) else np.empty((0, 1))
        return np.quantile(distances, 0.75, axis=1)

    def _nearest(self, queries: Array, reference: Array) -> tuple[Array, Array]:
        ranks = range(1, min(_NEIGHBOURS, len(reference)) + 1)
        tree = KDTree(self._points[reference], balanced_tree=False, compact_nodes=False)
        nearest = reference[tree.query(self._points[queries], ranks, eps=1, workers=-1)[1]]
        distances = np.empty(nearest.shape)
        for part in blocks(len(queries), len(ranks) * self._thumbnails.shape[1]):
            differences = self._thumbnails[nearest[part]]
            differences -= self._thumbnails[queries[part], None]
            distances[part] = np.sqrt(np.einsum("qnp,qnp->qn", differences, differences))
        return nearest, distances


def _thumbnail(cell: Any) -> Array:
    picture = pictures.opened(cell).convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
    return np.asarray(picture, np.float32).ravel()


def _thumbnails(arrays: Array) -> Array:
    """Resizing is a matrix product on each side, which is many times as fast as a call for each picture."""
    pixels, black, gain = pictures.levels(arrays)
    planes = np.ascontiguousarray(np.moveaxis(pixels, -1, 1), np.result_type(pixels.dtype, np.float32))
    down, across = map(_resizing, planes.shape[2:])
    narrow = (planes.reshape(-1, len(across)) @ across).reshape(-1, len(down), _SIDE)
    thumbnails = (down.T @ narrow).reshape(len(planes), -1)
    return np.asarray((thumbnails - black[:, None]) * gain[:, None], np.float32).clip(0, 255)


@cache
def _resizing(length: int) -> Array:
    """(length, _SIDE): what Pillow makes of each single pixel of a line."""
    return np.asarray(
        Image.fromarray(np.eye(length, dtype=np.float32)).resize((_SIDE, length), Image.Resampling.BICUBIC)
    )
