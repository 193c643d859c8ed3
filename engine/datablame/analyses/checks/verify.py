"""Can these scores be believed?"""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses.checks import datamodeling_score
from datablame.analyses.checks.datamodeling_score import Verification
from datablame.context import measures
from datablame.context.row_ids import Ids, target_positions
from datablame.context.study_context import StudyContext
from datablame.errors import OptionError
from datablame.estimators.declaration import Problem
from datablame.estimators.shared.measured_refits import measured_by
from datablame.metrics.protocol import sign
from datablame.metrics.slices import Sliced
from datablame.numerics.arrays import Array
from datablame.results import Influence, SelfInfluence, Unit


def verify(context: StudyContext, scores: Any, *, targets: Ids = None, models: int | None = None) -> Verification:
    """`scores` is a result of this study, or an array of scores for `targets`."""
    data = context.model_inputs
    if models is not None and (not isinstance(models, Integral) or models < 10):
        raise OptionError(f"models must be a whole number from 10 up; got {models!r}.")
    is_result = isinstance(scores, Influence | SelfInfluence)
    if is_result and (targets is not None or not scores.train_ids.equals(data.train.ids)):
        raise OptionError("A result is checked on its own rows and targets; use its study, and leave targets out.")
    stream = datamodeling_score.stream_for([scores.method] if is_result else [])
    if isinstance(scores, SelfInfluence):
        problem = context.problem(np.arange(len(data.targets)))
        values = -scores.values if scores.unit == Unit.ROW_VALUE else scores.values
        verification = datamodeling_score.of_self_influence(problem, values, models=models, stream=stream)
    elif isinstance(scores, Influence) and scores.measure != "loss":
        if not isinstance(scores._metric, Sliced):
            raise OptionError("Retraining checks scores for the loss or a metric, and these are for the prediction.")
        problem = measured_by(context.problem(np.arange(1)), scores._metric)
        verification = datamodeling_score.of_targets(problem, scores.values, models=models, stream=stream)
        direction = "fall" if sign(scores._metric) > 0 else "rise"
        change = f"{direction} in the {scores._metric.title}"
        verification = replace(verification, metric_change=change, _positive_harms=scores._positive_harms)
    else:
        problem, values = _as_matrix(context, scores, targets)
        context.ranked_targets.record(problem.positions)
        verification = datamodeling_score.of_targets(problem, values, models=models, stream=stream)
    warnings = context.warnings + verification.warnings
    loss = "squared error" if measures.scale_of(context, measures.find_metric(context, "loss")).is_squared else "loss"
    return replace(verification, warnings=warnings, of_self_influence=isinstance(scores, SelfInfluence), _loss=loss)


def _as_matrix(context: StudyContext, scores: Any, targets: Ids) -> tuple[Problem, Array]:
    """The scores as (targets, training rows), or with one row for the targets' mean; and the problem to match."""
    if isinstance(scores, Influence):
        scores, targets = scores.ranking() if scores._is_too_large else scores.values, scores.target_ids
    positions, ids = target_positions(targets, context.raw_rows.targets), context.model_inputs.train.ids
    try:
        values = np.atleast_2d(np.asarray(scores.loc[ids] if isinstance(scores, pd.Series) else scores, float))
    except (TypeError, ValueError, KeyError):
        values = np.empty((0, 0))
    if values.shape not in ((1, len(ids)), (len(positions), len(ids))):
        raise OptionError(
            f"Give a result of influence(), or scores of shape ({len(positions):,}, {len(ids):,}) or ({len(ids):,},)."
        )
    return context.problem(positions, len(values) == 1), values
