"""The sample weights that a model remembers, as those of statsmodels do, given to a study's rows.

Rows are matched by their content, so the weights follow them through a file, a shuffle or a correction.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from datablame.data.rows import Dataset, Rows
from datablame.errors import ModelError
from datablame.models.pipeline.parts import Parts, fitted_labels
from datablame.numerics.arrays import Array, dense
from datablame.remarks import Remark, Remedy


def record(head: Any, features: Array, labels: Array, weights: Array) -> None:
    """On the head itself, so that a saved study holds them."""
    head.recorded_rows_, head.recorded_weights_ = _table(features, labels), np.asarray(weights, float)


def are_in(head: Any) -> bool:
    return hasattr(head, "recorded_weights_")


def applied(parts: Parts, data: Dataset) -> Dataset:
    """The same rows, with the weights that the head was fitted with. Test rows keep their own."""
    recorded = parts.head.recorded_weights_
    positions = _positions(parts, data.train)
    if (positions < 0).any():
        raise ModelError(
            f"The model was fitted with weights, and has none for row {data.train.ids[positions.argmin()]}, which it "
            "was not fitted on; give exactly its training rows, or add the weights as a column and ",
            Remedy("weight"),
            ".",
        )
    train = labelled = replace(data.train, weights=recorded[positions])
    if data.labelled is not data.train:
        positions = _positions(parts, data.labelled)
        weights = np.where(positions < 0, recorded.mean(), recorded[positions])
        weights[data.train_positions] = train.weights
        labelled = replace(data.labelled, weights=weights)
    notice = Remark.notice("fit", "The training rows have the weights that the model was fitted with.")
    targets = data.targets if data.has_test else train
    return replace(data, labelled=labelled, train=train, targets=targets, notices=[*data.notices, notice])


def _positions(parts: Parts, rows: Rows) -> Array:
    """Each row's place among the recorded ones, or −1. A row whose label was corrected is told by its features."""
    recorded, table = parts.head.recorded_rows_, _table(parts.transform(rows.features), fitted_labels(parts, rows))
    positions = np.full(len(rows), -1)
    for columns in (slice(None), slice(-1)):
        unplaced, free = np.flatnonzero(positions < 0), np.setdiff1d(np.arange(len(recorded)), positions)
        found = _keys(recorded[free, columns]).get_indexer(_keys(table[unplaced, columns]))
        positions[unplaced[found >= 0]] = free[found[found >= 0]]
    return positions


def _table(features: Any, labels: Array) -> Array:
    """In single precision, which forgives the last digits that a file loses. Adding zero makes −0 equal to 0."""
    return np.column_stack([np.asarray(dense(features), float), labels]).astype(np.float32) + np.float32(0)


def _keys(table: Array) -> pd.MultiIndex:
    """Equal rows are numbered in their order."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(table), index=False)
    return pd.MultiIndex.from_arrays([hashes, hashes.groupby(hashes).cumcount()])
