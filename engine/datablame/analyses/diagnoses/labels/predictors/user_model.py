"""Out-of-fold predictions of the user's model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from datablame.data import splits
from datablame.data.predictions import Predictions
from datablame.data.rows import Dataset
from datablame.errors import Error
from datablame.models.capabilities import Refitter
from datablame.numerics.arrays import Array
from datablame.progress import track

MAX_ROWS = 5000
"""Beyond this many training rows the model is not refitted."""
_FOLDS = 5


def out_of_fold(
    refit: Refitter, data: Dataset, *, groups: Array, as_outputs: Callable[[Predictions], Array], seed: int
) -> Array | None:
    """Each labelled row as predicted by a fit without its group: (rows, outputs), or None if a fit fails."""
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
    return np.asarray(np.concatenate(outputs)[np.argsort(np.concatenate(positions))], np.float32)
