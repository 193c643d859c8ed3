"""Noticing when the same few rows top every target, so that a ranking says more about them than about any target."""

from typing import Any

import numpy as np

from datablame.errors import listing
from datablame.estimators import influence_function
from datablame.estimators.declaration import Estimator, Problem
from datablame.numerics.arrays import Array

LEAST_TARGETS = 8
OPENING = "The same few rows top most targets"


def warnings(estimator: Estimator[Any], options: object, values: Array, problem: Problem) -> list[str]:
    ids = problem.train.ids
    if (
        estimator.family == "retraining"
        or getattr(options, "normalise", False)
        or len(values) < LEAST_TARGETS
        or len(ids) < 30
    ):
        return []
    tops = np.bincount(np.abs(values[:: len(values) // 500 + 1]).argmax(axis=1))
    few_count = 2 if len(values) >= 2 * LEAST_TARGETS else 1
    few = np.argsort(-tops, kind="stable")[:few_count]
    if tops[few].sum() < 0.8 * tops.sum():
        return []
    finding = f"{OPENING} ({listing(ids[few[tops[few] > 0]])}), as outliers with large gradients do"
    if hasattr(options, "normalise") and getattr(options, "form", None) != "steps":
        remedy = "set normalise=True"
    elif influence_function.ESTIMATOR.why_not(problem.model) is None:
        remedy = "choose influence-function and set normalise=True"
    else:
        return [f"{finding}; check those rows first."]
    return [f"{finding}; to see the rows particular to each target, {remedy}."]
