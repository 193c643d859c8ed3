"""From the `measure`, `targets` and `against` that a user gives to the metric that a question follows."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from datablame.context.row_ids import Ids, target_positions
from datablame.context.study_context import StudyContext
from datablame.errors import OptionError, UnavailableError, choices, listing
from datablame.metrics import registry
from datablame.metrics.losses import ModelLoss
from datablame.metrics.protocol import Metric, sign
from datablame.metrics.sklearn_scorer import SklearnScorer
from datablame.metrics.slices import Sliced
from datablame.remarks import Remark, Remedy
from datablame.wording import Scale

Measure: TypeAlias = str | Callable[..., float] | None
"""The name of a metric, "loss", a scikit-learn scorer, or None for the study's own metric."""

_SHARES = ("accuracy", "balanced_accuracy")
"""The metrics that are written as percentages."""
_CLASS_WEIGHTS = Remark.note(
    "metric",
    "The model was trained to count some classes more than others, but this loss counts every target alike, so rows "
    "of the favoured classes seem harmful. Follow a metric such as auc or balanced_accuracy.",
)


def find_metric(context: StudyContext, measure: Measure) -> Metric:
    if measure is None:
        measure = context.definition.metric
    if callable(measure):
        return SklearnScorer(measure)
    names = ("loss", *registry.METRICS)
    if not isinstance(measure, str) or measure not in names:
        raise OptionError(f"There is no measure {measure!r}; {choices(measure, names)}")
    return ModelLoss(context.model.loss_name) if measure == "loss" else registry.METRICS[measure]


def sliced_metric(context: StudyContext, measure: Measure, *, targets: Ids = None, against: Ids = None) -> Sliced:
    """The metric on these targets, or its gap to those of `against`, once it is known to apply."""
    rows, metric = context.raw_rows.targets, find_metric(context, measure)
    second_slice = None if against is None else target_positions(against, rows)
    sliced = Sliced(metric, target_positions(targets, rows), against=second_slice)
    if metric.name != "loss" and not has_value(context, sliced):
        inputs, predictions = context.model_inputs.targets, context.predictions(context.model_inputs.targets)
        others = [name for name, other in registry.METRICS.items() if has_value(context, replace(sliced, metric=other))]
        if len(inputs.target_type.classes) and inputs.target_type.positive is None:
            first_class = inputs.target_type.classes[inputs.labels[sliced.positions[0]]]
            if sliced.applies_to(
                replace(inputs, target_type=inputs.target_type.with_positive(first_class)), predictions
            ):
                raise UnavailableError(
                    f"The measure {metric.name!r} needs a positive class; ", Remedy("positive"), " to name one."
                )
        raise UnavailableError(
            f"The measure {metric.name!r} has no value for this model and these targets' labels; "
            f"use {listing(['loss', *others], 12)}."
        )
    return sliced


def judging_metric(context: StudyContext, measure: Measure, targets: Ids = None) -> Sliced:
    """The user's metric, once it is known to say what is better. In place of a study's loss or rate, `fit_metric`."""
    metric = sliced_metric(context, measure).metric
    if metric.greater_is_better is None and measure is not None:
        raise OptionError(f"The {metric.title} is neither good nor bad; give a measure such as 'loss' or 'accuracy'.")
    is_unspecific = measure is None and (metric.name == "loss" or metric.greater_is_better is None)
    return Sliced(fit_metric(context) if is_unspecific else metric, target_positions(targets, context.raw_rows.targets))


def fit_metric(context: StudyContext) -> Metric:
    """How well the model fits, whatever its threshold: the loss, or the AUC where class weights distort the loss."""
    auc = registry.METRICS["auc"]
    return auc if context.model.weighs_classes and has_value(context, auc) else find_metric(context, "loss")


def has_value(context: StudyContext, metric: Metric) -> bool:
    """For the study's own model. The AUC of targets of one class has none, for one."""
    return metric.applies_to(context.model_inputs.targets, context.predictions(context.model_inputs.targets))


def value(context: StudyContext, metric: Metric) -> float:
    return metric.value(context.model_inputs.targets, context.predictions(context.model_inputs.targets))


def cache_key(context: StudyContext, metric: Metric) -> object:
    """All that a metric's value turns on. Its name would not do, since all scorers have the same one."""
    return metric, context.raw_rows.target_type.positive


def scale_of(context: StudyContext, metric: Metric) -> Scale:
    if metric.name != "loss" or (isinstance(metric, Sliced) and metric.against is not None):
        return Scale(metric.title, is_share=metric.name in _SHARES, rises_with_harm=sign(metric) < 0)
    data = context.raw_rows
    is_squared = data.task == "regression" and context.model.loss_name == data.target_type.loss_name
    return Scale("error (RMSE)" if is_squared else "loss", is_loss=True, is_squared=is_squared)


def notes(context: StudyContext, metric: Metric) -> list[Remark]:
    """What a reader of a result has to know about its metric."""
    target_type = context.raw_rows.target_type
    if metric.name in ("loss", "log_loss"):
        return [_CLASS_WEIGHTS] if context.model.weighs_classes else []
    if not metric.is_of_one_class(len(target_type.classes)):
        return []
    if target_type.positive is None:
        return [
            Remark.note("metric", "With no positive class named, a metric of one class is the mean over the classes.")
        ]
    return [Remark.note("metric", f"The positive class is {listing([target_type.classes[target_type.positive]])}.")]
