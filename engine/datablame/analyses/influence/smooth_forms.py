"""The smooth form of a metric, as a sum of losses against made-up labels, which is what estimators can explain."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from datablame.context.study_context import StudyContext
from datablame.data.predictions import Predictions
from datablame.data.target_types.protocol import LossTerm
from datablame.metrics.protocol import Metric, sign
from datablame.numerics.arrays import Array


def can_differentiate(context: StudyContext, metric: Metric) -> bool:
    """A smooth form needs probabilities, decision scores, or numbers that are judged by their squared error."""
    return metric.has_gradient and (_has_usual_loss(context) or _predictions(context).decision_scores is not None)


def loss_terms(context: StudyContext, metric: Metric) -> list[LossTerm]:
    """Losses of the targets whose sum falls as the metric improves. There are none if it is level."""
    if not _has_usual_loss(context):
        return _margin_terms(context, metric)
    targets, predictions = context.model_inputs.targets, _predictions(context)
    gradient = sign(metric) * metric.gradient(targets, predictions)
    return targets.target_type.as_losses(gradient, predictions, largest_step(context))


def largest_step(context: StudyContext) -> float:
    """How far a made-up number may lie from the prediction. Under a logarithm it has to stay positive."""
    step = float(context.model_inputs.train.labels.std()) or 1.0
    if not _has_usual_loss(context) or context.definition.model.settings.label_transform:
        return min(step, float(_predictions(context).values.min()) / 2)
    return step


def _margin_terms(context: StudyContext, metric: Metric) -> list[LossTerm]:
    """A class's margin loss falls as its decision score rises, so a sigmoid of that fall stands in for its probability.

    The falls are taken from their mean over the classes, which removes the part of the loss that all classes share.
    """
    targets, falls = context.model_inputs.targets, -_centred(_losses_by_class(context))
    scale = float(falls.std()) or 1.0
    chances = expit(falls / scale)
    gradient = sign(metric) * metric.gradient(targets, replace(_predictions(context), probabilities=chances))
    return LossTerm.of_classes(_centred(gradient * chances * (1 - chances) / scale))


def _centred(by_class: Array) -> Array:
    return np.asarray(by_class - by_class.mean(axis=1, keepdims=True))


def _losses_by_class(context: StudyContext) -> Array:
    """Each target's loss if it had each label: (targets, classes)."""
    targets, predict = context.model_inputs.targets, context.model.predictor.predict

    def compute() -> dict[str, Array]:
        classes = range(len(targets.target_type.classes))
        relabelled = (replace(targets, labels=np.full_like(targets.labels, label)) for label in classes)
        return {"losses": np.column_stack([predict(rows).losses for rows in relabelled])}

    return context.cache.remember("losses by class", compute)["losses"]


def _has_usual_loss(context: StudyContext) -> bool:
    return context.model.loss_name == context.raw_rows.target_type.loss_name


def _predictions(context: StudyContext) -> Predictions:
    return context.predictions(context.model_inputs.targets)
