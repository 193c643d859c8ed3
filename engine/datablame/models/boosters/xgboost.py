"""XGBoost: its estimators, its bare boosters and its JSON and UBJSON files."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
from scipy import special
from sklearn.base import clone

from datablame.data.rows import Rows
from datablame.models.boosters.head import LibraryBooster, overridden, unsupported
from datablame.models.capabilities.leaves import Trees
from datablame.models.family import FileFormat, ModelFile
from datablame.models.private_names import private
from datablame.numerics.arrays import Array
from datablame.numerics.kernels.additive import SHARED
from datablame.remarks import Remedy

_LOGITS_CUT_AT_ZERO = "error@0.000"
"""The `eval_metric` of an estimator made from a bare booster of logits. XGBClassifier itself cuts them at 0.5."""
_NAMES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "seed": "random_state",
    "min_split_loss": "gamma",
}
_DERIVED = {"updater_seq", "num_trees", "max_cached_hist_node", "max_row_perbatch", "debug_synchronize"}
_BINARY_VERSION = b"\x07version[#L\0\0\0\0\0\0\0\x03"
"""In UBJSON, the key and the start of its array. Three one-byte numbers follow, each behind a mark of its type."""


def _is_file(file: ModelFile) -> bool:
    return file.content.startswith(b"{") and b"learner" in file.content[:200]


def _load(file: ModelFile) -> Any:
    import xgboost

    return xgboost.Booster(model_file=bytearray(file.content))


class XGBoost(LibraryBooster):
    package = "xgboost"
    file_format = FileFormat((".json", ".ubj", ".model"), _is_file, _load)
    file_notice = (
        "An XGBoost file does not record the hyperparameters of its trees, so retraining assumes the defaults; if "
        "they were others, ",
        Remedy("hyperparameters"),
        ".",
    )
    lost_settings = ("its hyperparameters were lost with its file (", Remedy("hyperparameters"), " to give them)")
    usual_hyperparameters = (
        *("learning_rate", "n_estimators", "max_depth", "subsample", "colsample_bytree", "reg_lambda", "reg_alpha"),
        *("min_child_weight", "gamma"),
    )
    harmless_types = (
        "xgboost.core.Booster",
        *(f"xgboost.sklearn.XGB{kind}" for kind in ("Classifier", "Regressor", "RFClassifier", "RFRegressor")),
    )
    no_class_weights: ClassVar = {"scale_pos_weight": (None, 1)}
    uses_openmp = misreads_newer_files = True

    @classmethod
    def own_name(cls, hyperparameter: str) -> str:
        return _NAMES.get(hyperparameter, hyperparameter)

    @classmethod
    def version_in(cls, content: bytes) -> str | None:
        """A loaded booster reports the installed release, so only its bytes can tell. Pickles hold them as they are."""
        if (start := content.find(_BINARY_VERSION)) >= 0:
            return ".".join(map(str, content[start + len(_BINARY_VERSION) :][1:6:2]))
        with suppress(ValueError, LookupError, TypeError):  # No JSON, or not a booster's.
            return "{:d}.{:d}.{:d}".format(*json.loads(content)["version"]) if content.startswith(b"{") else None
        return None

    @classmethod
    def from_bare(cls, model: Any, hyperparameters: Mapping[str, Any]) -> Any:
        import xgboost

        if not isinstance(model, xgboost.Booster):
            return None
        learner = _learner(model)
        objective = learner["objective"]["name"]
        _refuse_unsupported(objective)
        kind = xgboost.XGBClassifier if objective.startswith(("binary", "multi")) else xgboost.XGBRegressor
        is_bare = model.attr("scikit_learn") is None  # An estimator leaves this mark on the files that it saves.
        if is_bare:
            # The estimator would stop at the best round, and the booster's own `predict` uses them all.
            model.set_attr(best_iteration=None, best_score=None)
        model.set_attr(scikit_learn=None)
        loaded = kind()
        loaded.load_model(model.save_raw())

        has_categories = "c" in (model.feature_types or ())
        recorded = dict(_settings([learner["gradient_booster"], learner["objective"]]))
        recorded |= {
            "objective": objective,
            "booster": loaded.booster,
            "n_estimators": model.num_boosted_rounds(),
            "random_state": int(learner["generic_param"]["seed"]),
            "multi_strategy": learner["learner_train_param"]["multi_strategy"],
            "enable_categorical": has_categories,
            "feature_types": model.feature_types if has_categories else None,
        }
        if loaded.booster != "gblinear":  # It follows from tree_method there.
            recorded.pop("updater")
        if learner["learner_model_param"]["boost_from_average"] == "0":
            recorded["base_score"] = np.squeeze(loaded.base_score).tolist()
        if objective == "binary:logitraw" and is_bare:
            recorded["eval_metric"] = _LOGITS_CUT_AT_ZERO
        if objective == "multi:softprob" and loaded.n_classes_ == 2:
            # It trains alike, and XGBClassifier mistakes the other for two labels.
            recorded["objective"] = "multi:softmax"
            loaded.get_booster().set_param("objective", "multi:softmax")
        overrides = {cls.own_name(name): value for name, value in hyperparameters.items()}
        estimator = kind(**overridden(recorded, overrides, loaded.get_params()))
        estimator._Booster = private(loaded, "_Booster")
        if kind is xgboost.XGBClassifier:
            estimator.n_classes_ = loaded.n_classes_
        return estimator

    def refuse_unsupported(self) -> None:
        _refuse_unsupported(str(self.estimator.objective))

    def category_positions(self) -> list[int]:
        kinds = self.estimator.get_booster().feature_types or ()
        return [position for position, kind in enumerate(kinds) if kind == "c"]

    def categories(self) -> dict[int, list[Any]]:
        """It records them from release 3.1."""
        booster, found = self.estimator.get_booster(), super().categories()
        if found and hasattr(booster, "get_categories"):
            recorded = booster.get_categories(export_to_arrow=True)
            for position, (_, values) in enumerate([] if recorded.empty() else recorded.to_arrow()):
                if position in found and values is not None:
                    found[position] = values.to_pylist()
        return found

    @property
    def wants_category_dtype(self) -> bool:
        return True

    @property
    def has_probabilities(self) -> bool:
        """Under the hinge loss, it passes its classes off as probabilities."""
        return super().has_probabilities and self.estimator.objective != "binary:hinge"

    def probabilities(self, features: Any) -> Array:
        predicted = super().probabilities(features)
        if self.estimator.objective != "binary:logitraw":
            return predicted
        return np.asarray(special.expit(predicted[:, 1:] * np.array([-1, 1], predicted.dtype)))

    def predicted_classes(self, features: Any) -> Array:
        """A bare booster of logits has none of its own, so there it is the likelier class."""
        if (self.estimator.objective, self.estimator.eval_metric) == ("binary:logitraw", _LOGITS_CUT_AT_ZERO):
            return np.asarray(self.estimator.predict(features, output_margin=True) > 0, int)
        return super().predicted_classes(features)

    def class_factors(self, labels: Array, weights: Array) -> Array:
        if len(self.estimator.classes_) > 2:
            return np.ones(len(self.estimator.classes_))
        return np.array([1.0, self.estimator.scale_pos_weight or 1.0])

    def quantile(self) -> float | None:
        if self.estimator.objective == "reg:quantileerror":
            return float(np.ravel(self.estimator.get_params().get("quantile_alpha", 0.5))[0])
        return 0.5 if self.estimator.objective == "reg:absoluteerror" else None

    def unfitted(self) -> tuple[Any, dict[str, Any]]:
        """An estimator that loaded a file leaves that file's settings in its booster, so they are taken from there."""
        from xgboost.callback import EarlyStopping

        model, copy = self.estimator, clone(self.estimator)
        learner, given = _learner(model.get_booster()), copy.get_params()
        recorded = dict(_settings(learner["objective"]))
        settings = {name: value for name, value in recorded.items() if given.get(name) is None and name != "num_class"}
        if learner["learner_model_param"]["boost_from_average"] == "1":
            settings["base_score"] = None
        if hasattr(model, "best_iteration"):
            callbacks = [callback for callback in copy.callbacks or () if not isinstance(callback, EarlyStopping)]
            settings |= {"n_estimators": self._rounds, "early_stopping_rounds": None, "callbacks": callbacks}
        elif model.n_estimators is None and not self.averages_trees:
            settings["n_estimators"] = self._rounds
        return copy.set_params(**settings), {}

    def labels_to_fit(self, classes: Array, labels: Array) -> Array:
        """It wants 0, 1, … with no gaps."""
        return np.searchsorted(np.unique(labels), labels)

    def class_weights(self, labels: Array, weights: Array) -> None:
        return None

    @property
    def has_trees(self) -> bool:
        return bool(self.estimator.booster != "gblinear")

    @property
    def averages_trees(self) -> bool:
        return type(self.estimator).__name__.startswith("XGBRF")

    def leaves(self, features: Any) -> Array:
        """What `apply` gives, which in XGBoost 3.0 refuses categories."""
        from xgboost import DMatrix

        model = self.estimator
        reading = {"missing": model.missing, "feature_types": model.feature_types, "nthread": model.n_jobs}
        matrix = DMatrix(features, enable_categorical=True, **reading)
        return np.asarray(model.get_booster().predict(matrix, pred_leaf=True, iteration_range=(0, self._rounds)))

    def tree_classes(self, tree_count: int) -> Array:
        if self.estimator.multi_strategy == "multi_output_tree":
            return np.full(tree_count, SHARED)
        side_by_side = self.estimator.num_parallel_tree or 1
        return super().tree_classes(tree_count)[np.arange(tree_count) // side_by_side]

    def trees(self, train: Rows, row: Any) -> Trees | str:
        model, output_count = self.estimator, train.target_type.output_count
        stored = json.loads(model.get_booster().save_raw("json"))["learner"]["gradient_booster"]
        count = output_count * self._rounds
        if stored["name"] != "gbtree" or np.size(self.leaves(row)) != count:
            return "it does not add one tree for each output in each round"
        used = stored["model"]["trees"][:count]
        values = [np.where(np.array(tree["left_children"]) == -1, tree["split_conditions"], 0.0) for tree in used]
        settings = {self.own_name(name): value for name, value in model.get_params().items() if value is not None}
        return Trees(
            values=values,
            start=self._start(values, row, model.predict(row, output_margin=True)),
            rate=float(settings.get("learning_rate", 0.3)),
            l2=(float(settings.get("reg_lambda", 1)),),
            l1=float(settings.get("reg_alpha", 0)),
            curvature_factor=min(output_count, 2),
        )

    @property
    def _rounds(self) -> int:
        """Those that it predicts with."""
        if hasattr(self.estimator, "best_iteration"):
            return int(self.estimator.best_iteration) + 1
        return int(self.estimator.get_booster().num_boosted_rounds())


def _refuse_unsupported(objective: str) -> None:
    if objective.startswith(("rank:", "survival:")):
        raise unsupported(objective)


def _learner(booster: Any) -> Any:
    return json.loads(booster.save_config())["learner"]


def _settings(config: Any) -> Iterator[tuple[str, Any]]:
    """Every setting in a part of a booster's configuration, under the estimator's name for it."""
    if isinstance(config, list):
        for part in config:
            yield from _settings(part)
    elif isinstance(config, dict):
        for group, part in config.items():
            if not group.endswith("_param"):
                yield from _settings(part)
                continue
            for name, text in part.items():
                if name not in _DERIVED and text not in ("", "()"):
                    yield XGBoost.own_name(name), _number_or_text(text)


def _number_or_text(text: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return value if isinstance(value, int | float) else text
