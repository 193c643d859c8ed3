"""The preprocessing steps that use the label, such as target encoders, selectors and resamplers.

Frozen, such a step would still know the labels of removed rows. So a refit fits it, and all after it, again.
"""

from collections.abc import Sequence
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

from datablame.models.pipeline.inputs import nested_steps
from datablame.models.pipeline.parts import resamples


def supervised_steps(steps: Sequence[Any]) -> list[Any]:
    """Those that use the label among these steps and the steps within them."""
    return [inner for step in steps for inner in nested_steps(step) if _uses_label(inner)]


def split_for_refit(steps: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The fitted steps before the first that uses the label, and unfitted copies of the others."""
    for position, step in enumerate(steps):
        if supervised_steps([step]):
            later = [clone(other) if _is_estimator(other) else other for other in steps[position + 1 :]]
            return tuple(steps[:position]), (_partly_frozen(step), *later)
    return tuple(steps), ()


def _is_estimator(step: Any) -> bool:
    """A step may also be None, "passthrough" or "drop"."""
    return step is not None and not isinstance(step, str)


def _uses_label(step: Any) -> bool:
    if isinstance(step, ColumnTransformer | Pipeline | FeatureUnion | FrozenEstimator | VarianceThreshold):
        return False
    if resamples(step) or isinstance(step, SelectorMixin):
        return True
    if hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required:
        return True
    label = signature(step.fit).parameters.get("y") if hasattr(step, "fit") else None
    return label is not None and label.default is Parameter.empty


def _partly_frozen(step: Any) -> Any:
    """An unfitted copy of a step, in which whatever never saw the label is frozen."""
    if not _is_estimator(step):
        return step
    if not supervised_steps([step]):
        return FrozenEstimator(step)
    if isinstance(step, ColumnTransformer):
        fitted = {name: child for name, child, _ in step.transformers_}
        branches = []
        for name, child, columns in step.transformers:
            was_fitted = _is_estimator(child) and np.size(columns) > 0
            branches.append((name, _partly_frozen(fitted[name]) if was_fitted else child, columns))
        return clone(step).set_params(transformers=branches)
    if isinstance(step, Pipeline):
        names, children = zip(*step.steps, strict=True)
        frozen, unfitted = split_for_refit(children)
        return Pipeline(list(zip(names, [*map(_partly_frozen, frozen), *unfitted], strict=True)))
    return clone(step)
