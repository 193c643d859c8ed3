"""What a kind of label has to answer, so that other code need not ask which kind it has.

`labels` are always in the encoded form that rows hold: class indices, floats, or texts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
import pandas as pd

from datablame.data.predictions import Predictions
from datablame.numerics.arrays import Array
from datablame.numerics.losses import Loss
from datablame.remarks import Remark

TaskName = Literal["classification", "regression", "generation"]


@dataclass(frozen=True, eq=False)
class EncodedColumn:
    labels: Array
    is_usable: Array
    """False where a row has no label that can be used."""
    notices: list[Remark] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class LossTerm:
    """The usual loss against made-up labels, times a weight for each row and one factor for all."""

    labels: Array
    weights: Array
    """Never negative."""
    factor: float = 1.0

    @classmethod
    def of_classes(cls, weights: Array, negligible: float = 0.01) -> list["LossTerm"]:
        """From a weight of either sign for each row's loss in each class. Each term costs a whole ranking.

        So the rows' smallest weights are left out, up to a `negligible` share of all. At 30 to 200 classes, the scores
        for accuracy, F1 and AUC then correlate with those of all the terms at over 0.999.
        """
        rows, terms = np.arange(len(weights)), []
        for factor in (1.0, -1.0):
            of_sign = np.maximum(factor * weights, 0)
            ranked = np.argsort(-of_sign, axis=1, kind="stable").T
            rests = np.cumsum(of_sign[rows, ranked].sum(axis=1)[::-1])[::-1]
            terms += [cls(labels, of_sign[rows, labels], factor) for labels in ranked[rests > negligible * rests[0]]]
        return terms


class TargetType(Protocol):
    """A method with a body serves every kind of label that has no classes."""

    classes: Array = np.array([])
    """The labels in the user's spelling and the model's order."""
    task: ClassVar[TaskName]
    loss_name: ClassVar[str]
    """The usual loss."""
    perfect_score: ClassVar[float] = 0.0
    """Data-OOB's value is this minus the error."""
    prediction_note: ClassVar[str] = ""
    """What a positive score means for the quantity behind `prediction_gradient`."""

    @classmethod
    def of(cls, column: pd.Series, model_classes: Array | None) -> "TargetType":
        """From the training labels, and the model's classes if it has any."""
        return cls()

    @property
    def positive(self) -> int | None:
        """The index of the class that metrics such as precision are about, if there is one."""
        return None

    def with_positive(self, name: Any) -> "TargetType":
        """With that class as the positive one. A name that is none raises an `OptionError`."""

    # Reading and showing labels.

    def encode_column(self, column: pd.Series, data_name: str) -> EncodedColumn:
        """A table's labels. `data_name` names the table in messages."""

    def encode(self, values: Sequence[Any]) -> Array:
        """Labels that a user typed. One that is not valid raises an `OptionError`."""

    def decode(self, labels: Array) -> Array:
        """The labels as the user spells them."""
        return labels

    def as_cells(self, labels: Array) -> list[Any]:
        """The same as plain Python values, for a file."""
        return list(self.decode(labels).tolist())

    # Faults of the data.

    def is_determined_by(self, labels: Array, feature_ranks: Array) -> bool:
        """Whether rows that are neighbours in one feature nearly always agree in their labels.

        `feature_ranks` numbers the feature's distinct values in order. The rows come in random order.
        """

    def label_warnings(self, labels: Array) -> list[Remark]:
        """A sentence for each thing about the labels themselves that looks like a slip."""
        return []

    # Splitting rows.

    def strata(self, labels: Array) -> Array:
        """For each row, a number from 0. A split deals strata out evenly, and a model knows only those that it saw."""
        return np.zeros(len(labels), np.intp)

    def can_fit(self, labels: Array) -> bool:
        """Whether a model can be trained on rows with these labels."""

    # Fitting models.

    def seen_classes(self, labels: Array) -> Array | None:
        """The indices of the classes that a model fitted on these labels knows."""
        return None

    def for_estimator(self, labels: Array) -> Array:
        """The labels as a new scikit-learn estimator is given them."""

    def standardisation(self, labels: Array) -> tuple[float, float] | None:
        """The mean and the scale that bring the labels to unit size, or None where labels have no size."""

    def constant_scores(self, labels: Array, weights: Array) -> Array:
        """The raw scores of the best constant answer, (`output_count`,)."""

    def outputs_from_scores(self, scores: Array) -> Array:
        """From raw scores (rows, outputs) to probabilities (rows, classes), or to numbers (rows,)."""

    def likelihood_derivatives(self, scores: Array, labels: Array) -> tuple[Array, Array]:
        """The first and second derivative in each raw score of the negative log likelihood, both (rows, outputs)."""

    # Losses and predictions.

    @property
    def loss(self) -> Loss:
        """The usual loss, as a function of a linear model's outputs."""

    @property
    def output_count(self) -> int:
        """How many outputs that linear model has."""

    def baseline(self, train_labels: Array, train_weights: Array, labels: Array) -> Predictions:
        """The predictions, for rows with `labels`, of the best constant answer to the training rows."""

    def errors(self, labels: Array, predictions: Predictions) -> Array:
        """How wrong each prediction is: 0 or 1 for a class, and otherwise its loss."""
        return predictions.losses

    def residuals(self, labels: Array, predictions: Predictions) -> Array:
        """A residual for each row, whose square is its usual loss."""
        return np.asarray(np.sqrt(predictions.losses))

    def toward_label(self, labels: Array, loss_gradient: Array) -> Array:
        """For each row, the unit direction in the outputs that favours its label: (rows, outputs)."""

    # Every estimator explains a loss, so anything else that is to be explained is put as a sum of losses.

    def prediction_gradient(self, predictions: Predictions) -> Array:
        """The derivative in `predictions.outputs` of each row's prediction, as a quantity that rows can raise."""

    def as_losses(self, gradient: Array, predictions: Predictions, largest_step: float) -> list[LossTerm]:
        """Losses whose sum falls as a quantity with this derivative in `predictions.outputs` rises.

        A made-up number lies at most `largest_step` from the prediction.
        """
