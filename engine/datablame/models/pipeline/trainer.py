"""Fitting unfitted copies of a model's steps and head."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from datablame.data.rows import Rows
from datablame.errors import ModelError, first_line
from datablame.models.boosters.registry import head_of
from datablame.models.pipeline.blueprint import Blueprint, seeded
from datablame.models.pipeline.parts import Parts, quietly, resamples, scratch_copy
from datablame.models.pipeline.scorers import FittedPipeline, HeadScorer
from datablame.numerics.arrays import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Trainer:
    """It holds no rows, and can be sent to another process."""

    template: Parts
    blueprint: Blueprint
    scorer: HeadScorer
    class_names: Array | None
    """The `classes_` of a classifier."""
    class_weights: Array | None
    """Weights that replace the head's `class_weight`, so that they do not follow the rows."""
    seed: int
    reseed: bool = False
    """Whether `seed` also replaces the seeds that the user has set."""

    def fit(self, features: Any, labels: Array, weights: Array) -> FittedPipeline:
        seen_classes = None if self.class_names is None else np.unique(labels)
        fit_arguments = {} if (weights == 1).all() else {"sample_weight": weights}
        with quietly():
            steps, features, y = self.fit_steps(features, self.as_y(labels))

            def fit_head(blueprint: Blueprint, **settings: Any) -> Any:
                head = blueprint.build(fit_head, self.seed, self.reseed)
                if settings:
                    head.set_params(**settings)
                head.fit(features, y, **blueprint.fit_arguments, **fit_arguments)
                return head

            head = fit_head(self.blueprint, **self._class_settings(seen_classes))
        return FittedPipeline(Parts(steps, head, self.template.label_transform), self.scorer, seen_classes)

    def fit_or_explain(self, features: Any, train: Rows) -> FittedPipeline:
        try:
            return self.fit(features, train.labels, train.weights)
        except Exception as error:  # The user's own code runs here.
            name = type(self.template.head).__name__
            raise ModelError(
                f"The {name} could not be fitted again ({first_line(error)}); check its settings."
            ) from error

    def fit_steps(self, features: Any, y: Array) -> tuple[tuple[Any, ...], Any, Array]:
        """The fitted steps, and the features and labels as they leave the last one."""
        steps = tuple(seeded(clone(step), self.seed, self.reseed) for step in self.template.steps)
        if steps or not getattr(self.template.head, "copy_X", True):
            features = scratch_copy(features)
        for step in steps:
            if resamples(step):
                features, y = step.fit_resample(features, y)
            elif hasattr(step, "fit_transform"):
                features = step.fit_transform(features, y)
            else:
                features = step.fit(features, y).transform(features)
        return steps, features, y

    def as_y(self, labels: Array) -> Array:
        """Encoded labels as the estimator takes them: by its names for the classes, or transformed."""
        if self.class_names is None:
            transform = self.template.label_transform
            return labels if transform is None else transform.forward(labels)
        return head_of(self.template.head).labels_to_fit(np.asarray(self.class_names), labels)

    def _class_settings(self, seen_classes: Array | None) -> dict[str, Any]:
        if seen_classes is None:
            return {}
        weights = None if self.class_weights is None else self.class_weights[seen_classes]
        return head_of(self.template.head).class_settings(self.as_y(seen_classes), weights)
