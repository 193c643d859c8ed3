"""XGBoost's and LightGBM's own boosters and files, as the scikit-learn estimators that would have made them."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.preprocessing import LabelEncoder

from datablame.errors import ModelError, OptionError, choices
from datablame.models.family import FileFormat, ModelFile
from datablame.models.pipeline import boosters
from datablame.models.pipeline.boosters import LIGHTGBM_OUTSIDE, library

LOST_SETTINGS = {
    "xgboost": (
        "An XGBoost file does not record the hyperparameters of its trees, so retraining assumes the defaults; if "
        "they were others, set hyperparameters=."
    ),
    "lightgbm": "A LightGBM file does not record class_weight; if it had one, set hyperparameters=.",
}
_UNSUPPORTED = re.compile(r"rank:|survival:|lambdarank|rank_xendcg")

_LIGHTGBM_INCIDENTAL = re.compile(
    r"data|valid|config|header|metric|eval_at|verbosity|tree_learner|device_type|num_threads|time_out|local_listen_port"
    r"|\w*gpu\w*|\w+_(column|model|result)|convert_model\w*|categorical_feature|early_stopping_\w+|num_iterations"
)
"""The settings of a file that say where and how long it was trained, and not how."""


def _is_xgboost_file(file: ModelFile) -> bool:
    return file.content.startswith(b"{") and b"learner" in file.content[:200]


def _load_xgboost(file: ModelFile) -> Any:
    import xgboost

    return xgboost.Booster(model_file=bytearray(file.content))


def _is_lightgbm_file(file: ModelFile) -> bool:
    return file.content.startswith((b"tree\n", b"tree\r\n"))


def _load_lightgbm(file: ModelFile) -> Any:
    import lightgbm

    return lightgbm.Booster(model_str=file.content.decode().replace("\r\n", "\n"))


XGBOOST = FileFormat((".json", ".ubj", ".model"), _is_xgboost_file, _load_xgboost)
LIGHTGBM = FileFormat((".txt",), _is_lightgbm_file, _load_lightgbm)
SUFFIXES = (*XGBOOST.suffixes, *LIGHTGBM.suffixes)


def as_estimator(model: Any, hyperparameters: Mapping[str, Any] | None) -> Any:
    if not isinstance(hyperparameters, Mapping | None):
        raise OptionError("hyperparameters must map names to values, such as {'max_depth': 4}.")
    return (_xgboost if library(model) == "xgboost" else _lightgbm)(model, hyperparameters or {})


def _overridden(recorded: dict[str, Any], overrides: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    allowed = {*recorded, *known}
    if unknown := sorted(overrides.keys() - allowed):
        raise OptionError(f"There is no hyperparameter {unknown[0]!r}; {choices(unknown[0], sorted(allowed))}")
    return {**recorded, **overrides}


def _refuse_unsupported(objective: str) -> None:
    if _UNSUPPORTED.match(objective):
        raise ModelError(
            f"The objective {objective} scores rows only against each other or against censored times; give a "
            "booster that predicts a class or a number."
        )


def _xgboost(booster: Any, hyperparameters: Mapping[str, Any]) -> Any:
    import xgboost

    learner = json.loads(booster.save_config())["learner"]
    objective = learner["objective"]["name"]
    _refuse_unsupported(objective)
    kind = xgboost.XGBClassifier if objective.startswith(("binary", "multi")) else xgboost.XGBRegressor
    is_bare = booster.attr("scikit_learn") is None  # An estimator leaves this mark on the files that it saves.
    if is_bare:
        # The estimator would stop at the best round, and the booster's own `predict` uses them all.
        booster.set_attr(best_iteration=None, best_score=None)
    booster.set_attr(scikit_learn=None)
    loaded = kind()
    loaded.load_model(booster.save_raw())

    has_categories = "c" in (booster.feature_types or ())
    recorded = dict(boosters.xgboost_settings([learner["gradient_booster"], learner["objective"]]))
    recorded |= {
        "objective": objective,
        "booster": loaded.booster,
        "n_estimators": booster.num_boosted_rounds(),
        "random_state": int(learner["generic_param"]["seed"]),
        "multi_strategy": learner["learner_train_param"]["multi_strategy"],
        "enable_categorical": has_categories,
        "feature_types": booster.feature_types if has_categories else None,
    }
    if loaded.booster != "gblinear":  # It follows from tree_method there.
        recorded.pop("updater")
    if learner["learner_model_param"]["boost_from_average"] == "0":
        recorded["base_score"] = np.squeeze(loaded.base_score).tolist()
    if objective == "binary:logitraw" and is_bare:
        recorded["eval_metric"] = boosters.LOGITS_CUT_AT_ZERO
    if objective == "multi:softprob" and loaded.n_classes_ == 2:
        recorded["objective"] = "multi:softmax"  # It trains alike, and XGBClassifier mistakes the other for two labels.
        loaded.get_booster().set_param("objective", "multi:softmax")
    overrides = {boosters.XGBOOST_NAMES.get(name, name): value for name, value in hyperparameters.items()}
    estimator = kind(**_overridden(recorded, overrides, loaded.get_params()))
    vars(estimator).update({name: value for name, value in vars(loaded).items() if name in ("_Booster", "n_classes_")})
    return estimator


def _lightgbm(booster: Any, hyperparameters: Mapping[str, Any]) -> Any:
    import lightgbm

    booster = lightgbm.Booster(model_str=booster.model_to_string())  # This fills in every setting.
    stored = boosters.lightgbm_settings(booster)
    if "objective" not in stored:
        raise ModelError("The LightGBM model does not record its settings; save it again with a newer LightGBM.")
    _refuse_unsupported(stored["objective"])
    classes = np.arange(2 if stored["objective"] == "binary" else stored["num_class"])
    kind = lightgbm.LGBMClassifier if len(classes) > 1 else lightgbm.LGBMRegressor
    arguments = kind().get_params()

    def renamed(settings: Mapping[str, Any]) -> dict[str, Any]:
        """Under the estimator's name for each, or else the file's."""
        names = {alias: name for name in (*stored, *arguments) for alias in boosters.lightgbm_aliases(name)}
        return {names.get(name, name): value for name, value in settings.items()}

    recorded = renamed({name: value for name, value in stored.items() if _shapes_training(name, value)})
    recorded["n_estimators"] = booster.current_iteration()
    if len(classes) != 2 or stored["objective"] == "binary":  # The estimator counts the classes itself.
        del recorded["num_class"]
    overrides = renamed(hyperparameters)
    estimator, width = kind(**_overridden(recorded, overrides, arguments)), booster.num_feature()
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


def _shapes_training(name: str, value: Any) -> bool:
    """A file is not trusted, so nothing that could name another file or a machine is taken from it."""
    hides_another_setting = isinstance(value, str) and re.search(r"[\s=]", value)
    return not (_LIGHTGBM_INCIDENTAL.fullmatch(name) or LIGHTGBM_OUTSIDE.search(name) or hides_another_setting)
