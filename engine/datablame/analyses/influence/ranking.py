"""Which training rows are behind these predictions, and which does the model remember?"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from datablame import results, wording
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
from datablame.estimators.shared.halves import RefitOptions
from datablame.metrics.protocol import sign
from datablame.metrics.slices import Sliced
from datablame.models.capabilities import GRADIENTS, TRAINING
from datablame.numerics.arrays import Array
from datablame.remarks import Remark, Remedy
from datablame.results import Influence, SelfInfluence

_MOSTLY_NOISE = 0.8
"""The standard errors' share of the spread of the scores."""
_SECONDS_TO_HOLD_A_SCORE = 1e-8
"""To write it, check it and cache it."""
_DOTS_IN_A_GRADIENT = 200
"""About so many dot products of gradients take as long as computing one, since a layer's are kept as two factors."""
_UNNOTICED_SECONDS = 0.01
"""For one model. Refits multiply it."""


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
    ranker, score = _ranker(context, method, options), Ranker.of_loss if measure == "loss" else Ranker.of_prediction
    loss = measures.sliced_metric(context, "loss", targets=targets, against=against)
    positions = loss.positions
    second_slice = None if loss.against is None else score(ranker, loss.against, True)

    def explained(by: Ranker, some_positions: Array, as_mean: bool = False) -> Scores:
        scores = score(by, some_positions, as_mean)
        return scores if second_slice is None else weighted_sum([scores, second_slice], [1.0, -1.0])

    is_held = joint or _is_worth_holding(ranker, positions)
    as_mean = joint or not is_held
    scores = explained(ranker, positions, as_mean)
    # Not `@`, whose threads would go on spinning against PyTorch's.
    mean = scores.values[0] if as_mean else np.einsum("t,ti->i", context.problem(positions).shares, scores.values)

    def of_targets(ids: pd.Index) -> Array:
        """These can show what their mean could not, as that the same few rows top them all."""
        found = explained(replace(ranker, needs_stderr=False), target_positions(ids, context.raw_rows.targets))
        result.warnings.extend(warning for warning in found.warnings if warning not in result.warnings)
        return found.values

    def stderr() -> Array | None:
        return scores.stderr if is_held or scores.stderr is None else explained(ranker, positions).stderr

    result = _result(ranker, scores, loss, joint=joint, of_targets=of_targets)
    result = replace(result, _values=scores.values if is_held else None, _mean=mean, _stderr=stderr)
    if measure == "loss":
        return result
    return replace(
        result,
        measure=measure if loss.against is None else "gap",
        notes=scores.notes,
        sides=("against", "for"),
        _metric=None,
        _positive_harms=False,
    )


def _is_worth_holding(ranker: Ranker, positions: Array) -> bool:
    """Whether a score for each target costs under twice what their mean does. If not, they wait until asked for."""
    problem, options = ranker.context.problem(positions), ranker.options
    if isinstance(options, RefitOptions):  # Refits multiply both costs alike.
        options = replace(options, refits=0)
    of_each, of_mean = (ranker.estimator.seconds(replace(problem, joint=joint), options) for joint in (False, True))
    count = len(positions) * len(problem.train)
    takes_whole_gradients = not {GRADIENTS, TRAINING}.isdisjoint(ranker.estimator.needs)
    dot_product = problem.model.size.row_seconds / _DOTS_IN_A_GRADIENT if takes_whole_gradients else 0
    of_each += count * (dot_product + _SECONDS_TO_HOLD_A_SCORE)
    return count <= results.MAX_VALUES and (len(positions) == 1 or of_each < 2 * of_mean + _UNNOTICED_SECONDS)


def _result(
    ranker: Ranker, scores: Scores, metric: Sliced, *, joint: bool, of_targets: Callable[[pd.Index], Array]
) -> Influence:
    context, data = ranker.context, ranker.context.raw_rows
    return Influence(
        method=ranker.estimator.name,
        unit=scores.unit or ranker.estimator.unit,
        target_ids=data.targets.ids[metric.positions],
        train_ids=data.train.ids,
        joint=joint,
        measure=metric.name if metric.against is None else "gap",
        warnings=scores.warnings,
        notes=scores.notes + _notes(context, metric),
        sides=_sides(context, metric),
        _values=scores.values,
        _mean=scores.values[0],
        _stderr=lambda: scores.stderr,
        _rows=data.train.shown,
        _compute=of_targets,
        _metric=metric,
        _positive_harms=_is_ahead(context, metric),
    )


def default_for_metric(context: StudyContext, metric: Sliced, options: Collection[str] = ()) -> str:
    need: registry.Need = "slope" if can_differentiate(context, metric) else "refits"
    return registry.default(context.model, len(context.raw_rows.train), need=need, options=options)


def _of_metric(context: StudyContext, method: str | None, metric: Sliced, options: Mapping[str, Any]) -> Influence:
    ranker = _ranker(context, default_for_metric(context, metric, options) if method is None else method, options)
    scores, doubts = ranker.of_metric(metric), []
    if scores.stderr is not None and np.nanmean(scores.stderr) > _MOSTLY_NOISE * np.nanstd(scores.values):
        doubts.append("These scores are mostly sampling noise; ask for more models, or follow a named metric.")
    if metric.against is not None and (shared := len(np.intersect1d(metric.positions, metric.against))):
        doubts.append(f"{shared:,} targets are in both slices, which shrinks the gap; name each slice's own targets.")

    def of_single_targets(ids: pd.Index) -> Array:
        raise OptionError(
            f"These scores are for the {metric.title} of all their targets together; ask influence(targets=...) "
            "about a single one."
        )

    return _result(ranker, scores.warned(*doubts), metric, joint=True, of_targets=of_single_targets)


def _ranker(context: StudyContext, method: str | None, options: Mapping[str, Any]) -> Ranker:
    estimator = registry.choose(
        method, context.model, len(context.raw_rows.train), self_influence=False, options=options
    )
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
        subject, effect = f"{metric.title}, the first slice's less the second's,", _sides(context, metric)[1]
    elif metric.name != "loss":
        subject, effect = metric.title, "lowers it" if metric.greater_is_better is False else "raises it"
    else:
        return notes
    value = wording.figure(measures.value(context, metric))
    meaning = f"The {subject} is {value}. A row with a positive score {effect}."
    return [*notes, Remark.note("metric", meaning)]


def self_influence(context: StudyContext, method: str | None = None, *, options: Mapping[str, Any]) -> SelfInfluence:
    train = context.raw_rows.train
    estimator = registry.choose(method, context.model, len(train), self_influence=True, options=options)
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


def seconds(context: StudyContext, method: str | None, options: Mapping[str, Any], of: int | Sliced) -> float:
    """The rough cost, with an empty cache, of a metric or of so many targets' mean. Self-influence has one a row."""
    if isinstance(of, Sliced):
        estimator = registry.find(method or default_for_metric(context, of))
        problem = problem_for(context, estimator, estimator.parse(options), of)
    else:
        estimator = registry.find(method or registry.default(context.model, len(context.raw_rows.train)))
        problem = context.problem(np.zeros(of, np.intp), joint=True)
    return running.seconds(estimator, problem, estimator.parse(options))
