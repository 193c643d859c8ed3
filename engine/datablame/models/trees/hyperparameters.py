"""The hyperparameters of a fitted booster. Changing them changes retraining, and not its trees."""

import copy
from collections.abc import Mapping
from typing import Any

from sklearn.pipeline import Pipeline

from datablame.errors import OptionError, choices, first_line
from datablame.models.pipeline import boosters
from datablame.models.trees import catboost_files

_COMMON = ("learning_rate", "n_estimators", "max_depth", "subsample", "colsample_bytree", "reg_lambda", "reg_alpha")
_USUAL = {
    "xgboost": (*_COMMON, "min_child_weight", "gamma"),
    "lightgbm": (*_COMMON, "num_leaves", "min_child_samples", "class_weight"),
    "catboost": ("learning_rate", "iterations", "depth", "l2_leaf_reg", "random_strength", "rsm"),
}
_DECIDE_THE_PREDICTIONS = {"objective", "base_score", "booster", "missing", "num_class", "enable_categorical"}


def usual(model: Any) -> dict[str, Any] | None:
    """The values of those that people usually tune, where they are set. None for a model of another kind."""
    head = _head(model)
    if boosters.library(head) not in _USUAL:
        return None
    settings = _settings(head)
    return {name: _plain(settings[name]) for name in _USUAL[boosters.library(head)] if settings.get(name) is not None}


def changed(model: Any, values: Mapping[str, Any]) -> Any:
    """A copy of the model that predicts the same, and is retrained with these values."""
    model = copy.deepcopy(model)
    head = _head(model)
    allowed = sorted(_settings(head).keys() - _DECIDE_THE_PREDICTIONS)
    if boosters.library(head) == "xgboost":
        values = {boosters.XGBOOST_NAMES.get(name, name): value for name, value in values.items()}
    for name, value in values.items():
        if name not in allowed:
            raise OptionError(f"There is no hyperparameter {name!r} to change; {choices(name, allowed)}")
        if not _fits(value, like=_settings(head)[name]):
            raise OptionError(f"The hyperparameter {name} cannot be {value!r}; give a number.")
    try:
        if boosters.library(head) == "catboost":
            catboost_files.record_settings(head, values)
        else:
            head.set_params(**values)
    except ValueError as error:
        raise OptionError(f"The hyperparameters were refused ({first_line(error)}); correct them.") from error
    return model


def _head(model: Any) -> Any:
    return _head(model[-1]) if isinstance(model, Pipeline) else model


def _settings(head: Any) -> dict[str, Any]:
    return catboost_files.settings(head) if boosters.library(head) == "catboost" else dict(head.get_params())


def _fits(value: Any, *, like: Any) -> bool:
    return value is None or isinstance(value, int | float) or not isinstance(like, int | float)


def _plain(value: Any) -> Any:
    """XGBoost keeps single precision, so its 0.3 reads back as 0.300000012."""
    return float(f"{value:.7g}") if isinstance(value, float) else value
