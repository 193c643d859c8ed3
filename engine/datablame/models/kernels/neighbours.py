"""Nearest-neighbour models, through their own distance and number of neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

from datablame.data.rows import take
from datablame.models.kernels.reader import FittedHead, Reading
from datablame.numerics.arrays import Array
from datablame.numerics.kernels.averaging import NeighboursMachine
from datablame.numerics.kernels.machine import Fits, Machine


@dataclass(frozen=True)
class NeighboursReader:
    name = "an equal vote of the model's nearest neighbours, averaged exactly over all halves of the rows"
    tree_count = 0
    gains_from_refits = False

    def read(self, head: FittedHead) -> dict[str, Array]:
        """The machine finds its own outputs, for the rows that it is asked about alone."""
        return {"outputs": np.zeros((head.features.shape[0], head.output_count), np.float32)}

    def machine(self, head: FittedHead, fits: Fits, readings: Sequence[Reading]) -> Machine:
        inner = head.unwrapped()[0]
        estimator = inner.estimator
        index = NearestNeighbors(metric=estimator.metric, p=estimator.p, metric_params=estimator.metric_params)
        index.fit(take(inner.features, np.arange(len(fits.labels))))

        def nearest_to(rows: Array, count: int) -> Array:
            return np.asarray(index.kneighbors(take(inner.features, rows), count, return_distance=False))

        return NeighboursMachine(fits.labels, nearest_to, estimator.n_neighbors)


def reader_for(head: FittedHead) -> NeighboursReader | None:
    estimator = head.unwrapped()[0].estimator
    is_readable = isinstance(estimator, KNeighborsClassifier | KNeighborsRegressor)
    return NeighboursReader() if is_readable and estimator.metric != "precomputed" else None
