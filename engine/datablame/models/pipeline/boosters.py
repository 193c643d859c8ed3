"""What boosted-tree models learned outside their settings: where training stopped, and which columns are categories."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

LOGITS_CUT_AT_ZERO = "error@0.000"
"""The `eval_metric` of an estimator made from a bare booster of logits. XGBClassifier itself cuts them at 0.5."""

CATBOOST_SCHEDULE = "datablame_schedule"
"""The entry of a CatBoost model's metadata that holds the user's `iterations` and `learning_rate`."""

XGBOOST_NAMES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "seed": "random_state",
    "min_split_loss": "gamma",
}
LIGHTGBM_OUTSIDE = re.compile(r"(?i)file|forced|machine|^(fs|mlist|nodes|workers)$|[\s=]")
"""Names of LightGBM settings that could make it read or write a file, or open a connection."""

_XGBOOST_GROUPS = re.compile(r"\w+_param")
_XGBOOST_DERIVED = {"updater_seq", "num_trees", "max_cached_hist_node", "max_row_perbatch", "debug_synchronize"}
_LIBRARIES = ("lightgbm", "xgboost", "catboost")


def library(head: Any) -> str:
    return str(type(head).__module__.partition(".")[0])


def classes_of(head: Any) -> Any:
    """A classifier's `classes_`, else None. CatBoost's regressor has an empty array there."""
    classes = getattr(head, "classes_", None)
    return classes if classes is not None and len(classes) else None


def is_boosted(head: Any) -> bool:
    return library(head) in _LIBRARIES or "GradientBoosting" in type(head).__name__


def category_positions(head: Any) -> list[int]:
    """The positions of the features that the head treats as categories."""
    if library(head) == "lightgbm":
        settings = lightgbm_settings(head.booster_)
        kinds = settings.get("categorical_column") or settings.get("categorical_feature") or ()
        return [int(position) for position in kinds]
    if library(head) == "xgboost":
        return [position for position, kind in enumerate(head.get_booster().feature_types or ()) if kind == "c"]
    if library(head) == "catboost":
        return list(head.get_cat_feature_indices())
    mask = getattr(head, "is_categorical_", None)
    return [] if mask is None else np.flatnonzero(mask).tolist()


def wants_category_dtype(head: Any) -> bool:
    if library(head) == "lightgbm":
        return bool(head.booster_.pandas_categorical)
    return library(head) == "xgboost" or getattr(head, "categorical_features", None) == "from_dtype"


def gives_logits(head: Any) -> bool:
    """Whether what the head calls the probability of the second class is its logit."""
    return getattr(head, "objective", None) == "binary:logitraw"


def predicted_classes(head: Any, features: Any) -> Any:
    """The head's own. A bare booster of logits has none, so there it is the likelier class."""
    if gives_logits(head) and head.eval_metric == LOGITS_CUT_AT_ZERO:
        return (head.predict(features, output_margin=True) > 0).astype(int)
    return head.predict(features)


def has_default_seed(estimator: Any) -> bool:
    """Whether it trains the same way every time even without a seed."""
    return library(estimator) in _LIBRARIES


def lightgbm_settings(booster: Any) -> dict[str, Any]:
    """LightGBM 4.6 leaves `params` empty in a booster that was copied or read from a text."""
    return dict(booster.params or booster._get_loaded_param())


def xgboost_leaves(head: Any, features: Any) -> Any:
    """What `apply` gives, which in XGBoost 3.0 refuses categories."""
    from xgboost import DMatrix

    matrix = DMatrix(
        features, missing=head.missing, feature_types=head.feature_types, nthread=head.n_jobs, enable_categorical=True
    )
    return head.get_booster().predict(matrix, pred_leaf=True, iteration_range=head._get_iteration_range(None))


def lightgbm_aliases(*names: str) -> set[str]:
    """Every name that LightGBM takes for these settings."""
    from lightgbm.basic import _ConfigAliases

    return set(_ConfigAliases.get_by_alias(*names))


def xgboost_settings(config: Any) -> Iterator[tuple[str, Any]]:
    """Every setting in a part of a booster's configuration, under the estimator's name for it."""
    if isinstance(config, list):
        for part in config:
            yield from xgboost_settings(part)
    elif isinstance(config, dict):
        for group, part in config.items():
            if not _XGBOOST_GROUPS.fullmatch(group):
                yield from xgboost_settings(part)
                continue
            for name, text in part.items():
                if name not in _XGBOOST_DERIVED and text not in ("", "()"):
                    yield XGBOOST_NAMES.get(name, name), _number_or_text(text)


def _number_or_text(text: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return value if isinstance(value, int | float) else text


def catboost_schedule(head: Any) -> dict[str, Any]:
    """The trees that it kept and the rate that it chose, unless the user has since set others."""
    schedule = {"iterations": head.tree_count_, "learning_rate": head.get_all_params()["learning_rate"]}
    changed = json.loads(head.get_metadata().get(CATBOOST_SCHEDULE, "{}"))
    return {name: changed.get(name, value) for name, value in schedule.items()}


def unfitted(head: Any) -> tuple[Any, dict[str, Any]]:
    """A copy that repeats the head's training with no validation set, and the arguments that its `fit` needs."""
    if library(head) == "catboost":  # scikit-learn cannot clone it, as it copies its list of categories.
        settings = {name: value for name, value in head.get_params().items() if name not in _CATBOOST_REPLACED}
        quiet = {**catboost_schedule(head), "verbose": False, "allow_writing_files": False}
        return type(head)(**settings | quiet), {"cat_features": category_positions(head)}
    if library(head) == "lightgbm":
        return _unfitted_lightgbm(head), {"categorical_feature": category_positions(head) or "auto"}
    return (_unfitted_xgboost(head) if library(head) == "xgboost" else clone(head)), {}


def _unfitted_xgboost(head: Any) -> Any:
    """An estimator that loaded a file leaves that file's settings in its booster, so they are taken from there."""
    from xgboost.callback import EarlyStopping

    copy, booster = clone(head), head.get_booster()
    learner, user_settings = json.loads(booster.save_config())["learner"], copy.get_params()
    recorded = dict(xgboost_settings(learner["objective"]))
    settings = {
        name: value for name, value in recorded.items() if user_settings.get(name) is None and name != "num_class"
    }
    if learner["learner_model_param"]["boost_from_average"] == "1":
        settings["base_score"] = None
    if hasattr(head, "best_iteration"):
        callbacks = [callback for callback in copy.callbacks or () if not isinstance(callback, EarlyStopping)]
        settings |= {"n_estimators": head.best_iteration + 1, "early_stopping_rounds": None, "callbacks": callbacks}
    elif head.n_estimators is None and not type(head).__name__.startswith("XGBRF"):
        settings["n_estimators"] = booster.num_boosted_rounds()
    return copy.set_params(**settings)


def _unfitted_lightgbm(head: Any) -> Any:
    """An alias outranks the argument of the same meaning, so a setting is replaced under all of its names."""
    replaced: dict[str, Any] = {"verbose": -1}
    if head.best_iteration_:
        replaced["n_estimators"] = head.best_iteration_
    dropped = lightgbm_aliases("early_stopping_round", *replaced)
    return type(head)(**{name: value for name, value in head.get_params().items() if name not in dropped} | replaced)


_CATBOOST_REPLACED = {
    *("cat_features", "n_estimators", "num_boost_round", "num_trees", "eta"),
    *("silent", "logging_level", "early_stopping_rounds", "use_best_model"),
}
