"""Putting stored probabilities in the order of a study's classes."""

import numpy as np
import pandas as pd

from datablame.data.label_parsing import class_indices
from datablame.data.rows import Rows
from datablame.data.target_types.protocol import TargetType
from datablame.errors import DataError, listing
from datablame.numerics.arrays import Array

_ROUNDING = 0.02
_BEYOND_CHANCE = 3.0
"""In standard deviations."""


def class_of_lone_column(table: pd.DataFrame, train: Rows) -> int | None:
    """The positive class, unless the first column is plainly higher in the training rows of the other one.

    So choosing another positive class does not turn the predictions upside down.
    """
    positive = train.target_type.positive
    if positive is None or len(train.target_type.classes) != 2 or table.shape[1] != 1:
        return positive
    values = table.to_numpy()[train.origins, 0]
    if not values.std() or not train.labels.std():
        return positive
    deviations = np.corrcoef(values, train.labels == positive)[0, 1] * np.sqrt(len(values))
    return 1 - positive if deviations < -_BEYOND_CHANCE else positive


def by_class(table: pd.DataFrame, target_type: TargetType, lone_class: int | None) -> tuple[Array, list[str]]:
    """(rows, classes), and what was assumed. Columns go by their names if those are the classes, else in order."""
    classes, values, notices = target_type.classes, table.to_numpy(), []
    numbered = isinstance(table.columns, pd.RangeIndex) or table.columns.tolist() == list(range(table.shape[1]))
    positions = class_indices(pd.Series(table.columns, dtype=object), classes)
    if table.shape[1] == 1 and len(classes) == 2:
        named = lone_class if numbered or positions[0] < 0 else positions[0]
        values = np.where(np.arange(2) == named, values, 1 - values)
        notices.append(f"Took the probabilities as those of the class {listing([classes[named]])}.")
    elif table.shape[1] != len(classes):
        raise DataError(
            f"The probabilities have {table.shape[1]} columns and the label has {len(classes)} classes "
            f"({listing(classes, 4)}); give one column for each class."
        )
    elif not numbered and sorted(positions) == list(range(len(classes))):
        values = values[:, np.argsort(positions)]
    else:
        notices.append(f"Took the columns of the probabilities as the classes in sorted order: {listing(classes)}.")
    if values.min() < 0 or np.abs(values.sum(axis=1) - 1).max() > _ROUNDING:
        raise DataError(
            "The probabilities of a row must lie from 0 to 1 and add up to 1; if they are logits, take their softmax."
        )
    return values / values.sum(axis=1, keepdims=True), notices
