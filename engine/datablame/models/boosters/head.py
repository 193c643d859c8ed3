"""The questions that datablame asks of a model's last estimator, with the answers of scikit-learn's conventions.

Each boosting library overrides those that it answers otherwise.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import sklearn
from sklearn import ensemble, linear_model, svm
from sklearn.base import clone
from sklearn.utils.class_weight import compute_class_weight

from datablame.data.rows import Rows
from datablame.errors import ModelError, OptionError, choices, first_line
from datablame.models.capabilities.leaves import Trees
from datablame.models.family import FileFormat
from datablame.numerics.arrays import Array
from datablame.numerics.kernels.additive import SHARED
from datablame.remarks import Part

_BALANCED_BY_WEIGHT_SINCE = {
    linear_model.LogisticRegression: (1, 7),
    svm.LinearSVC: (1, 7),
    ensemble.RandomForestClassifier: (1, 9),
    ensemble.ExtraTreesClassifier: (1, 9),
}
"""The release of scikit-learn from which "balanced" counts sample weights, and not rows."""
_SKLEARN = tuple(map(int, sklearn.__version__.split(".")[:2]))
_BALANCED_BY_WEIGHT = tuple(kind for kind, since in _BALANCED_BY_WEIGHT_SINCE.items() if since <= _SKLEARN)


def classes_of(estimator: Any) -> Any:
    """A classifier's `classes_`, else None. Some regressors have an empty array there."""
    classes = getattr(estimator, "classes_", None)
    return classes if classes is not None and len(classes) else None


@dataclass(frozen=True, eq=False)
class Head:
    estimator: Any

    has_default_seed: ClassVar[bool] = False
    """Whether it trains the same way every time even without a seed."""
    takes_categories_as_text: ClassVar[bool] = False
    no_class_weights: ClassVar[Mapping[str, tuple[Any, ...]]] = {"class_weight": (None,)}
    """The settings that weigh classes, each with the values that weigh none."""
    lost_settings: ClassVar[tuple[Part, ...]] = ()
    """A clause on why its settings may not be those that it was fitted with."""

    def refuse_unsupported(self) -> None:
        """Raises a `ModelError` if it does not predict one class or one number for each row."""

    # What it takes and gives.

    def column_names(self) -> list[str] | None:
        names = getattr(self.estimator, "feature_names_in_", None)
        return None if names is None else [str(name) for name in names]

    def category_positions(self) -> list[int]:
        """The positions of the features that it treats as categories."""
        return []

    def categories(self) -> dict[int, list[Any]]:
        """By feature position, the categories that it was fitted on, in its order. Empty where it records none."""
        return {position: [] for position in self.category_positions()}

    @property
    def wants_category_dtype(self) -> bool:
        return False

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def probabilities(self, features: Any) -> Array:
        """(rows, its classes), in its own precision."""
        return np.asarray(self.estimator.predict_proba(features))

    def predicted_classes(self, features: Any) -> Array:
        return np.ravel(self.estimator.predict(features))

    # What it was trained to minimise.

    @property
    def weighs_classes(self) -> bool:
        settings = self.estimator.get_params(deep=False)
        given = [(settings.get(name), neutral) for name, neutral in self.no_class_weights.items()]
        return any(np.ndim(value) > 0 or value not in neutral for value, neutral in given)

    def class_weights(self, labels: Array, weights: Array) -> Array | None:
        """(classes,) as they came out on these training rows. None if it has none that `class_settings` can hold."""
        setting, classes = getattr(self.estimator, "class_weight", None), classes_of(self.estimator)
        if isinstance(setting, dict):
            return np.array([setting.get(key, 1.0) for key in self._class_keys(classes)], dtype=float)
        if setting != "balanced":
            return None
        return _balanced(len(classes), labels, weights if isinstance(self.estimator, _BALANCED_BY_WEIGHT) else None)

    def class_factors(self, labels: Array, weights: Array) -> Array:
        """(classes,): all that its objective multiplies a row's weight by, `class_weights` included."""
        class_count = len(self.estimator.classes_)
        if getattr(self.estimator, "class_weight", None) == "balanced_subsample":
            return _balanced(class_count, labels, None)
        by_class = self.class_weights(labels, weights)
        return np.ones(class_count) if by_class is None else by_class

    def quantile(self) -> float | None:
        """The quantile that a boosted regressor was trained for, which is 0.5 for the absolute error."""
        return None

    # Fitting it again. All but the first are asked of the unfitted copy.

    def unfitted(self) -> tuple[Any, dict[str, Any]]:
        """A copy that repeats its training with no validation set, and the arguments that its `fit` needs."""
        try:
            return clone(self.estimator), {}
        except RuntimeError as error:
            raise ModelError(
                f"scikit-learn cannot copy the {type(self.estimator).__name__} to fit it again ({first_line(error)}); "
                "give the model without its wrapper, or in a plain Pipeline."
            ) from error

    def unlisted_seeds(self) -> list[str]:
        """The seeds that it takes and that `get_params` leaves out."""
        return []

    def labels_to_fit(self, classes: Array, labels: Array) -> Array:
        """From positions among the model's classes to what `fit` takes."""
        return np.asarray((classes.astype(object) if classes.dtype.kind == "U" else classes)[labels])

    def class_settings(self, classes: Array, weights: Array | None) -> dict[str, Any]:
        """For a fit on rows of just these classes. `weights` replace those that it would choose itself."""
        return {} if weights is None else {"class_weight": dict(zip(self._class_keys(classes), weights, strict=True))}

    def _class_keys(self, classes: Array) -> list[Any]:
        """What `class_weight` calls these classes."""
        return list(np.asarray(classes).tolist())


class Booster(Head):
    """Boosted trees."""

    @property
    def has_trees(self) -> bool:
        return True

    @property
    def averages_trees(self) -> bool:
        """Whether each tree predicts the label by itself, as in a forest, and does not correct the ones before it."""
        return False

    def leaves(self, features: Any) -> Array:
        """Each row's leaf in the trees that it predicts with, as an array that reshapes to (rows, trees)."""
        raise NotImplementedError

    def tree_classes(self, tree_count: int) -> Array:
        """For each tree, the position of the class whose logit it adds to, or `SHARED`."""
        class_count = len(getattr(self.estimator, "classes_", ()))
        return np.arange(tree_count) % class_count if class_count > 2 else np.full(tree_count, SHARED)

    def training_weights(self, train: Rows) -> Array:
        """Each row's weight in its objective, (rows,)."""
        if classes_of(self.estimator) is None:
            return train.weights
        return np.asarray(train.weights * self.class_factors(train.labels, train.weights)[train.labels])

    def trees(self, train: Rows, row: Any) -> Trees | str:
        """Its leaves' values, or why they follow no rule that can be replayed.

        `train` has the labels and the weights as it saw them, and `row` is any one row of the features that it takes.
        """
        raise NotImplementedError

    def _start(self, values: list[Array], row: Any, raw_scores: Array) -> Array:
        """What is left of one row's raw scores without its leaves."""
        leaves = np.ravel(self.leaves(row)).astype(np.intp)
        reached = [tree[leaf] for tree, leaf in zip(values, leaves, strict=True)]
        return np.asarray(np.ravel(raw_scores) - np.reshape(reached, (-1, np.size(raw_scores))).sum(axis=0))


class LibraryBooster(Booster):
    """Those of a library of its own, which has its own files and is imported only for a model that needs it."""

    has_default_seed = True

    package: ClassVar[str]
    file_format: ClassVar[FileFormat]
    file_notice: ClassVar[tuple[Part, ...]] = ()
    """What its files do not record."""
    usual_hyperparameters: ClassVar[tuple[str, ...]]
    harmless_types: ClassVar[tuple[str, ...]] = ()
    """Its classes that a skops file may hold without trust."""
    uses_openmp: ClassVar[bool] = False
    misreads_newer_files: ClassVar[bool] = False
    """Whether it loads those of a later release without complaint, and predicts wrongly."""

    @classmethod
    def from_bare(cls, model: Any, hyperparameters: Mapping[str, Any]) -> Any:
        """The scikit-learn estimator that would have made this object of the library, or None if it is one already."""
        raise NotImplementedError

    @classmethod
    def version_in(cls, content: bytes) -> str | None:
        """The release that saved a file, for a library that `misreads_newer_files`."""
        return None

    @classmethod
    def use_one_thread(cls) -> None:
        """For a library that would start threads whatever OpenMP's own limit is."""

    def outside_setting(self) -> str | None:
        """A setting with which retraining would read or write files, or open connections."""
        return None

    def hyperparameters(self) -> dict[str, Any]:
        """Those that retraining uses and that do not decide its predictions."""
        fixed = {"objective", "base_score", "booster", "missing", "num_class", "enable_categorical"}
        return {name: value for name, value in self.estimator.get_params().items() if name not in fixed}

    def set_hyperparameters(self, values: Mapping[str, Any]) -> None:
        """Changes retraining, and not its trees. Raises a `ValueError` for values that the library refuses."""
        self.estimator.set_params(**values)

    @classmethod
    def own_name(cls, hyperparameter: str) -> str:
        """Of the names that the library takes for it, the one in `hyperparameters`."""
        return hyperparameter


def overridden(recorded: dict[str, Any], overrides: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    allowed = {*recorded, *known}
    if unknown := sorted(overrides.keys() - allowed):
        raise OptionError(f"There is no hyperparameter {unknown[0]!r}; {choices(unknown[0], sorted(allowed))}")
    return {**recorded, **overrides}


def unsupported(objective: str) -> ModelError:
    return ModelError(
        f"The objective {objective} scores rows only against each other or against censored times, or predicts "
        "several labels; give a booster that predicts one class or one number."
    )


def _balanced(class_count: int, labels: Array, weights: Array | None) -> Array:
    seen_classes, balanced = np.unique(labels), np.ones(class_count)
    counted = {} if weights is None else {"sample_weight": weights}
    balanced[seen_classes] = compute_class_weight("balanced", classes=seen_classes, y=labels, **counted)
    return balanced
