"""Which training rows are behind these predictions, and which does the model remember?"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from datablame import results
from datablame.analyses.influence.measures import Scorer, check_measure, weighted_sum
from datablame.analyses.influence.scoring import cached_self_scores
from datablame.context.row_ids import Ids, target_positions
from datablame.context.study_context import StudyContext
from datablame.estimators import registry, running
from datablame.estimators.declaration import Scores
from datablame.numerics.arrays import Array
from datablame.results import Influence, SelfInfluence

_GAP_NOTE = "A positive score narrows the gap: without the row, the first slice would fall further behind the second."


def influence(
    context: StudyContext,
    method: str | None = None,
    *,
    targets: Ids = None,
    joint: bool = False,
    against: Ids = None,
    measure: str = "loss",
    options: Mapping[str, Any],
) -> Influence:
    data = context.model_inputs
    joint = bool(joint) or against is not None
    check_measure(measure, joint)
    estimator = registry.choose(method, context.model, len(data.train), self_influence=False)
    scorer = Scorer(context, estimator, estimator.parse(options))
    positions = target_positions(targets, data.targets)
    second_slice = None if against is None else scorer.scores(measure, target_positions(against, data.targets), True)

    def explained(some_positions: Array, as_mean: bool) -> Scores:
        scores = scorer.scores(measure, some_positions, as_mean)
        return scores if second_slice is None else weighted_sum([scores, second_slice], [1.0, -1.0])

    # Scores that are too many to hold are streamed when they are asked for, and only their mean is kept.
    is_held = joint or len(positions) * len(data.train) <= results.MAX_VALUES
    as_mean = joint or not is_held
    scores = explained(positions, as_mean)
    notes = list(scores.notes)
    if second_slice is not None and measure != "prediction":
        notes.append(_GAP_NOTE)
    # Not `@`, whose threads would go on spinning against PyTorch's.
    mean = scores.values[0] if as_mean else np.einsum("t,ti->i", context.problem(positions).shares, scores.values)
    return Influence(
        method=estimator.name,
        unit=scores.unit or estimator.unit,
        target_ids=data.targets.ids[positions],
        train_ids=data.train.ids,
        joint=joint,
        measure=measure if second_slice is None else "gap",
        stderr=scores.stderr if is_held else None,
        warnings=scores.warnings,
        notes=notes,
        _values=scores.values if is_held else None,
        _mean=mean,
        _rows=context.raw_rows.train.shown,
        _compute=lambda ids: explained(target_positions(ids, data.targets), as_mean=False).values,
    )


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
