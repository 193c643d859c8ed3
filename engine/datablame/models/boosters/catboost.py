"""CatBoost: its estimators, its bare models and its `.cbm` files.

Its `get_params` lists only the arguments that were given, and copies them, so scikit-learn's `clone` refuses any list
or dict among them. Its `get_all_params` has what training settled on.
"""

import json
import re
import tempfile
from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from datablame.data.rows import Rows
from datablame.errors import ModelError
from datablame.models.boosters.head import LibraryBooster, classes_of, unsupported
from datablame.models.family import FileFormat, ModelFile
from datablame.models.private_names import private
from datablame.numerics.arrays import Array
from datablame.numerics.kernels.additive import SHARED

_CHANGED = "datablame_schedule"
"""The entry of a model's metadata with the hyperparameters that the user has changed, since a fitted model refuses
`set_params`. Saved studies hold it under this name."""
_THRESHOLD = "binclass_probability_threshold"
_CLASS_LOSSES = ("Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll", "Focal")
_OWN_LOSS = "PythonUserDefined"
_TUNABLE = ("learning_rate", "iterations", "depth", "l2_leaf_reg", "random_strength", "rsm", "border_count")
_FOLLOW_ITERATIONS = ("learning_rate", "leaf_estimation_iterations", "max_ctr_complexity", "model_shrink_rate")
"""Their defaults depend on the number of iterations asked for, which early stopping does not reach."""
_SYNONYMS = {
    **dict.fromkeys(("n_estimators", "num_boost_round", "num_trees"), "iterations"),
    "eta": "learning_rate",
    "max_depth": "depth",
    "reg_lambda": "l2_leaf_reg",
    "colsample_bylevel": "rsm",
    "max_bin": "border_count",
    "random_state": "random_seed",
}
_WATCH_TRAINING = re.compile(
    r"od_\w+|early_stopping_rounds|best_model_min_trees|custom_(metric|loss)|metric_period|\w*snapshot\w*"
    r"|silent|logging_level|verbose\w*"
)
"""Settings that stop, log or resume training. A refit grows the trees that were kept, quietly."""
_INCIDENTAL = re.compile(
    r".*(file|dir|snapshot|_log|node|host|port|device|gpu|put_borders|metadata|callback|verbose|logging).*"
    r"|task_type|thread_count|name|meta"
)
"""Settings that say where it was trained. A file is not trusted, so none of these is taken from it."""


def _from_bytes(content: bytes) -> Any:
    import catboost

    bare = catboost.CatBoost().load_model(blob=content)
    if "params" not in bare.get_metadata():
        raise ModelError("The CatBoost model does not record its settings; save it again as it was trained.")
    loss = CatBoost(bare).loss
    if loss.startswith(_OWN_LOSS):
        raise ModelError("A CatBoost file does not hold a loss of your own; give the fitted estimator itself.")
    estimator = (catboost.CatBoostClassifier if loss in _CLASS_LOSSES else catboost.CatBoostRegressor)()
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
    is_whole = type(model).__module__.startswith("catboost.") and not CatBoost(model).loss.startswith(_OWN_LOSS)
    return _to_bytes(model) if is_whole else None


def _is_file(file: ModelFile) -> bool:
    return file.content.startswith(b"CBM1")


class CatBoost(LibraryBooster):
    package = "catboost"
    file_format = FileFormat((".cbm",), _is_file, lambda file: _from_bytes(file.content), dump=_dump)
    usual_hyperparameters = _TUNABLE[:-1]
    takes_categories_as_text = True
    no_class_weights: ClassVar = {
        "class_weights": (None,),
        "auto_class_weights": (None, "None"),
        "scale_pos_weight": (None, 1),
    }

    @classmethod
    def own_name(cls, hyperparameter: str) -> str:
        return _SYNONYMS.get(hyperparameter, hyperparameter)

    @classmethod
    def from_bare(cls, model: Any, hyperparameters: Mapping[str, Any]) -> Any:
        """What `catboost.train` gives becomes a classifier or a regressor."""
        if type(model).__name__ != "CatBoost" or hyperparameters or not model.is_fitted():
            return None
        return _from_bytes(_to_bytes(model))

    @property
    def loss(self) -> str:
        return str(self.estimator.get_all_params()["loss_function"]).partition(":")[0]

    def refuse_unsupported(self) -> None:
        import catboost

        loss, has_classes = self.loss, classes_of(self.estimator) is not None
        if loss in _CLASS_LOSSES and (not has_classes or "target_border" in self.estimator.get_all_params()):
            raise ModelError(
                f"This CatBoost model was fitted with {loss} on numbers, and records no classes; fit it with Logloss "
                "on the classes themselves."
            )
        if not (loss in _CLASS_LOSSES or loss.startswith(_OWN_LOSS) or catboost.core.is_regression_objective(loss)):
            raise unsupported(loss)
        if isinstance(self.estimator, catboost.CatBoostRanker):
            raise ModelError("A CatBoostRanker scores rows only against each other; give a classifier or a regressor.")

    def column_names(self) -> list[str] | None:
        """It numbers the columns of an array."""
        names = self.estimator.feature_names_
        return None if not names or names[0] == "0" else [str(name) for name in names]

    def category_positions(self) -> list[int]:
        return list(self.estimator.get_cat_feature_indices())

    def categories(self) -> dict[int, list[Any]]:
        """It keeps only their hashes."""
        return {position: [] for position in (*self.category_positions(), *self.estimator.get_text_feature_indices())}

    def class_weights(self, labels: Array, weights: Array) -> Array | None:
        by_class = self.estimator.get_all_params().get("class_weights")
        return None if by_class is None else np.asarray(by_class, float)

    def quantile(self) -> float | None:
        if self.loss not in ("MAE", "Quantile"):
            return None
        stated = re.search(r"alpha=([\d.]+)", self.estimator.get_all_params()["loss_function"])
        return float(stated[1]) if stated else 0.5

    def hyperparameters(self) -> dict[str, Any]:
        """Those that CatBoost chose itself included."""
        used = self.estimator.get_all_params() | self._settings()
        return {name: used.get(name) for name in _TUNABLE}

    def set_hyperparameters(self, values: Mapping[str, Any]) -> None:
        import catboost

        changed = self._changed() | dict(values)
        try:
            private(catboost.core, "_check_train_params")({k: v for k, v in changed.items() if v is not None})
        except catboost.CatBoostError as error:
            raise ValueError(re.sub(r"^\S+:\d+: ", "", str(error))) from error
        self.estimator.get_metadata()[_CHANGED] = json.dumps(changed)

    def unfitted(self) -> tuple[Any, dict[str, Any]]:
        model = self.estimator
        settings = self._settings() | {"verbose": False, "allow_writing_files": False, "use_best_model": False}
        if _THRESHOLD in model.get_metadata():
            settings["metadata"] = {_THRESHOLD: model.get_metadata()[_THRESHOLD]}
        if classes_of(model) is not None and settings.keys() & {"class_names", "class_weights", "scale_pos_weight"}:
            settings["class_names"] = model.classes_.tolist()
            if settings.pop("scale_pos_weight", None) is not None or "class_weights" in settings:
                settings["class_weights"] = model.get_all_params()["class_weights"]
        columns = {
            "cat_features": self.category_positions(),
            "text_features": list(model.get_text_feature_indices()),
            "embedding_features": list(model.get_embedding_feature_indices()),
        }
        copy = type(model)(**{name: value for name, value in settings.items() if name not in columns})
        return copy, {name: positions for name, positions in columns.items() if positions}

    def unlisted_seeds(self) -> list[str]:
        return [] if self.estimator.get_params().keys() & {"random_seed", "random_state"} else ["random_seed"]

    def class_settings(self, classes: Array, weights: Array | None) -> dict[str, Any]:
        """The classes keep the model's order, and their weights follow them."""
        settings, names = self.estimator.get_params(), classes.tolist()
        chosen: dict[str, Any] = {"class_names": names} if "class_names" in settings else {}
        if weights is not None:
            return chosen | {"class_weights": weights.tolist(), "auto_class_weights": "None"}
        if "class_weights" in settings:
            by_name = dict(zip(settings["class_names"], settings["class_weights"], strict=True))
            chosen["class_weights"] = [by_name[name] for name in names]
        return chosen

    def leaves(self, features: Any) -> Array:
        return np.asarray(self.estimator.calc_leaf_indexes(features))

    def tree_classes(self, tree_count: int) -> Array:
        return np.full(tree_count, SHARED)

    def trees(self, train: Rows, row: Any) -> str:
        return "CatBoost's leaves rest on statistics of the label that a replay cannot follow"

    def _settings(self) -> dict[str, Any]:
        """Those that grow its trees again, each under one name."""
        used = self.estimator.get_all_params()
        given = {self.own_name(name): value for name, value in self.estimator.get_params().items()}
        pinned = _FOLLOW_ITERATIONS if self.estimator.tree_count_ < used["iterations"] else ("learning_rate",)
        settled = {name: used.get(name) for name in pinned} | {"iterations": self.estimator.tree_count_}
        changed = {name: settled.get(name) if value is None else value for name, value in self._changed().items()}
        return {
            name: value
            for name, value in (given | settled | changed).items()
            if value is not None and not _WATCH_TRAINING.fullmatch(name)
        }

    def _changed(self) -> dict[str, Any]:
        """A file is not trusted, so nothing but these numbers is taken from it."""
        changed = json.loads(self.estimator.get_metadata().get(_CHANGED, "{}"))
        return {name: changed[name] for name in _TUNABLE if name in changed}
