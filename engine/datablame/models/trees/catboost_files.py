"""CatBoost's own `.cbm` files, as the estimators that saved them."""

import json
import re
import tempfile
from inspect import signature
from pathlib import Path
from typing import Any

from datablame.errors import ModelError
from datablame.models.family import FileFormat, ModelFile
from datablame.models.pipeline.boosters import library

_CLASS_LOSSES = ("Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll", "Focal")
_INCIDENTAL = re.compile(
    r".*(file|dir|snapshot|_log|node|host|port|device|gpu|put_borders|metadata|callback|verbose|logging|od_).*"
    r"|task_type|thread_count|name|meta|metric_period"
)
"""Settings that say where and how long it was trained. A file is not trusted, so none of these is taken from it."""


def as_estimator(model: Any) -> Any:
    """A bare `CatBoost`, as `catboost.train` gives, becomes a classifier or a regressor."""
    return _from_bytes(_to_bytes(model))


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
    return _to_bytes(model) if library(model) == "catboost" else None


def _is_catboost_file(file: ModelFile) -> bool:
    return file.content.startswith(b"CBM1")


CATBOOST = FileFormat((".cbm",), _is_catboost_file, lambda file: _from_bytes(file.content), dump=_dump)
