"""A fitted head's predictions and losses, in the label's own units and with the study's classes.

A scorer is chosen once from the user's model, and then scores that model and all its refits alike.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import ModelError
from datablame.models.boosters.head import classes_of
from datablame.models.pipeline import classifier_scorer, regressor_scorer
from datablame.models.pipeline.parts import Parts, taking_features
from datablame.numerics.arrays import Array

HeadScorer = classifier_scorer.ClassifierScorer | regressor_scorer.RegressorScorer
"""Both have the same methods. `seen_classes` lists the classes that a head was fitted on, or is None for all."""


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
    transform: Callable[[Any], Any] | None = None
    """A quicker way to what `parts.transform` gives."""

    def predict(self, rows: Rows) -> Predictions:
        features = (self.transform or self.parts.transform)(rows.features)
        with self.parts.running(), taking_features():
            predictions = self.scorer.predict(self.parts.head, features, rows.labels, seen_classes=self.seen_classes)
        is_finite = np.isfinite(predictions.losses)
        if not is_finite.all():
            raise ModelError(
                f"The model's {self.scorer.loss_name} on row {rows.ids[is_finite.argmin()]} is not finite; check that "
                "row's label and features, and any label transform."
            )
        return predictions

    def subset_errors(self, features: Any, labels: Array, mistakes: bool) -> Array:
        features = self.parts.transform(features)
        with self.parts.running():
            return self.scorer.subset_errors(
                self.parts.head, features, labels, seen_classes=self.seen_classes, mistakes=mistakes
            )
