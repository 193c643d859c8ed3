"""What boosted-tree models learned outside their settings: where training stopped, and which columns are categories."""

from typing import Any

import numpy as np
from sklearn.base import clone


def library(head: Any) -> str:
    return str(type(head).__module__.partition(".")[0])


def is_boosted(head: Any) -> bool:
    return library(head) in ("lightgbm", "xgboost", "catboost") or "GradientBoosting" in type(head).__name__


def category_places(head: Any) -> list[int]:
    """The positions of the features that the head treats as categories."""
    if library(head) == "lightgbm":
        kinds = head.booster_.params.get("categorical_column") or head.booster_.params.get("categorical_feature") or ()
        return [int(place) for place in kinds]
    if library(head) == "xgboost":
        return [place for place, kind in enumerate(head.get_booster().feature_types or ()) if kind == "c"]
    if library(head) == "catboost":
        return list(head.get_cat_feature_indices())
    mask = getattr(head, "is_categorical_", None)
    return [] if mask is None else np.flatnonzero(mask).tolist()


def wants_category_dtype(head: Any) -> bool:
    if library(head) == "lightgbm":
        return bool(head.booster_.pandas_categorical)
    return library(head) == "xgboost" or getattr(head, "categorical_features", None) == "from_dtype"


def unfitted(head: Any) -> tuple[Any, dict[str, Any]]:
    """A copy that repeats the head's training with no validation set, and the arguments that its `fit` needs."""
    if library(head) == "catboost":  # scikit-learn cannot clone it, as it copies its list of categories.
        settings = {name: value for name, value in head.get_params().items() if name not in _CATBOOST_OWN}
        rate = head.get_all_params()["learning_rate"]
        quiet = {"iterations": head.tree_count_, "learning_rate": rate, "verbose": False, "allow_writing_files": False}
        return type(head)(**settings | quiet), {"cat_features": category_places(head)}
    copy = clone(head)
    if library(head) == "lightgbm":
        stops = {name: None for name in copy.get_params() if name.startswith(("early_stopping", "n_iter_no_change"))}
        copy.set_params(n_estimators=head.best_iteration_ or head.n_estimators, verbose=-1, **stops)
        return copy, {"categorical_feature": category_places(head) or "auto"}
    if library(head) == "xgboost" and hasattr(head, "best_iteration"):
        copy.set_params(n_estimators=head.best_iteration + 1, early_stopping_rounds=None, callbacks=None)
    return copy, {}


_CATBOOST_OWN = {
    *("cat_features", "n_estimators", "num_boost_round", "num_trees", "eta"),
    *("silent", "logging_level", "early_stopping_rounds", "use_best_model"),
}
