"""Looking inside a fitted model."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np


def objects(value: Any, width: int | None = None, seen: set[int] | None = None) -> Iterator[tuple[Any, int | None]]:
    """Every object inside a model, with the number of features of the estimator that holds it."""
    seen = set() if seen is None else seen
    if id(value) in seen or isinstance(value, type | ModuleType | str | int | float):
        return
    seen.add(id(value))
    yield value, width
    attributes = getattr(value, "__dict__", {})
    width = attributes.get("n_features_in_", width)
    inside = list(attributes.values())
    if isinstance(value, dict):
        inside += value.values()
    elif isinstance(value, list | tuple):
        inside += value
    elif isinstance(value, np.ndarray) and value.dtype == object:
        inside += value.ravel().tolist()
    for item in inside:
        yield from objects(item, width, seen)
