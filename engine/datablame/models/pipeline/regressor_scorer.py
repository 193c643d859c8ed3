"""The `HeadScorer` of a regressor: squared error in the label's own units, or the deviance that it was trained on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import linear_model

from datablame.data.predictions import Predictions
from datablame.models.pipeline.parts import LabelTransform
from datablame.numerics import losses
from datablame.numerics.arrays import Array

_DEVIANCE_POWERS = {linear_model.PoissonRegressor: 1.0, linear_model.GammaRegressor: 2.0}
_DEVIANCE_NAMES = {1.0: "Poisson deviance", 2.0: "gamma deviance"}


@dataclass(frozen=True, eq=False)
class RegressorScorer:
    loss_name: str
    deviance: losses.Deviance | None = None
    label_transform: LabelTransform | None = None

    def predict(self, head: Any, features: Any, labels: Array, *, seen_classes: Array | None = None) -> Predictions:
        values = self._in_label_units(np.asarray(head.predict(features), dtype=np.float64).ravel())
        return Predictions(values, self._losses(values, labels))

    def subset_errors(
        self, head: Any, features: Any, labels: Array, *, seen_classes: Array | None, mistakes: bool
    ) -> Array:
        return self.predict(head, features, labels).losses

    def target_loss(self, training_loss: losses.Loss, output_count: int) -> losses.TargetLoss:
        if self.label_transform is None:
            return training_loss
        return losses.Composed(lambda scores, labels: self._losses(self._values(scores, training_loss), labels))

    def predict_from_scores(self, scores: Array, labels: Array, training_loss: losses.Loss) -> Predictions:
        return Predictions(
            self._values(scores, training_loss), self.target_loss(training_loss, 1).value(scores, labels)
        )

    def errors_from_scores(self, scores: Array, labels: Array, training_loss: losses.Loss, *, mistakes: bool) -> Array:
        return self.target_loss(training_loss, 1).value(scores, labels)

    def can_fit_subsets(self, is_kept: Array, labels: Array) -> Array:
        return np.asarray(is_kept.any(axis=1))

    def _values(self, scores: Array, training_loss: losses.Loss) -> Array:
        has_log_link = isinstance(training_loss, losses.Deviance)
        return self._in_label_units(np.exp(scores[..., 0]) if has_log_link else scores[..., 0])

    def _in_label_units(self, outputs: Array) -> Array:
        return outputs if self.label_transform is None else self.label_transform.inverse(outputs)

    def _losses(self, values: Array, labels: Array) -> Array:
        if self.deviance is not None:
            return self.deviance.value(np.log(values)[..., None], labels)
        return np.asarray((values - labels) ** 2)


def for_head(head: Any, label_transform: LabelTransform | None) -> RegressorScorer:
    deviance = training_deviance(head)
    if deviance is None or label_transform is not None:
        return RegressorScorer("squared error", label_transform=label_transform)
    return RegressorScorer(_DEVIANCE_NAMES.get(deviance.power, "Tweedie deviance"), deviance)


def training_deviance(head: Any) -> losses.Deviance | None:
    """The loss of a generalised linear model with a log link, or None for any other head."""
    if type(head) in _DEVIANCE_POWERS:
        return losses.Deviance(_DEVIANCE_POWERS[type(head)])
    if type(head) is linear_model.TweedieRegressor and (head.link == "log" or (head.link == "auto" and head.power > 0)):
        return losses.Deviance(float(head.power))
    return None
