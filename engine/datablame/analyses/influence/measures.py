"""What is explained: the targets' loss, their prediction, or a metric of them.

Every estimator explains a loss. The other two are put as sums of losses against made-up labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from datablame.analyses.influence.scoring import cached_scores
from datablame.context.study_context import StudyContext
from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import OptionError, UnavailableError, choices
from datablame.estimators.declaration import Estimator, Scores
from datablame.metrics import registry
from datablame.metrics.protocol import Metric
from datablame.numerics.arrays import Array
from datablame.results import Unit


def check_measure(measure: str, joint: bool) -> None:
    names = ("loss", "prediction", *registry.METRICS)
    if measure not in names:
        raise OptionError(f"There is no measure {measure!r}; {choices(measure, names)}")
    if measure in registry.METRICS and not joint:
        raise OptionError(
            f"The measure {measure!r} is one figure for all the targets; set joint=True, and name no single one."
        )


@dataclass(frozen=True, eq=False)
class Scorer:
    """One estimator with its options, on one study."""

    context: StudyContext
    estimator: Estimator[Any]
    options: Any

    def scores(self, measure: str, positions: Array, joint: bool) -> Scores:
        """For the targets at `positions`, which are recorded as ranked."""
        check_measure(measure, joint)
        self.context.ranked_targets.record(positions)
        if measure == "loss":
            return cached_scores(self.context, self.estimator, self.options, positions, joint=joint)
        if measure == "prediction":
            return self._of_prediction(positions, joint)
        return self._of_metric(registry.METRICS[measure], positions)

    def _of_prediction(self, positions: Array, joint: bool) -> Scores:
        targets = self.context.model_inputs.targets
        target_type, predictions = targets.target_type, self.context.predictions(targets)
        terms = target_type.as_losses(
            target_type.prediction_gradient(predictions), predictions, self._step(predictions)
        )
        parts = [self._scores_for(replace(targets, labels=term.labels), positions, joint) for term in terms]
        scores = weighted_sum(parts, [term.factor for term in terms])
        unit = scores.unit
        if len(terms) > 1:  # A difference of losses is the prediction itself, if they are squared errors.
            is_exact = unit == Unit.LOSS_CHANGE and self.context.model.loss_name == target_type.loss_name
            unit = Unit.PREDICTION_CHANGE if is_exact else Unit.RANKING
        return replace(scores, unit=unit, notes=[*scores.notes, target_type.prediction_note])

    def _of_metric(self, metric: Metric, positions: Array) -> Scores:
        targets = self.context.model_inputs.targets
        predictions = self.context.predictions(targets)
        chosen = targets.take(positions), predictions.take(positions)
        if not metric.applies_to(*chosen) or self.context.model.loss_name != targets.target_type.loss_name:
            raise UnavailableError(
                f"The measure {metric.name!r} cannot be followed for these targets and this model, whose loss is "
                f"{self.context.model.loss_name}; use the measure 'loss'."
            )
        gradient = np.zeros_like(predictions.outputs)
        gradient[positions] = metric.gradient(*chosen) * (1 if metric.greater_is_better else -1)
        terms = targets.target_type.as_losses(gradient, predictions, self._step(predictions))
        parts = [
            self._scores_for(replace(targets, labels=term.labels, weights=term.weights), positions, joint=True)
            for term in terms
        ]
        scores = weighted_sum(parts, [term.factor * term.weights.sum() for term in terms])
        note = f"A positive score improves the {metric.title}, by its derivative or that of a smooth form of it."
        return replace(scores, unit=Unit.RANKING, notes=[*scores.notes, note])

    def _scores_for(self, targets: Rows, positions: Array, joint: bool) -> Scores:
        return cached_scores(self.context, self.estimator, self.options, positions, joint=joint, targets=targets)

    def _step(self, predictions: Predictions) -> float:
        """How far a made-up number may lie from the prediction. Under a logarithm it has to stay positive."""
        data, model = self.context.model_inputs, self.context.definition.model
        step = float(data.train.labels.std()) or 1.0
        if self.context.model.loss_name != data.target_type.loss_name or model.settings.label_transform:
            return min(step, float(predictions.values.min()) / 2)
        return step


def weighted_sum(parts: Sequence[Scores], factors: Sequence[float]) -> Scores:
    """With the first part's unit and notes, everyone's warnings, and errors taken as independent."""
    values = np.sum([factor * part.values for factor, part in zip(factors, parts, strict=True)], axis=0)
    variances = [
        (factor * part.stderr) ** 2 for factor, part in zip(factors, parts, strict=True) if part.stderr is not None
    ]
    stderr = np.sqrt(np.sum(variances, axis=0)) if len(variances) == len(parts) else None
    warnings = list(dict.fromkeys(warning for part in parts for warning in part.warnings))
    return replace(parts[0], values=values, stderr=stderr, warnings=warnings)
