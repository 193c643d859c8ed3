"""What a linear head expects of a change, without retraining."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from datablame.analyses.changes.change import Change
from datablame.analyses.influence import smooth_forms
from datablame.context.study_context import StudyContext
from datablame.data.predictions import Predictions
from datablame.metrics.slices import Sliced, only
from datablame.numerics.arrays import Array
from datablame.numerics.linear import newton
from datablame.numerics.losses import Margin
from datablame.progress import expect


def loss_changes(context: StudyContext, change: Change) -> Array:
    """Each target's change in loss after one Newton step on the changed objective. For ridge that is exact.

    A change of columns has no estimate.
    """
    loss, labels = context.linear_proxy.head.target_loss, context.linear_proxy.targets.labels
    if change.corrections(context.model_inputs).changes_columns:
        return np.full(len(labels), np.nan)
    before, after = _outputs(context, change)
    return np.asarray(loss.value(after, labels) - loss.value(before, labels))


def metric_change(context: StudyContext, change: Change, metric: Sliced) -> float:
    """The rise in a metric after that step. It is NaN where the head's outputs are not the model's predictions."""
    head, targets = context.linear_proxy.head, context.linear_proxy.targets
    if metric.name != "loss" and not _is_usual_loss(head.target_loss, targets.target_type.loss):
        return np.nan

    def value(scores: Array) -> float:
        losses = head.target_loss.value(scores, targets.labels)
        if metric.name == "loss":
            return metric.value(targets, Predictions(targets.labels, losses))
        outputs = targets.target_type.outputs_from_scores(scores)
        if outputs.ndim == 1:
            return metric.value(targets, Predictions(outputs, losses))
        return metric.value(targets, Predictions(outputs.argmax(axis=1), losses, outputs))

    before, after = _outputs(context, change)
    return value(after) - value(before)


def row_scores(context: StudyContext, metric: Sliced, pull: Array | None = None) -> Array:
    """Each training row's first-order influence on a metric's smooth form or, if it has none, on the loss.

    With `pull`, it is the gain from adding that to each row's residual.
    """
    proxy, head = context.linear_proxy, context.linear_proxy.head
    residuals = head.objective.residuals(head.optimum.theta) if pull is None else pull
    of_mean = partial(head.first_order_of_mean, residuals, proxy.target_features)
    if metric.name == "loss" or not smooth_forms.can_differentiate(context, metric):
        return np.asarray(of_mean(proxy.targets.labels, only(proxy.targets, metric.positions).shares)[0])
    scores = np.zeros(len(residuals))
    for term in smooth_forms.loss_terms(context, metric):
        scores += term.factor * of_mean(term.labels, term.weights)[0]
    return scores


def _is_usual_loss(loss: object, usual: object) -> bool:
    return loss is usual or (type(loss) is type(usual) and not isinstance(usual, Margin))


def _outputs(context: StudyContext, change: Change) -> tuple[Array, Array]:
    """The head's raw outputs for the targets, before and after the step."""
    proxy, data = context.linear_proxy, context.model_inputs
    corrections = change.corrections(data).in_training(data)

    def compute() -> dict[str, Any]:
        head = proxy.head
        expect("Estimating the change", head.solving_seconds())
        labels, weights = head.terms(replace(head.train, labels=corrections.labels))
        changed = replace(head.objective, labels=labels, weights=weights * corrections.kept)
        return {"outputs": proxy.target_features @ newton.one_step(changed, head.optimum.theta)}

    before = proxy.target_features @ proxy.head.optimum.theta
    return before, context.cache.remember(("estimate", corrections), compute)["outputs"] if change.actions() else before
