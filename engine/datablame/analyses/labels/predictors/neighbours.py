"""Each row's nearest neighbours in other groups, and their mean label."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from datablame.analyses.labels.predictors.sample import Predictor, Sample, smoothed_mean
from datablame.numerics.arrays import Array, blocks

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
    index = NearestNeighbors(n_neighbors=requested, algorithm="brute").fit(sample.features[candidates])
    neighbours = np.empty((row_count, min(requested, MAX_NEIGHBOURS)), np.int32)
    mean_distances = np.empty(row_count)
    for rows in blocks(row_count, requested):
        distances, indices = index.kneighbors(sample.features[rows])
        nearest = candidates[indices]
        nearest[sample.groups[nearest] == sample.groups[rows, None]] = -1
        dropped_last = np.argsort(nearest < 0, axis=1, kind="stable")
        neighbours[rows] = np.take_along_axis(nearest, dropped_last[:, :MAX_NEIGHBOURS], axis=1)
        mean_distances[rows] = np.take_along_axis(distances, dropped_last[:, :_DISTANCE_NEIGHBOURS], axis=1).mean(1)
    return neighbours, mean_distances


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
        sums = np.zeros((len(neighbours), weighted.shape[1]), weighted.dtype)
        for column in neighbours[:, :count].T:
            sums += weighted[column]
        return smoothed_mean(sums, labels=labels, weights=weights, prior_weight=0.5)

    return predict
