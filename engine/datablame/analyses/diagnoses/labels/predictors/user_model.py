"""Out-of-fold predictions of the user's model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from datablame.data import splits
from datablame.data.predictions import Predictions
from datablame.data.rows import Dataset, Rows
from datablame.errors import Error
from datablame.models.capabilities import Refitter
from datablame.numerics.arrays import Array
from datablame.progress import track

MAX_ROWS = 5000
"""Beyond this many training rows the model is not refitted."""
_FOLDS = 5


def out_of_fold(
    refit: Refitter,
    data: Dataset,
    tests: list[Rows],
    *,
    groups: Array,
    as_outputs: Callable[[Predictions], Array],
    seed: int,
) -> Array | None:
    """Each labelled row as predicted by a fit without its group: (rows, outputs), or None if a fit fails.

    The last of those fits predicts `tests`, which follow.
    """
    folds = splits.folds(replace(data.labelled, groups=groups), _FOLDS, seed)
    positions, outputs = [], []
    for fold in track(np.unique(folds).tolist(), "Refitting your model in folds", _FOLDS * refit.seconds()):
        in_fold = np.flatnonzero(folds == fold)
        try:
            fitted = refit.fit(data.train.take(np.flatnonzero(folds[data.train_positions] != fold)))
            outputs.append(as_outputs(fitted.predict(data.labelled.take(in_fold))))
        except Error:
            return None
        positions.append(in_fold)
    in_order = np.concatenate(outputs)[np.argsort(np.concatenate(positions))]
    return np.concatenate([in_order, *(as_outputs(fitted.predict(rows)) for rows in tests)], dtype=np.float32)
