"""A fitted head's predictions and losses, in the label's own units and with the study's classes.

A scorer is chosen once from the user's model, and then scores that model and all its refits alike.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import ModelError
from datablame.models.boosters.head import classes_of
from datablame.models.pipeline import classifier_scorer, regressor_scorer
from datablame.models.pipeline.inputs import rejected
from datablame.models.pipeline.parts import Parts, quietly
from datablame.numerics import losses
from datablame.numerics.arrays import Array


class HeadScorer(Protocol):
    """`seen_classes` lists the classes that a head was fitted on. It may be None where that is all of them."""

    @property
    def loss_name(self) -> str: ...

    def predict(self, head: Any, features: Any, labels: Array, *, seen_classes: Array | None = None) -> Predictions:
        """The head's own predictions, with their losses."""

    def subset_errors(
        self, head: Any, features: Any, labels: Array, *, seen_classes: Array | None, mistakes: bool
    ) -> Array:
        """The losses of a head fitted on a subset, with log loss capped. With `mistakes`, classes get 0/1 loss."""

    def target_loss(self, training_loss: losses.Loss, output_count: int) -> losses.TargetLoss:
        """The loss as a function of the raw scores of a head that was trained on `training_loss`."""

    def predict_from_scores(self, scores: Array, labels: Array, training_loss: losses.Loss) -> Predictions:
        """`predict`, for a linear head with the raw scores (rows, outputs)."""

    def errors_from_scores(self, scores: Array, labels: Array, training_loss: losses.Loss, *, mistakes: bool) -> Array:
        """`subset_errors`, for linear heads with the raw scores (subsets, rows, outputs)."""

    def can_fit_subsets(self, is_kept: Array, labels: Array) -> Array:
        """For each mask in (subsets, training rows), whether its rows are enough to fit such a head."""


def scorer_for(parts: Parts, class_count: int | None = None) -> HeadScorer:
    """`class_count` is for a classifier that has not seen all of the study's classes."""
    if classes_of(parts.head) is not None:
        return classifier_scorer.for_head(parts.head, class_count or len(parts.head.classes_))
    return regressor_scorer.for_head(parts.head, parts.label_transform)


@dataclass(frozen=True, eq=False)
class FittedPipeline:
    parts: Parts
    scorer: HeadScorer
    seen_classes: Array | None = None

    def predict(self, rows: Rows) -> Predictions:
        try:
            features = self.parts.transform(rows.features)
            with quietly():
                predictions = self.scorer.predict(
                    self.parts.head, features, rows.labels, seen_classes=self.seen_classes
                )
        except Exception as error:  # The user's own code runs here.
            raise rejected(error) from error
        is_finite = np.isfinite(predictions.losses)
        if not is_finite.all():
            raise ModelError(
                f"The model's {self.scorer.loss_name} on row {rows.ids[is_finite.argmin()]} is not finite; check that "
                "row's label and features, and any label transform."
            )
        return predictions

    def subset_errors(self, features: Any, labels: Array, mistakes: bool) -> Array:
        features = self.parts.transform(features)
        with quietly():
            return self.scorer.subset_errors(
                self.parts.head, features, labels, seen_classes=self.seen_classes, mistakes=mistakes
            )
