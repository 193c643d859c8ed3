"""Looking inside a fitted model."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np


def objects(model: Any) -> Iterator[tuple[Any, int | None]]:
    """Every object inside a model, with the number of features of the estimator that holds it."""
    seen: set[int] = set()
    stack: list[tuple[Any, int | None]] = [(model, None)]  # A network's graph is too deep for recursion.
    while stack:
        value, width = stack.pop()
        if id(value) in seen or isinstance(value, type | ModuleType | str | int | float):
            continue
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
        stack += [(item, width) for item in reversed(inside)]
