"""How much a label hurts: the gain if that row alone got its alternative label, to first order in the linear proxy."""

from dataclasses import dataclass, replace

import numpy as np

from datablame.analyses.influence import smooth_forms
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.study_context import StudyContext
from datablame.data.rows import Rows
from datablame.metrics.slices import Sliced
from datablame.numerics.arrays import Array


def metric_to_follow(context: StudyContext, measure: Measure) -> Sliced | None:
    """On the selection targets. None for the loss, and for a metric that has no direction, value or smooth form."""
    metric = Sliced(measures.find_metric(context, measure), context.selection_targets)
    if metric.greater_is_better is None or not smooth_forms.can_differentiate(context, metric):
        return None
    return metric if measures.has_value(context, metric) else None


def to_loss(context: StudyContext, alternatives: Array) -> Array:
    """For each labelled row, the fall in the selection targets' mean loss. NaN for a held-out row."""
    return _fall_in_loss(context, alternatives, context.linear_proxy.targets.take(context.selection_targets))


@dataclass(frozen=True, eq=False)
class Harm:
    """That of the audit's first alternatives, which hold for as long as nothing is learned."""

    alternatives: Array
    to_loss: Array

    def of(self, context: StudyContext, alternatives: Array, metric: Sliced | None) -> Array:
        """To the loss, or the gain in a metric's smooth form."""
        is_unchanged = np.array_equal(alternatives, self.alternatives)
        if metric is None:
            return self.to_loss if is_unchanged else to_loss(context, alternatives)

        def compute() -> dict[str, Array]:
            harm = 0 * self.to_loss
            for term in smooth_forms.loss_terms(context, metric):
                targets = replace(context.linear_proxy.targets, labels=term.labels, weights=term.weights)
                harm += term.factor * term.weights.sum() * _fall_in_loss(context, alternatives, targets)
            return {"harm": harm}

        key = ("harm", measures.cache_key(context, metric), alternatives, context.encoding_notes)
        return (context.cache.remember(key, compute) if is_unchanged else compute())["harm"]


def _fall_in_loss(context: StudyContext, alternatives: Array, targets: Rows) -> Array:
    head, positions = context.linear_proxy.head, context.model_inputs.train_positions
    labels, weights = head.terms(replace(head.train, labels=alternatives[positions]))
    theta, changed = head.optimum.theta, replace(head.objective, labels=labels, weights=weights)
    residual_changes = changed.residuals(theta) - head.objective.residuals(theta)
    falls = np.full(len(alternatives), np.nan)
    falls[positions] = head.first_order(residual_changes, targets, targets.shares)[0]
    return falls
