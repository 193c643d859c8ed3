"""CatBoost's own `.cbm` files, as the estimators that saved them."""

import json
import re
import tempfile
from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import Any

from datablame.errors import ModelError
from datablame.models.family import FileFormat, ModelFile
from datablame.models.pipeline import boosters

_CLASS_LOSSES = ("Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll", "Focal")
_INCIDENTAL = re.compile(
    r".*(file|dir|snapshot|_log|node|host|port|device|gpu|put_borders|metadata|callback|verbose|logging|od_).*"
    r"|task_type|thread_count|name|meta|metric_period"
)
"""Settings that say where and how long it was trained. A file is not trusted, so none of these is taken from it."""
_TUNABLE = ("learning_rate", "iterations", "depth", "l2_leaf_reg", "random_strength", "rsm", "border_count")
_SYNONYMS = {
    "eta": "learning_rate",
    "n_estimators": "iterations",
    "num_boost_round": "iterations",
    "num_trees": "iterations",
    "max_depth": "depth",
    "reg_lambda": "l2_leaf_reg",
    "colsample_bylevel": "rsm",
    "max_bin": "border_count",
}


def as_estimator(model: Any) -> Any:
    """A bare `CatBoost`, as `catboost.train` gives, becomes a classifier or a regressor."""
    return _from_bytes(_to_bytes(model))


def settings(model: Any) -> dict[str, Any]:
    """The numbers that retraining uses and that can be changed, those that CatBoost chose itself included."""
    given = {_SYNONYMS.get(name, name): value for name, value in model.get_params().items()}
    used = model.get_all_params() | given | boosters.catboost_schedule(model)
    return {name: used.get(name) for name in _TUNABLE}


def record_settings(model: Any, values: Mapping[str, Any]) -> None:
    """A fitted model refuses `set_params`, so they go where its file keeps them. Its trees stay as they are."""
    import catboost

    changed = {name: value for name, value in model.get_params().items() if _SYNONYMS.get(name, name) not in values}
    changed |= {name: value for name, value in values.items() if value is not None}
    try:
        catboost.core._check_train_params({name: changed[name] for name in _TUNABLE if name in changed})
    except catboost.CatBoostError as error:
        raise ValueError(re.sub(r"^\S+:\d+: ", "", str(error))) from error
    metadata = model.get_metadata()
    metadata["params"] = json.dumps(_with_flat_settings(json.loads(metadata["params"]), values))
    metadata[boosters.CATBOOST_SCHEDULE] = json.dumps(
        {name: values.get(name) or value for name, value in boosters.catboost_schedule(model).items()}
    )
    model._init_params = changed


def _with_flat_settings(recorded: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    flat = {name: value for name, value in recorded.get("flat_params", {}).items() if _SYNONYMS.get(name) not in values}
    return recorded | {
        "flat_params": {name: value for name, value in (flat | dict(values)).items() if value is not None}
    }


def _from_bytes(content: bytes) -> Any:
    import catboost

    bare = catboost.CatBoost().load_model(blob=content)
    if "params" not in bare.get_metadata():
        raise ModelError("The CatBoost model does not record its settings; save it again as it was trained.")
    loss = bare.get_all_params()["loss_function"]
    is_classifier = loss.partition(":")[0] in _CLASS_LOSSES
    if not is_classifier and not catboost.CatBoost._is_regression_objective(loss):
        raise ModelError(f"CatBoost's loss {loss} is not for one class or one number; give a model that predicts one.")
    estimator = (catboost.CatBoostClassifier if is_classifier else catboost.CatBoostRegressor)()
    known = signature(type(estimator)).parameters
    recorded = json.loads(bare.get_metadata()["params"]).get("flat_params", {})
    estimator.set_params(
        **{name: value for name, value in recorded.items() if name in known and not _INCIDENTAL.fullmatch(name)}
    )
    estimator.load_model(blob=content)
    estimator._n_features_in = len(estimator.feature_names_)
    return estimator


def _to_bytes(model: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.cbm"
        model.save_model(str(path))
        return path.read_bytes()


def _dump(model: Any) -> bytes | None:
    return _to_bytes(model) if boosters.library(model) == "catboost" else None


def _is_catboost_file(file: ModelFile) -> bool:
    return file.content.startswith(b"CBM1")


CATBOOST = FileFormat((".cbm",), _is_catboost_file, lambda file: _from_bytes(file.content), dump=_dump)
