"""LightGBM: its estimators, its bare boosters and its text files."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.preprocessing import LabelEncoder

from datablame.data.rows import Rows
from datablame.errors import ModelError
from datablame.models.boosters.head import LibraryBooster, overridden, unsupported
from datablame.models.capabilities.leaves import Trees
from datablame.models.family import FileFormat, ModelFile
from datablame.models.private_names import private
from datablame.numerics.arrays import Array
from datablame.remarks import Remedy

_OUTSIDE = re.compile(r"(?i)file|forced|machine|^(fs|mlist|nodes|workers)$|[\s=]")
"""Names of settings that could make it read or write a file, or open a connection."""
_INCIDENTAL = re.compile(
    r"data|valid|config|header|metric|eval_at|verbosity|tree_learner|device_type|num_threads|time_out|local_listen_port"
    r"|\w*gpu\w*|\w+_(column|model|result)|convert_model\w*|categorical_feature|early_stopping_\w+|num_iterations"
)
"""The settings of a file that say where and how long it was trained, and not how."""
_RANKING = ("lambdarank", "rank_xendcg", "xendcg", "xe_ndcg", "xe_ndcg_mart", "xendcg_mart")
_ABSOLUTE_ERROR = ("regression_l1", "l1", "mean_absolute_error", "mae")


def _is_file(file: ModelFile) -> bool:
    return file.content.startswith((b"tree\n", b"tree\r\n"))


def _load(file: ModelFile) -> Any:
    import lightgbm

    return lightgbm.Booster(model_str=file.content.decode().replace("\r\n", "\n"))


class LightGBM(LibraryBooster):
    package = "lightgbm"
    file_format = FileFormat((".txt",), _is_file, _load)
    file_notice = ("A LightGBM file does not record class_weight; if it had one, ", Remedy("hyperparameters"), ".")
    usual_hyperparameters = (
        *("learning_rate", "n_estimators", "max_depth", "subsample", "colsample_bytree", "reg_lambda", "reg_alpha"),
        *("num_leaves", "min_child_samples", "class_weight"),
    )
    harmless_types = ("lightgbm.basic.Booster", "lightgbm.sklearn.LGBMClassifier", "lightgbm.sklearn.LGBMRegressor")
    no_class_weights: ClassVar = {"class_weight": (None,), "scale_pos_weight": (None, 1), "is_unbalance": (None, False)}
    uses_openmp = True

    @classmethod
    def use_one_thread(cls) -> None:
        """The only limit that outranks a model's own `n_jobs`."""
        import lightgbm

        private(lightgbm.basic, "_LIB").LGBM_SetMaxThreads(1)

    @classmethod
    def from_bare(cls, model: Any, hyperparameters: Mapping[str, Any]) -> Any:
        import lightgbm

        if not isinstance(model, lightgbm.Booster):
            return None
        booster = lightgbm.Booster(model_str=model.model_to_string())  # This fills in every setting.
        stored = _settings(booster)
        if "objective" not in stored:
            raise ModelError("The LightGBM model does not record its settings; save it again with a newer LightGBM.")
        classes = np.arange(2 if stored["objective"] == "binary" else stored["num_class"])
        kind = lightgbm.LGBMClassifier if len(classes) > 1 else lightgbm.LGBMRegressor
        arguments = kind().get_params()

        def renamed(settings: Mapping[str, Any]) -> dict[str, Any]:
            """Under the estimator's name for each, or else the file's."""
            names = {alias: name for name in (*stored, *arguments) for alias in _aliases(name)}
            return {names.get(name, name): value for name, value in settings.items()}

        recorded = renamed({name: value for name, value in stored.items() if _shapes_training(name, value)})
        recorded["n_estimators"] = booster.current_iteration()
        if len(classes) != 2 or stored["objective"] == "binary":  # The estimator counts the classes itself.
            del recorded["num_class"]
        estimator = kind(**overridden(recorded, renamed(hyperparameters), arguments))
        estimator._Booster, estimator._objective, estimator._best_iteration = booster, stored["objective"], 0
        estimator._n_features = estimator._n_features_in = booster.num_feature()
        estimator.fitted_ = estimator._fitted_with_feature_names = True
        if len(classes) > 1:
            estimator._le, estimator._classes, estimator._n_classes = LabelEncoder().fit(classes), classes, len(classes)
        return estimator

    def outside_setting(self) -> str | None:
        settings = self.estimator.get_params() if hasattr(self.estimator, "get_params") else {}
        return next((str(name) for name, value in settings.items() if value and _OUTSIDE.search(name)), None)

    def refuse_unsupported(self) -> None:
        if self.estimator.objective_ in _RANKING:
            raise unsupported(self.estimator.objective_)

    def column_names(self) -> list[str] | None:
        """LightGBM 4.7 hides `feature_names_in_` on a model that 4.6 saved. It makes up names for an array."""
        names = getattr(self.estimator, "feature_name_", None)
        return None if names is None or names[0] == "Column_0" else [str(name) for name in names]

    def category_positions(self) -> list[int]:
        settings = _settings(self.estimator.booster_)
        return list(map(int, settings.get("categorical_column") or settings.get("categorical_feature") or ()))

    def categories(self) -> dict[int, list[Any]]:
        """It lists those of each column of the category dtype, but not which columns those were."""
        positions, listed = sorted(self.category_positions()), self.estimator.booster_.pandas_categorical or []
        return dict(zip(positions, listed, strict=True)) if len(positions) == len(listed) else super().categories()

    @property
    def wants_category_dtype(self) -> bool:
        return bool(self.estimator.booster_.pandas_categorical)

    def class_factors(self, labels: Array, weights: Array) -> Array:
        factors, settings = super().class_factors(labels, weights), self.estimator.get_params()
        if len(factors) > 2:
            return factors
        if settings.get("is_unbalance"):
            counts = np.bincount(labels, minlength=2).clip(1)
            factors = factors * counts.max() / counts
        return np.asarray(factors * [1, settings.get("scale_pos_weight") or 1])

    def quantile(self) -> float | None:
        if self.estimator.objective_ == "quantile":
            return float(self.estimator.get_params().get("alpha", 0.9))
        return 0.5 if self.estimator.objective_ in _ABSOLUTE_ERROR else None

    def unfitted(self) -> tuple[Any, dict[str, Any]]:
        """An alias outranks the argument of the same meaning, so a setting is replaced under all of its names."""
        model = self.estimator
        replaced = {"verbose": -1} | ({"n_estimators": model.best_iteration_} if model.best_iteration_ else {})
        dropped = _aliases("early_stopping_round", *replaced)
        kept = {name: value for name, value in model.get_params().items() if name not in dropped}
        return type(model)(**kept | replaced), {"categorical_feature": self.category_positions() or "auto"}

    @property
    def averages_trees(self) -> bool:
        boosting = _settings(self.estimator.booster_).get("boosting", self.estimator.boosting_type)
        return boosting in ("rf", "random_forest")

    def leaves(self, features: Any) -> Array:
        return np.asarray(self.estimator.predict(features, pred_leaf=True))

    def trees(self, train: Rows, row: Any) -> Trees:
        text, output_count = self.estimator.booster_.model_to_string(), train.target_type.output_count
        settings = dict(re.findall(r"^\[(\w+): (.*)\]$", text, re.MULTILINE))
        values = [np.array(line.split(), float) for line in re.findall(r"^leaf_value=(.*)$", text, re.MULTILINE)]
        # It adds its start to the first round's leaves, and takes it before it weighs up the positive class.
        start = np.zeros(output_count)
        if settings["boost_from_average"] == "1":
            is_reweighted = settings["is_unbalance"] == "1" or settings["scale_pos_weight"] != "1"
            weights = np.ones(len(train)) if is_reweighted else train.weights
            start = train.target_type.constant_scores(train.labels, weights)
        for output in range(output_count):
            values[output] -= start[output]
        l2 = float(settings["lambda_l2"])
        return Trees(
            values=values,
            start=start,
            rate=float(settings["learning_rate"]),
            l2=(l2, l2 + float(settings["cat_l2"])) if self.category_positions() else (l2,),
            l1=float(settings["lambda_l1"]),
            curvature_factor=output_count / max(output_count - 1, 1),
        )


def _settings(booster: Any) -> dict[str, Any]:
    """LightGBM 4.6 leaves `params` empty in a booster that was copied or read from a text."""
    return dict(booster.params or private(booster, "_get_loaded_param")())


def _aliases(*names: str) -> set[str]:
    """Every name that LightGBM takes for these settings."""
    import lightgbm

    return set(private(lightgbm.basic, "_ConfigAliases").get_by_alias(*names))


def _shapes_training(name: str, value: Any) -> bool:
    """A file is not trusted, so nothing that could name another file or a machine is taken from it."""
    hides_another_setting = isinstance(value, str) and re.search(r"[\s=]", value)
    return not (_INCIDENTAL.fullmatch(name) or _OUTSIDE.search(name) or hides_another_setting)
