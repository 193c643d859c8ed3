"""The user's estimator, fitted as they would fit it on a table that lacks some of its columns."""

import copy
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.pipeline import make_pipeline

from datablame.data.rows import Rows
from datablame.errors import ModelError
from datablame.models import private_names, traversal
from datablame.models.pipeline import inputs
from datablame.models.pipeline.bound import fit_from_scratch
from datablame.models.pipeline.parts import Parts
from datablame.models.pipeline.trainer import Blueprint

_ABOUT_COLUMNS = re.compile(r"transformers|.*(col|features?$|feature_|_cst|constraints).*")
"""The settings that may list columns, such as `cat_features`, `monotonic_cst` and a ColumnTransformer's branches."""


def fitted_without(estimator: Any, parts: Parts, train: Rows, dropped: Collection[int], seed: int) -> Any:
    """`parts` are the estimator's, and `train` is in the form that they take. `dropped` are positions of features.

    It raises a `ModelError` if the estimator needs those columns, or may pick any by its position.
    """
    kept = [position for position in range(train.features.shape[1]) if position not in dropped]
    steps, others = parts.steps, [*parts.steps, parts.head]
    if isinstance(parts.first, ColumnTransformer):
        steps = (_with_columns(parts.first, kept), *steps[1:])
        others[0] = [branch for _, branch, _ in parts.first.transformers]
    settings = [*_settings_about_columns(others), *Blueprint.of(parts.head).fit_arguments.values()]
    if inputs.is_opaque(parts) or any(map(_lists_positions, settings)):
        raise ModelError("The model may pick its columns by position, so none can be taken out.")
    features = train.features.iloc[:, kept] if isinstance(train.features, pd.DataFrame) else train.features[:, kept]
    fitted = fit_from_scratch(replace(parts, steps=steps), replace(train, features=features), seed=seed).parts
    return put_together(fitted, estimator)


def put_together(fitted: Parts, estimator: Any) -> Any:
    """One estimator that stands in for the user's, with the names of its steps if it has as many."""
    pipeline = make_pipeline(*fitted.steps, fitted.head) if fitted.steps else fitted.head
    if fitted.steps and len(names := dict(getattr(estimator, "steps", ()))) == len(pipeline):
        pipeline.steps = list(zip(names, [*fitted.steps, fitted.head], strict=True))
    if fitted.label_transform is None or fitted.label_transform.transformer is None:
        return pipeline
    wrappers = (part for part, _ in traversal.objects(estimator) if isinstance(part, TransformedTargetRegressor))
    wrapper = copy.copy(next(part for part in wrappers if hasattr(part, "regressor_")))
    wrapper.regressor = wrapper.regressor_ = pipeline
    wrapper.transformer_ = fitted.label_transform.transformer
    vars(wrapper).pop("feature_names_in_", None)
    return wrapper


def _with_columns(transformer: ColumnTransformer, kept: list[int]) -> ColumnTransformer:
    """Each branch takes what is left of its columns, and one that has none left goes."""
    names, taken = inputs.column_names(transformer), private_names.input_positions(transformer)
    new_name = {old: new if names is None else names[old] for new, old in enumerate(kept)}
    narrowed = copy.copy(transformer)
    narrowed.transformers = [
        (name, branch, left[0] if np.isscalar(selection) else left)
        for name, branch, selection in transformer.transformers
        if (left := [new_name[position] for position in taken[name] if position in new_name])
    ]
    return narrowed


def _settings_about_columns(estimators: list[Any]) -> Iterator[Any]:
    for part, _ in traversal.objects(estimators):
        if hasattr(part, "get_params"):
            yield from (value for name, value in part.get_params(deep=False).items() if _ABOUT_COLUMNS.fullmatch(name))


def _lists_positions(value: Any) -> bool:
    """Or a number for each position."""
    if isinstance(value, list | tuple | set | dict | np.ndarray):
        return any(isinstance(one, Real | np.bool_ | slice) or _lists_positions(one) for one in value)
    return isinstance(value, str) and bool(re.fullmatch(r"[\[(][\d\s,\[\]()-]+|\d+(,\d+)*", value))
