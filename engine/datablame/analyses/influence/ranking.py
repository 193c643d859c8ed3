"""Which rows are behind these predictions?"""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from datablame import results
from datablame.analyses.influence import cooks_distance
from datablame.analyses.influence.scoring import cached_scores
from datablame.context.row_ids import Ids, target_positions
from datablame.context.study_context import StudyContext
from datablame.errors import OptionError, UnavailableError, choices
from datablame.estimators import registry, retraining
from datablame.estimators.declaration import Estimator, Scores
from datablame.models.capabilities import LINEAR_HEAD, REFIT
from datablame.models.linear_head import LinearHead
from datablame.numerics.arrays import Array
from datablame.progress import expect, in_stages
from datablame.results import Influence, Unit

MEASURES = ("loss", "prediction")


def scored(
    context: StudyContext,
    method: str | None,
    targets: Ids,
    joint: bool,
    against: Ids,
    measure: str,
    options: Mapping[str, Any],
) -> Influence:
    data = context.model_inputs
    if measure not in MEASURES:
        raise OptionError(f"There is no measure {measure!r}; {choices(measure, MEASURES)}")
    estimator = registry.choose(method, context.model, len(data.train), own=False)
    parsed, positions = estimator.parse(options), target_positions(targets, data.targets)
    others = None if against is None else target_positions(against, data.targets)
    joint = bool(joint) or others is not None
    fits = joint or len(positions) * len(data.train) <= results.MAX_VALUES
    averaged = joint or not fits

    def on(some: Array, together: bool = False) -> Scores:
        context.ranked_targets.record(some)
        return (
            cached_scores(context, estimator, parsed, some, joint=together)
            if measure == "loss"
            else of_prediction(context, estimator, parsed, some, together)
        )

    second_slice = None if others is None else on(others, True)

    def explained(some: Array, together: bool = False) -> Scores:
        scores = on(some, together)
        return scores if second_slice is None else _difference(scores, second_slice, 1.0)

    scores = explained(positions, averaged)
    gap = ["A positive score narrows the gap: without the row, the first slice would fall further behind the second."]
    return Influence(
        method=estimator.name,
        unit=scores.unit or estimator.unit,
        target_ids=data.targets.ids[positions],
        train_ids=data.train.ids,
        joint=joint,
        measure=measure if others is None else "gap",
        stderr=scores.stderr if fits else None,
        warnings=scores.warnings,
        notes=scores.notes + gap * (others is not None and measure == "loss"),
        _values=scores.values if fits else None,
        # Not `@`, whose threads would go on spinning against PyTorch's.
        _mean=scores.values[0] if averaged else np.einsum("t,ti->i", context.problem(positions).shares, scores.values),
        _rows=context.raw_rows.train.shown,
        _compute=lambda some: explained(target_positions(some, data.targets)).values,
    )


def of_prediction(
    context: StudyContext, estimator: Estimator[Any], options: Any, positions: Array, joint: bool
) -> Scores:
    """Every method explains a loss, so the prediction is put as one.

    For classes, it is the loss of the predicted class. For a number f, squared errors against p + L and p − L differ
    by −4L (f − p), which is the prediction exactly.
    """
    predicted = context.predictions(context.model_inputs.targets).values
    if context.model_inputs.task == "classification":
        scores = cached_scores(context, estimator, options, positions, joint=joint, labels=predicted)
        return replace(scores, notes=[*scores.notes, "A positive score supports the predicted class, right or wrong."])
    is_squared = context.model.loss_name == "squared error"
    reach = context.model_inputs.train.labels.std() or 1.0
    reach = (
        min(reach, predicted.min() / 2)
        if not is_squared or context.definition.model.settings.label_transform
        else reach
    )
    above, below = (
        cached_scores(context, estimator, options, positions, joint=joint, labels=predicted + step)
        for step in (reach, -reach)
    )
    scores = _difference(above, below, 1 / (4 * reach))
    unit = Unit.PREDICTION_CHANGE if is_squared and scores.unit == Unit.LOSS_CHANGE else Unit.RANKING
    return replace(scores, unit=unit, notes=[*scores.notes, "A positive score raises the prediction."])


def _difference(first: Scores, second: Scores, factor: float) -> Scores:
    errors = None if first.stderr is None or second.stderr is None else factor * np.hypot(first.stderr, second.stderr)
    warnings = list(dict.fromkeys(first.warnings + second.warnings))
    return replace(first, values=factor * (first.values - second.values), stderr=errors, warnings=warnings)


def expected(
    context: StudyContext, method: str | None, targets: Ids, seeds: int, options: Mapping[str, Any]
) -> pd.DataFrame:
    if not isinstance(seeds, Integral) or not 2 <= seeds <= 1000:
        raise OptionError(f"seeds must be a whole number from 2 to 1,000; got {seeds!r}.")
    estimator, refit = (
        registry.choose(method, context.model, len(context.model_inputs.train), own=False),
        context.model.get(REFIT),
    )
    parsed, problem = (
        estimator.parse(options),
        context.problem(target_positions(targets, context.model_inputs.targets), True),
    )
    context.ranked_targets.record(problem.positions)

    def one(seed: int) -> Array:
        cache = context.cache.within("reseeded", seed)

        def compute() -> dict[str, Any]:
            assert estimator.pairwise is not None
            expect("Retraining", refit.seconds())
            model = context.model.reseeded(seed, cache)
            if (reason := estimator.why_not(model)) is not None:
                raise UnavailableError(
                    f"The method {estimator.name} is unavailable for a retrained model because {reason}."
                )
            return {
                "values": estimator.pairwise(replace(problem, model=model, seed=seed, cache=cache), parsed).values[0]
            }

        return cache.remember((estimator.name, parsed, problem.positions), compute)["values"]

    each = refit.seconds() + estimator.seconds(problem, parsed)
    values = np.stack(
        list(in_stages(one, range(problem.seed + 1, problem.seed + 1 + seeds), "Retraining with other seeds", each))
    )
    order, count = np.argsort(-np.nan_to_num(values), axis=1, kind="stable"), values.shape[1]
    columns = {
        "score": values.mean(axis=0),
        "spread": values.std(axis=0, ddof=1),
        "top_ten": np.bincount(order[:, :10].ravel(), minlength=count) / seeds,
        "bottom_ten": np.bincount(order[:, -10:].ravel(), minlength=count) / seeds,
    }
    table = pd.DataFrame(columns, context.model_inputs.train.ids)
    steady = np.allclose(values, values[0], 0, 1e-4 * np.nanmax(np.abs(values)))
    notes = ["The seed changes neither this model nor this method, so every retraining gives the same scores."] * steady
    warnings = context.warnings + retraining.reproduction(problem)
    table.attrs.update(method=estimator.name, seeds=seeds, notes=notes, warnings=warnings)
    return table


def distances(context: StudyContext) -> pd.DataFrame:
    if context.model.has_linear_head:
        return cooks_distance.distances(context.linear_proxy.head)
    train, targets = (
        context.model_inputs.train,
        context.selection_targets,
    )  # The other half stays unseen, to judge a fix.
    estimator = registry.find(cooks_distance.stand_in(context.model, len(train)))
    count = min(200, results.MAX_VALUES // len(train))
    positions = targets[np.unique(np.linspace(0, len(targets) - 1, count).astype(np.intp))]
    return cooks_distance.movement(
        cached_scores(context, estimator, estimator.options(), positions), estimator, train, context.predictions(train)
    )


def own_head(context: StudyContext) -> LinearHead:
    if not context.model.has_linear_head:
        reason = context.model.why_not(LINEAR_HEAD)
        raise UnavailableError(f"There are no parameters to follow, because {reason}; use self_influence() instead.")
    return context.linear_proxy.head
