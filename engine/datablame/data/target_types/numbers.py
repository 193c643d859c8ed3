"""Labels that are numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from datablame.data.label_parsing import as_numbers
from datablame.data.predictions import Predictions
from datablame.data.target_types.protocol import EncodedColumn, LossTerm, TargetType
from datablame.errors import OptionError
from datablame.numerics import losses
from datablame.numerics.arrays import Array
from datablame.remarks import Remedy


@dataclass(frozen=True)
class Numbers(TargetType):
    task = "regression"
    loss_name = "squared error"
    loss = losses.SquaredError()
    output_count = 1
    prediction_note = "A positive score raises the prediction."

    def with_positive(self, name: Any) -> "Numbers":
        raise OptionError(
            "The label is a number, so it has no positive class; leave positive out, or ", Remedy("task"), "."
        )

    def encode_column(self, column: pd.Series, data_name: str) -> EncodedColumn:
        labels = as_numbers(column, data_name)
        return EncodedColumn(labels, ~np.isnan(labels))

    def encode(self, values: Sequence[Any]) -> Array:
        column = pd.Series(values, dtype=object)
        labels = np.asarray(pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan))
        if not np.isfinite(labels).all():
            invalid = column[~np.isfinite(labels)].iloc[0]
            raise OptionError(f"The new label {invalid!r} is not a finite number; give one.")
        return labels

    def as_cells(self, labels: Array) -> list[Any]:
        return [int(value) if value % 1 == 0 and abs(value) < 1e15 else value for value in labels.tolist()]

    def is_determined_by(self, labels: Array, feature_ranks: Array) -> bool:
        label_ranks = pd.Series(labels[np.argsort(feature_ranks, kind="stable")]).rank().to_numpy()
        if label_ranks.var() == 0:
            return False
        # Even in perfect order, neighbouring ranks differ by 1.
        return bool(np.mean(np.diff(label_ranks) ** 2) < 1.5 + 0.002 * label_ranks.var())

    def can_fit(self, labels: Array) -> bool:
        return len(labels) >= 2

    def for_estimator(self, labels: Array) -> Array:
        return labels

    def standardisation(self, labels: Array) -> tuple[float, float] | None:
        return float(labels.mean()), float(labels.std()) or 1.0

    def constant_scores(self, labels: Array, weights: Array) -> Array:
        return np.array([np.average(labels, weights=weights)])

    def outputs_from_scores(self, scores: Array) -> Array:
        return scores[:, 0]

    def likelihood_derivatives(self, scores: Array, labels: Array) -> tuple[Array, Array]:
        """Of half the squared error."""
        return scores - labels[:, None], np.ones_like(scores)

    def baseline(self, train_labels: Array, train_weights: Array, labels: Array) -> Predictions:
        mean = np.full(len(labels), np.average(train_labels, weights=train_weights))
        return Predictions(mean, (mean - labels) ** 2)

    def residuals(self, labels: Array, predictions: Predictions) -> Array:
        return np.asarray(labels - predictions.values)

    def toward_label(self, labels: Array, loss_gradient: Array) -> Array:
        return np.where(loss_gradient > 0, -1.0, 1.0)

    def prediction_gradient(self, predictions: Predictions) -> Array:
        return np.ones(len(predictions.values))

    def as_losses(self, gradient: Array, predictions: Predictions, largest_step: float) -> list[LossTerm]:
        """For a prediction f, the squared errors against p + L and p − L differ by exactly −4L (f − p)."""
        steps, factor = np.where(gradient < 0, -largest_step, largest_step), 1 / (4 * largest_step)
        return [
            LossTerm(predictions.values + steps, np.abs(gradient), factor),
            LossTerm(predictions.values - steps, np.abs(gradient), -factor),
        ]
