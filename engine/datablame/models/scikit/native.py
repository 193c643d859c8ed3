"""XGBoost's and LightGBM's own boosters and files, as the scikit-learn estimators that would have made them."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.preprocessing import LabelEncoder

from datablame.errors import ModelError, OptionError, choices
from datablame.models.scikit.boosters import library

SUFFIXES = (".json", ".ubj", ".txt", ".model")

LOST = {
    "xgboost": (
        "An XGBoost file does not record its hyperparameters, so retraining assumes the defaults; if they were "
        "others, set hyperparameters=."
    ),
    "lightgbm": "A LightGBM file does not record class_weight; if it had one, set hyperparameters=.",
}
_XGBOOST = {
    "learning_rate": float,
    "max_depth": int,
    "reg_lambda": float,
    "reg_alpha": float,
    "gamma": float,
    "min_child_weight": float,
    "subsample": float,
    "colsample_bytree": float,
    "max_bin": int,
    "max_leaves": int,
    "grow_policy": str,
}
_LIGHTGBM = {
    "boosting": "boosting_type",
    "lambda_l1": "reg_alpha",
    "lambda_l2": "reg_lambda",
    "min_data_in_leaf": "min_child_samples",
    "min_sum_hessian_in_leaf": "min_child_weight",
    "min_gain_to_split": "min_split_gain",
    "bagging_fraction": "subsample",
    "bagging_freq": "subsample_freq",
    "feature_fraction": "colsample_bytree",
    "bin_construct_sample_cnt": "subsample_for_bin",
}
_LIGHTGBM_SAME = re.compile(
    r"objective|learning_rate|num_leaves|max_depth|max_bin|cat_\w+|max_cat_\w+|min_data_per_group|is_unbalance|scale_pos_weight|boost_from_average|extra_trees|path_smooth|(bagging|feature_fraction|data_random)_seed"
)


def kind_of(content: bytes) -> str | None:
    if re.match(rb"tree\r?\n", content):
        return "lightgbm"
    return "xgboost" if content.startswith(b"{") and b"learner" in content[:200] else None


def loads(content: bytes, kind: str) -> Any:
    if kind == "xgboost":
        import xgboost

        return xgboost.Booster(model_file=bytearray(content))
    import lightgbm

    return lightgbm.Booster(model_str=content.decode().replace("\r\n", "\n"))


def as_estimator(model: Any, hyperparameters: Mapping[str, Any] | None) -> Any:
    """Anything but a bare booster comes back as it is."""
    if type(model).__name__ != "Booster":
        if hyperparameters:
            raise OptionError("hyperparameters are for XGBoost's and LightGBM's own files; leave them out.")
        return model
    if not isinstance(hyperparameters, Mapping | None):
        raise OptionError("hyperparameters must map names to values, such as {'max_depth': 4}.")
    estimator = _xgboost(model) if library(model) == "xgboost" else _lightgbm(model)
    given = {
        {"eta": "learning_rate", "lambda": "reg_lambda", "alpha": "reg_alpha"}.get(name, name): value
        for name, value in (hyperparameters or {}).items()
    }
    for name in given.keys() - estimator.get_params().keys():
        raise OptionError(f"There is no hyperparameter {name!r}; {choices(name, estimator.get_params())}")
    return estimator.set_params(**given)


def _xgboost(booster: Any) -> Any:
    import xgboost

    learner = json.loads(booster.save_config())["learner"]
    objective, trees = learner["objective"]["name"], learner["gradient_booster"].get("tree_train_param", {})
    estimator = (xgboost.XGBClassifier if objective.startswith(("binary", "multi")) else xgboost.XGBRegressor)()
    estimator.load_model(booster.save_raw())
    settings = {name: kind(trees[name]) for name, kind in _XGBOOST.items() if name in trees}
    vars(estimator).update(
        settings,
        n_estimators=booster.num_boosted_rounds(),
        base_score=None,
        enable_categorical="c" in (booster.feature_types or ()),
    )
    return estimator


def _lightgbm(booster: Any) -> Any:
    import lightgbm

    booster = lightgbm.Booster(model_str=booster.model_to_string())  # This fills in every setting.
    stored = booster.params
    if "objective" not in stored:
        raise ModelError("The LightGBM model does not record its settings; save it again with a newer LightGBM.")
    settings = {
        _LIGHTGBM.get(name, name): value
        for name, value in stored.items()
        if name in _LIGHTGBM or _LIGHTGBM_SAME.fullmatch(name)
    }
    classes = np.arange(2 if stored["objective"] == "binary" else stored["num_class"])
    kind = lightgbm.LGBMClassifier if len(classes) > 1 else lightgbm.LGBMRegressor
    estimator, width = kind(n_estimators=booster.current_iteration(), **settings), booster.num_feature()
    vars(estimator).update(
        _Booster=booster,
        _n_features=width,
        _n_features_in=width,
        _best_iteration=0,
        _objective=stored["objective"],
        fitted_=True,
        _fitted_with_feature_names=True,
    )
    if len(classes) > 1:
        vars(estimator).update(_le=LabelEncoder().fit(classes), _classes=classes, _n_classes=len(classes))
    return estimator
