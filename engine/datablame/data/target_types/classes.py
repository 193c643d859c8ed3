"""Labels that are classes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from datablame.data.label_parsing import class_indices, find_classes
from datablame.data.predictions import Predictions
from datablame.data.target_types.protocol import EncodedColumn, LossTerm, TargetType
from datablame.errors import DataError, OptionError, choices, listing
from datablame.numerics import losses
from datablame.numerics.arrays import Array
from datablame.remarks import Remark


@dataclass(frozen=True, eq=False)
class Classes(TargetType):
    classes: Array = field()
    named_positive: int | None = None
    task = "classification"
    loss_name = "log loss"
    perfect_score = 1.0
    prediction_note = "A positive score supports the predicted class, right or wrong."

    @classmethod
    def of(cls, column: pd.Series, model_classes: Array | None) -> "Classes":
        return cls(find_classes(column.dropna(), model_classes))

    @property
    def positive(self) -> int | None:
        """Of two classes it is the second unless the first is named, as in scikit-learn."""
        if self.named_positive is None and len(self.classes) == 2:
            return 1
        return self.named_positive

    def with_positive(self, name: Any) -> "Classes":
        return replace(self, named_positive=int(self.encode([name])[0]))

    def encode_column(self, column: pd.Series, data_name: str) -> EncodedColumn:
        has_label = column.notna().to_numpy()
        labels = np.full(len(column), -1, dtype=np.intp)
        labels[has_label] = class_indices(column[has_label], self.classes)
        unknown = column[has_label & (labels < 0)]
        if unknown.empty:
            return EncodedColumn(labels, labels >= 0)
        fault = f"{listing(unknown.unique())} in the {data_name} is not among the classes {listing(self.classes)}"
        if len(unknown) == has_label.sum():
            raise DataError(f"The label {fault}; spell the labels alike in both.")
        notice = Remark.notice("label", f"Left out {len(unknown):,} rows: the label {fault}.")
        return EncodedColumn(labels, labels >= 0, [notice])

    def encode(self, values: Sequence[Any]) -> Array:
        column = pd.Series(values, dtype=object)
        can_name_a_class = column.notna() & column.map(pd.api.types.is_hashable).astype(bool)
        labels = class_indices(column.where(can_name_a_class, "nothing"), self.classes)
        if (labels < 0).any():
            unknown = column[labels < 0].iloc[0]
            raise OptionError(f"There is no class {unknown!r}; {choices(unknown, self.classes)}")
        return labels

    def decode(self, labels: Array) -> Array:
        return np.asarray(self.classes[labels])

    def is_determined_by(self, labels: Array, feature_ranks: Array) -> bool:
        ordered = labels[np.argsort(feature_ranks, kind="stable")]
        changes = np.count_nonzero(np.diff(ordered))
        counts = np.unique(labels, return_counts=True)[1]
        changes_by_chance = len(labels) - counts @ counts / len(labels)
        unavoidable = len(counts) - 1
        if feature_ranks.max() < changes_by_chance / 10:
            # Even a perfect leak changes label wherever one of its few values ends.
            unavoidable = max(unavoidable, int(feature_ranks.max()) + 1)
        has_enough_rows = changes_by_chance >= max(15, 4 * len(counts))
        return bool(has_enough_rows and changes - unavoidable <= 0.02 * changes_by_chance)

    def label_warnings(self, labels: Array) -> list[Remark]:
        """Among well-filled classes, one with a single row is more often a slip than a class."""
        counts = np.bincount(labels, minlength=len(self.classes))
        singletons = self.classes[counts == 1].tolist()
        if not singletons or np.median(counts) < 10:
            return []
        fact = f"Only one row has the label {listing(singletons, 3)}"
        return [Remark.notice("label", f"{fact}; check that it is a class and not a slip.")]

    def strata(self, labels: Array) -> Array:
        return labels

    def can_fit(self, labels: Array) -> bool:
        return len(np.unique(labels)) >= 2

    def seen_classes(self, labels: Array) -> Array | None:
        return np.unique(labels)

    def for_estimator(self, labels: Array) -> Array:
        """scikit-learn takes floats for a numeric label, so whatever is not a whole number goes as text."""
        names = self.decode(labels)
        return names if names.dtype.kind in "biu" else names.astype(str).astype(object)

    def standardisation(self, labels: Array) -> tuple[float, float] | None:
        return None

    def constant_scores(self, labels: Array, weights: Array) -> Array:
        log_shares = np.log(np.bincount(labels, weights, len(self.classes)) / weights.sum())
        return np.asarray(np.diff(log_shares) if self.output_count == 1 else log_shares)

    def outputs_from_scores(self, scores: Array) -> Array:
        if scores.shape[1] == 1:
            scores = np.c_[np.zeros_like(scores), scores]
        return losses.softmax(scores)

    def likelihood_derivatives(self, scores: Array, labels: Array) -> tuple[Array, Array]:
        if scores.shape[1] == 1:
            probabilities, is_label = special.expit(scores), labels[:, None] == 1
        else:
            probabilities, is_label = losses.softmax(scores), labels[:, None] == np.arange(scores.shape[1])
        return probabilities - is_label, probabilities * (1 - probabilities)

    @property
    def loss(self) -> losses.Loss:
        return losses.LOGISTIC if len(self.classes) == 2 else losses.Softmax()

    @property
    def output_count(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    def baseline(self, train_labels: Array, train_weights: Array, labels: Array) -> Predictions:
        frequencies = np.bincount(train_labels, train_weights, len(self.classes)) / train_weights.sum()
        probabilities = np.tile(frequencies, (len(labels), 1))
        return Predictions(probabilities.argmax(axis=1), losses.log_loss(probabilities, labels), probabilities)

    def errors(self, labels: Array, predictions: Predictions) -> Array:
        return np.asarray(predictions.values != labels, float)

    def toward_label(self, labels: Array, loss_gradient: Array) -> Array:
        if loss_gradient.shape[1] == 1:
            return np.asarray(2.0 * labels - 1)[:, None]
        return np.asarray(np.eye(loss_gradient.shape[1])[labels])

    def prediction_gradient(self, predictions: Predictions) -> Array:
        """Of the log probability of the predicted class."""
        return np.asarray(np.eye(len(self.classes))[predictions.values] / self._probabilities(predictions))

    def as_losses(self, gradient: Array, predictions: Predictions, largest_step: float) -> list[LossTerm]:
        """A probability moves by dp = −p · d(log loss), and a row's probabilities move by 0 in all."""
        chances, shifted = self._probabilities(predictions), gradient - gradient.min(axis=1, keepdims=True)
        return min(LossTerm.of_classes(shifted * chances, 0), LossTerm.of_classes(gradient * chances), key=len)

    def _probabilities(self, predictions: Predictions) -> Array:
        """Above 0. A model with none has its own loss for each class, which then counts in full."""
        if predictions.probabilities is None:
            return np.ones((len(predictions.values), len(self.classes)))
        return np.maximum(predictions.probabilities, np.finfo(float).eps)
