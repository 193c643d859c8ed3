"""What a reader of one kind of model is handed, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.feature_selection import RFE
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.utils import check_array

from datablame.models.boosters.head import classes_of
from datablame.models.boosters.registry import head_of
from datablame.models.pipeline.parts import take_apart
from datablame.numerics.arrays import Array
from datablame.numerics.kernels.machine import Fits, Machine

Reading = Mapping[str, Array]
"""The arrays that are kept of one fit. They always include `outputs`, (all rows, outputs)."""


@dataclass(frozen=True, eq=False)
class FittedHead:
    """An estimator, with the training rows and then the test rows in the form that it takes."""

    estimator: Any
    features: Any
    fitted_on: Array
    """A mask of the training rows that it was fitted on."""
    class_positions: Array
    """Where its classes stand among the study's. For numbers, the one output."""
    output_count: int
    transform_output: str
    _kept: list[Array] = field(default_factory=list, init=False)

    def kernel_features(self, compute: Callable[[], Array]) -> Array:
        """Kept, since every question and each group of refits builds its machine on them."""
        if not self._kept:
            self._kept.append(compute())
        return self._kept[0]

    def outputs(self) -> Array:
        """Its numbers or probabilities, (all rows, outputs). Margins and bare classes stand in for probabilities."""
        estimator = self.estimator
        if classes_of(estimator) is None:
            numbers = np.asarray(estimator.predict(self.features), float).reshape(-1, 1)
            return np.where(np.isnan(numbers), np.nanmean(numbers), numbers)  # As with no neighbour within a radius.
        if hasattr(estimator, "predict_proba"):
            probabilities = head_of(estimator).probabilities(self.features)
        elif hasattr(estimator, "decision_function") and getattr(estimator, "decision_function_shape", "ovr") == "ovr":
            probabilities = special.softmax(self.margins(), axis=1)
        else:
            predicted = pd.Index(estimator.classes_).get_indexer(np.ravel(estimator.predict(self.features)))
            probabilities = np.eye(len(self.class_positions))[predicted]
        return self.in_all_classes(probabilities, absent=0.0)

    def margins(self) -> Array:
        """Its decision function, with one column for each of its classes."""
        margins = np.asarray(self.estimator.decision_function(self.features))
        return np.c_[-margins, margins] if margins.ndim == 1 else margins

    def in_all_classes(self, by_class: Array, absent: float) -> Array:
        widened = np.full((len(by_class), self.output_count), absent, np.result_type(by_class, np.float32))
        widened[:, self.class_positions] = by_class
        return widened

    def member(self, estimator: Any, features: Any = None) -> "FittedHead":
        """An estimator within this one, out of its own pipeline or search. It takes `features`, or the same."""
        features = self.features if features is None else features
        parts = replace(take_apart(estimator), transform_output=self.transform_output)
        if parts.label_transform is not None:  # Its head's outputs would be in other units.
            return replace(self, estimator=estimator, features=features)
        return replace(self, estimator=parts.head, features=parts.transform(features))

    def unwrapped(self) -> list["FittedHead"]:
        """The models within a threshold, a calibration, a bag or one-vs-rest. Any other model is its own only one."""
        estimator = self.estimator
        if isinstance(estimator, FixedThresholdClassifier | TunedThresholdClassifierCV | SelfTrainingClassifier):
            members = [self.member(getattr(estimator, "estimator_", estimator.estimator))]
        elif isinstance(estimator, CalibratedClassifierCV):
            members = [self.member(fold.estimator) for fold in estimator.calibrated_classifiers_]
        elif isinstance(estimator, OneVsRestClassifier):
            members = [self.member(one) for one in estimator.estimators_ if classes_of(one) is not None]
        elif isinstance(estimator, RFE):
            members = [self.member(estimator.estimator_, estimator.transform(self.features))]
        elif isinstance(estimator, BaggingClassifier | BaggingRegressor):
            matrix = check_array(self.features, accept_sparse="csr", dtype=None, ensure_all_finite=False)
            bagged = zip(estimator.estimators_, estimator.estimators_features_, strict=True)
            members = [self.member(one, matrix[:, columns]) for one, columns in bagged]
        else:
            return [self]
        return [inner for member in members for inner in member.unwrapped()]


class KernelReader(ABC):
    """Its three attributes are those of a `Kernel`."""

    name: str
    tree_count = 0
    gains_from_refits = True

    def read(self, head: FittedHead) -> dict[str, Array]:
        """The `Reading` of the model, or of a refit of it."""
        return {"outputs": head.outputs()}

    @abstractmethod
    def machine(self, head: FittedHead, fits: Fits, readings: Sequence[Reading]) -> Machine:
        """The machine of the fits that gave these readings. `head` is the model itself."""


def with_prefix(reading: Reading, prefix: str) -> Reading:
    """One of several readings that are kept as one, each under a prefix."""
    return {name.removeprefix(prefix): array for name, array in reading.items() if name.startswith(prefix)}
