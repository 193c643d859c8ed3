"""Every kind of label, by the name of its task."""

from collections.abc import Callable

import pandas as pd

from datablame.data.target_types import classes, numbers, texts
from datablame.data.target_types.protocol import TargetType, TaskName
from datablame.numerics.arrays import Array

FromColumn = Callable[[pd.Series, Array | None], TargetType]
"""From the training labels, and the model's classes if it has any, to their type."""

TARGET_TYPES: dict[TaskName, FromColumn] = {
    "classification": classes.from_column,
    "regression": numbers.from_column,
    "generation": texts.from_column,
}
