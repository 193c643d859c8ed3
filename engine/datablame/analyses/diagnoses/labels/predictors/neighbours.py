"""Each row's nearest neighbours in other groups, and their mean label."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.neighbors import NearestNeighbors

from datablame.analyses.diagnoses.labels.predictors.sample import MANY_ROWS, Predictor, Sample, smoothed_mean
from datablame.numerics.arrays import Array, blocks, squared_norms
from datablame.numerics.threads import on_all_cores

Search = Callable[[Array], tuple[Array, Array]]
"""From points to the distances and the indices of their nearest candidates, nearest first."""

MAX_NEIGHBOURS = 40
_DISTANCE_NEIGHBOURS = 10
_MAX_DISTANCES = 3e8


def search(sample: Sample) -> tuple[Array, Array]:
    """Each row's neighbours, and its mean distance from the nearest ten.

    The neighbours are positions, nearest first: (rows, up to 40), with -1 where there are too few.
    """
    row_count = len(sample.features)
    candidates = sample.train_positions[: int(np.clip(_MAX_DISTANCES / row_count, 2000, 20_000))]
    # Neighbours from the row's group are dropped, so the search asks for that many more.
    spare = min(int(np.bincount(sample.groups[candidates]).max()), 200)
    requested = min(MAX_NEIGHBOURS + spare, len(candidates))
    candidate_groups = sample.groups[candidates]
    neighbours = np.empty((row_count, min(requested, MAX_NEIGHBOURS)), np.int32)
    mean_distances = np.empty(row_count)

    def fill(nearest_to: Search, rows: slice) -> None:
        distances, indices = nearest_to(sample.features[rows])
        nearest, is_dropped = candidates[indices], candidate_groups[indices] == sample.groups[rows, None]
        nearest[is_dropped] = -1
        affected = np.flatnonzero(is_dropped.any(axis=1))
        dropped_last = np.argsort(is_dropped[affected], axis=1, kind="stable")
        for values in (nearest, distances):
            values[affected] = np.take_along_axis(values[affected], dropped_last, axis=1)
        neighbours[rows] = nearest[:, :MAX_NEIGHBOURS]
        mean_distances[rows] = distances[:, :_DISTANCE_NEIGHBOURS].mean(axis=1)

    if row_count > MANY_ROWS:
        nearest_to = rounded_search(sample.features[candidates], requested)
        on_all_cores(partial(fill, nearest_to), blocks(row_count, 4 * len(candidates)))  # Small enough to stay cached.
    else:
        index = NearestNeighbors(n_neighbors=requested, algorithm="brute").fit(sample.features[candidates])
        for rows in blocks(row_count, requested):
            fill(index.kneighbors, rows)
    return neighbours, mean_distances


def rounded_search(candidates: Array, count: int) -> Search:
    """A search that is four times as quick as the exact one, with distances to about three digits.

    Positive floats sort as their bits do. So the lowest bits of each squared distance give way to the candidate's
    index, and one partition of plain integers finds both.
    """
    centre = np.median(candidates, axis=0)
    candidates = candidates - centre
    # |x − c|² = (x, |x|², 1) · (−2c, 1, |c|²)
    right = np.vstack([-2 * candidates.T, np.ones(len(candidates), np.float32), squared_norms(candidates)])
    indices, index_bits = np.arange(len(candidates), dtype=np.int32), (1 << len(candidates).bit_length()) - 1

    def nearest_to(points: Array) -> tuple[Array, Array]:
        points = points - centre
        keys = (np.column_stack([points, squared_norms(points), np.ones(len(points), np.float32)]) @ right).view("i4")
        keys &= ~index_bits
        keys |= indices
        keys.partition(count - 1, axis=1)
        nearest = np.sort(keys[:, :count], axis=1)
        return np.sqrt((nearest & ~index_bits).view("f4").clip(0)), nearest & index_bits

    return nearest_to


def isolation(mean_distances: Array) -> Array:
    """How unusual each row is: the log of its distance over the typical one, from -2 to 2."""
    floor = 0.1 * mean_distances.mean() or 1.0
    logs = np.log(mean_distances + floor)
    return np.asarray(np.clip(logs - logs.mean(), -2, 2))


def mean_label(neighbours: Array, count: int) -> Predictor:
    """The weighted mean over the first `count` of each row's neighbours."""

    def predict(labels: Array, weights: Array) -> Array:
        weighted = np.column_stack([labels * weights[:, None], weights])
        # A missing neighbour is -1, which reads this last row of zeros.
        weighted = np.vstack([weighted, np.zeros_like(weighted[:1])])

        def add_up(rows: slice) -> Array:
            return np.asarray(weighted.take(neighbours[rows, :count].T, axis=0).sum(axis=0))

        sums = np.concatenate(on_all_cores(add_up, blocks(len(neighbours), count * weighted.shape[1])))
        return smoothed_mean(sums, labels=labels, weights=weights, prior_weight=0.5)

    return predict
