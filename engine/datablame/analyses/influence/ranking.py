"""Which training rows are behind these predictions, and which does the model remember?"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from datablame import results
from datablame.analyses.influence.measures import Ranker, problem_for, weighted_sum
from datablame.analyses.influence.scoring import cached_self_scores
from datablame.analyses.influence.smooth_forms import can_differentiate
from datablame.context import measures
from datablame.context.measures import Measure
from datablame.context.row_ids import Ids, target_positions
from datablame.context.study_context import StudyContext
from datablame.errors import OptionError
from datablame.estimators import registry
from datablame.estimators.declaration import Scores
from datablame.estimators.shared import running
from datablame.metrics.protocol import sign
from datablame.metrics.slices import Sliced
from datablame.numerics.arrays import Array
from datablame.remarks import Remark, Remedy
from datablame.results import Influence, SelfInfluence

_MOSTLY_NOISE = 0.8
"""The standard errors' share of the spread of the scores."""


def influence(
    context: StudyContext,
    method: str | None = None,
    *,
    targets: Ids = None,
    joint: bool = False,
    against: Ids = None,
    measure: Measure = None,
    options: Mapping[str, Any],
) -> Influence:
    """With no `measure`, the study's metric serves for the targets as a whole, and the loss for each of some."""
    joint = bool(joint) or against is not None
    if measure is None:
        measure = context.definition.metric if joint or targets is None else "loss"
        joint = joint or measure != "loss"
    if measure in ("loss", "prediction"):
        return _of_each_target(context, method, targets, joint=joint, against=against, measure=measure, options=options)
    metric = measures.sliced_metric(context, measure, targets=targets, against=against)
    if not joint:
        raise OptionError(
            f"The measure {metric.name!r} is one figure for all the targets; ", Remedy("joint", True), "."
        )
    return _of_metric(context, method, metric, options)


def _of_each_target(
    context: StudyContext,
    method: str | None,
    targets: Ids,
    *,
    joint: bool,
    against: Ids,
    measure: Any,
    options: Mapping[str, Any],
) -> Influence:
    """For the loss or the prediction, which each target has by itself."""
    data, ranker = context.model_inputs, _ranker(context, method, options)
    score = ranker.of_loss if measure == "loss" else ranker.of_prediction
    loss = measures.sliced_metric(context, "loss", targets=targets, against=against)
    positions = loss.positions
    second_slice = None if loss.against is None else score(loss.against, True)

    def explained(some_positions: Array, as_mean: bool) -> Scores:
        scores = score(some_positions, as_mean)
        return scores if second_slice is None else weighted_sum([scores, second_slice], [1.0, -1.0])

    # Scores that are too many to hold are streamed when they are asked for, and only their mean is kept.
    is_held = joint or len(positions) * len(data.train) <= results.MAX_VALUES
    as_mean = joint or not is_held
    scores = explained(positions, as_mean)
    # Not `@`, whose threads would go on spinning against PyTorch's.
    mean = scores.values[0] if as_mean else np.einsum("t,ti->i", context.problem(positions).shares, scores.values)
    return Influence(
        method=ranker.estimator.name,
        unit=scores.unit or ranker.estimator.unit,
        target_ids=data.targets.ids[positions],
        train_ids=data.train.ids,
        joint=joint,
        measure=measure if second_slice is None else "gap",
        stderr=scores.stderr if is_held else None,
        warnings=scores.warnings,
        notes=scores.notes + (_notes(context, loss) if measure == "loss" else []),
        _values=scores.values if is_held else None,
        _mean=mean,
        _rows=context.raw_rows.train.shown,
        _compute=lambda ids: explained(target_positions(ids, context.raw_rows.targets), as_mean=False).values,
        _metric=loss if measure == "loss" else None,
        sides=_sides(context, loss) if measure == "loss" else ("against", "for"),
        _positive_harms=measure == "loss" and _is_ahead(context, loss),
    )


def default_for_metric(context: StudyContext, metric: Sliced) -> str:
    need: registry.Need = "slope" if can_differentiate(context, metric) else "refits"
    return registry.default(context.model, len(context.raw_rows.train), need=need)


def _of_metric(context: StudyContext, method: str | None, metric: Sliced, options: Mapping[str, Any]) -> Influence:
    if method is None:
        method = default_for_metric(context, metric)
    ranker, data = _ranker(context, method, options), context.raw_rows
    scores = ranker.of_metric(metric)
    warnings = list(scores.warnings)
    if scores.stderr is not None and np.nanmean(scores.stderr) > _MOSTLY_NOISE * np.nanstd(scores.values):
        warnings.append(
            Remark.warning(
                "method", "These scores are mostly sampling noise; ask for more models, or follow a named metric."
            )
        )
    if metric.against is not None and (shared := len(np.intersect1d(metric.positions, metric.against))):
        warnings.append(
            Remark.warning(
                "method",
                f"{shared:,} targets are in both slices, which shrinks the gap; name each slice's own targets.",
            )
        )

    def of_single_targets(ids: pd.Index) -> Array:
        raise OptionError(
            f"These scores are for the {metric.title} of all their targets together; ask influence(targets=...) "
            "about a single one."
        )

    return Influence(
        method=ranker.estimator.name,
        unit=scores.unit or ranker.estimator.unit,
        target_ids=data.targets.ids[metric.positions],
        train_ids=data.train.ids,
        joint=True,
        measure=metric.name if metric.against is None else "gap",
        stderr=scores.stderr,
        warnings=warnings,
        notes=scores.notes + _notes(context, metric),
        _values=scores.values,
        _mean=scores.values[0],
        _rows=data.train.shown,
        _compute=of_single_targets,
        _metric=metric,
        sides=_sides(context, metric),
        _positive_harms=_is_ahead(context, metric),
    )


def _ranker(context: StudyContext, method: str | None, options: Mapping[str, Any]) -> Ranker:
    estimator = registry.choose(method, context.model, len(context.raw_rows.train), self_influence=False)
    return Ranker(context, estimator, estimator.parse(options))


def _is_ahead(context: StudyContext, metric: Sliced) -> bool:
    """A positive score favours the first slice, which widens the gap if that one is ahead already."""
    return metric.against is not None and bool(sign(metric) * measures.value(context, metric) > 0)


def _sides(context: StudyContext, metric: Sliced) -> tuple[str, str]:
    if metric.against is None:
        return ("lowers it", "raises it") if metric.greater_is_better is None else ("hurts", "helps")
    is_ahead = _is_ahead(context, metric)
    return ("narrows the gap", "widens the gap") if is_ahead else ("widens the gap", "narrows the gap")


def _notes(context: StudyContext, metric: Sliced) -> list[Remark]:
    """What a positive score means, where that is more than helping the loss."""
    notes = measures.notes(context, metric)
    if metric.against is not None:
        notes.append(
            Remark.note(
                "metric",
                f"The {metric.title}, the first slice's less the second's, is {measures.value(context, metric):.3g}. "
                f"A row with a positive score {_sides(context, metric)[1]}.",
            )
        )
    elif metric.name != "loss":
        verb = "lowers" if metric.greater_is_better is False else "raises"
        notes.append(
            Remark.note(
                "metric",
                f"The {metric.title} is {measures.value(context, metric):.3g}. A row with a positive score {verb} it.",
            )
        )
    return notes


def self_influence(context: StudyContext, method: str | None = None, *, options: Mapping[str, Any]) -> SelfInfluence:
    train = context.raw_rows.train
    estimator = registry.choose(method, context.model, len(train), self_influence=True)
    scores = cached_self_scores(context, estimator, estimator.parse(options))
    return SelfInfluence(
        method=estimator.name,
        unit=scores.unit or estimator.unit,
        train_ids=train.ids,
        values=scores.values,
        stderr=scores.stderr,
        warnings=scores.warnings,
        notes=scores.notes,
        _rows=train.shown,
    )


def seconds(context: StudyContext, method: str | None, *, options: Mapping[str, Any], target_count: int) -> float:
    """The rough cost with an empty cache. Self-influence counts every training row as a target."""
    estimator = registry.find(method or registry.default(context.model, len(context.raw_rows.train)))
    return running.seconds(estimator, context.problem(np.zeros(target_count, np.intp)), estimator.parse(options))


def seconds_for_metric(context: StudyContext, method: str | None, metric: Sliced, options: Mapping[str, Any]) -> float:
    """The same for a metric, whose true value no closed form gives."""
    estimator = registry.find(method or default_for_metric(context, metric))
    parsed = estimator.parse(options)
    return running.seconds(estimator, problem_for(context, estimator, parsed, metric), parsed)
