"""What a fitted estimator expects of its input."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import dropwhile
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from datablame.data.column_roles import find_columns
from datablame.data.rows import Expectations
from datablame.data.target_types.protocol import TaskName
from datablame.errors import ModelError
from datablame.models import private_names, traversal
from datablame.models.boosters.head import classes_of
from datablame.models.boosters.registry import LIBRARIES, head_of
from datablame.models.pipeline.parts import Parts


def expectations(parts: Parts) -> Expectations:
    """What the estimator records of its features, its task and its classes."""
    task = _task(parts.head)
    classes = np.asarray(parts.head.classes_) if classes_of(parts.head) is not None else None
    expects = feature_expectations(parts)
    head, placed = head_of(parts.head), {str(value) for known in expects.text_columns.values() for value in known}
    hides_its_inputs = (
        is_opaque(parts)
        or not expects.categories <= placed
        or (head.takes_categories_as_text and bool(head.categories()) and bool(parts.steps or not expects.columns))
    )
    return replace(expects, task=task, classes=classes, hides_its_inputs=hides_its_inputs)


def feature_expectations(parts: Parts) -> Expectations:
    first = parts.first
    categories: set[str] = set()
    for part, _ in traversal.objects(parts):
        for values in getattr(part, "categories_", ()):
            categories.update(_text(values))
    dropped: set[Hashable] = set()
    for branch, names in _branches(first):
        if isinstance(branch, str) and branch == "drop":
            dropped.update(names)
    return Expectations(
        task=None,
        columns=column_names(first),
        unused=frozenset(dropped),
        width=getattr(first, "n_features_in_", None) or None,
        categories=frozenset(categories),
        text_columns=_text_columns(parts),
        takes_text=takes_text(first),
    )


def takes_text(step: Any) -> bool:
    return not isinstance(step, ColumnTransformer) and any(hasattr(one, "build_analyzer") for one in nested_steps(step))


def _branches(step: Any) -> Iterator[tuple[Any, list[Hashable]]]:
    """The branches of a ColumnTransformer that knows its columns' names, each with its own."""
    if isinstance(step, ColumnTransformer) and hasattr(step, "transformers_") and (columns := column_names(step)):
        for name, branch, _ in step.transformers_:
            yield branch, [columns[position] for position in private_names.input_positions(step).get(name, ())]


def _text_columns(parts: Parts) -> dict[Hashable, list[Any]]:
    """For each column that an encoder or the head met as more than numbers and dates, the values that it met."""
    encoders: list[tuple[Any, list[Hashable]]] = []
    sequences = [(*parts.steps, parts.head)]
    for part, _ in traversal.objects(parts):
        encoders.append((part, column_names(part) or []))
        for branch, names in _branches(part):
            encoders += [(step, names) for step in nested_steps(branch)]
        if isinstance(part, Pipeline):
            sequences.append(tuple(step for _, step in part.steps))
    # What follows unknown code has met its output, and not the table's cells.
    later_steps = [list(dropwhile(lambda step: not is_opaque(step), steps))[1:] for steps in sequences]
    hidden = {id(part) for part, _ in traversal.objects(later_steps)}
    columns: dict[Hashable, list[Any]] = {}
    for encoder, names in encoders:
        if names and id(encoder) not in hidden and len(getattr(encoder, "categories_", ())) == len(names):
            columns |= {name: list(values) for name, values in zip(names, encoder.categories_, strict=True)}
    if id(parts.head) not in hidden:
        recorded = head_categories(parts, column_names(parts.first) or [])
        columns = {name: values for name, values in recorded.items() if values or not parts.steps} | columns
    return {
        name: values
        for name, values in columns.items()
        if not values or any(isinstance(value, str | pd.Interval | None) for value in values)
    }


def head_categories(parts: Parts, columns: list[Hashable]) -> dict[Hashable, list[Any]]:
    """For each of the table's columns that reaches the head as categories, those that it records."""
    head = head_of(parts.head)
    names = find_columns((name.rpartition("__")[2] for name in head.column_names() or ()), columns)
    reached = names if parts.steps else columns
    return {
        reached[position]: known
        for position, known in head.categories().items()
        if position < len(reached) and reached[position] is not None
    }


def is_opaque(step: Any) -> bool:
    """Whether it holds code whose way with cells cannot be read from what it has learned."""
    for part, _ in traversal.objects(step):
        if isinstance(part, FunctionTransformer) and not isinstance(part.func, np.ufunc | None):
            return True
        if hasattr(part, "fit") and type(part).__module__.partition(".")[0] not in ("sklearn", "imblearn", *LIBRARIES):
            return True
    return False


def _text(values: Any) -> list[str]:
    return [value for value in np.ravel(values).tolist() if isinstance(value, str)]


def _task(head: Any) -> TaskName:
    name = type(head).__name__
    if hasattr(head, "__sklearn_tags__"):
        try:
            check_is_fitted(head)
        except NotFittedError:
            raise ModelError(f"The {name} is not fitted; fit it first, or give no model to have one trained.") from None
        if not (is_classifier(head) or is_regressor(head) or classes_of(head) is not None):
            raise ModelError(f"A {name} is neither a classifier nor a regressor; give a model that predicts a label.")
    has_several_outputs = getattr(head, "n_outputs_", 1) > 1 and not hasattr(head, "coefs_")
    if has_several_outputs or isinstance(classes_of(head), list):
        raise ModelError(f"The {name} predicts several labels at once; give a model with one label.")
    return "classification" if classes_of(head) is not None else "regression"


def column_names(step: Any) -> list[Hashable] | None:
    names = head_of(step).column_names()
    return None if names is None else list(names)


def nested_steps(step: Any) -> Iterator[Any]:
    """A step, and every fitted step within it."""
    yield step
    children: list[Any] = []
    if isinstance(step, ColumnTransformer):
        children = [child for _, child, _ in getattr(step, "transformers_", ())]
    elif isinstance(step, Pipeline | FeatureUnion):
        children = [child for _, child in (step.steps if isinstance(step, Pipeline) else step.transformer_list)]
    for child in children:
        if child is not None and not isinstance(child, str):
            yield from nested_steps(child)


def feature_names(parts: Parts, features: Any, width: int) -> list[str]:
    """The names of the columns that reach the head, or x0, x1, … where a step hides them."""
    names = [str(name) for name in features.columns] if isinstance(features, pd.DataFrame) else None
    for step in parts.steps:
        if isinstance(step, FunctionTransformer) and step.feature_names_out is None:
            continue
        try:
            names = list(step.get_feature_names_out(column_names(step) or names))
        except (AttributeError, ValueError, TypeError):
            names = None
    names = column_names(parts.head) or names  # type: ignore[assignment]
    if names is None or len(names) != width:
        return [f"x{position}" for position in range(width)]
    short = [str(name).rpartition("__")[2] for name in names]
    return short if len(set(short)) == width else [str(name) for name in names]
