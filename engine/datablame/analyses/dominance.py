"""Noticing when the same few rows top every target, so that a ranking says more about them than about any target."""

from typing import Any

import numpy as np
import pandas as pd

from datablame.errors import listing
from datablame.estimators.declaration import Estimator
from datablame.numerics.arrays import Array

LEAST_TARGETS = 8
OPENING = "The same few rows top most targets"


def warnings(estimator: Estimator[Any], options: object, values: Array, ids: pd.Index) -> list[str]:
    if (
        estimator.family == "retraining"
        or getattr(options, "normalise", False)
        or len(values) < LEAST_TARGETS
        or len(ids) < 30
    ):
        return []
    tops = np.bincount(np.abs(values[:: len(values) // 500 + 1]).argmax(axis=1))
    few = np.argsort(-tops, kind="stable")[: 1 + (len(values) >= 2 * LEAST_TARGETS)]
    if tops[few].sum() < 0.8 * tops.sum():
        return []
    method = "" if hasattr(options, "normalise") else "choose influence-function and "
    return [
        f"{OPENING} ({listing(ids[few[tops[few] > 0]])}), as outliers with large gradients do; to see the rows "
        f"particular to each target, {method}set normalise=True."
    ]
