"""What is explained: the targets' loss, their prediction, or a metric of them.

Every estimator explains a loss. A prediction, or the smooth form of a metric, is put as a sum of losses against
made-up labels. The methods that retrain follow a metric's true value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from datablame.analyses.influence.scoring import cached_measured_scores, cached_scores
from datablame.analyses.influence.smooth_forms import can_differentiate, largest_step, loss_terms
from datablame.context.study_context import StudyContext
from datablame.data.rows import Rows
from datablame.errors import UnavailableError
from datablame.estimators.declaration import Estimator, Problem, Scores
from datablame.estimators.shared.measured_refits import measured_by
from datablame.metrics.slices import Sliced
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.remarks import Remark
from datablame.results import Unit


@dataclass(frozen=True, eq=False)
class Ranker:
    """One estimator with its options, on one study. The targets that it is asked about are recorded as ranked."""

    context: StudyContext
    estimator: Estimator[Any]
    options: Any
    needs_stderr: bool = True

    def of_loss(self, positions: Array, joint: bool) -> Scores:
        self.context.ranked_targets.record(positions)
        return self._scores_for(None, positions, joint)

    def of_prediction(self, positions: Array, joint: bool) -> Scores:
        self.context.ranked_targets.record(positions)
        targets = self.context.model_inputs.targets
        target_type, predictions = targets.target_type, self.context.predictions(targets)
        terms = target_type.as_losses(
            target_type.prediction_gradient(predictions), predictions, largest_step(self.context)
        )
        parts = [self._scores_for(replace(targets, labels=term.labels), positions, joint) for term in terms]
        scores = weighted_sum(parts, [term.factor for term in terms])
        unit = scores.unit
        if len(terms) > 1:  # A difference of losses is the prediction itself, if they are squared errors.
            is_exact = unit == Unit.LOSS_CHANGE and self.context.model.loss_name == target_type.loss_name
            unit = Unit.PREDICTION_CHANGE if is_exact else Unit.RANKING
        return replace(scores, unit=unit, notes=[*scores.notes, Remark.note("metric", target_type.prediction_note)])

    def of_metric(self, metric: Sliced) -> Scores:
        """(1, training rows)."""
        self.context.ranked_targets.record(metric.all_positions)
        if retrains(self.context, self.estimator, self.options):
            scores = cached_measured_scores(self.context, self.estimator, self.options, metric)
            return replace(scores, unit=Unit.METRIC_CHANGE if scores.unit == Unit.LOSS_CHANGE else Unit.RANKING)
        scores = self._of_smooth_form(metric)
        note = f"The scores follow the derivative of the {metric.title}, or that of a smooth form of it."
        return replace(scores, unit=Unit.RANKING).noted(note)

    def _of_smooth_form(self, metric: Sliced) -> Scores:
        if not can_differentiate(self.context, metric):
            raise UnavailableError(
                f"The method {self.estimator.name} cannot follow the {metric.title} of this model, since that has no "
                "derivative; use a method that retrains, such as downsampling."
            )
        targets, positions = self.context.model_inputs.targets, metric.all_positions
        terms = loss_terms(self.context, metric)
        if not terms:  # The metric is level in every prediction.
            return weighted_sum([self.of_loss(positions, joint=True)], [0.0])
        parts = [
            self._scores_for(replace(targets, labels=term.labels, weights=term.weights), positions, joint=True)
            for term in terms
        ]
        return weighted_sum(parts, [term.factor * term.weights.sum() for term in terms])

    def _scores_for(self, targets: Rows | None, positions: Array, joint: bool) -> Scores:
        asked = {"joint": joint, "needs_stderr": self.needs_stderr}
        return cached_scores(self.context, self.estimator, self.options, positions, targets=targets, **asked)


def retrains(context: StudyContext, estimator: Estimator[Any], options: Any) -> bool:
    """Whether the estimator would measure a metric's true value on its own refits."""
    return REFIT in estimator.needs and not getattr(options, "refits", None) and context.model.has(REFIT)


def problem_for(context: StudyContext, estimator: Estimator[Any], options: Any, metric: Sliced) -> Problem:
    """What the estimator is handed to follow a metric, which decides its cost."""
    if retrains(context, estimator, options):
        return measured_by(context.problem(np.arange(1)), metric)
    return context.problem(metric.all_positions, joint=True)


def weighted_sum(parts: Sequence[Scores], factors: Sequence[float]) -> Scores:
    """With the first part's unit and notes, everyone's warnings, and errors taken as independent."""
    values = reduce(np.add, [factor * part.values for factor, part in zip(factors, parts, strict=True)])
    variances = [
        (factor * part.stderr) ** 2 for factor, part in zip(factors, parts, strict=True) if part.stderr is not None
    ]
    stderr = np.sqrt(reduce(np.add, variances)) if len(variances) == len(parts) else None
    warnings = list(dict.fromkeys(warning for part in parts for warning in part.warnings))
    seconds = sum(part.seconds for part in parts)
    return replace(parts[0], values=values, stderr=stderr, warnings=warnings, seconds=seconds)
